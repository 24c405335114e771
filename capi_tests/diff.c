/* Finding a culprit in two dumps, and live. The Python tests try the rule and the pairing. */
#define _POSIX_C_SOURCE 200809L

#include <unistd.h>

#include "check.h"

enum { OPS = 4, SIZE = 64 };

static float values[OPS + 1][SIZE];

static tenport_status_t fetch(void *user_data, const tenport_operand_t *operand, tenport_tensor_t **shards, size_t count) {
  (void)user_data, (void)count;
  shards[0] = tensor_of(TENPORT_FLOAT32, 1, (int64_t[]){SIZE}, values[operand->id]);
  return TENPORT_OK;
}

static tenport_status_t store(void *user_data, const tenport_operand_t *operand, const tenport_tensor_t *const *shards, size_t count) {
  (void)user_data, (void)count;
  return tenport_tensor_read(shards[0], TENPORT_FLOAT32, values[operand->id], sizeof values[0]);
}

/* Each op adds 1, but those in the mask `faulty` add 9. */
static tenport_status_t run(tenport_hooks_t *hooks, int ops, unsigned faulty) {
  tenport_desc_t desc = desc_of(TENPORT_FLOAT32, 1, (int64_t[]){SIZE});
  OK(tenport_desc_complete(&desc));
  const tenport_operand_provider_t provider = {.struct_size = sizeof provider, .fetch = fetch, .store = store};
  tenport_status_t status = TENPORT_OK;
  for (int op = 0; op < ops && status == TENPORT_OK; op++) {
    for (int i = 0; i < SIZE; i++) values[op + 1][i] = values[op][i] + (faulty >> op & 1 ? 9 : 1);
    tenport_op_info_t info = {.struct_size = sizeof info, .name = "add", .index = op, .input_count = 1, .output_count = 1};
    info.inputs = &(tenport_operand_t){.id = op, .desc = &desc};
    info.outputs = &(tenport_operand_t){.id = op + 1, .desc = &desc};
    status = tenport_hooks_announce(hooks, TENPORT_HOOK_AFTER_OP, &info, &provider);
  }
  return status;
}

static void record(const char *folder, int ops, unsigned faulty) {
  tenport_hooks_t *hooks;
  OK(tenport_hooks_create(&hooks));
  OK(tenport_hooks_subscribe_dump(hooks, folder, NULL, NULL));
  OK(run(hooks, ops, faulty));
  tenport_hooks_release(hooks);
}

static void two_dumps_give_a_culprit_and_reports(void) {
  tenport_diff_t *diff;
  tenport_diff_op_t op = TENPORT_INIT(tenport_diff_op_t);
  const char *text, *json, *html;
  record("faulty", OPS, 1 << 2);
  const tenport_diff_options_t repairing = {.struct_size = sizeof repairing, .repair = 1};
  FAILS(tenport_diff_create("golden", "faulty", &repairing, &diff), TENPORT_INVALID_ARGUMENT, "repair");
  OK(tenport_diff_create("golden", "faulty", NULL, &diff));
  tenport_diff_release(tenport_diff_retain(diff));
  FAILS(tenport_diff_check(diff), TENPORT_MISMATCH, "The culprit is op 2, add.");
  CHECK(tenport_diff_op_count(diff, TENPORT_DIFF_OPS) == OPS && tenport_diff_op_count(diff, TENPORT_DIFF_CULPRITS) == 1);
  OK(tenport_diff_op(diff, TENPORT_DIFF_CULPRITS, 0, &op));
  CHECK(op.verdict == TENPORT_VERDICT_CULPRIT && op.index == 2 && op.golden_index == 2 && op.max_abs_error == 8);
  OK(tenport_diff_report(diff, TENPORT_REPORT_TEXT, &text));
  OK(tenport_diff_report(diff, TENPORT_REPORT_JSON, &json));
  OK(tenport_diff_report(diff, TENPORT_REPORT_HTML, &html));
  CHECK(strstr(text, "267%") && strstr(op.reason, "267%") && strstr(json, "\"passed\":false") && strstr(html, "<svg"));
  FAILS(tenport_diff_op(diff, TENPORT_DIFF_CULPRITS, 1, &op), TENPORT_NOT_FOUND, "past the end");
  FAILS(tenport_diff_op(diff, 3, 0, &op), TENPORT_INVALID_ARGUMENT, "list is 3");
  FAILS(tenport_diff_report(diff, 3, &text), TENPORT_INVALID_ARGUMENT, "format is 3");
  tenport_diff_release(diff);
}

