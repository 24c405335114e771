/* Convolution weights: inputs that broke other libraries, and what is refused. */
#include "check.h"

static const tenport_conv_options_t DEFAULTS = TENPORT_INIT(tenport_conv_options_t);

static int same_bytes(const tenport_tensor_t *a, const tenport_tensor_t *b) {
  return tenport_tensor_byte_size(a) == tenport_tensor_byte_size(b) &&
         memcmp(tenport_tensor_data(a), tenport_tensor_data(b), tenport_tensor_byte_size(a)) == 0;
}

static tenport_tensor_t *prepared(const tenport_tensor_t *weight, int64_t groups, tenport_dtype_t dtype) {
  tenport_conv_options_t options = DEFAULTS;
  tenport_tensor_t *result;
  options.dtype = dtype;
  OK(tenport_conv_prepare_weights(weight, groups, &options, &result));
  return result;
}

static tenport_tensor_t *mapped_copy(tenport_tensor_t *tensor) {
  char path[4096];
  tenport_checkpoint_t *checkpoint;
  tenport_tensor_t *mapped;
  snprintf(path, sizeof path, "%s/conv.safetensors", getenv("TENPORT_TEST_TMPDIR"));
  OK(tenport_checkpoint_save(path, &(tenport_checkpoint_entry_t){.name = "weight", .tensor = tensor}, 1, NULL, 0));
  OK(tenport_checkpoint_open(path, &checkpoint));
  OK(tenport_checkpoint_get(checkpoint, "weight", &mapped));
  tenport_checkpoint_release(checkpoint);
  return mapped;
}

static void each_shard_is_prepared_whatever_its_storage(void) {
  tenport_tensor_t *owned = counting_tensor(4, (int64_t[]){8, 2, 3, 3}), *others[2] = {mapped_copy(owned)};
  tenport_tensor_t *expected = prepared(owned, 4, TENPORT_DTYPE_DEFAULT);
  tenport_desc_t desc = desc_of(TENPORT_FLOAT32, 4, tenport_tensor_shape(owned));
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *spread, *result;
  OK(tenport_tensor_wrap(&desc, tenport_tensor_data(owned), 576, NULL, NULL, &others[1]));
  OK(tenport_mesh_create((int64_t[]){1, 2}, 2, NULL, &mesh));
  for (int replicate = 0; replicate < 2; replicate++) {
    if (replicate) OK(tenport_tensor_distribute(owned, mesh, NULL, &spread));
    if (!replicate) OK(tenport_mesh_tensor_create(mesh, NULL, others, 2, NULL, 0, &spread));
    OK(tenport_conv_prepare_mesh_weights(spread, 4, NULL, &result));
    const tenport_tensor_t *first = tenport_mesh_tensor_shard(result, 0), *second = tenport_mesh_tensor_shard(result, 1);
    CHECK(tenport_mesh_tensor_mesh(result) == mesh && same_bytes(first, expected) && same_bytes(second, expected));
    CHECK((tenport_tensor_data(first) == tenport_tensor_data(second)) == replicate);
    tenport_mesh_tensor_release(spread), tenport_mesh_tensor_release(result);
  }
  tenport_tensor_release(others[0]), tenport_tensor_release(others[1]);
  tenport_tensor_release(owned), tenport_tensor_release(expected), tenport_mesh_release(mesh);
}

static void strides_and_casts_fuse_into_the_pass(void) {
  tenport_tensor_t *channels_last = counting_tensor(4, (int64_t[]){40, 3, 3, 20}), *view;
  OK(tenport_tensor_permute(channels_last, (int32_t[]){0, 3, 1, 2}, 4, &view));
  tenport_tensor_t *narrow = converted(view, TENPORT_BFLOAT16, TENPORT_LAYOUT_ROW_MAJOR);
  tenport_tensor_t *widened = converted(narrow, TENPORT_FLOAT32, TENPORT_LAYOUT_ROW_MAJOR);
  tenport_tensor_t *results[] = {prepared(view, 2, TENPORT_BFLOAT16), prepared(narrow, 2, TENPORT_BFLOAT16),
                                 prepared(narrow, 2, TENPORT_BFLOAT8_B), prepared(widened, 2, TENPORT_BFLOAT8_B)};
  CHECK(same_bytes(results[0], results[1]) && same_bytes(results[2], results[3]));
  for (size_t i = 0; i < COUNT(results); i++) tenport_tensor_release(results[i]);
  tenport_tensor_release(channels_last), tenport_tensor_release(view), tenport_tensor_release(narrow), tenport_tensor_release(widened);
}

