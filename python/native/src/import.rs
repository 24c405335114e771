//! From Python objects to tensors. tenport/_interop takes whatever these shortcuts cannot.

use crate::errors::check_table_status;
use crate::package::in_python;
use crate::producer::{Producer, Table};
use crate::tensor::{Tensor, is_host};
use crate::torch::Loan;
use crate::{capsule, numpy, streams, torch};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use std::ptr;
use tenport_rs::sys::DLPackExchangeAPI;

/// A tensor over the memory of any DLPack producer or capsule.
///
/// `copy=True` always copies and `copy=False` never does. `device` is the tensor's own, or "cpu".
#[pyfunction]
#[pyo3(signature = (x, /, *, device=None, copy=None))]
pub fn from_dlpack<'py>(
    x: &Bound<'py, PyAny>,
    device: Option<&Bound<'py, PyAny>>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, Tensor>> {
    if device.is_none() && copy != Some(true) {
        if let Ok(tensor) = x.cast_exact::<Tensor>() {
            return Ok(tensor.clone());
        }
        if let Some(tensor) = share_quietly(x, Producer::of(x)?, None)? {
            return Bound::new(x.py(), tensor);
        }
    }
    import_in_python(x, device, copy)
}

from_python!(|x, _| -> Tensor { Ok(from_dlpack(x, None, None)?.get().clone()) });
from_python!(|x, name| -> tenport_rs::Tensor { Ok(Tensor::from_python(x, name)?.inner) });

/// A tensor over a capsule, or over an object whose type has a shortcut. None for anything else.
#[pyfunction]
pub fn share(x: &Bound<PyAny>) -> PyResult<Option<Tensor>> {
    if x.is_exact_instance_of::<PyCapsule>() {
        return capsule::consume(x).map(Some);
    }
    take_shortcut(x, Producer::of(x)?, None)
}

/// An argument of a C function.
#[inline]
pub fn argument(x: &Bound<PyAny>, producer: Producer, loan: Option<&Loan>) -> PyResult<Tensor> {
    match share_quietly(x, producer, loan)? {
        Some(tensor) => Ok(tensor),
        None => Ok(import_in_python(x, None, None)?.get().clone()),
    }
}

#[cold]
fn import_in_python<'py>(
    x: &Bound<'py, PyAny>,
    device: Option<&Bound<'py, PyAny>>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, Tensor>> {
    Ok(in_python!(x.py(), import_object(x, device, copy))?.cast_into()?)
}

/// After a shortcut fails, Python either has another way or a better message.
#[inline]
pub fn share_quietly(x: &Bound<PyAny>, producer: Producer, loan: Option<&Loan>) -> PyResult<Option<Tensor>> {
    take_shortcut(x, producer, loan)
        .or_else(|error| if error.is_instance_of::<PyException>(x.py()) { Ok(None) } else { Err(error) })
}

#[inline]
fn take_shortcut(x: &Bound<PyAny>, producer: Producer, loan: Option<&Loan>) -> PyResult<Option<Tensor>> {
    // SAFETY: `producer` is that of the object's type.
    unsafe {
        let (table, tensor) = match producer {
            Producer::NumPy => return numpy::import(x),
            Producer::Torch(Table(table), functions) => (table, torch::import(x, table, functions, loan)?),
            Producer::Table(Table(table)) => (table, through_table(x, table)?),
            Producer::Other => return Ok(None),
        };
        if tensor.as_ref().is_some_and(|tensor| !is_host(tensor.location().0)) && !x.is_instance_of::<Tensor>() {
            streams::follow(table);
        }
        Ok(tensor)
    }
}

unsafe fn through_table(x: &Bound<PyAny>, table: &DLPackExchangeAPI) -> PyResult<Option<Tensor>> {
    let Some(export) = table.managed_tensor_from_py_object_no_sync else { return Ok(None) };
    let mut managed = ptr::null_mut();
    check_table_status(x.py(), export(x.as_ptr().cast(), &mut managed))?;
    capsule::take(x.py(), managed, table).map(Some)
}
