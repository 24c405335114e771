//! DLPack's managed tensors and the capsules that carry them, both ways.

use crate::errors::{apart_from_errors, check_status};
use crate::interpreter::{run_deleter, with_gil};
use crate::streams::{asked_for, is_cuda, on_stream, ready_on, stream_of};
use crate::tensor::{Tensor, device_of, is_host, on_host};
use crate::values::List;
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use std::ffi::{CStr, c_void};
use std::ptr;
use tenport_rs::{DType, sys::*};

const CPU: (DLDeviceType, i32) = (kDLCPU, 0);

/// What DLPack's versioned and legacy structs have in common.
pub trait Managed: Sized {
    const NAME: &CStr;
    const USED_NAME: &CStr;
    const EXPORT: unsafe extern "C" fn(*const tenport_tensor_t, i32, *mut *mut Self) -> i32;
    unsafe fn contents(this: *mut Self) -> PyResult<(*mut DLTensor, u64)>;
    unsafe fn deleter(this: *mut Self) -> Option<unsafe extern "C" fn(*mut Self)>;

    unsafe fn delete(this: *mut Self) {
        if let Some(deleter) = Self::deleter(this) {
            run_deleter(deleter, this);
        }
    }
}

impl Managed for DLManagedTensorVersioned {
    const NAME: &CStr = c"dltensor_versioned";
    const USED_NAME: &CStr = c"used_dltensor_versioned";
    const EXPORT: unsafe extern "C" fn(*const tenport_tensor_t, i32, *mut *mut Self) -> i32 = tenport_dlpack_export;

    #[inline]
    unsafe fn contents(this: *mut Self) -> PyResult<(*mut DLTensor, u64)> {
        match (*this).version.major {
            DLPACK_MAJOR_VERSION => Ok((&raw mut (*this).dl_tensor, (*this).flags)),
            major => Err(PyBufferError::new_err(format!(
                "the tensor has DLPack major version {major}; Tenport reads version {DLPACK_MAJOR_VERSION}"
            ))),
        }
    }

    unsafe fn deleter(this: *mut Self) -> Option<unsafe extern "C" fn(*mut Self)> {
        (*this).deleter
    }
}

impl Managed for DLManagedTensor {
    const NAME: &CStr = c"dltensor";
    const USED_NAME: &CStr = c"used_dltensor";
    const EXPORT: unsafe extern "C" fn(*const tenport_tensor_t, i32, *mut *mut Self) -> i32 =
        tenport_dlpack_export_legacy;

    unsafe fn contents(this: *mut Self) -> PyResult<(*mut DLTensor, u64)> {
        Ok((&raw mut (*this).dl_tensor, 0))
    }

    unsafe fn deleter(this: *mut Self) -> Option<unsafe extern "C" fn(*mut Self)> {
        (*this).deleter
    }
}

/// Takes over `managed` on success. Device memory is ready on the current stream of `table`, or else on the default one.
#[inline]
unsafe fn import<M: Managed>(py: Python, managed: *mut M, table: Option<&DLPackExchangeAPI>) -> PyResult<Tensor> {
    // A Python producer's deleter asks for the GIL, which is fatal during the exit.
    unsafe extern "C" fn release<M: Managed>(managed: *mut c_void) {
        with_gil(|py| apart_from_errors(py, || M::delete(managed.cast())));
    }
    let (plain, flags) = M::contents(managed)?;
    Tensor::borrow(plain, flags, stream_of(py, table, device_of(&*plain))?, managed.cast(), release::<M>)
}

/// Takes over `managed` whatever happens, as the exchange table does.
#[inline]
pub unsafe fn take(py: Python, managed: *mut DLManagedTensorVersioned, table: &DLPackExchangeAPI) -> PyResult<Tensor> {
    import(py, managed, Some(table)).inspect_err(|_| Managed::delete(managed))
}

