// Makes TVM's Relax VM announce its kernels. It needs tvm-ffi's headers and library, and exceptions.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_TVM_HPP
#define TENPORT_TVM_HPP

#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include "dlpack.hpp"
#include "hooks.hpp"

#include <deque>
#include <map>
#include <set>

TENPORT_BEGIN_NAMESPACE

namespace detail {

class TvmInstrument {
 public:
  explicit TvmInstrument(Hooks hooks) : hooks_(std::move(hooks)) {}

  /// The VM passes the callee, its name, whether the call is still to come, its result, and its arguments.
  /// True tells it to skip the call.
  bool on_call(tvm::ffi::PackedArgs call) {
    const std::string name = call[1].cast<std::string>();
    const bool is_before = call[2].cast<bool>();
    if (name == "vm.builtin.alloc_tensor" && !is_before) unwritten_.insert(key(call[3].cast<tvm::ffi::Tensor>()));
    const auto function = call[0].as<tvm::ffi::Function>();
    if (!function || is_bookkeeping(name)) return false;
    if (is_before) return before(*function, name, call.Slice(4));
    if (const std::unique_ptr<Call> done = std::move(awaited_)) {
      using Results = tvm::ffi::Array<tvm::ffi::Any>;
      for (const tvm::ffi::Any &result : call[3].as<Results>().value_or(Results{call[3]})) {
        if (const auto tensor = result.as<tvm::ffi::Tensor>()) done->outputs.push_back(add(*done, *tensor, true));
      }
      announce(TENPORT_HOOK_AFTER_OP, *done);
    }
    return false;
  }

 private:
  using Key = std::pair<const void *, const void *>;

  /// An op, and all that its structs point at.
  struct Call {
    struct Value {
      Tensor tensor;
      Desc desc;
    };
    std::string name;
    uint64_t index = 0;
    std::deque<Value> values;
    std::deque<std::pair<std::string, int64_t>> numbers;
    std::vector<Operand> inputs, outputs;
  };

  static Key key(const tvm::ffi::Tensor &tensor) { return {tensor.GetDLTensorPtr(), tensor.data_ptr()}; }

  /// Calls that handle tensors without computing any.
  static bool is_bookkeeping(const std::string &name) {
    for (const std::string prefix : {"alloc_", "check_", "copy", "invoke_", "make_", "match_", "read_if_cond",
                                     "shape_of", "tensor_to_shape", "tuple_"}) {
      if (name.rfind("vm.builtin." + prefix, 0) == 0) return true;
    }
    return name.rfind("shape_func", 0) == 0;
  }

  static bool is_view(const Call &call) { return call.name == "vm.builtin.reshape"; }

  bool before(const tvm::ffi::Function &function, const std::string &name, tvm::ffi::PackedArgs arguments) {
    auto call = std::make_unique<Call>();
    awaited_.reset();
    for (int place = 0; place < arguments.size(); place++) {
      if (const auto tensor = arguments[place].as<tvm::ffi::Tensor>()) {
        const bool is_destination = unwritten_.erase(key(*tensor)) > 0;
        (is_destination ? call->outputs : call->inputs).push_back(add(*call, *tensor, is_destination));
      } else if (const auto number = arguments[place].as<int64_t>()) {
        call->numbers.emplace_back("arg" + std::to_string(place), *number);
      }
    }
    if (call->values.empty()) return false;
    call->name = name;
    call->index = next_index_++;
    if (call->outputs.empty() && !is_view(*call)) {
      for (Operand &input : call->inputs) input.extension = &unknown_;
    }
    announce(TENPORT_HOOK_BEFORE_OP, *call);
    if (call->outputs.empty()) return awaited_ = std::move(call), false;
    // The VM would tell nobody of a failure, so the kernel runs here. It has no result but its destinations.
    try {
      tvm::ffi::Any nothing;
      function.CallPacked(arguments, &nothing);
    } catch (const std::exception &error) {
      announce(TENPORT_HOOK_AFTER_OP, *call, error.what());
      throw;
    }
    announce(TENPORT_HOOK_AFTER_OP, *call);
    return true;
  }

  Operand add(Call &call, const tvm::ffi::Tensor &theirs, bool is_new) {
    uint64_t &id = ids_[key(theirs)];
    if (is_new || id == 0) id = next_id_++;
    const Tensor tensor = borrow_dltensor(*theirs.GetDLTensorPtr(), 0, theirs);
    Call::Value &value = call.values.emplace_back(Call::Value{tensor, tensor.describe()});
    return {id, &value.desc, nullptr, nullptr, &value.tensor, nullptr};
  }

  void announce(tenport_hook_point_t point, const Call &call, const char *failure = nullptr) const {
    if (!hooks_.is_listening(point)) return;
    std::vector<tenport_attribute_t> attributes;
    for (const auto &[name, number] : call.numbers) attributes.push_back(attribute(name.c_str(), &number));
    OpInfo info(call.name.c_str(), call.inputs, call.outputs);
    info.index = call.index;
    info.attributes = attributes.data();
    info.attribute_count = attributes.size();
    info.failure = failure;
    auto own = [](const Operand &operand) { return *static_cast<const Tensor *>(operand.runtime_data); };
    auto fetch = [&](const Operand &operand, Span<Tensor> shards) {
      const bool is_output = std::any_of(call.outputs.begin(), call.outputs.end(),
                                         [&](const Operand &output) { return &output == &operand; });
      if (!is_output || (point == TENPORT_HOOK_AFTER_OP && !failure)) shards[0] = own(operand);
    };
    auto store = [&](const Operand &operand, Span<const Tensor> shards) { return shards[0].copy_to(own(operand)); };
    // A write through a reshaped weight would change the model for good.
    (is_view(call) ? hooks_.announce(point, info, fetch) : hooks_.announce(point, info, fetch, store)).check();
  }

  const Hooks hooks_;
  const OperandDetails unknown_{"", TENPORT_DIRECTION_UNKNOWN};
  uint64_t next_id_ = 1, next_index_ = 0;
  std::map<Key, uint64_t> ids_;
  // A kernel gets its destinations among its arguments. They are the allocations that no kernel has had yet.
  std::set<Key> unwritten_;
  std::unique_ptr<Call> awaited_;
};

}  // namespace detail

/// For one VM's `set_instrument`. A callback that stops the program makes the VM's call throw a tvm::ffi::Error.
inline tvm::ffi::Function tvm_instrument(Hooks hooks = Hooks::global()) {
  const auto instrument = std::make_shared<detail::TvmInstrument>(std::move(hooks));
  return tvm::ffi::Function::FromPacked([instrument](tvm::ffi::PackedArgs call, tvm::ffi::Any *skip) {
    try {
      *skip = int64_t{instrument->on_call(call)};
    } catch (const Error &error) {
      TVM_FFI_THROW(RuntimeError) << error.what();
    }
  });
}

TENPORT_END_NAMESPACE

#endif
