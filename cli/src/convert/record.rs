//! The hidden file that says what a folder is a conversion of. Runs also take turns by locking it.

use super::part::Part;
use crate::system;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fs::{self, File};
use std::io::{ErrorKind::*, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use twox_hash::XxHash3_128;

pub const NAME: &str = ".tenport-convert.json";

/// All that the files of tensors are made from.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub version: String,
    pub options: Value,
    pub path: String,
    pub stamp: String,
    /// A digest of the names of the files of tensors.
    pub files: String,
}

impl Job {
    /// The job that a folder records, and when it began. A damaged record is of no job.
    pub fn recorded_in(folder: &Path) -> Result<Option<(Self, SystemTime)>> {
        let path = folder.join(NAME);
        match fs::read(&path) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
            text => {
                let job = serde_json::from_slice(&text.context(NAME)?).unwrap_or_default();
                Ok(Some((job, fs::metadata(path)?.modified()?)))
            }
        }
    }

    fn text(&self) -> String {
        format!("{:#}\n", serde_json::json!(self))
    }
}

pub fn is_made_from(folder: &Path, source: &Path) -> bool {
    matches!(Job::recorded_in(folder), Ok(Some((job, _))) if job.path == source.to_string_lossy())
}

/// It is saved, so it must not change with the compiler.
pub fn digest(texts: impl Iterator<Item = String>) -> String {
    let mut hasher = XxHash3_128::new();
    texts.for_each(|text| hasher.write((text + "\0").as_bytes()));
    format!("{:032x}", hasher.finish_128())
}

/// A folder's record, with a part's share of its lock until the process ends or this is dropped.
pub struct Record {
    file: File,
    path: PathBuf,
}

impl Record {
    /// Writes one for `job` if there is none, and waits for any run that has some of the part's files.
    pub fn lock(folder: &Path, job: &Job, part: Part) -> Result<Self> {
        let path = folder.join(NAME);
        if !path.exists() {
            let mut draft = tempfile::Builder::new().prefix(NAME).make_in(folder, |path| File::create_new(path))?;
            draft.write_all(job.text().as_bytes())?;
            system::sync(draft.path())?;
            match draft.persist_noclobber(&path) {
                Err(failure) if failure.error.kind() != AlreadyExists => return Err(failure.error.into()),
                _ => {}
            }
        }
        let file = File::options().write(true).open(&path).context(NAME)?;
        // Where the file system has no locks, each file is still replaced whole.
        system::lock(&file, part.span());
        Ok(Self { file, path })
    }

    /// In place, so that runs which wait for the lock find the new job.
    pub fn replace(&self, job: &Job) -> Result<()> {
        let mut file = &self.file;
        file.set_len(0)?;
        file.rewind()?;
        file.write_all(job.text().as_bytes())?;
        // Windows would otherwise set the time again when the file is closed, and that time marks the finished files.
        #[cfg(windows)]
        file.set_modified(SystemTime::now())?;
        Ok(system::sync(&self.path)?)
    }
}
