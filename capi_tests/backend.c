/* The contract with a backend table, through a backend that the test completes by hand. */
#define _POSIX_C_SOURCE 200809L
#include <tenport_dlpack.h>

#include "device.h"

static const int64_t SHAPE[] = {2, 3};

static struct {
  /* The last transfer, with its events retained. */
  tenport_transfer_t transfer;
  tenport_desc_t desc;
  char name[32];
  tenport_status_t answer;
  const char *refusal;
  float memory[6];
  int frees, destroyed;
} stub;

static tenport_status_t stub_upload(void *user_data, const tenport_transfer_t *transfer, void **out) {
  CHECK(user_data == &stub.destroyed && transfer->struct_size == sizeof *transfer);
  if (stub.refusal) OK(tenport_event_complete(transfer->done, stub.answer, stub.refusal));
  if (stub.answer != TENPORT_OK) return stub.answer;
  stub.transfer = *transfer;
  stub.desc = *transfer->desc;
  snprintf(stub.name, sizeof stub.name, "%s", transfer->name);
  tenport_event_retain(transfer->done);
  tenport_event_retain(transfer->host_done);
  memcpy(*out = stub.memory, transfer->host, transfer->size);
  return TENPORT_OK;
}

static tenport_status_t stub_download(void *user_data, const tenport_transfer_t *transfer) {
  (void)user_data;
  memcpy(transfer->host, transfer->buffer, transfer->size);
  return tenport_event_complete(transfer->done, TENPORT_OK, NULL);
}

static void stub_free(void *user_data, int32_t device_id, void *buffer) {
  CHECK(user_data == &stub.destroyed && device_id == 1 && buffer == stub.memory && stub.destroyed == 0);
  stub.frees++;
}

static tenport_backend_t stub_table(int32_t device_type) {
  tenport_backend_t backend = TENPORT_INIT(tenport_backend_t);
  memset(&stub, 0, sizeof stub);
  backend.device_count = 2;
  backend.device_type = device_type;
  backend.upload = stub_upload;
  backend.download = stub_download;
  backend.free_buffer = stub_free;
  return backend;
}

static tenport_context_t *stub_context(int32_t device_type) {
  tenport_backend_t backend = stub_table(device_type);
  tenport_context_t *context;
  OK(tenport_context_create(&backend, &stub.destroyed, count_call, &context));
  return context;
}

static void an_incomplete_table_is_refused(void) {
  tenport_backend_t backend = stub_table(-3);
  tenport_context_t *context;
  FAILS(tenport_context_create(&backend, &stub.destroyed, count_call, &context), TENPORT_INVALID_ARGUMENT, "-3");
  backend.download = NULL;
  FAILS(tenport_context_create(&backend, &stub.destroyed, count_call, &context), TENPORT_INVALID_ARGUMENT, "download");
  CHECK(context == NULL && stub.destroyed == 0);
}

static void an_upload_that_fails_midway_frees_its_buffer(void) {
  tenport_context_t *context = stub_context(0);
  tenport_transfer_options_t options = TENPORT_INIT(tenport_transfer_options_t);
  options.name = "bias";
  options.stream = 7;
  options.after_queued_work = 1;
  float values[6] = {0};
  int releases = 0;
  tenport_tensor_t *host = lent_tensor(desc_of(TENPORT_FLOAT32, 2, SHAPE), values, sizeof values, &releases), *tensor;
  tenport_event_t *host_done;
  OK(tenport_context_upload(context, host, 1, &options, &tensor, &host_done));
  tenport_tensor_release(host);
  tenport_context_release(context);
  CHECK(stub.transfer.host == values && stub.transfer.size == 24 && stub.transfer.device_id == 1);
  CHECK(stub.transfer.stream == 7 && stub.transfer.after_queued_work && strcmp(stub.name, "bias") == 0);
  CHECK(stub.desc.shape[1] == 3 && stub.desc.device.device_type == kDLExtDev && releases == 0);

  complete_and_release(stub.transfer.host_done, TENPORT_OK, NULL);
  OK(tenport_event_wait(host_done, 0));
  CHECK(releases == 1 && !tenport_event_is_complete(tenport_tensor_ready(tensor)));
  complete_and_release(stub.transfer.done, TENPORT_DEVICE_ERROR, "parity error");
  FAILS(await_tensor(tensor), TENPORT_DEVICE_ERROR, "upload of \"bias\" on device:1: parity error");
  CHECK(stub.frees == 0);
  tenport_tensor_release(tensor);
  CHECK(stub.frees == 1 && stub.destroyed == 1);
  tenport_event_release(host_done);
}

