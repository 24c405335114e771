/* Tenport packs a convolution's weights, and XNNPACK takes them through its weights cache. It is given only zeros for
 * the raw weights. The result is checked against a direct convolution. */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tenport.h>

/* What this program uses of XNNPACK's public API, since the wheel that the tests take the library from has no header. */
typedef struct {
  void *context;
  size_t (*look_up)(void *context, const void *key);
  void *(*reserve_space)(void *context, size_t size);
  size_t (*look_up_or_insert)(void *context, const void *key, void *data, size_t size);
  bool (*is_finalized)(void *context);
  void *(*offset_to_addr)(void *context, size_t offset);
  int (*delete_cache)(void *context);
  int (*alias_data)(void *context, void *alias, void *original);
} provider_t;
typedef struct xnn_operator *op_t;
/* Padding on four sides, kernel, stride, dilation and groups; a group's inputs and outputs, and a pixel's. */
#define GEOMETRY_TYPES \
  uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, size_t, size_t, size_t, size_t
int xnn_initialize(const void *allocator), xnn_run_operator(op_t, void *pool), xnn_delete_operator(op_t);
int xnn_create_convolution2d_nhwc_f32(GEOMETRY_TYPES, const void *kernel, const void *bias, float min, float max,
                                      uint32_t flags, provider_t *, op_t *);
int xnn_create_convolution2d_nhwc_qs8_qc8w(GEOMETRY_TYPES, int8_t input_zero_point, float input_scale,
                                           const float *kernel_scale, const void *kernel, const void *bias,
                                           int8_t output_zero_point, float output_scale, int8_t min, int8_t max,
                                           uint32_t flags, provider_t *, op_t *);
typedef int reshape_t(op_t, size_t batch, size_t height, size_t width, size_t *workspace, size_t *, size_t *, void *pool);
typedef int setup_t(op_t, void *workspace, const void *input, void *output);
reshape_t xnn_reshape_convolution2d_nhwc_f32, xnn_reshape_convolution2d_nhwc_qs8_qc8w;
setup_t xnn_setup_convolution2d_nhwc_f32, xnn_setup_convolution2d_nhwc_qs8_qc8w;

enum { SIDE = 9, KERNEL = 3, TAPS = KERNEL * KERNEL, OUT_SIDE = SIDE - KERNEL + 1, ZERO_POINT = -3, ROOM = 1 << 20 };

typedef struct {
  const char *name;
  bool is_int8;
  int groups, inputs, outputs; /* channels a group */
} layer_t;

/* A cache of one entry. XNNPACK wants it aligned, and reads a little past every array, so all have room to spare. */
static char panels[ROOM] __attribute__((aligned(128))), workspace[ROOM] __attribute__((aligned(128))), zeros[ROOM];
static bool is_filled;

static size_t look_up(void *context, const void *key) { return (void)context, (void)key, is_filled ? 0 : SIZE_MAX; }
static void *reserve_space(void *context, size_t size) { return (void)context, is_filled || size > ROOM ? NULL : panels; }
static size_t insert(void *context, const void *key, void *data, size_t size) {
  return (void)context, (void)key, (void)data, (void)size, 0;
}
static bool is_finalized(void *context) { return (void)context, true; }
static void *offset_to_addr(void *context, size_t offset) { return (void)context, panels + offset; }
static provider_t cache = {panels, look_up, reserve_space, insert, is_finalized, offset_to_addr, NULL, NULL};

static void check(tenport_status_t status) {
  if (status == TENPORT_OK) return;
  fprintf(stderr, "%s: %s\n", tenport_status_name(status), tenport_last_error());
  exit(1);
}

static void check_xnnpack(int status) {
  if (status == 0) return;
  fprintf(stderr, "XNNPACK gave status %d\n", status);
  exit(1);
}

