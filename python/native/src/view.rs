//! Views, from the arguments that NumPy takes for them.

use crate::errors::{check_status, raise};
use crate::tensor::Tensor;
use crate::values::{FromPython, List};
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PySlice, PyTuple};
use std::ffi::c_void;
use std::time::Duration;
use tenport_rs::{self as rs, sys::*};

/// Integers, given one by one or as one sequence.
pub fn integers<T: FromPython>(given: &Bound<PyTuple>, name: &str) -> PyResult<List<T>> {
    let sequence = if given.len() == 1 { given.get_item(0)?.try_iter().ok() } else { None };
    sequence.map_or_else(|| given.try_iter(), Ok)?.map(|value| T::from_python(&value?, name)).collect()
}

/// `tensor[index]`.
pub fn index(tensor: &Tensor, index: &Bound<PyAny>) -> PyResult<Tensor> {
    let (py, extents) = (index.py(), tensor.shape());
    let parts: List<_> =
        index.cast::<PyTuple>().map_or_else(|_| [index.clone()].into_iter().collect(), |parts| parts.iter().collect());
    let is_ellipsis = |part: &&Bound<PyAny>| part.is_instance_of::<PyEllipsis>();
    let ellipses = parts.iter().filter(is_ellipsis).count();
    let indexed = parts.iter().filter(|part| !part.is_none()).count() - ellipses;
    let Some(rest) = extents.len().checked_sub(indexed).filter(|_| ellipses <= 1) else {
        let shape = PyTuple::new(py, extents)?;
        return Err(PyIndexError::new_err(format!("the index {index} does not fit the shape {shape}")));
    };

    let (mut view, mut dim, mut shape) = (tensor.clone(), 0, List::new());
    for part in &parts {
        if part.is_none() {
            shape.push(1);
        } else if is_ellipsis(&part) {
            shape.extend_from_slice(&extents[dim..dim + rest]);
            dim += rest;
        } else {
            let (start, count, step) = positions(part, extents[dim])?;
            if (start, count, step) != (0, extents[dim], 1) {
                view = Tensor::made(view.slice(dim as i32, start, count, step))?;
            }
            shape.extend(part.is_instance_of::<PySlice>().then_some(count));
            dim += 1;
        }
    }
    shape.extend_from_slice(&extents[dim..]);
    if view.shape() == &shape[..] { Ok(view) } else { Tensor::made(view.reshape(&shape)) }
}

/// The start, count and step that an integer or a slice takes from a dimension.
fn positions(part: &Bound<PyAny>, extent: i64) -> PyResult<(i64, i64, i64)> {
    if let Ok(slice) = part.cast::<PySlice>() {
        let taken = slice.indices(extent as isize)?;
        return Ok(match taken.slicelength {
            0 => (0, 0, 1),
            1 => (taken.start as i64, 1, 1),
            count => (taken.start as i64, count as i64, taken.step as i64),
        });
    }
    let position = part.extract::<i64>();
    if part.is_instance_of::<PyBool>() || position.as_ref().is_err_and(|e| e.is_instance_of::<PyTypeError>(part.py())) {
        let message = format!("an index is {part:?}; a view takes only integers, slices, None and ...");
        return Err(PyTypeError::new_err(message));
    }
    match position {
        Ok(position) if (-extent..extent).contains(&position) => Ok((position.rem_euclid(extent), 1, 1)),
        _ => Err(PyIndexError::new_err(format!("index {part} is out of range for a dimension of {extent}"))),
    }
}

/// Another description of a tensor's memory, whose first element is `offset` bytes past the tensor's. The library holds
/// it to the size of that memory. By default it is as writable as the tensor, and on its device.
pub fn reinterpret(
    py: Python,
    tensor: &Tensor,
    mut desc: rs::Desc,
    offset: usize,
    read_only: Option<bool>,
    device: Option<(i32, i32)>,
) -> PyResult<Tensor> {
    if tensor.data().is_null() {
        tensor.wait(py)?;
        tensor.ready().wait(Duration::ZERO).map_err(raise)?;
    }
    desc.read_only = read_only.unwrap_or(tensor.is_read_only()).into();
    (desc.device.device_type, desc.device.device_id) = device.unwrap_or(tensor.location());
    let (data, size, mut view) = (tensor.data().wrapping_byte_add(offset), tensor.byte_size(), std::ptr::null_mut());
    // SAFETY: the view owns a reference to the tensor. The library knows its own function for releasing that, and so
    // knows whose memory this is.
    unsafe {
        type Release = unsafe extern "C" fn(*mut tenport_tensor_t);
        let release = std::mem::transmute::<Release, unsafe extern "C" fn(*mut c_void)>(tenport_tensor_release);
        let owner = tensor.inner.clone();
        check_status(tenport_tensor_wrap(&desc.0, data, size, owner.as_ptr().cast(), Some(release), &mut view))?;
        std::mem::forget(owner);
        Ok(Tensor { inner: rs::Tensor::from_raw(view) })
    }
}

functions! { |py|
    fn reinterpreted(x: Tensor, desc: rs::Desc, offset: usize, readonly: Option<bool>, device: Option<(i32, i32)>) =
        reinterpret(py, &x, desc, offset, readonly, device);
    fn view_lanes(x: Tensor, lanes: u16) = x.view_lanes(lanes);
}