static void a_buffer_is_given_before_its_contents_arrive(void) {
  tenport_context_t *context = stub_context(0);
  tenport_tensor_t *host = counting_tensor(2, SHAPE), *row;
  tenport_tensor_t *tensor = moved_to(context, 1, tenport_tensor_retain(host), NULL);
  void *buffer;
  OK(tenport_tensor_wait_buffer(tensor, 0, &buffer));
  CHECK(buffer == stub.memory && !tenport_event_is_complete(tenport_tensor_ready(tensor)));
  OK(tenport_tensor_slice(tensor, 0, 1, 1, 1, &row));
  FAILS(tenport_tensor_wait_buffer(row, 0, &buffer), TENPORT_INVALID_ARGUMENT, "view");
  FAILS(tenport_tensor_wait_buffer(host, 0, &buffer), TENPORT_INVALID_ARGUMENT, "no device context");
  tenport_event_release(stub.transfer.host_done);
  complete_and_release(stub.transfer.done, TENPORT_OK, NULL);
  tenport_tensor_release(row), tenport_tensor_release(tensor), tenport_tensor_release(host);
  tenport_context_release(context);
}

static void a_refusal_comes_through_the_event(void) {
  tenport_context_t *context = stub_context(0);
  stub.answer = TENPORT_OUT_OF_MEMORY;
  for (int explained = 0; explained < 2; explained++, stub.refusal = "bank 3 is full") {
    tenport_tensor_t *tensor = moved_to(context, 1, counting_tensor(2, SHAPE), NULL);
    FAILS(await_tensor(tensor), TENPORT_OUT_OF_MEMORY, explained ? "bank 3 is full" : "refused");
    tenport_tensor_release(tensor);
  }
  tenport_context_release(context);
  CHECK(stub.frees == 0 && stub.destroyed == 1);
}

static void a_runtime_wraps_its_buffers(void) {
  tenport_context_t *context = stub_context(0);
  int32_t stored[6] = {1, -2, 3, 4, 5, 6};
  int releases = 0;
  tenport_desc_t desc = desc_of(TENPORT_INT32, 2, SHAPE);
  tenport_event_t *computed = new_event(), *none;
  tenport_tensor_t *tensor;
  desc.device.device_id = 2;
  FAILS(tenport_context_wrap_buffer(context, &desc, TENPORT_INT64, stored, NULL, &releases, count_call, &tensor),
        TENPORT_NOT_FOUND, "no device 2");
  FAILS(tenport_context_wrap_buffer(context, NULL, TENPORT_INT64, stored, NULL, &releases, count_call, &tensor),
        TENPORT_INVALID_ARGUMENT, "desc");
  desc.device.device_id = 1;
  OK(tenport_context_wrap_buffer(context, &desc, TENPORT_INT64, stored, computed, &releases, count_call, &tensor));
  CHECK(tenport_tensor_buffer(tensor) == NULL);
  complete_and_release(computed, TENPORT_OK, NULL);
  CHECK(tenport_tensor_buffer(tensor) == stored && tenport_tensor_data(tensor) == NULL);
  int64_t read[6];
  OK(tenport_tensor_read(tensor, TENPORT_DTYPE_DEFAULT, read, sizeof read));
  CHECK(read[1] == -2 && read[5] == 6);
  FAILS(tenport_tensor_transfer_to(tensor, NULL, tensor, &none), TENPORT_UNSUPPORTED, "existing buffer");
  CHECK(releases == 0);
  tenport_tensor_release(tensor);
  CHECK(releases == 1 && stub.frees == 0);
  tenport_context_release(context);
}

static void buffers_of_a_dlpack_type_are_exported_in_place(void) {
  const int32_t types[] = {kDLCUDA, kDLOpenCL};
  for (size_t i = 0; i < COUNT(types); i++) {
    tenport_context_t *context = stub_context(types[i]);
    tenport_desc_t desc = desc_of(TENPORT_FLOAT32, 2, SHAPE);
    tenport_tensor_t *tensor, *row;
    DLManagedTensorVersioned *exported;
    stub.memory[3] = 9;
    OK(tenport_context_wrap_buffer(context, &desc, TENPORT_DTYPE_DEFAULT, stub.memory, NULL, NULL, NULL, &tensor));
    OK(tenport_tensor_slice(tensor, 0, 1, 1, 1, &row));
    CHECK(reads_as(row, TENPORT_FLOAT32, stub.memory + 3, 12));
    OK(tenport_dlpack_export(row, TENPORT_COPY_NEVER, &exported));
    tenport_tensor_release(row);
    tenport_tensor_release(tensor);
    tenport_context_release(context);
    /* An offset is folded into an address, but never into a handle. */
    CHECK((int32_t)exported->dl_tensor.device.device_type == types[i] && stub.destroyed == 0);
    CHECK(exported->dl_tensor.data == stub.memory + (i ? 0 : 3) && exported->dl_tensor.byte_offset == (i ? 12u : 0u));
    exported->deleter(exported);
    CHECK(stub.destroyed == 1);
  }
}

int main(void) {
  an_incomplete_table_is_refused();
  an_upload_that_fails_midway_frees_its_buffer();
  a_buffer_is_given_before_its_contents_arrive();
  a_refusal_comes_through_the_event();
  a_runtime_wraps_its_buffers();
  buffers_of_a_dlpack_type_are_exported_in_place();
  return 0;
}
