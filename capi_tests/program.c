/* Held programs: right on any memory and any thread, and without an allocation. */
#define _GNU_SOURCE
#include "check.h"

#include <errno.h>
#include <pthread.h>

static size_t allocations;

#ifdef _WIN32
static int counts_allocations(void) { return 0; }
#else
static int counts_allocations(void) { return !under_valgrind(); }

/* The program's definitions come before the C library's, also for Tenport. Valgrind puts its own in their place. */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
static size_t counted(size_t size) { return __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED), size; }
void *malloc(size_t size) { return __libc_malloc(counted(size)); }
void *calloc(size_t count, size_t size) { return __libc_calloc(count, counted(size)); }
void *realloc(void *old, size_t size) { return __libc_realloc(old, counted(size)); }
int posix_memalign(void **out, size_t alignment, size_t size) {
  return (*out = __libc_memalign(alignment, counted(size))) ? 0 : ENOMEM;
}
#endif

static tenport_desc_t described(const tenport_tensor_t *tensor) {
  tenport_desc_t desc = TENPORT_INIT(tenport_desc_t);
  OK(tenport_tensor_describe(tensor, &desc));
  return desc;
}

/* Runs on new memory at every alignment, and then `runs` times with the allocations counted. */
static void gives(tenport_program_t *program, const tenport_tensor_t *source, tenport_tensor_t *expected, int runs,
                  const char *schedule) {
  const size_t read = tenport_tensor_byte_size(source), size = tenport_tensor_byte_size(expected);
  tenport_desc_t result = TENPORT_INIT(tenport_desc_t);
  OK(tenport_program_describe(program, &result));
  printf("%s\n", tenport_program_explain(program));
  CHECK(result.byte_size == size && strstr(tenport_program_explain(program), schedule));

  char *from = malloc(read + 64), *memory = malloc(size + 128), *to = memory + (64 - (size_t)memory % 64);
  const size_t offsets[] = {1, 16, 0};
  for (size_t each = 0; each < COUNT(offsets); each++) {
    const size_t offset = offsets[each];
    memcpy(from + offset, tenport_tensor_data(source), read);
    memset(to, 0xA5, size + 32);
    OK(tenport_program_run(program, from + offset, read, to + offset, size));
    CHECK(memcmp(to + offset, tenport_tensor_data(expected), size) == 0 && to[offset + size] == (char)0xA5);
  }
  const size_t before = allocations;
  for (int run = 0; run < (under_valgrind() ? 1 : runs); run++) OK(tenport_program_run(program, from, read, to, size));
  CHECK(allocations == before && memcmp(to, tenport_tensor_data(expected), size) == 0);

  tenport_tensor_t *made;
  OK(tenport_program_run_tensor(program, source, NULL, 0, &made));
  CHECK(memcmp(tenport_tensor_data(made), to, size) == 0 && (allocations > before || !counts_allocations()));
  tenport_tensor_release(made);
  tenport_tensor_release(expected);
  tenport_program_release(program);
  free(from);
  free(memory);
}

static void converts(int64_t rows, int64_t cols, tenport_dtype_t dtype, const char *tag, int runs, const char *schedule) {
  tenport_tensor_t *matrix = counting_tensor(2, (int64_t[]){cols, rows}), *source, *expected;
  OK(tenport_tensor_permute(matrix, (int32_t[]){1, 0}, 2, &source));
  const tenport_desc_t desc = described(source);
  tenport_convert_options_t options = TENPORT_INIT(tenport_convert_options_t);
  tenport_program_t *program;
  options.dtype = dtype;
  strcpy(options.layout_tag, tag);
  OK(tenport_program_compile_convert(&desc, &options, &program));
  OK(tenport_tensor_convert(source, &options, &expected));
  gives(program, source, expected, runs, schedule);
  tenport_tensor_release(source);
  tenport_tensor_release(matrix);
}

static void prepares(const char *tag, int runs, const char *schedule) {
  tenport_tensor_t *weight = counting_tensor(4, (int64_t[]){32, 1, 3, 3}), *expected;
  const tenport_desc_t desc = described(weight);
  tenport_conv_options_t options = TENPORT_INIT(tenport_conv_options_t);
  tenport_program_t *program;
  strcpy(options.layout_tag, tag);
  OK(tenport_program_compile_conv_weights(&desc, 32, &options, &program));
  OK(tenport_conv_prepare_weights(weight, 32, &options, &expected));
  gives(program, weight, expected, runs, schedule);
  tenport_tensor_release(weight);
}

static void run_in_turn(void *user_data, size_t count, tenport_task_t task, void *context) {
  (void)user_data;
  while (count--) task(context, count);
}

