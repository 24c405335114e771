use super::boundary::{
    Handle, get, guard_without_casts, object, produce_without_casts, read_struct, release, retain, write_struct,
};
use super::desc::{layout_of, tenport_desc_t, tenport_device_t, tenport_layout_t};
use super::dtype::tenport_dtype_t;
use super::status::{tenport_destructor_t, tenport_status_t};
use crate::convert;
use crate::error::{Result, ensure};
use crate::tensor::{Owner, Tensor, TensorRef, UserData, check_buffer_size};
use std::ffi::c_void;
use std::ptr;

/// One buffer of elements, on the host or on a device.
pub struct tenport_tensor_t;

impl Handle for tenport_tensor_t {
    type Ref = TensorRef;
}

unsafe fn wrap(
    desc: *const tenport_desc_t,
    data: *const c_void,
    size: usize,
    owner: impl FnOnce() -> Owner,
) -> Result<TensorRef> {
    let given = read_struct(desc, "desc")?;
    let (desc, memory) = (given.checked()?, given.memory(data.cast_mut().cast())?);
    let (start, len) = desc.byte_range((memory.bit_offset % 8) as u8);
    let skipped = usize::try_from(memory.bit_offset / 8).unwrap_or(usize::MAX).saturating_add_signed(start);
    check_buffer_size(if len == 0 { 0 } else { len.saturating_add(skipped) }, size)?;
    Tensor::wrap(desc, memory, owner)
}

/// A new, writable host tensor that owns a copy of `data`, which `desc` describes as for tenport_tensor_wrap.
/// Tiles are copied as they are; strided data becomes row-major. ggml's blocks are decoded to float32 unless they lie
/// along the last dimension.
///
/// Errors: TENPORT_BUFFER_TOO_SMALL, TENPORT_OUT_OF_MEMORY, TENPORT_UNSUPPORTED (device memory other than CUDA's).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_create(
    desc: *const tenport_desc_t,
    data: *const c_void,
    size: usize,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce_without_casts(out, || convert::duplicate(&wrap(desc, data, size, || Owner::Borrowed)?))
}

/// A new, writable host tensor whose every stored bit is zero.
///
/// Errors: TENPORT_OUT_OF_MEMORY, TENPORT_UNSUPPORTED (`desc` names a device).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_create_zeros(
    desc: *const tenport_desc_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce_without_casts(out, || {
        let given = read_struct(desc, "desc")?;
        let device = given.device.checked()?;
        ensure!(device.is_host(), Unsupported, "desc names {device}; zeros are made on the host");
        Tensor::zeros(given.checked()?)
    })
}

/// A tensor over the caller's memory, in any layout, without a copy.
///
/// Element [0, ..., 0] is `bit_offset` past `data`, as a rule 0, and negative strides reach below it. `size` must
/// cover that offset and the stored bytes, from the lowest address to the highest.
///
/// On success the tensor owns `user_data`: `destructor` runs
/// when the last handle, view and export is gone, and the memory must stay valid until then. To wrap another
/// tensor's memory, pass a retained reference to it as `user_data` and tenport_tensor_release, cast, as `destructor`.
/// A change to its file is then still noticed, and its stream is kept. Other device memory is ready on tenport_env_stream.
///
/// Errors: TENPORT_BUFFER_TOO_SMALL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_wrap(
    desc: *const tenport_desc_t,
    data: *mut c_void,
    size: usize,
    user_data: *mut c_void,
    destructor: tenport_destructor_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce_without_casts(out, || {
        let is_tensor = destructor.is_some_and(|given| given as usize == tenport_tensor_release as *const () as usize);
        let owning = is_tensor.then(|| object(user_data.cast::<tenport_tensor_t>(), "user_data").ok()).flatten();
        let theirs = owning.as_ref().filter(|owning| owning.on_device().is_none()).map(|owning| owning.memory());
        let wrapped = wrap(desc, data, size, || {
            let foreign = UserData::new(user_data, destructor);
            match owning {
                Some(tensor) if tensor.extent().is_some() => Owner::Base(tensor.base().to_ref()),
                _ => Owner::Foreign(foreign),
            }
        })?;
        let own = wrapped.memory();
        let stream = theirs.filter(|theirs| theirs.device == own.device && theirs.stream != own.stream);
        Ok(stream.map_or(wrapped.clone(), |theirs| wrapped.with_stream(theirs.stream)))
    })
}

/// Adds a reference, which the caller releases, and returns `tensor`. NULL gives NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_retain(tensor: *const tenport_tensor_t) -> *mut tenport_tensor_t {
    retain(tensor)
}

/// Drops a reference. NULL is fine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_release(tensor: *mut tenport_tensor_t) {
    release(tensor)
}

/// The whole description in one call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_describe(
    tensor: *const tenport_tensor_t,
    out: *mut tenport_desc_t,
) -> tenport_status_t {
    guard_without_casts(|| {
        let tensor = object(tensor, "tensor")?;
        let mut desc = tenport_desc_t::new(tensor.desc(), tensor.memory());
        let logical = tensor.logical().element.dtype();
        if logical != tensor.desc().dtype() {
            desc.logical_dtype = logical.into();
        }
        write_struct(out, "out", &desc)
    })
}

