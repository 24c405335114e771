//! A subscriber that saves each op's operands in a file of its own.

use super::announcement::Announcement;
use super::op::Op;
use crate::checkpoint;
use crate::error::{Error, Result};
use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

const MAX_NAME_BYTES: usize = 100;

pub struct Dump {
    folder: PathBuf,
    filter: CString,
    next_number: AtomicU64,
}

impl Dump {
    /// `filter` is a shell pattern for op names. Files are numbered on from those that the folder holds.
    pub fn new(folder: &Path, filter: &CStr) -> Result<Self> {
        let prepare = || {
            fs::create_dir_all(folder)?;
            let number = |file: fs::DirEntry| file.file_name().to_str()?.split_once('-')?.0.parse::<u32>().ok();
            let last = fs::read_dir(folder)?.flatten().filter_map(number).max();
            let next_number = last.map_or(0, |last| u64::from(last) + 1).into();
            io::Result::Ok(Self { folder: fs::canonicalize(folder)?, filter: filter.into(), next_number })
        };
        prepare().map_err(|error| Error::from(error).context(folder.display()))
    }

    pub fn save(&self, op: &Op<impl Announcement>) -> Result<()> {
        let label = op.announcement().label();
        // SAFETY: both are C strings.
        if unsafe { libc::fnmatch(self.filter.as_ptr(), label.name.as_ptr(), 0) } != 0 {
            return Ok(());
        }
        let texts = [("name", label.name), ("location", label.location), ("debug_string", label.debug_string)];
        let numbers = [("index", label.index), ("program_id", label.program_id), ("run_id", label.run_id)];
        let mut metadata = Vec::from(texts.map(|(key, text)| (key.to_owned(), text.to_string_lossy().into_owned())));
        metadata.extend(numbers.map(|(key, number)| (key.to_owned(), number.to_string())));

        let mut tensors = Vec::new();
        for operand in label.operands() {
            metadata.push((format!("{operand}.id"), op.announcement().id(operand).to_string()));
            match op.fetch(operand) {
                Ok(tensor) => tensors.push((operand.to_string(), tensor)),
                Err(Error::Unavailable(reason)) => metadata.push((format!("{operand}.unavailable"), reason)),
                Err(error) => return Err(error),
            }
        }
        let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (&**name, tensor.clone())).collect();
        let metadata: Vec<_> = metadata.iter().map(|(key, value)| (&**key, &**value)).collect();
        checkpoint::save(&self.claim_path(label.name)?, &tensors, &metadata)
    }

    /// A name within the folder that no file has, whatever the op is called.
    fn claim_path(&self, op_name: &CStr) -> Result<PathBuf> {
        let safe = |&byte: &u8| if byte.is_ascii_alphanumeric() || byte == b'.' { char::from(byte) } else { '_' };
        let name: String = op_name.to_bytes().iter().take(MAX_NAME_BYTES).map(safe).collect();
        loop {
            let number = self.next_number.fetch_add(1, Ordering::Relaxed);
            let path = self.folder.join(format!("{number:06}-{name}.safetensors"));
            match fs::symlink_metadata(&path) {
                Ok(_) => continue,
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(path),
                Err(error) => return Err(Error::from(error).context(path.display())),
            }
        }
    }
}
