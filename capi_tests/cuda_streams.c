/* A CUDA tensor's stream, and each way in which the C API orders other work after it. */
#define _POSIX_C_SOURCE 200809L
#include "../tests/hardening/child.h"
#include "cuda_driver.h"

enum { ROWS = 8, COUNT_OF = ROWS * COLUMNS };

static int holds(const tenport_tensor_t *tensor, uint32_t value) {
  uint32_t words[COUNT_OF];
  OK(tenport_tensor_read(tensor, TENPORT_UINT32, words, sizeof words));
  return all_are(words, (size_t)tenport_tensor_element_count(tensor), value);
}

static void imports_and_views_carry_the_stream(int id, CUstream stream) {
  matrix_t matrix = late_matrix(id, stream, ROWS, 7);
  tenport_tensor_t *all[10] = {wrapped(&matrix)}, *host;
  DLManagedTensorVersioned *managed;
  DLManagedTensor *legacy;
  DLTensor plain;
  tenport_env_set_stream(cuda_device(id), stream);
  OK(tenport_dlpack_export(all[0], TENPORT_COPY_NEVER, &managed));
  OK(tenport_dlpack_import(managed, NULL, &all[1]));
  OK(tenport_dlpack_export_legacy(all[0], TENPORT_COPY_NEVER, &legacy));
  OK(tenport_dlpack_import_legacy(legacy, NULL, &all[2]));
  OK(tenport_dlpack_fill(all[0], &plain, NULL));
  OK(tenport_dlpack_borrow(&plain, 0, NULL, NULL, &all[3]));
  host = host_matrix(&matrix, 0);
  tenport_env_set_stream(cuda_device(id), NULL);
  OK(tenport_tensor_permute(all[0], (int32_t[]){1, 0}, 2, &all[4]));
  OK(tenport_tensor_slice(all[1], 0, 5, 2, -2, &all[5]));
  OK(tenport_tensor_reshape(all[2], (int64_t[]){COUNT_OF}, 1, &all[6]));
  OK(tenport_tensor_broadcast(all[3], (int64_t[]){1, ROWS, COLUMNS}, 3, &all[7]));
  OK(tenport_tensor_view_lanes(all[0], 2, &all[8]));
  OK(tenport_tensor_view_bytes(all[0], &all[9]));
  CHECK(!tenport_tensor_stream(host));
  for (uint32_t i = 0; i < COUNT(all); i++) {
    CHECK(tenport_tensor_stream(all[i]) == stream);
    fill_late(&matrix, i + 1);
    CHECK(i >= 8 || holds(all[i], i + 1));
  }
  for (size_t i = 0; i < COUNT(all); i++) tenport_tensor_release(all[i]);
  tenport_tensor_release(host);
  CHECK(matrix.releases == 1);
  free_matrix(&matrix);
}

typedef enum { EXPORT, EXPORT_LEGACY, FILL, VIEW, ROUTES } route_t;

static void hand_over(const tenport_tensor_t *tensor, route_t route, CUstream consumer) {
  DLManagedTensorVersioned *managed;
  DLManagedTensor *legacy;
  DLTensor plain;
  tenport_tensor_t *view;
  tenport_env_set_stream(tenport_tensor_device(tensor), route == VIEW ? NULL : consumer);
  if (route == EXPORT) OK(tenport_dlpack_export(tensor, TENPORT_COPY_NEVER, &managed)), managed->deleter(managed);
  if (route == EXPORT_LEGACY)
    OK(tenport_dlpack_export_legacy(tensor, TENPORT_COPY_NEVER, &legacy)), legacy->deleter(legacy);
  if (route == FILL) OK(tenport_dlpack_fill(tensor, &plain, NULL));
  if (route == VIEW) {
    OK(tenport_tensor_view_on_stream(tensor, consumer, &view));
    CHECK(tenport_tensor_stream(view) == (tenport_tensor_context(tensor) ? NULL : consumer));
    CHECK(tenport_tensor_data(view) == tenport_tensor_data(tensor));
    tenport_tensor_release(view);
  }
  tenport_env_set_stream(tenport_tensor_device(tensor), NULL);
}

