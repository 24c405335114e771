// Lazy values: scaled, quantised, joined and folded tensors, which are computed when they are read.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_LAZY_HPP
#define TENPORT_LAZY_HPP

#include "tensor.hpp"

TENPORT_BEGIN_NAMESPACE

/// The rest of `(value - zero_point) * scale + offset`, as in tenport_scale_options_t.
struct ScaleOptions {
  /// The extents, in the last dimensions, of the values that share a scale.
  std::vector<int64_t> block;
  /// What the values round through. Default: float32.
  tenport_dtype_t dtype = TENPORT_DTYPE_DEFAULT;
  /// What is subtracted before scaling. It may be empty.
  Tensor zero_point;
  /// What is added after scaling. It may be empty.
  Tensor offset;
  /// Divides by the scale.
  bool divide = false;
};

inline Result<Tensor> scaled(const Tensor &values, const Tensor &scale, const ScaleOptions &options = {}) {
  Sized<tenport_scale_options_t> given;
  given.zero_point = options.zero_point.get();
  given.offset = options.offset.get();
  given.block = options.block.data();
  given.block_rank = detail::rank_of(options.block.size());
  given.dtype = options.dtype;
  given.divide = options.divide;
  return detail::make<Tensor>(tenport_tensor_scale, values.get(), scale.get(), &given);
}

/// The result of quantize.
struct Quantized {
  /// The codes, as a lazy value.
  Tensor codes;
  /// Their float32 scales.
  Tensor scale;
};

/// Symmetric int8 codes with a scale for each entry of `dim`, or one for all if that is -1. Without `scale`, the scales
/// are computed.
inline Result<Quantized> quantize(const Tensor &values, tenport_dtype_t dtype, int32_t dim, const Tensor &scale = {}) {
  Sized<tenport_quantize_options_t> given;
  given.scale = scale.get();
  tenport_tensor_t *codes, *used_scale;
  Status status(tenport_tensor_quantize(values.get(), dtype, dim, &given, &codes, &used_scale));
  if (!status.ok()) return status.error();
  return Quantized{Tensor::adopt(codes), Tensor::adopt(used_scale)};
}

inline Result<Tensor> concat(Span<const Tensor> tensors, int32_t dim = 0) {
  return detail::make<Tensor>(tenport_tensor_concat, detail::raw_handles(tensors).data(), tensors.size(), dim);
}

inline Result<Tensor> stack(Span<const Tensor> tensors, int32_t dim = 0) {
  return detail::make<Tensor>(tenport_tensor_stack, detail::raw_handles(tensors).data(), tensors.size(), dim);
}

/// The values that ttnn.from_torch converts to `dtype`. `pad_value` is rounded in place.
inline Result<Tensor> round_as_ttnn(const Tensor &tensor, tenport_dtype_t dtype, bool is_sharded = false,
                                    double *pad_value = nullptr) {
  const tenport_ttnn_rounding_options_t options{sizeof options, pad_value ? *pad_value : 0, is_sharded};
  return detail::make<Tensor>([&](tenport_tensor_t **out) {
    return tenport_tensor_round_as_ttnn(tensor.get(), dtype, &options, out, pad_value);
  });
}

/// A batch norm in inference, as in tenport_batch_norm_t.
struct BatchNorm {
  /// The running mean.
  Tensor mean;
  /// The running variance.
  Tensor variance;
  /// The norm's weight. Default: ones.
  Tensor scale{};
  /// The norm's bias. Default: zeros.
  Tensor shift{};
  /// The weight's dimension of output channels: 1 in a transposed convolution.
  int32_t dim = 0;
  /// The groups of a transposed convolution.
  int64_t groups = 1;
  /// The dtype of both results. Default: the weight's if that is bfloat16 or float16, and otherwise float32.
  tenport_dtype_t dtype = TENPORT_DTYPE_DEFAULT;
};

/// The result of fold_batch_norm.
struct Folded {
  /// The new weight, as a lazy value.
  Tensor weight;
  /// The new bias.
  Tensor bias;
};

/// The weight and the bias of one layer that does the work of a layer and the batch norm after it. `bias` may be empty.
inline Result<Folded> fold_batch_norm(const Tensor &weight, const Tensor &bias, const BatchNorm &norm, double epsilon) {
  Sized<tenport_batch_norm_t> given;
  given.mean = norm.mean.get();
  given.variance = norm.variance.get();
  given.scale = norm.scale.get();
  given.shift = norm.shift.get();
  given.dim = norm.dim;
  given.groups = norm.groups;
  given.dtype = norm.dtype;
  tenport_tensor_t *new_weight, *new_bias;
  Status status(tenport_tensor_fold_batch_norm(weight.get(), bias.get(), &given, epsilon, &new_weight, &new_bias));
  if (!status.ok()) return status.error();
  return Folded{Tensor::adopt(new_weight), Tensor::adopt(new_bias)};
}

inline Result<Tensor> fold_weight_norm(const Tensor &direction, const Tensor &magnitude, int32_t dim,
                                       tenport_dtype_t dtype = TENPORT_DTYPE_DEFAULT) {
  return detail::make<Tensor>(tenport_tensor_fold_weight_norm, direction.get(), magnitude.get(), dim, dtype);
}

TENPORT_END_NAMESPACE

#endif
