//! Cuts regions of one shape into cache-sized blocks, and the blocks into tasks.

use crate::convert::memory::{Cursor, Extent, IndexMap, Pos, Room};
use crate::layout::{MAX_RANK, Tile, sort_few};
use smallvec::SmallVec;

/// The blocks of a task hold about this many times a full block's elements.
const BLOCKS_PER_TASK: usize = 8;
/// A smaller walk has smaller tasks, so that threads can share it. Still more would move data from core to core.
const LEAST_TASKS: usize = 4;
const STRIPE: usize = 1024;

#[derive(Clone, Copy)]
pub struct Dim<const N: usize> {
    pub len: usize,
    padded: usize,
    /// The entries that one block takes.
    block: usize,
    pub steps: [Pos; N],
}

impl<const N: usize> Dim<N> {
    const ONE: Self = Self { len: 1, padded: 1, block: 1, steps: [Pos::linear(0); N] };
}

/// A way to visit `N` regions together. The first one leads: blocks follow its order in memory.
pub struct Walk<const N: usize> {
    origin: [Pos; N],
    dims: SmallVec<[Dim<N>; 6]>,
    row_dim: usize,
    col_dim: usize,
    /// Numbers the stripes that `row_dim` moves within.
    stripe_dim: Option<usize>,
    blocks_per_task: usize,
}

impl<const N: usize> Walk<N> {
    /// Blocks that fit the room, shaped so that every region is read in long runs.
    pub fn new(regions: [&IndexMap; N], room: Room) -> Self {
        let (origin, mut dims) = merged(regions);
        while dims.len() < 2 {
            dims.insert(0, Dim::ONE);
        }

        let mut col_dim = dims.len() - 1;
        // A dimension that another region stores more densely than the columns.
        let crossing = (1..N).filter(|&region| dims[col_dim].steps[region].distance() > 0).find_map(|region| {
            let moving = (0..dims.len()).rev().filter(|&dim| dims[dim].steps[region].distance() > 0);
            moving.min_by_key(|&dim| dims[dim].steps[region].distance()).filter(|&dim| dim != col_dim)
        });
        let mut row_dim = crossing.unwrap_or(col_dim - 1);
        let has_long_rows = crossing.is_none() && dims[col_dim].len >= 64;
        if dims[row_dim].len * dims[col_dim].len < if has_long_rows { 512 } else { 256 } {
            // Tiny blocks would cost more to start than to move.
            row_dim = (0..col_dim).max_by_key(|&dim| dims[dim].len.min(64)).unwrap_or(row_dim);
        }
        if dims[col_dim].len < 8 && dims[row_dim].len > dims[col_dim].len {
            (row_dim, col_dim) = (col_dim, row_dim);
        }
        let tiled = regions.iter().any(|region| region.crosses_tiles());
        let least_rows = match crossing {
            // With whole rows, a block is one run of the result, and leaves no cache line half written.
            Some(_) if dims[col_dim].len <= room.capacity / 64 => 1,
            Some(_) => 1 << room.capacity.ilog2().div_ceil(2),
            None if tiled || row_dim > col_dim => Tile::MAX_SIDE,
            None => 1,
        };
        let walk = Self::cut(origin, dims, (row_dim, col_dim), least_rows, room);
        if crossing.is_some() && walk.dims[col_dim].len > STRIPE { walk.in_stripes() } else { walk }
    }

    /// A wide transpose touches a page of the source for each column, more than the TLB holds. So it
    /// finishes a stripe of rows, and with it those pages, before it moves on to the next columns.
    fn in_stripes(mut self) -> Self {
        let rows = self.dims[self.row_dim];
        let stripe = STRIPE.next_multiple_of(rows.block);
        if rows.len > stripe {
            self.dims[self.row_dim].block = stripe;
            self.dims.push(Dim { len: stripe, padded: stripe, ..rows });
            self.stripe_dim = Some(std::mem::replace(&mut self.row_dim, self.dims.len() - 1));
        }
        self
    }

    /// Covers a lead region of tiled matrices in its stored order, padding included.
    pub fn over_tiles(regions: [&IndexMap; N], padded: &[i64], room: Room) -> Self {
        let mut dims = dims_of(regions);
        let (row_dim, col_dim) = (dims.len() - 2, dims.len() - 1);
        dims.iter_mut().zip(padded).for_each(|(dim, &padded)| dim.padded = padded as usize);
        let in_order =
            regions.iter().all(|region| !region.crosses_tiles() && region.axes[col_dim].step.distance() <= 1);
        let least_rows = match () {
            () if in_order => 1,
            // A transposed source is read a column at a time, so a block is one tile wide and as tall as it can be.
            () if regions.iter().any(|region| region.is_transposed()) => (room.capacity / room.alignment).max(128),
            () => Tile::MAX_SIDE,
        };
        Self::cut(regions.map(|region| region.origin), dims, (row_dim, col_dim), least_rows, room)
    }

