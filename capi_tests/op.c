/* Operands in a callback: fetching, snapshots, replacing and dumps. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"

#include <unistd.h>

/* A runtime's value, on one device or two. */
typedef struct {
  tenport_desc_t desc;
  tenport_tensor_t *shards[2];
  int fetches;
} value_t;

static tenport_hooks_t *hooks;
static tenport_mesh_t *mesh;
static const tenport_placement_t by_column[] = {{TENPORT_PLACEMENT_REPLICATE, 0}, {TENPORT_PLACEMENT_SHARD, 1}};
static const float counted[] = {0, 1, 2, 3, 4, 5}, reversed[] = {5, 4, 3, 2, 1, 0};
static const int64_t two_by_three[] = {2, 3};

static tenport_status_t fetch(void *user_data, const tenport_operand_t *operand, tenport_tensor_t **shards,
                              size_t count) {
  value_t *value = operand->runtime_data;
  (void)user_data;
  value->fetches++;
  for (size_t i = 0; i < count; i++) shards[i] = tenport_tensor_retain(value->shards[i]);
  return shards[0] ? TENPORT_OK : tenport_set_last_error(TENPORT_UNAVAILABLE, "it was fused away");
}

/* Copies bytes, so it relies on the library's conversion. */
static tenport_status_t store(void *user_data, const tenport_operand_t *operand, const tenport_tensor_t *const *shards,
                              size_t count) {
  value_t *value = operand->runtime_data;
  (void)user_data;
  for (size_t i = 0; i < count; i++) {
    if (!shards[i]) continue;
    CHECK(tenport_tensor_byte_size(shards[i]) == tenport_tensor_byte_size(value->shards[i]));
    memcpy(tenport_tensor_data(value->shards[i]), tenport_tensor_data(shards[i]), tenport_tensor_byte_size(shards[i]));
  }
  return TENPORT_OK;
}

static tenport_operand_provider_t provider = {sizeof provider, fetch, store, NULL};

/* Takes over `tensor`. */
static tenport_operand_t single(value_t *value, uint64_t id, tenport_tensor_t *tensor) {
  *value = (value_t){TENPORT_INIT(tenport_desc_t), {tensor, NULL}, 0};
  OK(tenport_tensor_describe(tensor, &value->desc));
  return (tenport_operand_t){.id = id, .desc = &value->desc, .runtime_data = value};
}

static tenport_tensor_t *counting_as(tenport_dtype_t dtype, tenport_layout_t layout) {
  tenport_tensor_t *floats = counting_tensor(2, two_by_three), *result = converted(floats, dtype, layout);
  tenport_tensor_release(floats);
  return result;
}

/* 0 to 5 as tiled bfloat16: columns 0 and 1 on device 4, column 2 on device 6. */
static tenport_operand_t sharded(value_t *value) {
  tenport_operand_t operand = single(value, 1, counting_as(TENPORT_BFLOAT16, TENPORT_LAYOUT_TILE));
  tenport_mesh_tensor_t *spread;
  OK(tenport_tensor_distribute(value->shards[0], mesh, by_column, &spread));
  tenport_tensor_release(value->shards[0]);
  for (size_t i = 0; i < 2; i++) value->shards[i] = tenport_tensor_retain(tenport_mesh_tensor_shard(spread, i));
  tenport_mesh_tensor_release(spread);
  operand.mesh = mesh;
  operand.placements = by_column;
  return operand;
}

static void release(value_t *value) {
  for (int i = 0; i < 2; i++) tenport_tensor_release(value->shards[i]);
}

static tenport_status_t announce(const char *name, const tenport_operand_t *outputs, size_t count) {
  tenport_op_info_t info = {.struct_size = sizeof info, .name = name, .outputs = outputs, .output_count = count};
  return tenport_hooks_announce(hooks, TENPORT_HOOK_AFTER_OP, &info, &provider);
}

typedef void tool_t(tenport_op_t *op, const tenport_operand_t *outputs);

static int calls;

static tenport_status_t call_tool(void *tool, tenport_op_t *op) {
  (*(tool_t **)tool)(op, tenport_op_info(op)->outputs);
  calls++;
  return TENPORT_OK;
}

static void run(const tenport_operand_t *outputs, size_t count, tool_t *first, tool_t *second) {
  tool_t *tools[] = {first, second};
  uint64_t ids[2];
  calls = 0;
  for (int i = 0; i < 2; i++)
    OK(tenport_hooks_subscribe(hooks, TENPORT_HOOK_AFTER_OP, call_tool, tools + i, NULL, ids + i));
  OK(announce("op", outputs, count));
  for (int i = 0; i < 2; i++) OK(tenport_hooks_unsubscribe(hooks, ids[i]));
  CHECK(calls == 2);
}

