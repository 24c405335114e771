/* Lazy values through the C ABI. The engine's tests hold random expressions to a naive reference. */
#include "check.h"

#define SHAPE(...) (int32_t) COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]) { __VA_ARGS__ }
#define HOLDS(tensor, ...) reads_as(tensor, TENPORT_FLOAT32, (float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}))

/* int8 [2, 3] in blocks of two columns, as bfloat16: {0, 2, 30, 300, 400, 5000}, rounded. It owns its operands. */
static tenport_tensor_t *dequantised(void) {
  tenport_tensor_t *values = tensor_of(TENPORT_INT8, SHAPE(2, 3), (int8_t[]){1, 2, 4, 4, 5, 6}), *lazy;
  tenport_tensor_t *scale = tensor_of(TENPORT_FLOAT32, SHAPE(2, 2), (float[]){2, 10, 100, 1000});
  tenport_tensor_t *zero_point = tensor_of(TENPORT_UINT8, SHAPE(1), (uint8_t[]){1});
  tenport_scale_options_t options = {sizeof options, .zero_point = zero_point, .dtype = TENPORT_BFLOAT16};
  options.block = (int64_t[]){2}, options.block_rank = 1;
  OK(tenport_tensor_scale(values, scale, &options, &lazy));
  tenport_tensor_release(values), tenport_tensor_release(scale), tenport_tensor_release(zero_point);
  return lazy;
}

static void views_and_joins_stay_lazy(void) {
  tenport_tensor_t *lazy = dequantised(), *turned, *flat, *joined, *stacked;
  CHECK(tenport_tensor_is_lazy(lazy) && HOLDS(lazy, 0, 2, 30, 300, 400, 4992));
  OK(tenport_tensor_permute(lazy, (int32_t[]){1, 0}, 2, &turned));
  OK(tenport_tensor_reshape(turned, (int64_t[]){-1}, 1, &flat));
  OK(tenport_tensor_concat((tenport_tensor_t *[]){lazy, lazy}, 2, 1, &joined));
  OK(tenport_tensor_stack((tenport_tensor_t *[]){flat, flat}, 2, 1, &stacked));
  tenport_tensor_release(lazy), tenport_tensor_release(turned), tenport_tensor_release(flat);
  CHECK(HOLDS(joined, 0, 2, 30, 0, 2, 30, 300, 400, 4992, 300, 400, 4992));
  CHECK(tenport_tensor_is_lazy(stacked) && HOLDS(stacked, 0, 0, 300, 300, 2, 2, 400, 400, 30, 30, 4992, 4992));
  tenport_tensor_release(joined), tenport_tensor_release(stacked);
}

static void no_call_hands_out_memory(void) {
  tenport_tensor_t *lazy = dequantised(), *row, *view;
  struct DLManagedTensorVersioned *managed;
  OK(tenport_tensor_slice(lazy, 0, 1, 1, 1, &row));
  CHECK(!tenport_tensor_data(lazy) && !tenport_tensor_data(row) && tenport_tensor_is_read_only(row));
  FAILS(tenport_tensor_view_bytes(row, &view), TENPORT_COPY_REQUIRED, "lazy");
  FAILS(tenport_tensor_view_lanes(row, 3, &view), TENPORT_COPY_REQUIRED, "lazy");
  FAILS(tenport_dlpack_export(row, TENPORT_COPY_NEVER, &managed), TENPORT_COPY_REQUIRED, "lazy");
  FAILS(tenport_tensor_copy_to(lazy, NULL, lazy), TENPORT_READ_ONLY, "read-only");
  OK(tenport_dlpack_export(row, TENPORT_COPY_IF_NEEDED, &managed));
  OK(tenport_dlpack_import(managed, NULL, &view));
  CHECK(!tenport_tensor_is_lazy(view) && HOLDS(view, 300, 400, 4992));
  tenport_tensor_release(lazy), tenport_tensor_release(row), tenport_tensor_release(view);
}

