// Op callbacks, for frontends and for runtimes.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_HOOKS_HPP
#define TENPORT_HOOKS_HPP

#include "mesh.hpp"

#include <cstddef>
#include <string_view>

TENPORT_BEGIN_NAMESPACE

/// An input or output of an op, without its data.
using Operand = tenport_operand_t;
/// An op's inputs, or its outputs.
using Operands = Span<const Operand>;

/// What an operand's `extension` points at. It borrows the name.
struct OperandDetails : Sized<tenport_operand_details_t> {
  /// For an operand of this name, such as "weight".
  explicit OperandDetails(const char *operand_name = "", tenport_direction_t op_direction = TENPORT_DIRECTION_PLAIN) {
    name = operand_name;
    direction = op_direction;
  }

  /// Those of an announced operand, with defaults for what its runtime left out.
  static OperandDetails of(const Operand &operand) {
    const auto *given = static_cast<const tenport_operand_details_t *>(operand.extension);
    if (!given) return OperandDetails();
    OperandDetails details(given->name ? given->name : "", given->direction);
    details.unknown_shape = given->unknown_shape;
    if (given->struct_size > offsetof(tenport_operand_details_t, alias_of)) {
      details.is_alias = given->is_alias;
      details.alias_of = given->alias_of;
    }
    return details;
  }
};

/// An attribute that borrows its name and its values: a Span of int64_t, double or `const char *`.
template <class T>
tenport_attribute_t attribute(const char *name, Span<T> values) {
  using Value = std::remove_const_t<T>;
  constexpr tenport_attribute_kind_t kind = std::is_same_v<Value, int64_t>        ? TENPORT_ATTRIBUTE_INTS
                                            : std::is_same_v<Value, double>       ? TENPORT_ATTRIBUTE_FLOATS
                                            : std::is_same_v<Value, const char *> ? TENPORT_ATTRIBUTE_STRINGS
                                                                                  : 0;
  static_assert(kind != 0, "an attribute holds int64_t, double or const char *");
  return {name, kind, static_cast<uint32_t>(values.size()), values.data()};
}

/// An attribute that borrows its name and one value.
template <class T>
tenport_attribute_t attribute(const char *name, const T *value) {
  tenport_attribute_t one = attribute(name, Span<const T>(value, 1));
  one.kind -= TENPORT_ATTRIBUTE_INTS - TENPORT_ATTRIBUTE_INT;
  return one;
}

/// What a callback is called for, borrowed until it returns. Pass its operands by reference, not as copies.
class Op {
 public:
  /// Borrows the op that a C callback was given.
  explicit Op(tenport_op_t *raw) : raw_(raw) {}
  Op(const Op &) = delete;
  Op &operator=(const Op &) = delete;

  /// Lends the C handle.
  tenport_op_t *get() const { return raw_; }
  tenport_hook_point_t point() const { return tenport_op_point(raw_); }
  const tenport_op_info_t &info() const { return *tenport_op_info(raw_); }
  /// The op's name, such as "ttnn.conv2d".
  std::string_view name() const { return info().name; }
  /// Its settings.
  Span<const tenport_attribute_t> attributes() const { return {info().attributes, info().attribute_count}; }
  /// What it reads.
  Operands inputs() const { return Operands(info().inputs, info().input_count); }
  /// What it writes.
  Operands outputs() const { return Operands(info().outputs, info().output_count); }

  Result<Tensor> fetch(const Operand &operand) const { return detail::make<Tensor>(tenport_op_fetch, raw_, &operand); }
  Result<MeshTensor> fetch_mesh(const Operand &operand) const {
    return detail::make<MeshTensor>(tenport_op_fetch_mesh, raw_, &operand);
  }
  Result<Tensor> snapshot(const Operand &operand) const {
    return detail::make<Tensor>(tenport_op_snapshot, raw_, &operand);
  }
  Result<MeshTensor> snapshot_mesh(const Operand &operand) const {
    return detail::make<MeshTensor>(tenport_op_snapshot_mesh, raw_, &operand);
  }
  Result<Tensor> borrow(const Operand &operand, size_t shard = 0) const {
    return detail::make<Tensor>(tenport_op_borrow, raw_, &operand, shard);
  }
  Status replace(const Operand &operand, const Tensor &values) const {
    return Status(tenport_op_replace(raw_, &operand, values.get()));
  }
  Status replace(const Operand &operand, const MeshTensor &values) const {
    return Status(tenport_op_replace_mesh(raw_, &operand, values.get()));
  }

 private:
  tenport_op_t *raw_;
};

/// An op as a runtime announces it. It borrows the name and the operands.
struct OpInfo : Sized<tenport_op_info_t> {
  /// Set the other fields afterwards.
  explicit OpInfo(const char *op_name, Operands op_inputs = {}, Operands op_outputs = {}) {
    name = op_name;
    inputs = op_inputs.data();
    input_count = op_inputs.size();
    outputs = op_outputs.data();
    output_count = op_outputs.size();
  }
};

