//! Questions about an operand and its values, on one device or on a mesh.

use crate::checkpoint::AnyTensor;
use crate::convert::{Destination, Options};
use crate::error::{Error, Result};
use crate::hooks::OperandRecord;
use crate::tensor::Tensor;
use std::sync::Arc;

pub fn has_real_values(operand: &OperandRecord) -> bool {
    let is_real =
        operand.outline.as_ref().is_some_and(|outline| outline.dtype.is_numeric() && !outline.dtype.is_complex());
    is_real && operand.has_values()
}

pub fn rounding(operand: &OperandRecord) -> f64 {
    operand.outline.as_ref().map_or(0.0, |outline| outline.dtype.unit_roundoff())
}

pub fn is_float(operand: &OperandRecord) -> bool {
    rounding(operand) > 0.0
}

/// `None` for values that are not to be had.
pub fn available<T>(values: Result<T>) -> Result<Option<T>> {
    match values {
        Err(Error::Unavailable(_)) => Ok(None),
        values => values.map(Some),
    }
}

/// `None` if the shards form no whole, or some are absent.
pub fn whole(values: &AnyTensor) -> Result<Option<Arc<Tensor>>> {
    match values {
        AnyTensor::Single(tensor) => tensor.to_host().map(Some),
        AnyTensor::Mesh(tensor) if tensor.global_shape().is_none() => Ok(None),
        AnyTensor::Mesh(tensor) => {
            available(tensor.gather(&Options::logical(tensor.model().desc()), Destination::Fresh))
        }
    }
}
