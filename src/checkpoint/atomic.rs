//! Replacing a file so that readers, and a crash, see either the old one or the new one.

use crate::error::{Error, Result, ensure};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use tempfile::{NamedTempFile, PersistError};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The bytes that are sent on to the disk at a time.
const WRITEBACK: usize = 8 << 20;

/// The new file. The disk starts on its bytes while the next are made, and not only when it is synced.
pub struct Draft<'a> {
    file: &'a File,
    written: usize,
    sent: usize,
}

impl Write for Draft<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(&bytes[..bytes.len().min(WRITEBACK)])?;
        self.written += count;
        let whole = (self.written - self.sent) / WRITEBACK * WRITEBACK;
        if whole > 0 {
            // SAFETY: the descriptor is open. This is only a hint: the sync reports what fails.
            unsafe {
                libc::sync_file_range(self.file.as_raw_fd(), self.sent as _, whole as _, libc::SYNC_FILE_RANGE_WRITE)
            };
            self.sent += whole;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Follows symbolic links and keeps the old file's owner and permissions, as writing in place would.
pub fn replace(path: &Path, write: impl FnOnce(Draft) -> Result<()>) -> Result<()> {
    replace_if(path, None, write)
}

/// Decides whether the file at a path may be replaced.
pub type Check<'a> = &'a dyn Fn(&Path) -> Result<()>;

/// The same, unless `check` fails. Among processes that all give one, none replaces a file that its check has not seen.
pub fn replace_if(path: &Path, check: Option<Check>, write: impl FnOnce(Draft) -> Result<()>) -> Result<()> {
    let path = follow_links(path)?;
    let old = fs::metadata(&path).ok();
    if old.as_ref().is_some_and(fs::Metadata::is_dir) {
        return Err(Error::Os { errno: libc::EISDIR, message: "this is a folder, not a regular file".into() });
    }
    ensure!(old.as_ref().is_none_or(fs::Metadata::is_file), Io, "this exists and is not a regular file");
    check.map_or(Ok(()), |check| check(&path))?;
    let folder = path.parent().unwrap_or(&path);

    // `tempfile_in` would hide the errno of a failure.
    let file =
        tempfile::Builder::new().prefix(".tenport-").suffix(".tmp").make_in(folder, |path| File::create_new(path))?;
    if let Some(old) = old {
        // Only root may give a file away, and others may choose only among their own groups.
        let _ = fchown(&file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&file, None, Some(old.gid())));
        file.as_file().set_permissions(old.permissions())?;
    }
    write(Draft { file: file.as_file(), written: 0, sent: 0 })?;
    file.as_file().sync_all()?;
    match check {
        Some(check) => persist_checked(file, &path, check)?,
        None => persist(file, &path)?,
    }
    // The new file is in place by now, and not every file system can sync a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

fn persist(file: NamedTempFile, path: &Path) -> Result<()> {
    Ok(file.persist(path).map(drop).map_err(|failure| failure.error)?)
}

fn persist_checked(file: NamedTempFile, path: &Path, check: Check) -> Result<()> {
    let Err(PersistError { file, .. }) = file.persist_noclobber(path) else { return Ok(()) };
    let _locked = lock_current(path);
    check(path)?;
    persist(file, path)
}

/// The file that has this name, locked until it is closed. `None` where the file system or the permissions allow no lock.
fn lock_current(path: &Path) -> Option<File> {
    loop {
        // NFS locks only what is open for writing.
        let file = File::options().write(true).open(path).ok()?;
        // SAFETY: the descriptor is open.
        if unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX) } != 0 {
            if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                return None;
            }
        } else if file.metadata().ok()?.ino() == fs::metadata(path).ok()?.ino() {
            return Some(file);
        }
    }
}

/// The absolute path that opening `path` would reach or create.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..=MAX_LINKS {
        match fs::read_link(&path) {
            Ok(target) => path = path.parent().unwrap_or(&path).join(target),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}
