//! GGUF files, as llama.cpp and other users of ggml read them.

mod header;
mod metadata;
mod reader;
mod split;

use super::file::{Contents, read_bytes};
use crate::dtype::DType;
use crate::error::Result;
use crate::lazy::{self, Affine};
use crate::tensor::TensorRef;
#[cfg(any(test, feature = "fuzz"))]
pub use header::parse;
use std::path::Path;

/// They describe blocks that a dequantised model no longer has.
const QUANTIZATION_KEYS: [&str; 2] = ["general.file_type", "general.quantization_version"];

pub fn is_gguf(file: &TensorRef) -> Result<bool> {
    Ok(read_bytes(file, 0, header::MAGIC.len())? == header::MAGIC)
}

/// The model that `file`, which is mapped from `path`, holds or is a part of.
pub fn open(path: &Path, file: &TensorRef) -> Result<Contents> {
    split::join(path, header::parse(file)?, file.memory().read_only)
}

/// Replaces each tensor of blocks by a lazy value.
pub fn dequantize(contents: &mut Contents, dtype: DType) -> Result<()> {
    for (name, tensor) in contents.tensors.iter_mut().filter(|(_, tensor)| tensor.desc().dtype().is_encoded()) {
        let values = lazy::scaled(tensor, &Affine { dtype: Some(dtype), ..Affine::default() })?;
        *tensor = if tensor.memory().read_only { values } else { values.watching_exports(name) };
    }
    QUANTIZATION_KEYS.iter().for_each(|&key| drop(contents.metadata.remove(key)));
    Ok(())
}
