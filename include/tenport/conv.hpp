// Preparing convolution weights and biases.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_CONV_HPP
#define TENPORT_CONV_HPP

#include "mesh.hpp"

TENPORT_BEGIN_NAMESPACE

/// Side data beside a weight. It borrows its fields and vectors, and the options borrow it.
struct Packing : Sized<tenport_packing_t> {
  /// XNNPACK's nr, kr and sr, or a depthwise kernel's channel tile.
  explicit Packing(int64_t outputs = 0, int64_t inputs = 0, int64_t rotation = 0) {
    panel_outputs = outputs;
    panel_inputs = inputs;
    panel_rotation = rotation;
  }
};

/// How a convolution weight is prepared.
struct ConvOptions : Sized<tenport_conv_options_t> {
  /// For a result with this dtype and layout.
  ConvOptions(tenport_dtype_t to_dtype = TENPORT_DTYPE_DEFAULT,
              tenport_weight_layout_t to_layout = TENPORT_WEIGHT_MATRIX) {
    dtype = to_dtype;
    layout = to_layout;
  }
  /// For a blocked layout, such as "gOIhw8i8o".
  ConvOptions(tenport_dtype_t to_dtype, const std::string &tag) : ConvOptions(to_dtype, TENPORT_WEIGHT_BLOCKED) {
    tag.copy(layout_tag, sizeof layout_tag);
  }
};

inline Result<int64_t> pick_target_groups(const Desc &weight, int64_t groups, const ConvOptions &options = {}) {
  return detail::call<int64_t>(tenport_conv_pick_target_groups, &weight, groups, &options);
}

inline Result<Desc> describe_conv_weights(const Desc &weight, int64_t groups, const ConvOptions &options = {}) {
  return detail::call<Desc>(tenport_conv_describe_weights, &weight, groups, &options);
}

inline Result<Tensor> prepare_conv_weights(const Tensor &weight, int64_t groups, const ConvOptions &options = {}) {
  return detail::make<Tensor>(tenport_conv_prepare_weights, weight.get(), groups, &options);
}

inline Result<MeshTensor> prepare_conv_weights(const MeshTensor &weight, int64_t groups,
                                               const ConvOptions &options = {}) {
  return detail::make<MeshTensor>(tenport_conv_prepare_mesh_weights, weight.get(), groups, &options);
}

inline Status prepare_conv_weights_into(const Tensor &weight, int64_t groups, const ConvOptions &options, void *buffer,
                                        size_t size) {
  return Status(tenport_conv_prepare_weights_into(weight.get(), groups, &options, buffer, size));
}

inline Result<Desc> describe_conv_bias(const Desc &bias, const ConvOptions &options = {}) {
  return detail::call<Desc>(tenport_conv_describe_bias, &bias, &options);
}

inline Result<Tensor> prepare_conv_bias(const Tensor &bias, const ConvOptions &options = {}) {
  return detail::make<Tensor>(tenport_conv_prepare_bias, bias.get(), &options);
}

inline Result<MeshTensor> prepare_conv_bias(const MeshTensor &bias, const ConvOptions &options = {}) {
  return detail::make<MeshTensor>(tenport_conv_prepare_mesh_bias, bias.get(), &options);
}

inline Status prepare_conv_bias_into(const Tensor &bias, const ConvOptions &options, void *buffer, size_t size) {
  return Status(tenport_conv_prepare_bias_into(bias.get(), &options, buffer, size));
}

TENPORT_END_NAMESPACE

#endif
