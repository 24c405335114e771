// How calls fail, and how callbacks fail without an exception crossing the C ABI.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_RESULT_HPP
#define TENPORT_RESULT_HPP

#include "../tenport.h"

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

// Each minor release, whose structs may be larger, and each of the two modes has its own inline code. One program may
// hold them side by side.
#if defined(__cpp_exceptions)
#define TENPORT_BEGIN_NAMESPACE \
  namespace tenport {           \
  inline namespace v1_2 {
#else
#define TENPORT_BEGIN_NAMESPACE \
  namespace tenport {           \
  inline namespace v1_2_no_exceptions {
#endif
#define TENPORT_END_NAMESPACE \
  }                           \
  }

TENPORT_BEGIN_NAMESPACE

/// A status other than TENPORT_OK, and its message.
class Error : public std::exception {
 public:
  /// For a callback to return or throw.
  Error(tenport_status_t status, std::string message) : status_(status), message_(std::move(message)) {}

  /// The status, such as TENPORT_INVALID_ARGUMENT.
  tenport_status_t status() const noexcept { return status_; }
  const char *status_name() const noexcept { return tenport_status_name(status_); }
  /// The message, which names the cause.
  const char *what() const noexcept override { return message_.c_str(); }

  /// Throws the error. Under -fno-exceptions it prints it and aborts.
  [[noreturn]] void raise() const {
#if defined(__cpp_exceptions)
    throw *this;
#else
    std::fprintf(stderr, "tenport: %s: %s\n", status_name(), what());
    std::abort();
#endif
  }

 private:
  tenport_status_t status_;
  std::string message_;
};

/// Success, which is the default, or an error.
class [[nodiscard]] Status {
 public:
  Status() = default;
  /// A failure.
  Status(Error error) : error_(std::move(error)) {}
  /// From the C call that this thread has just made.
  explicit Status(tenport_status_t status) {
    if (status != TENPORT_OK) error_.emplace(status, tenport_last_error());
  }

  /// Whether the call succeeded.
  bool ok() const noexcept { return !error_; }
  /// TENPORT_OK, or the error's status.
  tenport_status_t code() const noexcept { return error_ ? error_->status() : TENPORT_OK; }
  /// The error. Ask only after a failure.
  const Error &error() const { return error_.value(); }
  /// Raises the error, if there is one.
  void check() const {
    if (error_) error_->raise();
  }

 private:
  std::optional<Error> error_;
};

/// A value or an error. It converts to its value.
template <class T>
class [[nodiscard]] Result : public Status {
 public:
  /// A success.
  Result(T value) : value_(std::move(value)) {}
  /// A failure.
  Result(Error error) : Status(std::move(error)) {}

  /// The value. After a failure this raises the error.
  T &value() & { return check(), *value_; }
  /// The same for a const result.
  const T &value() const & { return check(), *value_; }
  /// The same, moving the value out.
  T value() && { return check(), std::move(*value_); }
  operator T() const & { return value(); }
  operator T() && { return std::move(*this).value(); }
  T *operator->() { return &value(); }
  const T *operator->() const { return &value(); }

 private:
  std::optional<T> value_;
};

namespace detail {

/// Calls a C function whose last argument receives a plain value.
template <class T, class Function, class... Args>
Result<T> call(Function function, Args... args) {
  T out{};
  Status status(function(args..., &out));
  if (!status.ok()) return status.error();
  return out;
}

}  // namespace detail

/// Runs a body that returns void or a Status, and reports its failure or its exception as a C call does.
/// Every callback runs in it, and so can your own `extern "C"` functions.
template <class Body>
tenport_status_t guard(Body &&body) noexcept {
  auto run = [&]() -> tenport_status_t {
    if constexpr (std::is_void_v<decltype(body())>) {
      return body(), TENPORT_OK;
    } else {
      const Status status = body();
      return status.ok() ? TENPORT_OK : tenport_set_last_error(status.code(), status.error().what());
    }
  };
#if defined(__cpp_exceptions)
  try {
    return run();
  } catch (const Error &error) {
    return tenport_set_last_error(error.status() == TENPORT_OK ? TENPORT_ABORTED : error.status(), error.what());
  } catch (const std::bad_alloc &error) {
    return tenport_set_last_error(TENPORT_OUT_OF_MEMORY, error.what());
  } catch (const std::exception &error) {
    return tenport_set_last_error(TENPORT_ABORTED, error.what());
  } catch (...) {
    return tenport_set_last_error(TENPORT_ABORTED, "a C++ exception of an unknown type");
  }
#else
  return run();
#endif
}

TENPORT_END_NAMESPACE

#endif
