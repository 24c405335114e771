//! Open files: reading and writing at an offset, locks, names and owners.

use super::{call, until_done};
use crate::os::extras;
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// What stays the same while a file is renamed or written.
pub type Identity = (u64, u64);

pub fn identity(file: &File) -> io::Result<Identity> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Whether `path` leads to this open file.
pub fn is_named(file: &File, path: &Path) -> io::Result<bool> {
    Ok(file.metadata()?.ino() == fs::metadata(path)?.ino())
}

/// Whether a copy that kept the size and the time may have overwritten a file, where its mapping would not show that.
/// Only its change time tells, unless a new name, link, owner or mode explains it.
pub fn may_be_copied_over(path: &Path, before: &Metadata, now: &Metadata) -> bool {
    let changed = |file: &Metadata| (file.ctime(), file.ctime_nsec());
    let status = |file: &Metadata| (file.ino(), file.nlink(), file.mode(), file.uid(), file.gid());
    !extras::TRUNCATION_DROPS_WRITTEN_PAGES
        && changed(now) != changed(before)
        && fs::metadata(path).is_ok_and(|named| status(&named) == status(before))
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
    until_done(bytes.len(), |done, next| unsafe {
        libc::pread(file.as_raw_fd(), out.add(done).cast(), next, (bytes.start + done) as _)
    })
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

pub fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        // On macOS `std` asks for more than fsync, which network file systems refuse.
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOTSUP | libc::ENOTTY)) => {
            // SAFETY: the descriptor is open.
            call(|| unsafe { libc::fsync(file.as_raw_fd()) }).map(drop)
        }
        outcome => outcome,
    }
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

/// A name that processes share if they see each other's locks: that of the running kernel, or else of the machine.
pub fn lock_domain() -> Option<String> {
    extras::boot_id().or_else(|| {
        let mut name = [0u8; 256];
        // SAFETY: the buffer has this room.
        call(|| unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) }).ok()?;
        let letters = name.into_iter().take_while(|&byte| byte != 0).filter(u8::is_ascii_alphanumeric);
        Some(letters.take(64).map(char::from).collect())
    })
}

/// Makes other callers with this path wait until the result is dropped. It is `None` if no file has the name, or if the
/// file system or the permissions allow no lock.
pub fn lock_name(path: &Path) -> Option<File> {
    loop {
        // NFS locks only what is open for writing.
        let file = File::options().write(true).open(path).ok().filter(|file| lock(file, Lock::Exclusive).is_ok())?;
        if is_named(&file, path).ok()? {
            return Some(file);
        }
    }
}

/// A path that means the same from any working directory, and that every call takes.
pub fn absolute(path: &Path) -> io::Result<PathBuf> {
    std::path::absolute(path)
}

/// Those who have the old file open keep it.
pub fn rename_over(file: NamedTempFile, path: &Path) -> io::Result<()> {
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Gives a file the owner, the permissions and the access list of the `old` one at `path`.
pub fn copy_access(path: &Path, old: &Metadata, to: &File) -> io::Result<()> {
    // Only root may give a file away, and others may choose only among their own groups.
    let _ = fchown(to, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(to, None, Some(old.gid())));
    to.set_permissions(old.permissions())?;
    #[cfg(target_os = "macos")]
    crate::os::macos::copy_access_list(path, to)?;
    #[cfg(linux_extras)]
    extras::copy_access_list(path, to)?;
    #[cfg(not(any(target_os = "macos", linux_extras)))]
    let _ = path;
    Ok(())
}
