use super::boundary::{Growable, index, object, produce, produce_two, read_struct};
use super::dtype::tenport_dtype_t;
use super::lazy::optional;
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::lazy::{self, BatchNorm};

/// A batch norm in inference, `(x - mean) / sqrt(variance + epsilon) * scale + shift`, and the layer before it.
/// Each tensor is a vector with an entry for each output channel.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_batch_norm_t {
    pub struct_size: usize,
    /// The running mean.
    pub mean: *const tenport_tensor_t,
    /// The running variance.
    pub variance: *const tenport_tensor_t,
    /// The norm's weight. Default: ones.
    pub scale: *const tenport_tensor_t,
    /// The norm's bias. Default: zeros.
    pub shift: *const tenport_tensor_t,
    /// The weight's dimension of output channels: 1 in a transposed convolution.
    pub dim: i32,
    /// The dtype of both results. Default: the weight's if that is bfloat16 or float16, and otherwise float32.
    pub dtype: tenport_dtype_t,
    /// The groups of a transposed convolution, in whose weight `dim` lists one group's channels. Default 1.
    pub groups: i64,
}

// SAFETY: numbers and pointers only, without padding.
unsafe impl Growable for tenport_batch_norm_t {}

/// The weight and the bias of one convolution or linear layer that does the work of such a layer and the batch norm
/// after it. The weight is a lazy value. `bias` may be NULL. The arithmetic is float32, in torch's order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_fold_batch_norm(
    weight: *const tenport_tensor_t,
    bias: *const tenport_tensor_t,
    norm: *const tenport_batch_norm_t,
    epsilon: f64,
    out_weight: *mut *mut tenport_tensor_t,
    out_bias: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce_two([(out_weight, "out_weight"), (out_bias, "out_bias")], || {
        let given = read_struct(norm, "norm")?;
        let norm = BatchNorm {
            mean: object(given.mean, "norm->mean")?.to_ref(),
            variance: object(given.variance, "norm->variance")?.to_ref(),
            scale: optional(given.scale),
            shift: optional(given.shift),
            epsilon,
        };
        let channels = (index(given.dim, "dim")?, if given.groups == 0 { 1 } else { given.groups });
        norm.fold((&*object(weight, "weight")?, optional(bias).as_ref()), channels, given.dtype.optional()?)
    })
}

/// The weight that weight normalisation keeps as a direction (torch's weight_v) and a magnitude (weight_g), as a lazy
/// value. The direction is read now for its norm, which is over all dimensions but `dim`, or over all if that is -1.
/// The default `dtype` is as in tenport_batch_norm_t.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_fold_weight_norm(
    direction: *const tenport_tensor_t,
    magnitude: *const tenport_tensor_t,
    dim: i32,
    dtype: tenport_dtype_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let (direction, magnitude) = (object(direction, "direction")?, object(magnitude, "magnitude")?);
        let dim = (dim != -1).then(|| index(dim, "dim")).transpose()?;
        lazy::fold_weight_norm(&direction, &magnitude, dim, dtype.optional()?)
    })
}
