//! How a blocked layout orders and cuts its dimensions, whatever their extents.

use super::sort::sort_few;
use crate::error::{Result, ensure};
use smallvec::SmallVec;
use std::cmp::Reverse;

/// The most dimensions of a blocked layout, and the most inner blocks. oneDNN has the same limits.
pub const MAX_BLOCKS: usize = 12;

/// An inner block. Index `i` of dimension `dim` lies at entry `i / step % len` of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InnerBlock {
    pub dim: i32,
    pub len: i32,
    pub step: i32,
}

/// The inner blocks together make a cell, which is stored in one place. The cells follow in the outer order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Blocking {
    rank: u8,
    order: [u8; MAX_BLOCKS],
    /// The last dimension has no blocks, and stands for all that a tensor has from there on. No description is so.
    has_rest: bool,
    count: u8,
    blocks: [InnerBlock; MAX_BLOCKS],
}

impl Blocking {
    /// Both lists start with the outermost. A step of 0 spans the dimension's later blocks, as in oneDNN.
    /// Blocks of 1 are dropped and neighbours are joined, so that the same bytes have the same blocks.
    pub fn new(order: &[i64], blocks: &[InnerBlock]) -> Result<Self> {
        let rank = order.len();
        ensure!(rank <= MAX_BLOCKS, InvalidArgument, "the layout has {rank} dimensions; the limit is {MAX_BLOCKS}");
        ensure!(
            (0..rank as i64).all(|dim| order.contains(&dim)),
            InvalidArgument,
            "the order {order:?} must name each of {rank} dimensions once"
        );
        let (mut sides, mut volume) = ([1; MAX_BLOCKS], 1i32);
        let mut inner_first = SmallVec::<[InnerBlock; MAX_BLOCKS]>::new();
        for &InnerBlock { dim, len, step } in blocks.iter().rev() {
            ensure!((0..rank as i32).contains(&dim), InvalidArgument, "a block cuts dimension {dim} of only {rank}");
            ensure!(len > 0, InvalidArgument, "a block of dimension {dim} has length {len}; it must be positive");
            let fits = volume.checked_mul(len).map(|product| volume = product).is_some();
            ensure!(fits, InvalidArgument, "the blocks together hold more than {} elements", i32::MAX);
            let step = if step == 0 { sides[dim as usize] } else { step };
            sides[dim as usize] *= len;
            match inner_first.last_mut() {
                _ if len == 1 => {}
                Some(inner) if inner.dim == dim && inner.step.checked_mul(inner.len) == Some(step) => inner.len *= len,
                _ => inner_first.push(InnerBlock { dim, len, step }),
            }
        }
        let count = inner_first.len();
        ensure!(count <= MAX_BLOCKS, InvalidArgument, "the layout has {count} blocks; the limit is {MAX_BLOCKS}");

        let mut blocking = Self { rank: rank as u8, count: count as u8, ..Self::default() };
        blocking.order.iter_mut().zip(order).for_each(|(own, &dim)| *own = dim as u8);
        blocking.blocks.iter_mut().zip(inner_first.iter().rev()).for_each(|(own, &block)| *own = block);
        for (place, &InnerBlock { dim, step, .. }) in blocking.blocks().iter().enumerate() {
            ensure!(
                blocking.places_of(dim as usize).any(|nested| nested == place),
                InvalidArgument,
                "a block of dimension {dim} has step {step}, which is not what the finer ones span"
            );
        }
        Ok(blocking)
    }

    pub(super) fn with_last_as_rest(self) -> Self {
        Self { has_rest: true, ..self }
    }

    pub fn has_rest(&self) -> bool {
        self.has_rest
    }

    /// What it means for a tensor of this rank. One with a rest loses the dimensions that the tensor lacks, as in benchdnn.
    #[inline]
    pub fn for_rank(self, rank: usize) -> Result<Self> {
        if self.has_rest { self.with_rest_spelt_out(rank) } else { Ok(self) }
    }

    fn with_rest_spelt_out(&self, rank: usize) -> Result<Self> {
        let spelt_out = |dim: usize| dim..if dim + 1 == self.rank() { rank } else { rank.min(dim + 1) };
        let blocks = Vec::from_iter(self.blocks().iter().copied().filter(|block| (block.dim as usize) < rank));
        Self::new(&Vec::from_iter(self.order().flat_map(spelt_out).map(|dim| dim as i64)), &blocks)
    }

    /// The same blocks in the order of these outer strides, for a tensor of this padded shape.
    pub fn ordered_by(mut self, strides: &[i64], padded: &[i64]) -> Self {
        let own = self;
        // A dimension of one cell has the stride of the one just outside it.
        let key = |dim: usize| (Reverse(strides[dim]), padded[dim] <= own.side(dim), dim);
        sort_few(&mut self.order[..own.rank()], |&dim| key(dim.into()));
        self
    }

    /// For a tensor whose dimension `i` is dimension `order[i]` of this one's.
    pub fn permuted(mut self, order: &[usize]) -> Self {
        let renamed = |dim: usize| order.iter().position(|&old| old == dim).expect("the order is a permutation");
        self.order[..order.len()].iter_mut().for_each(|dim| *dim = renamed((*dim).into()) as u8);
        self.blocks[..self.count.into()].iter_mut().for_each(|block| block.dim = renamed(block.dim as usize) as i32);
        self
    }

    pub fn rank(&self) -> usize {
        self.rank.into()
    }

    /// The dimensions, the outermost first.
    pub fn order(&self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + Clone {
        self.order[..self.rank()].iter().map(|&dim| dim.into())
    }

    /// The outermost first.
    pub fn blocks(&self) -> &[InnerBlock] {
        &self.blocks[..self.count.into()]
    }

    /// A cell's extent in a dimension.
    pub fn side(&self, dim: usize) -> i64 {
        self.blocks().iter().filter(|block| block.dim as usize == dim).map(|block| i64::from(block.len)).product()
    }

    /// The elements of a cell.
    pub fn volume(&self) -> i64 {
        self.volume_from(0)
    }

    /// The elements that the blocks from this place on hold together.
    pub(super) fn volume_from(&self, place: usize) -> i64 {
        self.blocks()[place..].iter().map(|block| i64::from(block.len)).product()
    }

    /// Where a dimension's blocks stand among all, the finest first.
    pub(super) fn places_of(&self, dim: usize) -> impl Iterator<Item = usize> {
        let after =
            move |span: i32| self.blocks().iter().position(|block| (block.dim as usize, block.step) == (dim, span));
        std::iter::successors(after(1), move |&place| after(self.blocks[place].step * self.blocks[place].len))
    }
}
