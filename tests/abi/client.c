/* A program written for release 1.0. It is compiled against each frozen header, and run on today's library.
 * It passes each kind of struct in both directions. Never change it to make a test pass. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tenport_dlpack.h"

#define EXPECT(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))
#define CALL(call) EXPECT((call) == TENPORT_OK)

static void fail(const char *what, int line) {
  fprintf(stderr, "line %d: %s (last error: %s)\n", line, what, tenport_last_error());
  exit(1);
}

static int deletions, completions, ops;

static void delete_weight(DLManagedTensorVersioned *managed) { deletions += managed != NULL; }

static void on_complete(void *counter, tenport_status_t status, const char *message) {
  *(int *)counter += status == TENPORT_OK && !*message;
}

/* A library that has grown must stop at the size that this program knows. */
static void describe(const tenport_tensor_t *weight) {
  struct {
    tenport_desc_t desc;
    uint64_t next;
  } fenced = {TENPORT_INIT(tenport_desc_t), 42};
  CALL(tenport_tensor_describe(weight, &fenced.desc));
  EXPECT(fenced.next == 42 && fenced.desc.struct_size == sizeof fenced.desc);
  EXPECT(fenced.desc.rank == 4 && fenced.desc.shape[0] == 4 && fenced.desc.strides[0] == 2);
  EXPECT(fenced.desc.layout == TENPORT_LAYOUT_ROW_MAJOR && fenced.desc.byte_size == 32);
}

static tenport_tensor_t *prepare(const tenport_tensor_t *weight) {
  tenport_tensor_t *prepared;
  tenport_conv_options_t options = TENPORT_INIT(tenport_conv_options_t);
  options.dtype = TENPORT_BFLOAT8_B;
  options.block_w = 2;
  EXPECT(tenport_conv_prepare_weights(weight, 3, &options, &prepared) == TENPORT_INVALID_ARGUMENT && !prepared);
  CALL(tenport_conv_prepare_weights(weight, 2, &options, &prepared));
  EXPECT(tenport_tensor_byte_size(prepared) == 2 * 1088 && tenport_tensor_dtype(prepared).bits == 8);

  static const float due[4][4] = {{1, 3, 0, 0}, {2, 4, 0, 0}, {0, 0, 5, 7}, {0, 0, 6, 8}};
  DLManagedTensorVersioned *exported;
  CALL(tenport_dlpack_export(prepared, TENPORT_COPY_IF_NEEDED, &exported));
  for (int row = 0; row < 4; row++) EXPECT(!memcmp((float *)exported->dl_tensor.data + 64 * row, due[row], 16));
  exported->deleter(exported);
  return prepared;
}

static void expect_equal(const tenport_tensor_t *actual, const tenport_tensor_t *expected) {
  tenport_compare_options_t options = TENPORT_INIT(tenport_compare_options_t);
  tenport_comparison_t comparison = TENPORT_INIT(tenport_comparison_t);
  CALL(tenport_tensor_compare(actual, expected, &options, &comparison));
  EXPECT(comparison.mismatch_count == 0 && comparison.element_count == tenport_tensor_element_count(expected));
}

static void visit_devices(const tenport_tensor_t *weight) {
  tenport_host_options_t host = TENPORT_INIT(tenport_host_options_t);
  tenport_transfer_options_t transfer = TENPORT_INIT(tenport_transfer_options_t);
  tenport_convert_options_t format = TENPORT_INIT(tenport_convert_options_t);
  tenport_context_t *context;
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *sharded, *uploaded;
  tenport_event_t *ready;
  tenport_tensor_t *gathered;
  host.device_count = 2;
  transfer.name = "weight";
  format.dtype = TENPORT_INT16;
  CALL(tenport_context_create_host(&host, &context));
  CALL(tenport_mesh_create((int64_t[]){2}, 1, NULL, &mesh));
  CALL(tenport_tensor_distribute(weight, mesh, &(tenport_placement_t){TENPORT_PLACEMENT_SHARD, 0}, &sharded));
  CALL(tenport_context_upload_mesh(context, sharded, &transfer, &uploaded, &ready));
  CALL(tenport_event_wait(ready, TENPORT_WAIT_FOREVER));
  CALL(tenport_event_add_callback(tenport_tensor_ready(weight), on_complete, &completions, NULL));
  EXPECT(tenport_tensor_device(tenport_mesh_tensor_shard(uploaded, 1)).device_id == 1);
  CALL(tenport_mesh_tensor_gather(uploaded, &format, &gathered));
  EXPECT(((int16_t *)tenport_tensor_data(gathered))[7] == 8);
  tenport_tensor_release(gathered);
  tenport_event_release(ready);
  tenport_mesh_tensor_release(uploaded);
  tenport_mesh_tensor_release(sharded);
  tenport_mesh_release(mesh);
  tenport_context_release(context);
}