/// Imports a capsule's tensor. A capsule that is refused stays unconsumed.
#[inline]
pub fn consume(capsule: &Bound<PyAny>) -> PyResult<Tensor> {
    #[inline]
    unsafe fn consume_as<M: Managed>(capsule: &Bound<PyAny>) -> PyResult<Tensor> {
        let tensor = import(capsule.py(), pointer::<M>(capsule.as_ptr()), None)?;
        ffi::PyCapsule_SetName(capsule.as_ptr(), M::USED_NAME.as_ptr());
        Ok(tensor)
    }
    // SAFETY: a capsule's name says which struct it holds.
    unsafe {
        if holds::<DLManagedTensorVersioned>(capsule.as_ptr()) {
            consume_as::<DLManagedTensorVersioned>(capsule)
        } else if holds::<DLManagedTensor>(capsule.as_ptr()) {
            consume_as::<DLManagedTensor>(capsule)
        } else {
            Err(PyValueError::new_err(format!(
                "{capsule} is not named \"dltensor\" or \"dltensor_versioned\": a DLPack capsule can be consumed once"
            )))
        }
    }
}

/// The host bytes in a capsule as a read-only, row-major tensor. None if they are not just that tensor's.
///
/// `shape` is read by index, because ttnn's shapes end an iteration with a C++ exception.
pub fn read_as(capsule: Bound<PyAny>, dtype: DType, shape: &Bound<PyAny>) -> PyResult<Option<Tensor>> {
    let tenport_dtype_t { code, bits, lanes } = dtype.0;
    let mut extents = (0..shape.len()?).map(|dim| shape.get_item(dim)?.extract()).collect::<PyResult<List<i64>>>()?;
    let wanted = extents.iter().try_fold(i64::from(bits) * i64::from(lanes), |bits, &extent| bits.checked_mul(extent));
    // SAFETY: the capsule's name says which struct it holds. It stays unconsumed, and so keeps the bytes alive.
    unsafe {
        if !holds::<DLManagedTensor>(capsule.as_ptr()) {
            return Ok(None);
        }
        let bytes = &(*pointer::<DLManagedTensor>(capsule.as_ptr())).dl_tensor;
        let is_run = bytes.ndim == 1 && (bytes.strides.is_null() || *bytes.strides == 1) && location(bytes) == CPU;
        if !is_run || wanted.is_none() || (*bytes.shape).checked_mul(bytes.dtype.bits.into()) != wanted {
            return Ok(None);
        }
        let (data, dtype) =
            (bytes.data.wrapping_byte_add(bytes.byte_offset as usize), DLDataType { code, bits, lanes });
        let plain = on_host(data, dtype, extents.len() as i32, extents.as_mut_ptr(), ptr::null_mut());
        Tensor::over_object(&plain, DLPACK_FLAG_BITMASK_READ_ONLY, capsule).map(Some)
    }
}

/// The device of an unconsumed capsule's tensor. None for anything else.
#[pyfunction]
pub fn capsule_device(x: &Bound<PyAny>) -> PyResult<Option<(i32, i32)>> {
    unsafe fn peek<M: Managed>(capsule: *mut PyObject) -> Option<PyResult<(*mut DLTensor, u64)>> {
        holds::<M>(capsule).then(|| M::contents(pointer::<M>(capsule)))
    }
    // SAFETY: a capsule's name says which struct it holds.
    unsafe {
        let found = peek::<DLManagedTensorVersioned>(x.as_ptr()).or_else(|| peek::<DLManagedTensor>(x.as_ptr()));
        Ok(found.transpose()?.map(|(plain, _)| location(&*plain)))
    }
}

fn location(plain: &DLTensor) -> (DLDeviceType, i32) {
    (plain.device.device_type, plain.device.device_id)
}

#[inline]
unsafe fn pointer<M: Managed>(capsule: *mut PyObject) -> *mut M {
    ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast()
}

#[inline]
unsafe fn holds<M: Managed>(capsule: *mut PyObject) -> bool {
    ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) != 0
}

