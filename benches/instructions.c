/* Runs each job once between two calls of `mark`, for instructions.py to count under an emulator. It prints each
 * job's bytes, read and written, its ticks, and its name. */
#include <stdio.h>
#include <stdlib.h>

#include <tenport.h>

enum { ROWS = 128, COLS = 256 };

static const struct {
  const char *name, *from, *to, *tag;
  int transposed, tiled;
} JOBS[] = {
    {"tilize bfloat16", "bfloat16", "bfloat16", "", 0, 1},
    {"transpose uint8", "uint8", "uint8", "", 1, 0},
    {"transpose bfloat16", "bfloat16", "bfloat16", "", 1, 0},
    {"transpose float32", "float32", "float32", "", 1, 0},
    {"interleave two rows of bfloat16", "bfloat16", "bfloat16", "Ab2a", 0, 0},
    {"interleave four rows of int8", "int8", "int8", "Ab4a", 0, 0},
    {"float32 to bfloat16", "float32", "bfloat16", "", 0, 0},
    {"float32 to bfloat16 tiles", "float32", "bfloat16", "", 0, 1},
    {"bfloat16 to float32", "bfloat16", "float32", "", 0, 0},
    {"float32 to float16", "float32", "float16", "", 0, 0},
    {"float16 to float32", "float16", "float32", "", 0, 0},
    {"float32 to int8", "float32", "int8", "", 0, 0},
    {"int64 to int32", "int64", "int32", "", 0, 0},
    {"float64 to float32", "float64", "float32", "", 0, 0},
    {"float32 to bfloat8_b", "float32", "bfloat8_b", "", 0, 1},
    {"bfloat16 to bfloat8_b", "bfloat16", "bfloat8_b", "", 0, 1},
    {"bfloat16 to bfloat4_b", "bfloat16", "bfloat4_b", "", 0, 1},
    {"transposed float32 to bfloat8_b", "float32", "bfloat8_b", "", 1, 1},
    {"transposed bfloat16 to bfloat8_b", "bfloat16", "bfloat8_b", "", 1, 1},
    {"bfloat8_b to float32", "bfloat8_b", "float32", "", 0, 0},
    {"float8_e4m3fn to bfloat16", "float8_e4m3fn", "bfloat16", "", 0, 0},
    {"float8_e4m3fn to bfloat16 tiles", "float8_e4m3fn", "bfloat16", "", 0, 1},
    {"float4_e2m1fn to bfloat16", "float4_e2m1fn", "bfloat16", "", 0, 0},
    {"compare float32", "float32", NULL, "", 0, 0},
};

/* qemu logs the calls. Under Bochs, a tick is an instruction. */
__attribute__((noinline)) unsigned long long mark(void) {
  __asm__ volatile("");
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
}

static void check(tenport_status_t status) {
  if (status) fprintf(stderr, "%s\n", tenport_last_error()), exit(1);
}

int main(void) {
  static float values[ROWS * COLS];
  for (int i = 0; i < ROWS * COLS; i++) values[i] = (float)(i * 37 % 401) / 4;
  tenport_desc_t desc = {.struct_size = sizeof desc, .dtype = TENPORT_FLOAT32, .rank = 2, .shape = {ROWS, COLS}};
  tenport_tensor_t *floats, *source, *result;
  check(tenport_tensor_wrap(&desc, values, sizeof values, NULL, NULL, &floats));
  check(tenport_threads_set_count(1));
  for (size_t job = 0; job < sizeof JOBS / sizeof *JOBS; job++) {
    tenport_convert_options_t options = TENPORT_INIT(tenport_convert_options_t);
    tenport_comparison_t comparison = TENPORT_INIT(tenport_comparison_t);
    check(tenport_dtype_parse(JOBS[job].from, &options.dtype));
    check(tenport_tensor_convert(floats, &options, &source));
    if (JOBS[job].transposed) check(tenport_tensor_permute(source, (int32_t[]){1, 0}, 2, &source));
    if (JOBS[job].to) check(tenport_dtype_parse(JOBS[job].to, &options.dtype));
    options.layout = JOBS[job].tiled ? TENPORT_LAYOUT_TILE : TENPORT_LAYOUT_DEFAULT;
    snprintf(options.layout_tag, sizeof options.layout_tag, "%s", JOBS[job].tag);
#ifdef __x86_64__
    /* Bochs would count the clearing of new pages, so the result takes over those of an earlier one. */
    for (int round = 0; JOBS[job].to && round < 2; round++) {
      check(tenport_tensor_convert(source, &options, &result));
      tenport_tensor_release(result);
    }
#endif
    result = floats;
    const unsigned long long start = mark();
    check(JOBS[job].to ? tenport_tensor_convert(source, &options, &result)
                       : tenport_tensor_compare(source, floats, NULL, &comparison));
    const unsigned long long ticks = mark() - start;
    printf("%zu %llu %s\n", tenport_tensor_byte_size(source) + tenport_tensor_byte_size(result), ticks, JOBS[job].name);
  }
  return 0;
}
