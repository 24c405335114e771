use crate::call::{hand_over, lent, rank};
use crate::{ConvertOptions, DType, Desc, Error, Result, Scalar};
use std::ffi::c_void;
use tenport_sys::*;

handle! {
    /// One buffer of elements, on the host or on a device.
    Tensor, tenport_tensor_t, tenport_tensor_retain, tenport_tensor_release
}

argument!(|tensors: &[Tensor]| -> *const *mut tenport_tensor_t { tensors.as_ptr().cast() });
argument!(|tensors: &[Option<Tensor>]| -> *const *mut tenport_tensor_t { tensors.as_ptr().cast() });

impl Tensor {
    pub fn zeros(desc: &Desc) -> Result<Self> {
        make!(tenport_tensor_create_zeros(desc))
    }

    /// A copy of row-major values.
    pub fn from_slice<T: Scalar>(shape: &[i64], values: &[T]) -> Result<Self> {
        Self::from_stored(&Desc::new(T::DTYPE, shape), values)
    }

    /// A copy of the bytes of `stored`, which `desc` describes.
    pub fn from_stored<T: Scalar>(desc: &Desc, stored: &[T]) -> Result<Self> {
        if desc.strides.iter().chain(&desc.outer_strides).any(|&stride| stride < 0 && stride != TENPORT_NO_STRIDE) {
            return Err(Error::invalid("a negative stride would reach below the data; reverse a view instead"));
        }
        make!(tenport_tensor_create(desc, stored.as_ptr().cast::<c_void>(), size_of_val(stored)))
    }

    /// A tensor over the caller's memory, without a copy. `owner` is dropped when the last view and export is gone.
    ///
    /// # Safety
    /// `owner` keeps alive the memory that `desc`, `data` and `size` describe, and nothing writes it during a call.
    pub unsafe fn wrap(desc: &Desc, data: *mut c_void, size: usize, owner: impl Send + 'static) -> Result<Self> {
        hand_over(owner, |owner, destructor| make!(tenport_tensor_wrap(desc, data, size, owner, destructor)))
    }

    /// A view that is ready on `stream`, which is made to wait for the tensor's own.
    ///
    /// # Safety
    /// Both streams are alive, and `stream` stays so while the view is used.
    pub unsafe fn view_on_stream(&self, stream: *mut c_void) -> Result<Self> {
        make!(tenport_tensor_view_on_stream(self, stream))
    }

    /// Makes later uses of the tensor wait for the work that is queued on `stream`.
    ///
    /// # Safety
    /// `stream` and the tensor's own are alive.
    pub unsafe fn record_stream(&self, stream: *mut c_void) -> Result<()> {
        call!(tenport_tensor_record_stream(self, stream))
    }

