//! Views, from the arguments that NumPy takes for them.

use crate::tensor::Tensor;
use pyo3::exceptions::{PyIndexError, PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PySlice, PyTuple};
use smallvec::SmallVec;
use std::ffi::c_void;
use tenport_sys::*;

type List<T> = SmallVec<[T; 8]>;

/// Integers, given one by one or as one sequence.
pub fn integers<T: TryFrom<i64>>(given: &Bound<PyTuple>, name: &str) -> PyResult<List<T>> {
    let integer = |value: PyResult<Bound<PyAny>>| {
        let value = value?;
        match value.extract::<i64>().map(T::try_from) {
            Ok(Ok(integer)) => Ok(integer),
            Err(error) if !error.is_instance_of::<PyOverflowError>(value.py()) => Err(error),
            _ => Err(PyValueError::new_err(format!("an entry of {name} is {value}, which is out of range"))),
        }
    };
    let sequence = if given.len() == 1 { given.get_item(0)?.try_iter().ok() } else { None };
    sequence.map_or_else(|| given.try_iter(), Ok)?.map(integer).collect()
}

/// One of the library's views that take an entry for each dimension.
pub fn by_dims<T>(
    py: Python,
    tensor: &Tensor,
    view: unsafe extern "C" fn(*const tenport_tensor_t, *const T, i32, *mut *mut tenport_tensor_t) -> tenport_status_t,
    entries: &[T],
) -> PyResult<Tensor> {
    let rank = entries.len().try_into().unwrap_or(i32::MAX);
    // SAFETY: the handle is live, and there are at least `rank` entries.
    unsafe { Tensor::produce(py, tensor.stream, |out| view(tensor.handle(), entries.as_ptr(), rank, out)) }
}

/// `tensor[index]`.
pub fn index(tensor: &Tensor, index: &Bound<PyAny>) -> PyResult<Tensor> {
    let (py, extents) = (index.py(), tensor.extents());
    let parts: List<_> =
        index.cast::<PyTuple>().map_or_else(|_| [index.clone()].into_iter().collect(), |parts| parts.iter().collect());
    let is_ellipsis = |part: &&Bound<PyAny>| part.is_instance_of::<PyEllipsis>();
    let ellipses = parts.iter().filter(is_ellipsis).count();
    let indexed = parts.iter().filter(|part| !part.is_none()).count() - ellipses;
    let Some(rest) = extents.len().checked_sub(indexed).filter(|_| ellipses <= 1) else {
        let shape = PyTuple::new(py, extents)?;
        return Err(PyIndexError::new_err(format!("the index {index} does not fit the shape {shape}")));
    };

    let (mut view, mut dim, mut shape) = (tensor.retained(), 0, List::new());
    for part in &parts {
        if part.is_none() {
            shape.push(1);
        } else if is_ellipsis(&part) {
            shape.extend_from_slice(&extents[dim..dim + rest]);
            dim += rest;
        } else {
            let (start, count, step) = positions(part, extents[dim])?;
            if (start, count, step) != (0, extents[dim], 1) {
                // SAFETY: the handle is live.
                view = unsafe {
                    let slice = |out: &mut _| tenport_tensor_slice(view.handle(), dim as i32, start, count, step, out);
                    Tensor::produce(py, tensor.stream, slice)?
                };
            }
            shape.extend(part.is_instance_of::<PySlice>().then_some(count));
            dim += 1;
        }
    }
    shape.extend_from_slice(&extents[dim..]);
    if view.extents() == &shape[..] { Ok(view) } else { by_dims(py, &view, tenport_tensor_reshape, &shape) }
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

/// Another description of a tensor's memory, whose first element is `offset` bytes past the tensor's.
///
/// # Safety
/// The description stays within the tensor's bytes.
pub unsafe fn reinterpret(py: Python, tensor: &Tensor, desc: &tenport_desc_t, offset: usize) -> PyResult<Tensor> {
    // The library knows its own function, and so knows whose memory this is.
    let release = std::mem::transmute::<unsafe extern "C" fn(*mut tenport_tensor_t), unsafe extern "C" fn(*mut c_void)>(
        tenport_tensor_release,
    );
    let (data, size) =
        (tensor.get(tenport_tensor_data).wrapping_byte_add(offset), tensor.get(tenport_tensor_byte_size));
    let owner = tensor.retained();
    let wrap = |out: &mut _| tenport_tensor_wrap(desc, data, size, owner.handle().cast(), Some(release), out);
    Tensor::produce(py, tensor.stream, wrap).inspect(|_| std::mem::forget(owner))
}
