//! Safetensors files, in and out. What that format cannot describe is in a manifest in its metadata.

pub(crate) mod atomic;
mod manifest;
mod open;
mod save;

pub use open::Checkpoint;
pub(crate) use open::map;
pub use save::save;

use crate::dtype::DType;
use crate::error::{Error, error};
use crate::mesh::MeshTensor;
use crate::process::Lazy;
use crate::tensor::Tensor;
use safetensors::Dtype;
use std::io;
use std::sync::Arc;

/// What a name stands for.
#[derive(Clone)]
pub enum AnyTensor {
    Single(Arc<Tensor>),
    Mesh(Arc<MeshTensor>),
}

/// A file starts with its header's length, as a little-endian u64.
const LENGTH_BYTES: usize = 8;
/// Other readers refuse a longer header.
const MAX_HEADER_BYTES: usize = 100_000_000;

static FORMAT_DTYPES: Lazy<[(Dtype, DType); 22]> = Lazy::new(|| {
    [
        (Dtype::BOOL, "bool"),
        (Dtype::I8, "int8"),
        (Dtype::I16, "int16"),
        (Dtype::I32, "int32"),
        (Dtype::I64, "int64"),
        (Dtype::U8, "uint8"),
        (Dtype::U16, "uint16"),
        (Dtype::U32, "uint32"),
        (Dtype::U64, "uint64"),
        (Dtype::F16, "float16"),
        (Dtype::F32, "float32"),
        (Dtype::F64, "float64"),
        (Dtype::BF16, "bfloat16"),
        (Dtype::C64, "complex64"),
        (Dtype::F8_E4M3, "float8_e4m3fn"),
        (Dtype::F8_E4M3FNUZ, "float8_e4m3fnuz"),
        (Dtype::F8_E5M2, "float8_e5m2"),
        (Dtype::F8_E5M2FNUZ, "float8_e5m2fnuz"),
        (Dtype::F8_E8M0, "float8_e8m0fnu"),
        (Dtype::F6_E2M3, "float6_e2m3fn"),
        (Dtype::F6_E3M2, "float6_e3m2fn"),
        (Dtype::F4, "float4_e2m1fn"),
    ]
    .map(|(theirs, name)| (theirs, name.parse().expect("a known dtype")))
});

pub(crate) fn io_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => error!(NotFound, "{error}"),
        io::ErrorKind::OutOfMemory => error!(OutOfMemory, "{error}"),
        _ => error!(Io, "{error}"),
    }
}