static int holds(tenport_op_t *op, const tenport_operand_t *operand, const float *expected) {
  tenport_tensor_t *tensor;
  OK(tenport_op_fetch(op, operand, &tensor));
  int same = reads_as(tensor, TENPORT_FLOAT32, expected, sizeof counted);
  tenport_tensor_release(tensor);
  return same;
}

static void look_away(tenport_op_t *op, const tenport_operand_t *outputs) { (void)op, (void)outputs; }

static void read_two_outputs(tenport_op_t *op, const tenport_operand_t *outputs) {
  const tenport_dtype_t dtypes[] = {TENPORT_INT32, TENPORT_BFLOAT16};
  for (int i = 0; i < 2; i++) {
    tenport_tensor_t *tensor;
    OK(tenport_op_fetch(op, &outputs[i], &tensor));
    CHECK(same_dtype(tenport_tensor_dtype(tensor), dtypes[i]) && same_dtype(outputs[i].desc->dtype, dtypes[i]));
    CHECK(tenport_tensor_byte_size(tensor) == (i ? 12 : 24) && holds(op, &outputs[i], counted));
    CHECK(tenport_tensor_data(tensor) == tenport_tensor_data(((value_t *)outputs[i].runtime_data)->shards[0]));
    tenport_tensor_release(tensor);
  }
}

static void outputs_keep_their_dtypes_and_are_fetched_once(void) {
  value_t ints, halves;
  tenport_operand_t outputs[] = {single(&ints, 1, counting_as(TENPORT_INT32, 0)),
                                 single(&halves, 2, counting_as(TENPORT_BFLOAT16, 0))};
  run(NULL, 0, look_away, look_away);
  run(outputs, 2, look_away, look_away);
  CHECK(ints.fetches == 0 && halves.fetches == 0);
  run(outputs, 2, read_two_outputs, read_two_outputs);
  CHECK(ints.fetches == 1 && halves.fetches == 1);
  release(&ints);
  release(&halves);
}

static float thousand[1000];
static tenport_tensor_t *kept;

static void read_block_floats(tenport_op_t *op, const tenport_operand_t *outputs) {
  tenport_tensor_t *tensor;
  OK(tenport_op_fetch(op, outputs, &tensor));
  CHECK(outputs->desc->element_count == 1000 && reads_as(tensor, TENPORT_FLOAT32, thousand, sizeof thousand));
  tenport_tensor_release(tensor);
}

static void keep(tenport_op_t *op, const tenport_operand_t *outputs) { OK(tenport_op_snapshot(op, outputs, &kept)); }

static void block_floats_decode_and_snapshots_last(void) {
  for (int i = 0; i < 1000; i++) thousand[i] = (float)(i % 100);
  tenport_tensor_t *floats = tensor_of(TENPORT_FLOAT32, 1, (int64_t[]){1000}, thousand);
  value_t value;
  tenport_operand_t output = single(&value, 1, converted(floats, TENPORT_BFLOAT8_B, TENPORT_LAYOUT_TILE));
  run(&output, 1, read_block_floats, keep);
  memset(tenport_tensor_data(value.shards[0]), 0, value.desc.byte_size);
  CHECK(same_dtype(tenport_tensor_dtype(kept), TENPORT_BFLOAT8_B));
  CHECK(reads_as(kept, TENPORT_FLOAT32, thousand, sizeof thousand));
  tenport_tensor_release(kept);
  tenport_tensor_release(floats);
  release(&value);
}

static tenport_mesh_tensor_t *kept_shards;

static void read_shards(tenport_op_t *op, const tenport_operand_t *outputs) {
  tenport_mesh_tensor_t *tensor;
  OK(tenport_op_fetch_mesh(op, outputs, &tensor));
  const int32_t *devices = tenport_mesh_device_ids(tenport_mesh_tensor_mesh(tensor));
  CHECK(devices[0] == 4 && reads_as(tenport_mesh_tensor_shard(tensor, 0), TENPORT_INT8, (int8_t[]){0, 1, 3, 4}, 4));
  CHECK(devices[1] == 6 && reads_as(tenport_mesh_tensor_shard(tensor, 1), TENPORT_INT8, (int8_t[]){2, 5}, 2));
  tenport_mesh_tensor_release(tensor);
  OK(tenport_op_snapshot_mesh(op, outputs, &kept_shards));
}

static void see_counted(tenport_op_t *op, const tenport_operand_t *outputs) { CHECK(holds(op, outputs, counted)); }