/* Small integers, whose sums of products are exact in any order. */
static tenport_tensor_t *random_tensor(tenport_dtype_t dtype, int32_t rank, const int64_t *shape) {
  tenport_desc_t desc = {.struct_size = sizeof desc, .dtype = TENPORT_FLOAT32, .rank = rank};
  tenport_convert_options_t options = {.struct_size = sizeof options, .dtype = dtype};
  tenport_tensor_t *floats, *tensor;
  memcpy(desc.shape, shape, (size_t)rank * sizeof *shape);
  check(tenport_tensor_create_zeros(&desc, &floats));
  for (int64_t i = 0; i < tenport_tensor_element_count(floats); i++) ((float *)tenport_tensor_data(floats))[i] = (float)(rand() % 19 - 9);
  check(tenport_tensor_convert(floats, &options, &tensor));
  tenport_tensor_release(floats);
  return tensor;
}

static op_t create(layer_t layer, const void *ohwi, const void *bias, const tenport_tensor_t *scale) {
  op_t op;
#define GEOMETRY \
  0, 0, 0, 0, KERNEL, KERNEL, 1, 1, 1, 1, layer.groups, layer.inputs, layer.outputs, layer.groups * layer.inputs, layer.groups * layer.outputs
  check_xnnpack(layer.is_int8 ? xnn_create_convolution2d_nhwc_qs8_qc8w(GEOMETRY, ZERO_POINT, 1, tenport_tensor_data(scale), ohwi,
                                                                       bias, 0, 1, -128, 127, 0, &cache, &op)
                              : xnn_create_convolution2d_nhwc_f32(GEOMETRY, ohwi, bias, -INFINITY, INFINITY, 0, &cache, &op));
  return op;
}

/* XNNPACK has no call that gives its tile sizes. So it packs one layer of the kind itself, and the sizes are those at
 * which Tenport gives the same bytes. They then serve for every such layer on this processor. */
static void learn_tiles(layer_t layer, tenport_conv_options_t options, tenport_packing_t *packing) {
  const int64_t shape[] = {layer.groups * layer.outputs, KERNEL, KERNEL, layer.inputs};
  tenport_tensor_t *probe = random_tensor(layer.is_int8 ? TENPORT_INT8 : TENPORT_FLOAT32, 4, shape), *ours;
  memcpy(workspace, tenport_tensor_data(probe), tenport_tensor_byte_size(probe));
  memset(panels, 0, ROOM);
  is_filled = false;
  xnn_delete_operator(create(layer, workspace, tenport_tensor_data(packing->bias), packing->scale));
  options.order = TENPORT_ORDER_OHWI;
  for (int trial = 0; trial < 5 * 4 * 3 * 2; trial++) {
    packing->panel_outputs = 4 << trial % 5;
    if (options.layout == TENPORT_WEIGHT_XNNPACK) {
      packing->panel_inputs = 1 << trial / 5 % 4;
      packing->panel_rotation = 1 << trial / 20 % 3;
    }
    /* Kernels for VNNI make their input unsigned. */
    if (layer.is_int8) packing->input_zero_point = ZERO_POINT + trial / 60 * 128;
    check(tenport_conv_prepare_weights(probe, layer.groups, &options, &ours));
    const bool equal = memcmp(tenport_tensor_data(ours), panels, tenport_tensor_byte_size(ours)) == 0;
    tenport_tensor_release(ours);
    if (equal) {
      tenport_tensor_release(probe);
      return;
    }
  }
  fprintf(stderr, "no tile sizes give this XNNPACK's bytes\n");
  exit(1);
}

static float *floats_of(const tenport_tensor_t *tensor) {
  const size_t size = (size_t)tenport_tensor_element_count(tensor) * sizeof(float);
  float *values = malloc(size);
  check(tenport_tensor_read(tensor, TENPORT_FLOAT32, values, size));
  return values;
}

/* Of the input, the OIHW weight, the bias, the scale and XNNPACK's output. */
static int count_differences(layer_t layer, tenport_tensor_t *const tensors[5]) {
  float *input = floats_of(tensors[0]), *weight = floats_of(tensors[1]), *bias = floats_of(tensors[2]);
  float *scale = floats_of(tensors[3]), *output = floats_of(tensors[4]);
  const int outputs = layer.groups * layer.outputs;
  int differences = 0;
  for (int at = 0; at < OUT_SIDE * OUT_SIDE * outputs; at++) {
    const int out = at % outputs, pixel = at / outputs / OUT_SIDE * SIDE + at / outputs % OUT_SIDE;
    float sum = bias[out];
    for (int tap = 0; tap < layer.inputs * TAPS; tap++) {
      const int place = pixel + tap / KERNEL % KERNEL * SIDE + tap % KERNEL;
      const float value = input[(place * layer.groups + out / layer.outputs) * layer.inputs + tap / TAPS];
      sum += weight[out * layer.inputs * TAPS + tap] * (value - (layer.is_int8 ? ZERO_POINT : 0));
    }
    differences += output[at] != (layer.is_int8 ? fminf(fmaxf(rintf(sum * scale[out]), -128), 127) : sum);
  }
  free(input), free(weight), free(bias), free(scale), free(output);
  return differences;
}

