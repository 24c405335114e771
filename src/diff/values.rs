//! Questions about an operand and its values, on one device or on a mesh.

use crate::convert::{self, Destination, Options};
use crate::dtype::DType;
use crate::dump::{OperandRecord, Outline};
use crate::error::{Error, Result};
use crate::layout::Desc;
use crate::mesh::AnyTensor;
use crate::tensor::{Tensor, TensorRef};

pub fn is_real(operand: &OperandRecord) -> bool {
    let is_real = |outline: &Outline| outline.dtype.is_numeric() && !outline.dtype.is_complex();
    operand.outline.as_ref().is_some_and(|outline| is_real(outline) && !outline.shape.contains(&0))
}

/// Indices and truth values, as opposed to numbers, which small integers may be too.
pub fn is_discrete(operand: &OperandRecord) -> bool {
    let is_small_integer = |outline: &Outline| outline.dtype.is_integer() && outline.dtype.bits() <= 16;
    !is_float(operand) && operand.outline.as_ref().is_some_and(|outline| !is_small_integer(outline))
}

/// Real floats that are more than a scalar.
pub fn is_activation(operand: &OperandRecord) -> bool {
    is_float(operand) && is_real(operand) && shape(operand).iter().any(|&extent| extent > 1)
}

/// Small integers that may stand for floats. A vector holds zero points.
pub fn holds_codes(operand: &OperandRecord) -> bool {
    let is_small = |outline: &Outline| outline.dtype.is_integer() && outline.dtype.bits() <= 8;
    operand.outline.as_ref().is_some_and(is_small) && is_real(operand) && shape(operand).len() > 1
}

/// Whether it has several elements, all along one dimension.
pub fn is_vector(operand: &OperandRecord) -> bool {
    shape(operand).iter().filter(|&&extent| extent > 1).count() == 1
}

pub fn shape(operand: &OperandRecord) -> &[i64] {
    operand.outline.as_ref().map_or(&[], |outline| &outline.shape)
}

/// Of at most four dimensions, with ones before them.
pub fn dims(shape: &[i64]) -> [usize; 4] {
    std::array::from_fn(|dim| (dim + shape.len()).checked_sub(4).map_or(1, |dim| shape[dim] as usize))
}

pub fn element_count(operand: &OperandRecord) -> Option<usize> {
    operand.outline.as_ref()?.shape.iter().try_fold(1usize, |count, &extent| count.checked_mul(extent.try_into().ok()?))
}

pub fn rounding(operand: &OperandRecord) -> f64 {
    operand.outline.as_ref().map_or(0.0, |outline| outline.dtype.unit_roundoff())
}

pub fn is_float(operand: &OperandRecord) -> bool {
    rounding(operand) > 0.0
}

/// One of ggml's, whose blocks each have a scale.
pub fn block_dtype(operand: &OperandRecord) -> Option<DType> {
    operand.outline.as_ref().map(|outline| outline.dtype).filter(|dtype| dtype.has_row_blocks())
}

/// `None` for values that are not to be had.
pub fn available<T>(values: Result<T>) -> Result<Option<T>> {
    match values {
        Err(Error::Unavailable(_)) => Ok(None),
        values => values.map(Some),
    }
}

/// `None` if the shards form no whole, or some are absent.
pub fn whole(values: &AnyTensor) -> Result<Option<TensorRef>> {
    match values {
        AnyTensor::Single(tensor) => tensor.to_host().map(Some),
        AnyTensor::Mesh(tensor) if tensor.global_shape().is_none() => Ok(None),
        AnyTensor::Mesh(tensor) => {
            available(tensor.gather(&Options::logical(tensor.model().desc()), Destination::Fresh))
        }
    }
}

/// A row-major copy in another dtype.
pub fn cast(tensor: &TensorRef, dtype: DType) -> Result<TensorRef> {
    let copy = Tensor::zeros(Desc::row_major(dtype, tensor.desc().shape())?)?;
    convert::assign(tensor, &copy, Default::default(), 0.0).map(|()| copy)
}

/// Gives a float32 copy of real values to `visit`, and returns the copy.
pub fn with_floats(tensor: &TensorRef, visit: impl FnOnce(&mut [f32])) -> Result<TensorRef> {
    let copy = cast(tensor, DType::FLOAT32)?;
    if let count @ 1.. = copy.desc().count() {
        // SAFETY: the copy is new, aligned and dense, and nobody else has it yet.
        visit(unsafe { std::slice::from_raw_parts_mut(copy.stored_range().start.cast(), count) });
    }
    Ok(copy)
}

pub fn floats(tensor: &TensorRef) -> Result<Vec<f32>> {
    let mut found = Vec::new();
    with_floats(tensor, |values| found = values.to_vec()).map(|_| found)
}
