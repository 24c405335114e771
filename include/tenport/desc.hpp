// Dtypes and descriptions: everything about a tensor but its data.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_DESC_HPP
#define TENPORT_DESC_HPP

#include "handle.hpp"

#include <complex>
#include <vector>

TENPORT_BEGIN_NAMESPACE

/// An element type. It can be compared, and passed to any C call.
struct DType : tenport_dtype_t {
  /// From a C dtype, such as TENPORT_FLOAT32.
  constexpr DType(tenport_dtype_t dtype = TENPORT_DTYPE_DEFAULT) : tenport_dtype_t(dtype) {}

  static Result<DType> parse(const std::string &name) { return detail::call<DType>(tenport_dtype_parse, name.c_str()); }

  /// The name, such as "float32", or "no dtype" if it is not valid.
  std::string name() const {
    char text[TENPORT_DTYPE_NAME_SIZE];
    return tenport_dtype_name(*this, text, sizeof text) == TENPORT_OK ? text : "no dtype";
  }

  friend constexpr bool operator==(DType a, DType b) {
    return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
  }
  friend constexpr bool operator!=(DType a, DType b) { return !(a == b); }
};

/// The dtype of a C++ type. Specialise it for your own, such as a bfloat16 class.
template <class T>
inline constexpr DType dtype_of = [] {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "specialise tenport::dtype_of for this type");
  constexpr uint8_t code = std::is_same_v<T, bool>       ? TENPORT_CODE_BOOL
                           : std::is_floating_point_v<T> ? TENPORT_CODE_FLOAT
                           : std::is_signed_v<T>         ? TENPORT_CODE_INT
                                                         : TENPORT_CODE_UINT;
  return DType(TENPORT_DTYPE(code, sizeof(T) * 8, 1));
}();
/// complex64.
template <>
inline constexpr DType dtype_of<std::complex<float>> = TENPORT_COMPLEX64;
/// complex128.
template <>
inline constexpr DType dtype_of<std::complex<double>> = TENPORT_COMPLEX128;

/// The dtype and layout of a result, and how values are rounded on the way.
struct ConvertOptions : Sized<tenport_convert_options_t> {
  /// For a result with this dtype and layout.
  ConvertOptions(tenport_dtype_t to_dtype = TENPORT_DTYPE_DEFAULT,
                 tenport_layout_t to_layout = TENPORT_LAYOUT_DEFAULT) {
    dtype = to_dtype;
    layout = to_layout;
  }
  /// For a blocked layout, such as "nChw16c".
  ConvertOptions(tenport_dtype_t to_dtype, const std::string &tag) : ConvertOptions(to_dtype, TENPORT_LAYOUT_BLOCKED) {
    tag.copy(layout_tag, sizeof layout_tag);
  }
};

/// Everything about a tensor but its data.
struct Desc : Sized<tenport_desc_t> {
  /// From a description that a C call filled.
  using Sized::Sized;
  Desc() = default;
  /// A host tensor of this dtype and shape. `complete` fills in the rest.
  Desc(tenport_dtype_t of_dtype, Dims extents, tenport_layout_t of_layout = TENPORT_LAYOUT_DEFAULT) {
    dtype = of_dtype;
    layout = of_layout;
    rank = detail::rank_of(extents.size());
    std::copy_n(extents.begin(), std::min<size_t>(extents.size(), TENPORT_MAX_RANK), shape);
  }

  /// The first `rank` entries of `shape`.
  Dims dims() const { return Dims(shape, static_cast<size_t>(std::clamp<int32_t>(rank, 0, TENPORT_MAX_RANK))); }
  Status complete() { return Status(tenport_desc_complete(this)); }
  Status parse_layout(const std::string &tag) { return Status(tenport_desc_parse_layout(this, tag.c_str())); }
  /// Gives the description XLA's layout. `tiles` are such as {{8, 128}, {2, 1}}.
  Status set_xla_layout(Dims minor_to_major, const std::vector<std::vector<int64_t>> &tiles = {}) {
    std::vector<int64_t> order(minor_to_major.begin(), minor_to_major.end()), sides;
    std::vector<size_t> ranks;
    for (const auto &tile : tiles) {
      sides.insert(sides.end(), tile.begin(), tile.end());
      ranks.push_back(tile.size());
    }
    // An order of another length than the rank is refused as no permutation.
    if (order.size() != dims().size()) order.assign(dims().size() + 1, -1);
    return Status(tenport_desc_set_xla_layout(this, order.data(), sides.data(), ranks.data(), ranks.size()));
  }
  /// The layout's tag, such as "aBcd16b", in a notation that the C call takes.
  Result<std::string> print_layout(const char *notation = nullptr) const {
    char tag[TENPORT_MAX_TAG_SIZE];
    Status status(tenport_desc_print_layout(this, notation, tag, sizeof tag));
    if (!status.ok()) return status.error();
    return std::string(tag);
  }
  Result<Desc> convert(const ConvertOptions &options) const {
    return detail::call<Desc>(tenport_desc_convert, this, &options);
  }
};

TENPORT_END_NAMESPACE

#endif
