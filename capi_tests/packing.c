/* Weights with side data: XNNPACK's panels, oneDNN's compensation and fields of one's own, against their definitions. */
#include "check.h"

enum { GROUPS = 2, OUTPUTS = 3, INPUTS = 3, TAPS = 2, ALL = GROUPS * OUTPUTS };

static int8_t codes[ALL][INPUTS][TAPS];
static int32_t biases[ALL] = {INT32_MIN, 1, 2, 3, 4, INT32_MAX};
static const float scales[ALL] = {.5f, 1, 2, 3, 4, 5};
static tenport_tensor_t *weight, *bias, *scale;

static uint32_t sum_of(int output) {
  uint32_t sum = 0;
  for (int i = 0; i < INPUTS * TAPS; i++) sum += (uint32_t)codes[output][i / TAPS][i % TAPS];
  return sum;
}

static void holds(tenport_tensor_t *result, const void *expected, size_t size) {
  CHECK(tenport_tensor_byte_size(result) == size && memcmp(tenport_tensor_data(result), expected, size) == 0);
  tenport_tensor_release(result);
}

/* Every way to ask gives these bytes, also in memory that held others and is not aligned. */
static void gives(const tenport_conv_options_t *options, const void *expected, size_t size) {
  tenport_desc_t source = TENPORT_INIT(tenport_desc_t), described = TENPORT_INIT(tenport_desc_t);
  tenport_tensor_t *result;
  tenport_program_t *program;
  char *memory = malloc(size + 1), *buffer = memory + 1;
  OK(tenport_tensor_describe(weight, &source));
  OK(tenport_conv_describe_weights(&source, GROUPS, options, &described));
  CHECK(described.byte_size == size && described.rank == 1);
  OK(tenport_conv_prepare_weights(weight, GROUPS, options, &result));
  holds(result, expected, size);
  OK(tenport_conv_prepare_weights_into(weight, GROUPS, options, memset(buffer, 0xA5, size), size));
  CHECK(memcmp(buffer, expected, size) == 0);

  /* A program keeps the vectors' values, not their addresses. */
  OK(tenport_program_compile_conv_weights(&source, GROUPS, options, &program));
  ((int32_t *)tenport_tensor_data(bias))[1]++;
  OK(tenport_program_run(program, codes, sizeof codes, memset(buffer, 0xA5, size), size));
  CHECK(memcmp(buffer, expected, size) == 0);
  OK(tenport_program_run_tensor(program, weight, NULL, 0, &result));
  holds(result, expected, size);
  ((int32_t *)tenport_tensor_data(bias))[1]--;
  tenport_program_release(program);
  free(memory);
}

static void xnnpacks_panels_are_a_description(void) {
  struct {
    uint32_t biases[2];
    int8_t weights[TAPS][2][2][2];
    float scales[2];
  } panels[GROUPS][2];
  memset(panels, 0, sizeof panels);
  for (int out = 0; out < ALL; out++) {
    const int group = out / OUTPUTS, panel = out % OUTPUTS / 2, lane = out % OUTPUTS % 2;
    panels[group][panel].biases[lane] = (uint32_t)biases[out] - 7 * sum_of(out);
    panels[group][panel].scales[lane] = scales[out];
    for (int i = 0; i < INPUTS * TAPS; i++) {
      const int input = i / TAPS, tap = i % TAPS;
      panels[group][panel].weights[tap][input / 2][lane][input % 2] = codes[out][input][tap];
    }
  }
  tenport_packing_t packing = {sizeof packing, .panel_outputs = 2, .panel_inputs = 2, .bias = bias, .scale = scale,
                               .input_zero_point = 7};
  gives(&(tenport_conv_options_t){sizeof(tenport_conv_options_t), .layout = TENPORT_WEIGHT_XNNPACK, .packing = &packing},
        panels, sizeof panels);

  tenport_side_field_t fields[] = {{bias, TENPORT_INT32, TENPORT_FIELD_HEAD, -7}, {scale, TENPORT_FLOAT32, TENPORT_FIELD_TAIL, 0}};
  tenport_packing_t own = {sizeof own, .fields = fields, .field_count = 2};
  gives(&(tenport_conv_options_t){sizeof(tenport_conv_options_t), .layout_tag = "gOwI2o2i", .packing = &own}, panels,
        sizeof panels);
}

