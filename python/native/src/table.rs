//! The C exchange table that `Tensor` publishes.

use crate::capsule::{self, Managed};
use crate::errors::{apart_from_errors, check_status};
use crate::interpreter::with_gil;
use crate::streams::{Stream, is_elsewhere, on_stream, ready_on, record, work_stream};
use crate::tensor::Tensor;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use tenport_rs::{self as rs, sys::*};

pub const CAPSULE_NAME: &CStr = c"dlpack_exchange_api";

const TABLE: &DLPackExchangeAPI = &DLPackExchangeAPI {
    header: DLPackExchangeAPIHeader {
        version: DLPackVersion { major: DLPACK_MAJOR_VERSION, minor: DLPACK_MINOR_VERSION },
        prev_api: ptr::null_mut(),
    },
    managed_tensor_allocator: Some(allocate),
    managed_tensor_from_py_object_no_sync: Some(export),
    managed_tensor_to_py_object_no_sync: Some(import),
    dltensor_from_py_object_no_sync: Some(fill),
    current_work_stream: Some(current_stream),
};

pub fn publish(py: Python) -> PyResult<Bound<PyCapsule>> {
    // SAFETY: the table lives as long as the process.
    unsafe { PyCapsule::new_with_pointer(py, NonNull::from(TABLE).cast(), CAPSULE_NAME) }
}

unsafe extern "C" fn allocate(
    prototype: *mut DLTensor,
    out: *mut *mut DLManagedTensorVersioned,
    error_ctx: *mut c_void,
    set_error: Option<unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char)>,
) -> c_int {
    let DLTensor { dtype, device, ndim, shape, .. } = *prototype;
    let shape = if ndim > 0 { std::slice::from_raw_parts(shape, ndim as usize) } else { &[] };
    let mut desc =
        rs::Desc::new(rs::DType(tenport_dtype_t { code: dtype.code, bits: dtype.bits, lanes: dtype.lanes }), shape);
    (desc.rank, desc.device.device_type, desc.device.device_id) = (ndim, device.device_type, device.device_id);
    *out = ptr::null_mut();
    let export = |zeros: rs::Tensor| rs::check(tenport_dlpack_export(zeros.as_ptr(), TENPORT_COPY_NEVER, out));
    let Err(error) = rs::Tensor::zeros(&desc).and_then(export) else { return 0 };
    if let Some(set_error) = set_error {
        let kind = if error.status == TENPORT_OUT_OF_MEMORY { c"MemoryError" } else { c"ValueError" };
        set_error(error_ctx, kind.as_ptr(), tenport_last_error());
    }
    -1
}

/// The result of a C entry point: 0, or -1 with the exception set.
fn c_result(body: impl FnOnce(Python) -> PyResult<()>) -> c_int {
    Python::attach(|py| body(py).map_err(|error| error.restore(py)).map_or(-1, |()| 0))
}

unsafe fn with_tensor(object: *mut c_void, body: impl FnOnce(Python, &Tensor) -> PyResult<()>) -> c_int {
    c_result(|py| body(py, Borrowed::from_ptr(py, object.cast()).cast::<Tensor>()?.get()))
}

/// The work stream and a view that is ready on it, if the tensor is on a device.
#[inline]
fn for_callee(py: Python, tensor: &Tensor) -> PyResult<Option<(Tensor, Stream)>> {
    let device = tensor.device();
    let view = || work_stream(py, device).and_then(|stream| Ok((Tensor { inner: ready_on(tensor, stream)? }, stream)));
    (device.device_type != kDLCPU).then(view).transpose()
}

/// An export that a callee has on another stream than the tensor's own.
#[repr(C)]
struct Lent {
    outer: DLManagedTensorVersioned,
    inner: *mut DLManagedTensorVersioned,
    tensor: rs::Tensor,
    stream: Stream,
}

/// The callee may have queued writes, or reads of memory that its owner now frees. So the tensor's later uses wait for it.
unsafe extern "C" fn end_loan(outer: *mut DLManagedTensorVersioned) {
    let Lent { inner, tensor, stream, .. } = *Box::from_raw(outer.cast::<Lent>());
    with_gil(|py| {
        apart_from_errors(py, || record(&tensor, stream).unwrap_or_else(|error| error.write_unraisable(py, None)))
    });
    Managed::delete(inner);
}

unsafe extern "C" fn export(object: *mut c_void, out: *mut *mut DLManagedTensorVersioned) -> c_int {
    with_tensor(object, |py, tensor| {
        let (view, stream) = for_callee(py, tensor)?.unzip();
        // A callee may write into its argument, and a write to a copy would be lost.
        let inner = capsule::export_managed(py, view.as_ref().unwrap_or(tensor), TENPORT_COPY_NEVER)?;
        *out = inner;
        if let Some(stream) = stream.filter(|&stream| is_elsewhere(tensor, stream)) {
            let outer = DLManagedTensorVersioned { deleter: Some(end_loan), ..*inner };
            *out = Box::into_raw(Box::new(Lent { outer, inner, tensor: tensor.inner.clone(), stream })).cast();
        }
        Ok(())
    })
}

unsafe extern "C" fn fill(object: *mut c_void, out: *mut DLTensor) -> c_int {
    with_tensor(object, |py, tensor| {
        let out = out as usize;
        let fill = || tenport_dlpack_fill(tensor.as_ptr(), out as *mut DLTensor, ptr::null_mut());
        if tensor.is_at_hand() {
            return check_status(fill());
        }
        // The struct borrows the shape and strides, so it is filled from the tensor itself.
        for_callee(py, tensor).and_then(|_| tensor.wait(py))?;
        check_status(py.detach(|| on_stream(tensor.device(), tensor.stream(), fill)))
    })
}

unsafe extern "C" fn import(managed: *mut DLManagedTensorVersioned, out: *mut *mut c_void) -> c_int {
    c_result(|py| {
        *out = Bound::new(py, capsule::take(py, managed, TABLE)?)?.into_ptr().cast();
        Ok(())
    })
}

unsafe extern "C" fn current_stream(device_type: DLDeviceType, device_id: i32, out: *mut *mut c_void) -> c_int {
    c_result(|py| work_stream(py, tenport_device_t { device_type, device_id }).map(|stream| *out = stream))
}
