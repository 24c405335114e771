//! Reading a dump of either form: its ops at once, and their tensors on demand.

use super::files;
use super::log::{self, Log};
use crate::checkpoint::AnyTensor;
use crate::error::{Error, Result, ensure, error};
use crate::hooks::announcement::Operand;
use crate::hooks::record::OpRecord;
use std::fs;
use std::path::{Path, PathBuf};

enum Source {
    Files(Vec<PathBuf>),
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
                let ops = paths.iter().map(|path| files::read_op(path)).collect::<Result<_>>()?;
                (Source::Files(paths), ops)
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
            (Some(_), Source::Files(paths)) => files::load(&paths[op], operand),
            (Some(outline), Source::Log(log)) => log.load(op, place, outline),
        };
        loaded.map_err(|error| error.context(format_args!("{}: {operand} of op {op}", self.path.display())))
    }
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
