//! Cuts a strided CUDA tensor into views that each fit a staging buffer.

use crate::cuda::PIECE_BYTES;
use crate::error::Result;
use crate::layout::{Desc, Dims, Runs, Tile, coordinates, sort_few};
use crate::tensor::{Tensor, TensorRef};

pub struct Slab {
    /// The index of its first element.
    pub start: Dims,
    pub view: TensorRef,
    pub runs: Runs,
}

pub struct Slabs<'a> {
    tensor: &'a Tensor,
    /// The shape of a slab that no edge cuts short.
    sides: Dims,
    counts: Dims,
    narrow_gap: usize,
}

impl<'a> Slabs<'a> {
    /// The tensor has elements. `narrow_gap` is as for [`Runs::of`].
    pub fn of(tensor: &'a Tensor, narrow_gap: usize) -> Result<Self> {
        let (desc, rank) = (tensor.desc(), tensor.desc().rank());
        let (strides, mut sides) = (desc.strides().unwrap_or_default(), Dims::from_slice(desc.shape()));
        let size = |sides: &[i64]| Runs::of(&Desc::strided(desc.element(), sides, strides)?, 0, narrow_gap);
        let mut dims = Vec::from_iter(0..rank);
        sort_few(&mut dims, |&dim| strides[dim].unsigned_abs());
        for dim in dims.into_iter().rev() {
            // Whole encoded blocks, and whole tiles of a result.
            let least = (desc.block_side(dim) as u64).max(if dim + 2 >= rank { Tile::MAX_SIDE as u64 } else { 1 });
            while sides[dim] as u64 > least && size(&sides)?.size() > PIECE_BYTES {
                sides[dim] = (sides[dim] as u64).div_ceil(2).next_multiple_of(least) as i64;
            }
        }
        let counts = desc.shape().iter().zip(&sides).map(|(&len, &side)| (len - 1) / side + 1).collect();
        Ok(Self { tensor, sides, counts, narrow_gap })
    }

    pub fn count(&self) -> usize {
        self.counts.iter().product::<i64>() as usize
    }

    pub fn get(&self, index: usize) -> Result<Slab> {
        let (mut start, mut view) = (coordinates(index, &self.counts), self.tensor.to_ref());
        for dim in (0..start.len()).filter(|&dim| self.counts[dim] > 1) {
            start[dim] *= self.sides[dim];
            view = view.slice(dim, start[dim], self.sides[dim].min(view.desc().shape()[dim] - start[dim]), 1)?;
        }
        Ok(Slab { runs: Runs::of(view.desc(), view.first_bit(), self.narrow_gap)?, start, view })
    }
}
