//! The tensors of a quantised checkpoint, as its files hold them.

use crate::convert::{self, Destination, Options};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::{Desc, Dims};
use crate::mesh::AnyTensor;
use crate::tensor::TensorRef;
use std::collections::BTreeMap;

/// What has not been made into a weight yet.
pub struct Stored<'a>(pub &'a mut BTreeMap<String, AnyTensor>);

impl Stored<'_> {
    pub fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    pub fn get(&self, name: &str) -> Option<&TensorRef> {
        match self.0.get(name)? {
            AnyTensor::Single(tensor) if tensor.desc().is_contiguous() => Some(tensor),
            _ => None,
        }
    }

    pub fn take(&mut self, name: &str) -> Option<TensorRef> {
        self.get(name).cloned().inspect(|_| drop(self.0.remove(name)))
    }

    pub fn require(&mut self, name: &str) -> Result<TensorRef> {
        self.take(name).ok_or_else(|| error!(BadFile, "{name:?} is missing"))
    }
}

/// The same bytes as narrower elements, low bits first, with a longer last dimension.
pub fn unpacked(tensor: &TensorRef, dtype: DType) -> Result<TensorRef> {
    let mut shape = Dims::from_slice(tensor.desc().shape());
    let each = tensor.desc().element().stored_bits() / dtype.element_bits();
    match shape.last_mut() {
        Some(last) => *last = last.saturating_mul(each as i64),
        None => ensure!(each == 1, BadFile, "a scalar cannot hold packed values"),
    }
    tensor.view(Desc::row_major(dtype, &shape)?, 0, false)
}

/// Reads a small tensor.
pub fn numbers(tensor: &TensorRef) -> Result<Vec<f64>> {
    let options = Options { dtype: Some(DType::FLOAT64), ..Options::default() };
    let copy = convert::convert(tensor, &options, Destination::Fresh)?;
    // SAFETY: nothing else has the copy.
    Ok(unsafe { copy.stored_bytes() }?.as_chunks().0.iter().map(|bytes| f64::from_ne_bytes(*bytes)).collect())
}
