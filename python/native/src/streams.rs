//! Which stream a Python caller works on. The library does the ordering.

use crate::errors::{check_table_status, raise};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use tenport_rs::{self as rs, sys::*};

pub type Stream = *mut c_void;

thread_local! {
    /// The table of the framework that last gave this thread a device tensor.
    static FRONTEND: Cell<Option<&'static DLPackExchangeAPI>> = const { Cell::new(None) };
}

pub fn is_cuda(device_type: DLDeviceType) -> bool {
    matches!(device_type, kDLCUDA | kDLCUDAManaged)
}

/// Does `work` with `stream` as the thread's current one, on which the library imports and exports.
#[inline]
pub fn on_stream<T>(device: tenport_device_t, stream: Stream, work: impl FnOnce() -> T) -> T {
    if device.device_type == kDLCPU {
        return work();
    }
    // SAFETY: the call takes any device and any stream.
    let set = |stream| unsafe { tenport_env_set_stream(device, stream) };
    let (previous, result) = (set(stream), work());
    set(previous);
    result
}

/// A framework's current stream. One without a table works on the default stream.
#[inline]
pub fn stream_of(py: Python, table: Option<&DLPackExchangeAPI>, device: tenport_device_t) -> PyResult<Stream> {
    let mut stream = ptr::null_mut();
    if device.device_type != kDLCPU
        && let Some(current) = table.and_then(|table| table.current_work_stream)
    {
        // SAFETY: the call follows DLPack.
        check_table_status(py, unsafe { current(device.device_type, device.device_id, &mut stream) })?;
    }
    Ok(stream)
}

pub fn follow(table: &'static DLPackExchangeAPI) {
    FRONTEND.set(Some(table));
}

/// The stream of Tenport's own exchange table. Tenport launches no kernels, so this is the stream of the runtime that
/// is calling, or else the frontend's: a callee then runs where it would for the frontend's own tensors.
#[inline]
pub fn work_stream(py: Python, device: tenport_device_t) -> PyResult<Stream> {
    if device.device_type == kDLCPU {
        return Ok(ptr::null_mut());
    }
    // SAFETY: the call takes any device.
    match unsafe { tenport_env_stream(device) } {
        own if own.is_null() => stream_of(py, FRONTEND.get(), device),
        own => Ok(own),
    }
}

/// A view for a consumer on `stream`.
pub fn ready_on(tensor: &rs::Tensor, stream: Stream) -> PyResult<rs::Tensor> {
    // SAFETY: whoever names a stream keeps it alive.
    unsafe { tensor.view_on_stream(stream) }.map_err(|error| match error.status {
        TENPORT_UNSUPPORTED => PyBufferError::new_err(error.to_string()),
        _ => raise(error),
    })
}

/// Whether a callee's work on `stream` must be recorded, because the tensor's later uses would not come after it.
pub fn is_elsewhere(tensor: &rs::Tensor, stream: Stream) -> bool {
    tensor.stream() != stream || tensor.context().is_some()
}

/// Makes them wait for that work. Of the contexts, only CUDA's own can do so.
pub fn record(tensor: &rs::Tensor, stream: Stream) -> PyResult<()> {
    // SAFETY: whoever names a stream keeps it alive.
    match unsafe { tensor.record_stream(stream) } {
        Err(error) if error.status == TENPORT_UNSUPPORTED && tensor.context().is_some() => Ok(()),
        outcome => outcome.map_err(raise),
    }
}

/// The stream that `__dlpack__` is asked for, by the array API's numbers. `None` if the consumer does the ordering.
pub fn asked_for(device_type: DLDeviceType, stream: Option<isize>) -> PyResult<Option<Stream>> {
    match stream {
        Some(-1) => Ok(None),
        Some(asked) if device_type == kDLCPU => {
            Err(PyBufferError::new_err(format!("stream is {asked}; it must be None for host memory")))
        }
        Some(asked @ ..0) => Err(PyBufferError::new_err(format!("stream is {asked}; it must be a stream, None or -1"))),
        // CUDA's own handles for its two default streams are 1 and 2, as in the array API.
        _ => Ok(Some(ptr::with_exposed_provenance_mut(stream.unwrap_or(0) as usize))),
    }
}