/* A transposed convolution of one input pixel scatters the kernel; the forward weight must do the same. */
static void transposed_weights_equal_conv_transpose2d(int64_t inputs, int64_t groups, int64_t group_outputs) {
  tenport_tensor_t *weight = counting_tensor(4, (int64_t[]){inputs, group_outputs, 3, 3}), *forward;
  tenport_conv_options_t options = DEFAULTS;
  options.transposed = 1, options.layout = TENPORT_WEIGHT_DENSE;
  OK(tenport_conv_prepare_weights(weight, groups, &options, &forward));
  const float *original = tenport_tensor_data(weight), *dense = tenport_tensor_data(forward);
  for (int64_t o = 0; o < groups * group_outputs; o++) {
    for (int64_t pixel = 0; pixel < 9; pixel++) {
      float scattered = 0, gathered = 0;
      for (int64_t i = 0; i < inputs; i++) {
        if (i / (inputs / groups) == o / group_outputs) scattered += (i + 1) * original[(i * group_outputs + o % group_outputs) * 9 + pixel];
        gathered += (i + 1) * dense[(o * inputs + i) * 9 + 8 - pixel];
      }
      CHECK(scattered == gathered);
    }
  }
  tenport_tensor_release(weight), tenport_tensor_release(forward);
}

static void a_results_size_is_known_beforehand(void) {
  tenport_desc_t weight = desc_of(TENPORT_BFLOAT16, 4, (int64_t[]){10240, 1, 1, 4}), out = TENPORT_INIT(tenport_desc_t);
  tenport_conv_options_t options = DEFAULTS;
  OK(tenport_conv_describe_weights(&weight, 10240, &options, &out));
  CHECK(out.byte_size == 838860800 && out.layout == TENPORT_LAYOUT_TILE && out.shape[2] == 40960);
  OK(tenport_conv_pick_target_groups(&weight, 10240, NULL, &options.target_groups));
  OK(tenport_conv_describe_weights(&weight, 10240, &options, &out));
  CHECK(options.target_groups == 320 && out.byte_size == 2621440);

  const int64_t picks[][4] = {{128, 4, 32, 4}, {1024, 32, 32, 32}, {768, 48, 16, 8}, {40, 1, 40, 1}, {64, 32, 4, 2}};
  for (size_t i = 0; i < COUNT(picks); i++) {
    weight.shape[0] = picks[i][0], weight.shape[1] = picks[i][1];
    OK(tenport_conv_pick_target_groups(&weight, picks[i][2], NULL, &options.target_groups));
    CHECK(options.target_groups == picks[i][3]);
  }
}

static void a_bias_matches_the_weights_columns(void) {
  tenport_tensor_t *bias = counting_tensor(1, (int64_t[]){10});
  tenport_desc_t desc = desc_of(TENPORT_FLOAT32, 1, (int64_t[]){10}), out = TENPORT_INIT(tenport_desc_t);
  tenport_conv_options_t options = DEFAULTS;
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *spread, *result;
  options.block_w = 3;
  OK(tenport_conv_describe_bias(&desc, &options, &out));
  CHECK(out.shape[2] == 32 && out.shape[3] == 96);
  OK(tenport_mesh_create((int64_t[]){2}, 1, NULL, &mesh));
  OK(tenport_tensor_distribute(bias, mesh, &(tenport_placement_t){TENPORT_PLACEMENT_SHARD, 0}, &spread));
  OK(tenport_conv_prepare_mesh_bias(spread, NULL, &result));
  CHECK(reads_as(tenport_mesh_tensor_shard(result, 1), TENPORT_INT8, (int8_t[32 * 32]){5, 6, 7, 8, 9}, 32 * 32));
  tenport_mesh_tensor_release(spread), tenport_mesh_tensor_release(result), tenport_mesh_release(mesh), tenport_tensor_release(bias);
}

static void a_zeroed_buffer_is_not_cleared_again(void) {
  tenport_tensor_t *weight = counting_tensor(4, (int64_t[]){40, 3, 3, 3}), *expected = prepared(weight, 4, TENPORT_FLOAT32);
  tenport_conv_options_t options = DEFAULTS;
  size_t size = tenport_tensor_byte_size(expected);
  unsigned char *buffer = calloc(size, 1);
  options.buffer_is_zeroed = 1;
  OK(tenport_conv_prepare_weights_into(weight, 4, &options, buffer, size));
  CHECK(memcmp(buffer, tenport_tensor_data(expected), size) == 0);
  /* The last row is padding. */
  buffer[size - 1] = 7;
  OK(tenport_conv_prepare_weights_into(weight, 4, &options, buffer, size));
  CHECK(buffer[size - 1] == 7);
  OK(tenport_conv_prepare_weights_into(weight, 4, NULL, buffer, size));
  CHECK(buffer[size - 1] == 0);
  free(buffer), tenport_tensor_release(weight), tenport_tensor_release(expected);
}

