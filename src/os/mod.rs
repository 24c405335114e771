//! Every call of the operating system that `std` does not make portable. These files are Linux's, but for `atomic`
//! and `draft`, which only use the others.

pub mod atomic;
pub mod copies;
mod draft;
pub mod file;
pub mod huge_pages;
pub mod mapping;
mod pagemap;
pub mod process;

pub use draft::Draft;
pub use libc::{EEXIST, EISDIR, ELOOP, ENOENT, ENOMEM};
pub use pagemap::Pagemap;

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A path as C gives it.
pub fn path_of(text: &CStr) -> &Path {
    OsStr::from_bytes(text.to_bytes()).as_ref()
}

pub fn matches_shell_pattern(pattern: &CStr, text: &CStr) -> bool {
    // SAFETY: both are C strings.
    unsafe { libc::fnmatch(pattern.as_ptr(), text.as_ptr(), 0) == 0 }
}

/// Makes a system call, again if a signal interrupts it.
fn call<T: TryInto<usize>>(call: impl Fn() -> T) -> io::Result<usize> {
    loop {
        match call().try_into().map_err(|_| io::Error::last_os_error()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

/// Repeats a system call, which is told how many bytes are done, until all are.
fn until_done(len: usize, copy: impl Fn(usize) -> isize) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        match call(|| copy(done))? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}
