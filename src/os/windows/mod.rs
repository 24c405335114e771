//! Windows, with the functions of `posix/`.

pub mod file;
pub mod images;
pub mod memory;
pub mod process;

use super::pattern;
use crate::error::{Result, error};
use std::ffi::CStr;
use std::io::{self, ErrorKind};
use std::os::windows::ffi::OsStrExt;
use std::path::Path;
use windows_sys::Win32::Foundation::*;

/// A path as C gives it, which is in UTF-8 whatever the process's code page is.
pub fn path_of(text: &CStr) -> Result<&Path> {
    text.to_str().map(Path::new).map_err(|_| error!(InvalidArgument, "the path {text:?} is not UTF-8"))
}

fn wide(path: &Path) -> Vec<u16> {
    path.as_os_str().encode_wide().chain([0]).collect()
}

/// C's number for an error of Windows.
pub fn errno_of(error: &io::Error) -> Option<i32> {
    Some(match (error.raw_os_error()? as u32, error.kind()) {
        (ERROR_SHARING_VIOLATION | ERROR_LOCK_VIOLATION | ERROR_USER_MAPPED_FILE, _) => libc::EBUSY,
        (ERROR_COMMITMENT_LIMIT, _) | (_, ErrorKind::OutOfMemory) => libc::ENOMEM,
        (ERROR_TOO_MANY_OPEN_FILES, _) => libc::EMFILE,
        (ERROR_FILENAME_EXCED_RANGE, _) => libc::ENAMETOOLONG,
        (ERROR_CANT_RESOLVE_FILENAME, _) => libc::ELOOP,
        (_, ErrorKind::NotFound) => libc::ENOENT,
        (_, ErrorKind::PermissionDenied) => libc::EACCES,
        (_, ErrorKind::AlreadyExists) => libc::EEXIST,
        (_, ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => libc::ENOSPC,
        (_, ErrorKind::FileTooLarge) => libc::EFBIG,
        (_, ErrorKind::ReadOnlyFilesystem) => libc::EROFS,
        (_, ErrorKind::IsADirectory) => libc::EISDIR,
        (_, ErrorKind::NotADirectory) => libc::ENOTDIR,
        (_, ErrorKind::InvalidInput | ErrorKind::InvalidFilename) => libc::EINVAL,
        _ => libc::EIO,
    })
}

pub fn matches_shell_pattern(pattern: &CStr, text: &CStr) -> bool {
    pattern::matches(&pattern.to_string_lossy(), &text.to_string_lossy())
}

/// The outcome of a call that gives zero when it fails.
fn check(succeeded: i32) -> io::Result<()> {
    if succeeded != 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn is_one_of(error: &io::Error, codes: &[WIN32_ERROR]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as u32)))
}
