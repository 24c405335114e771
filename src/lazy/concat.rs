//! Joining without a copy.

use crate::convert::join;
use crate::error::{Result, ensure, error};
use crate::layout::Dims;
use crate::tensor::TensorRef;

pub fn concat(tensors: &[TensorRef], dim: usize) -> Result<TensorRef> {
    let first = first_of(tensors)?.desc().shape();
    ensure!(dim < first.len(), InvalidArgument, "dim is {dim}, but the tensors have rank {}", first.len());
    let mut shape = Dims::from_slice(first);
    shape[dim] = 0;
    for (index, other) in tensors.iter().map(|tensor| tensor.desc().shape()).enumerate() {
        ensure!(
            other.len() == first.len() && (0..first.len()).all(|at| at == dim || other[at] == first[at]),
            InvalidArgument,
            "tensor {index} has shape {other:?}, but tensor 0 has {first:?}; they may differ only in dimension {dim}"
        );
        let too_long = || error!(InvalidArgument, "dimension {dim} of the join would be longer than {}", i64::MAX);
        shape[dim] = shape[dim].checked_add(other[dim]).ok_or_else(too_long)?;
    }
    join(tensors, &shape, dim, true)
}

pub fn stack(tensors: &[TensorRef], dim: usize) -> Result<TensorRef> {
    let first = first_of(tensors)?.desc().shape();
    ensure!(dim <= first.len(), InvalidArgument, "dim is {dim}, but the stack has rank {}", first.len() + 1);
    for (index, other) in tensors.iter().map(|tensor| tensor.desc().shape()).enumerate() {
        ensure!(other == first, InvalidArgument, "tensor {index} has shape {other:?}, but tensor 0 has {first:?}");
    }
    let mut shape = Dims::from_slice(first);
    shape.insert(dim, tensors.len() as i64);
    join(tensors, &shape, dim, true)
}

fn first_of(tensors: &[TensorRef]) -> Result<&TensorRef> {
    tensors.first().ok_or_else(|| error!(InvalidArgument, "there are no tensors to join"))
}
