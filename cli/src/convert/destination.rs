//! The folder that files go to. A finished file is given the time of the folder's record, so one with any other
//! time is from another job, or has been changed since.

use super::origin::Origin;
use super::outputs::{Format, Output};
use super::part::Part;
use super::record::{Job, Record};
use crate::source::is_hidden;
use anyhow::{Context, Result, bail, ensure};
use std::fs::{self, File};
use std::io::{self, ErrorKind::NotFound};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub struct Destination {
    folder: PathBuf,
    job: Job,
    part: Part,
    /// Of all the parts.
    names: Vec<PathBuf>,
    /// When the job began here, if it has.
    began: Option<SystemTime>,
    record: Option<Record>,
}

impl Destination {
    /// Changes nothing yet.
    pub fn new(folder: &Path, origin: &Origin, outputs: &[Output], job: Job, part: Part) -> Result<Self> {
        ensure!(!origin.includes(folder), "{} is the source's folder; give another destination", folder.display());
        let names: Vec<_> = outputs.iter().map(|output| output.name.clone()).collect();
        if let Some(path) = names.iter().map(|name| folder.join(name)).find(|path| origin.includes(path)) {
            bail!("{} is one of the source's files; give another destination", path.display());
        }
        let mut destination = Self { folder: folder.into(), job, part, names, began: None, record: None };
        destination.began = destination.survey().with_context(|| folder.display().to_string())?;
        Ok(destination)
    }

    /// Fails unless the folder has nothing to lose, is this job's, or can be started over.
    fn survey(&self) -> Result<Option<SystemTime>> {
        // Before the record is read: another part writes that before any of these.
        let taken = self.taken()?;
        let (earlier, began) = match (Job::recorded_in(&self.folder)?, &taken) {
            (Some(recorded), _) => recorded,
            (None, None) => return Ok(None),
            (None, Some(name)) => bail!("this folder already holds {name:?}; give an empty or a new one"),
        };
        let job = &self.job;
        if earlier == *job {
            return Ok(Some(began));
        }
        let is_repeat = (&earlier.path, &earlier.options, &earlier.files) == (&job.path, &job.options, &job.files);
        // A part cannot start over, since the other parts' files would stay.
        if self.part.is_whole() && (is_repeat || taken.is_none()) {
            return Ok(None);
        }
        let difference = if earlier.version != job.version {
            "that another release of Tenport made".into()
        } else if earlier.options != job.options {
            "that differs in its options".into()
        } else if earlier.path != job.path {
            format!("that differs in its source, {}", earlier.path)
        } else {
            "of files that have since been changed, or of another machine's copy of them".into()
        };
        bail!("this folder holds a conversion {difference}; remove it, or give another")
    }

    /// A file that would be replaced, or whose weights would pass for part of the result.
    fn taken(&self) -> Result<Option<PathBuf>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == NotFound => return Ok(None),
            entries => entries?.map(|entry| Ok(entry?.file_name().into())).collect::<io::Result<Vec<PathBuf>>>()?,
        };
        let weights = entries.into_iter().find(|name| !is_hidden(name) && Format::of_file(name).is_some());
        let own = || self.names.iter().find(|name| self.folder.join(name).symlink_metadata().is_ok()).cloned();
        Ok(weights.or_else(own))
    }

    /// Waits for its turn, and records the job.
    pub fn claim(&mut self) -> Result<()> {
        let mut claim = || -> Result<()> {
            fs::create_dir_all(&self.folder)?;
            let record = Record::lock(&self.folder, &self.job, self.part)?;
            self.began = self.survey()?;
            if self.began.is_none() {
                // First, so that a run that stops cannot leave files of two versions of the source.
                self.names.iter().try_for_each(|name| remove(&self.folder.join(name)))?;
                record.replace(&self.job)?;
                self.began = self.survey()?;
            }
            self.record = Some(record);
            Ok(())
        };
        claim().with_context(|| self.folder.display().to_string())
    }

    /// Whether an earlier run has written these tensors. Other files are always written again.
    pub fn has(&self, output: &Output) -> bool {
        let Ok(file) = self.folder.join(&output.name).symlink_metadata() else { return false };
        output.tensor_count() > 0
            && file.len() >= output.size
            && file.modified().is_ok_and(|time| Some(time) == self.began)
    }

    pub fn write(&self, output: &Output) -> Result<()> {
        let path = self.folder.join(&output.name);
        // The library would follow a link.
        remove(&path)?;
        output.write(&path)?;
        if let Some(began) = self.began {
            // Where times cannot be set, nothing is resumed.
            let _ = File::open(&path).and_then(|file| file.set_modified(began));
        }
        Ok(())
    }
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == NotFound => Ok(()),
        removed => removed.with_context(|| path.display().to_string()),
    }
}
