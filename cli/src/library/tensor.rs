use super::{DType, check, produce};
use anyhow::Result;
use tenport_sys::*;

/// Owns a reference.
pub struct Tensor(pub(super) *mut tenport_tensor_t);

impl Drop for Tensor {
    fn drop(&mut self) {
        // SAFETY: the reference is this value's own.
        unsafe { tenport_tensor_release(self.0) }
    }
}

impl Tensor {
    /// # Safety
    /// `handle` is a live tensor, or NULL.
    pub unsafe fn share(handle: *const tenport_tensor_t) -> Option<Self> {
        // SAFETY: promised by the caller.
        (!handle.is_null()).then(|| Self(unsafe { tenport_tensor_retain(handle) }))
    }

    pub fn describe(&self) -> Result<tenport_desc_t> {
        let mut desc = tenport_desc_t::default();
        // SAFETY: the handle is live, and the description has its size set.
        check(unsafe { tenport_tensor_describe(self.0, &mut desc) }).map(|()| desc)
    }

    pub fn dtype(&self) -> DType {
        // SAFETY: the handle is live.
        DType(unsafe { tenport_tensor_dtype(self.0) })
    }

    pub fn slice(&self, dim: usize, start: i64, count: i64) -> Result<Self> {
        // SAFETY: the handle is live.
        produce(|out| unsafe { tenport_tensor_slice(self.0, dim as i32, start, count, 1, out) }).map(Self)
    }

    /// Replaces `values` with the tensor's, in row-major order. Any bits must be a valid `T`.
    pub fn read<T: Copy + Default>(&self, dtype: tenport_dtype_t, values: &mut Vec<T>) -> Result<()> {
        // SAFETY: the handle is live, and the library writes no more than the buffer's size.
        check(unsafe {
            values.resize(tenport_tensor_element_count(self.0) as usize, T::default());
            tenport_tensor_read(self.0, dtype, values.as_mut_ptr().cast(), size_of_val(&values[..]))
        })
    }
}
