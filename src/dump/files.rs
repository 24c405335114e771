//! A checkpoint for each op, `<number>-<name>.safetensors`.
//!
//! Each names its run, and `<run>.incomplete` lies beside them until that has ended.

use super::folder::{self, Contents, MARKER_EXTENSION};
use super::record::{OpRecord, OperandRecord, Outline};
use crate::checkpoint::{self, Checkpoint};
use crate::error::{Error, Result, error};
use crate::hooks::{Direction, Operand};
use crate::mesh::AnyTensor;
use crate::os::Draft;
use serde_json::json;
use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const RUN: &str = "run";
const MAX_NAME_BYTES: usize = 100;
/// The metadata key of the whole record, for an op that says more than 1.0's keys can.
const RECORD: &str = "op";

pub struct Writer {
    folder: PathBuf,
    run: String,
    marker: File,
    next_number: u64,
    has_ops: bool,
}

impl Writer {
    /// Files are numbered on from those that the folder holds.
    pub fn create(folder: &Path) -> Result<Self> {
        let next_number = Contents::of(folder)?.op_files.last().map_or(0, |(last, _)| u64::from(*last) + 1);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let run = format!("run-{}-{}", now.as_nanos(), std::process::id());
        let marker = folder::create_in_use(&folder.join(&run).with_extension(MARKER_EXTENSION))?;
        Ok(Self { folder: folder.into(), run, marker, next_number, has_ops: false })
    }

    /// The marker of a run without ops stays, as all that shows it.
    pub fn end(&self) -> io::Result<()> {
        folder::release(&self.marker);
        if self.has_ops {
            fs::remove_file(self.folder.join(&self.run).with_extension(MARKER_EXTENSION))
        } else {
            Ok(())
        }
    }

    pub fn save(
        &mut self,
        name: &CStr,
        op: &OpRecord,
        values: Vec<std::result::Result<AnyTensor, String>>,
    ) -> Result<()> {
        let texts = [("name", &op.name), ("location", &op.location), ("debug_string", &op.debug_string)];
        let numbers = [("index", op.index), ("program_id", op.program_id), ("run_id", op.run_id)];
        let mut metadata = Vec::from(texts.map(|(key, text)| (key.to_owned(), text.clone())));
        metadata.extend(numbers.map(|(key, number)| (key.to_owned(), number.to_string())));
        metadata.push((RUN.into(), self.run.clone()));
        let marked = op.operands().any(|(_, each)| !each.name.is_empty() || each.direction != Direction::Plain);
        if marked || !op.scope.is_empty() || !op.attributes.is_empty() || op.failure.is_some() {
            metadata.push((RECORD.into(), json!(op).to_string()));
        }

        let mut tensors = Vec::new();
        for ((operand, record), values) in op.operands().zip(values) {
            metadata.push((format!("{operand}.id"), record.id.to_string()));
            match values {
                Ok(tensor) => tensors.push((operand.to_string(), tensor)),
                Err(reason) => metadata.push((format!("{operand}.unavailable"), reason)),
            }
        }
        let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (&**name, tensor.clone())).collect();
        let metadata: Vec<_> = metadata.iter().map(|(key, value)| (&**key, &**value)).collect();
        let mut path = self.next_path(name);
        let mut write = || {
            let draft = Draft::create_in(&self.folder)?;
            checkpoint::write(&draft.file, &tensors, &metadata)?;
            let mut file = draft.finish_in(&self.folder)?;
            // Another process may dump into the same folder.
            while let Err(failure) = file.persist_noclobber(&path) {
                if failure.error.kind() != io::ErrorKind::AlreadyExists {
                    return Err(Error::from(failure.error));
                }
                (file, path) = (failure.file, self.next_path(name));
            }
            self.has_ops = true;
            Ok(())
        };
        write().map_err(|error| error.context(path.display()))
    }

    /// A name within the folder, whatever the op is called.
    fn next_path(&mut self, op_name: &CStr) -> PathBuf {
        let safe = |&byte: &u8| if byte.is_ascii_alphanumeric() || byte == b'.' { char::from(byte) } else { '_' };
        let name: String = op_name.to_bytes().iter().take(MAX_NAME_BYTES).map(safe).collect();
        let number = self.next_number;
        self.next_number += 1;
        self.folder.join(format!("{number:06}-{name}.safetensors"))
    }
}

/// With the name of its run, which releases 1.0 and 1.1 left empty.
pub fn read_op(path: &Path) -> Result<(OpRecord, String)> {
    let file = Checkpoint::open_as_stored(path)?;
    let mut op = read_record(&file).map_err(|error| error.context(path.display()))?;
    for (operand, record) in op.operands_mut() {
        let Some(values) = find(&file, operand) else { continue };
        record.outline = Some(Outline::of(&values));
        record.has_values = true;
    }
    let run = file.metadata().iter().find(|(key, _)| key.to_bytes() == RUN.as_bytes());
    Ok((op, run.map(|(_, run)| run.to_string_lossy().into_owned()).unwrap_or_default()))
}

pub fn load(path: &Path, operand: Operand) -> Result<AnyTensor> {
    find(&Checkpoint::open_as_stored(path)?, operand)
        .ok_or_else(|| error!(BadFile, "{} has lost {operand}", path.display()))
}

fn find(file: &Checkpoint, operand: Operand) -> Option<AnyTensor> {
    let name = CString::new(operand.to_string()).ok()?;
    file.tensor(&name).map(AnyTensor::Single).or_else(|_| file.mesh_tensor(&name).map(AnyTensor::Mesh)).ok()
}

fn read_record(file: &Checkpoint) -> Result<OpRecord> {
    let metadata: HashMap<_, _> =
        file.metadata().iter().map(|(key, value)| (key.to_string_lossy(), value.to_string_lossy())).collect();
    if let Some(json) = metadata.get(RECORD) {
        return serde_json::from_str(json).map_err(|error| error!(BadFile, "the op's record is damaged: {error}"));
    }
    let text = |key: &str| {
        let value = metadata.get(key).map(|value| value.to_string());
        value.ok_or_else(|| error!(BadFile, "this is no op of a dump: its metadata lack {key:?}"))
    };
    let number = |key: &str| text(key)?.parse().map_err(|_| error!(BadFile, "the op's {key:?} is no number"));
    let operands = |kind: fn(usize) -> Operand| -> Result<Vec<_>> {
        let keys = (0..).map(|index| format!("{}.id", kind(index))).take_while(|key| metadata.contains_key(&**key));
        keys.map(|key| Ok(OperandRecord { id: number(&key)?, ..Default::default() })).collect()
    };
    Ok(OpRecord {
        name: text("name")?,
        location: text("location")?,
        debug_string: text("debug_string")?,
        index: number("index")?,
        program_id: number("program_id")?,
        run_id: number("run_id")?,
        inputs: operands(Operand::Input)?,
        outputs: operands(Operand::Output)?,
        ..Default::default()
    })
}
