//! Some of a tensor's elements, in any order.

use super::blocked_index;
use super::index_map::{Axis, IndexMap, Pos};
use super::store::{Address, Faces, STREAM_FROM, Store, Tiling};
use crate::dtype::{DType, code};
use crate::error::Result;
use crate::layout::{Desc, Layout, row_major_strides};
use crate::tensor::Tensor;
use smallvec::SmallVec;
use std::ptr;

const MAX_BOXES: usize = 512;

/// Its map never leaves the tensor. Its user keeps alive the description, and the tensor if it has one's address.
#[derive(Clone)]
pub struct Region {
    store: Store,
    map: IndexMap,
    /// The offset past the tensor's last element, if all the memory from its first one on is the tensor's own.
    pub end_without_gaps: Option<isize>,
}

impl Region {
    /// All logical elements of a description, at no address.
    pub fn new(desc: &Desc) -> Self {
        Self::with_rank(desc, desc.rank())
    }

    /// Those of a host tensor, where they are.
    pub fn of(tensor: &Tensor) -> Self {
        let region = Self::new(tensor.desc());
        Self { store: region.store.at(Address::of(tensor)), ..region }
    }

    /// With leading dimensions of 1, such as those of the matrix that holds a tiled vector.
    pub fn with_rank(desc: &Desc, rank: usize) -> Self {
        let linear = |&stride: &i64| Pos::linear(stride as isize);
        let (steps, tiling): (SmallVec<[Pos; 6]>, _) = match desc.layout() {
            // Strides that mean nothing may hold any value.
            Layout::Strided(_) if desc.count() == 0 => (SmallVec::from_elem(Pos::default(), desc.rank()), None),
            Layout::Strided(strides) => {
                let steps = strides.iter().zip(desc.shape()).map(|(stride, &len)| if len > 1 { stride } else { &0 });
                (steps.map(linear).collect(), desc.dtype().has_row_blocks().then_some(Tiling::RowBlocks))
            }
            Layout::Tiled { tile, padded } => {
                let matrices = &row_major_strides(padded)[..padded.len() - 2];
                let padded_cols = padded[padded.len() - 1] as usize;
                // Plain tiles of one row are just padded rows.
                let is_flat = tile.height() == 1 && !desc.dtype().is_encoded();
                let within =
                    if is_flat { [Pos::linear(padded_cols as isize), Pos::linear(1)] } else { [Pos::ROW, Pos::COL] };
                (
                    matrices.iter().map(linear).chain(within).collect(),
                    (!is_flat).then_some(Tiling::Faces(Faces { tile: *tile, padded_cols })),
                )
            }
            Layout::Blocked(blocked) => {
                let steps = row_major_strides(&blocked.padded).iter().map(linear).collect();
                (steps, Some(Tiling::Blocks((&**blocked).into())))
            }
        };
        let mut axes = SmallVec::<[Axis; 6]>::from_elem(Axis { len: 1, step: Pos::default() }, rank);
        axes.iter_mut().rev().zip(steps.iter().rev()).for_each(|(axis, &step)| axis.step = step);
        axes[rank - desc.rank()..].iter_mut().zip(desc.shape()).for_each(|(axis, &len)| axis.len = len as usize);
        let (element, size) = (desc.element(), desc.byte_size());
        let has_no_gaps = desc.is_dense() || desc.minor_to_major().is_some();
        Self {
            store: Store {
                element,
                tiling,
                streams: size >= STREAM_FROM,
                ..Store::plain(ptr::null_mut(), desc.dtype())
            },
            map: IndexMap { origin: Pos::default(), axes },
            end_without_gaps: has_no_gaps.then(|| (size / desc.dtype().whole_bytes()) as isize),
        }
    }

    /// All elements of a blocked description's padded shape.
    pub fn with_padding(desc: &Desc) -> Self {
        let mut region = Self::new(desc);
        region.map.axes.iter_mut().zip(desc.padded_shape()).for_each(|(axis, &len)| axis.len = len as usize);
        region
    }

    /// Cuts regions of one shape alike, into boxes in which the blocked ones have plain strides. Where blocks nest
    /// so badly that there would be too many, a region stays blocked.
    pub fn strided_boxes<const N: usize>(regions: [&Self; N]) -> impl Iterator<Item = [Self; N]> {
        let mut boxes = Vec::from_iter((regions[0].map.count() > 0).then(|| regions.map(|region| region.map.clone())));
        let mut stores = regions.map(|region| region.store);
        for (which, store) in stores.iter_mut().enumerate() {
            // Only strides can address the parts of a wide element.
            let limit = if store.element.has_parts() { usize::MAX } else { MAX_BOXES };
            if let Some(cut) =
                store.digits().and_then(|digits| blocked_index::strided_boxes(&boxes, (which, digits), limit))
            {
                (boxes, store.tiling) = (cut, None);
            }
        }
        boxes.into_iter().map(move |maps| {
            let mut parts = regions.iter().zip(stores).zip(maps);
            std::array::from_fn(|_| {
                let ((whole, store), map) = parts.next().expect("there are as many of each");
                Self { store, map, ..**whole }
            })
        })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn map(&self) -> &IndexMap {
        &self.map
    }

    /// Another view of these elements. Panics if the map leaves them.
    pub fn remapped(&self, map: IndexMap) -> Self {
        assert!(map.lies_within(&self.map), "an index map leaves its tensor");
        Self { map, ..*self }
    }

    pub fn narrow(&mut self, dim: usize, start: i64, len: i64) {
        let axis = &mut self.map.axes[dim];
        assert!(start >= 0 && len >= 0 && start + len <= axis.len as i64, "a box leaves its region");
        self.map.origin = self.map.origin + axis.step * start as usize;
        axis.len = len as usize;
    }

    /// The bytes of two regions of one dtype, if both hold whole encoded blocks along the same dimension.
    pub fn bytes_of_blocks(mut regions: [Self; 2]) -> Option<[Self; 2]> {
        let element = Some(regions[0].store.element).filter(|&element| element == regions[1].store.element)?;
        let (extent, bytes) = element.unit();
        let in_bytes = |pos: Pos| {
            (pos.offset % extent as isize == 0).then(|| Pos::linear(pos.offset / extent as isize * bytes as isize))
        };
        let along =
            regions[0].map.axes.iter().position(|axis| axis.step == Pos::linear(1) && axis.len % extent == 0)?;
        for Self { store, map, .. } in &mut regions {
            (store.element, store.tiling, map.origin) = (DType::UINT8.into(), None, in_bytes(map.origin)?);
            for (dim, axis) in map.axes.iter_mut().enumerate() {
                match dim == along {
                    true => axis.len = (axis.step == Pos::linear(1)).then_some(axis.len / extent * bytes)?,
                    false => axis.step = in_bytes(axis.step)?,
                }
            }
        }
        Some(regions)
    }

    /// Vectors that no kernel moves whole gain a dimension of parts.
    pub fn split_wide_elements(&mut self) -> Result<()> {
        if self.store.element.has_parts() {
            let bits = self.store.element.stored_bits();
            let part = DType::new(code::UINT, 1 << bits.trailing_zeros().min(6), 1)?;
            let (parts, map) = (bits / part.element_bits(), &mut self.map);
            self.store.element = part.into();
            map.origin = map.origin * parts;
            map.axes.iter_mut().for_each(|axis| axis.step = axis.step * parts);
            map.axes.push(Axis { len: parts, step: Pos::linear(1) });
        }
        Ok(())
    }
}
