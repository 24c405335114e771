//! Open files: reading and writing at an offset, locks, names and owners.

use super::{call, until_done};
use std::ffi::CString;
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

/// What stays the same while a file is renamed or written.
pub type Identity = (u64, u64);

pub fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

/// Whether `path` leads to this open file.
pub(super) fn is_named(file: &File, path: &Path) -> io::Result<bool> {
    Ok(file.metadata()?.ino() == fs::metadata(path)?.ino())
}

/// Opening a pipe would otherwise wait for its writer.
pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// How many files the process may have open, and `select` can watch.
pub fn max_open() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call fills the struct.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_cur.min(libc::FD_SETSIZE as u64)
}

/// # Safety
/// `out` has room for the bytes.
pub unsafe fn read_at(file: &File, bytes: Range<usize>, out: *mut u8) -> io::Result<()> {
    // SAFETY: the caller's promise.
    until_done(bytes.len(), |done| unsafe {
        libc::pread(file.as_raw_fd(), out.add(done).cast(), bytes.len() - done, (bytes.start + done) as _)
    })
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Sends written bytes on to the disk. This is only a hint: a sync reports what fails.
pub(super) fn start_writeback(file: &File, start: usize, len: usize) {
    // SAFETY: the descriptor is open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), start as _, len as _, libc::SYNC_FILE_RANGE_WRITE) };
}

#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Lock {
    Exclusive = libc::LOCK_EX,
    TryExclusive = libc::LOCK_EX | libc::LOCK_NB,
    TryShared = libc::LOCK_SH | libc::LOCK_NB,
    Release = libc::LOCK_UN,
}

/// A lock lasts until the file is closed. One that is tried while another has it gives `WouldBlock`.
pub fn lock(file: &File, lock: Lock) -> io::Result<()> {
    // SAFETY: the descriptor is open.
    call(|| unsafe { libc::flock(file.as_raw_fd(), lock as i32) }).map(drop)
}

/// A name that processes share only if they are sure to see each other's locks.
pub(super) fn lock_domain() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into())
}

/// A new file that has no name until [`give_name`], if the file system can do that.
pub(super) fn create_unnamed(folder: &Path) -> Option<File> {
    let file = File::options().write(true).custom_flags(libc::O_TMPFILE).open(folder).ok()?;
    fs::exists(link_to(&file)).ok()?.then_some(file)
}

pub(super) fn give_name(file: &File, path: &Path) -> io::Result<()> {
    let (from, to, here) = (CString::new(link_to(file))?, c_path(path)?, libc::AT_FDCWD);
    // SAFETY: both are C strings.
    call(|| unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) }).map(drop)
}

fn link_to(file: &File) -> String {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd())
}

/// Gives a file the owner, the permissions and the access list of the `old` one at `path`.
pub(super) fn copy_access(path: &Path, old: &Metadata, to: &File) -> io::Result<()> {
    // Only root may give a file away, and others may choose only among their own groups.
    let _ = fchown(to, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(to, None, Some(old.gid())));
    to.set_permissions(old.permissions())?;

    // Without its list, a file's group would get the permissions of all whom the list names.
    const MAX_BYTES: usize = 64 << 10;
    let (name, from, mut room) = (c"system.posix_acl_access".as_ptr(), c_path(path)?, Vec::with_capacity(MAX_BYTES));
    let list: *mut u8 = room.as_mut_ptr();
    // SAFETY: both names are C strings, and the list has this room.
    unsafe {
        match call(|| libc::getxattr(from.as_ptr(), name, list.cast(), MAX_BYTES)) {
            Ok(len) => _ = call(|| libc::fsetxattr(to.as_raw_fd(), name, list.cast(), len, 0))?,
            // The new file may have inherited one from the folder.
            Err(_) => _ = libc::fremovexattr(to.as_raw_fd(), name),
        }
    }
    Ok(())
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_encoded_bytes())?)
}
