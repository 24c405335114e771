//! A model in several files is refused, or opens to readable tensors: GGUF's parts, and numbered safetensors files.

use super::checkpoint::{FROZEN, assert_readable, edited};
use super::gguf::Header;
use super::input::Input;
use crate::checkpoint::{Checkpoint, Options, Reading};
use crate::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

pub fn check(data: &[u8]) {
    let (input, folder) = (&mut Input::new(data), tempfile::tempdir().unwrap());
    let (count, write) = (input.pick(&[2, 3]), if input.any() { write_gguf } else { write_safetensors });
    let mut edits = Edits { input, count: 0 };
    let path = write(&mut edits, folder.path(), count);
    let reading = if edits.input.any() { Reading::Default } else { Reading::AsStored };
    match Checkpoint::open_with(&path, &Options { reading, ..Options::default() }) {
        Ok(model) => {
            assert!(edits.count > 0 || model.tensors().len() >= count as usize);
            model.tensors().iter().for_each(|(_, entry)| assert_readable(entry));
        }
        Err(error) => {
            let is_refusal = matches!(error, Error::BadFile(_) | Error::Unsupported(_) | Error::NotFound(_));
            assert!(edits.count > 0 && is_refusal, "{error:?}");
        }
    }
}

struct Edits<'a, 'b> {
    input: &'a mut Input<'b>,
    count: usize,
}

impl Edits<'_, '_> {
    /// Mostly `due`.
    fn number(&mut self, due: i64) -> i64 {
        let number = if self.input.below(8) == 7 { self.input.number(&[0, 1, 2, 3, 4, 65536]) } else { due };
        self.count += usize::from(number != due);
        number
    }
}

fn write_gguf(edits: &mut Edits, folder: &Path, count: i64) -> PathBuf {
    let mut paths = Vec::new();
    for part in 0..count {
        let mut header = Header::default();
        header.numbers(4, &[u32::from_le_bytes(*b"GGUF").into(), 3]).numbers(8, &[1, 4]);
        for (key, due) in [("split.no", part), ("split.count", count), ("split.tensors.count", count), ("layers", 7)] {
            header.string(key).numbers(4, &[5, edits.number(due)]);
        }
        let name = format!("weight{}", edits.number(part));
        header.string(&name).numbers(4, &[1]).numbers(8, &[8]).numbers(4, &[0]).numbers(8, &[0]);
        header.bytes.resize(header.bytes.len().next_multiple_of(32) + 32, 0);
        paths.push(folder.join(format!("m-{:05}-of-{:05}.gguf", edits.number(part + 1), edits.number(count))));
        fs::write(&paths[part as usize], header.bytes).unwrap();
    }
    edits.input.pick(&paths)
}

/// Files that hold the same tensors are joined as those of a job's ranks.
fn write_safetensors(edits: &mut Edits, folder: &Path, count: i64) -> PathBuf {
    for part in 1..=count {
        let name = format!("model-{:05}-of-{:05}.safetensors", edits.number(part), edits.number(count));
        let is_edited: bool = edits.input.any();
        edits.count += usize::from(is_edited);
        fs::write(folder.join(name), if is_edited { edited(edits.input) } else { FROZEN.to_vec() }).unwrap();
    }
    folder.into()
}