static void a_consumers_stream_waits_and_the_host_does_not(int id, CUstream producer, CUstream consumer) {
  for (route_t route = EXPORT; route < ROUTES; route++) {
    matrix_t matrix = late_matrix(id, producer, ROWS, 7);
    tenport_tensor_t *tensor = wrapped(&matrix);
    int64_t waits = counted().waits;
    hand_over(tensor, route, consumer);
    CHECK(counted().waits == waits && stream_sees(consumer, &matrix, 7));
    tenport_tensor_release(tensor);
    free_matrix(&matrix);
  }
}

static void *read_there(void *tensor) { return CHECK(holds(tensor, 7)), NULL; }

static void *consume_there(void *matrix) {
  tenport_tensor_t *tensor = wrapped(matrix);
  hand_over(tensor, EXPORT, CU_STREAM_PER_THREAD);
  CHECK(stream_sees(CU_STREAM_PER_THREAD, matrix, 8));
  tenport_tensor_release(tensor);
  return NULL;
}

static void on_another_thread(void *(*body)(void *), void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, body, argument) == 0 && pthread_join(thread, NULL) == 0);
}

static void another_threads_default_stream_is_another_stream(int id) {
  matrix_t matrix = late_matrix(id, CU_STREAM_PER_THREAD, ROWS, 7);
  tenport_tensor_t *tensor = wrapped(&matrix);
  on_another_thread(read_there, tensor);
  fill_late(&matrix, 8);
  on_another_thread(consume_there, &matrix);
  tenport_tensor_release(tensor);
  free_matrix(&matrix);
}

static void the_callers_context_stays_current(int id, CUstream stream) {
  matrix_t matrix = late_matrix(id, stream, ROWS, 7);
  tenport_tensor_t *tensor = wrapped(&matrix), *host = host_matrix(&matrix, 9);
  for (int has_one = 0; has_one < 2; has_one++) {
    CUcontext current;
    if (has_one) CU(cuCtxPushCurrent(primary_context(0)));
    hand_over(tensor, EXPORT, NULL);
    OK(tenport_tensor_copy_to(host, NULL, tensor));
    CHECK(holds(tensor, 9));
    CU(cuCtxGetCurrent(&current));
    CHECK(current == (has_one ? primary_context(0) : NULL));
  }
  CU(cuCtxPopCurrent(NULL));
  tenport_tensor_release(host), tenport_tensor_release(tensor);
  free_matrix(&matrix);
}

typedef struct {
  tenport_tensor_t *tensor, *host, *other, *downloaded;
  CUstream consumer;
} completion_t;

static void call_within_a_callback(void *user_data, tenport_status_t status, const char *message) {
  completion_t *self = user_data;
  tenport_tensor_t *made;
  tenport_comparison_t comparison = TENPORT_INIT(tenport_comparison_t);
  const int64_t waits = counted().waits;
  CHECK(status == TENPORT_OK && !*message);
  FAILS(tenport_tensor_convert(self->tensor, NULL, &made), TENPORT_WOULD_BLOCK, "callback");
  FAILS(tenport_tensor_compare(self->tensor, self->host, NULL, &comparison), TENPORT_WOULD_BLOCK, "callback");
  FAILS(tenport_tensor_copy_to(self->tensor, NULL, self->host), TENPORT_WOULD_BLOCK, "callback");
  FAILS(tenport_tensor_copy_to(self->host, NULL, self->tensor), TENPORT_WOULD_BLOCK, "callback");
  FAILS(tenport_tensor_copy_to(self->other, NULL, self->tensor), TENPORT_WOULD_BLOCK, "callback");
  hand_over(self->tensor, EXPORT, self->consumer);
  CHECK(counted().waits == waits);
  OK(tenport_tensor_download(self->tensor, NULL, NULL, &self->downloaded));
}

