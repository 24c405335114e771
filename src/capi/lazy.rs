use super::boundary::{Growable, array, get, index, object, per_dim, produce, produce_two, read_options};
use super::convert::tenport_convert_options_t;
use super::dtype::tenport_dtype_t;
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::error::{Result, ensure};
use crate::tensor::{Tensor, TensorRef};
use crate::{convert, lazy, ttnn};

/// The rest of `(value - zero_point) * scale + offset`. A tensor that is NULL is left out of the formula.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_scale_options_t {
    pub struct_size: usize,
    /// What is subtracted before scaling.
    pub zero_point: *const tenport_tensor_t,
    /// What is added after scaling.
    pub offset: *const tenport_tensor_t,
    /// The extents, in the last `block_rank` dimensions, of the values that share a scale. The last block of a
    /// dimension may be short. Default: 1 in every dimension.
    pub block: *const i64,
    /// The entries of `block`.
    pub block_rank: i32,
    /// What the values round through: float32, which is the default, or a narrower float.
    pub dtype: tenport_dtype_t,
    /// Nonzero divides by the scale.
    pub divide: u64,
}

// SAFETY: numbers and pointers only, without padding.
unsafe impl Growable for tenport_scale_options_t {}

/// The options of tenport_tensor_quantize.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_quantize_options_t {
    pub struct_size: usize,
    /// The caller's own scales, which must be positive: a vector with one for each channel, or if `dim` is -1 one
    /// for the whole tensor. Default: the largest magnitude over 127, but at least FLT_EPSILON.
    pub scale: *const tenport_tensor_t,
}

// SAFETY: numbers and pointers only, without padding.
unsafe impl Growable for tenport_quantize_options_t {}

pub(super) unsafe fn optional(tensor: *const tenport_tensor_t) -> Option<TensorRef> {
    object(tensor, "tensor").ok().map(|tensor| tensor.to_ref())
}

unsafe fn listed(tensors: *const *mut tenport_tensor_t, count: usize) -> Result<Vec<TensorRef>> {
    let tensors = array(tensors, count, "tensors")?.iter();
    tensors.map(|&tensor| Ok(object(tensor, "an entry of tensors")?.to_ref())).collect()
}

/// Whether the tensor is a lazy value: a read-only host tensor without memory, whose values are computed from other
/// tensors each time that they are read. It keeps those alive, and sees later writes to them.
///
/// Every call that reads a tensor takes one, and its permutations, slices, reshapes and broadcasts are lazy too.
/// tenport_tensor_data gives NULL, an export makes a copy, and whatever needs its bytes gives TENPORT_COPY_REQUIRED.
/// A tensor that is on a device, or is being filled, is waited for and downloaded when a lazy value is made from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_is_lazy(tensor: *const tenport_tensor_t) -> bool {
    get(tensor, Tensor::is_lazy)
}

/// The lazy value `(tensor - zero_point) * scale + offset`. The operands and each step are rounded to float32,
/// and the result to the options' dtype, as torch does.
///
/// In each dimension the scale, the zero point and the offset have an entry for each block, or one for all.
/// Leading dimensions may be missing. All may be lazy, and of any real dtype and layout. `scale` may be NULL.
///
/// Errors: TENPORT_UNSUPPORTED (a dtype that is no real number).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_scale(
    tensor: *const tenport_tensor_t,
    scale: *const tenport_tensor_t,
    options: *const tenport_scale_options_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let options = read_options(options)?;
        let affine = lazy::Affine {
            scale: optional(scale),
            zero_point: optional(options.zero_point),
            offset: optional(options.offset),
            divide: options.divide != 0,
            block: Some(per_dim(options.block, options.block_rank, "block")?.into()),
            dtype: options.dtype.optional()?,
        };
        lazy::scaled(&*object(tensor, "tensor")?, &affine)
    })
}

