/* Contexts and shorthands for the device tests. Define _POSIX_C_SOURCE before including it. */
#ifndef TENPORT_TESTS_DEVICE_H
#define TENPORT_TESTS_DEVICE_H

#include "check.h"
#include "unruly_backend.h"

/* Long enough for any machine, so that a lost completion fails the test instead of hanging it. */
#define PATIENCE_NS 120000000000LL

static inline tenport_status_t await(const tenport_event_t *event) { return tenport_event_wait(event, PATIENCE_NS); }

static inline tenport_status_t await_tensor(const tenport_tensor_t *tensor) {
  return await(tenport_tensor_ready(tensor));
}

static inline int load(const int *counter) { return __atomic_load_n(counter, __ATOMIC_SEQ_CST); }

/* Whether a counter that other threads change comes to this value. */
static inline int reaches(const int *counter, int value) {
  for (long waited = 0; load(counter) != value && waited < PATIENCE_NS / 1000000; waited++) sleep_us(1000);
  return load(counter) == value;
}

static inline tenport_context_t *host_context(size_t device_count, size_t capacity) {
  tenport_host_options_t options = TENPORT_INIT(tenport_host_options_t);
  tenport_context_t *context;
  options.device_count = device_count;
  options.capacity = capacity;
  OK(tenport_context_create_host(&options, &context));
  return context;
}

/* XLA builds it only for Linux. */
static inline int has_cpu_plugin(void) {
#ifdef _WIN32
  not_run("the cases that need XLA's CPU plugin");
  return 0;
#else
  return 1;
#endif
}

static inline tenport_context_t *cpu_plugin_context(void) {
  tenport_pjrt_option_t option = {.name = "cpu_device_count", .int_value = 4};
  tenport_context_t *context;
  OK(tenport_context_create_pjrt(getenv("TENPORT_TEST_CPU_PLUGIN"), &option, 1, &context));
  CHECK(tenport_context_device_count(context) == 4);
  return context;
}

/* The id of a context's nth device, counting round. */
static inline int32_t nth_device(const tenport_context_t *context, size_t n) {
  return tenport_context_device(context, n % tenport_context_device_count(context)).device_id;
}

static inline tenport_event_t *new_event(void) {
  tenport_event_t *event;
  OK(tenport_event_create(&event));
  return event;
}

static inline void complete_and_release(tenport_event_t *event, tenport_status_t status, const char *message) {
  OK(tenport_event_complete(event, status, message));
  tenport_event_release(event);
}

static inline tenport_transfer_options_t after(tenport_event_t *const *event) {
  tenport_transfer_options_t options = TENPORT_INIT(tenport_transfer_options_t);
  options.wait_for = (const tenport_event_t *const *)event;
  options.wait_count = 1;
  return options;
}

/* Starts an upload to the nth device, and releases the host tensor. */
static inline tenport_tensor_t *moved_to(const tenport_context_t *context, size_t n, tenport_tensor_t *host,
                                         const tenport_transfer_options_t *options) {
  tenport_tensor_t *tensor;
  OK(tenport_context_upload(context, host, nth_device(context, n), options, &tensor, NULL));
  tenport_tensor_release(host);
  return tensor;
}

/* Views that cut a dimension over the context's first four devices. */
static inline tenport_mesh_tensor_t *split_over(const tenport_context_t *context, const tenport_tensor_t *tensor,
                                                int32_t dim) {
  const int64_t count = tenport_context_device_count(context) < 4 ? 1 : 4;
  const tenport_placement_t placement = {TENPORT_PLACEMENT_SHARD, dim};
  int32_t ids[4];
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *shards;
  for (size_t n = 0; n < COUNT(ids); n++) ids[n] = nth_device(context, n);
  OK(tenport_mesh_create(&count, 1, ids, &mesh));
  OK(tenport_tensor_distribute(tensor, mesh, &placement, &shards));
  tenport_mesh_release(mesh);
  return shards;
}

/* A tensor over the caller's memory, whose release is counted. */
static inline tenport_tensor_t *lent_tensor(tenport_desc_t desc, void *data, size_t size, int *releases) {
  tenport_tensor_t *tensor;
  OK(tenport_tensor_wrap(&desc, data, size, releases, count_call, &tensor));
  return tensor;
}

/* Whether the values, read as float32, are 0, 1, 2, ... */
static inline int counts_up(const tenport_tensor_t *tensor) {
  int64_t count = tenport_tensor_element_count(tensor);
  tenport_tensor_t *expected = counting_tensor(1, &count);
  int same = reads_as(tensor, TENPORT_FLOAT32, tenport_tensor_data(expected), (size_t)count * sizeof(float));
  tenport_tensor_release(expected);
  return same;
}

/* What a completion callback saw. `destroyed` is counted last. */
typedef struct {
  int calls, destroyed;
  tenport_status_t status;
  char message[256];
} seen_t;

static inline void seen_call(void *user_data, tenport_status_t status, const char *message) {
  seen_t *seen = (seen_t *)user_data;
  seen->status = status;
  snprintf(seen->message, sizeof seen->message, "%s", message);
  count_call(&seen->calls);
}

static inline void seen_destroy(void *user_data) { count_call(&((seen_t *)user_data)->destroyed); }

static inline void watch(const tenport_event_t *event, seen_t *seen) {
  OK(tenport_event_add_callback(event, seen_call, seen, seen_destroy));
}

static inline int fired_once(const seen_t *seen, tenport_status_t status, const char *text) {
  return reaches(&seen->destroyed, 1) && seen->calls == 1 && seen->status == status && strstr(seen->message, text);
}

/* A layout policy: int64 as int32, and float32 as tiled bfloat8_b. */
static inline tenport_status_t narrowing_policy(void *user_data, const tenport_desc_t *logical,
                                                tenport_convert_options_t *stored) {
  (void)user_data;
  if (same_dtype(logical->dtype, TENPORT_INT64)) stored->dtype = TENPORT_INT32;
  if (same_dtype(logical->dtype, TENPORT_FLOAT32)) stored->dtype = TENPORT_BFLOAT8_B;
  return same_dtype(logical->dtype, TENPORT_FLOAT64) ? TENPORT_UNSUPPORTED : TENPORT_OK;
}

#endif
