// Lazy values: scaled, joined and folded tensors, which are computed when they are read.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_LAZY_HPP
#define TENPORT_LAZY_HPP

#include "tensor.hpp"

TENPORT_BEGIN_NAMESPACE

struct ScaleOptions {
  std::vector<int64_t> block;
  tenport_dtype_t dtype = TENPORT_DTYPE_DEFAULT;
  Tensor zero_point, offset;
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

inline Result<Tensor> concat(Span<const Tensor> tensors, int32_t dim = 0) {
  return detail::make<Tensor>(tenport_tensor_concat, detail::raw_handles(tensors).data(), tensors.size(), dim);
}

inline Result<Tensor> stack(Span<const Tensor> tensors, int32_t dim = 0) {
  return detail::make<Tensor>(tenport_tensor_stack, detail::raw_handles(tensors).data(), tensors.size(), dim);
}

TENPORT_END_NAMESPACE

#endif
