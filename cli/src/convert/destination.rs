//! The folder that files go to. A finished file is given the time of the folder's record, so one with any other
//! time is from another job, or has been changed since.

use super::model::{is_rival, steers_loaders};
use super::origin::Origin;
use super::outputs::{Format, Output};
use super::part::Part;
use super::record::{self, Job, Record};
use crate::source::{has_extension, is_hidden};
use crate::system;
use anyhow::{Context, Result, bail, ensure};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::io::{self, ErrorKind::NotFound};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

/// Lists the files without tensors that the last run wrote. Unlike the record, it may change while a job resumes.
const LIST: &str = ".tenport-convert-files.json";
/// transformers reads every template in it.
const TEMPLATES: &str = "additional_chat_templates";

pub struct Destination {
    folder: PathBuf,
    job: Job,
    part: Part,
    /// Of all the parts.
    names: BTreeSet<PathBuf>,
    /// Those of them that hold no tensors.
    others: BTreeSet<PathBuf>,
    /// Of the models.
    stems: Vec<String>,
    /// When the job began here, if it has.
    began: Option<SystemTime>,
    record: Option<Record>,
}

impl Destination {
    /// Changes nothing yet.
    pub fn new(folder: &Path, origin: &Origin, outputs: &[Output], job: Job, part: Part) -> Result<Self> {
        ensure!(!origin.includes(folder), "{} is the source's folder; give another destination", folder.display());
        let names: BTreeSet<_> = outputs.iter().map(|output| output.name.clone()).collect();
        if let Some(path) = names.iter().map(|name| folder.join(name)).find(|path| origin.includes(path)) {
            bail!("{} is one of the source's files; give another destination", path.display());
        }
        let others = outputs.iter().filter(|output| output.tensor_count() == 0).map(|output| output.name.clone());
        let (others, stems) = (others.collect(), origin.models.iter().map(|model| model.stem.clone()).collect());
        let mut destination =
            Self { folder: folder.into(), job, part, names, others, stems, began: None, record: None };
        destination.began = destination.survey().with_context(|| folder.display().to_string())?;
        destination.refuse_foreign().with_context(|| folder.display().to_string())?;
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
        let weights = entries(&self.folder)?.into_iter().find(|name| Format::of_file(name).is_some());
        let own = || self.names.iter().find(|name| self.folder.join(name).symlink_metadata().is_ok()).cloned();
        Ok(weights.or_else(own))
    }

    /// Fails if somebody else's file would be replaced, or would be loaded with the result.
    fn refuse_foreign(&self) -> Result<()> {
        let stems = HashSet::from_iter(self.stems.iter().map(String::as_str));
        let loaded = self.names.iter().filter(|name| !has_extension(name, "tensorbin"));
        let folders = BTreeSet::from_iter(loaded.filter_map(|name| name.parent()));
        let mut suspects = Vec::new();
        for folder in folders.iter().flat_map(|folder| [folder.to_path_buf(), folder.join(TEMPLATES)]) {
            for name in entries(&self.folder.join(&folder))? {
                let file = folder.join(&name);
                let is_read = !self.names.contains(&file) && (steers_loaders(&name) || is_rival(&name, &stems));
                suspects.extend((is_read || self.others.contains(&file)).then_some(file));
            }
        }
        // After the folders are read: another part writes the list before the files.
        let (listed, stale) = (self.listed(), self.stale()?);
        for file in suspects {
            let is_own = if self.others.contains(&file) {
                listed.contains(&*file.to_string_lossy())
            } else {
                stale.contains(&file)
            };
            ensure!(
                is_own || !self.folder.join(&file).exists(),
                "this folder already holds {file:?}, which would be replaced or be loaded with the result; \
                 move it away, or give another folder"
            );
        }
        Ok(())
    }

    /// Fails if two names are one to this folder, as on macOS and Windows those that differ only in case.
    fn refuse_twins(&self) -> Result<()> {
        if self.folder.join(record::NAME.to_uppercase()).exists() {
            let mut seen = HashMap::new();
            for name in &self.names {
                if let Some(twin) = seen.insert(name.to_string_lossy().to_lowercase(), name) {
                    bail!("this folder does not tell {twin:?} from {name:?}; leave one out, or give another folder");
                }
            }
        }
        Ok(())
    }

    fn listed(&self) -> HashSet<String> {
        fs::read(self.folder.join(LIST)).ok().and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default()
    }

    /// What an earlier run wrote, nobody has changed since, and this one does not write.
    fn stale(&self) -> Result<BTreeSet<PathBuf>> {
        let Some((_, began)) = Job::recorded_in(&self.folder)? else { return Ok(BTreeSet::new()) };
        let is_stale = |name: &PathBuf| {
            let time = self.folder.join(name).symlink_metadata().and_then(|file| file.modified());
            let is_inside = name.components().all(|part| matches!(part, Component::Normal(_)));
            is_inside && !self.names.contains(name) && time.is_ok_and(|time| time == began)
        };
        Ok(self.listed().into_iter().map(PathBuf::from).filter(is_stale).collect())
    }

    /// Removes the stale files and the folders that they leave empty, and lists this run's.
    fn renew_list(&self) -> Result<()> {
        for name in self.stale()? {
            remove(&self.folder.join(&name))?;
            let mut folders = name.ancestors().skip(1).filter(|folder| *folder != Path::new(""));
            let _ = folders.try_for_each(|folder| fs::remove_dir(self.folder.join(folder)));
        }
        let names = Vec::from_iter(self.others.iter().map(|name| name.to_string_lossy()));
        Output::text(LIST.into(), format!("{:#}\n", serde_json::json!(names))).write(&self.folder.join(LIST))
    }

    /// Waits for its turn, and records the job.
    pub fn claim(&mut self) -> Result<()> {
        let mut claim = || -> Result<()> {
            fs::create_dir_all(&self.folder)?;
            let record = Record::lock(&self.folder, &self.job, self.part)?;
            self.refuse_twins()?;
            self.began = self.survey()?;
            if self.part.is_first() {
                self.renew_list()?;
            }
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
            let _ = system::set_modified(&path, began);
        }
        Ok(())
    }
}

/// Those that are not hidden.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let names = match fs::read_dir(folder) {
        Err(error) if error.kind() == NotFound => return Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(PathBuf::from(entry?.file_name()))),
    };
    names.filter(|name| !name.as_ref().is_ok_and(|name| is_hidden(name))).collect()
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == NotFound => Ok(()),
        removed => removed.with_context(|| path.display().to_string()),
    }
}