static void a_short_run_has_no_culprit_and_does_not_pass(void) {
  tenport_diff_t *diff;
  tenport_diff_op_t op = TENPORT_INIT(tenport_diff_op_t);
  record("short", OPS - 1, 0);
  OK(tenport_diff_create("golden", "short", NULL, &diff));
  FAILS(tenport_diff_check(diff), TENPORT_MISMATCH, "never reaches");
  OK(tenport_diff_op(diff, TENPORT_DIFF_MISSING, 0, &op));
  CHECK(op.verdict == TENPORT_VERDICT_MISSING && op.index == OPS - 1 && op.output == -1);
  CHECK(tenport_diff_op_count(diff, TENPORT_DIFF_CULPRITS) == 0);
  tenport_diff_release(diff);
}

static tenport_status_t add_one(void *calls, const tenport_op_info_t *op, const tenport_tensor_t *const *inputs,
                                tenport_tensor_t **outputs) {
  static float sums[3][SIZE];
  float *sum = sums[(*(int *)calls)++ % 3];
  CHECK(strcmp(op->name, "add") == 0 && op->input_count == 1);
  OK(tenport_tensor_read(inputs[0], TENPORT_FLOAT32, sum, sizeof sums[0]));
  for (int i = 0; i < SIZE; i++) sum[i] += 1;
  outputs[0] = tensor_of(TENPORT_FLOAT32, 1, (int64_t[]){SIZE}, sum);
  return TENPORT_OK;
}

static void a_reference_confirms_the_culprit_and_patterns_excuse_it(void) {
  tenport_diff_t *diff;
  int calls = 0;
  tenport_diff_options_t options = {.struct_size = sizeof options, .reference = add_one, .user_data = &calls};
  options.culprit_file = "culprit.safetensors";
  OK(tenport_diff_create("golden", "faulty", &options, &diff));
  FAILS(tenport_diff_check(diff), TENPORT_MISMATCH, "off the reference");
  CHECK(calls >= 3 && access("culprit.safetensors", R_OK) == 0);
  tenport_diff_release(diff);

  options = (tenport_diff_options_t){.struct_size = sizeof options, .pairs = &(tenport_diff_pair_t){"a*", "add"}, .pair_count = 1};
  options.ignore = (const char *[]){"ad?"}, options.ignore_count = 1;
  OK(tenport_diff_create("golden", "faulty", &options, &diff));
  CHECK(tenport_diff_op_count(diff, TENPORT_DIFF_CULPRITS) == 0 && tenport_diff_check(diff) == TENPORT_MISMATCH);
  tenport_diff_release(diff);
  options.max_error = 5;
  FAILS(tenport_diff_create("golden", "faulty", &options, &diff), TENPORT_INVALID_ARGUMENT, "max_error is 5");
}

static void a_live_run_stops_or_is_repaired(void) {
  for (uint64_t repair = 0; repair < 2; repair++) {
    tenport_hooks_t *hooks;
    tenport_diff_t *diff;
    OK(tenport_hooks_create(&hooks));
    OK(tenport_hooks_subscribe_diff(hooks, "golden", &(tenport_diff_options_t){.struct_size = sizeof(tenport_diff_options_t), .repair = repair}, &diff, NULL));
    FAILS(run(hooks, OPS, 1 << 1 | 1 << 3), repair ? TENPORT_OK : TENPORT_MISMATCH, "The culprit is op 1");
    tenport_hooks_release(hooks);
    CHECK(tenport_diff_op_count(diff, TENPORT_DIFF_CULPRITS) == 1 + repair && (!repair || values[OPS][0] == OPS));
    tenport_diff_release(diff);
  }
}

int main(void) {
  char folder[] = "diff-XXXXXX";
  CHECK(chdir(getenv("TENPORT_TEST_TMPDIR")) == 0 && mkdtemp(folder) && chdir(folder) == 0);
  record("golden", OPS, 0);
  two_dumps_give_a_culprit_and_reports();
  a_reference_confirms_the_culprit_and_patterns_excuse_it();
  a_short_run_has_no_culprit_and_does_not_pass();
  a_live_run_stops_or_is_repaired();
  return 0;
}
