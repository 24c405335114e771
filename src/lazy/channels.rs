//! Small float32 tensors with an entry for each channel of a weight.

use super::scaled::readable;
use crate::convert::{Options, Plan, Staging};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::{Desc, Dims};
use crate::tensor::{Tensor, TensorRef};

/// The shape of a scale with an entry for each of `dim`.
pub fn along(shape: &[i64], dim: Option<usize>) -> Result<Dims> {
    let mut along = Dims::from_elem(1, shape.len());
    if let Some(dim) = dim {
        ensure!(dim < shape.len(), InvalidArgument, "dim is {dim}, but the weight has rank {}", shape.len());
        along[dim] = shape[dim];
    }
    Ok(along)
}

pub fn as_float32() -> Options {
    Options { dtype: Some(DType::FLOAT32), ..Options::default() }
}

pub fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|&bytes| f32::from_ne_bytes(bytes))
}

pub fn vector(name: &str, tensor: &TensorRef, len: usize) -> Result<Vec<f32>> {
    let (shape, mut bytes) = (tensor.desc().shape(), Vec::new());
    ensure!(
        tensor.desc().count() == len && shape.iter().filter(|&&extent| extent != 1).count() <= 1,
        InvalidArgument,
        "{name} has shape {shape:?}, but the weight has {len} channels in that dim"
    );
    Plan::convert(&readable(name, tensor)?, &as_float32())?.write_to(&mut bytes, &mut Staging::default())?;
    Ok(floats(&bytes).collect())
}

pub fn tensor_of(shape: &[i64], value: impl Fn(usize) -> f32) -> Result<TensorRef> {
    let desc = Desc::row_major(DType::FLOAT32, shape)?;
    let bytes: Vec<u8> = (0..desc.count()).flat_map(|index| value(index).to_ne_bytes()).collect();
    Tensor::from_bytes(desc, &bytes)
}