static void a_callback_may_order_and_start_but_not_wait(int id, CUstream stream, CUstream consumer) {
  matrix_t other = late_matrix(id, consumer, ROWS, 8), matrix = late_matrix(id, stream, ROWS, 7);
  completion_t completion = {wrapped(&matrix), host_matrix(&matrix, 9), wrapped(&other), NULL, consumer};
  tenport_event_t *event = new_event();
  OK(tenport_event_add_callback(event, call_within_a_callback, &completion, NULL));
  complete_and_release(event, TENPORT_OK, NULL);
  CHECK(holds(completion.downloaded, 7) && holds(completion.host, 9) && stream_sees(consumer, &matrix, 7));
  tenport_tensor_release(completion.tensor), tenport_tensor_release(completion.host);
  tenport_tensor_release(completion.downloaded), tenport_tensor_release(completion.other);
  CHECK(reaches(&matrix.releases, 1));
  free_matrix(&matrix), free_matrix(&other);
}

static void *complete_later(void *gate) { return sleep_us(20000), complete_and_release(gate, TENPORT_OK, NULL), NULL; }

static void a_write_comes_after_the_upload_of_its_destination(int id) {
  const matrix_t like = {.count = COUNT_OF};
  tenport_context_t *context = cuda_context();
  tenport_event_t *gate = new_event();
  tenport_transfer_options_t options = after(&gate);
  tenport_tensor_t *tensor = moved_to(context, (size_t)id, host_matrix(&like, 1), &options);
  tenport_tensor_t *host = host_matrix(&like, 9);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, complete_later, gate) == 0);
  OK(tenport_tensor_copy_to(host, NULL, tensor));
  CHECK(pthread_join(thread, NULL) == 0 && holds(tensor, 9));
  tenport_tensor_release(tensor), tenport_tensor_release(host), tenport_context_release(context);
}

static void a_contexts_buffers_are_device_pointers(int id, CUstream stream) {
  tenport_context_t *context = cuda_context();
  matrix_t own = late_matrix(id, stream, ROWS, 7), uploaded = own;
  tenport_desc_t desc = matrix_desc(&own);
  tenport_tensor_t *tensor = moved_to(context, (size_t)id, host_matrix(&own, 9), NULL), *lent;
  void *buffer;
  OK(await_tensor(tensor));
  OK(tenport_tensor_wait_buffer(tensor, 0, &buffer));
  uploaded.data = (uintptr_t)buffer;
  CHECK(buffer == tenport_tensor_data(tensor) && stream_sees(stream, &uploaded, 9));

  ON(id, cuStreamSynchronize(stream));
  desc.device = cuda_device(id);
  OK(tenport_context_wrap_buffer(context, &desc, TENPORT_DTYPE_DEFAULT, (void *)(uintptr_t)own.data, NULL, &own,
                                 give_back, &lent));
  CHECK(holds(lent, 7));
  tenport_tensor_release(lent), tenport_tensor_release(tensor), tenport_context_release(context);
  CHECK(reaches(&own.releases, 1));
  free_matrix(&own);
}

static void a_tensors_stream_waits_for_recorded_work(int id, CUstream own, CUstream consumer) {
  matrix_t matrix = late_matrix(id, own, ROWS, 7), lent = matrix;
  tenport_tensor_t *tensor = wrapped(&matrix);
  hand_over(tensor, EXPORT, lent.stream = consumer);
  fill_late(&lent, 8);
  OK(tenport_tensor_record_stream(tensor, consumer));
  CHECK(holds(tensor, 8));
  tenport_tensor_release(tensor);
  free_matrix(&matrix);
}

/* Writes `value` into a context's tensor on a stream of the caller's. */
static matrix_t written_late(const tenport_tensor_t *tensor, CUstream stream, uint32_t value) {
  matrix_t lent = {.id = tenport_tensor_device(tensor).device_id, .stream = stream, .count = COUNT_OF};
  lent.data = (uintptr_t)tenport_tensor_data(tensor);
  hand_over(tensor, VIEW, stream);
  fill_late(&lent, value);
  OK(tenport_tensor_record_stream(tensor, stream));
  return lent;
}

