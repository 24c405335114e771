//! Host memory that the library owns.

use crate::error::{Result, error};
use std::alloc::{self, Layout};
use std::ptr;

const ALIGNMENT: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// From this size on, malloc maps fresh pages anyway, so mapping them aligned to huge pages only gains.
const MAP_FROM: usize = (30 << 20) - 4096;

/// 64-byte aligned memory. Running out of it is an error, never an abort.
pub struct Buffer {
    start: *mut u8,
    len: usize,
    alignment: usize,
    /// Where the allocation begins. Aligning by hand keeps to malloc's fast path.
    first: *mut u8,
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
        // A head that is no whole huge page would be faulted in a small page at a time.
        let alignment = if len >= 2 * HUGE_PAGE { HUGE_PAGE } else { alignment.max(ALIGNMENT) };
        // SAFETY: the layout is never empty.
        let first = if len >= MAP_FROM { map(len) } else { unsafe { alloc::alloc(heap_layout(len, alignment)) } };
        if first.is_null() {
            return Err(error!(OutOfMemory, "cannot allocate {len} bytes"));
        }
        let start = first.wrapping_add(first.addr().wrapping_neg() & (alignment - 1));
        if len >= 2 * HUGE_PAGE {
            advise_huge_pages(start, if len >= MAP_FROM { len.next_multiple_of(HUGE_PAGE) } else { len });
        }
        Ok(Self { start, len, alignment, first })
    }

    pub fn zeroed(len: usize) -> Result<Self> {
        let buffer = Self::new(len)?;
        if !buffer.starts_zeroed() {
            // SAFETY: the buffer is `len` bytes long.
            unsafe { buffer.start.write_bytes(0, len) };
        }
        Ok(buffer)
    }

    pub fn starts_zeroed(&self) -> bool {
        self.len >= MAP_FROM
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
                libc::munmap(self.start.cast(), self.len.next_multiple_of(HUGE_PAGE));
            } else {
                alloc::dealloc(self.first, heap_layout(self.len, self.alignment));
            }
        }
    }
}

fn heap_layout(len: usize, alignment: usize) -> Layout {
    Layout::from_size_align(len + alignment, 1).expect("heap buffers are small")
}

/// Maps whole, aligned huge pages.
fn map(len: usize) -> *mut u8 {
    let kept = len.next_multiple_of(HUGE_PAGE);
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping, from which only the unused head and tail are cut.
    unsafe {
        let mapped = libc::mmap(ptr::null_mut(), kept + HUGE_PAGE, protection, flags, -1, 0);
        if mapped == libc::MAP_FAILED {
            return ptr::null_mut();
        }
        let head = mapped.addr().next_multiple_of(HUGE_PAGE) - mapped.addr();
        if head > 0 {
            libc::munmap(mapped, head);
        }
        libc::munmap(mapped.byte_add(head + kept), HUGE_PAGE - head);
        mapped.byte_add(head).cast()
    }
}

fn advise_huge_pages(start: *mut u8, len: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: advice on pages inside the buffer changes no contents.
    unsafe {
        libc::madvise(start.cast(), len / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE);
    }
}
