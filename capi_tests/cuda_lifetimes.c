/* What waits for a stream that is stuck and what does not, and how long memory is kept. It needs the stand-in. */
#define _POSIX_C_SOURCE 200809L
#include "cuda_driver.h"

#include <pthread.h>

static void until_waiters_are(int64_t count) {
  for (int waited = 0; counted().waiters != count && waited < 100000; waited++) sleep_us(200);
  CHECK(counted().waiters == count);
}

static void other_streams_may_be_stuck(size_t rows) {
  tenport_context_t *context = cuda_context();
  CUstream own = new_stream(0), stuck = new_stream(0);
  matrix_t matrix = late_matrix(0, own, rows, 7), other = late_matrix(0, stuck, 1, 1);
  tenport_tensor_t *tensor = wrapped(&matrix), *host = host_matrix(&matrix, 9), *blocked = wrapped(&other), *made[5];
  tenport_transfer_options_t second = {.struct_size = sizeof second, .stream = 1};
  ON(0, standin_close_gate(stuck));
  ON(0, standin_close_gate(CU_STREAM_LEGACY));
  /* Neither does a transfer that is behind the stuck stream hold up others. */
  OK(tenport_tensor_download(blocked, NULL, NULL, &made[0]));
  OK(tenport_context_upload(context, blocked, 0, NULL, &made[1], NULL));
  until_waiters_are(2);

  made[2] = converted(tensor, TENPORT_INT32, 0);
  CHECK(all_are(tenport_tensor_data(made[2]), matrix.count, 7));
  OK(tenport_tensor_copy_to(host, NULL, tensor));
  OK(tenport_context_upload(context, tensor, 0, &second, &made[3], NULL));
  OK(tenport_tensor_download(made[3], NULL, &second, &made[4]));
  OK(await_tensor(made[4]));
  CHECK(all_are(tenport_tensor_data(made[4]), matrix.count, 9));
  CHECK(!tenport_event_is_complete(tenport_tensor_ready(made[0])) && counted().waiters == 2);

  standin_open_gates();
  for (size_t i = 0; i < COUNT(made); i++) OK(await_tensor(made[i])), tenport_tensor_release(made[i]);
  tenport_tensor_release(tensor), tenport_tensor_release(host), tenport_tensor_release(blocked);
  tenport_context_release(context);
  CHECK(reaches(&matrix.releases, 1) && reaches(&other.releases, 1));
  free_matrix(&matrix), free_matrix(&other);
  ON(0, cuStreamDestroy(own)), ON(0, cuStreamDestroy(stuck));
}

typedef enum { DOWNLOAD, DOWNLOAD_INTO, UPLOAD, COPY, FROM_IT, INTO_IT, TRANSFERS } transfer_t;

/* The caller lets go of everything while the transfer waits. `give_back` checks that none is left. */
static void memory_is_kept_until_its_copy_is_over(transfer_t transfer, size_t rows, int crashes) {
  comes_to_rest(0);
  tenport_context_t *context = cuda_context();
  matrix_t matrix = late_matrix(0, new_stream(0), rows, 7);
  tenport_tensor_t *tensor = wrapped(&matrix), *host = host_matrix(&matrix, 9), *made = NULL;
  tenport_event_t *done = NULL;
  ON(0, standin_close_gate(matrix.stream));
  if (transfer == DOWNLOAD) OK(tenport_tensor_download(tensor, NULL, NULL, &made));
  if (transfer == DOWNLOAD_INTO)
    OK(tenport_tensor_download_into(tensor, NULL, NULL, tenport_tensor_data(host), 4 * matrix.count, &done));
  if (transfer == UPLOAD) OK(tenport_context_upload(context, tensor, 0, NULL, &made, NULL));
  if (transfer == COPY) OK(tenport_context_copy(context, tensor, 1, NULL, &made));
  if (transfer == FROM_IT) OK(tenport_tensor_transfer_to(tensor, NULL, host, &done));
  if (transfer == INTO_IT) OK(tenport_tensor_transfer_to(host, NULL, tensor, &done));
  if (made) done = tenport_event_retain(tenport_tensor_ready(made));
  until_waiters_are(1);
  tenport_tensor_release(tensor), tenport_tensor_release(made), tenport_context_release(context);
  CHECK(load(&matrix.releases) == 0 && !tenport_event_is_complete(done));

  __atomic_store_n(&standin_crashed, crashes, __ATOMIC_SEQ_CST);
  standin_open_gates();
  FAILS(await(done), crashes ? TENPORT_DEVICE_ERROR : TENPORT_OK, "CUDA_ERROR_ILLEGAL_ADDRESS");
  CHECK(reaches(&matrix.releases, 1));
  standin_recover();
  CHECK(crashes || stream_sees(matrix.stream, &matrix, transfer == INTO_IT ? 9 : 7));
  const int fills_host = transfer == DOWNLOAD_INTO || transfer == FROM_IT;
  CHECK(crashes || all_are(tenport_tensor_data(host), matrix.count, fills_host ? 7 : 9));
  tenport_event_release(done), tenport_tensor_release(host);
  free_matrix(&matrix);
  ON(0, cuStreamDestroy(matrix.stream));
}

