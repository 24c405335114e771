/* oneDNN chooses the weight format of a convolution, Tenport prepares the weights from that descriptor, and oneDNN's
 * convolution runs on them. Signed int8 inputs need its compensation too.
 * The result is checked against a direct convolution. */
#include <stdio.h>
#include <stdlib.h>

#include <dnnl.h>
#include <tenport.h>

enum { SIDE = 12, KERNEL = 3, OUT_SIDE = SIDE - KERNEL + 1, ZERO_POINT = 3 };

typedef struct {
  const char *name;
  int64_t groups, inputs, outputs; /* channels a group */
  int is_int8, has_zero_point;
} layer_t;

static dnnl_engine_t engine;

static void check(tenport_status_t status) {
  if (status == TENPORT_OK) return;
  fprintf(stderr, "%s: %s\n", tenport_status_name(status), tenport_last_error());
  exit(1);
}

static void check_onednn(dnnl_status_t status) {
  if (status == dnnl_success) return;
  fprintf(stderr, "oneDNN gave status %d\n", status);
  exit(1);
}

static const int64_t *array_of(const_dnnl_memory_desc_t memory, dnnl_query_t what) {
  const dnnl_dims_t *values;
  check_onednn(dnnl_memory_desc_query(memory, what, &values));
  return *values;
}

/* A blocked memory descriptor of oneDNN's, field by field. */
static tenport_desc_t describe(const_dnnl_memory_desc_t memory) {
  tenport_desc_t desc = TENPORT_INIT(tenport_desc_t);
  dnnl_data_type_t type;
  int32_t blocks;
  check_onednn(dnnl_memory_desc_query(memory, dnnl_query_data_type, &type));
  desc.dtype = type == dnnl_s8 ? TENPORT_INT8 : TENPORT_FLOAT32;
  check_onednn(dnnl_memory_desc_query(memory, dnnl_query_ndims_s32, &desc.rank));
  check_onednn(dnnl_memory_desc_query(memory, dnnl_query_inner_nblks_s32, &blocks));
  desc.padded_rank = desc.rank;
  for (int dim = 0; dim < desc.rank; dim++) {
    desc.shape[dim] = array_of(memory, dnnl_query_dims)[dim];
    desc.padded_shape[dim] = array_of(memory, dnnl_query_padded_dims)[dim];
    desc.outer_strides[dim] = array_of(memory, dnnl_query_strides)[dim];
  }
  desc.block_count = (size_t)blocks;
  for (int block = 0; block < blocks; block++) {
    desc.blocks[block].dim = (int32_t)array_of(memory, dnnl_query_inner_idxs)[block];
    desc.blocks[block].length = (int32_t)array_of(memory, dnnl_query_inner_blks)[block];
  }
  check(tenport_desc_complete(&desc));
  return desc;
}

/* Row-major small integers, whose sums of products are exact in any order. They are even, since oneDNN halves int8
 * weights on a processor without VNNI. */
static tenport_tensor_t *random_tensor(int64_t a, int64_t b, int64_t side) {
  tenport_desc_t desc = {.struct_size = sizeof desc, .dtype = TENPORT_FLOAT32, .rank = 4, .shape = {a, b, side, side}};
  tenport_tensor_t *tensor;
  check(tenport_tensor_create_zeros(&desc, &tensor));
  float *values = tenport_tensor_data(tensor);
  for (int64_t i = 0; i < tenport_tensor_element_count(tensor); i++) values[i] = (float)(rand() % 9 * 2 - 8);
  return tensor;
}

