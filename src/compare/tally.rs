//! The findings whose order of arrival does not matter.

use crate::kernels::statistics::Counts;

/// The largest error, at the lowest row-major index that has it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Largest {
    pub error: f64,
    /// `None` until a pair differs.
    pub index: Option<usize>,
}

impl Largest {
    pub(super) fn yields_to(self, error: f64, index: usize) -> bool {
        error > self.error || (error == self.error && self.index.is_some_and(|held| index < held))
    }

    pub(super) fn offer(&mut self, error: f64, index: usize) {
        if self.yields_to(error, index) {
            *self = Self { error, index: Some(index) };
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// The absolute and the relative error.
    pub largest: [Largest; 2],
    pub counts: Counts,
}

impl Tally {
    pub fn count(&mut self, more: &Counts) {
        let counts = &mut self.counts;
        counts.finite += more.finite;
        counts.outside += more.outside;
        counts.nan_matches += more.nan_matches;
        counts.nan_mismatches += more.nan_mismatches;
        counts.infinity_mismatches += more.infinity_mismatches;
    }

    pub fn merge(&mut self, other: &Self) {
        for (ours, theirs) in self.largest.iter_mut().zip(other.largest) {
            theirs.index.inspect(|&index| ours.offer(theirs.error, index));
        }
        self.count(&other.counts);
    }
}
