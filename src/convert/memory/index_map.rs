//! From logical indices to places in storage, for strided and tiled memory alike: arithmetic only.

use crate::kernels::Rows;
use crate::layout::FACE;
use crate::tensor::Block;
use smallvec::SmallVec;
use std::ops::{Add, Mul};

/// A place in storage, or a step between two. `row` and `col` are used only inside tiled matrices, so
/// every view of any layout is a linear map into these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pos {
    pub offset: isize,
    pub row: isize,
    pub col: isize,
}

impl Pos {
    pub const ROW: Self = Self { offset: 0, row: 1, col: 0 };
    pub const COL: Self = Self { offset: 0, row: 0, col: 1 };

    pub const fn linear(offset: isize) -> Self {
        Self { offset, row: 0, col: 0 }
    }

    /// Roughly how many elements a step skips.
    pub fn distance(self) -> usize {
        self.offset.unsigned_abs() + self.row.unsigned_abs() * FACE + self.col.unsigned_abs()
    }

    pub fn reversed(self) -> Self {
        Self { offset: -self.offset, row: -self.row, col: -self.col }
    }
}

// Wrapping, because a position one step past a tensor's end is computed but never used.
impl Add for Pos {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { offset: self.offset.wrapping_add(other.offset), row: self.row + other.row, col: self.col + other.col }
    }
}

impl Mul<usize> for Pos {
    type Output = Self;

    #[inline(always)]
    fn mul(self, count: usize) -> Self {
        let count = count as isize;
        Self { offset: self.offset.wrapping_mul(count), row: self.row * count, col: self.col * count }
    }
}

/// A block's corner, and the steps to its next row and its next column.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub at: Pos,
    pub down: Pos,
    pub across: Pos,
}

impl Cursor {
    /// Row-major rows of `stride` elements.
    pub fn dense(offset: usize, stride: usize) -> Self {
        Self { at: Pos::linear(offset as isize), down: Pos::linear(stride as isize), across: Pos::linear(1) }
    }

    /// For a store whose positions are offsets.
    #[inline(always)]
    pub fn block(&self, rows: usize, cols: usize, out: Rows) -> Block {
        let (at, down, across) = (self.at.offset, self.down.offset, self.across.offset);
        Block { at, down, across, rows, cols, out: out.start, stride: out.stride }
    }

    #[inline(always)]
    pub fn moved(&self, rows: usize, cols: usize) -> Self {
        Self { at: self.at + self.down * rows + self.across * cols, ..*self }
    }

    /// Whether the elements lie closer together down the block than across it.
    #[inline(always)]
    pub fn runs_down(&self) -> bool {
        self.down == Pos::linear(1) || (1..self.across.distance()).contains(&self.down.distance())
    }

    #[inline(always)]
    pub fn transposed(&self) -> Self {
        Self { down: self.across, across: self.down, ..*self }
    }
}

#[derive(Clone, Copy)]
pub struct Axis {
    pub len: usize,
    pub step: Pos,
}

/// Unlike a tensor's views, these work on tiles too.
#[derive(Clone)]
pub struct IndexMap {
    pub origin: Pos,
    pub axes: SmallVec<[Axis; 6]>,
}

impl IndexMap {
    /// A map of this shape whose offsets are the row-major indices.
    pub fn indices(&self) -> Self {
        let mut indices = Self { origin: Pos::default(), axes: self.axes.clone() };
        let mut stride = 1;
        for axis in indices.axes.iter_mut().rev() {
            axis.step = Pos::linear(stride);
            stride *= axis.len as isize;
        }
        indices
    }

    pub fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    pub fn narrow(mut self, dim: usize, start: usize, len: usize) -> Self {
        self.origin = self.origin + self.axes[dim].step * start;
        self.axes[dim].len = len;
        self
    }

    /// Turns one dimension into `outer` × `inner`.
    pub fn split(mut self, dim: usize, outer: usize, inner: usize) -> Self {
        let step = self.axes[dim].step;
        self.axes[dim].len = inner;
        self.axes.insert(dim, Axis { len: outer, step: step * inner });
        self
    }

    pub fn flip(mut self, dim: usize) -> Self {
        let Axis { len, step } = self.axes[dim];
        self.origin = self.origin + step * len.saturating_sub(1);
        self.axes[dim].step = step.reversed();
        self
    }

    /// Adds a dimension along which the elements repeat.
    pub fn repeat(mut self, dim: usize, len: usize) -> Self {
        self.axes.insert(dim, Axis { len, step: Pos::default() });
        self
    }

    pub fn at(&self, index: impl IntoIterator<Item = usize>) -> Pos {
        self.axes.iter().zip(index).fold(self.origin, |at, (axis, index)| at + axis.step * index)
    }

    pub fn crosses_tiles(&self) -> bool {
        self.axes.iter().any(|axis| (axis.step.row, axis.step.col) != (0, 0))
    }

    /// Whether these are strided matrices whose columns adjoin in memory.
    pub fn is_transposed(&self) -> bool {
        matches!(self.axes[..], [.., rows, _] if rows.step == Pos::linear(1)) && !self.crosses_tiles()
    }

    /// Whether every offset, row and column lies between the least and the greatest of `other`.
    pub fn lies_within(&self, other: &Self) -> bool {
        let Some(own) = self.bounds() else { return true };
        other
            .bounds()
            .is_some_and(|other| own.iter().zip(other).all(|(own, other)| other.0 <= own.0 && own.1 <= other.1))
    }

    /// `None` if there are no elements.
    fn bounds(&self) -> Option<[(isize, isize); 3]> {
        let parts = |pos: Pos| [pos.offset, pos.row, pos.col];
        let mut bounds = parts(self.origin).map(|part| (part, part));
        for axis in &self.axes {
            let last = isize::try_from(axis.len.checked_sub(1)?).unwrap_or(isize::MAX);
            for ((low, high), step) in bounds.iter_mut().zip(parts(axis.step)).filter(|(_, step)| *step != 0) {
                let bound = if step < 0 { low } else { high };
                *bound = bound.saturating_add(step.saturating_mul(last));
            }
        }
        Some(bounds)
    }
}
