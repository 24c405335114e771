// Completion events.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_EVENT_HPP
#define TENPORT_EVENT_HPP

#include "handle.hpp"

#include <chrono>

TENPORT_BEGIN_NAMESPACE

/// Work that completes once, with a status and a message.
class Event : public Handle<Event, tenport_event_t, tenport_event_retain, tenport_event_release> {
 public:
  static Result<Event> create() { return detail::make<Event>(tenport_event_create); }

  Status complete(const Status &outcome = {}) const {
    return Status(tenport_event_complete(get(), outcome.code(), outcome.ok() ? nullptr : outcome.error().what()));
  }
  bool is_complete() const { return tenport_event_is_complete(get()); }
  /// Waits for the event, and gives its status.
  Status wait() const { return Status(tenport_event_wait(get(), TENPORT_WAIT_FOREVER)); }
  /// As `wait`, but gives TENPORT_TIMED_OUT after `timeout`. A timeout of 0 or less only looks.
  Status wait_for(std::chrono::nanoseconds timeout) const {
    return Status(tenport_event_wait(get(), std::max<int64_t>(timeout.count(), 0)));
  }

  /// Calls `callback(const Status &)` once the event is complete. What it throws only sets its thread's last error.
  template <class Callback>
  Status add_callback(Callback callback) const {
    const tenport_event_callback_t run = [](void *user_data, tenport_status_t code, const char *message) {
      guard([&] { (*static_cast<Callback *>(user_data))(code == TENPORT_OK ? Status() : Error(code, message)); });
    };
    return detail::hand_over(std::move(callback), [&](void *user_data, tenport_destructor_t destructor) {
      return Status(tenport_event_add_callback(get(), run, user_data, destructor));
    });
  }
};

TENPORT_END_NAMESPACE

#endif
