//! Pages of memory.

use super::{call, until_done};
use std::io;
use std::os::fd::AsRawFd;
use std::ptr;

pub fn page_size() -> usize {
    // SAFETY: the call has no conditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Zeros, or NULL if there is no room. `len` is a multiple of `alignment`, which is whole pages.
pub fn allocate(len: usize, alignment: usize) -> *mut u8 {
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: from the new mapping only the unused head and tail are cut.
    unsafe {
        let mapped = libc::mmap(ptr::null_mut(), len + alignment, protection, flags, -1, 0);
        if mapped == libc::MAP_FAILED {
            return ptr::null_mut();
        }
        let (mapped, head) = (mapped.cast::<u8>(), mapped.addr().wrapping_neg() % alignment);
        shrink(mapped, head, 0);
        shrink(mapped.add(head), len + alignment - head, len);
        mapped.add(head)
    }
}

/// Frees all but the first `kept` bytes.
///
/// # Safety
/// They are what is left of an allocation, and the rest is not used again.
pub unsafe fn shrink(start: *mut u8, len: usize, kept: usize) {
    if kept < len {
        // SAFETY: the caller's promise.
        unsafe { libc::munmap(start.add(kept).cast(), len - kept) };
    }
}

/// Whether the system may now take the pages whenever it needs them, until they are written again.
///
/// # Safety
/// Nobody needs their contents.
pub unsafe fn discard(start: *mut u8, len: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { libc::madvise(start.cast(), len, libc::MADV_FREE) == 0 }
}

/// # Safety
/// The bytes start at a page, and lie in a private mapping.
pub unsafe fn set_writable(start: *mut u8, len: usize, writable: bool) -> io::Result<()> {
    let protection = libc::PROT_READ | if writable { libc::PROT_WRITE } else { 0 };
    // SAFETY: the caller's promise.
    call(|| unsafe { libc::mprotect(start.cast(), len, protection) }).map(drop)
}

/// Has the kernel copy the bytes, through a pipe, so that a lost page is an error. `None` if no descriptor is left.
///
/// # Safety
/// Both ranges are mapped, and `to` may be written.
pub unsafe fn copy_in_kernel(from: *const u8, to: *mut u8, len: usize) -> Option<io::Result<()>> {
    let (reader, writer) = io::pipe().ok()?;
    // SAFETY: the caller's promise. A write takes what the pipe has room for, and all of that is read before the next.
    unsafe {
        call(|| libc::fcntl(writer.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK)).ok()?;
        Some(until_done(len, |done, next| {
            let sent = libc::write(writer.as_raw_fd(), from.add(done).cast(), next);
            let receive = |more, next| libc::read(reader.as_raw_fd(), to.add(done + more).cast(), next);
            if sent > 0 && until_done(sent as usize, receive).is_err() { -1 } else { sent }
        }))
    }
}
