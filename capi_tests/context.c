/* The host backend's own behaviour: threads, capacity, shared memory and fork. */
#define _POSIX_C_SOURCE 200809L
#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include "device.h"
#include "thread_count.h"

static const int64_t SHAPE[] = {16, 16};

static void threads_exist_only_while_there_is_work(void) {
  int before = thread_count();
  tenport_context_t *context = host_context(1000, 0), *none;
  tenport_event_t *gate = new_event();
  tenport_transfer_options_t options = after(&gate);
  tenport_tensor_t *tensor = moved_to(context, 999, counting_tensor(2, SHAPE), &options);
  CHECK(thread_count() == before && strcmp(tenport_context_device_name(context, 999), "cpu:999") == 0);
  complete_and_release(gate, TENPORT_OK, NULL);
  OK(await_tensor(tensor));
  for (int waited = 0; thread_count() > before; waited++, sleep_us(10000)) CHECK(waited < 6000);
  CHECK(counts_up(tensor));
  tenport_tensor_release(tensor);
  tenport_context_release(context);

  tenport_host_options_t too_many = TENPORT_INIT(tenport_host_options_t);
  too_many.device_count = 65537;
  FAILS(tenport_context_create_host(&too_many, &none), TENPORT_INVALID_ARGUMENT, "65537");
  OK(tenport_context_create_host(NULL, &context));
  CHECK(tenport_context_device_count(context) == 1 && !tenport_context_pjrt_client(context));
  tenport_context_release(context);
}

static void a_full_device_fails_and_recovers(void) {
  tenport_context_t *context = host_context(2, 1500);
  tenport_tensor_t *first = moved_to(context, 0, counting_tensor(2, SHAPE), NULL), *second;
  OK(await_tensor(first));
  OK(tenport_context_copy(context, first, 0, NULL, &second));
  FAILS(await_tensor(second), TENPORT_OUT_OF_MEMORY, "1024 of 1500");
  tenport_tensor_release(second);
  OK(tenport_context_copy(context, first, 1, NULL, &second));
  OK(await_tensor(second));
  tenport_tensor_release(first);
  OK(tenport_context_copy(context, second, 0, NULL, &first));
  CHECK(counts_up(first) && tenport_tensor_data(first) != tenport_tensor_data(second));
  tenport_tensor_release(first);
  tenport_tensor_release(second);
  tenport_context_release(context);
}

static void host_memory_is_wrapped_as_a_device_buffer(void) {
  tenport_context_t *context = host_context(1, 0);
  tenport_desc_t desc = desc_of(TENPORT_FLOAT32, 1, (int64_t[]){3});
  tenport_tensor_t *tensor;
  float values[] = {0, 1, 2};
  FAILS(tenport_context_wrap_buffer(context, &desc, TENPORT_DTYPE_DEFAULT, NULL, NULL, NULL, NULL, &tensor),
        TENPORT_INVALID_ARGUMENT, "buffer");
  OK(tenport_context_wrap_buffer(context, &desc, TENPORT_DTYPE_DEFAULT, values, NULL, NULL, NULL, &tensor));
  CHECK(counts_up(tensor) && tenport_tensor_data(tensor) == values);
  tenport_tensor_release(tensor);
  tenport_context_release(context);
}

static void a_device_keeps_its_queue_in_order(void) {
  tenport_context_t *context = host_context(1, 0);
  tenport_tensor_t *cell = moved_to(context, 0, tensor_of(TENPORT_INT32, 0, NULL, &(int32_t){-1}), NULL);
  tenport_event_t *done = NULL;
  int32_t read[200];
  OK(await_tensor(cell));
  for (int32_t i = 0; i < 200; i++) {
    tenport_tensor_t *value = tensor_of(TENPORT_INT32, 0, NULL, &i);
    tenport_event_release(done);
    OK(tenport_tensor_transfer_to(value, NULL, cell, &done));
    tenport_event_release(done);
    OK(tenport_tensor_download_into(cell, NULL, NULL, &read[i], 4, &done));
    tenport_tensor_release(value);
  }
  OK(await(done));
  for (int32_t i = 0; i < 200; i++) CHECK(read[i] == i);
  tenport_event_release(done);
  tenport_tensor_release(cell);
  tenport_context_release(context);
}

static void a_forked_child_waits_for_nothing_of_its_parents(void) {
#ifdef _WIN32
  not_run("a forked child");
#else
  tenport_context_t *contexts[] = {host_context(1, 0), unruly_context(0), cpu_plugin_context()};
  tenport_tensor_t *ready[COUNT(contexts)], *pending[COUNT(contexts)], *host = counting_tensor(2, SHAPE), *out;
  tenport_event_t *gate = new_event();
  tenport_transfer_options_t options = after(&gate);
  for (size_t i = 0; i < COUNT(contexts); i++) {
    ready[i] = moved_to(contexts[i], 0, tenport_tensor_retain(host), NULL);
    pending[i] = moved_to(contexts[i], 0, tenport_tensor_retain(host), &options);
    OK(await_tensor(ready[i]));
  }

  pid_t child = fork();
  if (child == 0) {
    alarm(120);
    for (size_t i = 0; i < COUNT(contexts); i++) {
      float values[256];
      FAILS(tenport_event_wait(tenport_tensor_ready(pending[i]), TENPORT_WAIT_FOREVER), TENPORT_ABORTED, "fork");
      FAILS(tenport_tensor_read(ready[i], TENPORT_FLOAT32, values, sizeof values), TENPORT_UNSUPPORTED, "fork");
      FAILS(tenport_context_upload(contexts[i], host, 0, NULL, &out, NULL), TENPORT_UNSUPPORTED, "fork");
    }
    CHECK(counts_up(moved_to(host_context(1, 0), 0, tenport_tensor_retain(host), NULL)));
  }

  /* Both processes let the pending transfers go on. In the child they must not reach a backend. */
  complete_and_release(gate, TENPORT_OK, NULL);
  for (size_t i = 0; i < COUNT(contexts); i++) {
    CHECK(child == 0 ? !tenport_tensor_buffer(pending[i]) : counts_up(pending[i]));
    tenport_tensor_release(pending[i]);
    tenport_tensor_release(ready[i]);
    tenport_context_release(contexts[i]);
  }
  if (child == 0) {
    CHECK(load(&unruly_buffers) == 1);
    /* The child leaves its parent's backends alone, which a leak check at exit would report. */
    execlp("true", "true", (char *)NULL);
    _exit(1);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  tenport_tensor_release(host);
#endif
}

int main(void) {
  threads_exist_only_while_there_is_work();
  a_full_device_fails_and_recovers();
  host_memory_is_wrapped_as_a_device_buffer();
  a_device_keeps_its_queue_in_order();
  a_forked_child_waits_for_nothing_of_its_parents();
  return 0;
}
