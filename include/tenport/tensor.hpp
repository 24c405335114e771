// Tensors: creation, getters, typed data, views, conversion, DLPack and comparison.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_TENSOR_HPP
#define TENPORT_TENSOR_HPP

#include "desc.hpp"
#include "event.hpp"

TENPORT_BEGIN_NAMESPACE

/// What an imported tensor must be like.
using ImportOptions = Sized<tenport_import_options_t>;
/// The limits of Tensor::assert_close.
using CloseOptions = Sized<tenport_close_options_t>;
/// How two tensors differ.
using Comparison = Sized<tenport_comparison_t>;
/// The range of a tensor's values, and how many are not finite.
using Statistics = Sized<tenport_statistics_t>;

/// Which pairs of values match in Tensor::compare.
struct CompareOptions : Sized<tenport_compare_options_t> {
  /// From the absolute and the relative tolerance.
  CompareOptions(double absolute = 0, double relative = 0) {
    atol = absolute;
    rtol = relative;
  }
};

/// One buffer of elements, on the host or on a device.
class Tensor : public Handle<Tensor, tenport_tensor_t, tenport_tensor_retain, tenport_tensor_release> {
 public:
  static Result<Tensor> create(const Desc &desc, const void *bytes, size_t size) {
    return detail::make<Tensor>(tenport_tensor_create, &desc, bytes, size);
  }
  /// A row-major copy of `values`, which has exactly the shape's number of elements.
  template <class T>
  static Result<Tensor> from_values(Dims shape, Span<const T> values) {
    Desc desc(dtype_of<T>, shape);
    Status status = desc.complete();
    if (status.ok()) status = detail::check_count("values", values.size(), static_cast<size_t>(desc.element_count));
    if (!status.ok()) return status.error();
    return create(desc, values.data(), values.size_bytes());
  }
  static Result<Tensor> zeros(const Desc &desc) { return detail::make<Tensor>(tenport_tensor_create_zeros, &desc); }
  /// A tensor over memory that the caller keeps alive, without a copy.
  static Result<Tensor> wrap(const Desc &desc, void *bytes, size_t size) {
    return detail::make<Tensor>(tenport_tensor_wrap, &desc, bytes, size, nullptr, nullptr);
  }
  /// Over memory that `owner`, such as a shared_ptr, keeps alive. The tensor takes `owner`; a failure destroys it.
  template <class Owner>
  static Result<Tensor> wrap(const Desc &desc, void *bytes, size_t size, Owner owner) {
    return detail::make_owning<Tensor>(std::move(owner), tenport_tensor_wrap, &desc, bytes, size);
  }
  static Result<Tensor> from_dlpack(DLManagedTensorVersioned *managed, const ImportOptions &options = {}) {
    return detail::make<Tensor>(tenport_dlpack_import, managed, &options);
  }
  static Result<Tensor> from_dlpack(DLManagedTensor *managed, const ImportOptions &options = {}) {
    return detail::make<Tensor>(tenport_dlpack_import_legacy, managed, &options);
  }

  Result<Desc> describe() const { return detail::call<Desc>(tenport_tensor_describe, get()); }
  void *raw_data() const { return tenport_tensor_data(get()); }
  /// The stream on which another library's device memory is ready.
  void *stream() const { return tenport_tensor_stream(get()); }
  size_t byte_size() const { return tenport_tensor_byte_size(get()); }
  DType dtype() const { return tenport_tensor_dtype(get()); }
  DType logical_dtype() const { return tenport_tensor_logical_dtype(get()); }
  size_t element_size() const { return tenport_tensor_element_size(get()); }
  size_t element_bits() const { return tenport_tensor_element_bits(get()); }
  size_t element_count() const { return static_cast<size_t>(tenport_tensor_element_count(get())); }
  size_t rank() const { return static_cast<size_t>(tenport_tensor_rank(get())); }
  /// The logical extents.
  Dims shape() const { return Dims(tenport_tensor_shape(get()), rank()); }
  /// The strides in elements. They are empty for a tiled or blocked tensor.
  Dims strides() const {
    const int64_t *first = tenport_tensor_strides(get());
    return Dims(first, first ? rank() : 0);
  }
  /// The extents with any padding.
  Dims padded_shape() const {
    return Dims(tenport_tensor_padded_shape(get()), static_cast<size_t>(tenport_tensor_padded_rank(get())));
  }
  tenport_layout_t layout() const { return tenport_tensor_layout(get()); }
  tenport_device_t device() const { return tenport_tensor_device(get()); }
  Event ready() const { return Event::share(tenport_tensor_ready(get())); }
  void *buffer() const { return tenport_tensor_buffer(get()); }
  /// A device tensor's buffer, as soon as it exists. A negative timeout waits for ever.
  Result<void *> wait_buffer(std::chrono::nanoseconds timeout = std::chrono::nanoseconds(-1)) const {
    return detail::call<void *>(tenport_tensor_wait_buffer, get(), static_cast<int64_t>(timeout.count()));
  }
  bool is_read_only() const { return tenport_tensor_is_read_only(get()); }
  bool is_lazy() const { return tenport_tensor_is_lazy(get()); }
  bool is_contiguous() const { return tenport_tensor_is_contiguous(get()); }
  /// The dimensions from the fastest-varying to the slowest, as in XLA, if the strides permute a dense layout.
  std::optional<std::vector<int32_t>> minor_to_major() const { return order(tenport_tensor_minor_to_major); }
  std::optional<std::vector<int32_t>> dim_order() const { return order(tenport_tensor_dim_order); }

