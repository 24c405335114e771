//! How a description appears to PJRT, and how a buffer of PJRT's is described.

use super::abi::{self, Opaque};
use super::plugin::{Plugin, call, items};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::{Desc, Dims, Element};
use std::ffi::c_int;

/// The element types that a plugin takes, a bit each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Types(u64);

impl Types {
    pub const ALL: Self = Self(u64::MAX);

    /// These, and the bytes that all others travel as.
    pub fn of(dtypes: &[DType]) -> Result<Self> {
        dtypes.iter().try_fold(Self(1 << abi::TYPE_U8), |types, &dtype| {
            let unknown = || error!(InvalidArgument, "dtypes has {dtype}, which is no element type of PJRT's");
            Ok(Self(types.0 | 1 << Self::ALL.element_type(dtype).ok_or_else(unknown)?))
        })
    }

    /// `None` for tiles and for the dtypes that are not taken, which travel as a vector of bytes.
    pub fn native(self, desc: &Desc) -> Option<c_int> {
        self.element_type(desc.dtype()).filter(|_| desc.is_strided())
    }

    fn element_type(self, dtype: DType) -> Option<c_int> {
        let found =
            abi::TYPES.iter().find(|entry| (entry.2, entry.3, 1) == (dtype.code(), dtype.bits(), dtype.lanes()));
        found.map(|entry| entry.1).filter(|element_type| self.0 >> element_type & 1 != 0)
    }
}

/// A dense array with its dimensions in any order.
pub struct Shape {
    pub element_type: c_int,
    pub dims: Dims,
    minor_to_major: Dims,
}

impl Shape {
    /// `desc` has no gaps.
    pub fn of(desc: &Desc, types: Types) -> Self {
        match types.native(desc).zip(desc.minor_to_major()) {
            Some((element_type, order)) => {
                Self { element_type, dims: desc.shape().into(), minor_to_major: order.map(|dim| dim as i64).collect() }
            }
            None => Self::row_major(abi::TYPE_U8, &[desc.byte_size() as i64]),
        }
    }

    fn row_major(element_type: c_int, dims: &[i64]) -> Self {
        Self { element_type, dims: dims.into(), minor_to_major: (0..dims.len() as i64).rev().collect() }
    }

    /// A buffer as it lies. One whose plugin does not say is row-major, which downloads then ask for.
    /// Where only downloads see the memory, its tiles do not matter: they are undone on the way.
    ///
    /// # Safety
    /// The buffer is the plugin's, and alive.
    pub unsafe fn of_buffer(plugin: Plugin, buffer: Opaque, only_downloaded: bool) -> Result<Self> {
        // SAFETY: the caller's promise, and what a buffer tells lives as long as it does.
        unsafe {
            let dynamic = call!(plugin, Buffer_DynamicDimensionIndices_Args { buffer });
            let dynamic = dynamic.map_or(&[][..], |found| items(found.dynamic_dim_indices, found.num_dynamic_dims));
            ensure!(dynamic.is_empty(), Unsupported, "the buffer's dimensions {dynamic:?} are dynamic");
            let dims = call!(plugin, Buffer_Dimensions_Args { buffer })?;
            let element_type = call!(plugin, Buffer_ElementType_Args { buffer })?.r#type;
            let mut shape = Self::row_major(element_type, items(dims.dims, dims.num_dims));
            if let Ok(found) = call!(plugin, Buffer_GetMemoryLayout_Args { buffer }) {
                shape.minor_to_major = shape.order_in(&found.layout, only_downloaded)?;
            }
            Ok(shape)
        }
    }

    /// Whether the plugin says that the buffer's memory is laid out as this shape.
    ///
    /// # Safety
    /// As for [`Self::of_buffer`].
    pub unsafe fn is_layout_of(&self, plugin: Plugin, buffer: Opaque) -> bool {
        // SAFETY: the caller's promise.
        let found = unsafe {
            call!(plugin, Buffer_GetMemoryLayout_Args { buffer }).and_then(|found| self.order_in(&found.layout, false))
        };
        let matters = |dim: &&i64| self.dims[**dim as usize] > 1 && !self.dims.contains(&0);
        found.is_ok_and(|order| order.iter().filter(matters).eq(self.minor_to_major.iter().filter(matters)))
    }

    /// # Safety
    /// The layout is one that a plugin gave for a live buffer.
    unsafe fn order_in(&self, layout: &abi::Buffer_MemoryLayout, ignores_tiles: bool) -> Result<Dims> {
        let (tiled, rank) = (&layout.tiled, self.dims.len());
        if layout.r#type == abi::LAYOUT_STRIDES {
            // SAFETY: the type says which member of the union is set.
            let bytes = unsafe {
                let strided = &*std::ptr::from_ref(tiled).cast::<abi::Buffer_MemoryLayout_Strides>();
                items(strided.byte_strides, strided.num_byte_strides)
            };
            let element = Element::new(self.dtype()?, true);
            let size = element.dtype().whole_bytes() as i64;
            let strides: Dims = bytes.iter().filter(|&bytes| bytes % size == 0).map(|bytes| bytes / size).collect();
            let order = Desc::strided(element, &self.dims, &strides).ok().and_then(|desc| desc.minor_to_major());
            let refusal = || error!(Unsupported, "the buffer's byte strides {bytes:?} are no order of its dimensions");
            return Ok(order.ok_or_else(refusal)?.map(|dim| dim as i64).collect());
        }
        let kind = layout.r#type;
        ensure!(kind == abi::LAYOUT_TILED, Unsupported, "the buffer's layout has the unknown type {kind}");
        // SAFETY: as above.
        let (order, tile) = unsafe {
            let first_rank = items(tiled.tile_dim_sizes, tiled.num_tiles).first().copied().unwrap_or(0);
            (items(tiled.minor_to_major, tiled.minor_to_major_size), items(tiled.tile_dims, first_rank))
        };
        let plain = ignores_tiles || tiled.num_tiles == 0;
        ensure!(
            plain,
            Unsupported,
            "the buffer lies in tiles of {tile:?}, which no description has; ask for an untiled result"
        );
        let permutes = order.len() == rank && (0..rank as i64).all(|dim| order.contains(&dim));
        ensure!(permutes, Unsupported, "the buffer's minor_to_major {order:?} is no order of its {rank} dimensions");
        Ok(order.into())
    }

    fn dtype(&self) -> Result<DType> {
        let unknown = || error!(Unsupported, "the buffer's PJRT element type {} is no tensor dtype", self.element_type);
        let (_, _, code, bits) = abi::TYPES.iter().find(|entry| entry.1 == self.element_type).ok_or_else(unknown)?;
        DType::new(*code, *bits, 1)
    }

    pub fn desc(&self) -> Result<Desc> {
        let row_major = Desc::row_major(self.dtype()?, &self.dims)?;
        let (mut strides, mut stride) = (self.dims.clone(), 1);
        for &dim in &self.minor_to_major {
            strides[dim as usize] = stride;
            stride *= self.dims[dim as usize].max(1);
        }
        let permuted = Desc::strided(row_major.element(), &self.dims, &strides)?;
        Ok(if permuted.is_contiguous() { row_major } else { permuted })
    }

    /// It borrows from the shape.
    pub fn layout(&self) -> abi::Buffer_MemoryLayout {
        let tiled = abi::Buffer_MemoryLayout_Tiled {
            minor_to_major: self.minor_to_major.as_ptr(),
            minor_to_major_size: self.minor_to_major.len(),
            ..Default::default()
        };
        abi::Buffer_MemoryLayout { tiled, r#type: abi::LAYOUT_TILED, ..Default::default() }
    }
}
