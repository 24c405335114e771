/* The conformance suite's checks of when things happen: events, failures, threads and lifetimes. */
#include <tenport_dlpack.h>

#include "device.h"

static const int64_t SMALL[] = {4, 4};

static void the_host_buffer_is_released_once_it_is_read(tenport_context_t *context) {
  for (int64_t count = 16; count <= (under_valgrind() ? 1 << 12 : 1 << 20); count *= 256) {
    /* Aligned memory is what a plugin could keep instead of copying. */
    tenport_tensor_t *memory = counting_tensor(1, &count), *tensor;
    int releases = 0;
    tenport_tensor_t *host =
        lent_tensor(desc_of(TENPORT_FLOAT32, 1, &count), tenport_tensor_data(memory), (size_t)count * 4, &releases);
    tenport_event_t *gate = new_event(), *host_done;
    tenport_transfer_options_t options = after(&gate);
    OK(tenport_context_upload(context, host, nth_device(context, 0), &options, &tensor, &host_done));
    tenport_tensor_release(host);
    CHECK(load(&releases) == 0 && !tenport_event_is_complete(host_done));
    complete_and_release(gate, TENPORT_OK, NULL);
    OK(await(host_done));
    CHECK(load(&releases) == 1);
    memset(tenport_tensor_data(memory), 0xff, (size_t)count * 4);
    CHECK(counts_up(tensor));
    tenport_event_release(host_done);
    tenport_tensor_release(tensor);
    tenport_tensor_release(memory);
  }
}

static void *complete_soon(void *event) {
  sleep_us(2000);
  complete_and_release((tenport_event_t *)event, TENPORT_OK, NULL);
  return NULL;
}

static void pending_tensors_hide_their_data(tenport_context_t *context) {
  tenport_event_t *gate = new_event();
  tenport_transfer_options_t options = after(&gate);
  tenport_tensor_t *tensor = moved_to(context, 0, counting_tensor(2, SMALL), &options), *host, *row;
  OK(tenport_tensor_download(tensor, NULL, NULL, &host));
  OK(tenport_tensor_slice(host, 0, 1, 1, 1, &row));
  void *buffer;
  FAILS(tenport_tensor_wait_buffer(tensor, 0, &buffer), TENPORT_TIMED_OUT, "pending");
  CHECK(!tenport_tensor_data(tensor) && !tenport_tensor_buffer(tensor));
  CHECK(!tenport_tensor_data(host) && !tenport_tensor_data(row) && tenport_tensor_shape(host)[1] == 4);
  FAILS(tenport_event_wait(tenport_tensor_ready(row), 1000), TENPORT_TIMED_OUT, "pending");
  FAILS(tenport_event_complete((tenport_event_t *)tenport_tensor_ready(host), TENPORT_OK, NULL),
        TENPORT_INVALID_ARGUMENT, "library");

  pthread_t thread;
  DLTensor plain;
  CHECK(pthread_create(&thread, NULL, complete_soon, gate) == 0);
  OK(tenport_tensor_wait_buffer(tensor, PATIENCE_NS, &buffer));
  OK(tenport_dlpack_fill(row, &plain, NULL));
  CHECK(buffer && buffer == tenport_tensor_buffer(tensor));
  CHECK(*(float *)plain.data == 4 && plain.data == tenport_tensor_data(row));
  pthread_join(thread, NULL);
  tenport_tensor_release(row);
  tenport_tensor_release(host);
  tenport_tensor_release(tensor);
}