    methods! {
        pub fn describe() -> Result<Desc> = make tenport_tensor_describe();
        pub fn dtype() -> DType = get tenport_tensor_dtype();
        /// What reads give by default: float32 for block floats, and what was uploaded for a device tensor.
        pub fn logical_dtype() -> DType = get tenport_tensor_logical_dtype();
        pub fn rank() -> usize = get tenport_tensor_rank();
        pub fn element_count() -> i64 = get tenport_tensor_element_count();
        /// 0 for packed sub-byte dtypes and block floats.
        pub fn element_size() -> usize = get tenport_tensor_element_size();
        /// With padding, exponents and gaps.
        pub fn byte_size() -> usize = get tenport_tensor_byte_size();
        pub fn layout() -> tenport_layout_t = get tenport_tensor_layout();
        pub fn device() -> tenport_device_t = get tenport_tensor_device();
        /// NULL for a lazy value, and while a transfer is filling the tensor.
        pub fn data() -> *mut c_void = get tenport_tensor_data();
        /// The stream on which another library's device memory is ready. NULL is the default stream.
        pub fn stream() -> *mut c_void = get tenport_tensor_stream();
        pub fn is_read_only() -> bool = get tenport_tensor_is_read_only();
        pub fn is_contiguous() -> bool = get tenport_tensor_is_contiguous();

        /// A view whose dimension i is this tensor's dimension `order[i]`.
        pub fn permute(order: &[i32]) -> Result<Self> = make tenport_tensor_permute(order, rank(order));
        /// A view of `count` entries of a dimension: `start`, `start + step` and so on.
        pub fn slice(dim: i32, start: i64, count: i64, step: i64) -> Result<Self> =
            make tenport_tensor_slice(dim, start, count, step);
        /// A view with another shape. One extent may be -1.
        pub fn reshape(shape: &[i64]) -> Result<Self> = make tenport_tensor_reshape(shape, rank(shape));
        pub fn broadcast(shape: &[i64]) -> Result<Self> = make tenport_tensor_broadcast(shape, rank(shape));
        pub fn view_lanes(lanes: u16) -> Result<Self> = make tenport_tensor_view_lanes(lanes);
        /// A uint8 view of the stored bytes.
        pub fn view_bytes() -> Result<Self> = make tenport_tensor_view_bytes();

        /// A copy in another dtype and layout, made in one pass.
        pub fn convert(options: &ConvertOptions) -> Result<Self> = make tenport_tensor_convert(options);
        /// Writes the bytes of [`Self::convert`]'s result.
        pub fn convert_into(options: &ConvertOptions, buffer: &mut [u8]) -> Result<()> =
            call tenport_tensor_convert_into(options, buffer.as_mut_ptr().cast::<c_void>(), buffer.len());
    }

    /// [`Self::convert`] with only a dtype: row-major, or tiled for a block float.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        self.convert(&ConvertOptions { dtype: dtype.0, ..Default::default() })
    }

    #[inline]
    pub fn shape(&self) -> &[i64] {
        // SAFETY: the tensor lends an entry for each dimension.
        unsafe { lent(tenport_tensor_shape(self.as_ptr()), self.rank()) }
    }

    /// In elements. `None` for tiles and blocks.
    #[inline]
    pub fn strides(&self) -> Option<&[i64]> {
        let strides: *const i64 = get!(tenport_tensor_strides(self));
        // SAFETY: the tensor lends an entry for each dimension.
        (!strides.is_null()).then(|| unsafe { lent(strides, self.rank()) })
    }

    /// The dimensions from the slowest-varying to the fastest. `None` unless the strides are dense.
    pub fn dim_order<'a>(&self, room: &'a mut [i32; TENPORT_MAX_RANK]) -> Option<&'a mut [i32]> {
        let is_dense: bool = get!(tenport_tensor_dim_order(self, room.as_mut_ptr()));
        is_dense.then(|| &mut room[..self.rank()])
    }

    #[inline]
    pub fn padded_shape(&self) -> &[i64] {
        // SAFETY: the tensor lends an entry for each padded dimension.
        unsafe { lent(tenport_tensor_padded_shape(self.as_ptr()), tenport_tensor_padded_rank(self.as_ptr()) as usize) }
    }

    /// Replaces `values` with the tensor's, row-major, from any dtype and layout.
    pub fn read<T: Scalar>(&self, values: &mut Vec<T>) -> Result<()> {
        values.resize(self.element_count() as usize, T::default());
        call!(tenport_tensor_read(self, T::DTYPE, values.as_mut_ptr().cast::<c_void>(), size_of_val(&values[..])))
    }

    pub fn to_vec<T: Scalar>(&self) -> Result<Vec<T>> {
        let mut values = Vec::new();
        self.read(&mut values).map(|()| values)
    }

    /// Writes the values into a host tensor of the same shape, in its dtype and layout.
    ///
    /// # Safety
    /// Nothing else reads or writes the destination's memory meanwhile.
    #[inline]
    pub unsafe fn copy_to(&self, options: &ConvertOptions, destination: &Self) -> Result<()> {
        call!(tenport_tensor_copy_to(self, options, destination))
    }
}
