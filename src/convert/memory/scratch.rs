//! The buffers that blocks pass through.

use crate::error::Result;
use crate::kernels::Rows;
use crate::tensor::Buffer;
use std::cell::Cell;
use std::mem::ManuallyDrop;

/// Out of the cache, a transpose gains more from longer runs than it loses by leaving L1.
pub const LARGE_BLOCK_BYTES: usize = 128 << 10;

/// One thread's block buffers.
pub struct Scratch(ManuallyDrop<Buffer>);

thread_local! {
    /// Allocating and freeing a buffer of this size would be a good part of a small call.
    static SPARE: Cell<Option<Buffer>> = const { Cell::new(None) };
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let buffer = unsafe { ManuallyDrop::take(&mut self.0) };
        _ = SPARE.try_with(|spare| spare.set(Some(buffer)));
    }
}

impl Scratch {
    pub fn new() -> Result<Self> {
        Self::with_panel(0)
    }

    /// With `bytes` more, for a job's own use.
    #[inline]
    pub fn with_panel(bytes: usize) -> Result<Self> {
        let size = 2 * LARGE_BLOCK_BYTES + bytes;
        let spare = SPARE.try_with(Cell::take).ok().flatten().filter(|spare| spare.size() >= size);
        Ok(Self(ManuallyDrop::new(spare.map_or_else(|| Buffer::new(size), Ok)?)))
    }

    pub fn panel(&self) -> *mut u8 {
        self.rows(2, 0).start
    }

    pub(super) fn rows(&self, buffer: usize, stride: usize) -> Rows {
        Rows { start: self.0.as_ptr().wrapping_add(buffer * LARGE_BLOCK_BYTES), stride: stride as isize }
    }
}