/* Every format is left to oneDNN. */
static dnnl_primitive_desc_t plan_convolution(layer_t layer) {
  dnnl_dims_t input = {1, layer.groups * layer.inputs, SIDE, SIDE}, ones = {1, 1}, none = {0, 0};
  dnnl_dims_t output = {1, layer.groups * layer.outputs, OUT_SIDE, OUT_SIDE};
  dnnl_dims_t weight = {layer.groups, layer.outputs, layer.inputs, KERNEL, KERNEL};
  int is_plain = layer.groups == 1;
  dnnl_memory_desc_t any[3];
  dnnl_primitive_desc_t plan;
  dnnl_primitive_attr_t attributes;
  dnnl_data_type_t type = layer.is_int8 ? dnnl_s8 : dnnl_f32;
  check_onednn(dnnl_primitive_attr_create(&attributes));
  if (layer.has_zero_point) check_onednn(dnnl_primitive_attr_set_zero_points_mask(attributes, DNNL_ARG_SRC, 0));
  check_onednn(dnnl_memory_desc_create_with_tag(&any[0], 4, input, type, dnnl_format_tag_any));
  check_onednn(dnnl_memory_desc_create_with_tag(&any[1], 5 - is_plain, weight + is_plain, type, dnnl_format_tag_any));
  check_onednn(dnnl_memory_desc_create_with_tag(&any[2], 4, output, dnnl_f32, dnnl_format_tag_any));
  check_onednn(dnnl_convolution_forward_primitive_desc_create(&plan, engine, dnnl_forward_inference,
                                                              dnnl_convolution_direct, any[0], any[1], NULL, any[2],
                                                              ones, none, none, none, attributes));
  dnnl_primitive_attr_destroy(attributes);
  for (int i = 0; i < 3; i++) dnnl_memory_desc_destroy(any[i]);
  return plan;
}

