//! A run as two files that only grow: `run-<number>.jsonl` has a line for each op, and `.bin` their tensors' bytes.

use super::folder::{self, LOG_EXTENSION};
use super::record::{OpRecord, Outline};
use super::stored::Stored;
use super::values::Values;
use crate::error::{Error, Result, ensure, error};
use crate::mesh::AnyTensor;
use crate::os::file::write_at;
use crate::tensor::MappedFile;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

const VALUES_EXTENSION: &str = "bin";
const VERSION: u64 = 1;
const MAX_HEADER_BYTES: u64 = 4096;
const MAX_LINE_BYTES: usize = 64 << 20;

/// The first line.
#[derive(Default, Deserialize)]
struct Header {
    tenport_dump: u64,
    /// Release 1.1 recorded neither.
    complete: Option<bool>,
    #[serde(default)]
    ops: usize,
}

/// It has one length, so that the run's end can overwrite it.
fn header(complete: bool, ops: u64) -> String {
    format!("{{\"tenport_dump\":{VERSION},\"complete\":{complete:5},\"ops\":{ops:20}}}\n")
}

/// Every other line.
#[derive(Serialize, Deserialize)]
struct Line {
    op: OpRecord,
    /// For the inputs, and then the outputs.
    values: Vec<Option<Stored>>,
}

pub struct Writer {
    lines: File,
    /// As with the values, a line that failed is overwritten.
    lines_end: u64,
    ops: u64,
    values: Values,
}

impl Writer {
    pub fn create(folder: &Path) -> Result<Self> {
        let create = |number| {
            let path = folder.join(format!("run-{number}.{LOG_EXTENSION}"));
            let values = File::create_new(path.with_extension(VALUES_EXTENSION))?;
            io::Result::Ok((folder::create_in_use(&path)?, values))
        };
        let is_taken = |error: &io::Error| error.kind() == io::ErrorKind::AlreadyExists;
        let created = (0u64..).map(create).find(|created| !created.as_ref().is_err_and(is_taken));
        let (lines, values) = created.expect("numbers do not run out")?;
        let header = header(false, 0);
        write_at(&lines, header.as_bytes(), 0)?;
        Ok(Self { lines, lines_end: header.len() as u64, ops: 0, values: Values::new(values) })
    }

    pub fn end(&self) -> io::Result<()> {
        folder::release(&self.lines);
        write_at(&self.lines, header(true, self.ops).as_bytes(), 0)
    }

    pub fn save(&mut self, mut op: OpRecord, values: Vec<Option<AnyTensor>>) -> Result<()> {
        let mut stored = Vec::with_capacity(values.len());
        for ((operand, record), values) in op.operands_mut().zip(&values) {
            record.outline = values.as_ref().map(Outline::of).or(record.outline.take());
            let put = values.as_ref().map(|values| Stored::put(values, &mut |bytes| self.values.put(bytes)));
            stored.push(put.transpose().map_err(|error| error.context(operand))?);
        }
        self.add_line(&Line { op, values: stored })
    }

    fn add_line(&mut self, line: &Line) -> Result<()> {
        let mut text = Vec::with_capacity(1024);
        serde_json::to_writer(&mut text, line).map_err(io::Error::from)?;
        text.push(b'\n');
        let bytes = text.len();
        ensure!(bytes <= MAX_LINE_BYTES, Unsupported, "the op's line has {bytes} bytes; the limit is {MAX_LINE_BYTES}");
        write_at(&self.lines, &text, self.lines_end)?;
        self.lines_end += text.len() as u64;
        self.ops += 1;
        Ok(())
    }
}

/// A log that has been read up to its last whole op.
pub struct Log {
    values: MappedFile,
    stored: Vec<Vec<Option<Stored>>>,
    pub is_cut_short: bool,
}

impl Log {
    pub fn open(path: &Path) -> Result<(Self, Vec<OpRecord>)> {
        let values_path = path.with_extension(VALUES_EXTENSION);
        let mut lines = BufReader::with_capacity(1 << 16, open_regular(path)?);
        let mut text = Vec::new();
        let is_empty = lines.by_ref().take(MAX_HEADER_BYTES).read_until(b'\n', &mut text)? == 0;
        let header = if is_empty { Header::default() } else { read_header(&text)? };
        let values = MappedFile::open(&values_path, true).map_err(|error| error.context(values_path.display()))?;
        let held = values.len() as u64;
        let (mut log, mut ops) = (Self { values, stored: Vec::new(), is_cut_short: false }, Vec::new());
        for number in 2u64.. {
            text.clear();
            let bytes = lines.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut text)?;
            ensure!(bytes <= MAX_LINE_BYTES, BadFile, "line {number} is too long; the limit is {MAX_LINE_BYTES} bytes");
            if text.trim_ascii().is_empty() && !text.ends_with(b"\n") {
                break;
            }
            match read_line(&text) {
                Ok(Some((line, end))) if end <= held => {
                    ops.push(line.op);
                    log.stored.push(line.values);
                }
                Ok(None) => {}
                Err(error) if text.ends_with(b"\n") => {
                    return Err(error!(BadFile, "line {number} is damaged: {error}"));
                }
                _ => {
                    log.is_cut_short = true;
                    break;
                }
            }
        }
        log.is_cut_short |= header.complete == Some(false) || ops.len() < header.ops;
        Ok((log, ops))
    }

    /// `place` counts the op's inputs and then its outputs.
    pub fn load(&self, op: usize, place: usize, outline: &Outline) -> Result<AnyTensor> {
        self.stored[op][place].as_ref().expect("the operand has values").load(outline, &self.values)
    }
}

/// Opening a pipe would block.
fn open_regular(path: &Path) -> Result<File> {
    ensure!(fs::metadata(path)?.is_file(), BadFile, "this is not a regular file");
    Ok(File::open(path)?)
}

fn read_header(text: &[u8]) -> Result<Header> {
    let header @ Header { tenport_dump: version, .. } = serde_json::from_slice(text)
        .map_err(|_| error!(BadFile, "this is no dump: it does not start with {{\"tenport_dump\":{VERSION}"))?;
    ensure!(
        version <= VERSION,
        Unsupported,
        "the dump has format version {version}, and needs a newer Tenport: this one reads up to version {VERSION}"
    );
    Ok(header)
}

/// The line, and the least size of a file that holds its values. `None` for a blank one.
fn read_line(text: &[u8]) -> Result<Option<(Line, u64)>> {
    if text.trim_ascii().is_empty() {
        return Ok(None);
    }
    let mut line: Line = serde_json::from_slice(text).map_err(|error| Error::BadFile(error.to_string()))?;
    let (operands, entries) = (line.op.inputs.len() + line.op.outputs.len(), line.values.len());
    ensure!(operands == entries, BadFile, "the op has {operands} operands, but {entries} entries of values");
    let mut end = 0;
    for ((operand, record), stored) in line.op.operands_mut().zip(&line.values) {
        let Some(stored) = stored else { continue };
        let outline = record.outline.as_ref().ok_or_else(|| error!(BadFile, "{operand} has values but no outline"))?;
        end = end.max(stored.end(outline)?);
        record.has_values = true;
    }
    Ok(Some((line, end)))
}
