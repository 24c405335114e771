//! Host memory that the library owns.

use crate::error::{Result, ensure};
use crate::os::huge_pages::{self, HUGE_PAGE};
use std::alloc::{self, Layout};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const ALIGNMENT: usize = 64;

/// From this size on, malloc maps fresh pages anyway, so mapping them aligned to huge pages only gains.
const MAP_FROM: usize = (30 << 20) - 4096;

/// The largest buffer that has come from malloc. A larger one mostly gets new pages, which calloc need not clear.
static LARGEST: AtomicUsize = AtomicUsize::new(0);

/// 64-byte aligned memory. Running out of it is an error, never an abort.
pub struct Buffer {
    start: *mut u8,
    len: usize,
    /// Where the allocation begins. Aligning by hand keeps to malloc's fast path.
    first: *mut u8,
    alignment: u32,
    starts_zeroed: bool,
}

// SAFETY: a buffer is plain memory that it owns alone.
unsafe impl Send for Buffer {}
// SAFETY: it hands out only raw pointers, whose users answer for their accesses.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// The contents are unspecified unless [`Self::starts_zeroed`].
    pub fn new(len: usize) -> Result<Self> {
        Self::aligned(len, ALIGNMENT)
    }

    /// `alignment` is a power of two, at most a page.
    pub fn aligned(len: usize, alignment: usize) -> Result<Self> {
        if len >= MAP_FROM {
            return huge_pages::reuse(len).map_or_else(|| Self::zeroed(len), |start| Self::mapped(start, len, false));
        }
        // A head that is no whole huge page would be faulted in a small page at a time.
        let is_huge = len >= 2 * HUGE_PAGE;
        let alignment = if is_huge { HUGE_PAGE } else { alignment.max(ALIGNMENT) };
        let (layout, starts_zeroed) = (heap_layout(len, alignment), is_huge && LARGEST.fetch_max(len, Relaxed) < len);
        // SAFETY: the layout is never empty.
        let first = unsafe { if starts_zeroed { alloc::alloc_zeroed(layout) } else { alloc::alloc(layout) } };
        ensure!(!first.is_null(), OutOfMemory, "cannot allocate {len} bytes");
        let start = first.wrapping_add(first.addr().wrapping_neg() & (alignment - 1));
        if is_huge {
            huge_pages::advise(start, len);
        }
        Ok(Self { start, len, first, alignment: alignment as u32, starts_zeroed })
    }

    pub fn zeroed(len: usize) -> Result<Self> {
        if len >= MAP_FROM {
            return Self::mapped(huge_pages::map(len), len, true);
        }
        let buffer = Self::new(len)?;
        if !buffer.starts_zeroed {
            // SAFETY: the buffer is `len` bytes long.
            unsafe { buffer.start.write_bytes(0, len) };
        }
        Ok(buffer)
    }

    fn mapped(start: *mut u8, len: usize, starts_zeroed: bool) -> Result<Self> {
        ensure!(!start.is_null(), OutOfMemory, "cannot allocate {len} bytes");
        Ok(Self { start, len, first: start, alignment: HUGE_PAGE as u32, starts_zeroed })
    }

    pub fn starts_zeroed(&self) -> bool {
        self.starts_zeroed
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start
    }

    pub fn size(&self) -> usize {
        self.len
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: these undo exactly what `aligned` did for this length.
        unsafe {
            if self.len >= MAP_FROM {
                huge_pages::give_back(self.start, self.len);
            } else {
                alloc::dealloc(self.first, heap_layout(self.len, self.alignment as usize));
            }
        }
    }
}

fn heap_layout(len: usize, alignment: usize) -> Layout {
    Layout::from_size_align(len + alignment, 1).expect("heap buffers are small")
}
