// Lambdas as op callbacks and as providers.
#include "suite.hpp"

#include <unistd.h>

#include <filesystem>
#include <stdexcept>

namespace {

struct Runtime {
  Hooks hooks = Hooks::create();
  Tensor value = counting({3});
  Desc desc = value.describe();
  Operand output{1, &desc, nullptr, nullptr, nullptr, nullptr};

  template <class Fetch>
  Status run(Fetch fetch) {
    auto store = [&](const Operand &, Span<const Tensor> shards) { return shards[0].copy_to(value); };
    return hooks.announce(TENPORT_HOOK_AFTER_OP, OpInfo("op", {}, Operands(&output, 1)), fetch, store);
  }
  Status run() {
    return run([&](const Operand &, Span<Tensor> shards) { shards[0] = value; });
  }
};

void a_lambda_lives_as_long_as_its_subscription() {
  Runtime runtime;
  auto kept = std::make_shared<Tensor>();
  Subscription subscription = runtime.hooks.subscribe(TENPORT_HOOK_AFTER_OP, [kept](const Op &op) {
    CHECK(op.name() == "op" && op.inputs().empty() && op.point() == TENPORT_HOOK_AFTER_OP);
    *kept = op.snapshot(op.outputs()[0]);
    CHECK(op.snapshot_mesh(op.outputs()[0])->mesh().device_count() == 1);
    return op.replace(op.outputs()[0], Tensor::from_values<int8_t>({3}, {7, 8, 9}));
  });
  CHECK(runtime.run().ok() && holds(*kept, {0, 1, 2}) && holds(runtime.value, {7, 8, 9}));
  CHECK(!runtime.hooks.subscribe(0, [kept](const Op &) {}).ok() && kept.use_count() == 2);
  subscription = {};
  CHECK(kept.use_count() == 1 && !runtime.hooks.is_listening(TENPORT_HOOK_AFTER_OP));

  const uint64_t id = Hooks::global().subscribe(TENPORT_HOOK_BEFORE_OP, [kept](const Op &) {})->detach();
  CHECK(kept.use_count() == 2 && Hooks::global().unsubscribe(id).ok() && kept.use_count() == 1);
}

template <class Callback>
Status stopped_by(Callback callback) {
  Runtime runtime;
  const Subscription subscription = runtime.hooks.subscribe(TENPORT_HOOK_AFTER_OP, callback);
  return runtime.run();
}

void failures_cross_the_abi_as_statuses() {
  CHECK(fails(stopped_by([](const Op &) { return Error(TENPORT_ABORTED, "enough"); }), TENPORT_ABORTED, "enough"));
  Runtime runtime;
  const Subscription reader =
      runtime.hooks.subscribe(TENPORT_HOOK_AFTER_OP, [](const Op &op) { return op.fetch(op.outputs()[0]); });
  CHECK(fails(runtime.run(nullptr), TENPORT_UNAVAILABLE, "no data"));
  auto refuse = [&](const Operand &, Span<Tensor> shards) {
    shards[0] = runtime.value;
    return Error(TENPORT_DEVICE_ERROR, "link down");
  };
  CHECK(fails(runtime.run(refuse), TENPORT_DEVICE_ERROR, "link down"));
#if defined(__cpp_exceptions)
  CHECK(fails(stopped_by([](const Op &) { throw std::runtime_error("thrown"); }), TENPORT_ABORTED, "thrown"));
  CHECK(fails(stopped_by([](const Op &) { throw 3; }), TENPORT_ABORTED, "unknown type"));
  CHECK(fails(stopped_by([](const Op &) { Checkpoint::open("absent").check(); }), TENPORT_NOT_FOUND, "absent"));
  CHECK(runtime.run([](const Operand &, Span<Tensor>) { throw std::bad_alloc(); }).code() == TENPORT_OUT_OF_MEMORY);
#endif
}

void details_come_back_from_a_dump() {
  Runtime runtime;
  const std::string folder = std::string(std::getenv("TENPORT_TEST_TMPDIR")) + "/dump" + std::to_string(getpid());
  const OperandDetails details("out", TENPORT_DIRECTION_UNKNOWN);
  const double epsilon = 0.5;
  const int64_t stride[] = {2, 3};
  const tenport_attribute_t attributes[] = {attribute("eps", &epsilon), attribute("stride", Dims(stride))};
  runtime.output.extension = &details;
  OpInfo info("op", {}, Operands(&runtime.output, 1));
  info.attributes = attributes, info.attribute_count = 2;
  Subscription subscription = runtime.hooks.subscribe_dump(folder, "*", TENPORT_DUMP_OUTPUTS);
  auto fetch = [&](const Operand &, Span<Tensor> shards) { shards[0] = runtime.value; };
  CHECK(runtime.hooks.announce(TENPORT_HOOK_AFTER_OP, info, fetch).ok());

  subscription = runtime.hooks.subscribe(TENPORT_HOOK_AFTER_OP, [](const Op &op) {
    const OperandDetails seen = OperandDetails::of(op.outputs()[0]);
    CHECK(std::string(seen.name) == "out" && seen.direction == TENPORT_DIRECTION_UNKNOWN);
    CHECK(op.attributes()[0].kind == TENPORT_ATTRIBUTE_FLOAT && op.attributes()[1].count == 2);
    CHECK(holds(op.borrow(op.outputs()[0]), {0, 1, 2}));
    return Error(TENPORT_ABORTED, "seen");
  });
  CHECK(fails(runtime.hooks.replay(folder), TENPORT_ABORTED, "seen"));
  std::filesystem::remove_all(folder);
}

void a_diff_names_the_op_that_changed() {
  Runtime runtime;
  std::string golden = getenv("TENPORT_TEST_TMPDIR") + std::string("/golden-XXXXXX");
  CHECK(mkdtemp(golden.data()));
  Subscription dump = runtime.hooks.subscribe_dump(golden);
  CHECK(runtime.run().ok());
  dump = {};
  CHECK(Diff::create(golden, golden)->check().ok() && !Diff::create(golden, golden)->culprit());

  auto [live, subscription] = Diff::subscribe(runtime.hooks, golden).value();
  runtime.value = Tensor::zeros(runtime.value.describe());
  CHECK(fails(runtime.run(), TENPORT_MISMATCH, "The culprit is"));
  CHECK(live.culprit()->error == 1 && live.ops().size() == 1 && live.report()->find("100%") != std::string::npos);
}

}  // namespace

void test_hooks() {
  a_diff_names_the_op_that_changed();
  a_lambda_lives_as_long_as_its_subscription();
  failures_cross_the_abi_as_statuses();
  details_come_back_from_a_dump();
}