static void so_does_every_use_of_a_contexts_tensor(int id, CUstream writer, CUstream other) {
  tenport_context_t *context = cuda_context();
  tenport_tensor_t *nines = host_matrix(&(matrix_t){.count = COUNT_OF}, 9), *made[3];
  tenport_tensor_t *tensor = moved_to(context, (size_t)id, tenport_tensor_retain(nines), NULL);
  tenport_transfer_options_t options = {.struct_size = sizeof options, .stream = 2};
  tenport_event_t *done;
  OK(await_tensor(tensor));
  for (route_t route = EXPORT; route < ROUTES; route++) {
    matrix_t lent = written_late(tensor, writer, 10 + route);
    hand_over(tensor, route, other);
    CHECK(stream_sees(other, &lent, 10 + route));
  }
  written_late(tensor, writer, 1);
  OK(tenport_tensor_download(tensor, NULL, &options, &made[0]));
  CHECK(holds(made[0], 1));
  written_late(tensor, writer, 2);
  OK(tenport_context_copy(context, tensor, 0, &options, &made[1]));
  CHECK(holds(made[1], 2));
  /* A second consumer, which only reads, does not hide the first one's work. */
  written_late(tensor, writer, 3);
  OK(tenport_tensor_record_stream(tensor, other));
  made[2] = converted(tensor, TENPORT_INT64, 0);
  CHECK(holds(made[2], 3));
  matrix_t lent = written_late(tensor, writer, 4);
  OK(tenport_tensor_transfer_to(nines, &options, tensor, &done));
  OK(await(done));
  CHECK(stream_sees(writer, &lent, 9));
  for (size_t i = 0; i < COUNT(made); i++) tenport_tensor_release(made[i]);
  tenport_event_release(done), tenport_tensor_release(tensor), tenport_tensor_release(nines);
  tenport_context_release(context);
}

static void what_cannot_be_ordered_is_refused(CUstream stream) {
  tenport_desc_t desc = desc_of(TENPORT_UINT32, 0, NULL);
  tenport_tensor_t *tensor, *view;
  uint32_t word;
  desc.device.device_type = kDLROCM;
  OK(tenport_tensor_wrap(&desc, (void *)256, 4, NULL, NULL, &tensor));
  FAILS(tenport_tensor_view_on_stream(tensor, stream, &view), TENPORT_UNSUPPORTED, "rocm:0");
  FAILS(tenport_tensor_record_stream(tensor, stream), TENPORT_UNSUPPORTED, "rocm:0");
  hand_over(tensor, EXPORT, NULL);

  DLManagedTensorVersioned *managed;
  DLManagedTensor *legacy;
  DLTensor plain;
  tenport_env_set_stream(desc.device, stream);
  FAILS(tenport_dlpack_export(tensor, TENPORT_COPY_NEVER, &managed), TENPORT_UNSUPPORTED, "rocm:0");
  tenport_tensor_release(tensor);
  OK(tenport_tensor_wrap(&desc, (void *)256, 4, NULL, NULL, &tensor));
  tenport_env_set_stream(desc.device, &word);
  FAILS(tenport_dlpack_export(tensor, TENPORT_COPY_NEVER, &managed), TENPORT_UNSUPPORTED, "rocm:0");
  FAILS(tenport_dlpack_export_legacy(tensor, TENPORT_COPY_NEVER, &legacy), TENPORT_UNSUPPORTED, "rocm:0");
  FAILS(tenport_dlpack_fill(tensor, &plain, NULL), TENPORT_UNSUPPORTED, "rocm:0");
  hand_over(tensor, EXPORT, stream);
  FAILS(tenport_dlpack_fill(tensor, &plain, NULL), TENPORT_UNSUPPORTED, "rocm:0");
  tenport_tensor_release(tensor);

  desc.device = cuda_device(last_device() + 1);
  OK(tenport_tensor_wrap(&desc, (void *)256, 4, NULL, NULL, &tensor));
  FAILS(tenport_tensor_view_on_stream(tensor, stream, &view), TENPORT_NOT_FOUND, "there is no cuda:");
  FAILS(tenport_tensor_read(tensor, TENPORT_UINT32, &word, 4), TENPORT_NOT_FOUND, "there is no cuda:");
  tenport_tensor_release(tensor);
}

