// Makes a ggml scheduler, such as llama.cpp's, announce its ops. It needs ggml's headers and its base library.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_GGML_HPP
#define TENPORT_GGML_HPP

#include <ggml-backend.h>

#include "hooks.hpp"

#include <cstring>
#include <deque>
#include <map>
#include <random>
#include <unordered_map>

TENPORT_BEGIN_NAMESPACE

namespace detail::ggml {

inline const ggml_tensor &base_of(const ggml_tensor &tensor) { return tensor.view_src ? *tensor.view_src : tensor; }

inline bool is_view(const ggml_tensor &tensor) {
  const ggml_op op = tensor.op;
  return op == GGML_OP_VIEW || op == GGML_OP_RESHAPE || op == GGML_OP_PERMUTE || op == GGML_OP_TRANSPOSE;
}

inline bool has_usage(const ggml_tensor &tensor, ggml_backend_buffer_usage usage) {
  const ggml_backend_buffer_t buffer = base_of(tensor).buffer;
  return buffer && ggml_backend_buffer_get_usage(buffer) == usage;
}

inline bool is_on_host(const ggml_tensor &tensor) {
  const ggml_backend_buffer_t buffer = base_of(tensor).buffer;
  return !buffer || ggml_backend_buffer_is_host(buffer);
}

/// The scheduler gives an op a copy of what lies on another backend. Only its name, "BACKEND#NAME#0", says of what.
inline std::optional<std::string> copied_name(const ggml_tensor &tensor) {
  const char *first = std::strchr(tensor.name, '#'), *last = std::strrchr(tensor.name, '#');
  if (!first || tensor.op != GGML_OP_NONE || !has_usage(tensor, GGML_BACKEND_BUFFER_USAGE_COMPUTE)) return std::nullopt;
  return last > first ? std::string(first + 1, last) : std::string(first + 1);
}

/// Whether its bytes can be had, and are as its type says. The CPU's extra buffer types interleave rows, which
/// only a Repacking can undo. A GPU backend that reorders blocks notes that in `extra`.
inline bool is_readable(const ggml_tensor &tensor) {
  const ggml_tensor &base = base_of(tensor);
  if (!tensor.data || (base.extra && ggml_is_quantized(base.type))) return false;
  if (is_on_host(tensor)) return true;
  const ggml_backend_dev_t device = ggml_backend_buft_get_device(ggml_backend_buffer_get_type(base.buffer));
  const auto type = device ? ggml_backend_dev_type(device) : GGML_BACKEND_DEVICE_TYPE_CPU;
  return type == GGML_BACKEND_DEVICE_TYPE_GPU || type == GGML_BACKEND_DEVICE_TYPE_IGPU;
}

inline std::optional<DType> dtype(ggml_type type) {
  static constexpr std::pair<ggml_type, DType> plain[] = {
      {GGML_TYPE_F32, TENPORT_FLOAT32}, {GGML_TYPE_F16, TENPORT_FLOAT16}, {GGML_TYPE_BF16, TENPORT_BFLOAT16},
      {GGML_TYPE_F64, TENPORT_FLOAT64}, {GGML_TYPE_I8, TENPORT_INT8},     {GGML_TYPE_I16, TENPORT_INT16},
      {GGML_TYPE_I32, TENPORT_INT32},   {GGML_TYPE_I64, TENPORT_INT64}};
  for (const auto &[theirs, ours] : plain) {
    if (theirs == type) return ours;
  }
  const Result<DType> parsed = DType::parse(ggml_type_name(type));
  return parsed.ok() && ggml_is_quantized(type) ? std::optional(parsed.value()) : std::nullopt;
}

/// Whether blocks still run along dimension 0. The strides of a row of one block cannot tell.
inline bool keeps_rows(const ggml_tensor &tensor) {
  if (tensor.op == GGML_OP_TRANSPOSE || (tensor.op == GGML_OP_PERMUTE && tensor.op_params[0] != 0)) return false;
  return !is_view(tensor) || keeps_rows(*tensor.src[0]);
}

/// With ggml's dimensions reversed. None for a type or a view that Tenport cannot hold.
inline std::optional<Desc> describe(const ggml_tensor &tensor) {
  const std::optional<DType> known = dtype(tensor.type);
  const size_t block_bytes = ggml_type_size(tensor.type);
  const int64_t block = ggml_blck_size(tensor.type);
  if (!known || (block > 1 && (tensor.nb[0] != block_bytes || !keeps_rows(tensor)))) return std::nullopt;
  Desc desc(*known, {}, TENPORT_LAYOUT_STRIDED);
  desc.rank = GGML_MAX_DIMS;
  while (desc.rank > 1 && tensor.ne[desc.rank - 1] == 1) desc.rank--;
  for (int dim = 0; dim < desc.rank; dim++) {
    if (tensor.nb[dim] % block_bytes != 0) return std::nullopt;
    desc.shape[desc.rank - 1 - dim] = tensor.ne[dim];
    desc.strides[desc.rank - 1 - dim] = static_cast<int64_t>(tensor.nb[dim] / block_bytes) * (dim > 0 ? block : 1);
  }
  // A fork of ggml may have other blocks under the same name.
  const bool is_known = desc.complete().ok() && (block == 1 || desc.encoded_block_bytes == block_bytes);
  return is_known ? std::optional(desc) : std::nullopt;
}

/// A view of host memory, or a copy from the backend's buffer.
inline Result<Tensor> read(const ggml_tensor &tensor, const Desc &desc) {
  const size_t size = ggml_nbytes(&tensor);
  if (is_on_host(tensor) || size == 0) return Tensor::wrap(desc, tensor.data, size);
  std::unique_ptr<char[]> copy(new char[size]);
  char *bytes = copy.get();
  ggml_backend_tensor_get(&tensor, bytes, 0, size);
  return Tensor::wrap(desc, bytes, size, std::move(copy));
}

/// Undoes what the CPU's repacking buffer does to a weight, which has no way to read one back. The layout depends on
/// the processor and is not told, but each one only moves and inverts bits within the blocks of a few rows. So it is
/// learnt from patterns that the buffer repacks, and believed only if it then restores random bytes.
class Repacking {
 public:
  static bool applies(const ggml_tensor &tensor) {
    return tensor.data && tensor.extra && tensor.buffer && !tensor.view_src && ggml_is_contiguous(&tensor) &&
           std::strcmp(ggml_backend_buffer_name(tensor.buffer), "CPU_REPACK") == 0;
  }