static void a_failure_fails_what_waited(tenport_context_t *context) {
  tenport_event_t *gates[] = {new_event(), new_event()};
  tenport_transfer_options_t options = after(gates), named = TENPORT_INIT(tenport_transfer_options_t);
  options.wait_count = 2;
  named.name = "logits";
  tenport_tensor_t *tensor = moved_to(context, 0, counting_tensor(2, SMALL), &options), *copy, *host;
  seen_t early = {0}, late = {0};
  OK(tenport_context_copy(context, tensor, nth_device(context, 1), NULL, &copy));
  OK(tenport_tensor_download(copy, NULL, &named, &host));
  watch(tenport_tensor_ready(host), &early);
  complete_and_release(gates[1], TENPORT_IO_ERROR, "the disk is gone");
  CHECK(load(&early.calls) == 0);
  complete_and_release(gates[0], TENPORT_OK, NULL);
  CHECK(fired_once(&early, TENPORT_IO_ERROR, "the disk is gone"));
  watch(tenport_tensor_ready(host), &late);
  CHECK(late.calls == 1 && fired_once(&late, TENPORT_IO_ERROR, "logits"));

  void *buffer;
  FAILS(tenport_tensor_wait_buffer(copy, PATIENCE_NS, &buffer), TENPORT_IO_ERROR, "disk");
  struct DLManagedTensorVersioned *exported;
  FAILS(tenport_dlpack_export(host, TENPORT_COPY_NEVER, &exported), TENPORT_IO_ERROR, "disk");
  FAILS(tenport_dlpack_export(copy, TENPORT_COPY_NEVER, &exported), TENPORT_IO_ERROR, "disk");
  tenport_tensor_release(host);
  tenport_tensor_release(copy);
  tenport_tensor_release(tensor);
}

static void uploads_can_wait_for_queued_work(tenport_context_t *context) {
  tenport_event_t *gate = new_event();
  tenport_transfer_options_t gated = after(&gate), queued = TENPORT_INIT(tenport_transfer_options_t);
  queued.after_queued_work = 1;
  tenport_tensor_t *all[] = {moved_to(context, 0, counting_tensor(2, SMALL), &gated), NULL, NULL, NULL};
  all[1] = moved_to(context, 0, counting_tensor(2, SMALL), &queued);
  all[2] = moved_to(context, 0, counting_tensor(2, SMALL), &queued);
  all[3] = moved_to(context, 0, counting_tensor(2, SMALL), NULL);
  CHECK(counts_up(all[3]));
  CHECK(!tenport_event_is_complete(tenport_tensor_ready(all[1])));
  CHECK(!tenport_event_is_complete(tenport_tensor_ready(all[2])));
  tenport_event_release(gate);
  FAILS(await_tensor(all[0]), TENPORT_ABORTED, "released");
  CHECK(counts_up(all[1]) && counts_up(all[2]));
  for (size_t i = 0; i < COUNT(all); i++) tenport_tensor_release(all[i]);
}

static void *read_often(void *tensor) {
  for (int i = 0; i < (under_valgrind() ? 3 : 50); i++) CHECK(counts_up((tenport_tensor_t *)tensor));
  return NULL;
}

static void two_threads_read_one_tensor(tenport_context_t *context) {
  tenport_tensor_t *tensor = moved_to(context, 2, counting_tensor(2, (int64_t[]){100, 300}), NULL);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, read_often, tensor) == 0);
  read_often(tensor);
  pthread_join(thread, NULL);
  tenport_tensor_release(tensor);
}

static void long_chains_take_no_stack(tenport_context_t *context) {
  for (int fails = 0; fails < 2; fails++) {
    tenport_event_t *gate = new_event();
    tenport_transfer_options_t options = after(&gate);
    tenport_tensor_t *tensor = moved_to(context, 0, counting_tensor(2, SMALL), &options), *next;
    for (size_t link = 0; link < (under_valgrind() ? 50u : fails ? 30000u : 2000u); link++, tensor = next) {
      OK(tenport_context_copy(context, tensor, nth_device(context, link), NULL, &next));
      tenport_tensor_release(tensor);
    }
    complete_and_release(gate, fails ? TENPORT_ABORTED : TENPORT_OK, "the first link broke");
    FAILS(await_tensor(tensor), fails ? TENPORT_ABORTED : TENPORT_OK, "the first link broke");
    CHECK(fails || counts_up(tensor));
    tenport_tensor_release(tensor);
  }
}

