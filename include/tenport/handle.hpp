// What the wrapper's classes are made of: references, spans and growable structs.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_HANDLE_HPP
#define TENPORT_HANDLE_HPP

#include "result.hpp"

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <vector>

TENPORT_BEGIN_NAMESPACE

/// Borrowed elements, as C++20's std::span. One made from a braced list is good only as an argument.
template <class T>
class Span {
 public:
  constexpr Span() = default;
  /// Over `size` elements from `data` on.
  template <class Pointer, class = std::enable_if_t<std::is_convertible_v<Pointer, T *>>>
  constexpr Span(Pointer data, size_t size) : data_(data), size_(size) {}
  /// Over a braced list.
  constexpr Span(const std::initializer_list<std::remove_const_t<T>> &list) : Span(list.begin(), list.size()) {}
  /// Over an array, a vector or any other contiguous range.
  template <class Range, class Element = std::remove_pointer_t<decltype(std::data(std::declval<Range &>()))>,
            class = std::enable_if_t<std::is_convertible_v<Element (*)[], T (*)[]>>>
  constexpr Span(Range &&range) : Span(std::data(range), std::size(range)) {}

  /// The first element.
  constexpr T *data() const { return data_; }
  /// The number of elements.
  constexpr size_t size() const { return size_; }
  /// The bytes of all elements.
  constexpr size_t size_bytes() const { return size_ * sizeof(T); }
  /// Whether there is no element.
  constexpr bool empty() const { return size_ == 0; }
  /// The first element, for loops.
  constexpr T *begin() const { return data_; }
  /// One past the last element.
  constexpr T *end() const { return data_ + size_; }
  constexpr T &operator[](size_t index) const { return data_[index]; }
  friend bool operator==(Span a, Span b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }
  friend bool operator!=(Span a, Span b) { return !(a == b); }

 private:
  T *data_ = nullptr;
  size_t size_ = 0;
};

/// A shape, or strides.
using Dims = Span<const int64_t>;

/// A C struct that starts as TENPORT_INIT leaves it.
template <class C>
struct Sized : C {
  /// All defaults.
  Sized() : C{} { this->struct_size = sizeof(C); }
  /// A copy of the C struct.
  Sized(const C &other) : C(other) {}
};

/// One reference to a C object, or none.
template <class Self, class C, C *(*retain)(const C *), void (*release)(C *)>
class Handle {
 public:
  /// The C object's type, such as tenport_tensor_t.
  using CType = C;

  Handle() = default;
  /// Shares the object.
  Handle(const Handle &other) : raw_(retain(other.raw_)) {}
  /// Takes the reference, and leaves `other` empty.
  Handle(Handle &&other) noexcept : raw_(other.detach()) {}
  Handle &operator=(Handle other) noexcept { return std::swap(raw_, other.raw_), *this; }
  ~Handle() { release(raw_); }

  /// Takes over a reference that the caller owns.
  static Self adopt(C *raw) {
    Self self;
    static_cast<Handle &>(self).raw_ = raw;
    return self;
  }
  /// Adds a reference to an object that the caller only borrows.
  static Self share(const C *raw) { return adopt(retain(raw)); }

  /// Lends the C handle, which is NULL if this is empty.
  C *get() const { return raw_; }
  /// Gives the reference up, for the caller to release.
  [[nodiscard]] C *detach() { return std::exchange(raw_, nullptr); }
  explicit operator bool() const { return raw_ != nullptr; }

 private:
  C *raw_ = nullptr;
};

namespace detail {

/// Calls a C function whose last argument receives a new handle.
template <class T, class Function, class... Args>
Result<T> make(Function function, Args... args) {
  auto raw = call<typename T::CType *>(function, args...);
  if (!raw.ok()) return raw.error();
  return T::adopt(raw.value());
}

/// Gives `call` a moved `value` as `user_data` and its destructor. Ownership passes only if the call succeeds.
template <class T, class Call>
auto hand_over(T value, Call call) {
  auto owned = std::make_unique<T>(std::move(value));
  auto result = call(static_cast<void *>(owned.get()), +[](void *user_data) { delete static_cast<T *>(user_data); });
  if (result.ok()) (void)owned.release();
  return result;
}

/// Calls a C function that ends in `user_data`, its destructor and a new handle.
template <class T, class Owner, class Function, class... Args>
Result<T> make_owning(Owner owner, Function function, Args... args) {
  return hand_over(std::move(owner), [&](void *user_data, tenport_destructor_t destructor) {
    return make<T>(function, args..., user_data, destructor);
  });
}

template <class T>
std::vector<typename T::CType *> raw_handles(Span<const T> handles) {
  std::vector<typename T::CType *> raw;
  for (const T &handle : handles) raw.push_back(handle.get());
  return raw;
}

/// A rank that is too large stays too large, for the library to refuse.
inline int32_t rank_of(size_t size) { return static_cast<int32_t>(std::min<size_t>(size, INT32_MAX)); }

/// For C calls that take an array without its length.
inline Status check_count(const char *name, size_t given, size_t due) {
  if (given == 0 || given == due) return {};
  return Error(TENPORT_INVALID_ARGUMENT,
               name + (" has " + std::to_string(given)) + " entries, not " + std::to_string(due));
}

}  // namespace detail

TENPORT_END_NAMESPACE

#endif
