/* The rules of casts, and conversions under the caller's float mode and thread count. */
#include <math.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "check.h"

static tenport_tensor_t *vector_of(tenport_dtype_t dtype, int64_t count, const void *values) {
  return tensor_of(dtype, 1, &count, values);
}

static void any_nonzero_byte_is_true(void) {
  tenport_tensor_t *flags = vector_of(TENPORT_BOOL, 3, (uint8_t[]){0, 1, 255});
  CHECK(reads_as(flags, TENPORT_INT32, (int32_t[]){0, 1, 1}, 12));
  tenport_tensor_release(flags);
}

static void a_misfit_is_named_and_the_buffer_is_kept(void) {
  tenport_tensor_t *wide = vector_of(TENPORT_INT64, 3, (int64_t[]){1, (int64_t)1 << 40, INT64_MIN});
  tenport_tensor_t *floats = vector_of(TENPORT_FLOAT32, 4, (float[]){-0.9f, 255.9f, NAN, INFINITY}), *result;
  tenport_convert_options_t options = TENPORT_INIT(tenport_convert_options_t);
  int32_t buffer[3] = {7, 7, 7};
  FAILS(tenport_tensor_read(wide, TENPORT_INT32, buffer, sizeof buffer), TENPORT_OUT_OF_RANGE, "1099511627776 at index 1 ");
  CHECK(buffer[0] == 7);
  options.dtype = TENPORT_UINT8;
  FAILS(tenport_tensor_convert(floats, &options, &result), TENPORT_OUT_OF_RANGE, "NaN at index 2 ");
  options.saturate = 1;
  OK(tenport_tensor_convert_into(floats, &options, buffer, 4));
  CHECK(memcmp(buffer, (uint8_t[]){0, 255, 0, 255}, 4) == 0);
  options.saturate = 0, options.layout = TENPORT_LAYOUT_TILE, options.pad_value = 256;
  FAILS(tenport_tensor_convert(wide, &options, &result), TENPORT_OUT_OF_RANGE, "pad_value 256");
  tenport_tensor_release(wide), tenport_tensor_release(floats);
}

static void impossible_casts_are_refused(void) {
  tenport_desc_t desc = desc_of(TENPORT_COMPLEX64, 1, (int64_t[]){2}), out = TENPORT_INIT(tenport_desc_t);
  tenport_convert_options_t options = TENPORT_INIT(tenport_convert_options_t);
  options.dtype = TENPORT_FLOAT32;
  FAILS(tenport_desc_convert(&desc, &options, &out), TENPORT_UNSUPPORTED, "imaginary");
  desc.dtype = TENPORT_DTYPE(TENPORT_CODE_FLOAT4_E2M1FN, 4, 2);
  FAILS(tenport_desc_convert(&desc, &options, &out), TENPORT_UNSUPPORTED, "float4_e2m1fn_x2 can only be copied");
  desc.dtype = TENPORT_INT8, options.dtype = TENPORT_BFLOAT4_B;
  OK(tenport_desc_convert(&desc, &options, &out));
  CHECK(out.layout == TENPORT_LAYOUT_TILE && out.byte_size == 576);
}

static void packed_vectors_are_not_misread_as_padded_ones(void) {
  tenport_tensor_t *packed = vector_of(TENPORT_DTYPE(TENPORT_CODE_UINT, 4, 3), 2, (uint8_t[]){0x21, 0x43, 0x65}), *result;
  tenport_convert_options_t options = {.struct_size = sizeof options, .subbyte_padded = 1};
  FAILS(tenport_tensor_convert(packed, &options, &result), TENPORT_UNSUPPORTED, "between packed and padded");
  options.layout = TENPORT_LAYOUT_TILE;
  FAILS(tenport_tensor_convert(packed, &options, &result), TENPORT_UNSUPPORTED, "between packed and padded");
  tenport_tensor_release(packed);
}