static void bad_calls_fail_by_return(tenport_context_t *context) {
  tenport_tensor_t *host = counting_tensor(2, SMALL), *tensor = moved_to(context, 0, tenport_tensor_retain(host), NULL);
  tenport_tensor_t *out;
  tenport_event_t *none = NULL, *event;
  tenport_transfer_options_t options = TENPORT_INIT(tenport_transfer_options_t), with_null = after(&none);
  int32_t id = nth_device(context, 0);
  options.name = "weights";
  FAILS(tenport_context_upload(context, host, 9999, &options, &out, &event), TENPORT_NOT_FOUND,
        "\"weights\": there is no device 9999");
  CHECK(out == NULL && event == NULL);
  FAILS(tenport_context_copy(context, tensor, -1, NULL, &out), TENPORT_NOT_FOUND, "-1");
  FAILS(tenport_context_upload(context, host, id, &with_null, &out, NULL), TENPORT_INVALID_ARGUMENT, "wait_for");
  FAILS(tenport_context_upload(context, tensor, id, NULL, &out, NULL), TENPORT_INVALID_ARGUMENT, "copy it");
  FAILS(tenport_context_copy(context, host, id, NULL, &out), TENPORT_INVALID_ARGUMENT, "no device context");
  FAILS(tenport_tensor_download(host, NULL, NULL, &out), TENPORT_INVALID_ARGUMENT, "no device context");
  FAILS(tenport_tensor_transfer_to(host, NULL, host, &event), TENPORT_INVALID_ARGUMENT, "no device context");
  OK(await_tensor(tensor));
  tenport_tensor_release(tensor);

  /* Device memory that the library has no driver for is never dereferenced. */
  tenport_desc_t desc = desc_of(TENPORT_FLOAT32, 2, SMALL);
  desc.device.device_type = kDLROCM;
  OK(tenport_tensor_wrap(&desc, (void *)256, 64, NULL, NULL, &tensor));
  FAILS(tenport_context_upload(context, tensor, id, NULL, &out, NULL), TENPORT_UNSUPPORTED, "rocm:0");
  tenport_tensor_release(tensor);
  tenport_tensor_release(host);
}

typedef struct {
  tenport_context_t *context;
  tenport_tensor_t *tensor;
  float values[16];
  seen_t downloaded;
} last_owner_t;

static void download_and_release_everything(void *user_data, tenport_status_t status, const char *message) {
  last_owner_t *self = (last_owner_t *)user_data;
  tenport_event_t *done;
  CHECK(status == TENPORT_OK && *message == 0);
  FAILS(tenport_tensor_read(self->tensor, TENPORT_FLOAT32, self->values, 64), TENPORT_WOULD_BLOCK, "callback");
  OK(tenport_tensor_download_into(self->tensor, NULL, NULL, self->values, 64, &done));
  watch(done, &self->downloaded);
  tenport_event_release(done);
  tenport_tensor_release(self->tensor);
  tenport_context_release(self->context);
}

/* Consumes the last reference to the context, with transfers in flight. */
static void everything_is_released_in_flight(tenport_context_t *context) {
  int destroyed = 0;
  tenport_event_t *gate = new_event();
  tenport_transfer_options_t options = after(&gate);
  last_owner_t owner = {.context = context};
  seen_t seen[8] = {{0}};
  for (size_t i = 0; i < COUNT(seen); i++) {
    tenport_tensor_t *tensor = moved_to(context, i, counting_tensor(2, (int64_t[]){200, 200}), &options);
    watch(tenport_tensor_ready(tensor), &seen[i]);
    tenport_tensor_release(tensor);
  }
  owner.tensor = moved_to(context, 0, counting_tensor(2, SMALL), &options);
  OK(tenport_context_set_layout_policy(context, narrowing_policy, &destroyed, count_call));
  OK(tenport_event_add_callback(tenport_tensor_ready(owner.tensor), download_and_release_everything, &owner, NULL));
  complete_and_release(gate, TENPORT_OK, NULL);
  for (size_t i = 0; i < COUNT(seen); i++) CHECK(fired_once(&seen[i], TENPORT_OK, ""));
  CHECK(fired_once(&owner.downloaded, TENPORT_OK, "") && owner.values[15] == 15);
  CHECK(reaches(&destroyed, 1));
}
