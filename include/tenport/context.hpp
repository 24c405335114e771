// Device contexts, and transfers to, from and between their devices.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_CONTEXT_HPP
#define TENPORT_CONTEXT_HPP

#include "backend.hpp"
#include "mesh.hpp"

TENPORT_BEGIN_NAMESPACE

/// One option for a plugin's client.
using PjrtOption = tenport_pjrt_option_t;

/// The devices of the host backend.
struct HostOptions : Sized<tenport_host_options_t> {
  /// A `bytes_each` of 0 sets no limit.
  HostOptions(size_t devices = 1, size_t bytes_each = 0) {
    device_count = devices;
    capacity = bytes_each;
  }
};

/// How a transfer is named and ordered, as in tenport_transfer_options_t.
struct TransferOptions {
  /// The tensor's name for error messages.
  std::string name{};
  /// The transfer starts when all of these are complete.
  std::vector<Event> wait_for{};
  /// A hint: which of the backend's streams to use.
  int32_t stream = 0;
  /// Also waits for the transfers that were started earlier on the device.
  bool after_queued_work = false;
  /// How an upload or a copy is stored. The defaults leave that to the layout policy.
  ConvertOptions format{};
};

namespace detail {

/// The C form of transfer options, good for one call.
class RawTransferOptions {
 public:
  explicit RawTransferOptions(const TransferOptions &options) : events_(raw_handles<Event>(options.wait_for)) {
    raw_.name = options.name.empty() ? nullptr : options.name.c_str();
    raw_.wait_for = events_.data();
    raw_.wait_count = events_.size();
    raw_.stream = options.stream;
    raw_.after_queued_work = options.after_queued_work;
    raw_.format = &options.format;
  }
  const tenport_transfer_options_t *get() const { return &raw_; }

 private:
  std::vector<tenport_event_t *> events_;
  Sized<tenport_transfer_options_t> raw_;
};

/// Calls a C function whose last two arguments receive a new handle and, if it is wanted, an event.
template <class T, class Function, class... Args>
Result<T> make_with_event(Event *event, Function function, Args... args) {
  tenport_event_t *raw = nullptr;
  auto made = make<T>([&](typename T::CType **out) { return function(args..., out, event ? &raw : nullptr); });
  if (event) *event = Event::adopt(raw);
  return made;
}

}  // namespace detail

/// The devices of one backend, and the transfers to and from them.
class Context : public Handle<Context, tenport_context_t, tenport_context_retain, tenport_context_release> {
  using Raw = detail::RawTransferOptions;

 public:
  static Result<Context> host(const HostOptions &options = {}) {
    return detail::make<Context>(tenport_context_create_host, &options);
  }
  /// Every CUDA device, by its ordinal.
  static Result<Context> cuda() { return detail::make<Context>(tenport_context_create_cuda, nullptr); }
  /// A context on a runtime's own backend, a class with the members that the comment of Transfer lists.
  template <class Backend>
  static Result<Context> create(std::shared_ptr<Backend> backend, uint32_t devices = 1, int32_t device_type = 0) {
    if (!backend) return Error(TENPORT_INVALID_ARGUMENT, "backend is null");
    detail::BackendTable<Backend> table;
    table.device_count = devices;
    table.device_type = device_type;
    return detail::make_owning<Context>(std::move(backend), tenport_context_create, &table);
  }
  static Result<Context> pjrt(const std::string &path, Span<const PjrtOption> options = {}) {
    return detail::make<Context>(tenport_context_create_pjrt, path.c_str(), options.data(), options.size());
  }
  /// A context on a PJRT client that `owner` keeps alive, or that the caller does if there is none.
  template <class Owner = std::nullptr_t>
  static Result<Context> wrap_pjrt(const void *api, void *client, Owner owner = {}) {
    return detail::make_owning<Context>(std::move(owner), tenport_context_wrap_pjrt, api, client);
  }
  /// The context whose device holds the tensor. It is empty for a tensor in no context.
  static Context of(const Tensor &tensor) { return share(tenport_tensor_context(tensor.get())); }

