//! Lazy values. Making one may download an operand, so none is made under the GIL.

use crate::values::Count;
use crate::wait::interruptible;
use pyo3::prelude::*;
use tenport_rs::{BatchNorm, ConvertOptions, DType, MeshTensor, Scaling, Tensor};

options!(Scaling: scale, zero_point, offset, block, dtype, divide);
options!(BatchNorm: mean, variance, scale, shift, dim, dtype, groups as Count);

functions! { |py|
    fn scale(values: Tensor, scaling: Scaling) = py.detach(|| values.scale(&scaling));
    fn quantize(values: Tensor, dtype: DType, dim: i32, scale: Option<Tensor>) =
        interruptible(py, || values.quantize(dtype, dim, scale.as_ref()));
    fn concat(tensors: Vec<Tensor>, dim: i32) = py.detach(|| Tensor::concat(&tensors, dim));
    fn stack(tensors: Vec<Tensor>, dim: i32) = py.detach(|| Tensor::stack(&tensors, dim));
    fn convert_lazy(x: Tensor, options: ConvertOptions) = py.detach(|| x.convert_lazy(&options));
    fn convert_shards_lazy(x: MeshTensor, options: ConvertOptions) = py.detach(|| x.convert_lazy(&options));
    fn fold_batch_norm(weight: Tensor, bias: Option<Tensor>, norm: BatchNorm, eps: f64) =
        py.detach(|| weight.fold_batch_norm(bias.as_ref(), &BatchNorm { epsilon: eps, ..norm }));
    fn fold_weight_norm(direction: Tensor, magnitude: Tensor, dim: i32, dtype: Option<DType>) =
        interruptible(py, || direction.fold_weight_norm(&magnitude, dim, dtype.unwrap_or_default()));
    fn round_as_ttnn(x: Tensor, dtype: DType, is_sharded: bool, pad_value: f64) =
        py.detach(|| x.round_as_ttnn(dtype, is_sharded, pad_value));
}
