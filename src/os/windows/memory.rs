//! Pages of memory.

use super::{check, is_one_of};
use std::{io, ptr};
use windows_sys::Win32::Foundation::ERROR_ACCESS_DENIED;
use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::Memory::*;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

pub fn page_size() -> usize {
    4096
}

/// Zeros, or NULL if there is no room. They are aligned to 64 KiB, and more would gain nothing without huge pages.
pub fn allocate(len: usize, _alignment: usize) -> *mut u8 {
    // SAFETY: the pages are new.
    unsafe { VirtualAlloc(ptr::null(), len, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE).cast() }
}

/// Frees all but the first `kept` bytes.
///
/// # Safety
/// They are what is left of an allocation, and the rest is not used again.
pub unsafe fn shrink(start: *mut u8, len: usize, kept: usize) {
    if kept < len {
        // The addresses can only be released all at once.
        let (size, how) = if kept == 0 { (0, MEM_RELEASE) } else { (len - kept, MEM_DECOMMIT) };
        // SAFETY: the caller's promise.
        unsafe { VirtualFree(start.add(kept).cast(), size, how) };
    }
}

/// Whether the system may now take the pages whenever it needs them, until they are written again.
///
/// # Safety
/// Nobody needs their contents.
pub unsafe fn discard(start: *mut u8, len: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { !VirtualAlloc(start.cast(), len, MEM_RESET, PAGE_READWRITE).is_null() }
}

/// # Safety
/// The bytes start at a page, and lie in a file's mapping.
pub unsafe fn set_writable(start: *mut u8, len: usize, writable: bool) -> io::Result<()> {
    let protection = if writable { PAGE_WRITECOPY } else { PAGE_READONLY };
    // SAFETY: the caller's promise.
    if len == 0 { Ok(()) } else { check(unsafe { VirtualProtect(start.cast(), len, protection, &mut 0) }) }
}

/// Has the kernel copy the bytes, so that a page which a file server has lost is an error. `None` if that is forbidden.
///
/// # Safety
/// Both ranges are mapped, and `to` may be written.
pub unsafe fn copy_in_kernel(from: *const u8, to: *mut u8, len: usize) -> Option<io::Result<()>> {
    // SAFETY: the caller's promise.
    let outcome =
        check(unsafe { ReadProcessMemory(GetCurrentProcess(), from.cast(), to.cast(), len, ptr::null_mut()) });
    (!outcome.as_ref().is_err_and(|error| is_one_of(error, &[ERROR_ACCESS_DENIED]))).then_some(outcome)
}