static void float64_rounds_once(void) {
  tenport_tensor_t *value = vector_of(TENPORT_FLOAT64, 1, (double[]){1 + 0x1p-8 + 0x1p-40});
  CHECK(reads_as(value, TENPORT_BFLOAT16, (uint16_t[]){0x3F81}, 2));
  tenport_tensor_release(value);
}

/* Flush to zero, and round upward. */
#ifdef __x86_64__
enum { ODD_MODE = 0x8040 | 0x4000 };
static uint64_t float_mode(void) { return _mm_getcsr(); }
static void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#else
/* Also the other half-precision format, and default NaNs. */
enum { ODD_MODE = 1 << 24 | 1 << 22 | 1 << 26 | 1 << 25 };
static uint64_t float_mode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif

static void the_callers_float_mode_changes_nothing(void) {
  tenport_tensor_t *values = vector_of(TENPORT_FLOAT64, 2, (double[]){0x1p-140, 1 + 0x1p-30});
  tenport_tensor_t *huge = vector_of(TENPORT_FLOAT32, 16, (float[16]){1e5f, NAN});
  const uint64_t before = float_mode();
  set_float_mode(before | ODD_MODE);
  CHECK(reads_as(values, TENPORT_FLOAT32, (uint32_t[]){1 << 9, 0x3F800000}, 8));
  CHECK(reads_as(huge, TENPORT_FLOAT16, (uint16_t[16]){0x7C00, 0x7E00}, 32));
  tenport_convert_options_t padded = {sizeof padded, TENPORT_FLOAT32, TENPORT_LAYOUT_TILE, 1, 16, .pad_value = 0.7};
  uint32_t tile[16];
  OK(tenport_tensor_convert_into(values, &padded, tile, sizeof tile));
  CHECK(tile[15] == 0x3F333333 && (float_mode() & ODD_MODE) == ODD_MODE);
  set_float_mode(before);
  tenport_tensor_release(values), tenport_tensor_release(huge);
}

static void the_kernel_set_is_named(void) {
  const char *asked = getenv("TENPORT_ISA");
#ifdef __x86_64__
  const char *best = __builtin_cpu_supports("avx512vbmi") ? "avx512" : __builtin_cpu_supports("avx2") ? "avx2" : "portable";
#else
  const char *best = "neon";
#endif
  CHECK(strcmp(tenport_isa(), asked ? asked : best) == 0);
}

static void the_thread_count_changes_nothing(void) {
  /* Large enough for directly mapped results, streaming stores and a transpose in stripes. */
  const int64_t rows = under_valgrind() ? 301 : 3001, cols = 2900;
  tenport_tensor_t *source = counting_tensor(2, (int64_t[]){rows, cols}), *transposed;
  OK(tenport_tensor_permute(source, (int32_t[]){1, 0}, 2, &transposed));
  for (int32_t threads = 1; threads <= 5; threads += 2) {
    OK(tenport_threads_set_count(threads));
    CHECK(tenport_threads_count() == threads);
    tenport_tensor_t *tiled = converted(transposed, TENPORT_FLOAT32, TENPORT_LAYOUT_TILE);
    tenport_tensor_t *plain = converted(tiled, TENPORT_INT32, TENPORT_LAYOUT_ROW_MAJOR);
    const int32_t *values = tenport_tensor_data(plain);
    for (int64_t i = 0; i < rows * cols; i++) CHECK(values[i] == i % rows * cols + i / rows);
    tenport_tensor_t *direct = converted(transposed, TENPORT_INT32, TENPORT_LAYOUT_ROW_MAJOR);
    CHECK(memcmp(tenport_tensor_data(direct), values, tenport_tensor_byte_size(plain)) == 0);
    tenport_tensor_release(tiled), tenport_tensor_release(plain), tenport_tensor_release(direct);
  }
  FAILS(tenport_threads_set_count(-1), TENPORT_INVALID_ARGUMENT, "count is -1");
  tenport_tensor_release(source), tenport_tensor_release(transposed);
}