static void see_reversed(tenport_op_t *op, const tenport_operand_t *outputs) {
  for (size_t i = 0; i < tenport_op_info(op)->output_count; i++) CHECK(holds(op, &outputs[i], reversed));
}

static void reverse(tenport_op_t *op, const tenport_operand_t *outputs) {
  tenport_tensor_t *wrong = counting_tensor(1, (int64_t[]){6});
  tenport_tensor_t *values = tensor_of(TENPORT_FLOAT32, 2, two_by_three, reversed);
  FAILS(tenport_op_replace(op, outputs, wrong), TENPORT_INVALID_ARGUMENT, "shape [6], but the operand has [2, 3]");
  for (size_t i = 0; i < tenport_op_info(op)->output_count; i++) CHECK(holds(op, &outputs[i], counted));
  OK(tenport_op_replace(op, outputs, values));
  tenport_tensor_release(wrong);
  tenport_tensor_release(values);
}

static void restore(tenport_op_t *op, const tenport_operand_t *outputs) {
  OK(tenport_op_replace_mesh(op, outputs, kept_shards));
}

static void swap_in_other_shapes(tenport_op_t *op, const tenport_operand_t *outputs) {
  value_t *value = outputs->runtime_data;
  tenport_tensor_t *swapped[] = {value->shards[1], value->shards[0]}, *whole;
  tenport_mesh_tensor_t *tensor;
  OK(tenport_mesh_tensor_create(mesh, NULL, swapped, 2, NULL, 0, &tensor));
  FAILS(tenport_op_replace_mesh(op, outputs, tensor), TENPORT_INVALID_ARGUMENT, "shape [2, 1]");
  FAILS(tenport_op_fetch(op, outputs, &whole), TENPORT_INVALID_ARGUMENT, "no global tensor");
  tenport_mesh_tensor_release(tensor);
}

static void mesh_outputs_are_read_and_replaced(void) {
  value_t value, plain;
  tenport_operand_t output = sharded(&value);
  run(&output, 1, read_shards, see_counted);
  run(&output, 1, reverse, see_reversed);
  CHECK(value.fetches == 2 && reads_as(value.shards[1], TENPORT_INT8, (int8_t[]){3, 0}, 2));
  run(&output, 1, restore, see_counted);
  CHECK(reads_as(value.shards[1], TENPORT_INT8, (int8_t[]){2, 5}, 2));
  output.placements = NULL;
  run(&output, 1, swap_in_other_shapes, look_away);

  /* One value under two operands, which a mesh tensor can replace too. */
  tenport_operand_t twice[2] = {single(&plain, 1, counting_as(TENPORT_BFLOAT8_B, 0))};
  twice[1] = twice[0];
  run(twice, 2, reverse, see_reversed);
  run(twice, 2, restore, see_counted);
  CHECK(reads_as(plain.shards[0], TENPORT_FLOAT32, counted, sizeof counted));
  tenport_mesh_tensor_release(kept_shards);
  release(&value);
  release(&plain);
}

static tenport_status_t narrow(void *dtype, const tenport_desc_t *logical, tenport_convert_options_t *stored) {
  (void)logical;
  stored->dtype = *(tenport_dtype_t *)dtype;
  return TENPORT_OK;
}

static void see_downloaded(tenport_op_t *op, const tenport_operand_t *outputs) {
  tenport_tensor_t *tensor;
  OK(tenport_op_fetch(op, outputs, &tensor));
  CHECK(!tenport_tensor_context(tensor) && same_dtype(tenport_tensor_dtype(tensor), outputs->desc->dtype));
  CHECK(reads_as(tensor, TENPORT_FLOAT32, counted, sizeof counted) && (calls == 0 || kept == tensor));
  tenport_tensor_release(kept);
  kept = tensor;
}

/* Announced by the dtype that the device stores, or by the logical one. */
static void device_outputs_are_downloaded_once(void) {
  tenport_dtype_t stored[] = {TENPORT_FLOAT32, TENPORT_INT16, TENPORT_BFLOAT8_B};
  tenport_tensor_t *host = counting_tensor(2, two_by_three), *uploaded;
  kept = NULL;
  for (size_t i = 0; i < COUNT(stored); i++) {
    tenport_context_t *context;
    value_t value;
    OK(tenport_context_create_host(NULL, &context));
    OK(tenport_context_set_layout_policy(context, narrow, &stored[i], NULL));
    OK(tenport_context_upload(context, host, 0, NULL, &uploaded, NULL));
    tenport_operand_t output = single(&value, 1, uploaded);
    run(&output, 1, see_downloaded, see_downloaded);
    OK(tenport_tensor_describe(host, &value.desc));
    run(&output, 1, see_downloaded, see_downloaded);
    release(&value);
    tenport_context_release(context);
  }
  tenport_tensor_release(host);
  tenport_tensor_release(kept);
}