  /// None if the weight is laid out in any other way.
  static std::optional<Repacking> learn(const ggml_tensor &weight) {
    const std::unique_ptr<ggml_context, decltype(&ggml_free)> context(
        ggml_init({ggml_tensor_overhead(), nullptr, true}), ggml_free);
    if (!context) return std::nullopt;
    // The layout also depends on what divides the number of rows.
    const int64_t rows = max_rows + weight.ne[1] % max_rows;
    ggml_tensor *probe = ggml_new_tensor_2d(context.get(), weight.type, 3 * ggml_blck_size(weight.type), rows);
    const std::unique_ptr<ggml_backend_buffer, decltype(&ggml_backend_buffer_free)> buffer(
        ggml_backend_alloc_ctx_tensors_from_buft(context.get(), ggml_backend_buffer_get_type(weight.buffer)),
        ggml_backend_buffer_free);
    if (!buffer || probe->extra != weight.extra) return std::nullopt;
    const size_t size = ggml_nbytes(probe);
    const auto repacked = [&](const Bytes &bytes) {
      ggml_backend_tensor_set(probe, bytes.data(), 0, size);
      return Bytes(static_cast<const uint8_t *>(probe->data), static_cast<const uint8_t *>(probe->data) + size);
    };

    // Each pattern gives one binary digit of where every bit comes from.
    Repacking found;
    found.inverted_ = repacked(Bytes(size));
    std::vector<size_t> origins(8 * size);
    for (size_t digit = 1; digit < 8 * size; digit *= 2) {
      Bytes pattern(size);
      for (size_t bit = 0; bit < 8 * size; bit++) set_bit(pattern.data(), bit, (bit & digit) != 0);
      const Bytes moved = repacked(pattern);
      for (size_t bit = 0; bit < 8 * size; bit++) {
        if (bit_of(moved.data(), bit) != bit_of(found.inverted_.data(), bit)) origins[bit] |= digit;
      }
    }
    Bytes random(size);
    std::generate(random.begin(), random.end(), [next = std::mt19937()]() mutable { return uint8_t(next()); });
    const Bytes moved = repacked(random);
    for (found.rows_ = 1; found.rows_ <= max_rows && size_t(rows) % found.rows_ == 0; found.rows_ *= 2) {
      if (found.plan(*probe, origins) && found.restore(*probe, moved.data()) == random) return found;
    }
    return std::nullopt;
  }

