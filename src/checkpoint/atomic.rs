//! Replacing a file so that readers, and a crash, see either the old one or the new one.

use crate::error::{Error, Result, ensure};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Follows symbolic links and keeps the old file's owner and permissions, as writing in place would.
pub fn replace(path: &Path, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let path = follow_links(path)?;
    let old = fs::metadata(&path).ok();
    if old.as_ref().is_some_and(fs::Metadata::is_dir) {
        return Err(Error::Os { errno: libc::EISDIR, message: "this is a folder, not a regular file".into() });
    }
    ensure!(old.as_ref().is_none_or(fs::Metadata::is_file), Io, "this exists and is not a regular file");
    let folder = path.parent().unwrap_or(&path);

    // `tempfile_in` would hide the errno of a failure.
    let file =
        tempfile::Builder::new().prefix(".tenport-").suffix(".tmp").make_in(folder, |path| File::create_new(path))?;
    if let Some(old) = old {
        // Only root may give a file away, and others may choose only among their own groups.
        let _ = fchown(&file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&file, None, Some(old.gid())));
        file.as_file().set_permissions(old.permissions())?;
    }
    write(file.as_file())?;
    file.as_file().sync_all()?;
    file.persist(&path).map_err(|failure| failure.error)?;
    // The new file is in place by now, and not every file system can sync a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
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