  size_t device_count() const { return tenport_context_device_count(get()); }
  tenport_device_t device(size_t index) const { return tenport_context_device(get(), index); }
  const char *device_name(size_t index) const { return tenport_context_device_name(get(), index); }
  const void *pjrt_api() const { return tenport_context_pjrt_api(get()); }
  void *pjrt_client() const { return tenport_context_pjrt_client(get()); }
  Status set_pjrt_dtypes(Span<const DType> dtypes) const {
    const std::vector<tenport_dtype_t> raw(dtypes.begin(), dtypes.end());
    return Status(tenport_context_set_pjrt_dtypes(get(), raw.data(), raw.size()));
  }

  /// Sets how tensors are stored from now on. The policy is called as `policy(const tenport_desc_t &logical,
  /// tenport_convert_options_t &stored)`, and may take the tensor's `const char *name` before those. nullptr stores
  /// tensors as they are.
  template <class Policy>
  Status set_layout_policy(Policy policy) const {
    return detail::hand_over(std::move(policy), [&](void *user_data, tenport_destructor_t destructor) {
      if constexpr (std::is_null_pointer_v<Policy>) {
        return Status(tenport_context_set_layout_policy(get(), nullptr, user_data, destructor));
      } else if constexpr (std::is_invocable_v<Policy &, const tenport_desc_t &, tenport_convert_options_t &>) {
        auto run = [](void *own, const tenport_desc_t *logical, tenport_convert_options_t *stored) {
          return guard([&] { return (*static_cast<Policy *>(own))(*logical, *stored); });
        };
        return Status(tenport_context_set_layout_policy(get(), run, user_data, destructor));
      } else {
        auto run = [](void *own, const char *name, const tenport_desc_t *logical, tenport_convert_options_t *stored) {
          return guard([&] { return (*static_cast<Policy *>(own))(name, *logical, *stored); });
        };
        return Status(tenport_context_set_named_layout_policy(get(), run, user_data, destructor));
      }
    });
  }

  template <class Owner = std::nullptr_t>
  Result<Tensor> wrap_buffer(const tenport_desc_t *desc, DType logical, void *buffer, const Event &ready = {},
                             Owner owner = {}) const {
    return detail::make_owning<Tensor>(std::move(owner), tenport_context_wrap_buffer, get(), desc, logical, buffer,
                                       ready.get());
  }
  Result<Tensor> pjrt_view(const Tensor &tensor) const {
    return detail::make<Tensor>(tenport_context_pjrt_view, get(), tensor.get());
  }

  Result<Tensor> upload(const Tensor &tensor, int32_t device_id, const TransferOptions &options = {},
                        Event *host_done = nullptr) const {
    return detail::make_with_event<Tensor>(host_done, tenport_context_upload, get(), tensor.get(), device_id,
                                           Raw(options).get());
  }
  Result<MeshTensor> upload(const MeshTensor &tensor, const TransferOptions &options = {},
                            Event *ready = nullptr) const {
    return detail::make_with_event<MeshTensor>(ready, tenport_context_upload_mesh, get(), tensor.get(),
                                               Raw(options).get());
  }
  Result<Tensor> copy(const Tensor &tensor, int32_t device_id, const TransferOptions &options = {}) const {
    return detail::make<Tensor>(tenport_context_copy, get(), tensor.get(), device_id, Raw(options).get());
  }
};

inline Result<Tensor> download(const Tensor &tensor, const ConvertOptions &format = {},
                               const TransferOptions &options = {}) {
  return detail::make<Tensor>(tenport_tensor_download, tensor.get(), &format,
                              detail::RawTransferOptions(options).get());
}

inline Result<MeshTensor> download(const MeshTensor &tensor, const ConvertOptions &format = {},
                                   const TransferOptions &options = {}, Event *ready = nullptr) {
  return detail::make_with_event<MeshTensor>(ready, tenport_mesh_tensor_download, tensor.get(), &format,
                                             detail::RawTransferOptions(options).get());
}

inline Result<Event> download_into(const Tensor &tensor, const ConvertOptions &format, void *buffer, size_t size,
                                   const TransferOptions &options = {}) {
  return detail::make<Event>(tenport_tensor_download_into, tensor.get(), &format,
                             detail::RawTransferOptions(options).get(), buffer, size);
}

inline Result<Event> transfer_to(const Tensor &tensor, const Tensor &destination,
                                   const TransferOptions &options = {}) {
  return detail::make<Event>(tenport_tensor_transfer_to, tensor.get(), detail::RawTransferOptions(options).get(),
                             destination.get());
}

TENPORT_END_NAMESPACE

#endif
