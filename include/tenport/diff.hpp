// Finding the first wrong op of a run, from its dump or as it happens.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_DIFF_HPP
#define TENPORT_DIFF_HPP

#include "hooks.hpp"

TENPORT_BEGIN_NAMESPACE

/// What a diff allows, pairs and ignores.
using DiffOptions = Sized<tenport_diff_options_t>;
/// What was found of one op. Its strings live as long as the diff.
using DiffOp = Sized<tenport_diff_op_t>;

/// A run's ops beside those of a golden run, and which of them is at fault.
class Diff : public Handle<Diff, tenport_diff_t, tenport_diff_retain, tenport_diff_release> {
 public:
  static Result<Diff> create(const std::string &golden, const std::string &actual, const DiffOptions &options = {}) {
    return detail::make<Diff>(tenport_diff_create, golden.c_str(), actual.c_str(), &options);
  }
  /// Compares each op that is announced with the dump `golden`. The diff grows for as long as the subscription lasts.
  static Result<std::pair<Diff, Subscription>> subscribe(const Hooks &hooks, const std::string &golden,
                                                         const DiffOptions &options = {}) {
    uint64_t id = 0;
    auto diff = detail::make<Diff>([&](tenport_diff_t **out) {
      return tenport_hooks_subscribe_diff(hooks.get(), golden.c_str(), &options, out, &id);
    });
    if (!diff.ok()) return diff.error();
    return std::pair(std::move(diff).value(), Subscription(hooks, id));
  }

  Status check() const { return Status(tenport_diff_check(get())); }

  /// The ops of one of the diff's lists.
  std::vector<DiffOp> ops(tenport_diff_list_t list = TENPORT_DIFF_OPS) const {
    std::vector<DiffOp> all(tenport_diff_op_count(get(), list));
    size_t count = 0;
    while (count < all.size() && tenport_diff_op(get(), list, count, &all[count]) == TENPORT_OK) count++;
    all.resize(count);
    return all;
  }
  /// The first wrong op, if there is one.
  std::optional<DiffOp> culprit() const {
    const std::vector<DiffOp> all = ops(TENPORT_DIFF_CULPRITS);
    return all.empty() ? std::nullopt : std::optional(all[0]);
  }

  Result<std::string> report(tenport_report_format_t format = TENPORT_REPORT_TEXT) const {
    auto text = detail::call<const char *>(tenport_diff_report, get(), format);
    if (!text.ok()) return text.error();
    return std::string(text.value());
  }
};

TENPORT_END_NAMESPACE

#endif
