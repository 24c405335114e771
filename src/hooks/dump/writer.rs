//! The subscriber that writes a dump.

use super::{files, log};
use crate::error::{Error, Result, error};
use crate::hooks::announcement::{Announcement, Operand};
use crate::hooks::op::Op;
use crate::hooks::record::OpRecord;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::{env, fs};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DumpMode {
    Files,
    Values,
    Outputs,
}

enum Writer {
    Files(files::Writer),
    Log(log::Writer),
}

pub struct Dump {
    writer: Writer,
    filter: CString,
    keeps_inputs: bool,
}

impl Dump {
    /// `filter` is a shell pattern for an op's name or scope.
    pub fn new(folder: &Path, filter: &CStr, mode: DumpMode) -> Result<Self> {
        let open = || {
            fs::create_dir_all(folder)?;
            let folder = fs::canonicalize(folder)?;
            Result::Ok(match mode {
                DumpMode::Files => Writer::Files(files::Writer::new(folder)?),
                DumpMode::Values | DumpMode::Outputs => Writer::Log(log::Writer::new(folder)),
            })
        };
        let writer = open().map_err(|error| error.context(folder.display()))?;
        Ok(Self { writer, filter: filter.into(), keeps_inputs: mode != DumpMode::Outputs })
    }

    /// The dump that `TENPORT_DUMP` asks for, if it does.
    pub fn from_environment() -> Option<Result<Self>> {
        let setting = |name| env::var_os(name).filter(|value| !value.is_empty());
        let folder = setting("TENPORT_DUMP")?;
        let filter = setting("TENPORT_DUMP_FILTER").and_then(|filter| CString::new(filter.into_vec()).ok());
        let mode = match &*setting("TENPORT_DUMP_MODE").unwrap_or("values".into()).to_string_lossy() {
            "files" => Ok(DumpMode::Files),
            "values" => Ok(DumpMode::Values),
            "outputs" => Ok(DumpMode::Outputs),
            other => Err(error!(InvalidArgument, "TENPORT_DUMP_MODE is {other:?}, not values, outputs or files")),
        };
        let dump = mode.and_then(|mode| Self::new(folder.as_ref(), filter.as_deref().unwrap_or(c"*"), mode));
        Some(dump.map_err(|error| error.context("TENPORT_DUMP")))
    }

    pub fn save(&self, op: &Op<impl Announcement>) -> Result<()> {
        let label = op.announcement().label();
        // SAFETY: both are C strings.
        let matches = |text: &CStr| unsafe { libc::fnmatch(self.filter.as_ptr(), text.as_ptr(), 0) } == 0;
        if !matches(label.name) && (label.scope.is_empty() || !matches(label.scope)) {
            return Ok(());
        }
        let fetch = |operand| match operand {
            Operand::Input(_) if !self.keeps_inputs => Ok(Err(String::new())),
            _ => match op.fetch(operand) {
                Err(Error::Unavailable(reason)) => Ok(Err(reason)),
                fetched => fetched.map(Ok),
            },
        };
        // Each operand's values, or why it has none.
        let values = label.operands().map(fetch).collect::<Result<Vec<_>>>()?;
        let record = OpRecord::of(op.announcement());
        match &self.writer {
            Writer::Files(writer) => writer.save(label.name, &record, values),
            Writer::Log(writer) => writer.save(record, values.into_iter().map(|values| values.ok()).collect()),
        }
    }
}
