//! Where files go. Each is made in a hidden folder of its own and then renamed, so one that exists is whole, and
//! what a killed run left can be removed while other parts are at work.

use super::origin::Origin;
use super::outputs::{Format, Output};
use super::progress::uncache;
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind::*, Write};
use std::path::{self, Path, PathBuf};
use std::time::SystemTime;

/// Records what a folder is a conversion of.
const JOB: &str = ".tenport-convert.json";

pub struct Destination {
    folder: PathBuf,
    /// Files that were written after this are done. Without it, all are written again.
    source_changed: Option<SystemTime>,
}

impl Destination {
    pub fn file(path: &Path, origin: &Origin) -> Result<Self> {
        ensure!(!origin.includes(path), "{} is the source; give another destination", path.display());
        let folder = path::absolute(path)?.parent().unwrap_or(path).to_owned();
        Ok(Self { folder, source_changed: None })
    }

    pub fn folder(path: &Path, origin: &Origin, outputs: &[Output], job: &Value) -> Result<Self> {
        ensure!(!origin.includes(path), "{} is the source's folder; give another destination", path.display());
        let claimed = fs::create_dir_all(path).map_err(Into::into).and_then(|()| claim(path, outputs, job));
        claimed.with_context(|| path.display().to_string())?;
        if let Some(output) = outputs.iter().find(|output| origin.includes(&path.join(&output.name))) {
            bail!("{} is one of the source's files; give another destination", path.join(&output.name).display());
        }
        Ok(Self { folder: path.into(), source_changed: origin.changed() })
    }

    /// Whether an earlier run has written these tensors. If not, clears away what it left.
    pub fn resume(&self, output: &Output) -> Result<bool> {
        let (path, workplace) = (self.folder.join(&output.name), self.workplace(output));
        unless_absent(fs::remove_dir_all(&workplace)).with_context(|| workplace.display().to_string())?;
        let Some(changed) = self.source_changed else { return Ok(false) };
        // The size tells a file that was cut short since, as by a copy from another machine.
        let is_current = |file: Metadata| file.len() >= output.size && file.modified().is_ok_and(|time| time > changed);
        let is_done = output.tensor_count() > 0 && fs::metadata(&path).is_ok_and(is_current);
        if !is_done {
            // So that a run that stops cannot leave files of two versions of the source.
            unless_absent(fs::remove_file(&path)).with_context(|| path.display().to_string())?;
        }
        Ok(is_done)
    }

    pub fn workplace(&self, output: &Output) -> PathBuf {
        self.folder.join(format!(".{}.part", output.name))
    }

    pub fn write(&self, output: &Output) -> Result<()> {
        let (path, workplace) = (self.folder.join(&output.name), self.workplace(output));
        let (draft, shown) = (workplace.join("draft"), || path.display().to_string());
        fs::create_dir_all(&workplace).with_context(shown)?;
        let written = output.write(&draft).and_then(|()| fs::rename(&draft, &path).with_context(shown));
        let _ = fs::remove_dir_all(&workplace);
        let _ = File::open(&path).map(|file| uncache(&file, output.size));
        // Not every file system can sync a folder.
        let _ = File::open(&self.folder).and_then(|folder| folder.sync_all());
        written
    }

    pub fn size(&self, output: &Output) -> Result<u64> {
        Ok(fs::metadata(self.folder.join(&output.name))?.len())
    }
}

/// Succeeds if the folder has nothing to lose, or is this job's already.
fn claim(folder: &Path, outputs: &[Output], job: &Value) -> Result<()> {
    // Listed first: another part writes its record before any of these.
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    let record = folder.join(JOB);
    if !record.exists() {
        let is_taken =
            |name| Format::of_file(Path::new(name)).is_some() || outputs.iter().any(|own| name == &*own.name);
        if let Some(name) = names.iter().find(|&name| is_taken(name)) {
            bail!("this folder already holds {name:?}; give an empty or a new one");
        }
        let mut draft = tempfile::Builder::new().prefix(JOB).make_in(folder, |path| File::create_new(path))?;
        writeln!(draft, "{job:#}")?;
        draft.as_file().sync_all()?;
        match draft.persist_noclobber(&record) {
            Err(failure) if failure.error.kind() != AlreadyExists => return Err(failure.error.into()),
            _ => {}
        }
    }
    let earlier: Value = serde_json::from_slice(&fs::read(&record)?).context(JOB)?;
    if let Some((key, _)) = job.as_object().into_iter().flatten().find(|(key, value)| earlier[key] != **value) {
        bail!("this folder holds a conversion that differs in its {key}; remove it, or give another");
    }
    Ok(())
}

fn unless_absent(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|error| if error.kind() == NotFound { Ok(()) } else { Err(error) })
}
