//! Zeroes what of a dense result gets no value, so that it never depends on what the memory held.

use super::jobs::{Ends, Job};
use crate::convert::memory::{STREAM_FROM, Scratch};
use crate::kernels::Isa;

const TASK_BYTES: usize = 256 << 10;

/// Each has the result's size.
pub enum Clear {
    All(usize),
    /// The spare bits after packed elements.
    LastByte(usize),
}

impl Job for Clear {
    fn tasks(&self) -> usize {
        self.traffic().div_ceil(TASK_BYTES)
    }

    fn traffic(&self) -> usize {
        match *self {
            Self::All(size) => size,
            Self::LastByte(size) => size.min(1),
        }
    }

    unsafe fn run(&self, task: usize, ends: &Ends, _: &Scratch) -> bool {
        let (start, len) = match *self {
            // Fresh pages are zero already. Touching them in order keeps two threads from faulting in the same one.
            Self::All(_) if ends.is_zeroed => (task * TASK_BYTES, 1),
            Self::All(size) => (task * TASK_BYTES, TASK_BYTES.min(size - task * TASK_BYTES)),
            Self::LastByte(size) => (size - 1, ends.owns_last_byte.into()),
        };
        // SAFETY: these bytes lie within the result, and belong to this task alone.
        unsafe { Isa::current().zeroer(self.traffic() >= STREAM_FROM)(ends.result.base.add(start), len) };
        true
    }
}
