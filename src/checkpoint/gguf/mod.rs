//! GGUF files, as llama.cpp and other users of ggml read them.

mod header;
mod metadata;
mod reader;
mod split;

use super::file::{Contents, read_bytes};
use crate::error::Result;
use crate::tensor::TensorRef;
#[cfg(any(test, feature = "fuzz"))]
pub use header::parse;
use std::path::Path;

pub fn is_gguf(file: &TensorRef) -> Result<bool> {
    Ok(read_bytes(file, 0, header::MAGIC.len())? == header::MAGIC)
}

/// The model that `file`, which is mapped from `path`, holds or is a part of.
pub fn open(path: &Path, file: &TensorRef) -> Result<Contents> {
    split::join(path, header::parse(file)?, file.memory().read_only)
}
