// Conversions and weight preparations that are planned once, and run on any memory.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_PROGRAM_HPP
#define TENPORT_PROGRAM_HPP

#include "conv.hpp"

TENPORT_BEGIN_NAMESPACE

/// A conversion or a weight preparation that has been planned for one description.
class Program : public Handle<Program, tenport_program_t, tenport_program_retain, tenport_program_release> {
 public:
  static Result<Program> convert(const Desc &source, const ConvertOptions &options = {}) {
    return detail::make<Program>(tenport_program_compile_convert, &source, &options);
  }
  static Result<Program> conv_weights(const Desc &weight, int64_t groups, const ConvOptions &options = {}) {
    return detail::make<Program>(tenport_program_compile_conv_weights, &weight, groups, &options);
  }

  Result<Desc> describe() const { return detail::call<Desc>(tenport_program_describe, get()); }
  const char *explain() const { return tenport_program_explain(get()); }

  Status run(const void *source, size_t source_size, void *buffer, size_t size) const {
    return Status(tenport_program_run(get(), source, source_size, buffer, size));
  }
  Result<Tensor> run(const Tensor &source, void *buffer = nullptr, size_t size = 0) const {
    return detail::make<Tensor>(tenport_program_run_tensor, get(), source.get(), buffer, size);
  }
};

TENPORT_END_NAMESPACE

#endif
