// From a layer to the options that give its weight and bias as ttnn expects them.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_CONV_PLAN_HPP
#define TENPORT_CONV_PLAN_HPP

#include <array>

#include "conv.hpp"

TENPORT_BEGIN_NAMESPACE

/// A 2-D convolution.
using ConvLayer = Sized<tenport_conv_layer_t>;
/// How ttnn will run a layer.
using ConvConfig = Sized<tenport_conv_config_t>;

/// All that a plan needs of the chip.
struct Chip : Sized<tenport_chip_t> {
  /// An idle chip of a known kind, such as TENPORT_CHIP_WORMHOLE.
  Chip(tenport_chip_arch_t of_arch) { arch = of_arch; }
};

/// How to prepare a weight or a bias as ttnn does.
struct ConvPlan {
  /// For prepare_conv_weights or prepare_conv_bias.
  ConvOptions options;
  /// ttnn's logical shape for the result.
  std::array<int64_t, 4> shape;
};

namespace detail {

template <class Function>
Result<ConvPlan> plan_conv(Function function, const ConvLayer &layer, const ConvConfig &config, const Chip &chip) {
  auto fill = [&](ConvPlan *plan) { return function(&layer, &config, &chip, &plan->options, plan->shape.data()); };
  return call<ConvPlan>(fill);
}

}  // namespace detail

inline Result<ConvPlan> plan_conv_weights(const ConvLayer &layer, const ConvConfig &config, const Chip &chip) {
  return detail::plan_conv(tenport_conv_plan_weights, layer, config, chip);
}

inline Result<ConvPlan> plan_conv_bias(const ConvLayer &layer, const ConvConfig &config, const Chip &chip) {
  return detail::plan_conv(tenport_conv_plan_bias, layer, config, chip);
}

TENPORT_END_NAMESPACE

#endif
