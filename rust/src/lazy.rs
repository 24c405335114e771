//! Tensors without memory, whose values are computed each time that they are read.

use crate::call::{Argument, rank};
use crate::{ConvertOptions, DType, Result, Tensor};
use std::ptr;
use tenport_sys::*;

/// The operands of `(value - zero_point) * scale + offset`, as in `tenport_scale_options_t`.
#[derive(Default)]
pub struct Scaling {
    pub scale: Option<Tensor>,
    pub zero_point: Option<Tensor>,
    pub offset: Option<Tensor>,
    pub block: Vec<i64>,
    pub dtype: DType,
    pub divide: bool,
}

/// As `tenport_batch_norm_t`. The mean and the variance must be given.
#[derive(Default)]
pub struct BatchNorm {
    pub mean: Option<Tensor>,
    pub variance: Option<Tensor>,
    pub scale: Option<Tensor>,
    pub shift: Option<Tensor>,
    pub epsilon: f64,
    pub dim: i32,
    pub dtype: DType,
    pub groups: i64,
}

impl Tensor {
    methods! {
        pub fn is_lazy() -> bool = get tenport_tensor_is_lazy();
        /// What [`Self::convert`] would give. Saving it converts a few MiB at a time.
        pub fn convert_lazy(options: &ConvertOptions) -> Result<Self> = make tenport_tensor_convert_lazy(options);
        /// The weight that weight normalisation keeps as this direction and a magnitude. A `dim` of -1 means none.
        pub fn fold_weight_norm(magnitude: &Self, dim: i32, dtype: DType) -> Result<Self> =
            make tenport_tensor_fold_weight_norm(magnitude, dim, dtype);
    }

    pub fn concat(tensors: &[Self], dim: i32) -> Result<Self> {
        make!(tenport_tensor_concat(tensors, tensors.len(), dim))
    }

    pub fn stack(tensors: &[Self], dim: i32) -> Result<Self> {
        make!(tenport_tensor_stack(tensors, tensors.len(), dim))
    }

    pub fn scale(&self, scaling: &Scaling) -> Result<Self> {
        let options = tenport_scale_options_t {
            zero_point: scaling.zero_point.as_ref().to_c(),
            offset: scaling.offset.as_ref().to_c(),
            block: scaling.block.as_ptr(),
            block_rank: rank(&scaling.block),
            dtype: scaling.dtype.0,
            divide: scaling.divide.into(),
            ..Default::default()
        };
        make!(tenport_tensor_scale(self, scaling.scale.as_ref(), &raw const options))
    }

    /// Lazy codes and their scales: one for each entry of `dim`, or one for all if that is -1. `scale` gives the caller's own.
    pub fn quantize(&self, dtype: DType, dim: i32, scale: Option<&Self>) -> Result<(Self, Self)> {
        let options = tenport_quantize_options_t { scale: scale.to_c(), ..Default::default() };
        make_two!(tenport_tensor_quantize(self, dtype, dim, &raw const options))
    }

    /// The weight and the bias of one layer that does the work of this weight's layer and the norm after it.
    pub fn fold_batch_norm(&self, bias: Option<&Self>, norm: &BatchNorm) -> Result<(Self, Self)> {
        let fields = tenport_batch_norm_t {
            mean: norm.mean.as_ref().to_c(),
            variance: norm.variance.as_ref().to_c(),
            scale: norm.scale.as_ref().to_c(),
            shift: norm.shift.as_ref().to_c(),
            dim: norm.dim,
            dtype: norm.dtype.0,
            groups: norm.groups,
            ..Default::default()
        };
        make_two!(tenport_tensor_fold_batch_norm(self, bias, &raw const fields, norm.epsilon))
    }
}

impl Tensor {
    /// The values that `ttnn.from_torch` converts to `dtype`, and the pad value as it rounds that.
    pub fn round_as_ttnn(&self, dtype: DType, is_sharded: bool, pad_value: f64) -> Result<(Self, f64)> {
        let struct_size = size_of::<tenport_ttnn_rounding_options_t>();
        let options = tenport_ttnn_rounding_options_t { struct_size, pad_value, is_sharded: is_sharded.into() };
        let (mut values, mut rounded) = (ptr::null_mut(), 0.0);
        // SAFETY: the handle is live, and a success gives a new one.
        unsafe {
            crate::check(tenport_tensor_round_as_ttnn(self.as_ptr(), dtype.0, &options, &mut values, &mut rounded))?;
            Ok((Self::from_raw(values), rounded))
        }
    }
}
