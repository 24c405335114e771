// Calling a runtime's entry point.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_FUNCTION_HPP
#define TENPORT_FUNCTION_HPP

#include "tensor.hpp"

TENPORT_BEGIN_NAMESPACE

/// Calls a runtime's entry point, and gives its `output_count` results.
inline Result<std::vector<Tensor>> call_function(tenport_function_t function, void *user_data,
                                                 Span<const Tensor> inputs, size_t output_count) {
  if (!function) return Error(TENPORT_INVALID_ARGUMENT, "function is null");
  std::vector<tenport_tensor_t *> raw(output_count);
  std::vector<Tensor> outputs(output_count);
  const auto code = function(user_data, detail::raw_handles(inputs).data(), inputs.size(), raw.data(), output_count);
  std::transform(raw.begin(), raw.end(), outputs.begin(), Tensor::adopt);
  if (code != TENPORT_OK) return Status(code).error();
  return outputs;
}

TENPORT_END_NAMESPACE

#endif