static bool agrees(layer_t layer) {
  const tenport_dtype_t dtype = layer.is_int8 ? TENPORT_INT8 : TENPORT_FLOAT32;
  const int64_t outputs = layer.groups * layer.outputs;
  /* Its last row is only the room that XNNPACK reads ahead in. */
  tenport_tensor_t *input = random_tensor(dtype, 3, (int64_t[]){SIDE + 1, SIDE, layer.groups * layer.inputs});
  tenport_tensor_t *weight = random_tensor(dtype, 4, (int64_t[]){outputs, layer.inputs, KERNEL, KERNEL});
  tenport_tensor_t *bias = random_tensor(layer.is_int8 ? TENPORT_INT32 : TENPORT_FLOAT32, 1, &outputs);
  tenport_tensor_t *scale = random_tensor(TENPORT_FLOAT32, 1, &outputs);
  tenport_tensor_t *output = random_tensor(dtype, 3, (int64_t[]){OUT_SIDE, OUT_SIDE, outputs});
  for (int out = 0; out < outputs; out++) ((float *)tenport_tensor_data(scale))[out] = 0.5f / (float)(2 << out % 3);

  const bool is_depthwise = layer.inputs == 1 && layer.outputs == 1;
  tenport_packing_t packing = {.struct_size = sizeof packing, .bias = bias, .scale = layer.is_int8 ? scale : NULL};
  tenport_conv_options_t options = {.struct_size = sizeof options, .packing = &packing};
  options.layout = is_depthwise ? TENPORT_WEIGHT_XNNPACK_DEPTHWISE : TENPORT_WEIGHT_XNNPACK;
  learn_tiles(layer, options, &packing);
  check(tenport_conv_prepare_weights_into(weight, layer.groups, &options, panels, ROOM));
  is_filled = true;

  size_t sizes[3];
  op_t op = create(layer, zeros, zeros, scale);
  reshape_t *reshape = layer.is_int8 ? xnn_reshape_convolution2d_nhwc_qs8_qc8w : xnn_reshape_convolution2d_nhwc_f32;
  setup_t *setup = layer.is_int8 ? xnn_setup_convolution2d_nhwc_qs8_qc8w : xnn_setup_convolution2d_nhwc_f32;
  check_xnnpack(reshape(op, 1, SIDE, SIDE, &sizes[0], &sizes[1], &sizes[2], NULL) || sizes[0] > ROOM);
  check_xnnpack(setup(op, workspace, tenport_tensor_data(input), tenport_tensor_data(output)));
  check_xnnpack(xnn_run_operator(op, NULL));
  xnn_delete_operator(op);

  tenport_tensor_t *made[] = {input, weight, bias, scale, output};
  const bool equal = count_differences(layer, made) == 0;
  printf("%-17s in panels of %2d outputs: XNNPACK's %ld outputs %s a direct convolution's\n", layer.name,
         (int)packing.panel_outputs, (long)tenport_tensor_element_count(output), equal ? "equal" : "DIFFER from");
  for (int i = 0; i < 5; i++) tenport_tensor_release(made[i]);
  return equal;
}

int main(void) {
  /* No count of channels fills whole panels. */
  const layer_t layers[] = {{"grouped float32", false, 3, 21, 45}, {"depthwise float32", false, 75, 1, 1},
                            {"grouped int8", true, 3, 21, 45},     {"depthwise int8", true, 75, 1, 1}};
  int failures = 0;
  check_xnnpack(xnn_initialize(NULL));
  for (int i = 0; i < 4; i++) failures += !agrees(layers[i]);
  return failures;
}
