//! Memory that is mapped in whole, aligned huge pages.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::AcqRel};

pub const HUGE_PAGE: usize = 2 << 20;
const MAX_SPARE_BYTES: usize = 256 << 20;

/// The mapping that was given back last, with its number of pages in the low bits. Having the system clear new
/// pages takes longer than any conversion, and a model's weights are converted and dropped one after another.
static SPARE: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());

/// Zeros, or NULL if there is no room.
pub fn map(len: usize) -> *mut u8 {
    let kept = len.next_multiple_of(HUGE_PAGE);
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the spare is nobody's. From the new mapping only the unused head and tail are cut.
    unsafe {
        unmap(swap_spare(ptr::null_mut(), 0));
        let mapped = libc::mmap(ptr::null_mut(), kept + HUGE_PAGE, protection, flags, -1, 0);
        if mapped == libc::MAP_FAILED {
            return ptr::null_mut();
        }
        let (mapped, head) = (mapped.cast::<u8>(), mapped.addr().wrapping_neg() % HUGE_PAGE);
        unmap((mapped, head));
        unmap((mapped.add(head + kept), HUGE_PAGE - head));
        advise(mapped.add(head), kept);
        mapped.add(head)
    }
}

/// The spare mapping, if it is large enough. Its contents are unspecified.
pub fn reuse(len: usize) -> Option<*mut u8> {
    let (start, spare) = swap_spare(ptr::null_mut(), 0);
    let kept = Some(len.next_multiple_of(HUGE_PAGE)).filter(|&kept| kept <= spare).unwrap_or(0);
    // SAFETY: the spare is nobody's.
    unsafe { unmap((start.wrapping_add(kept), spare - kept)) };
    (kept > 0).then_some(start)
}

/// # Safety
/// [`map`] or [`reuse`] gave `start` for this length, and it is not used again.
pub unsafe fn give_back(start: *mut u8, len: usize) {
    let len = len.next_multiple_of(HUGE_PAGE);
    // SAFETY: the caller's promise. After this advice the system takes the pages whenever it needs them.
    unsafe {
        let is_kept = len <= MAX_SPARE_BYTES && libc::madvise(start.cast(), len, libc::MADV_FREE) == 0;
        unmap(if is_kept { swap_spare(start, len) } else { (start, len) });
    }
}

/// Asks for huge pages wherever whole ones lie in these bytes, which start at one.
pub fn advise(start: *mut u8, len: usize) {
    // SAFETY: this advice changes no contents.
    unsafe { libc::madvise(start.cast(), len / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE) };
}

fn swap_spare(start: *mut u8, len: usize) -> (*mut u8, usize) {
    let before = SPARE.swap(start.wrapping_add(len / HUGE_PAGE), AcqRel);
    let pages = before.addr() % HUGE_PAGE;
    (before.wrapping_sub(pages), pages * HUGE_PAGE)
}

unsafe fn unmap((start, len): (*mut u8, usize)) {
    if len > 0 {
        // SAFETY: the caller owns these pages.
        unsafe { libc::munmap(start.cast(), len) };
    }
}
