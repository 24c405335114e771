//! One reference to a library tensor. members.rs has what Python sees of it.

use crate::errors::{check_status, raise};
use crate::interpreter::release_object;
use crate::streams::{Stream, is_cuda, on_stream};
use crate::wait::{interruptible, wait_for_tensor};
use pyo3::prelude::*;
use std::ffi::c_void;
use std::ops::Deref;
use std::ptr;
use tenport_rs::{self as rs, sys::*};

/// A `DLTensor` in plain host memory.
#[inline]
pub fn on_host(data: *mut c_void, dtype: DLDataType, ndim: i32, shape: *mut i64, strides: *mut i64) -> DLTensor {
    let device = DLDevice { device_type: kDLCPU, device_id: 0 };
    DLTensor { data, device, ndim, dtype, shape, strides, byte_offset: 0 }
}

#[inline]
pub fn device_of(plain: &DLTensor) -> tenport_device_t {
    tenport_device_t { device_type: plain.device.device_type, device_id: plain.device.device_id }
}

/// Plain or pinned host memory.
pub fn is_host(device_type: DLDeviceType) -> bool {
    matches!(device_type, kDLCPU | kDLCUDAHost | kDLROCMHost | kDLTPUHost)
}

/// One buffer of elements, strided or tiled, on the host or on a device.
///
/// Make one with `from_dlpack`, `from_raw` or `zeros`.
#[pyclass(frozen, subclass, sequence, weakref, module = "tenport")]
#[derive(Clone)]
pub struct Tensor {
    pub inner: rs::Tensor,
}

to_python!(|tensor: Tensor, py| Ok(Bound::new(py, tensor)?.into_any()));
to_python!(|inner: rs::Tensor, py| Ok(Bound::new(py, Tensor { inner })?.into_any()));

impl Deref for Tensor {
    type Target = rs::Tensor;

    #[inline]
    fn deref(&self) -> &rs::Tensor {
        &self.inner
    }
}

impl Tensor {
    #[inline]
    pub fn made(made: rs::Result<rs::Tensor>) -> PyResult<Self> {
        Ok(Self { inner: made.map_err(raise)? })
    }

    /// # Safety
    /// As tenport_dlpack_borrow. Device memory is ready on `stream`.
    #[inline]
    pub unsafe fn borrow(
        plain: *const DLTensor,
        flags: u64,
        stream: Stream,
        owner: *mut c_void,
        release: unsafe extern "C" fn(*mut c_void),
    ) -> PyResult<Self> {
        let mut handle = ptr::null_mut();
        let borrow = || tenport_dlpack_borrow(plain, flags, owner, Some(release), &mut handle);
        check_status(on_stream(device_of(&*plain), stream, borrow))?;
        Ok(Self { inner: rs::Tensor::from_raw(handle) })
    }

    /// # Safety
    /// `plain` tells the truth about memory that `owner` keeps alive.
    #[inline]
    pub unsafe fn over_object(plain: *const DLTensor, flags: u64, owner: Bound<PyAny>) -> PyResult<Self> {
        let tensor = Self::borrow(plain, flags, ptr::null_mut(), owner.as_ptr().cast(), release_object)?;
        std::mem::forget(owner);
        Ok(tensor)
    }

    /// The DLPack type and id of its device.
    #[inline]
    pub fn location(&self) -> (DLDeviceType, i32) {
        let device = self.device();
        (device.device_type, device.device_id)
    }

    #[inline]
    pub fn has_context(&self) -> bool {
        // SAFETY: the handle is live. Taking a reference would cost more than the question.
        !unsafe { tenport_tensor_context(self.as_ptr()) }.is_null()
    }

    /// Whether the data is in plain host memory now, so that no call on it will wait.
    pub fn is_at_hand(&self) -> bool {
        let is_stored_here = self.location() == (kDLCPU, 0) && !self.is_lazy();
        // Asking a file's tensor for its address would count as handing out its memory.
        is_stored_here && if self.has_context() { !self.data().is_null() } else { self.is_ready() }
    }

    /// Makes a call that goes through the elements once. Other threads may run meanwhile and Ctrl-C is heard, unless
    /// the call is so short that it would notice the cost.
    #[inline]
    pub fn work<T: Send>(&self, py: Python, call: impl FnOnce() -> rs::Result<T> + Send) -> rs::Result<T> {
        match self.element_count() {
            count if count <= 1 << 14 && self.is_at_hand() && !self.has_context() => call(),
            // Its stream may be busy for long.
            _ if is_cuda(self.location().0) => interruptible(py, call),
            count if count <= 1 << 16 && self.byte_size() <= 1 << 16 => py.detach(call),
            count if count <= 1 << 21 => py.detach(|| crate::openmp::executor().during(call))?,
            _ => interruptible(py, call),
        }
    }

    pub fn wait(&self, py: Python) -> PyResult<()> {
        wait_for_tensor(py, self)
    }
}