/// The address of element [0, ..., 0], or of the first tile, on the tensor's device. See also
/// `tenport_desc_t.bit_offset`. For the values whatever the layout, call tenport_tensor_read.
///
/// NULL until tenport_tensor_ready succeeds, for a lazy value, and for a buffer whose backend does not share its memory.
/// Also for a writable tensor of a file, if a limit such as `ulimit -d` refuses it memory; an export gives the reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_data(tensor: *const tenport_tensor_t) -> *mut c_void {
    get(tensor, |tensor| tensor.lend().ok().and(tensor.located()).map(|memory| memory.data.cast()).unwrap_or_default())
}

/// The stored bytes, from the lowest address to the highest, with padding, exponents and gaps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_byte_size(tensor: *const tenport_tensor_t) -> usize {
    get(tensor, Tensor::byte_size)
}

/// The dtype of the stored elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_dtype(tensor: *const tenport_tensor_t) -> tenport_dtype_t {
    get(tensor, |tensor| tensor.desc().dtype().into())
}

/// The dtype that tenport_tensor_read gives by default. It is the stored one, except that block floats and ggml's types are
/// float32, and that a device tensor keeps the dtype it had before its context's layout policy changed it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_logical_dtype(tensor: *const tenport_tensor_t) -> tenport_dtype_t {
    get(tensor, |tensor| tensor.logical_dtype().into())
}

/// The bytes of one element. 0 for packed sub-byte dtypes and encoded blocks, whose elements have no address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_element_size(tensor: *const tenport_tensor_t) -> usize {
    get(tensor, |tensor| {
        let element = tensor.desc().element();
        if element.is_packed() || element.dtype().is_encoded() { 0 } else { element.stored_bits() / 8 }
    })
}

/// The bits that one element takes in storage, not counting the scales of an encoded block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_element_bits(tensor: *const tenport_tensor_t) -> usize {
    get(tensor, |tensor| tensor.desc().element().stored_bits())
}

/// The number of logical elements, without padding.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_element_count(tensor: *const tenport_tensor_t) -> i64 {
    get(tensor, |tensor| tensor.desc().count() as i64)
}

/// The number of logical dimensions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_rank(tensor: *const tenport_tensor_t) -> i32 {
    get(tensor, |tensor| tensor.desc().rank() as i32)
}

/// The logical extents: tenport_tensor_rank entries, borrowed from the tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_shape(tensor: *const tenport_tensor_t) -> *const i64 {
    get(tensor, |tensor| tensor.desc().shape().as_ptr())
}

/// The strides in elements: tenport_tensor_rank entries, borrowed from the tensor.
/// NULL for a tiled or blocked tensor, whose bytes no strides can index.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_strides(tensor: *const tenport_tensor_t) -> *const i64 {
    get(tensor, |tensor| tensor.desc().strides().map_or(ptr::null(), <[i64]>::as_ptr))
}

/// The rank of the padded shape: the tensor's own, but at least 2 for tiles.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_padded_rank(tensor: *const tenport_tensor_t) -> i32 {
    get(tensor, |tensor| tensor.desc().padded_shape().len() as i32)
}

/// The extents with any padding: tenport_tensor_padded_rank entries, borrowed from the tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_padded_shape(tensor: *const tenport_tensor_t) -> *const i64 {
    get(tensor, |tensor| tensor.desc().padded_shape().as_ptr())
}

/// Row-major, strided, tiled or blocked. The tile's shape, or the blocks, are in the description.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_layout(tensor: *const tenport_tensor_t) -> tenport_layout_t {
    get(tensor, |tensor| layout_of(tensor.desc()))
}

/// Where the tensor's memory is. A context's devices may be CPUs too: see tenport_tensor_context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_device(tensor: *const tenport_tensor_t) -> tenport_device_t {
    get(tensor, |tensor| tensor.device().into())
}

/// The stream on which another library's device memory is ready, such as a cudaStream_t. Views keep it. NULL is the
/// default stream. It is also NULL for host memory and for a context's tensor, which tenport_tensor_ready covers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_stream(tensor: *const tenport_tensor_t) -> *mut c_void {
    get(tensor, |tensor| tensor.memory().stream.handle())
}

/// Whether the data must not be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_is_read_only(tensor: *const tenport_tensor_t) -> bool {
    get(tensor, |tensor| tensor.memory().read_only)
}

/// Whether the layout is TENPORT_LAYOUT_ROW_MAJOR. The strides of size-1 dimensions do not matter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_is_contiguous(tensor: *const tenport_tensor_t) -> bool {
    get(tensor, |tensor| tensor.desc().is_contiguous())
}

unsafe fn write_order(tensor: *const tenport_tensor_t, out: *mut i32, place: fn(usize, usize) -> usize) -> bool {
    get(tensor, |tensor| {
        let (rank, order) = (tensor.desc().rank(), tensor.desc().minor_to_major().filter(|_| !out.is_null()));
        order.map(|order| order.enumerate().for_each(|(i, dim)| out.add(place(i, rank)).write(dim as i32))).is_some()
    })
}

/// If the strides permute a dense layout, writes the dimensions from the fastest-varying to the slowest, as
/// XLA's minor_to_major, and returns true. A row-major matrix gives {1, 0}. `out` holds tenport_tensor_rank entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_minor_to_major(tensor: *const tenport_tensor_t, out: *mut i32) -> bool {
    write_order(tensor, out, |i, _| i)
}

/// The reverse of tenport_tensor_minor_to_major, as torch's dim_order. A row-major matrix gives {0, 1}.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_dim_order(tensor: *const tenport_tensor_t, out: *mut i32) -> bool {
    write_order(tensor, out, |i, rank| rank - 1 - i)
}