static void be_refused(tenport_op_t *op, const tenport_operand_t *outputs) {
  tenport_tensor_t *tensor, *values = counting_tensor(2, two_by_three);
  tenport_operand_t copy = outputs[0];
  FAILS(tenport_op_fetch(op, &outputs[0], &tensor), TENPORT_UNAVAILABLE, "output0: it was fused away");
  FAILS(tenport_op_snapshot(op, &outputs[1], &tensor), TENPORT_INVALID_ARGUMENT, "gave int32, but announced float32");
  FAILS(tenport_op_fetch(op, &copy, &tensor), TENPORT_INVALID_ARGUMENT, "must point into");
  FAILS(tenport_op_replace(op, &outputs[1], values), TENPORT_UNSUPPORTED, "no replacements");
  tenport_tensor_release(values);
}

static void refusals_are_named(void) {
  value_t gone, mislabelled;
  tenport_operand_t outputs[] = {single(&gone, 1, counting_tensor(2, two_by_three)),
                                 single(&mislabelled, 2, counting_as(TENPORT_INT32, 0))};
  release(&gone);
  gone.shards[0] = NULL;
  mislabelled.desc.dtype = TENPORT_FLOAT32;
  provider.store = NULL;
  run(outputs, 2, be_refused, be_refused);
  provider.store = store;
  CHECK(gone.fetches == 1);
  release(&mislabelled);
}

static void dumps_stay_in_their_folder(void) {
  char folder[] = "dump-XXXXXX";
  CHECK(chdir(getenv("TENPORT_TEST_TMPDIR")) == 0 && mkdtemp(folder) && chdir(folder) == 0);
  value_t value, gone = {.fetches = 0};
  tenport_operand_t outputs[] = {sharded(&value), {.id = 8, .desc = &value.desc, .runtime_data = &gone}};
  for (int round = 0; round < 2; round++) {
    uint64_t id;
    const tenport_dump_options_t options = {sizeof options, "*conv*", TENPORT_DUMP_FILES};
    OK(tenport_hooks_subscribe_dump_with(hooks, "new/ops", &options, &id));
    OK(announce("relu", outputs, 2));
    OK(announce(round ? "../../conv" : "ttnn.conv2d", outputs, 2));
    OK(tenport_hooks_unsubscribe(hooks, id));
  }
  CHECK(value.fetches == 2);

  FAILS(tenport_hooks_replay(hooks, "new/ops"), TENPORT_INVALID_ARGUMENT, "holds 2 runs");

  tenport_checkpoint_t *dump;
  OK(tenport_checkpoint_open("new/ops/000001-.._.._conv.safetensors", &dump));
  tenport_checkpoint_entry_t entry = tenport_checkpoint_entry(dump, 0);
  CHECK(tenport_checkpoint_entry_count(dump) == 1 && !strcmp(entry.name, "output0"));
  CHECK(reads_as(tenport_mesh_tensor_shard(entry.mesh_tensor, 1), TENPORT_INT8, (int8_t[]){2, 5}, 2));
  CHECK(!strcmp(tenport_checkpoint_metadata(dump, 3).value, "../../conv"));
  CHECK(!strcmp(tenport_checkpoint_metadata(dump, 6).key, "output1.unavailable"));
  tenport_checkpoint_release(dump);

  const char *first = "new/ops/000000-ttnn.conv2d.safetensors";
  FAILS(tenport_hooks_subscribe_dump(hooks, first, NULL, NULL), TENPORT_IO_ERROR, first);
  CHECK(unlink(first) == 0 && unlink("new/ops/000001-.._.._conv.safetensors") == 0);
  OK(tenport_hooks_subscribe_dump(hooks, "new/ops", NULL, NULL));
  CHECK(rmdir("new/ops") == 0 && rmdir("new") == 0 && chdir("..") == 0 && rmdir(folder) == 0);
  FAILS(announce("relu", outputs, 2), TENPORT_NOT_FOUND, "ops: ");
  release(&value);
}

int main(void) {
  OK(tenport_hooks_create(&hooks));
  OK(tenport_mesh_create((int64_t[]){1, 2}, 2, (int32_t[]){4, 6}, &mesh));
  outputs_keep_their_dtypes_and_are_fetched_once();
  block_floats_decode_and_snapshots_last();
  mesh_outputs_are_read_and_replaced();
  device_outputs_are_downloaded_once();
  refusals_are_named();
  dumps_stay_in_their_folder();
  tenport_mesh_release(mesh);
  tenport_hooks_release(hooks);
  return 0;
}
