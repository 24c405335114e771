/* Ops with all their details, live and through a dump in each mode. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"

#include <unistd.h>

static const float counted[] = {0, 1, 2, 3, 4, 5};
static const int64_t strides[] = {2, 3};
static const double epsilon = 1e-5;
static const char *const modes[] = {"same", "valid"};

static tenport_hooks_t *hooks;
static tenport_tensor_t *on_device;
static tenport_desc_t desc = TENPORT_INIT(tenport_desc_t);
static int fetches, calls;
static const char *failure;

static tenport_operand_details_t in_place = {sizeof in_place, "self", TENPORT_DIRECTION_IN_PLACE, 0, 1, 9};
/* Of release 1.1's size, so the last two fields are not to be read. */
static const tenport_operand_details_t unknown = {offsetof(tenport_operand_details_t, is_alias), NULL, TENPORT_DIRECTION_PLAIN, 1, 1, 9};
static tenport_attribute_t attributes[] = {{"stride", TENPORT_ATTRIBUTE_INTS, 2, strides},
                                           {"eps", TENPORT_ATTRIBUTE_FLOAT, 1, &epsilon},
                                           {"modes", TENPORT_ATTRIBUTE_STRINGS, 2, modes}};

static tenport_status_t fetch(void *unused, const tenport_operand_t *operand, tenport_tensor_t **shards, size_t count) {
  (void)unused, (void)count;
  CHECK(operand->extension != &unknown);
  fetches++;
  shards[0] = tenport_tensor_retain(on_device);
  return TENPORT_OK;
}

static tenport_status_t announce(void) {
  const tenport_operand_provider_t provider = {sizeof provider, fetch, NULL, NULL};
  tenport_desc_t nothing = desc_of(TENPORT_UINT8, 1, (int64_t[]){0});
  OK(tenport_desc_complete(&nothing));
  const tenport_operand_t operands[] = {{.id = 1, .desc = &desc, .extension = &in_place},
                                        {.id = 2, .desc = &desc},
                                        {.id = 3, .desc = &nothing, .extension = &unknown}};
  tenport_op_info_t info = TENPORT_INIT(tenport_op_info_t);
  info.name = "norm_", info.scope = "block.0", info.failure = failure;
  info.inputs = operands, info.input_count = 1;
  info.outputs = operands + 1, info.output_count = 2;
  info.attributes = attributes, info.attribute_count = COUNT(attributes);
  return tenport_hooks_announce(hooks, TENPORT_HOOK_AFTER_OP, &info, &provider);
}

static tenport_status_t check_op(void *input_status, tenport_op_t *op) {
  const tenport_op_info_t *info = tenport_op_info(op);
  CHECK(!strcmp(info->scope, "block.0") && !info->failure && info->attribute_count == 3);
  const tenport_attribute_t *seen = info->attributes;
  CHECK(seen[0].kind == TENPORT_ATTRIBUTE_INTS && seen[0].count == 2 && ((const int64_t *)seen[0].values)[1] == 3);
  CHECK(!strcmp(seen[1].name, "eps") && *(const double *)seen[1].values == epsilon);
  CHECK(!strcmp(((const char *const *)seen[2].values)[1], "valid"));
  const tenport_operand_details_t *first = info->inputs[0].extension, *last = info->outputs[1].extension;
  CHECK(!strcmp(first->name, "self") && first->direction == TENPORT_DIRECTION_IN_PLACE && last->unknown_shape);
  CHECK(first->is_alias && first->alias_of == 9 && (last == &unknown || !last->is_alias));

  tenport_tensor_t *tensor;
  FAILS(tenport_op_fetch(op, &info->outputs[1], &tensor), TENPORT_UNAVAILABLE, "not known");
  CHECK(tenport_op_fetch(op, info->inputs, &tensor) == *(tenport_status_t *)input_status);
  tenport_tensor_release(tensor);
  OK(tenport_op_fetch(op, info->outputs, &tensor));
  CHECK(reads_as(tensor, TENPORT_FLOAT32, counted, sizeof counted));
  tenport_tensor_release(tensor);
  calls++;
  return TENPORT_OK;
}

static tenport_status_t borrow(void *unused, tenport_op_t *op) {
  const tenport_operand_t *output = tenport_op_info(op)->outputs;
  tenport_tensor_t *tensor;
  (void)unused;
  FAILS(tenport_op_borrow(op, output, 1, &tensor), TENPORT_INVALID_ARGUMENT, "shard 1");
  OK(tenport_op_borrow(op, output, 0, &tensor));
  CHECK(tensor == on_device);
  tenport_tensor_release(tensor);
  return TENPORT_OK;
}

static void a_device_tensor_is_borrowed_and_fetched_with_one_request(void) {
  tenport_status_t available = TENPORT_OK;
  uint64_t ids[2];
  OK(tenport_hooks_subscribe(hooks, TENPORT_HOOK_AFTER_OP, borrow, NULL, NULL, &ids[0]));
  OK(tenport_hooks_subscribe(hooks, TENPORT_HOOK_AFTER_OP, check_op, &available, NULL, &ids[1]));
  OK(announce());
  CHECK(calls == 1 && fetches == 2);
  for (int i = 0; i < 2; i++) OK(tenport_hooks_unsubscribe(hooks, ids[i]));
}