/// A managed tensor that the caller owns, for the tensor's own stream. The GIL is released if that takes a copy or a wait.
pub fn export_managed<M: Managed>(py: Python, tensor: &Tensor, copy: i32) -> PyResult<*mut M> {
    let export = |copy| {
        let mut managed = ptr::null_mut();
        // SAFETY: the handle is live.
        (unsafe { M::EXPORT(tensor.as_ptr(), copy, &mut managed) }, managed as usize)
    };
    let shared = (copy != TENPORT_COPY_ALWAYS && tensor.is_at_hand()).then(|| export(TENPORT_COPY_NEVER));
    let (status, managed) = match shared {
        Some(done @ (TENPORT_OK, _)) => done,
        _ => tensor.wait(py).map(|()| py.detach(|| on_stream(tensor.device(), tensor.stream(), || export(copy))))?,
    };
    match check_status(status) {
        Ok(()) => Ok(managed as *mut M),
        Err(error) if status == TENPORT_UNSUPPORTED => Err(PyBufferError::new_err(error.value(py).to_string())),
        Err(error) => Err(error),
    }
}

fn is_pinned(device_type: DLDeviceType) -> bool {
    device_type != kDLCPU && is_host(device_type)
}

/// `Tensor.__dlpack__`.
pub fn export<'py>(
    py: Python<'py>,
    tensor: &Tensor,
    stream: Option<isize>,
    max_version: Option<(u32, u32)>,
    dl_device: Option<(i32, i32)>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, PyAny>> {
    let own = tensor.location();
    let wanted = dl_device.unwrap_or(own);
    let moves = wanted != own && !(wanted == CPU && is_pinned(own.0));
    if moves && (wanted != CPU || copy == Some(false)) {
        return Err(PyBufferError::new_err(format!(
            "the tensor is on device {own:?}, but dl_device is {wanted:?}; only a copy to the host can move it"
        )));
    }
    if copy == Some(true) && !moves && is_cuda(own.0) && !tensor.has_context() {
        let advice = "pass dl_device=(1, 0) for that, or let the consumer copy";
        return Err(PyBufferError::new_err(format!(
            "the tensor is on device {own:?}, and a copy goes to the host: {advice}"
        )));
    }
    let ordered = match asked_for(wanted.0, stream)? {
        Some(stream) if wanted.0 != kDLCPU => Some(Tensor { inner: ready_on(tensor, stream)? }),
        _ => None,
    };
    let tensor = ordered.as_ref().unwrap_or(tensor);
    let policy = match copy {
        Some(false) => TENPORT_COPY_NEVER,
        None if !moves => TENPORT_COPY_IF_NEEDED,
        _ => TENPORT_COPY_ALWAYS,
    };
    match max_version {
        Some((DLPACK_MAJOR_VERSION.., _)) => wrap::<DLManagedTensorVersioned>(py, tensor, policy, dl_device),
        _ => wrap::<DLManagedTensor>(py, tensor, policy, dl_device),
    }
}

fn wrap<'py, M: Managed>(
    py: Python<'py>,
    tensor: &Tensor,
    copy: i32,
    dl_device: Option<(i32, i32)>,
) -> PyResult<Bound<'py, PyAny>> {
    unsafe extern "C" fn delete_unless_consumed<M: Managed>(capsule: *mut PyObject) {
        if holds::<M>(capsule) {
            M::delete(pointer(capsule));
        }
    }
    let managed = export_managed::<M>(py, tensor, copy)?;
    // SAFETY: the capsule takes over `managed`, or else it is deleted here.
    unsafe {
        let capsule = ffi::PyCapsule_New(managed.cast(), M::NAME.as_ptr(), Some(delete_unless_consumed::<M>));
        let capsule = Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| M::delete(managed))?;
        let plain = &mut *M::contents(managed)?.0;
        match dl_device {
            Some(CPU) if is_pinned(plain.device.device_type) => {
                plain.device = DLDevice { device_type: kDLCPU, device_id: 0 };
            }
            Some(wanted) if wanted != location(plain) => {
                let message =
                    format!("dl_device is {wanted:?}, but the export is a copy, and Tenport copies to the host");
                return Err(PyBufferError::new_err(message));
            }
            _ => {}
        }
        Ok(capsule)
    }
}