static void bad_requests_are_refused_with_their_numbers(void) {
  tenport_tensor_t *weight = counting_tensor(4, (int64_t[]){10, 16, 3, 3}), *flat = counting_tensor(2, (int64_t[]){4, 4}), *result;
  tenport_conv_options_t options;
  char small[64] = "untouched";
  FAILS(tenport_conv_prepare_weights(weight, 0, NULL, &result), TENPORT_INVALID_ARGUMENT, "groups is 0");
  FAILS(tenport_conv_prepare_weights(weight, 4, NULL, &result), TENPORT_INVALID_ARGUMENT, "groups is 4; it must be positive and divide the weight's 10");
  FAILS(tenport_conv_prepare_weights(flat, 1, NULL, &result), TENPORT_INVALID_ARGUMENT, "rank 2");
  FAILS(tenport_conv_prepare_bias(flat, NULL, &result), TENPORT_INVALID_ARGUMENT, "[4, 4]");
  FAILS(tenport_conv_prepare_weights_into(weight, 2, NULL, small, sizeof small), TENPORT_BUFFER_TOO_SMALL, "36864");
  CHECK(strcmp(small, "untouched") == 0);
#define REFUSED(change, status, text) (options = DEFAULTS, change, FAILS(tenport_conv_prepare_weights(weight, 2, &options, &result), status, text))
  REFUSED(options.layout = 5, TENPORT_INVALID_ARGUMENT, "layout is 5");
  REFUSED(options.order = -1, TENPORT_INVALID_ARGUMENT, "order is -1");
  REFUSED(options.target_groups = 3, TENPORT_INVALID_ARGUMENT, "target_groups is 3");
  REFUSED(options.in_splits = 2, TENPORT_INVALID_ARGUMENT, "matrix layout has no use");
  REFUSED(options.layout = TENPORT_WEIGHT_ROW_PADDED, TENPORT_INVALID_ARGUMENT, "at least 3 tiles");
  REFUSED(options.layout = TENPORT_WEIGHT_DEPTHWISE_BROADCAST, TENPORT_INVALID_ARGUMENT, "has 16");
  REFUSED((options.layout = TENPORT_WEIGHT_BLOCK_SHARDED, options.out_splits = 3), TENPORT_INVALID_ARGUMENT, "divide the 10 output");
  REFUSED((options.layout = TENPORT_WEIGHT_DENSE, options.dtype = TENPORT_BFLOAT8_B), TENPORT_INVALID_ARGUMENT, "only in tiles");
  REFUSED(options.block_h = options.block_w = INT32_MAX, TENPORT_INVALID_ARGUMENT, "overflows");
  REFUSED(options.block_h = options.block_w = 1 << 23, TENPORT_OUT_OF_MEMORY, "cannot allocate");

  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *spread, *sharded;
  OK(tenport_mesh_create((int64_t[]){2}, 1, NULL, &mesh));
  OK(tenport_tensor_distribute(weight, mesh, &(tenport_placement_t){TENPORT_PLACEMENT_SHARD, 1}, &spread));
  options = DEFAULTS, options.global_groups = 1;
  FAILS(tenport_conv_prepare_mesh_weights(spread, 2, &options, &sharded), TENPORT_UNSUPPORTED, "shards dimension 1");
  options.target_groups = 2;
  FAILS(tenport_conv_prepare_mesh_weights(spread, 2, &options, &sharded), TENPORT_UNSUPPORTED, "target_groups");
  options.transposed = 1;
  FAILS(tenport_conv_prepare_mesh_weights(spread, 2, &options, &sharded), TENPORT_UNSUPPORTED, "transposed");
  FAILS(tenport_conv_prepare_mesh_weights(spread, 3, NULL, &sharded), TENPORT_INVALID_ARGUMENT, "shard 0: groups is 3");
  tenport_mesh_tensor_release(spread), tenport_mesh_release(mesh), tenport_tensor_release(weight), tenport_tensor_release(flat);
}

int main(void) {
  each_shard_is_prepared_whatever_its_storage();
  strides_and_casts_fuse_into_the_pass();
  transposed_weights_equal_conv_transpose2d(34, 17, 2);
  transposed_weights_equal_conv_transpose2d(12, 12, 1);
  a_results_size_is_known_beforehand();
  a_bias_matches_the_weights_columns();
  a_zeroed_buffer_is_not_cleared_again();
  bad_requests_are_refused_with_their_numbers();
  return 0;
}
