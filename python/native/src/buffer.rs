//! The buffer protocol, both ways.

use crate::capsule::{Managed, export_managed};
use crate::errors::check_status;
use crate::tensor::{Tensor, is_host, on_host};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::ffi::{self, Py_buffer};
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use std::ffi::{CStr, c_char, c_int, c_long};
use std::mem::MaybeUninit;
use std::ptr;
use tenport_rs::sys::*;

/// A uint8 tensor over a memoryview of bytes, which it keeps alive.
#[pyfunction]
pub fn from_buffer(bytes: Bound<PyMemoryView>) -> PyResult<Tensor> {
    let buffer = PyBuffer::<u8>::get(&bytes)?;
    if !buffer.is_c_contiguous() {
        return Err(PyBufferError::new_err("the buffer is not contiguous"));
    }
    let mut size = buffer.len_bytes() as i64;
    let uint8 = DLDataType { code: kDLUInt as u8, bits: 8, lanes: 1 };
    let plain = on_host(buffer.buf_ptr(), uint8, 1, &mut size, ptr::null_mut());
    let flags = if buffer.readonly() { DLPACK_FLAG_BITMASK_READ_ONLY } else { 0 };
    // SAFETY: a view of our own pins the memory, even if the caller releases theirs.
    unsafe { Tensor::over_object(&plain, flags, PyMemoryView::from(&bytes)?.into_any()) }
}

/// `Tensor.__getbuffer__`.
pub fn fill(object: Bound<Tensor>, view: &mut Py_buffer, flags: c_int) -> PyResult<()> {
    let (py, tensor) = (object.py(), object.get());
    view.obj = ptr::null_mut();
    let refuse = |reason: &str| Err(PyBufferError::new_err(format!("the tensor has no such buffer: {reason}")));
    let asks = |flag| flags & flag == flag;
    let dtype = tensor.dtype().0;
    let (shape, Some(strides)) = (tensor.shape(), tensor.strides()) else {
        return refuse("it is tiled or blocked; use raw() or to_numpy()");
    };
    let Some(format) = format(dtype) else { return refuse("its dtype has no format code; use raw() or to_numpy()") };
    if !is_host(tensor.location().0) {
        return refuse("it is not in host memory");
    }
    let read_only = tensor.is_read_only();
    if read_only && asks(ffi::PyBUF_WRITABLE) {
        return refuse("it is read-only");
    }
    // Either call checks that a file is unchanged.
    // SAFETY: the export, which waits for a transfer, is ours to delete, and the other call fills the struct.
    unsafe {
        if tensor.is_at_hand() {
            check_status(tenport_dlpack_fill(tensor.as_ptr(), MaybeUninit::uninit().as_mut_ptr(), &mut 0))?;
        } else {
            Managed::delete(export_managed::<DLManagedTensorVersioned>(py, tensor, TENPORT_COPY_NEVER)?);
        }
    }

    let item_size = isize::from(dtype.bits / 8);
    let Some(len) = shape.iter().try_fold(item_size, |len, &extent| len.checked_mul(extent as isize)) else {
        return refuse("its logical size overflows");
    };
    let byte_strides = strides.iter().map(|&stride| (stride as isize).wrapping_mul(item_size));
    let mut dims: Box<Vec<isize>> = Box::new(shape.iter().map(|&extent| extent as isize).chain(byte_strides).collect());
    let data = tensor.data();
    view.buf = if data.is_null() { ptr::dangling_mut::<u128>().cast() } else { data };
    (view.len, view.itemsize, view.readonly, view.ndim) = (len, item_size, read_only.into(), shape.len() as c_int);
    view.format = if asks(ffi::PyBUF_FORMAT) { format.as_ptr().cast_mut() } else { ptr::null_mut() };
    (view.shape, view.strides) = (dims.as_mut_ptr(), dims.as_mut_ptr().wrapping_add(shape.len()));
    view.suboffsets = ptr::null_mut();

    // SAFETY: the view is filled in.
    let has_order = |order: u8| unsafe { ffi::PyBuffer_IsContiguous(view, order as c_char) } != 0;
    if (asks(ffi::PyBUF_C_CONTIGUOUS) || !asks(ffi::PyBUF_STRIDES)) && !has_order(b'C')
        || asks(ffi::PyBUF_F_CONTIGUOUS) && !has_order(b'F')
        || asks(ffi::PyBUF_ANY_CONTIGUOUS) && !has_order(b'A')
    {
        return refuse("it is not contiguous");
    }
    if !asks(ffi::PyBUF_STRIDES) || shape.is_empty() {
        view.strides = ptr::null_mut();
    }
    if shape.is_empty() {
        view.shape = ptr::null_mut();
    }
    if !asks(ffi::PyBUF_ND) {
        (view.shape, view.ndim) = (ptr::null_mut(), 1);
    }
    (view.internal, view.obj) = (Box::into_raw(dims).cast(), object.into_ptr());
    Ok(())
}

/// # Safety
/// [`fill`] made the view.
pub unsafe fn release(view: &mut Py_buffer) {
    drop(Box::from_raw(view.internal.cast::<Vec<isize>>()));
}

fn format(dtype: tenport_dtype_t) -> Option<&'static CStr> {
    Some(match (dtype.code.into(), dtype.bits, dtype.lanes) {
        (kDLBool, 8, 1) => c"?",
        (kDLInt, 8, 1) => c"b",
        (kDLInt, 16, 1) => c"h",
        (kDLInt, 32, 1) => c"i",
        (kDLInt, 64, 1) if c_long::BITS < 64 => c"q",
        (kDLUInt, 64, 1) if c_long::BITS < 64 => c"Q",
        // NumPy's int64 is otherwise a long, and it takes "q" for another type.
        (kDLInt, 64, 1) => c"l",
        (kDLUInt, 8, 1) => c"B",
        (kDLUInt, 16, 1) => c"H",
        (kDLUInt, 32, 1) => c"I",
        (kDLUInt, 64, 1) => c"L",
        (kDLFloat, 16, 1) => c"e",
        (kDLFloat, 32, 1) => c"f",
        (kDLFloat, 64, 1) => c"d",
        (kDLComplex, 64, 1) => c"Zf",
        (kDLComplex, 128, 1) => c"Zd",
        _ => return None,
    })
}