static void *narrow_often(void *program) {
  for (int run = 0; run < 1000; run++) {
    const int16_t mine = (int16_t)((size_t)&run / 4096 % 1000 + run);
    const float values[] = {1, mine, 3};
    int16_t narrow[3];
    OK(tenport_program_run(program, values, sizeof values, narrow, sizeof narrow));
    CHECK(narrow[0] == 1 && narrow[1] == mine && narrow[2] == 3);
  }
  return NULL;
}

static void one_program_serves_threads_and_tensors(void) {
  tenport_desc_t desc = desc_of(TENPORT_FLOAT32, 1, (int64_t[]){3});
  tenport_convert_options_t options = TENPORT_INIT(tenport_convert_options_t);
  tenport_program_t *program;
  pthread_t other;
  options.dtype = TENPORT_INT16;
  OK(tenport_program_compile_convert(&desc, &options, &program));
  CHECK(pthread_create(&other, NULL, narrow_often, tenport_program_retain(program)) == 0);
  narrow_often(program);
  CHECK(pthread_join(other, NULL) == 0);
  tenport_program_release(program);

  float values[] = {1, 1e9f, 3};
  int16_t narrow[] = {7, 7, 7};
  FAILS(tenport_program_run(program, values, 12, narrow, 6), TENPORT_OUT_OF_RANGE, "at index 1 does not fit int16");
  FAILS(tenport_program_run(program, values, 11, narrow, 6), TENPORT_BUFFER_TOO_SMALL, "source holds 11 bytes");
  FAILS(tenport_program_run(program, values, 12, narrow, 5), TENPORT_BUFFER_TOO_SMALL, "buffer holds 5 bytes");
  FAILS(tenport_program_run(program, values, 12, values + 1, 6), TENPORT_INVALID_ARGUMENT, "overlaps");
  FAILS(tenport_program_run(program, NULL, 12, narrow, 6), TENPORT_INVALID_ARGUMENT, "NULL");
  FAILS(tenport_program_run(program, values, 12, NULL, 6), TENPORT_INVALID_ARGUMENT, "NULL");
  CHECK(narrow[0] == 7 && narrow[2] == 7 && !tenport_program_explain(NULL));

  tenport_tensor_t *six = counting_tensor(1, (int64_t[]){6}), *even, *result;
  OK(tenport_tensor_slice(six, 0, 0, 3, 2, &even));
  OK(tenport_program_run_tensor(program, even, narrow, 6, &result));
  CHECK(tenport_tensor_data(result) == narrow && reads_as(result, TENPORT_INT16, (int16_t[]){0, 2, 4}, 6));
  tenport_tensor_release(result);
  FAILS(tenport_program_run_tensor(program, six, NULL, 0, &result), TENPORT_INVALID_ARGUMENT, "compiled for float32 [3]");
  FAILS(tenport_program_run_tensor(program, even, narrow, 4, &result), TENPORT_BUFFER_TOO_SMALL, "6 are needed");
  tenport_tensor_release(even);
  tenport_tensor_release(six);
  tenport_program_release(program);

  /* What a device stores as another dtype is not what the program reads. */
  tenport_desc_t stored = desc;
  stored.logical_dtype = TENPORT_FLOAT64;
  OK(tenport_program_compile_convert(&stored, NULL, &program));
  FAILS(tenport_program_run(program, (double[3]){0}, 24, (double[3]){0}, 24), TENPORT_INVALID_ARGUMENT, "logical_dtype");
  tenport_program_release(program);

  desc.bit_offset = 32;
  FAILS(tenport_program_compile_convert(&desc, NULL, &program), TENPORT_INVALID_ARGUMENT, "bit_offset");
}

int main(void) {
  if (!counts_allocations()) not_run("counting allocations");
  prepares("Goihw16g", 10000, "gather");
  prepares("", 1000, "panels");
  converts(5, 7, TENPORT_INT16, "", 10000, "check");
  converts(33, 40, TENPORT_BFLOAT8_B, "", 1000, "tiles");
  converts(70, 90, TENPORT_BFLOAT16, "AB16b16a", 100, "fill");
  converts(100, 300, TENPORT_FLOAT16, "", 100, "rows");

  /* The pool's threads get their buffers when they first win a task, so this one takes them in turn. */
  tenport_executor_t executor = TENPORT_INIT(tenport_executor_t);
  executor.parallel_for = run_in_turn;
  executor.threads = 3;
  OK(tenport_env_push_executor(&executor));
  converts(2048, 2048, TENPORT_FLOAT32, "", 2, "shuffle");
  converts(500, 700, TENPORT_INT32, "", 2, "check");
  OK(tenport_env_pop_executor());
  one_program_serves_threads_and_tensors();
  return 0;
}
