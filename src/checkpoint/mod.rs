//! Safetensors files, in and out. What that format cannot describe is in a manifest in its metadata.

pub mod atomic;
mod format;
mod manifest;
mod open;
mod save;

pub use open::Checkpoint;
pub(crate) use open::map;
pub use save::save;

use crate::mesh::MeshTensor;
use crate::tensor::Tensor;
use std::sync::Arc;

/// What a name stands for.
#[derive(Clone)]
pub enum AnyTensor {
    Single(Arc<Tensor>),
    Mesh(Arc<MeshTensor>),
}