static void a_lazy_conversion_is_saved_as_its_result(void) {
  tenport_tensor_t *lazy = dequantised(), *packed = converted(lazy, TENPORT_BFLOAT8_B, 0), *later, *saved;
  tenport_convert_options_t options = {sizeof options, .dtype = TENPORT_BFLOAT8_B};
  OK(tenport_tensor_convert_lazy(lazy, &options, &later));
  CHECK(tenport_tensor_is_lazy(later) && tenport_tensor_byte_size(later) == tenport_tensor_byte_size(packed));
  CHECK(HOLDS(later, 0, 2, 30, 320, 384, 4992));
  FAILS(tenport_tensor_reshape(later, (int64_t[]){1, 2, 3}, 3, &saved), TENPORT_COPY_REQUIRED, "no views");

  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *rows, *packed_rows;
  OK(tenport_mesh_create((int64_t[]){2}, 1, NULL, &mesh));
  OK(tenport_tensor_distribute(lazy, mesh, &(tenport_placement_t){TENPORT_PLACEMENT_SHARD, 0}, &rows));
  OK(tenport_mesh_tensor_convert_lazy(rows, &options, &packed_rows));
  OK(tenport_mesh_tensor_gather(packed_rows, NULL, &saved));
  CHECK(HOLDS(saved, 0, 2, 30, 320, 384, 4992));
  tenport_mesh_release(mesh), tenport_mesh_tensor_release(rows), tenport_mesh_tensor_release(packed_rows);
  tenport_tensor_release(saved);

  char path[4096];
  tenport_checkpoint_t *checkpoint;
  snprintf(path, sizeof path, "%s/lazy.safetensors", getenv("TENPORT_TEST_TMPDIR"));
  OK(tenport_checkpoint_save(path, &(tenport_checkpoint_entry_t){"w", later, NULL}, 1, NULL, 0));
  OK(tenport_checkpoint_open(path, &checkpoint));
  OK(tenport_checkpoint_get(checkpoint, "w", &saved));
  CHECK(!memcmp(tenport_tensor_data(saved), tenport_tensor_data(packed), tenport_tensor_byte_size(packed)));
  tenport_checkpoint_release(checkpoint), tenport_tensor_release(saved);
  tenport_tensor_release(lazy), tenport_tensor_release(packed), tenport_tensor_release(later);
}

static void norms_fold_into_the_weight(void) {
  tenport_tensor_t *weight = tensor_of(TENPORT_FLOAT32, SHAPE(2, 2), (float[]){3, 8, 4, 6}), *folded, *bias;
  tenport_tensor_t *vector = tensor_of(TENPORT_FLOAT32, SHAPE(2), (float[]){15, 255});
  tenport_batch_norm_t norm = {sizeof norm, .mean = vector, .variance = vector, .shift = vector};
  OK(tenport_tensor_fold_batch_norm(weight, NULL, &norm, 1, &folded, &bias));
  CHECK(tenport_tensor_is_lazy(folded) && HOLDS(folded, 0.75, 2, 0.25, 0.375) && HOLDS(bias, 11.25, 239.0625));
  tenport_tensor_release(folded), tenport_tensor_release(bias);
  OK(tenport_tensor_fold_weight_norm(weight, vector, 1, TENPORT_DTYPE_DEFAULT, &folded));
  CHECK(HOLDS(folded, 9, 204, 12, 153));
  tenport_tensor_release(folded);
  FAILS(tenport_tensor_fold_weight_norm(weight, vector, -1, TENPORT_FLOAT32, &folded), TENPORT_INVALID_ARGUMENT, "magnitude");
  tenport_tensor_release(weight), tenport_tensor_release(vector);
}

static void codes_round_to_even_and_clamp(void) {
  tenport_tensor_t *weight = tensor_of(TENPORT_FLOAT32, SHAPE(2, 3), (float[]){-254, 1, 3, 0, 0, 0}), *codes, *scale;
  OK(tenport_tensor_quantize(weight, TENPORT_INT8, 0, NULL, &codes, &scale));
  CHECK(tenport_tensor_is_lazy(codes) && HOLDS(codes, -127, 0, 2, 0, 0, 0) && HOLDS(scale, 2, 0x1p-23f));
  tenport_tensor_release(codes), tenport_tensor_release(scale);

  tenport_tensor_t *own = tensor_of(TENPORT_FLOAT64, 0, NULL, (double[]){0x1p-6});
  tenport_quantize_options_t options = {sizeof options, .scale = own};
  OK(tenport_tensor_quantize(weight, TENPORT_INT8, -1, &options, &codes, &scale));
  CHECK(HOLDS(codes, -128, 64, 127, 0, 0, 0) && HOLDS(scale, 0x1p-6f) && tenport_tensor_rank(scale) == 0);
  tenport_tensor_release(codes), tenport_tensor_release(scale);

  FAILS(tenport_tensor_quantize(weight, TENPORT_INT8, 1, &options, &codes, &scale), TENPORT_INVALID_ARGUMENT, "need [3]");
  FAILS(tenport_tensor_quantize(weight, TENPORT_INT8, 2, NULL, &codes, &scale), TENPORT_INVALID_ARGUMENT, "dim is 2");
  FAILS(tenport_tensor_quantize(weight, TENPORT_UINT8, 0, NULL, &codes, &scale), TENPORT_UNSUPPORTED, "dtype is uint8");
  CHECK(!codes && !scale);
  tenport_tensor_release(weight), tenport_tensor_release(own);
}