  Result<Tensor> read(const ggml_tensor &weight, const Desc &desc) const {
    auto copy = std::make_unique<Bytes>(restore(weight, static_cast<const uint8_t *>(weight.data)));
    uint8_t *bytes = copy->data();
    return Tensor::wrap(desc, bytes, ggml_nbytes(&weight), std::move(copy));
  }

 private:
  using Bytes = std::vector<uint8_t>;
  /// A byte or a bit: its place among the interleaved blocks, and its row and place in that row's block.
  struct Move {
    size_t from, row, to;
  };
  static constexpr uint32_t max_rows = 32;

  static bool bit_of(const uint8_t *bytes, size_t bit) { return (bytes[bit / 8] >> bit % 8 & 1) != 0; }
  static void set_bit(uint8_t *bytes, size_t bit, bool value) { bytes[bit / 8] |= uint8_t(value << bit % 8); }

  /// False if the first `rows_` blocks do not come from the first block of as many rows.
  bool plan(const ggml_tensor &probe, const std::vector<size_t> &origins) {
    const size_t block_bits = 8 * probe.nb[0], row_bits = 8 * probe.nb[1];
    bytes_.clear(), bits_.clear();
    for (size_t first = 0; first < rows_ * block_bits; first += 8) {
      bool is_whole = origins[first] % 8 == 0;
      for (size_t bit = 1; bit < 8; bit++) is_whole &= origins[first + bit] == origins[first] + bit;
      for (size_t bit = first; bit < first + (is_whole ? 1 : 8); bit++) {
        const size_t row = origins[bit] / row_bits, to = origins[bit] % row_bits;
        if (row >= rows_ || to >= block_bits) return false;
        is_whole ? bytes_.push_back({bit / 8, row, to / 8}) : bits_.push_back({bit, row, to});
      }
    }
    return true;
  }

  Bytes restore(const ggml_tensor &tensor, const uint8_t *from) const {
    const size_t block_bytes = tensor.nb[0], row_bytes = tensor.nb[1];
    Bytes restored(ggml_nbytes(&tensor));
    for (size_t band = 0; band < restored.size(); band += rows_ * row_bytes) {
      for (size_t col = 0; col < row_bytes; col += block_bytes, from += rows_ * block_bytes) {
        uint8_t *to = &restored[band + col];
        for (const Move &byte : bytes_) to[byte.row * row_bytes + byte.to] = from[byte.from] ^ inverted_[byte.from];
        for (const Move &bit : bits_) {
          set_bit(to + bit.row * row_bytes, bit.to, bit_of(from, bit.from) != bit_of(inverted_.data(), bit.from));
        }
      }
    }
    return restored;
  }