static void pinned_memory_is_lent_until_it_is_read(void) {
  tenport_context_t *context = cuda_context();
  matrix_t matrix = late_matrix(0, NULL, 8, 7);
  tenport_tensor_t *host, *tensor;
  tenport_event_t *host_done;
  int releases = 0;
  void *pinned;
  ON(0, cuMemAllocHost(&pinned, 4 * matrix.count));
  host = lent_tensor(matrix_desc(&matrix), memset(pinned, 1, 4 * matrix.count), 4 * matrix.count, &releases);
  OK(tenport_context_upload(context, host, 0, NULL, &tensor, &host_done));
  tenport_tensor_release(host);
  OK(await(host_done));
  CHECK(load(&releases) == 1 && standin_queued_copies((uintptr_t)pinned) == 0);
  ON(0, cuMemFreeHost(pinned));
  host = converted(tensor, TENPORT_UINT32, 0);
  CHECK(all_are(tenport_tensor_data(host), matrix.count, 0x01010101));
  tenport_event_release(host_done), tenport_tensor_release(host), tenport_tensor_release(tensor);
  tenport_context_release(context);
  free_matrix(&matrix);
}

static tenport_status_t cancel_amid_copies(void *cancellations, double fraction) {
  (void)fraction;
  if (counted().queued_copies == 0) return TENPORT_OK;
  return count_call(cancellations), TENPORT_ABORTED;
}

static void cancelling_leaves_no_copy_behind(size_t rows) {
  int cancellations = 0;
  tenport_executor_t executor = {.struct_size = sizeof executor, .progress = cancel_amid_copies};
  executor.user_data = &cancellations;
  for (int writes = 0; writes < 2; writes++) {
    matrix_t matrix = late_matrix(0, NULL, rows, 7);
    tenport_tensor_t *tensor = wrapped(&matrix), *host = host_matrix(&matrix, 9);
    OK(tenport_env_push_executor(&executor));
    FAILS(tenport_tensor_copy_to(writes ? host : tensor, NULL, writes ? tensor : host), TENPORT_ABORTED, "");
    OK(tenport_env_pop_executor());
    tenport_tensor_release(tensor), tenport_tensor_release(host);
    CHECK(cancellations == writes + 1 && matrix.releases == 1 && counted().queued_copies == 0);
    free_matrix(&matrix);
  }
}

enum { READERS = 10 };
static pthread_barrier_t all_have_a_buffer;

static tenport_status_t meet_the_others(void *has_met, double fraction) {
  (void)fraction;
  if (!(*(int *)has_met)++) pthread_barrier_wait(&all_have_a_buffer);
  return TENPORT_OK;
}

static void *read_among_others(void *tensor) {
  int has_met = 0;
  tenport_executor_t executor = {.struct_size = sizeof executor, .progress = meet_the_others, .user_data = &has_met};
  OK(tenport_env_push_executor(&executor));
  tenport_tensor_t *values = converted(tensor, TENPORT_UINT32, 0);
  OK(tenport_env_pop_executor());
  CHECK(all_are(tenport_tensor_data(values), COLUMNS, 7));
  tenport_tensor_release(values);
  return NULL;
}

/* More calls at once than the library keeps staging buffers for. None waits for another's, or for unpinning. */
static void few_staging_buffers_stay_pinned(void) {
  matrix_t matrices[READERS];
  tenport_tensor_t *tensors[READERS];
  pthread_t readers[READERS];
  CUstream stuck = new_stream(0);
  for (int i = 0; i < READERS; i++) {
    matrices[i] = late_matrix(0, new_stream(0), 1, 7), tensors[i] = wrapped(&matrices[i]);
    ON(0, cuStreamSynchronize(matrices[i].stream));
  }
  ON(0, standin_close_gate(stuck));
  pthread_barrier_init(&all_have_a_buffer, NULL, READERS);
  for (int i = 0; i < READERS; i++) CHECK(pthread_create(&readers[i], NULL, read_among_others, tensors[i]) == 0);
  for (int i = 0; i < READERS; i++) CHECK(pthread_join(readers[i], NULL) == 0);
  CHECK(counted().registered_bytes > MOST_PINNED);
  standin_open_gates();
  for (int i = 0; i < READERS; i++) {
    tenport_tensor_release(tensors[i]), free_matrix(&matrices[i]);
    ON(0, cuStreamDestroy(matrices[i].stream));
  }
  ON(0, cuStreamDestroy(stuck));
}

int main(void) {
  const size_t many_rows = 2 * PIECE / (4 * COLUMNS) + 1;
  CHECK(on_standin());
  other_streams_may_be_stuck(under_valgrind() ? 8 : many_rows);
  for (transfer_t transfer = DOWNLOAD; transfer < TRANSFERS; transfer++)
    for (int crashes = 0; crashes < 2; crashes++)
      memory_is_kept_until_its_copy_is_over(transfer, under_valgrind() ? 8 : many_rows, crashes);
  pinned_memory_is_lent_until_it_is_read();
  cancelling_leaves_no_copy_behind(many_rows);
  few_staging_buffers_stay_pinned();
  comes_to_rest(0);
  return 0;
}
