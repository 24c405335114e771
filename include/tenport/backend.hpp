// A C++ class as the table of callbacks that moves a runtime's own buffers.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_BACKEND_HPP
#define TENPORT_BACKEND_HPP

#include "event.hpp"

TENPORT_BEGIN_NAMESPACE

/// A backend is a class with these members, as tenport_backend_t describes them. The last three are optional.
///
///     Result<void *> upload(const Transfer &);
///     Status download(const Transfer &);
///     void free_buffer(int32_t device_id, void *buffer);
///     Result<void *> copy(const Transfer &);
///     Status fill(const Transfer &);
///     Status download_range(const Transfer &, size_t offset);
///
/// Each transfer ends with `Event::share(transfer.done).complete()`, at once or later. See Context::create.
using Transfer = tenport_transfer_t;

namespace detail {

template <class Backend, class = void>
inline constexpr bool can_copy = false;
template <class Backend>
inline constexpr bool can_copy<Backend, std::void_t<decltype(std::declval<Backend &>().copy(Transfer{}))>> = true;
template <class Backend, class = void>
inline constexpr bool can_fill = false;
template <class Backend>
inline constexpr bool can_fill<Backend, std::void_t<decltype(std::declval<Backend &>().fill(Transfer{}))>> = true;
template <class Backend, class = void>
inline constexpr bool can_download_range = false;
template <class Backend>
inline constexpr bool
    can_download_range<Backend, std::void_t<decltype(std::declval<Backend &>().download_range(Transfer{}, 0))>> = true;

/// A refusal's message travels in `done`. A copy that is unsupported is no failure: it is staged instead.
template <class Body>
tenport_status_t start_transfer(const Transfer &transfer, bool may_decline, Body body) {
  const tenport_status_t code = guard(body);
  const bool failed = code != TENPORT_OK && !(may_decline && code == TENPORT_UNSUPPORTED);
  if (failed) tenport_event_complete(transfer.done, code, tenport_last_error());
  return code;
}

inline Status take_buffer(const Result<void *> &made, void **out) {
  if (made.ok()) *out = made.value();
  return made;
}

/// Its `user_data` is a std::shared_ptr<Backend>.
template <class Backend>
struct BackendTable : Sized<tenport_backend_t> {
  static Backend &of(void *user_data) { return **static_cast<std::shared_ptr<Backend> *>(user_data); }

  BackendTable() {
    upload = [](void *self, const Transfer *transfer, void **out) {
      return start_transfer(*transfer, false, [&] { return take_buffer(of(self).upload(*transfer), out); });
    };
    download = [](void *self, const Transfer *transfer) {
      return start_transfer(*transfer, false, [&] { return of(self).download(*transfer); });
    };
    free_buffer = [](void *self, int32_t device_id, void *buffer) {
      guard([&] { of(self).free_buffer(device_id, buffer); });
    };
    if constexpr (can_copy<Backend>) {
      copy = [](void *self, const Transfer *transfer, void **out) {
        return start_transfer(*transfer, true, [&] { return take_buffer(of(self).copy(*transfer), out); });
      };
    }
    if constexpr (can_fill<Backend>) {
      fill = [](void *self, const Transfer *transfer) {
        return start_transfer(*transfer, false, [&] { return of(self).fill(*transfer); });
      };
    }
    if constexpr (can_download_range<Backend>) {
      download_range = [](void *self, const Transfer *transfer, size_t offset) {
        return start_transfer(*transfer, false, [&] { return of(self).download_range(*transfer, offset); });
      };
    }
  }
};

}  // namespace detail

TENPORT_END_NAMESPACE

#endif