  size_t rows_ = 0;
  Bytes inverted_;
  std::vector<Move> bytes_, bits_;
};

/// It reads first, since the gaps of a view must stay as they are.
inline Status write(ggml_tensor &tensor, const Desc &desc, const Tensor &values) {
  const Result<Tensor> target = read(tensor, desc);
  if (!target.ok()) return target.error();
  const Status status = values.copy_to(target.value());
  if (status.ok() && !is_on_host(tensor)) ggml_backend_tensor_set(&tensor, target->raw_data(), 0, ggml_nbytes(&tensor));
  return status;
}

/// An op's `op_params`, under the names of ggml's own arguments.
class Attributes {
 public:
  explicit Attributes(const ggml_tensor &node) {
    std::copy(std::begin(node.op_params), std::end(node.op_params), ints_);
    if (node.op == GGML_OP_VIEW) {
      ints_[0] = static_cast<int64_t>(node.view_offs);
      std::copy(std::begin(node.nb), std::end(node.nb), &ints_[1]);
    }
    const std::optional<std::vector<Field>> known = fields(node.op);
    size_t place = 0;
    for (const Field &field : known.value_or(std::vector<Field>())) {
      float value;
      std::memcpy(&value, &node.op_params[place], sizeof value);
      floats_[place] = value;
      if (field.kind == Float) all.push_back(attribute(field.name, &floats_[place]));
      if (field.kind == Int) all.push_back(attribute(field.name, &ints_[place]));
      if (field.kind == FourInts) all.push_back(attribute(field.name, Span<int64_t>(&ints_[place], 4)));
      place++;
    }
    size_t used = std::size(ints_);
    while (used > 0 && ints_[used - 1] == 0) used--;
    if (!known && used > 0) all.push_back(attribute("op_params", Span<int64_t>(ints_, used)));
  }
  Attributes(const Attributes &) = delete;

  std::vector<tenport_attribute_t> all;

 private:
  enum Kind { Unused, Int, Float, FourInts };
  struct Field {
    const char *name;
    Kind kind;
  };

  static std::optional<std::vector<Field>> fields(ggml_op op) {
    using Fields = std::vector<Field>;
    switch (op) {
      case GGML_OP_NORM:
      case GGML_OP_RMS_NORM:
      case GGML_OP_L2_NORM: return Fields{{"eps", Float}};
      case GGML_OP_GROUP_NORM: return Fields{{"n_groups", Int}, {"eps", Float}};
      case GGML_OP_MUL_MAT: return Fields{{"prec", Int}};
      case GGML_OP_SCALE: return Fields{{"scale", Float}, {"bias", Float}};
      case GGML_OP_CLAMP: return Fields{{"min", Float}, {"max", Float}};
      case GGML_OP_LEAKY_RELU: return Fields{{"negative_slope", Float}};
      case GGML_OP_SOFT_MAX: return Fields{{"scale", Float}, {"max_bias", Float}};
      case GGML_OP_FLASH_ATTN_EXT:
        return Fields{{"scale", Float}, {"max_bias", Float}, {"logit_softcap", Float}, {"prec", Int}};
      case GGML_OP_ROPE:
        return Fields{{"", Unused},          {"n_dims", Int},        {"mode", Int},        {"", Unused},
                      {"n_ctx_orig", Int},   {"freq_base", Float},   {"freq_scale", Float}, {"ext_factor", Float},
                      {"attn_factor", Float}, {"beta_fast", Float},  {"beta_slow", Float}, {"sections", FourInts}};
      case GGML_OP_GLU: return Fields{{"", Unused}, {"swapped", Int}, {"alpha", Float}, {"limit", Float}};
      case GGML_OP_CONCAT: return Fields{{"dim", Int}};
      case GGML_OP_ARGSORT: return Fields{{"order", Int}};
      case GGML_OP_PERMUTE: return Fields{{"axes", FourInts}};
      case GGML_OP_VIEW: return Fields{{"offset", Int}, {"nb", FourInts}};
      // These hold addresses, which differ from run to run.
      case GGML_OP_MAP_CUSTOM1:
      case GGML_OP_MAP_CUSTOM2:
      case GGML_OP_MAP_CUSTOM3:
      case GGML_OP_CUSTOM: return Fields{};
      default: return std::nullopt;
    }
  }

  int64_t ints_[GGML_MAX_OP_PARAMS / sizeof(int32_t)];
  double floats_[GGML_MAX_OP_PARAMS / sizeof(int32_t)];
};

/// The ids of values. A graph's tensors hold other values each time it runs, and the next graph takes their addresses.
class Ids {
 public:
  /// Nothing tells when a graph starts, except that one of its tensors is known as something else.
  bool starts_graph(const ggml_tensor &node) const {
    const auto was_computed = [&](const ggml_tensor *input) {
      const auto found = input && input->op == GGML_OP_NONE ? of_graph_.find(input) : of_graph_.end();
      return found != of_graph_.end() && found->second.is_computed;
    };
    return of_graph_.count(&node) || std::any_of(std::begin(node.src), std::end(node.src), was_computed);
  }