static void compensation_follows_the_weights(void) {
  struct {
    int8_t weights[GROUPS][INPUTS][TAPS][4];
    uint32_t signs[GROUPS][4], zero_points[GROUPS][4];
  } expected;
  memset(&expected, 0, sizeof expected);
  for (int out = 0; out < ALL; out++) {
    for (int i = 0; i < INPUTS * TAPS; i++) expected.weights[out / OUTPUTS][i / TAPS][i % TAPS][out % OUTPUTS] = codes[out][i / TAPS][i % TAPS];
    expected.signs[out / OUTPUTS][out % OUTPUTS] = 0 - 128 * sum_of(out);
    expected.zero_points[out / OUTPUTS][out % OUTPUTS] = 0 - sum_of(out);
  }
  tenport_packing_t packing = {sizeof packing, .scale_adjust = 1,
                               .compensation = TENPORT_COMPENSATION_S8S8 | TENPORT_COMPENSATION_ZERO_POINT};
  gives(&(tenport_conv_options_t){sizeof(tenport_conv_options_t), .layout_tag = "gOiw4o", .packing = &packing}, &expected,
        sizeof expected);
}

#define REFUSED(change, text)                                                                                  \
  do {                                                                                                         \
    tenport_packing_t packing = {sizeof packing, .panel_outputs = 2, .bias = bias, .scale = scale};            \
    tenport_conv_options_t options = {sizeof options, .layout = TENPORT_WEIGHT_XNNPACK, .packing = &packing};  \
    char buffer[512] = {0}, zeros[512] = {0};                                                                  \
    change;                                                                                                    \
    FAILS(tenport_conv_prepare_weights_into(weight, GROUPS, &options, buffer, sizeof buffer),                  \
          TENPORT_INVALID_ARGUMENT, text);                                                                     \
    CHECK(memcmp(buffer, zeros, sizeof buffer) == 0);                                                          \
  } while (0)

static void mistakes_are_named(void) {
  const tenport_side_field_t nowhere = {NULL, TENPORT_INT32, 3, 0}, untyped = {0};
  REFUSED(options.packing = NULL, "need panel_outputs");
  REFUSED(packing.struct_size = 0, "packing->struct_size is 0");
  REFUSED(packing.bias = scale, "bias is float32; it must be int32");
  REFUSED(packing.scale = weight, "scale has shape [6, 3, 2]");
  REFUSED(packing.scale = NULL, "scale is missing");
  REFUSED(packing.panel_outputs = -1, "panel_outputs is -1");
  REFUSED(packing.panel_taps = 9, "panel_taps is set");
  REFUSED(packing.compensation = 4, "compensation is 4");
  REFUSED(packing.field_count = 1, "fields is NULL");
  REFUSED(packing.field_count = 9, "the limit is 8");
  REFUSED((packing.fields = &nowhere, packing.field_count = 1), "place is 3");
  REFUSED((packing.fields = &untyped, packing.field_count = 1), "dtype is missing");
  REFUSED(options.layout = TENPORT_WEIGHT_DENSE, "the dense layout has no use");

  tenport_tensor_t *result;
  tenport_conv_options_t options = {sizeof options, .packing = &(tenport_packing_t)TENPORT_INIT(tenport_packing_t)};
  FAILS(tenport_conv_prepare_bias(scale, &options, &result), TENPORT_INVALID_ARGUMENT, "hold their bias");
}

int main(void) {
  for (size_t i = 0; i < sizeof codes; i++) ((int8_t *)codes)[i] = (int8_t)((int)(i * 37 % 256) - 128);
  weight = tensor_of(TENPORT_INT8, 3, (int64_t[]){ALL, INPUTS, TAPS}, codes);
  bias = tensor_of(TENPORT_INT32, 1, (int64_t[]){ALL}, biases);
  scale = tensor_of(TENPORT_FLOAT32, 1, (int64_t[]){ALL}, scales);
  xnnpacks_panels_are_a_description();
  compensation_follows_the_weights();
  mistakes_are_named();
  tenport_tensor_release(weight);
  tenport_tensor_release(bias);
  tenport_tensor_release(scale);
  return 0;
}
