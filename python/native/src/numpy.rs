//! NumPy's arrays, read through the structs of its C ABI. Its `__dlpack__` costs more than a whole import.

use crate::tensor::{Tensor, on_host};
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use std::ffi::{c_int, c_long, c_void};
use std::mem::MaybeUninit;
use tenport_rs::sys::*;

const WRITEABLE: c_int = 0x400;

/// The start of `PyArrayObject`, which is the same in NumPy 1 and 2.
#[repr(C)]
struct Array {
    head: PyObject,
    data: *mut c_void,
    ndim: c_int,
    shape: *mut i64,
    byte_strides: *const i64,
    base: *mut PyObject,
    descr: *const Descr,
    flags: c_int,
}

const _: () = assert!(size_of::<isize>() == size_of::<i64>());

/// The start of `PyArray_Descr`, likewise.
#[repr(C)]
struct Descr {
    head: PyObject,
    scalar_type: *mut PyObject,
    kind: u8,
    character: u8,
    byte_order: u8,
    flags: u8,
    number: c_int,
}

/// `None` for what needs Python's help: other dtypes, explicit byte orders, and strides that split elements.
///
/// # Safety
/// `x` is an `ndarray`.
#[inline]
pub unsafe fn import(x: &Bound<PyAny>) -> PyResult<Option<Tensor>> {
    let array = &*x.as_ptr().cast::<Array>();
    let Some(dtype) = dtype(&*array.descr) else { return Ok(None) };
    let shift = (dtype.bits / 8).trailing_zeros();
    let mut strides = [MaybeUninit::<i64>::uninit(); TENPORT_MAX_RANK];
    for (dim, stride) in strides.iter_mut().enumerate().take(array.ndim as usize) {
        let bytes = *array.byte_strides.add(dim);
        if bytes.trailing_zeros() < shift {
            return Ok(None);
        }
        stride.write(bytes >> shift);
    }
    let plain = on_host(array.data, dtype, array.ndim, array.shape, strides.as_mut_ptr().cast());
    let flags = if array.flags & WRITEABLE == 0 { DLPACK_FLAG_BITMASK_READ_ONLY } else { 0 };
    Tensor::over_object(&plain, flags, x.clone()).map(Some)
}

#[inline]
fn dtype(descr: &Descr) -> Option<DLDataType> {
    // The values of NumPy's enum NPY_TYPES.
    let (code, bits) = match descr.number {
        0 => (kDLBool, 8),
        1 => (kDLInt, 8),
        2 => (kDLUInt, 8),
        3 => (kDLInt, 16),
        4 => (kDLUInt, 16),
        5 => (kDLInt, 32),
        6 => (kDLUInt, 32),
        7 => (kDLInt, c_long::BITS as u8),
        8 => (kDLUInt, c_long::BITS as u8),
        9 => (kDLInt, 64),
        10 => (kDLUInt, 64),
        11 => (kDLFloat, 32),
        12 => (kDLFloat, 64),
        14 => (kDLComplex, 64),
        15 => (kDLComplex, 128),
        23 => (kDLFloat, 16),
        _ => return None,
    };
    matches!(descr.byte_order, b'=' | b'|').then_some(DLDataType { code: code as u8, bits, lanes: 1 })
}
