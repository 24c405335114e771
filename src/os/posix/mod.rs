//! What Linux and macOS share.

pub mod file;
pub mod memory;
pub mod process;

use crate::error::Result;
use std::ffi::{CStr, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A path as C gives it.
pub fn path_of(text: &CStr) -> Result<&Path> {
    Ok(OsStr::from_bytes(text.to_bytes()).as_ref())
}

pub fn errno_of(error: &io::Error) -> Option<i32> {
    error.raw_os_error()
}

pub fn matches_shell_pattern(pattern: &CStr, text: &CStr) -> bool {
    // SAFETY: both are C strings.
    unsafe { libc::fnmatch(pattern.as_ptr(), text.as_ptr(), 0) == 0 }
}

/// Makes a system call, again if a signal interrupts it.
pub fn call<T: TryInto<usize>>(mut call: impl FnMut() -> T) -> io::Result<usize> {
    loop {
        match call().try_into().map_err(|_| io::Error::last_os_error()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

/// Repeats a system call, which is told how many bytes are done and how many to do next, until all are.
pub fn until_done(len: usize, copy: impl Fn(usize, usize) -> isize) -> io::Result<()> {
    // macOS refuses 2 GiB at once.
    const MAX_BYTES: usize = 1 << 30;
    let mut done = 0;
    while done < len {
        match call(|| copy(done, MAX_BYTES.min(len - done)))? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}
