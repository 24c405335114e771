//! A new file until it takes its place, and what a killed process leaves of one.
//!
//! It has no name while it is written, where the file system allows that. Otherwise, and for a moment at the end, it
//! has a hidden one, and is locked to show that its writer lives.

use super::extras::{create_unnamed, give_name, start_writeback};
use super::file::{Lock, is_named, lock, lock_domain};
use once_cell::race::OnceBox;
use std::fs::{self, DirEntry, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tempfile::{NamedTempFile, TempPath};

const PREFIX: &str = ".tenport-";
const SUFFIX: &str = ".tmp";

/// The bytes that are sent on to the disk at a time.
const WRITEBACK: usize = 8 << 20;

/// Another machine's locks may not show, so its drafts count as abandoned only after this long without a write.
const PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);

/// On average a save looks at no more of a folder's names than this.
const NAMES_PER_SAVE: usize = 64;

/// The disk starts on its bytes while the next are made, and not only when it is synced.
pub struct Draft {
    pub file: File,
    name: Option<TempPath>,
    written: usize,
    sent: usize,
}

impl Draft {
    pub fn create_in(folder: &Path) -> io::Result<Self> {
        remove_abandoned(folder);
        let (file, name) = match create_unnamed(folder) {
            Some(file) => (file, None),
            None => with_hidden_name(folder, create_locked).map(|(file, name)| (file, Some(name)))?,
        };
        Ok(Self { file, name, written: 0, sent: 0 })
    }

    /// The file, under a hidden name.
    pub fn finish_in(self, folder: &Path) -> io::Result<NamedTempFile> {
        let link = |path: &Path| {
            _ = lock(&self.file, Lock::Exclusive);
            give_name(&self.file, path)
        };
        let name = self.name.map_or_else(|| with_hidden_name(folder, link).map(|((), name)| name), Ok)?;
        Ok(NamedTempFile::from_parts(self.file, name))
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(&bytes[..bytes.len().min(WRITEBACK)])?;
        self.written += count;
        let whole = (self.written - self.sent) / WRITEBACK * WRITEBACK;
        if whole > 0 {
            start_writeback(&self.file, self.sent, whole);
            self.sent += whole;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// How the names start of drafts whose locks this kernel sees.
fn local_prefix() -> Option<&'static str> {
    static LOCAL: OnceBox<Option<String>> = OnceBox::new();
    LOCAL.get_or_init(|| Box::new(lock_domain().map(|domain| format!("{PREFIX}{domain}-")))).as_deref()
}

/// `tempfile_in` would hide the errno of a failure.
fn with_hidden_name<T>(folder: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, TempPath)> {
    let prefix = local_prefix().unwrap_or(PREFIX);
    Ok(tempfile::Builder::new().prefix(prefix).suffix(SUFFIX).make_in(folder, make)?.into_parts())
}

fn create_locked(path: &Path) -> io::Result<File> {
    loop {
        let file = File::create_new(path)?;
        // Until it is locked, another save may take it for an abandoned one.
        if lock(&file, Lock::Exclusive).is_err() || fs::exists(path)? {
            return Ok(file);
        }
    }
}

fn remove_abandoned(folder: &Path) {
    static SAVES_TO_SKIP: AtomicUsize = AtomicUsize::new(0);
    if SAVES_TO_SKIP.fetch_update(Relaxed, Relaxed, |saves| saves.checked_sub(1)).is_err() {
        let entries = fs::read_dir(folder).into_iter().flatten().map_while(Result::ok);
        SAVES_TO_SKIP.store(entries.inspect(|entry| _ = remove_if_abandoned(entry)).count() / NAMES_PER_SAVE, Relaxed);
    }
}

fn remove_if_abandoned(entry: &DirEntry) -> io::Result<()> {
    let name = entry.file_name().into_string().unwrap_or_default();
    if !name.starts_with(PREFIX) || !name.ends_with(SUFFIX) || !entry.file_type()?.is_file() {
        return Ok(());
    }
    let (path, is_local) = (entry.path(), local_prefix().is_some_and(|prefix| name.starts_with(prefix)));
    let file = File::options().read(true).write(true).open(&path).or_else(|_| File::open(&path))?;
    let is_old = file.metadata()?.modified()?.elapsed().is_ok_and(|age| age > PATIENCE);
    if (is_local || is_old) && lock(&file, Lock::TryExclusive).is_ok() && is_named(&file, &path)? {
        fs::remove_file(path)?;
    }
    Ok(())
}
