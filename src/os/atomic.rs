//! Replacing a file so that readers, and a crash, see either the old one or the new one.

use super::draft::Draft;
use super::file::{absolute, copy_access, lock_name, rename_over, sync};
use crate::error::{Error, Result, ensure};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Follows symbolic links and keeps the old file's owner and permissions, as writing in place would.
pub fn replace(path: &Path, write: impl FnOnce(&mut Draft) -> Result<()>) -> Result<()> {
    replace_if(path, None, write)
}

/// Decides whether the file at a path may be replaced.
pub type Check<'a> = &'a dyn Fn(&Path) -> Result<()>;

/// The same, unless `check` fails. Among processes that all give one, none replaces a file that its check has not seen.
pub fn replace_if(path: &Path, check: Option<Check>, write: impl FnOnce(&mut Draft) -> Result<()>) -> Result<()> {
    let path = follow_links(path)?;
    let old = fs::metadata(&path).ok();
    if old.as_ref().is_some_and(fs::Metadata::is_dir) {
        return Err(Error::Os { errno: super::EISDIR, message: "this is a folder, not a regular file".into() });
    }
    ensure!(old.as_ref().is_none_or(fs::Metadata::is_file), Io, "this exists and is not a regular file");
    check.map_or(Ok(()), |check| check(&path))?;
    let folder = path.parent().unwrap_or(&path);

    let mut draft = Draft::create_in(folder)?;
    if let Some(old) = old {
        copy_access(&path, &old, &draft.file)?;
    }
    write(&mut draft)?;
    sync(&draft.file)?;
    let file = draft.finish_in(folder)?;
    match check {
        Some(check) => persist_checked(file, &path, check)?,
        None => rename_over(file, &path)?,
    }
    // The new file is in place by now, and not every file system can sync a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

fn persist_checked(mut file: NamedTempFile, path: &Path, check: Check) -> Result<()> {
    let mut _locked = lock_name(path);
    if _locked.is_none() {
        let Err(failure) = file.persist_noclobber(path) else { return Ok(()) };
        (file, _locked) = (failure.file, lock_name(path));
    }
    check(path)?;
    Ok(rename_over(file, path)?)
}

/// The absolute path that opening `path` would reach or create.
fn follow_links(path: &Path) -> Result<PathBuf> {
    let mut path = absolute(path)?;
    for _ in 0..=MAX_LINKS {
        match fs::read_link(&path) {
            Ok(target) => path = absolute(&path.parent().unwrap_or(&path).join(target))?,
            Err(_) => return Ok(path),
        }
    }
    Err(Error::Os { errno: super::ELOOP, message: "too many levels of symbolic links".into() })
}
