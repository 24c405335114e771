//! One process's part in a dump, from its first op to its end, which is recorded only if nothing was lost.

use super::record::OpRecord;
use super::{files, log};
use crate::error::Result;
use crate::event::lock;
use crate::mesh::AnyTensor;
use crate::os;
use crate::process::{Origin, PerProcess};
use crate::threads;
use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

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

pub struct Run {
    origin: Origin,
    folder: PathBuf,
    mode: DumpMode,
    writer: Mutex<Option<Writer>>,
    open_programs: AtomicU64,
    has_lost_an_op: AtomicBool,
}

/// The environment's dump and the global registry are never dropped, so their runs end with the process.
static RUNS: PerProcess<Mutex<Vec<Weak<Run>>>> = PerProcess::new();

extern "C" fn end_all() {
    let runs = lock(RUNS.get());
    runs.iter().filter_map(Weak::upgrade).for_each(|run| run.end());
}

impl Run {
    pub fn new(folder: &Path, mode: DumpMode) -> Arc<Self> {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        if !WATCHING.swap(true, Relaxed) {
            os::process::at_exit(end_all);
        }
        let run = Arc::new(Self {
            origin: Origin::here(),
            folder: folder.into(),
            mode,
            writer: Mutex::default(),
            open_programs: 0.into(),
            has_lost_an_op: false.into(),
        });
        let mut runs = lock(RUNS.get());
        runs.retain(|run| run.strong_count() > 0);
        runs.push(Arc::downgrade(&run));
        run
    }

    /// A forked child's own run, behind a new lock.
    pub fn renewed_after_fork(&self) -> Option<Arc<Self>> {
        self.origin.is_inherited().then(|| Self::new(&self.folder, self.mode))
    }

    /// Shows in the folder, without waiting for an op.
    pub fn begin(&self) -> Result<()> {
        self.write(|_| Ok(()))
    }

    pub fn enter_program(&self) {
        self.open_programs.fetch_add(1, Relaxed);
    }

    pub fn leave_program(&self) {
        // The dump may have begun inside it.
        _ = self.open_programs.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }

    pub fn lose_op(&self) {
        self.has_lost_an_op.store(true, Relaxed);
    }

    /// `values` has each operand's, or why it has none.
    pub fn save(&self, name: &CStr, op: OpRecord, values: Vec<std::result::Result<AnyTensor, String>>) -> Result<()> {
        self.write(|writer| match writer {
            Writer::Files(writer) => writer.save(name, &op, values),
            Writer::Log(writer) => writer
                .save(op, values.into_iter().map(|values| values.ok()).collect())
                .map_err(|error| error.context(self.folder.display())),
        })
    }

    fn write(&self, write: impl FnOnce(&mut Writer) -> Result<()>) -> Result<()> {
        let create = || match self.mode {
            DumpMode::Files => files::Writer::create(&self.folder).map(Writer::Files),
            DumpMode::Values | DumpMode::Outputs => log::Writer::create(&self.folder).map(Writer::Log),
        };
        threads::without_host(|| {
            write(match &mut *lock(&self.writer) {
                Some(writer) => writer,
                none => none.insert(create().map_err(|error| error.context(self.folder.display()))?),
            })
        })
    }

    /// If this fails, or another thread is in the middle of an op, the run stays incomplete.
    fn end(&self) {
        if self.origin.is_inherited() || self.has_lost_an_op.load(Relaxed) || self.open_programs.load(Relaxed) > 0 {
            return;
        }
        match self.writer.try_lock().as_deref() {
            Ok(Some(Writer::Files(writer))) => _ = writer.end(),
            Ok(Some(Writer::Log(writer))) => _ = writer.end(),
            _ => {}
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.end();
    }
}
