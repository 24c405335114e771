//! Views that strides over a tensor's own memory or formula cannot express, but strides over another formula can.

use super::cast::cast;
use crate::convert::join;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::tensor::{Tensor, TensorRef};

/// [`Tensor::slice`], but one that cuts encoded blocks is a view of their values.
pub fn slice(tensor: &TensorRef, dim: usize, start: i64, count: i64, step: i64) -> Result<TensorRef> {
    match tensor.slice(dim, start, count, step) {
        Err(Error::CopyRequired(_)) if has_readable_blocks(tensor) => {
            cast(tensor, DType::FLOAT32)?.slice(dim, start, count, step)
        }
        view => view,
    }
}

/// The same for [`Tensor::reshape`]. A lazy value whose strides cannot express the shape is first made row-major, lazily.
pub fn reshape(tensor: &TensorRef, shape: &[i64]) -> Result<TensorRef> {
    match tensor.reshape(shape) {
        Err(Error::CopyRequired(_))
            if (tensor.is_lazy() && tensor.as_postponed().is_none()) || has_readable_blocks(tensor) =>
        {
            join(std::slice::from_ref(tensor), tensor.desc().shape(), 0, false)?.reshape(shape)
        }
        view => view,
    }
}

fn has_readable_blocks(tensor: &Tensor) -> bool {
    tensor.desc().dtype().has_row_blocks()
        && !tensor.is_lazy()
        && (tensor.is_cuda() || tensor.check_host_memory().is_ok())
}
