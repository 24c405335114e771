// Settings of the process and of the calling thread.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_LIBRARY_HPP
#define TENPORT_LIBRARY_HPP

#include "result.hpp"

TENPORT_BEGIN_NAMESPACE

inline const char *version() { return tenport_version(); }
inline const char *isa() { return tenport_isa(); }
inline Status check_unique() { return Status(tenport_library_check_unique()); }
inline int32_t thread_count() { return tenport_threads_count(); }
inline Status set_thread_count(int32_t count) { return Status(tenport_threads_set_count(count)); }

/// The errno behind this thread's last failed call, or 0.
inline int32_t last_errno() { return tenport_last_errno(); }

inline void *current_stream(tenport_device_t device) { return tenport_env_stream(device); }

/// Sets this thread's current stream on a device until the end of the scope.
class StreamScope {
 public:
  StreamScope(tenport_device_t device, void *stream)
      : device_(device), previous_(tenport_env_set_stream(device, stream)) {}
  StreamScope(const StreamScope &) = delete;
  StreamScope &operator=(const StreamScope &) = delete;
  ~StreamScope() { tenport_env_set_stream(device_, previous_); }

 private:
  tenport_device_t device_;
  void *previous_;
};

TENPORT_END_NAMESPACE

#endif