class Subscription;

/// A registry of op callbacks.
class Hooks : public Handle<Hooks, tenport_hooks_t, tenport_hooks_retain, tenport_hooks_release> {
 public:
  static Result<Hooks> create() { return detail::make<Hooks>(tenport_hooks_create); }
  static Hooks global() { return share(tenport_hooks_global()); }

  /// Calls `callback(const Op &)` at each of `points`. It stops the program by throwing or by returning an Error.
  template <class Callback>
  Result<Subscription> subscribe(tenport_hook_point_t points, Callback callback) const;
  Result<Subscription> subscribe_dump(const std::string &folder, const std::string &filter = "*") const;
  Result<Subscription> subscribe_dump(const std::string &folder, const std::string &filter,
                                      tenport_dump_mode_t mode) const;
  Status replay(const std::string &path) const { return Status(tenport_hooks_replay(get(), path.c_str())); }
  Status unsubscribe(uint64_t id) const { return Status(tenport_hooks_unsubscribe(get(), id)); }

  bool is_listening(tenport_hook_point_t points) const { return tenport_hooks_is_listening(get(), points); }

  /// Calls the subscribers of one point. `fetch(const Operand &, Span<Tensor> shards)` fills the shards that it has,
  /// and `store(const Operand &, Span<const Tensor> shards)` takes new ones. Either may be nullptr.
  template <class Fetch = std::nullptr_t, class Store = std::nullptr_t>
  Status announce(tenport_hook_point_t point, const OpInfo &info, Fetch fetch = {}, Store store = {}) const {
    using Both = std::pair<Fetch &, Store &>;
    Both both(fetch, store);
    Sized<tenport_operand_provider_t> provider;
    provider.user_data = &both;
    if constexpr (!std::is_null_pointer_v<Fetch>) {
      provider.fetch = [](void *user_data, const Operand *operand, tenport_tensor_t **out, size_t count) {
        std::vector<Tensor> shards;
        const tenport_status_t status = guard([&] {
          shards.resize(count);
          return static_cast<Both *>(user_data)->first(*operand, Span<Tensor>(shards));
        });
        for (Tensor &one : shards) *out++ = one.detach();
        return status;
      };
    }
    if constexpr (!std::is_null_pointer_v<Store>) {
      provider.store = [](void *user_data, const Operand *operand, const tenport_tensor_t *const *raw, size_t count) {
        return guard([&] {
          std::vector<Tensor> shards;
          std::transform(raw, raw + count, std::back_inserter(shards), Tensor::share);
          return static_cast<Both *>(user_data)->second(*operand, Span<const Tensor>(shards));
        });
      };
    }
    return Status(tenport_hooks_announce(get(), point, &info, &provider));
  }

 private:
  Result<Subscription> own(Result<uint64_t> id) const;
};

/// Unsubscribes when it is destroyed. A callback that is running on another thread may outlast it.
class [[nodiscard]] Subscription {
 public:
  Subscription() = default;
  /// Takes over a subscription that a C call made.
  Subscription(Hooks hooks, uint64_t id) : hooks_(std::move(hooks)), id_(id) {}
  Subscription(Subscription &&other) noexcept = default;
  Subscription &operator=(Subscription other) noexcept {
    std::swap(hooks_, other.hooks_);
    std::swap(id_, other.id_);
    return *this;
  }
  ~Subscription() {
    if (hooks_) tenport_hooks_unsubscribe(hooks_.get(), id_);
  }

  /// Leaves the callback subscribed, and returns its id.
  uint64_t detach() { return hooks_ = Hooks(), id_; }

 private:
  Hooks hooks_;
  uint64_t id_ = 0;
};

inline Result<Subscription> Hooks::own(Result<uint64_t> id) const {
  if (!id.ok()) return id.error();
  return Subscription(*this, id.value());
}

template <class Callback>
Result<Subscription> Hooks::subscribe(tenport_hook_point_t points, Callback callback) const {
  const tenport_op_callback_t run = [](void *user_data, tenport_op_t *raw) {
    Op op(raw);
    return guard([&] { return (*static_cast<Callback *>(user_data))(op); });
  };
  return own(detail::hand_over(std::move(callback), [&](void *user_data, tenport_destructor_t destructor) {
    return detail::call<uint64_t>(tenport_hooks_subscribe, get(), points, run, user_data, destructor);
  }));
}

inline Result<Subscription> Hooks::subscribe_dump(const std::string &folder, const std::string &filter) const {
  return own(detail::call<uint64_t>(tenport_hooks_subscribe_dump, get(), folder.c_str(), filter.c_str()));
}

inline Result<Subscription> Hooks::subscribe_dump(const std::string &folder, const std::string &filter,
                                                  tenport_dump_mode_t mode) const {
  const tenport_dump_options_t options{sizeof options, filter.c_str(), mode};
  return own(detail::call<uint64_t>(tenport_hooks_subscribe_dump_with, get(), folder.c_str(), &options));
}

TENPORT_END_NAMESPACE

#endif
