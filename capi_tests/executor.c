/* The host's threads, progress and cancelling. */
#define _GNU_SOURCE
#include "check.h"
#include "thread_count.h"

#include <dirent.h>
#include <pthread.h>
#include <unistd.h>
#ifndef _WIN32
#include <sys/wait.h>
#endif

static int entries_of(const char *path) {
  DIR *folder = opendir(path);
  int count = -2;
  CHECK(folder);
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

/* The test's own pool: one worker beside the caller, started before any job. */
static struct {
  pthread_barrier_t barrier;
  tenport_task_t task;
  void *context;
  size_t count;
} pool;

static void run_tasks_from(size_t first) {
  for (size_t index = first; index < pool.count; index += 2) pool.task(pool.context, index);
  pthread_barrier_wait(&pool.barrier);
}

static void *serve(void *unused) {
  for (;;) {
    pthread_barrier_wait(&pool.barrier);
    if (!pool.task) return unused;
    run_tasks_from(1);
  }
}

typedef struct {
  int destroyed, jobs, reports, cancel_at;
  size_t largest_count;
  double last;
  pthread_t caller;
} host_t;

static void on_pool(void *user_data, size_t count, tenport_task_t task, void *context) {
  host_t *host = user_data;
  host->jobs++;
  if (count > host->largest_count) host->largest_count = count;
  pool.task = task, pool.context = context, pool.count = count;
  pthread_barrier_wait(&pool.barrier);
  run_tasks_from(0);
}

static void run_nothing(void *user_data, size_t count, tenport_task_t task, void *context) {
  (void)count, (void)task, (void)context;
  ((host_t *)user_data)->jobs++;
}

static tenport_status_t watch(void *user_data, double fraction) {
  host_t *host = user_data;
  CHECK(pthread_equal(pthread_self(), host->caller) && fraction >= host->last && fraction <= 1);
  host->last = fraction;
  return ++host->reports == host->cancel_at ? tenport_set_last_error(TENPORT_ABORTED, "enough") : TENPORT_OK;
}

static tenport_executor_t executor_of(host_t *host) {
  tenport_executor_t executor = TENPORT_INIT(tenport_executor_t);
  host->caller = pthread_self();
  executor.user_data = host;
  executor.destructor = count_call;
  return executor;
}

enum { ROWS = 1024, COLS = 1000 };

static void transposes_right(const tenport_tensor_t *matrix) {
  tenport_tensor_t *view;
  OK(tenport_tensor_permute(matrix, (int32_t[]){1, 0}, 2, &view));
  tenport_tensor_t *result = converted(view, TENPORT_FLOAT64, TENPORT_LAYOUT_ROW_MAJOR);
  const double *values = tenport_tensor_data(result);
  for (int at = 0; at < ROWS * COLS; at++) CHECK(values[at] == at % ROWS * COLS + at / ROWS);
  tenport_tensor_release(result);
  tenport_tensor_release(view);
}

static void large_jobs_start_no_thread(const tenport_tensor_t *matrix) {
  host_t process = {0}, call = {0};
  tenport_executor_t executor = executor_of(&process), inner = executor_of(&call);
  const int threads = thread_count();
  executor.parallel_for = on_pool;
  executor.threads = 5;
  OK(tenport_threads_set_executor(&executor));
  transposes_right(matrix);
  CHECK(process.jobs == 1 && process.largest_count == 5);

  tenport_comparison_t comparison = TENPORT_INIT(tenport_comparison_t);
  OK(tenport_tensor_compare(matrix, matrix, NULL, &comparison));
  CHECK(process.jobs == 2);

  /* An executor that drops its tasks gives no wrong result. */
  inner.parallel_for = run_nothing;
  inner.threads = 2;
  OK(tenport_env_push_executor(&inner));
  transposes_right(matrix);
  OK(tenport_env_pop_executor());
  CHECK(call.jobs == 1 && call.destroyed == 1 && process.jobs == 2);

#ifdef _WIN32
  not_run("a forked child");
#else
  /* The worker does not exist in a child. Valgrind would count its stack as a leak there. */
  const pid_t child = under_valgrind() ? -1 : fork();
  if (child == 0) transposes_right(matrix), _exit(process.jobs != 2);
  int status;
  CHECK(under_valgrind() || (waitpid(child, &status, 0) == child && status == 0));
#endif

  CHECK(thread_count() == threads && process.destroyed == 0);
  OK(tenport_threads_set_executor(NULL));
  CHECK(process.destroyed == 1);
  transposes_right(matrix);
  CHECK(thread_count() > threads && process.jobs == 2);
}

static void only_threads_that_spin_share_a_small_job(const tenport_tensor_t *matrix) {
  tenport_tensor_t *rows;
  OK(tenport_tensor_slice(matrix, 0, 0, 64, 1, &rows));
  for (int spins = 0; spins < 2; spins++) {
    host_t host = {0};
    tenport_executor_t executor = executor_of(&host);
    executor.parallel_for = on_pool, executor.threads = 2, executor.spins = (uint64_t)spins;
    OK(tenport_env_push_executor(&executor));
    tenport_tensor_t *copy = converted(rows, TENPORT_FLOAT32, TENPORT_LAYOUT_ROW_MAJOR);
    OK(tenport_env_pop_executor());
    CHECK(host.jobs == spins && memcmp(tenport_tensor_data(copy), tenport_tensor_data(rows), 64 * COLS * 4) == 0);
    tenport_tensor_release(copy);
  }
  tenport_tensor_release(rows);
}

static void long_calls_report_and_can_be_cancelled(const tenport_tensor_t *matrix) {
  host_t host = {0};
  tenport_executor_t executor = executor_of(&host);
  tenport_tensor_t *large, *result;
  executor.progress = watch;
  OK(tenport_threads_set_count(2));
  OK(tenport_tensor_broadcast(matrix, (int64_t[]){26, ROWS, COLS}, 3, &large));
  OK(tenport_env_push_executor(&executor));
  OK(tenport_tensor_convert(large, NULL, &result));
  CHECK(host.reports >= 3 && host.last > 0.5);
  for (size_t copy = 0; copy < 26; copy++) {
    const float *values = (const float *)tenport_tensor_data(result) + copy * ROWS * COLS;
    CHECK(memcmp(values, tenport_tensor_data(matrix), sizeof(float) * ROWS * COLS) == 0);
  }
  tenport_tensor_release(result);

  host.reports = 0, host.last = 0, host.cancel_at = 2;
  FAILS(tenport_tensor_convert(large, NULL, &result), TENPORT_ABORTED, "enough");
  CHECK(!result && host.reports == 2);

  char folder[4096], path[4200];
  snprintf(folder, sizeof folder, "%s/executor-XXXXXX", getenv("TENPORT_TEST_TMPDIR"));
  CHECK(mkdtemp(folder));
  snprintf(path, sizeof path, "%s/model.safetensors", folder);
  const tenport_checkpoint_entry_t tensors[] = {{"a", matrix, NULL}, {"b", large, NULL}};
  host.reports = 0, host.last = 0, host.cancel_at = 9;
  FAILS(tenport_checkpoint_save(path, tensors, 2, NULL, 0), TENPORT_ABORTED, "enough");
  CHECK(host.last > 0.1 && host.last < 0.5 && entries_of(folder) == 0 && rmdir(folder) == 0);
  OK(tenport_env_pop_executor());
  tenport_tensor_release(large);
}

static void only_calls_that_wait_convert_device_tensors_on_it(const tenport_tensor_t *matrix) {
  host_t host = {.cancel_at = 1};
  tenport_executor_t executor = executor_of(&host);
  tenport_convert_options_t wide = TENPORT_INIT(tenport_convert_options_t);
  tenport_context_t *context;
  tenport_tensor_t *turned, *on_device, *result;
  executor.parallel_for = run_nothing;
  executor.progress = watch;
  wide.dtype = TENPORT_FLOAT64;
  OK(tenport_threads_set_executor(&executor));
  OK(tenport_context_create_host(0, &context));
  OK(tenport_tensor_permute(matrix, (int32_t[]){1, 0}, 2, &turned));
  OK(tenport_context_upload(context, turned, 0, NULL, &on_device, NULL));
  OK(tenport_event_wait(tenport_tensor_ready(on_device), -1));
  CHECK(host.jobs == 0 && host.reports == 0);

  FAILS(tenport_tensor_convert(on_device, &wide, &result), TENPORT_ABORTED, "enough");
  OK(tenport_tensor_convert(on_device, &wide, &result));
  CHECK(host.jobs == 1 && ((const double *)tenport_tensor_data(result))[1] == COLS);
  OK(tenport_threads_set_executor(NULL));
  tenport_tensor_release(result);
  tenport_tensor_release(on_device);
  tenport_tensor_release(turned);
  tenport_context_release(context);
}

static tenport_status_t fetch(void *matrix, const tenport_operand_t *operand, tenport_tensor_t **shards, size_t count) {
  (void)operand, (void)count;
  shards[0] = tenport_tensor_retain(matrix);
  return TENPORT_OK;
}

/* Both hold a lock while they work, for which the host's other threads may be waiting. */
static void dumps_and_live_diffs_call_no_callback(tenport_tensor_t *matrix) {
  host_t host = {.cancel_at = 1};
  tenport_executor_t executor = executor_of(&host);
  tenport_desc_t desc = desc_of(TENPORT_FLOAT32, 2, (int64_t[]){ROWS, COLS});
  const tenport_operand_t output = {.id = 1, .desc = &desc};
  const tenport_op_info_t op = {.struct_size = sizeof op, .name = "relu", .outputs = &output, .output_count = 1};
  const tenport_operand_provider_t provider = {.struct_size = sizeof provider, .user_data = matrix, .fetch = fetch};
  tenport_hooks_t *hooks;
  tenport_diff_t *diff;
  uint64_t id;
  char folder[4096];
  snprintf(folder, sizeof folder, "%s/executor-XXXXXX", getenv("TENPORT_TEST_TMPDIR"));
  CHECK(mkdtemp(folder));
  executor.parallel_for = run_nothing;
  executor.progress = watch;
  OK(tenport_threads_set_executor(&executor));
  OK(tenport_desc_complete(&desc));
  OK(tenport_hooks_create(&hooks));
  OK(tenport_hooks_subscribe_dump(hooks, folder, NULL, &id));
  OK(tenport_hooks_announce(hooks, TENPORT_HOOK_AFTER_OP, &op, &provider));
  OK(tenport_hooks_unsubscribe(hooks, id));
  CHECK(host.jobs == 0 && host.reports == 0);

  ((float *)tenport_tensor_data(matrix))[1] += 1e-6f;
  OK(tenport_hooks_subscribe_diff(hooks, folder, NULL, &diff, &id));
  host.jobs = host.reports = 0;
  OK(tenport_hooks_announce(hooks, TENPORT_HOOK_AFTER_OP, &op, &provider));
  CHECK(host.jobs == 0 && host.reports == 0);
  OK(tenport_threads_set_executor(NULL));
  tenport_diff_release(diff);
  tenport_hooks_release(hooks);
}

static void bad_executors_are_refused(void) {
  host_t host = {0};
  tenport_executor_t executor = executor_of(&host);
  executor.threads = 4;
  FAILS(tenport_threads_set_executor(&executor), TENPORT_INVALID_ARGUMENT, "no parallel_for");
  executor.threads = 0, executor.spins = 1;
  FAILS(tenport_threads_set_executor(&executor), TENPORT_INVALID_ARGUMENT, "spins is set");
  executor.threads = 1025;
  FAILS(tenport_env_push_executor(&executor), TENPORT_INVALID_ARGUMENT, "the limit is 1024");
  FAILS(tenport_env_push_executor(NULL), TENPORT_INVALID_ARGUMENT, "executor is NULL");
  FAILS(tenport_env_pop_executor(), TENPORT_INVALID_ARGUMENT, "pushed no executor");
  CHECK(host.destroyed == 0);
}

int main(void) {
  tenport_tensor_t *matrix = counting_tensor(2, (int64_t[]){ROWS, COLS});
  pthread_t worker;
  CHECK(pthread_barrier_init(&pool.barrier, NULL, 2) == 0 && pthread_create(&worker, NULL, serve, NULL) == 0);
  large_jobs_start_no_thread(matrix);
  only_threads_that_spin_share_a_small_job(matrix);
  pool.task = NULL;
  pthread_barrier_wait(&pool.barrier);
  CHECK(pthread_join(worker, NULL) == 0);
  long_calls_report_and_can_be_cancelled(matrix);
  only_calls_that_wait_convert_device_tensors_on_it(matrix);
  dumps_and_live_diffs_call_no_callback(matrix);
  bad_executors_are_refused();
  tenport_tensor_release(matrix);
  return 0;
}
