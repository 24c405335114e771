/* A runtime lends Tenport its OpenMP threads, and watches a long conversion. Build it with -fopenmp. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#include <tenport.h>

static void check(tenport_status_t status) {
  if (status == TENPORT_OK) return;
  fprintf(stderr, "%s\n", tenport_last_error());
  exit(1);
}

static void parallel_for(void *user_data, size_t count, tenport_task_t task, void *context) {
  (void)user_data;
  printf("%zu tasks on OpenMP\n", count);
#pragma omp parallel for
  for (size_t index = 0; index < count; index++) task(context, index);
}

static tenport_status_t show(void *label, double fraction) {
  printf("%s: %.0f%%\n", (const char *)label, 100 * fraction);
  return TENPORT_OK; /* Any other status cancels the call. */
}

int main(void) {
  /* For the whole process. */
  tenport_executor_t threads = TENPORT_INIT(tenport_executor_t);
  threads.parallel_for = parallel_for;
  threads.threads = (size_t)omp_get_max_threads();
  threads.spins = 1;
  check(tenport_threads_set_executor(&threads));

  tenport_desc_t desc = TENPORT_INIT(tenport_desc_t);
  tenport_convert_options_t options = TENPORT_INIT(tenport_convert_options_t);
  tenport_tensor_t *weight, *packed;
  desc.dtype = TENPORT_FLOAT32;
  desc.rank = 2;
  desc.shape[0] = desc.shape[1] = 4096;
  options.dtype = TENPORT_BFLOAT8_B;
  check(tenport_tensor_create_zeros(&desc, &weight));

  /* For one call. */
  char label[] = "packing";
  tenport_executor_t watcher = TENPORT_INIT(tenport_executor_t);
  watcher.progress = show;
  watcher.user_data = label;
  check(tenport_env_push_executor(&watcher));
  check(tenport_tensor_convert(weight, &options, &packed));
  check(tenport_env_pop_executor());

  printf("packed into %zu bytes\n", tenport_tensor_byte_size(packed));
  tenport_tensor_release(packed);
  tenport_tensor_release(weight);
  return 0;
}
