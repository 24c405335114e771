//! Memory that is mapped in whole, aligned huge pages, where the system has them.

use super::extras;
use super::system::memory;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::AcqRel};

pub const HUGE_PAGE: usize = 2 << 20;
const MAX_SPARE_BYTES: usize = 256 << 20;
/// Of any mapping.
const MIN_ALIGNMENT: usize = 4096;

/// The mapping that was given back last, with its number of pages in the low bits. Having the system clear new
/// pages takes longer than any conversion, and a model's weights are converted and dropped one after another.
static SPARE: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());

/// Zeros, or NULL if there is no room.
pub fn map(len: usize) -> *mut u8 {
    let len = len.next_multiple_of(HUGE_PAGE);
    // SAFETY: the spare is nobody's.
    unsafe { unmap(swap_spare(ptr::null_mut(), 0)) };
    let start = memory::allocate(len, HUGE_PAGE);
    if !start.is_null() {
        advise(start, len);
    }
    start
}

/// The spare mapping, if it is large enough. Its contents are unspecified.
pub fn reuse(len: usize) -> Option<*mut u8> {
    let (start, spare) = swap_spare(ptr::null_mut(), 0);
    let kept = Some(len.next_multiple_of(HUGE_PAGE)).filter(|&kept| kept <= spare).unwrap_or(0);
    // SAFETY: the spare is nobody's.
    unsafe { memory::shrink(start, spare, kept) };
    (kept > 0).then_some(start)
}

/// # Safety
/// [`map`] or [`reuse`] gave `start` for this length, and it is not used again.
pub unsafe fn give_back(start: *mut u8, len: usize) {
    let len = len.next_multiple_of(HUGE_PAGE);
    // SAFETY: the caller's promise.
    unsafe {
        let is_kept = len <= MAX_SPARE_BYTES && memory::discard(start, len);
        unmap(if is_kept { swap_spare(start, len) } else { (start, len) });
    }
}

/// Asks for huge pages wherever whole ones lie in these bytes, which start at one.
pub fn advise(start: *mut u8, len: usize) {
    extras::advise_huge_pages(start, len / HUGE_PAGE * HUGE_PAGE);
}

fn swap_spare(start: *mut u8, len: usize) -> (*mut u8, usize) {
    let before = SPARE.swap(start.wrapping_add(len / HUGE_PAGE), AcqRel);
    let pages = before.addr() % MIN_ALIGNMENT;
    (before.wrapping_sub(pages), pages * HUGE_PAGE)
}

unsafe fn unmap((start, len): (*mut u8, usize)) {
    // SAFETY: the caller owns these pages.
    unsafe { memory::shrink(start, len, 0) };
}
