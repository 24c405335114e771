//! The buffers that blocks pass through.

use crate::error::Result;
use crate::kernels::Rows;
use crate::tensor::Buffer;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::thread::LocalKey;

/// Out of the cache, a transpose gains more from longer runs than it loses by leaving L1.
pub const LARGE_BLOCK_BYTES: usize = 128 << 10;

type Spare = LocalKey<Cell<Option<Buffer>>>;

thread_local! {
    /// Allocating and freeing buffers of these sizes would be a good part of a call.
    static SPARE_BLOCKS: Cell<Option<Buffer>> = const { Cell::new(None) };
    static SPARE_RESULT: Cell<Option<Buffer>> = const { Cell::new(None) };
}

/// A buffer that its thread keeps for the next use.
pub struct Kept(ManuallyDrop<Buffer>, &'static Spare);

impl Kept {
    /// Room for a whole result. It grows in doublings, so that results of many sizes soon allocate nothing.
    pub fn for_result(size: usize) -> Result<Self> {
        Self::take(&SPARE_RESULT, size.next_power_of_two())
    }

    #[inline(always)]
    fn take(home: &'static Spare, size: usize) -> Result<Self> {
        let spare = home.try_with(Cell::take).ok().flatten().filter(|spare| spare.size() >= size);
        Ok(Self(ManuallyDrop::new(spare.map_or_else(|| Buffer::new(size), Ok)?), home))
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.0.as_ptr()
    }
}

impl Drop for Kept {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let buffer = unsafe { ManuallyDrop::take(&mut self.0) };
        _ = self.1.try_with(|spare| spare.set(Some(buffer)));
    }
}

/// One thread's block buffers.
pub struct Scratch(Kept);

impl Scratch {
    pub fn new() -> Result<Self> {
        Self::with_panel(0)
    }

    /// With `bytes` more, for a job's own use.
    #[inline]
    pub fn with_panel(bytes: usize) -> Result<Self> {
        Kept::take(&SPARE_BLOCKS, 2 * LARGE_BLOCK_BYTES + bytes).map(Self)
    }

    pub fn panel(&self) -> *mut u8 {
        self.rows(2, 0).start
    }

    pub(super) fn rows(&self, buffer: usize, stride: usize) -> Rows {
        Rows { start: self.0.as_ptr().wrapping_add(buffer * LARGE_BLOCK_BYTES), stride: stride as isize }
    }
}
