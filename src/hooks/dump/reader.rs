//! Reading a dump of either form: its ops at once, and their tensors on demand.

use super::files;
use super::log::{self, Log};
use crate::checkpoint::AnyTensor;
use crate::error::{Error, Result, ensure, error};
use crate::hooks::announcement::Operand;
use crate::hooks::record::OpRecord;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

enum Source {
    /// They are too many to keep open, so each must prove to be the same when it is opened again.
    Files(Vec<(PathBuf, Version)>),
    Log(Log),
}

pub struct DumpReader {
    path: PathBuf,
    ops: Vec<OpRecord>,
    source: Source,
}

impl DumpReader {
    /// `path` is a dump's folder, or one run's log.
    pub fn open(path: &Path) -> Result<Self> {
        let named = |error: Error| error.context(path.display());
        let (source, ops) = match find_source(path).map_err(named)? {
            Found::Files(paths) => {
                let read = |path: PathBuf| Ok(((path.clone(), version(&path)?), files::read_op(&path)?));
                let (files, ops) = paths.into_iter().map(read).collect::<Result<_>>()?;
                (Source::Files(files), ops)
            }
            Found::Log(path) => {
                let (log, ops) = Log::open(&path).map_err(|error| error.context(path.display()))?;
                (Source::Log(log), ops)
            }
        };
        if ops.is_empty() {
            return Err(named(error!(BadFile, "this holds no op: none was announced, or the filter matched none")));
        }
        Ok(Self { path: path.into(), ops, source })
    }

    pub fn ops(&self) -> &[OpRecord] {
        &self.ops
    }

    pub fn into_ops(self) -> Vec<OpRecord> {
        self.ops
    }

    /// Whether an op after the last was written only in part.
    pub fn is_cut_short(&self) -> bool {
        matches!(&self.source, Source::Log(log) if log.is_cut_short)
    }

    /// `op` is a position in [`Self::ops`], and `operand` is one of that op's.
    pub fn load(&self, op: usize, operand: Operand) -> Result<AnyTensor> {
        let record = &self.ops[op];
        let (place, found) = match operand {
            Operand::Input(index) => (index, &record.inputs[index]),
            Operand::Output(index) => (record.inputs.len() + index, &record.outputs[index]),
        };
        let loaded = match (found.outline.as_ref().filter(|_| found.has_values()), &self.source) {
            (None, _) => Err(error!(Unavailable, "the dump has no values for it")),
            (Some(_), Source::Files(files)) => load_unchanged(&files[op], operand),
            (Some(outline), Source::Log(log)) => log.load(op, place, outline),
        };
        loaded.map_err(|error| error.context(format_args!("{}: {operand} of op {op}", self.path.display())))
    }
}

/// A file's inode, size and time of modification.
type Version = (u64, u64, SystemTime);

fn version(path: &Path) -> Result<Version> {
    let found = fs::metadata(path).and_then(|found| Ok((found.ino(), found.len(), found.modified()?)));
    found.map_err(|error| Error::from(error).context(path.display()))
}

fn load_unchanged((path, first): &(PathBuf, Version), operand: Operand) -> Result<AnyTensor> {
    let (loaded, name) = (files::load(path, operand), path.display());
    ensure!(version(path)? == *first, BadFile, "{name} has changed since the dump was opened; open it again");
    loaded
}

enum Found {
    Files(Vec<PathBuf>),
    Log(PathBuf),
}

fn find_source(path: &Path) -> Result<Found> {
    if !fs::metadata(path)?.is_dir() {
        return Ok(Found::Log(path.into()));
    }
    let (mut ops, mut logs) = (Vec::new(), Vec::new());
    for entry in fs::read_dir(path)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        match (path.extension().and_then(|extension| extension.to_str()), files::number(&path)) {
            (Some("safetensors"), Some(number)) => ops.push((number, path)),
            (Some(log::EXTENSION), _) if name.starts_with("run-") => logs.push(name),
            _ => {}
        }
    }
    ops.sort();
    logs.sort();
    let Some(first) = logs.first() else {
        return Ok(Found::Files(ops.into_iter().map(|(_, path)| path).collect()));
    };
    // Joined, or chosen by a guess, a stale run would pass for the new one.
    let runs = logs.len() + usize::from(!ops.is_empty());
    let example = path.join(first);
    ensure!(runs == 1, InvalidArgument, "the folder holds {runs} runs; name one, such as {}", example.display());
    Ok(Found::Log(example))
}
