//! What a dump's folder holds, and whether a run is still writing there.

use crate::error::Result;
use crate::os::file::{Lock, lock, open_without_waiting};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub const LOG_EXTENSION: &str = "jsonl";
pub const MARKER_EXTENSION: &str = "incomplete";

#[derive(Default)]
pub struct Contents {
    /// In the order of their numbers, as the logs are.
    pub op_files: Vec<(u32, PathBuf)>,
    pub logs: Vec<PathBuf>,
    /// Of the runs in files that have not ended, or have no op.
    pub markers: Vec<PathBuf>,
}

impl Contents {
    pub fn of(folder: &Path) -> Result<Self> {
        let mut found = Self::default();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let number = name.split_once('-').and_then(|(number, _)| number.parse().ok());
            match (path.extension().and_then(|extension| extension.to_str()), number) {
                (Some("safetensors"), Some(number)) => found.op_files.push((number, path)),
                (Some(LOG_EXTENSION), _) if name.starts_with("run-") => found.logs.push(path),
                (Some(MARKER_EXTENSION), _) if name.starts_with("run-") => found.markers.push(path),
                _ => {}
            }
        }
        found.op_files.sort();
        found.logs.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
        Ok(found)
    }

    /// Whether there are runs, and all are over. Beside one that is not, a silent process is only its worker.
    pub fn has_only_past_runs(&self) -> bool {
        let mut runs = self.logs.iter().chain(&self.markers).peekable();
        (runs.peek().is_some() || !self.op_files.is_empty()) && !runs.any(|path| is_in_use(path))
    }
}

/// Holds a lock that lasts no longer than the run, however that ends. Without locks, every run seems to be over.
pub fn create_in_use(path: &Path) -> io::Result<File> {
    File::create_new(path).inspect(|file| _ = lock(file, Lock::Exclusive))
}

fn is_in_use(path: &Path) -> bool {
    let locked = open_without_waiting(path).and_then(|file| lock(&file, Lock::TryShared));
    locked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

/// Closing would leave the lock to any forked child.
pub fn release(file: &File) {
    _ = lock(file, Lock::Release);
}