static void run(layer_t layer, dnnl_primitive_desc_t plan, tenport_tensor_t *input, tenport_tensor_t *weight,
                tenport_tensor_t *output) {
  tenport_tensor_t *tensors[] = {input, weight, output};
  dnnl_query_t roles[] = {dnnl_query_src_md, dnnl_query_weights_md, dnnl_query_dst_md};
  dnnl_exec_arg_t arguments[] = {{DNNL_ARG_SRC, NULL}, {DNNL_ARG_WEIGHTS, NULL}, {DNNL_ARG_DST, NULL},
                                 {DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC, NULL}};
  int32_t zero_point = ZERO_POINT;
  dnnl_memory_desc_t scalar;
  dnnl_primitive_t convolution;
  dnnl_stream_t stream;
  for (int i = 0; i < 3; i++) {
    const_dnnl_memory_desc_t memory = dnnl_primitive_desc_query_md(plan, roles[i], 0);
    if (dnnl_memory_desc_get_size(memory) != tenport_tensor_byte_size(tensors[i])) check_onednn(dnnl_invalid_arguments);
    check_onednn(dnnl_memory_create(&arguments[i].memory, memory, engine, tenport_tensor_data(tensors[i])));
  }
  check_onednn(dnnl_memory_desc_create_with_tag(&scalar, 1, (dnnl_dims_t){1}, dnnl_s32, dnnl_a));
  check_onednn(dnnl_memory_create(&arguments[3].memory, scalar, engine, &zero_point));
  check_onednn(dnnl_primitive_create(&convolution, plan));
  check_onednn(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
  check_onednn(dnnl_primitive_execute(convolution, stream, 3 + layer.has_zero_point, arguments));
  check_onednn(dnnl_stream_wait(stream));
  for (int i = 0; i < 4; i++) dnnl_memory_destroy(arguments[i].memory);
  dnnl_memory_desc_destroy(scalar);
  dnnl_stream_destroy(stream);
  dnnl_primitive_destroy(convolution);
}

static tenport_tensor_t *convolve_directly(layer_t layer, const float *input, const float *weight) {
  tenport_tensor_t *result = random_tensor(1, layer.groups * layer.outputs, OUT_SIDE);
  float *sum = tenport_tensor_data(result);
  for (int64_t out = 0; out < layer.groups * layer.outputs; out++) {
    for (int at = 0; at < OUT_SIDE * OUT_SIDE; at++, sum++) {
      *sum = 0;
      for (int64_t tap = 0; tap < layer.inputs * KERNEL * KERNEL; tap++) {
        int64_t channel = out / layer.outputs * layer.inputs + tap / (KERNEL * KERNEL);
        int64_t row = at / OUT_SIDE + tap / KERNEL % KERNEL, col = at % OUT_SIDE + tap % KERNEL;
        float value = input[(channel * SIDE + row) * SIDE + col] - (layer.has_zero_point ? ZERO_POINT : 0);
        *sum += weight[out * layer.inputs * KERNEL * KERNEL + tap] * value;
      }
    }
  }
  return result;
}

/* oneDNN's descriptor does not tell its compensation, but its size has an int32 for each output channel and kind. */
static tenport_compensation_t compensation_of(layer_t layer, const_dnnl_memory_desc_t memory) {
  tenport_desc_t weights = describe(memory);
  size_t channels = (size_t)(weights.padded_shape[0] * (layer.groups > 1 ? weights.padded_shape[1] : 1));
  int kinds = (int)((dnnl_memory_desc_get_size(memory) - weights.byte_size) / (4 * channels));
  return (kinds > layer.has_zero_point ? TENPORT_COMPENSATION_S8S8 : 0) |
         (kinds > 0 && layer.has_zero_point ? TENPORT_COMPENSATION_ZERO_POINT : 0);
}

static int agrees(layer_t layer) {
  tenport_tensor_t *input = random_tensor(1, layer.groups * layer.inputs, SIDE), *their_input, *their_output;
  tenport_tensor_t *weight = random_tensor(layer.groups * layer.outputs, layer.inputs, KERNEL), *values, *prepared;
  dnnl_primitive_desc_t plan = plan_convolution(layer);

  const_dnnl_memory_desc_t chosen = dnnl_primitive_desc_query_md(plan, dnnl_query_weights_md, 0);
  tenport_desc_t wanted = describe(chosen);
  tenport_packing_t packing = {.struct_size = sizeof packing, .compensation = compensation_of(layer, chosen)};
  tenport_conv_options_t options = {.struct_size = sizeof options, .packing = packing.compensation ? &packing : NULL};
  tenport_convert_options_t cast = {.struct_size = sizeof cast, .dtype = wanted.dtype};
  check(tenport_tensor_convert(weight, &cast, &values));
  check(tenport_desc_print_layout(&wanted, layer.groups > 1 ? "goihw" : "oihw", options.layout_tag,
                                  sizeof options.layout_tag));
  check(tenport_conv_prepare_weights(values, layer.groups, &options, &prepared));

  tenport_desc_t source = describe(dnnl_primitive_desc_query_md(plan, dnnl_query_src_md, 0));
  tenport_desc_t result = describe(dnnl_primitive_desc_query_md(plan, dnnl_query_dst_md, 0));
  check(tenport_tensor_create_zeros(&source, &their_input));
  check(tenport_tensor_create_zeros(&result, &their_output));
  check(tenport_tensor_copy_to(input, NULL, their_input));
  run(layer, plan, their_input, prepared, their_output);

  tenport_tensor_t *expected = convolve_directly(layer, tenport_tensor_data(input), tenport_tensor_data(weight));
  tenport_comparison_t comparison = TENPORT_INIT(tenport_comparison_t);
  check(tenport_tensor_compare(their_output, expected, NULL, &comparison));
  int equal = comparison.max_abs_error == 0 && comparison.mismatch_count == 0;
  printf("%-26s oneDNN chose %-14s and its %ld outputs %s a direct convolution's\n", layer.name, options.layout_tag,
         (long)tenport_tensor_element_count(expected), equal ? "equal" : "DIFFER from");

  tenport_tensor_t *made[] = {input, weight, values, prepared, their_input, their_output, expected};
  for (size_t i = 0; i < sizeof made / sizeof *made; i++) tenport_tensor_release(made[i]);
  dnnl_primitive_desc_destroy(plan);
  return equal;
}

int main(void) {
  /* The depthwise and plain ones have channels that fill no whole blocks. */
  layer_t layers[] = {
      {"grouped", 4, 32, 48, 0, 0},   {"grouped int8", 4, 32, 48, 1, 0},  {"grouped int8, zero point", 4, 32, 48, 1, 1},
      {"depthwise", 44, 1, 1, 0, 0}, {"depthwise int8", 44, 1, 1, 1, 0}, {"depthwise int8, zero point", 44, 1, 1, 1, 1},
      {"plain", 1, 35, 70, 0, 0},     {"plain int8", 1, 35, 70, 1, 0},    {"plain int8, zero point", 1, 35, 70, 1, 1},
  };
  int failures = 0;
  check_onednn(dnnl_engine_create(&engine, dnnl_cpu, 0));
  for (int i = 0; i < 9; i++) failures += !agrees(layers[i]);
  dnnl_engine_destroy(engine);
  return failures;
}