  void forget_graph() { of_graph_.clear(), by_name_.clear(); }

  uint64_t of(const ggml_tensor &tensor) {
    const bool is_computed = tensor.op != GGML_OP_NONE;
    const bool lasts = !is_computed && !(tensor.flags & GGML_TENSOR_FLAG_INPUT) &&
                       !has_usage(tensor, GGML_BACKEND_BUFFER_USAGE_COMPUTE);
    Known &known = (lasts ? lasting_ : of_graph_)[&tensor];
    if (known.id != 0) return known.id;
    const std::optional<std::string> original = copied_name(tensor);
    const auto found = original ? by_name_.find(key(*original, tensor)) : by_name_.end();
    known = {found != by_name_.end() ? found->second : ++last_, is_computed};
    if (is_computed) by_name_[key(tensor.name, tensor)] = known.id;
    return known.id;
  }

 private:
  struct Known {
    uint64_t id = 0;
    bool is_computed = false;
  };

  /// Names repeat, so a copy stands for the latest tensor of its name and shape. A copy's name may be cut short.
  static std::string key(const std::string &name, const ggml_tensor &tensor) {
    return name.substr(0, GGML_MAX_NAME - 16).append(reinterpret_cast<const char *>(tensor.ne), sizeof tensor.ne);
  }

  std::unordered_map<const ggml_tensor *, Known> of_graph_, lasting_;
  std::unordered_map<std::string, uint64_t> by_name_;
  uint64_t last_ = 0;
};

}  // namespace detail::ggml

/// Sets an eval callback, in place of any other. It serves one scheduler or context, and must outlive its last run.
///
/// ggml reports success for a graph that its callback has cancelled. So a callback that stops the program makes the
/// call that computes, such as llama_decode, throw a tenport::Error.
class GgmlTrace {
 public:
  /// Makes itself the scheduler's eval callback.
  explicit GgmlTrace(ggml_backend_sched_t scheduler, Hooks hooks = Hooks::global()) : hooks_(std::move(hooks)) {
    ggml_backend_sched_set_eval_callback(scheduler, on_eval, this);
  }
  /// For llama_context_params and the like, before the context is made.
  template <class Params, class = decltype(Params::cb_eval)>
  explicit GgmlTrace(Params &params, Hooks hooks = Hooks::global()) : hooks_(std::move(hooks)) {
    params.cb_eval = on_eval;
    params.cb_eval_user_data = this;
  }
  GgmlTrace(const GgmlTrace &) = delete;
  GgmlTrace &operator=(const GgmlTrace &) = delete;

 private:
  struct Value {
    ggml_tensor *tensor;
    Desc desc;
    OperandDetails details;
    bool is_available;
  };

  /// The scheduler asks about each node, and computes all up to one that is wanted in one go. Then it shows that one.
  static bool on_eval(ggml_tensor *node, bool is_asking, void *user_data) {
    GgmlTrace &self = *static_cast<GgmlTrace *>(user_data);
    if (!is_asking) return self.announce(TENPORT_HOOK_AFTER_OP, *node), true;
    const bool is_wanted = self.hooks_.is_listening(TENPORT_HOOK_BEFORE_OP | TENPORT_HOOK_AFTER_OP);
    self.is_behind_ = std::exchange(self.has_skipped_, !is_wanted);
    if (!is_wanted) return false;
    if (self.is_behind_ || self.ids_.starts_graph(*node)) self.ids_.forget_graph();
    self.started_++;
    self.announce(TENPORT_HOOK_BEFORE_OP, *node);
    return true;
  }

