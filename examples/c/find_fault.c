/* A frontend that finds the op with wrong numbers, and repairs the run. It knows only tenport.h and the entry
 * point of the runtime in examples/cpp.
 *
 *   find_fault [OP]   plants a fault in OP (default depthwise_conv; "none" for no fault) and looks for it */
#include <tenport.h>

#include "../cpp/runtime.h"

#include <stdio.h>
#include <stdlib.h>

enum { CHANNELS = 16, FILTERS = 32, GROUPS = 4, SIDE = 12, PIXELS = SIDE * SIDE, OPS = 4 };

/* bfloat16 keeps a correct op above this. */
static const double least_correlation = 0.999;

typedef struct {
  tenport_tensor_t *expected[OPS]; /* The reference for each op's first output. */
  int repair;
  char first_wrong[64];
} checker_t;

static void check(tenport_status_t status) {
  if (status == TENPORT_OK) return;
  fprintf(stderr, "%s: %s\n", tenport_status_name(status), tenport_last_error());
  exit(1);
}

static double correlation(const tenport_tensor_t *actual, const tenport_tensor_t *expected) {
  tenport_comparison_t comparison = TENPORT_INIT(tenport_comparison_t);
  check(tenport_tensor_compare(actual, expected, NULL, &comparison));
  return comparison.pcc;
}

static tenport_status_t after_op(void *user_data, tenport_op_t *op) {
  checker_t *checker = user_data;
  const tenport_op_info_t *info = tenport_op_info(op);
  const tenport_tensor_t *expected = checker->expected[info->index];

  /* The output is in tiles of bfloat16 on two devices, which need not concern a frontend. */
  tenport_tensor_t *actual;
  tenport_status_t status = tenport_op_fetch(op, &info->outputs[0], &actual);
  if (status != TENPORT_OK) return status;
  double pcc = correlation(actual, expected);
  tenport_tensor_release(actual);

  int wrong = pcc < least_correlation;
  printf("  %-16s pcc %9.6f%s\n", info->name, pcc, !wrong ? "" : checker->repair ? "  replaced" : "  wrong");
  if (!wrong) return TENPORT_OK;
  if (checker->first_wrong[0] && checker->repair) return tenport_set_last_error(TENPORT_ABORTED, "a second fault");
  if (!checker->first_wrong[0]) snprintf(checker->first_wrong, sizeof checker->first_wrong, "%s", info->name);
  return checker->repair ? tenport_op_replace(op, &info->outputs[0], expected) : TENPORT_OK;
}

static tenport_tensor_t *zeros(int32_t rank, int64_t a, int64_t b, int64_t c, int64_t d) {
  tenport_desc_t desc = {.struct_size = sizeof desc, .dtype = TENPORT_FLOAT32, .rank = rank, .shape = {a, b, c, d}};
  tenport_tensor_t *tensor;
  check(tenport_tensor_create_zeros(&desc, &tensor));
  return tensor;
}

static tenport_tensor_t *noise(int64_t a, int64_t b, int64_t side) {
  static uint32_t state = 1;
  tenport_tensor_t *tensor = zeros(4, a, b, side, side);
  float *values = tenport_tensor_data(tensor);
  for (int64_t i = 0; i < tenport_tensor_element_count(tensor); i++) {
    state = state * 1664525 + 1013904223;
    values[i] = (float)(state >> 16) / 32768 - 1;
  }
  return tensor;
}

/* A direct 3x3 convolution, in float32 and group by group. */
static tenport_tensor_t *reference_conv(const tenport_tensor_t *image, const tenport_tensor_t *weight, int groups) {
  tenport_tensor_t *result = zeros(4, 1, FILTERS, SIDE, SIDE);
  const float *in = tenport_tensor_data(image), *taps = tenport_tensor_data(weight);
  float *out = tenport_tensor_data(result);
  int per_group = (int)tenport_tensor_shape(weight)[1];
  for (int at = 0; at < FILTERS * PIXELS; at++) {
    int filter = at / PIXELS, first_channel = filter / (FILTERS / groups) * per_group;
    for (int tap = 0; tap < per_group * 9; tap++) {
      int y = at % PIXELS / SIDE + tap % 9 / 3 - 1, x = at % SIDE + tap % 3 - 1;
      if (y < 0 || y >= SIDE || x < 0 || x >= SIDE) continue;
      out[at] += in[(first_channel + tap / 9) * PIXELS + y * SIDE + x] * taps[filter * per_group * 9 + tap];
    }
  }
  return result;
}

static void run_reference(tenport_tensor_t *const *inputs, tenport_tensor_t **expected) {
  expected[0] = reference_conv(inputs[0], inputs[1], GROUPS);
  expected[1] = reference_conv(expected[0], inputs[2], FILTERS);
  expected[2] = zeros(4, 1, FILTERS, SIDE, SIDE);
  expected[3] = zeros(2, 1, FILTERS, 0, 0);
  const float *in = tenport_tensor_data(expected[1]);
  float *activated = tenport_tensor_data(expected[2]), *largest = tenport_tensor_data(expected[3]);
  for (int at = 0; at < FILTERS * PIXELS; at++) {
    if (in[at] > 0) activated[at] = in[at];
    if (in[at] > largest[at / PIXELS]) largest[at / PIXELS] = in[at];
  }
}

/* Whether the network's results are right. In bfloat16, a position may be that of a close second. */
static int run_network(tenport_tensor_t *const *inputs, char *faulty_op, const checker_t *checker) {
  tenport_tensor_t *outputs[2];
  int32_t positions[FILTERS];
  check(example_runtime_run(faulty_op, (const tenport_tensor_t *const *)inputs, 3, outputs, 2));
  check(tenport_tensor_read(outputs[1], TENPORT_INT32, positions, sizeof positions));
  int right = correlation(outputs[0], checker->expected[3]) >= least_correlation;
  const float *activated = tenport_tensor_data(checker->expected[2]);
  const float *largest = tenport_tensor_data(checker->expected[3]);
  for (int filter = 0; filter < FILTERS; filter++) {
    right &= activated[filter * PIXELS + positions[filter]] >= 0.98f * largest[filter];
  }
  tenport_tensor_release(outputs[0]);
  tenport_tensor_release(outputs[1]);
  printf("  the results are %s\n", right ? "right" : "wrong");
  return right;
}

int main(int argc, char **argv) {
  char *faulty_op = argc > 1 ? argv[1] : "depthwise_conv";
  tenport_tensor_t *inputs[3];
  inputs[0] = noise(1, CHANNELS, SIDE);
  inputs[1] = noise(FILTERS, CHANNELS / GROUPS, 3);
  inputs[2] = noise(FILTERS, 1, 3);
  checker_t checker = {.repair = 0};
  run_reference(inputs, checker.expected);

  uint64_t id;
  check(tenport_hooks_subscribe(tenport_hooks_global(), TENPORT_HOOK_AFTER_OP, after_op, &checker, NULL, &id));
  puts("Comparing each op with the reference:");
  int right = run_network(inputs, faulty_op, &checker);
  if (checker.first_wrong[0]) {
    printf("The first wrong op is %s. Replacing its output:\n", checker.first_wrong);
    checker.repair = 1;
    checker.first_wrong[0] = 0;
    right = run_network(inputs, faulty_op, &checker);
  }
  check(tenport_hooks_unsubscribe(tenport_hooks_global(), id));

  for (int i = 0; i < 3; i++) tenport_tensor_release(inputs[i]);
  for (int i = 0; i < OPS; i++) tenport_tensor_release(checker.expected[i]);
  return !right;
}