static struct {
  tenport_context_t *context;
  tenport_tensor_t *foreign, *uploaded, *host;
} inherited;

static int use_what_was_inherited(void) {
  const int64_t calls = counted().calls;
  tenport_context_t *context;
  tenport_tensor_t *made;
  FAILS(tenport_tensor_convert(inherited.foreign, NULL, &made), TENPORT_UNSUPPORTED, "fork");
  FAILS(tenport_tensor_convert(inherited.uploaded, NULL, &made), TENPORT_UNSUPPORTED, "fork");
  FAILS(tenport_tensor_copy_to(inherited.host, NULL, inherited.foreign), TENPORT_UNSUPPORTED, "fork");
  FAILS(tenport_tensor_view_on_stream(inherited.foreign, NULL, &made), TENPORT_UNSUPPORTED, "fork");
  FAILS(tenport_context_upload(inherited.context, inherited.host, 0, NULL, &made, NULL), TENPORT_UNSUPPORTED, "fork");
  FAILS(tenport_context_create_cuda(NULL, &context), TENPORT_UNSUPPORTED, "fork");
  hand_over(inherited.foreign, EXPORT, tenport_tensor_stream(inherited.foreign));
  tenport_tensor_release(inherited.uploaded);
  tenport_context_release(inherited.context);
  return counted().calls != calls || !holds(inherited.host, 9);
}

static void a_forked_child_gets_errors_and_leaves_the_driver_alone(int id, CUstream stream) {
  matrix_t matrix = late_matrix(id, stream, ROWS, 7);
  inherited.context = cuda_context();
  inherited.foreign = wrapped(&matrix), inherited.host = host_matrix(&matrix, 9);
  inherited.uploaded = moved_to(inherited.context, 0, host_matrix(&matrix, 8), NULL);
  OK(await_tensor(inherited.uploaded));
  CHECK(in_child(use_what_was_inherited) == 0);
  CHECK(holds(inherited.foreign, 7) && holds(inherited.uploaded, 8));
  tenport_tensor_release(inherited.foreign), tenport_tensor_release(inherited.host);
  tenport_tensor_release(inherited.uploaded), tenport_context_release(inherited.context);
  free_matrix(&matrix);
}

int main(void) {
  const int id = last_device();
  CUstream streams[] = {new_stream(id), new_stream(id), NULL, NULL, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};
  ON(id, cuStreamCreate(&streams[2], CU_STREAM_DEFAULT));
  for (size_t i = 0; i < COUNT(streams); i++) {
    imports_and_views_carry_the_stream(id, streams[i]);
    for (size_t j = 0; j < COUNT(streams); j++) {
      a_consumers_stream_waits_and_the_host_does_not(id, streams[i], streams[j]);
      a_tensors_stream_waits_for_recorded_work(id, streams[i], streams[j]);
    }
    so_does_every_use_of_a_contexts_tensor(id, streams[i], streams[i ? 0 : 1]);
    /* Another thread waits before it frees that tensor, and the next round would count the wait. */
    comes_to_rest(3);
  }
  another_threads_default_stream_is_another_stream(id);
  the_callers_context_stays_current(id, streams[0]);
  the_callers_context_stays_current(id, NULL);
  a_callback_may_order_and_start_but_not_wait(id, streams[0], streams[1]);
  a_write_comes_after_the_upload_of_its_destination(id);
  a_contexts_buffers_are_device_pointers(id, streams[0]);
  what_cannot_be_ordered_is_refused(streams[0]);
  /* To valgrind, a child has leaked what its parent's other threads hold. */
  if (!under_valgrind()) a_forked_child_gets_errors_and_leaves_the_driver_alone(id, streams[0]);
  comes_to_rest(3);
  /* The test retained two primary contexts, and the library the same two. */
  CHECK(!on_standin() || counted().retains == 4);
  return 0;
}
