use super::boundary::{guard_without_casts, index, object, per_dim, produce, produce_without_casts};
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::error::Result;
use crate::tensor::Stream;
use crate::{cuda, lazy};
use std::ffi::c_void;

/// A view whose dimension i is the tensor's dimension `order[i]`. Like every view, it shares the tensor's
/// memory, keeps it alive, and is read-only if the tensor is.
///
/// Errors: TENPORT_COPY_REQUIRED (a tiled tensor).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_permute(
    tensor: *const tenport_tensor_t,
    order: *const i32,
    rank: i32,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let order = per_dim(order, rank, "order")?.iter().map(|&dim| index(dim, "an entry of order"));
        object(tensor, "tensor")?.permute(&order.collect::<Result<Vec<_>>>()?)
    })
}

/// A view of `count` entries of dimension `dim`: `start`, `start + step` and so on. `step` may be negative.
/// One that cuts the blocks of a ggml dtype in host memory is a lazy value of float32.
///
/// Errors: TENPORT_COPY_REQUIRED (a tiled tensor, unless the slice is one run of whole matrices).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_slice(
    tensor: *const tenport_tensor_t,
    dim: i32,
    start: i64,
    count: i64,
    step: i64,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || lazy::slice(&*object(tensor, "tensor")?, index(dim, "dim")?, start, count, step))
}

/// A view with another shape and the same row-major order of elements. One extent may be -1, for "the rest".
/// One that cuts the blocks of a ggml dtype in host memory is a lazy value of float32.
///
/// Errors: TENPORT_COPY_REQUIRED (strides that cannot express the shape; a tiled tensor, unless only leading 1s come
/// or go, or the last two extents stay and no padding lies between the matrices).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_reshape(
    tensor: *const tenport_tensor_t,
    shape: *const i64,
    rank: i32,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || lazy::reshape(&*object(tensor, "tensor")?, per_dim(shape, rank, "shape")?))
}

/// A read-only view that repeats size-1 and missing leading dimensions, as NumPy's broadcast_to.
///
/// Errors: TENPORT_COPY_REQUIRED (a tiled tensor).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_broadcast(
    tensor: *const tenport_tensor_t,
    shape: *const i64,
    rank: i32,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || object(tensor, "tensor")?.broadcast(per_dim(shape, rank, "shape")?))
}

/// A view of the same bits whose elements have `lanes` lanes. The last dimension grows or shrinks to match, so
/// with 1, float4_e2m1fn_x2 [4, 8] is float4_e2m1fn [4, 16], which can be cast. With 2 it is the other way round.
///
/// Errors: TENPORT_COPY_REQUIRED (tiles, padded sub-byte elements, or a last dimension that is not contiguous).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_view_lanes(
    tensor: *const tenport_tensor_t,
    lanes: u16,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || object(tensor, "tensor")?.lanes_view(lanes))
}

/// A uint8 view of the stored bytes of any layout, from the lowest address to the highest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_view_bytes(
    tensor: *const tenport_tensor_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || object(tensor, "tensor")?.bytes_view())
}

/// A view that is ready on `stream`, which is made to wait for the work that is queued on the tensor's own. The host does
/// not wait. The view no longer needs the old stream. A host tensor is returned as it is, and so is a
/// context's, for which you wait with tenport_tensor_ready.
///
/// Errors: TENPORT_UNSUPPORTED (another stream of a device that is not CUDA's, or no driver), TENPORT_DEVICE_ERROR.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_view_on_stream(
    tensor: *const tenport_tensor_t,
    stream: *mut c_void,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce_without_casts(out, || cuda::view_on(&*object(tensor, "tensor")?, Stream::new(stream)))
}

/// Says that the work which is queued on `stream` uses the tensor, such as a kernel that writes an export. The tensor's own
/// stream is made to wait for it, and so are later transfers and exports of a CUDA context's tensor. The host does not wait.
///
/// Errors: TENPORT_UNSUPPORTED (a device or a context that is not CUDA's, or no driver), TENPORT_DEVICE_ERROR.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_record_stream(
    tensor: *const tenport_tensor_t,
    stream: *mut c_void,
) -> tenport_status_t {
    guard_without_casts(|| cuda::record_stream(&*object(tensor, "tensor")?, Stream::new(stream)))
}
