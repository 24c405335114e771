//! Safetensors files in and out, GGUF files, and models as they are shipped.
//!
//! What the format cannot describe is in a manifest in a file's metadata.

mod blocks;
mod config;
mod file;
mod folder;
mod foreign;
mod format;
mod gguf;
mod join;
mod json;
mod manifest;
mod mesh_record;
mod open;
mod quantized;
mod ranks;
mod save;

#[cfg(any(test, feature = "fuzz"))]
pub use file::Contents;
pub(crate) use file::read_bytes;
#[cfg(any(test, feature = "fuzz"))]
pub use gguf::parse as parse_gguf;
pub use manifest::TensorRecord;
pub use mesh_record::MeshRecord;
pub use open::{Checkpoint, Options, Reading};
pub use save::{save, write};