  Value value_of(ggml_tensor &tensor, const ggml_tensor &node, bool is_before) {
    using namespace detail::ggml;
    const std::optional<Desc> desc = describe(tensor);
    Value value{&tensor, desc.value_or(Desc(TENPORT_FLOAT32, {0})), OperandDetails(tensor.name), false};
    if (!desc) value.desc.complete().check();
    value.details.unknown_shape = !desc;
    if (tensor.view_src) value.details.is_alias = 1, value.details.alias_of = ids_.of(*tensor.view_src);
    // Beside the ops that ask for it, the allocator gives a result the memory of an input that nothing reads later.
    if (&tensor != &node && !is_view(node) && tensor.data && tensor.data == node.data) {
      value.details.direction = TENPORT_DIRECTION_IN_PLACE;
    }
    const bool is_device_copy = copied_name(tensor) && !is_on_host(tensor);
    const bool is_to_come = &tensor == &node || is_device_copy || (is_behind_ && tensor.op != GGML_OP_NONE);
    // Only the experts that are used are copied.
    const bool is_partial = is_device_copy && node.op == GGML_OP_MUL_MAT_ID && &tensor == node.src[0];
    value.is_available = desc && is_readable(tensor) && !is_partial && !(is_before && is_to_come);
    return value;
  }

  /// Each layout is learnt when a callback first asks for such a weight.
  const detail::ggml::Repacking *repacking_of(const ggml_tensor &tensor) {
    if (!detail::ggml::Repacking::applies(tensor)) return nullptr;
    const auto [known, is_new] = repackings_.try_emplace({tensor.extra, tensor.type});
    if (is_new) known->second = detail::ggml::Repacking::learn(tensor);
    return known->second ? &*known->second : nullptr;
  }

  void announce(tenport_hook_point_t point, ggml_tensor &node) {
    using namespace detail::ggml;
    ids_.of(node);  // The next graph is recognised by it, heard or not.
    if (!hooks_.is_listening(point)) return;
    std::deque<Value> values;
    std::vector<Operand> operands;
    const auto add = [&](ggml_tensor &tensor) {
      Value &value = values.emplace_back(value_of(tensor, node, point == TENPORT_HOOK_BEFORE_OP));
      operands.push_back({ids_.of(tensor), &value.desc, nullptr, nullptr, &value, &value.details});
    };
    // A cast lists itself as its destination.
    for (ggml_tensor *input : node.src) {
      if (input && input != &node) add(*input);
    }
    add(node);

    const Attributes attributes(node);
    OpInfo info(ggml_op_desc(&node), Operands(operands.data(), operands.size() - 1), Operands(&operands.back(), 1));
    info.scope = node.name;
    info.index = started_ - 1;
    info.runtime_data = &node;
    info.attributes = attributes.all.data();
    info.attribute_count = attributes.all.size();
    auto fetch = [&](const Operand &operand, Span<Tensor> shards) -> Status {
      const Value &value = *static_cast<const Value *>(operand.runtime_data);
      const Repacking *repacking = value.details.unknown_shape ? nullptr : repacking_of(*value.tensor);
      if (!value.is_available && !repacking) return {};
      const Result<Tensor> found =
          repacking ? repacking->read(*value.tensor, value.desc) : detail::ggml::read(*value.tensor, value.desc);
      if (found.ok()) shards[0] = found.value();
      return found;
    };
    auto store = [&](const Operand &operand, Span<const Tensor> shards) -> Status {
      const Value &value = *static_cast<const Value *>(operand.runtime_data);
      const std::string name = value.tensor->name;
      if (!value.is_available) return Error(TENPORT_UNAVAILABLE, "the memory of '" + name + "' cannot be reached");
      const bool is_result = base_of(*value.tensor).op != GGML_OP_NONE || (value.tensor == &node && !is_view(node));
      if (!is_result && !has_usage(*value.tensor, GGML_BACKEND_BUFFER_USAGE_COMPUTE)) {
        return Error(TENPORT_READ_ONLY, "'" + name + "' shows a weight or a cache, which this would change for good");
      }
      return detail::ggml::write(*value.tensor, value.desc, shards[0]);
    };
    hooks_.announce(point, info, fetch, store).check();
  }

  const Hooks hooks_;
  detail::ggml::Ids ids_;
  std::map<std::pair<void *, ggml_type>, std::optional<detail::ggml::Repacking>> repackings_;
  uint64_t started_ = 0;
  /// Whether the last node was not wanted, and whether that was so before this one: its inputs may not exist yet.
  bool has_skipped_ = false, is_behind_ = false;
};

TENPORT_END_NAMESPACE

#endif