static tenport_status_t fetch(void *tensor, const tenport_operand_t *operand, tenport_tensor_t **shards, size_t count) {
  EXPECT(operand->id == 7 && count == 1);
  shards[0] = tenport_tensor_retain(tensor);
  return TENPORT_OK;
}

static tenport_status_t on_op(void *expected, tenport_op_t *op) {
  const tenport_op_info_t *info = tenport_op_info(op);
  tenport_tensor_t *output;
  EXPECT(!strcmp(info->name, "conv2d") && info->index == 3 && info->output_count == 1);
  CALL(tenport_op_fetch(op, info->outputs, &output));
  expect_equal(output, expected);
  tenport_tensor_release(output);
  ops++;
  return TENPORT_OK;
}

static void announce(tenport_tensor_t *tensor) {
  tenport_desc_t desc = TENPORT_INIT(tenport_desc_t);
  const tenport_operand_t output = {.id = 7, .desc = &desc};
  const tenport_op_info_t info = {sizeof info, .name = "conv2d", .index = 3, .outputs = &output, .output_count = 1};
  const tenport_operand_provider_t provider = {sizeof provider, .fetch = fetch, .user_data = tensor};
  uint64_t id;
  CALL(tenport_tensor_describe(tensor, &desc));
  CALL(tenport_hooks_subscribe(tenport_hooks_global(), TENPORT_HOOK_AFTER_OP, on_op, tensor, NULL, &id));
  CALL(tenport_hooks_announce(tenport_hooks_global(), TENPORT_HOOK_AFTER_OP, &info, &provider));
  CALL(tenport_hooks_unsubscribe(tenport_hooks_global(), id));
}

static void save_and_open(const tenport_tensor_t *tensor) {
  char path[4096];
  tenport_checkpoint_t *checkpoint;
  snprintf(path, sizeof path, "%s/frozen_client.safetensors", getenv("TENPORT_TEST_TMPDIR"));
  CALL(tenport_checkpoint_save(path, &(tenport_checkpoint_entry_t){"w", tensor, NULL}, 1,
                               &(tenport_checkpoint_metadata_t){"key", "value"}, 1));
  CALL(tenport_checkpoint_open(path, &checkpoint));
  EXPECT(!strcmp(tenport_checkpoint_metadata(checkpoint, 0).value, "value"));
  expect_equal(tenport_checkpoint_entry(checkpoint, 0).tensor, tensor);
  tenport_checkpoint_release(checkpoint);
}

int main(void) {
  static float values[] = {1, 2, 3, 4, 5, 6, 7, 8};
  static int64_t shape[] = {4, 2, 1, 1};
  static DLManagedTensorVersioned managed = {
      .version = {1, 0},
      .deleter = delete_weight,
      .dl_tensor = {.data = values, .device = {kDLCPU, 0}, .ndim = 4, .dtype = {kDLFloat, 32, 1}, .shape = shape},
  };
  tenport_import_options_t options = TENPORT_INIT(tenport_import_options_t);
  tenport_tensor_t *weight;
  options.copy = TENPORT_COPY_ALWAYS;
  CALL(tenport_dlpack_import(&managed, &options, &weight));
  describe(weight);
  tenport_tensor_t *prepared = prepare(weight);
  visit_devices(weight);
  announce(prepared);
  save_and_open(prepared);
  tenport_tensor_release(prepared);
  tenport_tensor_release(weight);
  EXPECT(deletions == 1 && completions == 1 && ops == 1);
  printf("header %s, library %s\n", TENPORT_VERSION_STRING, tenport_version());
  return 0;
}
