// Makes TVM's Relax VM announce its kernels. It needs tvm-ffi's headers and library, and exceptions.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_TVM_HPP
#define TENPORT_TVM_HPP

#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/extra/module.h>
#include <tvm/ffi/function.h>

#include "dlpack.hpp"
#include "hooks.hpp"
#include "library.hpp"

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <utility>

TENPORT_BEGIN_NAMESPACE

namespace detail {

class TvmInstrument {
 public:
  explicit TvmInstrument(Hooks hooks) : hooks_(std::move(hooks)) {}

  /// The VM passes the callee, its name, whether the call is still to come, its result, and its arguments.
  void on_call(tvm::ffi::PackedArgs call) {
    const std::string name = call[1].cast<std::string>();
    const bool is_before = call[2].cast<bool>();
    // The VM tells nobody of a failure, so it is announced at the next call.
    if (is_before && running_) announce(TENPORT_HOOK_AFTER_OP, *std::exchange(running_, {}), "the call did not return");
    if (name == "vm.builtin.alloc_tensor" && !is_before) unwritten_.insert(key(call[3].cast<tvm::ffi::Tensor>()));
    if (!call[0].as<tvm::ffi::Function>() || is_bookkeeping(name)) return;
    if (is_before) return before(name, call.Slice(4));
    if (const std::unique_ptr<Call> done = std::move(running_)) {
      using Results = tvm::ffi::Array<tvm::ffi::Any>;
      for (const tvm::ffi::Any &result : call[3].as<Results>().value_or(Results{call[3]})) {
        const auto tensor = as_tensor(result);
        auto is_it = [&](const Operand &output) { return output.id == ids_[key(*tensor)]; };
        if (tensor && std::none_of(done->outputs.begin(), done->outputs.end(), is_it)) {
          done->outputs.push_back(add(*done, *tensor, true));
        }
      }
      announce(TENPORT_HOOK_AFTER_OP, *done);
    }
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

  /// A plain cast takes None for a null tensor.
  static std::optional<tvm::ffi::Tensor> as_tensor(tvm::ffi::AnyView value) {
    return value == nullptr ? std::nullopt : value.as<tvm::ffi::Tensor>();
  }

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

  void before(const std::string &name, tvm::ffi::PackedArgs arguments) {
    auto call = std::make_unique<Call>();
    for (int place = 0; place < arguments.size(); place++) {
      if (const auto tensor = as_tensor(arguments[place])) {
        const bool is_destination = unwritten_.erase(key(*tensor)) > 0;
        (is_destination ? call->outputs : call->inputs).push_back(add(*call, *tensor, is_destination));
      } else if (const auto number = arguments[place].as<int64_t>()) {
        call->numbers.emplace_back("arg" + std::to_string(place), *number);
      }
    }
    if (call->values.empty()) return;
    call->name = name;
    call->index = next_index_++;
    if (call->outputs.empty() && !is_view(*call)) {
      for (Operand &input : call->inputs) input.extension = &unknown_;
    }
    announce(TENPORT_HOOK_BEFORE_OP, *call);
    running_ = std::move(call);
  }

  Operand add(Call &call, const tvm::ffi::Tensor &theirs, bool is_new) {
    uint64_t &id = ids_[key(theirs)];
    if (is_new || id == 0) id = next_id_++;
    const DLDevice device = theirs.device();
    const StreamScope kernels({device.device_type, device.device_id},
                              TVMFFIEnvGetStream(device.device_type, device.device_id));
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
  std::unique_ptr<Call> running_;
};

}  // namespace detail

/// For one VM's `set_instrument`. A callback that stops the program makes the VM's call throw a tvm::ffi::Error.
inline tvm::ffi::Function tvm_instrument(Hooks hooks = Hooks::global()) {
  const auto instrument = std::make_shared<detail::TvmInstrument>(std::move(hooks));
  return tvm::ffi::Function::FromPacked([instrument](tvm::ffi::PackedArgs call, tvm::ffi::Any *skip) {
    try {
      instrument->on_call(call);
      *skip = int64_t{0};
    } catch (const Error &error) {
      TVM_FFI_THROW(RuntimeError) << error.what();
    }
  });
}

/// Gives a VM that instrument. One built with exec_mode="compiled" never calls it, so this throws if that has a "main".
inline void trace_tvm(tvm::ffi::Module vm, Hooks hooks = Hooks::global()) {
  if (vm->ImplementsFunction("__vmtir__main", true)) {
    TVM_FFI_THROW(ValueError) << "a VM that was built with exec_mode=\"compiled\" cannot be traced; use \"bytecode\"";
  }
  vm->GetFunction("set_instrument").value()(tvm_instrument(std::move(hooks)));
}

TENPORT_END_NAMESPACE

#endif
