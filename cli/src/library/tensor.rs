use super::{DType, check, produce, text};
use anyhow::Result;
use std::ptr;
use tenport_sys::*;

/// Owns a reference.
pub struct Tensor(pub(super) *mut tenport_tensor_t);

// SAFETY: the library's objects may be used from any thread.
unsafe impl Sync for Tensor {}

impl Drop for Tensor {
    fn drop(&mut self) {
        // SAFETY: the reference is this value's own.
        unsafe { tenport_tensor_release(self.0) }
    }
}

impl Clone for Tensor {
    fn clone(&self) -> Self {
        // SAFETY: the handle is live.
        Self(unsafe { tenport_tensor_retain(self.0) })
    }
}

impl Tensor {
    /// # Safety
    /// `handle` is a live tensor, or NULL.
    pub unsafe fn share(handle: *const tenport_tensor_t) -> Option<Self> {
        // SAFETY: promised by the caller.
        (!handle.is_null()).then(|| Self(unsafe { tenport_tensor_retain(handle) }))
    }

    pub fn copy_of(desc: &tenport_desc_t, bytes: &[u8]) -> Result<Self> {
        // SAFETY: the library reads no more than this many bytes.
        produce(|out| unsafe { tenport_tensor_create(desc, bytes.as_ptr().cast(), bytes.len(), out) }).map(Self)
    }

    /// A float64 vector.
    pub fn of_floats(values: &[f64]) -> Result<Self> {
        let mut desc =
            tenport_desc_t { dtype: TENPORT_FLOAT64, rank: 1, layout: TENPORT_LAYOUT_ROW_MAJOR, ..Default::default() };
        desc.shape[0] = values.len() as i64;
        Self::copy_of(&desc, &values.iter().flat_map(|value| value.to_ne_bytes()).collect::<Vec<_>>())
    }

    pub fn compare(&self, expected: &Self) -> Result<tenport_comparison_t> {
        let mut found = tenport_comparison_t::default();
        // SAFETY: the handles are live, and the result has its size set.
        check(unsafe { tenport_tensor_compare(self.0, expected.0, ptr::null(), &mut found) }).map(|()| found)
    }

    /// What is wrong, if any value is further off than the dtypes explain.
    pub fn difference_beyond_rounding(&self, expected: &Self) -> Result<Option<String>> {
        let options = tenport_close_options_t { equal_nan: 1, ..Default::default() };
        // SAFETY: the handles are live, and the options have their size set.
        match unsafe { tenport_tensor_assert_close(self.0, expected.0, &options) } {
            TENPORT_MISMATCH => Ok(check(TENPORT_MISMATCH).err().map(|error| error.to_string())),
            status => check(status).map(|()| None),
        }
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

    pub fn is_lazy(&self) -> bool {
        // SAFETY: the handle is live.
        unsafe { tenport_tensor_is_lazy(self.0) }
    }

    /// As a uint8 vector.
    pub fn stored_bytes(&self) -> Result<Self> {
        // SAFETY: the handle is live.
        produce(|out| unsafe { tenport_tensor_view_bytes(self.0, out) }).map(Self)
    }

    pub fn slice(&self, dim: usize, start: i64, count: i64) -> Result<Self> {
        // SAFETY: the handle is live.
        produce(|out| unsafe { tenport_tensor_slice(self.0, dim as i32, start, count, 1, out) }).map(Self)
    }

    /// With the last two dimensions swapped, if it has two.
    pub fn transposed(&self) -> Result<Self> {
        let rank = self.describe()?.rank;
        let mut order: Vec<i32> = (0..rank).collect();
        order.last_chunk_mut::<2>().into_iter().for_each(|last| last.reverse());
        // SAFETY: the handle is live, and the order has this many entries.
        produce(|out| unsafe { tenport_tensor_permute(self.0, order.as_ptr(), rank, out) }).map(Self)
    }

    /// Lazily.
    pub fn rounded(&self, dtype: DType) -> Result<Self> {
        let options = tenport_scale_options_t { dtype: dtype.0, ..Default::default() };
        // SAFETY: the handle is live, the scale is optional, and the options have their size set.
        produce(|out| unsafe { tenport_tensor_scale(self.0, ptr::null(), &options, out) }).map(Self)
    }

    pub fn cast(&self, dtype: DType) -> Result<Self> {
        let options = tenport_convert_options_t { dtype: dtype.0, ..Default::default() };
        // SAFETY: the handle is live, and the options have their size set.
        produce(|out| unsafe { tenport_tensor_convert(self.0, &options, out) }).map(Self)
    }

    pub fn convert_lazily(&self, options: &tenport_convert_options_t) -> Result<Self> {
        // SAFETY: the handle is live, and the options have their size set.
        produce(|out| unsafe { tenport_tensor_convert_lazy(self.0, options, out) }).map(Self)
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

/// Of a blocked layout.
pub fn layout_tag(desc: &tenport_desc_t) -> Result<String> {
    let mut tag = [0; TENPORT_MAX_TAG_SIZE];
    // SAFETY: the buffer has this size, and holds a C string if the call succeeds.
    unsafe {
        check(tenport_desc_print_layout(desc, ptr::null(), tag.as_mut_ptr(), tag.len())).map(|()| text(tag.as_ptr()))
    }
}