static void a_dump_replays(tenport_dump_mode_t mode) {
  const tenport_dump_options_t options = {sizeof options, "block.*", mode};
  tenport_status_t input_status = mode == TENPORT_DUMP_OUTPUTS ? TENPORT_UNAVAILABLE : TENPORT_OK;
  char folder[] = "dump-XXXXXX";
  uint64_t id;
  CHECK(mkdtemp(folder) && chdir(folder) == 0);
  calls = fetches = 0;
  OK(tenport_hooks_subscribe_dump_with(hooks, ".", &options, &id));
  FAILS(tenport_hooks_replay(hooks, "."), TENPORT_BAD_FILE, "holds no op");
  OK(announce());
  OK(tenport_hooks_unsubscribe(hooks, id));

  OK(tenport_hooks_subscribe(hooks, TENPORT_HOOK_AFTER_OP, check_op, &input_status, NULL, &id));
  OK(tenport_hooks_replay(hooks, "."));
  OK(tenport_hooks_unsubscribe(hooks, id));
  CHECK(calls == 1 && fetches == (mode == TENPORT_DUMP_OUTPUTS ? 1 : 2));
  if (mode == TENPORT_DUMP_FILES) CHECK(!unlink("000000-norm_.safetensors"));
  if (mode != TENPORT_DUMP_FILES) CHECK(!unlink("run-0.jsonl") && !unlink("run-0.bin"));
  CHECK(chdir("..") == 0 && rmdir(folder) == 0);
}

static tenport_status_t see_failure(void *unused, tenport_op_t *op) {
  const tenport_op_info_t *info = tenport_op_info(op);
  tenport_tensor_t *tensor;
  (void)unused;
  FAILS(tenport_op_fetch(op, info->outputs, &tensor), TENPORT_UNAVAILABLE, "the op failed");
  FAILS(tenport_op_borrow(op, info->outputs, 0, &tensor), TENPORT_UNAVAILABLE, "the op failed");
  FAILS(tenport_op_replace(op, info->outputs, on_device), TENPORT_UNAVAILABLE, "the op failed");
  return tenport_set_last_error(TENPORT_ABORTED, info->failure);
}

static void a_failed_op_has_no_outputs(void) {
  failure = "out of memory";
  OK(tenport_hooks_subscribe(hooks, TENPORT_HOOK_AFTER_OP, see_failure, NULL, NULL, NULL));
  FAILS(announce(), TENPORT_ABORTED, failure);
}

static void unsound_details_are_refused(void) {
  const struct {
    tenport_attribute_t attribute;
    const char *message;
  } cases[] = {{{NULL, TENPORT_ATTRIBUTE_INT, 1, strides}, "attributes[2]: name is NULL"},
               {{"a", 0, 1, strides}, "kind is 0"},
               {{"a", TENPORT_ATTRIBUTE_INT, 2, strides}, "count is 2"},
               {{"a", TENPORT_ATTRIBUTE_FLOATS, 1, NULL}, "values is NULL"},
               {{"a", TENPORT_ATTRIBUTE_STRING, 1, (const char *[]){NULL}}, "a string is NULL"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    attributes[2] = cases[i].attribute;
    FAILS(announce(), TENPORT_INVALID_ARGUMENT, cases[i].message);
  }
  in_place.direction = 3;
  FAILS(announce(), TENPORT_INVALID_ARGUMENT, "inputs[0]: direction is 3");
  in_place.struct_size = 16;
  FAILS(announce(), TENPORT_INVALID_ARGUMENT, "struct_size is 16");
  const tenport_dump_options_t options = {sizeof options, NULL, 3};
  FAILS(tenport_hooks_subscribe_dump_with(hooks, ".", &options, NULL), TENPORT_INVALID_ARGUMENT, "mode is 3");
}

int main(void) {
  tenport_context_t *context;
  tenport_tensor_t *host = counting_tensor(2, (int64_t[]){2, 3});
  CHECK(chdir(getenv("TENPORT_TEST_TMPDIR")) == 0);
  OK(tenport_hooks_create(&hooks));
  OK(tenport_context_create_host(NULL, &context));
  OK(tenport_context_upload(context, host, 0, NULL, &on_device, NULL));
  OK(tenport_tensor_describe(on_device, &desc));
  a_device_tensor_is_borrowed_and_fetched_with_one_request();
  a_dump_replays(TENPORT_DUMP_FILES);
  a_dump_replays(TENPORT_DUMP_VALUES);
  a_dump_replays(TENPORT_DUMP_OUTPUTS);
  a_failed_op_has_no_outputs();
  unsound_details_are_refused();
  tenport_tensor_release(on_device);
  tenport_tensor_release(host);
  tenport_context_release(context);
  tenport_hooks_release(hooks);
  return 0;
}
