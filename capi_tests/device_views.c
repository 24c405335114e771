/* How many bytes the views of a device tensor cost: one call downloads a buffer once, or just what it needs. */
#define _POSIX_C_SOURCE 200809L
#include "device.h"

enum { ROWS = 64, ROW_BYTES = 32 * 4, ALL_BYTES = ROWS * ROW_BYTES };

/* Since the last time of asking. */
static int downloaded(void) { return __atomic_exchange_n(&unruly_downloaded, 0, __ATOMIC_SEQ_CST); }

static void shards_cost_one_download(tenport_context_t *context, const tenport_mesh_tensor_t *shards) {
  tenport_mesh_tensor_t *made[3];
  tenport_tensor_t *gathered;
  tenport_event_t *done[2];
  OK(tenport_mesh_tensor_gather(shards, NULL, &gathered));
  CHECK(downloaded() == ALL_BYTES && counts_up(gathered));
  tenport_tensor_release(gathered);
  OK(tenport_mesh_tensor_convert(shards, NULL, &made[0]));
  CHECK(downloaded() == ALL_BYTES);
  OK(tenport_mesh_tensor_download(shards, NULL, NULL, &made[1], &done[0]));
  OK(await(done[0]));
  CHECK(downloaded() == ALL_BYTES);
  OK(tenport_context_upload_mesh(context, shards, NULL, &made[2], &done[1]));
  OK(await(done[1]));
  CHECK(downloaded() == ALL_BYTES);
  for (size_t i = 0; i < COUNT(made); i++) {
    OK(tenport_mesh_tensor_gather(made[i], NULL, &gathered));
    CHECK(counts_up(gathered));
    tenport_tensor_release(gathered);
    tenport_mesh_tensor_release(made[i]);
  }
  tenport_event_release(done[0]), tenport_event_release(done[1]);
  downloaded();

  char path[4096];
  snprintf(path, sizeof path, "%s/device_views.safetensors", getenv("TENPORT_TEST_TMPDIR"));
  const tenport_checkpoint_entry_t entries[] = {{"a", tenport_mesh_tensor_shard(shards, 0), NULL}, {"b", NULL, shards}};
  OK(tenport_checkpoint_save(path, entries, COUNT(entries), NULL, 0));
  CHECK(downloaded() == ALL_BYTES);
}

static void views_cost_what_the_backend_allows(unruly_ranges_t ranges) {
  unruly_ranges = ranges;
  tenport_context_t *context = unruly_context(0);
  tenport_tensor_t *tensor = moved_to(context, 0, counting_tensor(2, (int64_t[]){ROWS, 32}), NULL), *first, *last;
  OK(tenport_tensor_slice(tensor, 0, 0, 2, 1, &first));
  OK(tenport_tensor_slice(tensor, 0, ROWS - 2, 2, 1, &last));
  tenport_tensor_t *read = converted(last, TENPORT_DTYPE_DEFAULT, 0);
  CHECK(*(float *)tenport_tensor_data(read) == (ROWS - 2) * 32);
  CHECK(downloaded() == (ranges == READS_RANGES ? 2 * ROW_BYTES : ALL_BYTES));

  tenport_comparison_t comparison = TENPORT_INIT(tenport_comparison_t);
  OK(tenport_tensor_compare(first, last, NULL, &comparison));
  CHECK(comparison.max_abs_error == (ROWS - 2) * 32);
  CHECK(downloaded() == (ranges == READS_RANGES ? 4 * ROW_BYTES : ALL_BYTES));

  for (int32_t dim = 0; dim < 2; dim++) {
    tenport_mesh_tensor_t *shards = split_over(context, tensor, dim);
    shards_cost_one_download(context, shards);
    tenport_mesh_tensor_release(shards);
  }
  tenport_tensor_t *all[] = {read, last, first, tensor};
  for (size_t i = 0; i < COUNT(all); i++) tenport_tensor_release(all[i]);
  tenport_context_release(context);
  CHECK(reaches(&unruly_backends, 0));
}

int main(void) {
  views_cost_what_the_backend_allows(READS_RANGES);
  views_cost_what_the_backend_allows(LACKS_RANGES);
  views_cost_what_the_backend_allows(REFUSES_RANGES);
  return 0;
}
