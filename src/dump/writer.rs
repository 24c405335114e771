//! The subscriber that writes a dump.

use super::folder::Contents;
use super::record::OpRecord;
use super::run::{DumpMode, Run};
use crate::error::{Error, Result, error};
use crate::feature;
use crate::hooks::{Announcement, Op, Operand, matches_op};
use crate::os;
use arc_swap::ArcSwap;
use std::ffi::{CStr, CString};
use std::path::Path;
use std::sync::Arc;
use std::{env, fs};

pub struct Dump {
    run: ArcSwap<Run>,
    filter: CString,
    keeps_inputs: bool,
}

impl Dump {
    /// `filter` is a shell pattern for an op's name or scope.
    pub fn new(folder: &Path, filter: &CStr, mode: DumpMode) -> Result<Self> {
        let open = || {
            fs::create_dir_all(folder)?;
            // Windows cannot resolve links on every kind of drive.
            let folder = fs::canonicalize(folder).or_else(|_| os::file::absolute(folder))?;
            Result::Ok((Run::new(&folder, mode), Contents::of(&folder)?))
        };
        let (run, contents) = open().map_err(|error| error.context(folder.display()))?;
        // If this run never gets an op, an earlier one must not pass for it.
        if contents.has_only_past_runs() {
            run.begin()?;
        }
        Ok(Self { run: run.into(), filter: filter.into(), keeps_inputs: mode != DumpMode::Outputs })
    }

    /// The dump that `TENPORT_DUMP` asks for, if it does.
    pub fn from_environment() -> Option<Result<Self>> {
        let setting = |name| env::var_os(name).filter(|value| !value.is_empty());
        let folder = setting("TENPORT_DUMP")?;
        let filter = setting("TENPORT_DUMP_FILTER").and_then(|filter| CString::new(filter.into_encoded_bytes()).ok());
        let mode = match &*setting("TENPORT_DUMP_MODE").unwrap_or("values".into()).to_string_lossy() {
            "files" => Ok(DumpMode::Files),
            "values" => Ok(DumpMode::Values),
            "outputs" => Ok(DumpMode::Outputs),
            other => Err(error!(InvalidArgument, "TENPORT_DUMP_MODE is {other:?}, not values, outputs or files")),
        };
        let dump = feature::FILES
            .require()
            .and(mode)
            .and_then(|mode| Self::new(folder.as_ref(), filter.as_deref().unwrap_or(c"*"), mode));
        Some(dump.map_err(|error| error.context("TENPORT_DUMP")))
    }

    pub fn run(&self) -> Arc<Run> {
        let seen = self.run.load();
        if let Some(own) = seen.renewed_after_fork() {
            self.run.compare_and_swap(&seen, own);
        }
        self.run.load_full()
    }

    pub fn save(&self, op: &Op<impl Announcement>) -> Result<()> {
        let label = op.announcement().label();
        if !matches_op(&self.filter, label.name, label.scope) {
            return Ok(());
        }
        let fetch = |operand| match operand {
            Operand::Input(_) if !self.keeps_inputs => Ok(Err(String::new())),
            _ => match op.fetch(operand) {
                Err(Error::Unavailable(reason)) => Ok(Err(reason)),
                fetched => fetched.map(Ok),
            },
        };
        let (run, values) = (self.run(), label.operands().map(fetch).collect::<Result<Vec<_>>>());
        let saved = values.and_then(|values| run.save(label.name, OpRecord::of(op.announcement()), values));
        saved.inspect_err(|_| run.lose_op())
    }
}