static void what_does_not_fit_is_named(void) {
  tenport_tensor_t *values = counting_tensor(SHAPE(2, 3)), *scale = counting_tensor(SHAPE(2)), *lazy = dequantised(), *out;
  FAILS(tenport_tensor_scale(values, scale, NULL, &out), TENPORT_INVALID_ARGUMENT, "scale has shape [2], but");
  tenport_scale_options_t options = {sizeof options, .block = (int64_t[]){0}, .block_rank = 1};
  FAILS(tenport_tensor_scale(values, scale, &options, &out), TENPORT_INVALID_ARGUMENT, "block is [0]");
  options = (tenport_scale_options_t){sizeof options, .dtype = TENPORT_BFLOAT8_B};
  FAILS(tenport_tensor_scale(values, NULL, &options, &out), TENPORT_UNSUPPORTED, "dtype is bfloat8_b");
  FAILS(tenport_tensor_concat((tenport_tensor_t *[]){values, scale}, 2, 0, &out), TENPORT_INVALID_ARGUMENT, "tensor 1 has shape");
  FAILS(tenport_tensor_stack((tenport_tensor_t *[]){values, lazy}, 2, 0, &out), TENPORT_INVALID_ARGUMENT, "tensor 1 is bfloat16");
  FAILS(tenport_tensor_stack(NULL, 0, 0, &out), TENPORT_INVALID_ARGUMENT, "no tensors");
  tenport_tensor_release(values), tenport_tensor_release(scale), tenport_tensor_release(lazy);
}

/* The one value that ttnn would convert. */
static double as_ttnn(tenport_dtype_t from, const void *value, tenport_dtype_t to, bool is_sharded, double *pad_value) {
  tenport_tensor_t *source = tensor_of(from, 0, NULL, value), *rounded;
  double held;
  tenport_ttnn_rounding_options_t options = {sizeof options, pad_value ? *pad_value : 0, is_sharded};
  OK(tenport_tensor_round_as_ttnn(source, to, &options, &rounded, pad_value));
  OK(tenport_tensor_read(rounded, TENPORT_FLOAT64, &held, sizeof held));
  tenport_tensor_release(source), tenport_tensor_release(rounded);
  return held;
}

static void values_are_rounded_as_by_ttnn(void) {
  /* Just past a tie of bfloat16. Through float32 they are a tie, which goes down. */
  double wide = 1 + 0x1p-8 + 0x1p-40, pad_value = 1 + 0x1p-9;
  int64_t integer = (1ll << 40) + (1ll << 32) + 1;
  float narrow = 1 + 0x1p-9f;
  CHECK(as_ttnn(TENPORT_FLOAT64, &wide, TENPORT_BFLOAT8_B, false, NULL) == 1 + 0x1p-7);
  CHECK(as_ttnn(TENPORT_FLOAT64, &wide, TENPORT_FLOAT32, false, NULL) == wide);
  CHECK(as_ttnn(TENPORT_INT64, &integer, TENPORT_BFLOAT4_B, false, NULL) == 0x1p40);
  CHECK(as_ttnn(TENPORT_FLOAT32, &narrow, TENPORT_BFLOAT8_B, false, &pad_value) == narrow && pad_value == narrow);
  CHECK(as_ttnn(TENPORT_FLOAT32, &narrow, TENPORT_BFLOAT8_B, true, &pad_value) == 1 && pad_value == 1);
}

int main(void) {
  values_are_rounded_as_by_ttnn();
  views_and_joins_stay_lazy();
  no_call_hands_out_memory();
  a_lazy_conversion_is_saved_as_its_result();
  norms_fold_into_the_weight();
  codes_round_to_even_and_clamp();
  what_does_not_fit_is_named();
  return 0;
}