/// Symmetric codes of `dtype`, which must be int8, as a lazy value, and their float32 scales: a vector with one for each
/// entry of `dim`, or a scalar if `dim` is -1. A code is the float32 value times the reciprocal of its scale, rounded
/// to nearest with ties to even and clamped, as in torch's quantize_per_channel and quantize_per_tensor.
///
/// The tensor is read now, for the scales and to refuse a NaN or an infinity. Later writes to it change the codes,
/// but not the scales.
///
/// Errors: TENPORT_UNSUPPORTED (another dtype, or a tensor of no real numbers).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_quantize(
    tensor: *const tenport_tensor_t,
    dtype: tenport_dtype_t,
    dim: i32,
    options: *const tenport_quantize_options_t,
    out_codes: *mut *mut tenport_tensor_t,
    out_scale: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce_two([(out_codes, "out_codes"), (out_scale, "out_scale")], || {
        ensure!(dim >= -1, InvalidArgument, "dim is {dim}; it must be a dimension, or -1 for one scale");
        let (scale, dim) = (optional(read_options(options)?.scale), usize::try_from(dim).ok());
        lazy::quantize(&*object(tensor, "tensor")?, dtype.checked()?, dim, scale.as_ref())
    })
}

/// A lazy value that joins tensors of one logical dtype, in any layouts, along their dimension `dim`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_concat(
    tensors: *const *mut tenport_tensor_t,
    count: usize,
    dim: i32,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || lazy::concat(&listed(tensors, count)?, index(dim, "dim")?))
}

/// A lazy value that joins tensors of one logical dtype and shape along a new dimension `dim`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_stack(
    tensors: *const *mut tenport_tensor_t,
    count: usize,
    dim: i32,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || lazy::stack(&listed(tensors, count)?, index(dim, "dim")?))
}

/// What tenport_tensor_convert would give, as a lazy value. Saving it converts a few MiB at a time, and reports a
/// value that does not fit. Any other reader makes the whole result first, and it has no views.
///
/// Errors: TENPORT_UNSUPPORTED (no such cast).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_convert_lazy(
    tensor: *const tenport_tensor_t,
    options: *const tenport_convert_options_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || convert::Plan::postpone(&*object(tensor, "tensor")?, &read_options(options)?.checked()?))
}

/// The arguments of ttnn.from_torch that decide how it rounds.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_ttnn_rounding_options_t {
    pub struct_size: usize,
    /// What the padding of tiles is to hold.
    pub pad_value: f64,
    /// Nonzero if the memory config is sharded.
    pub is_sharded: u64,
}

// SAFETY: numbers only, without padding.
unsafe impl Growable for tenport_ttnn_rounding_options_t {}

/// The values that from_torch of ttnn 0.81.1 converts to `dtype`, so that converting them gives its bytes. It packs block floats
/// through bfloat16 from float16, float64, int16 and 64-bit integers, and from every source if the memory config is
/// sharded. Integers of 32 bits or more reach bfloat16 through float32.
///
/// The result is a lazy value, or the tensor itself. `out_pad_value` may be NULL, and gets the pad value as ttnn rounds it.
///
/// Errors: TENPORT_UNSUPPORTED (a dtype that is no real number), TENPORT_OUT_OF_RANGE (the pad value).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_round_as_ttnn(
    tensor: *const tenport_tensor_t,
    dtype: tenport_dtype_t,
    options: *const tenport_ttnn_rounding_options_t,
    out: *mut *mut tenport_tensor_t,
    out_pad_value: *mut f64,
) -> tenport_status_t {
    produce(out, || {
        let (tensor, options) = (object(tensor, "tensor")?, read_options(options)?);
        let (values, rounded) =
            ttnn::rounding::round(&tensor, dtype.checked()?, options.is_sharded != 0, options.pad_value)?;
        if !out_pad_value.is_null() {
            out_pad_value.write(rounded);
        }
        Ok(values)
    })
}
