//! Reading a dump of either form: its ops at once, and their tensors on demand.

use super::files;
use super::folder::Contents;
use super::log::Log;
use super::record::OpRecord;
use crate::error::{Error, Result, ensure, error};
use crate::hooks::Operand;
use crate::mesh::AnyTensor;
use crate::os::file::{Identity, identity, open_without_waiting};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const DUMP_AGAIN: &str = "dump the run again into an empty folder";

enum Source {
    /// They are too many to keep open, so each must prove to be the same when it is opened again.
    Files(Vec<(PathBuf, Version)>),
    Log(Box<Log>),
}

pub struct DumpReader {
    path: PathBuf,
    ops: Vec<OpRecord>,
    source: Source,
    /// Whether ops may be missing: the run was killed, failed or is still going, or its log lost its tail.
    pub is_cut_short: bool,
}

impl DumpReader {
    /// `path` is a dump's folder, or one run's log.
    pub fn open(path: &Path) -> Result<Self> {
        let named = |error: Error| error.context(path.display());
        let contents = find_run(path).map_err(named)?;
        let dump = match contents.logs.first() {
            Some(log) => {
                let (log, ops) = Log::open(log).map_err(|error| error.context(log.display()))?;
                Self { path: path.into(), ops, is_cut_short: log.is_cut_short, source: Source::Log(Box::new(log)) }
            }
            None => Self::open_files(path, contents)?,
        };
        if dump.ops.is_empty() {
            return Err(named(error!(BadFile, "this holds no op: none was announced, or the filter matched none")));
        }
        Ok(dump)
    }

    fn open_files(folder: &Path, Contents { op_files, markers, .. }: Contents) -> Result<Self> {
        let name = |marker: &PathBuf| marker.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let (mut files, mut ops, mut runs) = (Vec::new(), Vec::new(), BTreeSet::from_iter(markers.iter().map(name)));
        for (_, path) in op_files {
            let (version, (op, run)) = (version(&path)?, files::read_op(&path)?);
            files.push((path, version));
            ops.push(op);
            runs.insert(run);
        }
        let (shown, runs) = (folder.display(), runs.len());
        ensure!(runs <= 1, InvalidArgument, "{shown}: the folder holds {runs} runs; {DUMP_AGAIN}");
        Ok(Self { path: folder.into(), ops, source: Source::Files(files), is_cut_short: !markers.is_empty() })
    }

    pub fn ops(&self) -> &[OpRecord] {
        &self.ops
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

/// A file's identity, size and time of modification.
type Version = (Identity, u64, SystemTime);

fn version(path: &Path) -> Result<Version> {
    let found = open_without_waiting(path).and_then(|file| {
        let found = file.metadata()?;
        Ok((identity(&file)?, found.len(), found.modified()?))
    });
    found.map_err(|error| Error::from(error).context(path.display()))
}

fn load_unchanged((path, first): &(PathBuf, Version), operand: Operand) -> Result<AnyTensor> {
    let (loaded, name) = (files::load(path, operand), path.display());
    ensure!(version(path)? == *first, BadFile, "{name} has changed since the dump was opened; open it again");
    loaded
}

/// One log, or files.
fn find_run(path: &Path) -> Result<Contents> {
    if !fs::metadata(path)?.is_dir() {
        return Ok(Contents { logs: vec![path.into()], ..Contents::default() });
    }
    let contents = Contents::of(path)?;
    if let Some(last) = contents.logs.last().map(|last| last.display()) {
        // Joined, or chosen by a guess, a stale run would pass for the new one.
        let runs = contents.logs.len() + contents.markers.len().max(usize::from(!contents.op_files.is_empty()));
        ensure!(runs == 1, InvalidArgument, "the folder holds {runs} runs; name one, such as {last}, or {DUMP_AGAIN}");
    }
    Ok(contents)
}
