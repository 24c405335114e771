// The calls of tenport_dlpack.h. Include your own dlpack.h first if you have one.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_DLPACK_HPP
#define TENPORT_DLPACK_HPP

#include "../tenport_dlpack.h"
#include "tensor.hpp"

TENPORT_BEGIN_NAMESPACE

/// A tensor over a DLTensor's memory, which `owner` keeps alive, or the caller if there is none.
template <class Owner = std::nullptr_t>
Result<Tensor> borrow_dltensor(const DLTensor &plain, uint64_t flags = 0, Owner owner = {}) {
  return detail::make_owning<Tensor>(std::move(owner), tenport_dlpack_borrow, &plain, flags);
}

/// A DLTensor that borrows the tensor's data, shape and strides.
inline Result<DLTensor> as_dltensor(const Tensor &tensor, uint64_t *out_flags = nullptr) {
  return detail::call<DLTensor>([&](DLTensor *out) { return tenport_dlpack_fill(tensor.get(), out, out_flags); });
}

inline tenport_allocator_t current_allocator() { return tenport_env_allocator(); }

/// Sets this thread's allocator until the end of the scope.
class AllocatorScope {
 public:
  /// Sets the allocator, and remembers the one before it.
  explicit AllocatorScope(tenport_allocator_t allocator) : previous_(tenport_env_set_allocator(allocator)) {}
  AllocatorScope(const AllocatorScope &) = delete;
  AllocatorScope &operator=(const AllocatorScope &) = delete;
  ~AllocatorScope() { tenport_env_set_allocator(previous_); }

 private:
  tenport_allocator_t previous_;
};

TENPORT_END_NAMESPACE

#endif