static void pairs_of_float4_are_cast_through_a_view_of_their_lanes(void) {
  const tenport_dtype_t pair = TENPORT_DTYPE(TENPORT_CODE_FLOAT4_E2M1FN, 4, 2);
  tenport_tensor_t *pairs = tensor_of(pair, 2, (int64_t[]){2, 2}, (uint8_t[]){0x21, 0x43, 0x65, 0xF7}), *lanes, *view, *refused;
  OK(tenport_tensor_view_lanes(pairs, 1, &lanes));
  CHECK(tenport_tensor_shape(lanes)[1] == 4);
  CHECK(reads_as(lanes, TENPORT_FLOAT32, (float[]){0.5f, 1, 1.5f, 2, 3, 4, 6, -6}, 8 * sizeof(float)));
  OK(tenport_tensor_view_lanes(lanes, 2, &view));
  CHECK(same_dtype(tenport_tensor_dtype(view), pair) && tenport_tensor_data(view) == tenport_tensor_data(pairs));
  tenport_tensor_release(view);
  FAILS(tenport_tensor_view_lanes(lanes, 3, &refused), TENPORT_INVALID_ARGUMENT, "no whole number");
  FAILS(tenport_tensor_view_lanes(lanes, 0, &refused), TENPORT_INVALID_ARGUMENT, "lanes is 0");
  OK(tenport_tensor_slice(lanes, 1, 1, 2, 1, &view));
  FAILS(tenport_tensor_view_lanes(view, 2, &refused), TENPORT_COPY_REQUIRED, "inside a byte");
  tenport_tensor_release(pairs), tenport_tensor_release(lanes), tenport_tensor_release(view);
}

static void tiles_gain_and_lose_leading_ones_without_a_copy(void) {
  tenport_tensor_t *floats = counting_tensor(2, (int64_t[]){1, 5}), *tiles = converted(floats, TENPORT_BFLOAT8_B, 0), *view;
  for (int32_t rank = 1; rank <= 4; rank++) {
    OK(tenport_tensor_reshape(tiles, (int64_t[]){1, 1, 1, -1} + 4 - rank, rank, &view));
    CHECK(tenport_tensor_rank(view) == rank && tenport_tensor_data(view) == tenport_tensor_data(tiles));
    CHECK(reads_as(view, TENPORT_INT8, (int8_t[]){0, 1, 2, 3, 4}, 5));
    tenport_tensor_release(view);
  }
  FAILS(tenport_tensor_reshape(tiles, (int64_t[]){5, 1}, 2, &view), TENPORT_COPY_REQUIRED, "tiled");
  tenport_tensor_release(floats), tenport_tensor_release(tiles);
}

/* Also where tiles would otherwise be copied as they are. */
static void negative_zero_pads_with_its_sign(void) {
  tenport_tensor_t *floats = counting_tensor(1, (int64_t[]){1}), *tiles = converted(floats, TENPORT_FLOAT32, TENPORT_LAYOUT_TILE);
  tenport_convert_options_t options = TENPORT_INIT(tenport_convert_options_t);
  options.layout = TENPORT_LAYOUT_TILE, options.pad_value = -0.0;
  for (int tiled = 0; tiled < 2; tiled++) {
    uint32_t words[32 * 32];
    OK(tenport_tensor_convert_into(tiled ? tiles : floats, &options, words, sizeof words));
    CHECK(words[0] == 0 && words[1] == 0x80000000u && words[32 * 32 - 1] == 0x80000000u);
  }
  tenport_tensor_release(floats), tenport_tensor_release(tiles);
}

int main(void) {
  pairs_of_float4_are_cast_through_a_view_of_their_lanes();
  tiles_gain_and_lose_leading_ones_without_a_copy();
  negative_zero_pads_with_its_sign();
  any_nonzero_byte_is_true();
  a_misfit_is_named_and_the_buffer_is_kept();
  impossible_casts_are_refused();
  packed_vectors_are_not_misread_as_padded_ones();
  float64_rounds_once();
  if (!under_valgrind()) the_callers_float_mode_changes_nothing(); /* valgrind does not model the mode. */
  the_kernel_set_is_named();
  the_thread_count_changes_nothing();
  return 0;
}
