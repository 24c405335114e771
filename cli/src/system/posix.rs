//! Linux and macOS.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

/// A file's name cannot have these.
pub const NOT_IN_NAMES: &str = "/";

/// A device, and a file's number there.
pub type Identity = (u64, u128);

pub fn identity(path: &Path) -> Option<Identity> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino().into()))
}

/// When a file was last modified, and when it last changed in any way: seconds and nanoseconds since 1970.
pub fn times(path: &Path) -> Option<[i64; 4]> {
    fs::metadata(path).ok().map(|file| [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()])
}

pub fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    File::open(path)?.set_modified(time)
}

pub fn sync(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    // On macOS `std` asks for more than fsync, which network file systems refuse.
    // SAFETY: the descriptor is open.
    let plain_sync_works = || unsafe { libc::fsync(file.as_raw_fd()) } == 0;
    match file.sync_all() {
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOTSUP | libc::ENOTTY)) && plain_sync_works() => {
            Ok(())
        }
        outcome => outcome,
    }
}

/// Waits for any lock on these numbers, and holds one until the file is closed. Some file systems have no locks.
pub fn lock(file: &File, span: Range<i64>) {
    let lock = libc::flock {
        l_type: libc::F_WRLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: span.start,
        l_len: span.end - span.start,
        l_pid: 0,
    };
    // SAFETY: the descriptor is open.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLKW, &lock) };
}

/// For `tenport inspect | head`.
pub fn end_quietly_at_a_closed_pipe() {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}
