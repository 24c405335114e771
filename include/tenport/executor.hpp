// Lending threads to long calls, and watching or cancelling them.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_EXECUTOR_HPP
#define TENPORT_EXECUTOR_HPP

#include "handle.hpp"

#include <functional>

TENPORT_BEGIN_NAMESPACE

/// The host's threads and a progress callback, as in tenport_executor_t. Either callback may be empty.
struct Executor {
  /// Runs `task` for each index below `count`. It must not throw, since its tasks may still be running.
  std::function<void(size_t count, const std::function<void(size_t index)> &task)> parallel_for{};
  /// The largest `count`. Default: the library's thread count.
  size_t threads = 0;
  /// Is told how far a long call has come, from 0 to 1. An error cancels the call.
  std::function<Status(double fraction)> progress{};
  /// Whether the threads stay awake between jobs, as OpenMP's do.
  bool spins = false;
};

namespace detail {

inline Status install(tenport_status_t (*function)(const tenport_executor_t *), Executor executor) {
  Sized<tenport_executor_t> table;
  table.threads = executor.threads;
  table.spins = executor.spins;
  if (executor.parallel_for) {
    table.parallel_for = [](void *self, size_t count, tenport_task_t task, void *context) noexcept {
      static_cast<Executor *>(self)->parallel_for(count, [=](size_t index) { task(context, index); });
    };
  }
  if (executor.progress) {
    table.progress = [](void *self, double fraction) {
      return guard([&] { return static_cast<Executor *>(self)->progress(fraction); });
    };
  }
  return hand_over(std::move(executor), [&](void *user_data, tenport_destructor_t destructor) {
    table.user_data = user_data;
    table.destructor = destructor;
    return Status(function(&table));
  });
}

}  // namespace detail

/// Sets the executor of the whole process. An empty one goes back to the library's own pool.
inline Status set_executor(Executor executor) {
  return detail::install(tenport_threads_set_executor, std::move(executor));
}

/// Gives this thread's calls an executor until the end of the scope.
class ExecutorScope {
 public:
  explicit ExecutorScope(Executor executor) { detail::install(tenport_env_push_executor, std::move(executor)).check(); }
  ExecutorScope(const ExecutorScope &) = delete;
  ExecutorScope &operator=(const ExecutorScope &) = delete;
  ~ExecutorScope() { tenport_env_pop_executor(); }
};

TENPORT_END_NAMESPACE

#endif
