// Events, contexts, a backend class and a PJRT plugin.
#include "suite.hpp"

#include <atomic>

namespace {

void events_report_to_lambdas() {
  const Event event = Event::create();
  std::string seen;
  event
      .add_callback([&](const Status &outcome) {
        seen = outcome.error().what();
#if defined(__cpp_exceptions)
        outcome.check();
#endif
      })
      .check();
  CHECK(!event.is_complete() && event.wait_for(std::chrono::seconds(-1)).code() == TENPORT_TIMED_OUT);
  event.complete(Error(TENPORT_DEVICE_ERROR, "hot")).check();
  CHECK(seen == "hot" && fails(event.wait(), TENPORT_DEVICE_ERROR, "hot"));
}

void tensors_travel(const Context &context) {
  const Tensor host = counting({2, 2});
  const Event gate = Event::create();
  Event host_done, ready;
  const Tensor first = context.upload(host, 0, {"x", {gate}}, &host_done), second = context.copy(first, 1);
  CHECK(!second.ready().is_complete() && !host_done.is_complete() && Context::of(second).get() == context.get());
  gate.complete().check();
  CHECK(holds(download(second, {TENPORT_INT8}), {0, 1, 2, 3}) && host_done.wait().ok() && second.buffer());
  CHECK(fails(second.data<const float>(), TENPORT_COPY_REQUIRED, "to_vector") && !Context::of(host));
  CHECK(fails(context.upload(host, 7, {"lost"}), TENPORT_NOT_FOUND, "lost") && *context.device_name(1));

  double values[4];
  CHECK(download_into(first, {TENPORT_FLOAT64}, values, sizeof values)->wait().ok() && values[3] == 3);
  CHECK(first.wait_buffer().value() == first.buffer() && !host.wait_buffer(std::chrono::seconds(0)).ok());
  const Desc desc = first.describe();
  CHECK(holds(context.wrap_buffer(&desc, {}, first.buffer(), {}, first), {0, 1, 2, 3}));

  const MeshTensor spread =
      context.upload(MeshTensor::distribute(host, Mesh::create({2}), {shard(0)}).value(), {}, &ready);
  CHECK(ready.wait().ok() && holds(download(spread)->shard(1), {2, 3}));
}

void a_layout_is_chosen_by_transfer_or_by_name() {
  const Context context = Context::host();
  context
      .set_layout_policy([](const char *name, const tenport_desc_t &, tenport_convert_options_t &stored) {
        if (name == std::string("ids")) stored.dtype = TENPORT_INT16;
      })
      .check();
  TransferOptions options{"ids"};
  CHECK(context.upload(counting({2, 3}), 0, options)->byte_size() == 12);
  options.format = {TENPORT_DTYPE_DEFAULT, "{0,1}"};
  const Tensor columns = context.upload(counting({2, 3}), 0, options);
  CHECK(columns.strides()[1] == 2 && holds(columns, {0, 1, 2, 3, 4, 5}));
}

void the_host_backend_follows_a_policy() {
  const Context context = Context::host({2});
  tensors_travel(context);
  context
      .set_layout_policy([](const tenport_desc_t &logical, tenport_convert_options_t &stored) {
        stored.dtype = TENPORT_INT16;
        return logical.rank == 1 ? Status() : Error(TENPORT_UNSUPPORTED, "vectors only");
      })
      .check();
  const Tensor narrow = context.upload(counting({3}), 0);
  CHECK(narrow.dtype() == TENPORT_INT16 && narrow.logical_dtype() == TENPORT_FLOAT32);
  CHECK(context.upload(counting({1, 1}), 0).code() == TENPORT_UNSUPPORTED);
  CHECK(transfer_to(Tensor::from_values<int8_t>({3}, {4, 5, 6}), narrow)->wait().ok() && holds(narrow, {4, 5, 6}));
  CHECK(context.set_layout_policy(nullptr).ok() && context.upload(counting({3}), 0)->dtype() == TENPORT_FLOAT32);
}

struct Heap {
  Result<void *> upload(const Transfer &transfer) {
    if (transfer.size > 100) return Error(TENPORT_OUT_OF_MEMORY, "the heap is full");
    void *buffer = memcpy(malloc(transfer.size), transfer.host, transfer.size);
    Event::share(transfer.done).complete().check();
    return buffer;
  }
  Status download(const Transfer &transfer) {
    memcpy(transfer.host, transfer.buffer, transfer.size);
    return Event::share(transfer.done).complete();
  }
  void free_buffer(int32_t, void *buffer) { free(buffer); }
};

struct FullerHeap : Heap {
  std::atomic<int> declined{0}, ranges{0};

  Result<void *> copy(const Transfer &) { return declined++, Error(TENPORT_UNSUPPORTED, "no link"); }
  Status download_range(const Transfer &transfer, size_t offset) {
    ranges++;
    memcpy(transfer.host, static_cast<char *>(transfer.buffer) + offset, transfer.size);
    return Event::share(transfer.done).complete();
  }
  Status fill(const Transfer &transfer) {
    memcpy(transfer.buffer, transfer.host, transfer.size);
    return Event::share(transfer.done).complete();
  }
};

void a_class_is_a_backend() {
  const auto fuller = std::make_shared<FullerHeap>();
  const Context least = Context::create(std::make_shared<Heap>(), 2), most = Context::create(fuller, 2);
  tensors_travel(least);
  tensors_travel(most);
  CHECK(fuller->declined == 1 && least.device_count() == 2 && least.device(1).device_id == 1 && !least.pjrt_api());
  CHECK(fails(least.upload(counting({26}), 0)->ready().wait(), TENPORT_OUT_OF_MEMORY, "the heap is full"));
  const Tensor ones = Tensor::from_values<float>({2}, {1, 1}), target = most.upload(counting({2}), 0);
  CHECK(transfer_to(ones, target)->wait().ok() && holds(target, {1, 1}));
  CHECK(holds(most.upload(counting({4}), 0)->slice(0, 2, 2, 1), {2, 3}) && fuller->ranges == 1);
  CHECK(transfer_to(ones, least.upload(ones, 0)).code() == TENPORT_UNSUPPORTED);
}

void a_plugin_is_a_backend() {
  PjrtOption two{};
  two.name = "cpu_device_count";
  two.int_value = 2;
  const Context owner = Context::pjrt(getenv("TENPORT_TEST_CPU_PLUGIN"), {two});
  const Context borrower = Context::wrap_pjrt(owner.pjrt_api(), owner.pjrt_client(), owner);
  borrower.set_pjrt_dtypes({TENPORT_FLOAT32, TENPORT_INT32}).check();
  tensors_travel(borrower);
  CHECK(fails(borrower.set_pjrt_dtypes({TENPORT_INT8}), TENPORT_INVALID_ARGUMENT, "once"));
  CHECK(holds(borrower.pjrt_view(counting({2})), {0, 1}));
}

}  // namespace

void test_devices() {
  events_report_to_lambdas();
  the_host_backend_follows_a_policy();
  a_layout_is_chosen_by_transfer_or_by_name();
  a_class_is_a_backend();
  // The plugin is not clean under valgrind by itself.
  if (!under_valgrind()) a_plugin_is_a_backend();
}