  /// The elements in place, once they are ready. They must be row-major host memory of T's dtype, and writable
  /// unless T is const.
  template <class T>
  Result<Span<T>> data() const {
    const DType wanted = dtype_of<std::remove_const_t<T>>;
    if (dtype() != wanted) {
      return Error(TENPORT_INVALID_ARGUMENT, "the tensor holds " + dtype().name() + ", not " + wanted.name());
    }
    if (!std::is_const_v<T> && is_read_only())
      return Error(TENPORT_READ_ONLY, "the tensor is read-only; ask for const");
    const bool on_host = device().device_type == TENPORT_DEVICE_CPU && !tenport_tensor_context(get());
    if (on_host) {
      if (Status status = ready().wait(); !status.ok()) return status.error();
    }
    if (!on_host || is_lazy() || !is_contiguous() || element_size() != sizeof(T) ||
        reinterpret_cast<uintptr_t>(raw_data()) % alignof(T) != 0) {
      return Error(TENPORT_COPY_REQUIRED, "the tensor is not aligned, row-major host memory; use read or to_vector");
    }
    if (!raw_data() && element_count() > 0) {
      return Error(TENPORT_OUT_OF_MEMORY, "a limit keeps the tensor's file from being mapped writable; use read");
    }
    return Span<T>(static_cast<T *>(raw_data()), element_count());
  }
  Status read(DType as, void *buffer, size_t size) const {
    return Status(tenport_tensor_read(get(), as, buffer, size));
  }
  /// Writes the logical values row-major into `values`, cast to T.
  template <class T>
  Status read(Span<T> values) const {
    return read(dtype_of<T>, values.data(), values.size_bytes());
  }
  /// The logical values in row-major order, cast to T.
  template <class T>
  Result<std::vector<T>> to_vector() const {
    std::vector<T> values(element_count());
    if (Status status = read<T>(values); !status.ok()) return status.error();
    return values;
  }

  Result<Tensor> permute(Span<const int32_t> dims) const {
    return detail::make<Tensor>(tenport_tensor_permute, get(), dims.data(), detail::rank_of(dims.size()));
  }
  Result<Tensor> slice(int32_t dim, int64_t start, int64_t count, int64_t step = 1) const {
    return detail::make<Tensor>(tenport_tensor_slice, get(), dim, start, count, step);
  }
  Result<Tensor> reshape(Dims to) const {
    return detail::make<Tensor>(tenport_tensor_reshape, get(), to.data(), detail::rank_of(to.size()));
  }
  Result<Tensor> broadcast(Dims to) const {
    return detail::make<Tensor>(tenport_tensor_broadcast, get(), to.data(), detail::rank_of(to.size()));
  }
  Result<Tensor> view_lanes(uint16_t lanes) const {
    return detail::make<Tensor>(tenport_tensor_view_lanes, get(), lanes);
  }
  Result<Tensor> view_bytes() const { return detail::make<Tensor>(tenport_tensor_view_bytes, get()); }
  /// A view that is ready on `stream`, which is made to wait for the tensor's own.
  Result<Tensor> view_on_stream(void *stream) const {
    return detail::make<Tensor>(tenport_tensor_view_on_stream, get(), stream);
  }
  /// Makes later uses of the tensor wait for the work that is queued on `stream`.
  Status record_stream(void *stream) const { return Status(tenport_tensor_record_stream(get(), stream)); }

  Result<Tensor> convert(const ConvertOptions &options = {}) const {
    return detail::make<Tensor>(tenport_tensor_convert, get(), &options);
  }
  Result<Tensor> convert_lazy(const ConvertOptions &options = {}) const {
    return detail::make<Tensor>(tenport_tensor_convert_lazy, get(), &options);
  }
  Status convert_into(const ConvertOptions &options, void *buffer, size_t size) const {
    return Status(tenport_tensor_convert_into(get(), &options, buffer, size));
  }
  Status copy_to(const Tensor &destination, const ConvertOptions &options = {}) const {
    return Status(tenport_tensor_copy_to(get(), &options, destination.get()));
  }

  /// A DLPack tensor that keeps the memory alive. The caller owns it, and calls its deleter once.
  Result<DLManagedTensorVersioned *> to_dlpack(tenport_copy_policy_t copy = TENPORT_COPY_IF_NEEDED) const {
    return detail::call<DLManagedTensorVersioned *>(tenport_dlpack_export, get(), copy);
  }
  Result<DLManagedTensor *> to_dlpack_legacy(tenport_copy_policy_t copy = TENPORT_COPY_IF_NEEDED) const {
    return detail::call<DLManagedTensor *>(tenport_dlpack_export_legacy, get(), copy);
  }

  Result<Comparison> compare(const Tensor &expected, const CompareOptions &options = {}) const {
    return detail::call<Comparison>(tenport_tensor_compare, get(), expected.get(), &options);
  }
  Status assert_close(const Tensor &expected, const CloseOptions &options = {}) const {
    return Status(tenport_tensor_assert_close(get(), expected.get(), &options));
  }
  Result<Statistics> statistics() const { return detail::call<Statistics>(tenport_tensor_statistics, get()); }

 private:
  std::optional<std::vector<int32_t>> order(bool (*write)(const tenport_tensor_t *, int32_t *)) const {
    int32_t dims[TENPORT_MAX_RANK];
    if (!write(get(), dims)) return std::nullopt;
    return std::vector<int32_t>(dims, dims + rank());
  }
};

TENPORT_END_NAMESPACE

#endif