    fn cut(
        origin: [Pos; N],
        mut dims: SmallVec<[Dim<N>; 6]>,
        (row_dim, col_dim): (usize, usize),
        least_rows: usize,
        room: Room,
    ) -> Self {
        let Room { capacity, alignment } = room;
        let fit = |len: usize, most: usize, unit: usize| match most {
            _ if len <= most => len.max(1),
            _ if most < unit => most,
            _ => most / unit * unit,
        };
        let cols = fit(dims[col_dim].padded, capacity / least_rows.min(dims[row_dim].padded).max(1), alignment);
        let rows = fit(dims[row_dim].padded, capacity / cols, Tile::MAX_SIDE);
        (dims[row_dim].block, dims[col_dim].block) = (rows, cols);

        let mut walk = Self { origin, dims, row_dim, col_dim, stripe_dim: None, blocks_per_task: 1 };
        walk.blocks_per_task = walk.blocks().div_ceil(LEAST_TASKS).clamp(1, BLOCKS_PER_TASK * capacity / (rows * cols));
        walk
    }

    fn blocks(&self) -> usize {
        self.dims.iter().map(|dim| dim.padded.div_ceil(dim.block)).product()
    }

    pub fn tasks(&self) -> usize {
        self.blocks().div_ceil(self.blocks_per_task)
    }

    #[inline]
    pub fn for_each_block(&self, task: usize, mut each: impl FnMut(&[Cursor; N], Extent)) {
        let first = task * self.blocks_per_task;
        let mut index: SmallVec<[usize; MAX_RANK]> = SmallVec::new();
        index.resize(self.dims.len(), 0);
        let mut rest = first;
        for (index, dim) in index.iter_mut().zip(&self.dims).rev() {
            let count = dim.padded.div_ceil(dim.block);
            (*index, rest) = (rest % count * dim.block, rest / count);
        }
        let (down, across) = (&self.dims[self.row_dim], &self.dims[self.col_dim]);
        for _ in first..self.blocks().min(first + self.blocks_per_task) {
            let cursors = std::array::from_fn(|i| {
                let at =
                    index.iter().zip(&self.dims).fold(self.origin[i], |at, (&index, dim)| at + dim.steps[i] * index);
                Cursor { at, down: down.steps[i], across: across.steps[i] }
            });
            let (row, col) = (index[self.row_dim], index[self.col_dim]);
            // The last stripe may end early.
            let height = self
                .stripe_dim
                .map_or(down.block, |dim| (self.dims[dim].len - index[dim]).saturating_sub(row).min(down.block));
            let is_padding = index.iter().zip(&self.dims).any(|(&index, dim)| index >= dim.len);
            let extent = Extent {
                rows: if is_padding { 0 } else { (down.len - row).min(height) },
                cols: if is_padding { 0 } else { (across.len - col).min(across.block) },
                padded_rows: (down.padded - row).min(height),
                padded_cols: (across.padded - col).min(across.block),
            };
            if height > 0 {
                each(&cursors, extent);
            }
            for (index, dim) in index.iter_mut().zip(&self.dims).rev() {
                *index += dim.block;
                if *index < dim.padded {
                    break;
                }
                *index = 0;
            }
        }
    }
}

/// The same elements in the fewest dimensions, which follow the first region's order in memory.
#[inline]
pub fn merged<const N: usize>(regions: [&IndexMap; N]) -> ([Pos; N], SmallVec<[Dim<N>; 6]>) {
    let mut origin = regions.map(|region| region.origin);
    let mut dims = dims_of(regions);
    dims.retain(|dim| dim.len != 1);
    for dim in dims.iter_mut().filter(|dim| dim.steps[0].offset < 0) {
        origin = std::array::from_fn(|i| origin[i] + dim.steps[i] * dim.len.saturating_sub(1));
        dim.steps = dim.steps.map(Pos::reversed);
    }
    sort_few(&mut dims, |dim| std::cmp::Reverse(dim.steps[0].distance()));
    dims.dedup_by(|inner, outer| {
        let adjoining = inner.steps.map(|step| step * inner.len) == outer.steps;
        if adjoining {
            *outer = Dim { len: inner.len * outer.len, padded: inner.len * outer.len, ..*inner };
        }
        adjoining
    });
    (origin, dims)
}

fn dims_of<const N: usize>(regions: [&IndexMap; N]) -> SmallVec<[Dim<N>; 6]> {
    let lens = regions[0].axes.iter().map(|axis| axis.len);
    assert!(regions.iter().all(|region| region.axes.iter().map(|axis| axis.len).eq(lens.clone())));
    let steps = |dim: usize| regions.map(|region| region.axes[dim].step);
    lens.enumerate().map(|(dim, len)| Dim { len, padded: len, block: 1, steps: steps(dim) }).collect()
}
