//! One reference to a library tensor. members.rs has what Python sees of it.

use crate::errors::check_status;
use crate::interpreter::release_object;
use crate::wait::wait_for_tensor;
use pyo3::prelude::*;
use std::ffi::c_void;
use std::ptr;
use tenport_sys::*;

/// A `DLTensor` in plain host memory.
#[inline]
pub fn on_host(data: *mut c_void, dtype: DLDataType, ndim: i32, shape: *mut i64, strides: *mut i64) -> DLTensor {
    let device = DLDevice { device_type: kDLCPU, device_id: 0 };
    DLTensor { data, device, ndim, dtype, shape, strides, byte_offset: 0 }
}

/// Plain or pinned host memory.
pub fn is_host(device_type: DLDeviceType) -> bool {
    matches!(device_type, kDLCPU | kDLCUDAHost | kDLROCMHost | kDLTPUHost)
}

/// One buffer of elements, strided or tiled, on the host or on a device.
///
/// Make one with `from_dlpack`, `from_raw` or `zeros`.
#[pyclass(frozen, subclass, sequence, weakref, module = "tenport")]
pub struct Tensor {
    handle: usize,
    /// The stream on which device memory is ready. 0 is the default stream.
    #[pyo3(get, name = "_stream")]
    pub stream: usize,
}

impl Tensor {
    /// # Safety
    /// `handle` is a reference that the caller owns.
    pub unsafe fn new(handle: *mut tenport_tensor_t, stream: usize) -> Self {
        Self { handle: handle as usize, stream }
    }

    /// A tensor that C code made on this thread's current stream.
    ///
    /// # Safety
    /// As for [`Self::new`].
    pub unsafe fn on_current_stream(handle: *mut tenport_tensor_t) -> Self {
        Self::new(handle, tenport_env_stream(tenport_tensor_device(handle)) as usize)
    }

    /// # Safety
    /// `make` is a C call that gives a new reference through its argument.
    #[inline]
    pub unsafe fn produce(
        py: Python,
        stream: usize,
        make: impl FnOnce(&mut *mut tenport_tensor_t) -> tenport_status_t,
    ) -> PyResult<Self> {
        let mut handle = ptr::null_mut();
        check_status(py, make(&mut handle))?;
        Ok(Self::new(handle, stream))
    }

    /// # Safety
    /// As tenport_dlpack_borrow.
    #[inline]
    pub unsafe fn borrow(
        py: Python,
        plain: *const DLTensor,
        flags: u64,
        owner: *mut c_void,
        release: unsafe extern "C" fn(*mut c_void),
    ) -> PyResult<Self> {
        Self::produce(py, 0, |out| tenport_dlpack_borrow(plain, flags, owner, Some(release), out))
    }

    /// # Safety
    /// `plain` tells the truth about memory that `owner` keeps alive.
    #[inline]
    pub unsafe fn over_object(plain: *const DLTensor, flags: u64, owner: Bound<PyAny>) -> PyResult<Self> {
        let tensor = Self::borrow(owner.py(), plain, flags, owner.as_ptr().cast(), release_object)?;
        std::mem::forget(owner);
        Ok(tensor)
    }

    pub fn handle(&self) -> *mut tenport_tensor_t {
        self.handle as *mut _
    }

    /// Calls one of the library's getters.
    #[inline]
    pub fn get<T>(&self, getter: unsafe extern "C" fn(*const tenport_tensor_t) -> T) -> T {
        // SAFETY: the handle is live, and a getter only reads it.
        unsafe { getter(self.handle()) }
    }

    pub fn retained(&self) -> Self {
        Self { handle: self.get(tenport_tensor_retain) as usize, stream: self.stream }
    }

    /// The DLPack type and id of its device.
    #[inline]
    pub fn location(&self) -> (DLDeviceType, i32) {
        let device = self.get(tenport_tensor_device);
        (device.device_type, device.device_id)
    }

    pub fn has_context(&self) -> bool {
        !self.get(tenport_tensor_context).is_null()
    }

    /// Whether the data is in plain host memory now, so that no call on it will wait.
    pub fn is_at_hand(&self) -> bool {
        if self.location() != (kDLCPU, 0) || self.get(tenport_tensor_is_lazy) {
            return false;
        }
        if self.has_context() {
            return !self.get(tenport_tensor_data).is_null();
        }
        // Asking for the address would count as handing out a file's memory.
        // SAFETY: the tensor lends its event.
        unsafe { tenport_event_is_complete(self.get(tenport_tensor_ready)) }
    }

    /// Makes a call that goes through the elements once. Other threads may run meanwhile, unless letting them would
    /// take as long as the call.
    #[inline]
    pub fn work(&self, py: Python, call: impl FnOnce() -> tenport_status_t + Send) -> tenport_status_t {
        if self.get(tenport_tensor_element_count) <= 1 << 14 && self.is_at_hand() && !self.has_context() {
            call()
        } else {
            py.detach(call)
        }
    }

    pub fn wait(&self, py: Python) -> PyResult<()> {
        // SAFETY: the handle is live.
        unsafe { wait_for_tensor(py, self.handle()) }
    }

    pub fn extents(&self) -> &[i64] {
        self.per_dim(tenport_tensor_shape, tenport_tensor_rank).unwrap_or_default()
    }

    /// The shape, the strides or the padded shape, with its rank. `None` for the strides of tiles.
    pub fn per_dim(
        &self,
        values: unsafe extern "C" fn(*const tenport_tensor_t) -> *const i64,
        rank: unsafe extern "C" fn(*const tenport_tensor_t) -> i32,
    ) -> Option<&[i64]> {
        let values = self.get(values);
        // SAFETY: the library lends `rank` entries for as long as the tensor lives.
        (!values.is_null()).then(|| unsafe { std::slice::from_raw_parts(values, self.get(rank) as usize) })
    }
}

impl Drop for Tensor {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `self` owns this reference.
        unsafe { tenport_tensor_release(self.handle()) }
    }
}
