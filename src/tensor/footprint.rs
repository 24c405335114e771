//! Which of a buffer's or a formula's elements a view reads: arithmetic only.

use crate::layout::Desc;
use smallvec::SmallVec;
use std::ops::Range;

/// The positions that are `start` plus, for each `(count, step)`, fewer than `count` such steps. There is at least one.
#[derive(Clone)]
pub struct Footprint {
    start: isize,
    /// Counts above 1, and steps above 0.
    steps: SmallVec<[(isize, isize); 4]>,
}

impl Footprint {
    pub fn new(mut start: isize, steps: impl IntoIterator<Item = (isize, isize)>) -> Self {
        let moving = steps.into_iter().filter(|&(count, step)| count > 1 && step != 0);
        let forward = |(count, step): (isize, isize)| {
            start += (count - 1) * step.min(0);
            (count, step.abs())
        };
        let steps = moving.map(forward).collect();
        Self { start, steps }
    }

    /// Of a strided view that has elements.
    pub fn of(view: &Desc) -> Self {
        let steps = view.shape().iter().zip(view.strides().unwrap_or_default());
        Self::new(0, steps.map(|(&count, &stride)| (count as isize, stride as isize)))
    }

    /// From the lowest position to the highest.
    pub fn hull(&self) -> Range<isize> {
        self.start..self.steps.iter().fold(self.start + 1, |end, (count, step)| end + (count - 1) * step)
    }

    /// The longest step, if the positions leave gaps in their hull.
    pub fn step_over_gaps(&self) -> Option<isize> {
        let count = self.steps.iter().fold(1usize, |all, &(count, _)| all.saturating_mul(count as usize));
        self.steps.iter().map(|&(_, step)| step).max().filter(|_| count < self.hull().len())
    }

    /// Where the positions are, if the first element is at `origin` and each lies `stride` past the one before.
    pub fn placed(&self, origin: isize, stride: isize) -> Self {
        Self::new(origin + self.start * stride, self.steps.iter().map(|&(count, step)| (count, step * stride)))
    }

    /// With the `count` positions that start at each.
    pub fn widened(mut self, count: isize) -> Self {
        self.steps.extend((count > 1).then_some((count, 1)));
        self
    }

    /// In rows of `len`: columns and rows that hold every position.
    pub fn split(&self, len: isize) -> (Range<isize>, Self) {
        let digit = |of: fn(isize, isize) -> isize| {
            Self::new(of(self.start, len), self.steps.iter().map(|&(count, step)| (count, of(step, len))))
        };
        let cols = digit(|position, len| position % len).hull();
        if cols.end <= len {
            return (cols, digit(|position, len| position / len));
        }
        let (first, last) = (self.start / len, (self.hull().end - 1) / len);
        (0..len, Self::new(first, [(last + 1 - first, 1)]))
    }
}
