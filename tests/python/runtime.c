/* The C side of the Python tests: functions to call, and a runtime's own threads. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <tenport_dlpack.h>

#define FUNCTION(name)                                                                          \
  tenport_status_t name(void *user_data, const tenport_tensor_t *const *inputs, size_t input_count, \
                        tenport_tensor_t **outputs, size_t output_count)

static const tenport_device_t CUDA_0 = {kDLCUDA, 0};

/* What the last call saw. */
tenport_allocator_t seen_allocator;
void *seen_stream, *seen_user_data, *last_result;

static void look_around(void *user_data) {
  seen_user_data = user_data;
  seen_allocator = tenport_env_allocator();
  seen_stream = tenport_env_stream(CUDA_0);
}

/* Returns its last inputs. */
FUNCTION(identity) {
  look_around(user_data);
  for (size_t i = 0; i < output_count && i < input_count; i++) {
    outputs[output_count - 1 - i] = tenport_tensor_retain(inputs[input_count - 1 - i]);
  }
  return TENPORT_OK;
}

FUNCTION(to_float32) {
  tenport_convert_options_t options = TENPORT_INIT(tenport_convert_options_t);
  options.dtype = TENPORT_FLOAT32;
  options.use_allocator = 1;
  look_around(user_data);
  tenport_status_t status = tenport_tensor_convert(inputs[0], &options, outputs);
  last_result = tenport_tensor_data(outputs[0]);
  return status;
}

/* Fails after making an output. */
FUNCTION(fail) {
  identity(user_data, inputs, input_count, outputs, output_count);
  return tenport_set_last_error(TENPORT_OUT_OF_RANGE, "the runtime says no");
}

FUNCTION(fail_silently) { return TENPORT_DEVICE_ERROR; }

static pthread_t start(void *(*body)(void *), void *argument) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, body, argument)) abort();
  return thread;
}

static tenport_status_t fetch(void *tensor, const tenport_operand_t *operand, tenport_tensor_t **shards, size_t count) {
  shards[0] = tenport_tensor_retain(tensor);
  return TENPORT_OK;
}

typedef struct {
  const tenport_tensor_t *tensor;
  tenport_status_t status;
  char *message;
} announcement_t;

static void *announce(void *argument) {
  announcement_t *job = argument;
  tenport_desc_t desc = TENPORT_INIT(tenport_desc_t);
  tenport_tensor_describe(job->tensor, &desc);
  tenport_operand_t output = {.id = 7, .desc = &desc};
  tenport_op_info_t info = {.struct_size = sizeof info, .name = "c.op", .outputs = &output, .output_count = 1};
  tenport_operand_provider_t provider = {sizeof provider, fetch, NULL, (void *)job->tensor};
  job->status = tenport_hooks_announce(tenport_hooks_global(), TENPORT_HOOK_AFTER_OP, &info, &provider);
  job->message = strdup(tenport_last_error());
  return NULL;
}

/* Announces its input as an op's output, on a thread of its own. */
FUNCTION(announce_on_thread) {
  announcement_t job = {.tensor = inputs[0]};
  pthread_join(start(announce, &job), NULL);
  tenport_status_t status = tenport_set_last_error(job.status, job.message);
  free(job.message);
  return status;
}

static void *keep_busy(void *tensor) {
  for (;;) {
    announcement_t job = {.tensor = tensor};
    announce(&job);
    free(job.message);
  }
  return NULL;
}

/* Keeps announcing until the process ends. */
FUNCTION(announce_forever) {
  pthread_detach(start(keep_busy, tenport_tensor_retain(inputs[0])));
  return TENPORT_OK;
}

static tenport_tensor_t *held;

static void *release(void *unused) {
  tenport_tensor_release(held);
  return NULL;
}

FUNCTION(hold) {
  held = tenport_tensor_retain(inputs[0]);
  return TENPORT_OK;
}

void release_on_thread(void) { pthread_join(start(release, NULL), NULL); }

/* C's exit handlers run when the interpreter is gone. */
void release_at_exit(void) { atexit(release_on_thread); }

static void *release_hooks(void *hooks) {
  tenport_hooks_release(hooks);
  return NULL;
}

void release_hooks_on_thread(tenport_hooks_t *hooks) { pthread_join(start(release_hooks, hooks), NULL); }

/* What the C subscriber saw. */
char subscriber_name[64];
float subscriber_value;

static tenport_status_t record(void *user_data, tenport_op_t *op) {
  const tenport_op_info_t *info = tenport_op_info(op);
  tenport_tensor_t *output;
  strncpy(subscriber_name, info->name, sizeof subscriber_name - 1);
  tenport_status_t status = tenport_op_fetch(op, info->outputs, &output);
  if (status == TENPORT_OK) status = tenport_tensor_read(output, TENPORT_FLOAT32, &subscriber_value, sizeof(float));
  tenport_tensor_release(output);
  return status;
}

tenport_status_t subscribe(void) {
  return tenport_hooks_subscribe(tenport_hooks_global(), TENPORT_HOOK_AFTER_OP, record, NULL, NULL, NULL);
}

static tenport_status_t upload(void *user_data, const tenport_transfer_t *transfer, void **out_buffer) {
  *out_buffer = (void *)0x1000;
  return tenport_event_complete(transfer->done, TENPORT_OK, NULL);
}

static tenport_status_t download(void *user_data, const tenport_transfer_t *transfer) { return TENPORT_UNSUPPORTED; }

static void free_buffer(void *user_data, int32_t device_id, void *buffer) {}

/* A context whose buffers say that they are CUDA's. */
tenport_status_t create_cuda_context(tenport_context_t **out) {
  tenport_backend_t backend = {sizeof backend, 1, kDLCUDA, upload, download, .free_buffer = free_buffer};
  return tenport_context_create(&backend, NULL, NULL, out);
}
