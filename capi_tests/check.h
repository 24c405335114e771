/* Assertions and small helpers for the C tests. */
#ifndef TENPORT_TESTS_CHECK_H
#define TENPORT_TESTS_CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tenport.h>

#define CHECK(condition) check_that(!!(condition), #condition, __FILE__, __LINE__)
#define OK(call) check_status((call), TENPORT_OK, "", #call, __FILE__, __LINE__)
/* The call fails with this status, and its message holds `text`. */
#define FAILS(call, status, text) check_status((call), (status), (text), #call, __FILE__, __LINE__)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline void check_that(int holds, const char *condition, const char *file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
  exit(1);
}

static inline void check_status(tenport_status_t status, tenport_status_t expected, const char *text,
                                const char *call, const char *file, int line) {
  if (status == expected && (status == TENPORT_OK || strstr(tenport_last_error(), text))) return;
  fprintf(stderr, "%s:%d: %s\n  gave %s \"%s\"\n  expected %s \"%s\"\n", file, line, call,
          tenport_status_name(status), status == TENPORT_OK ? "" : tenport_last_error(),
          tenport_status_name(expected), text);
  exit(1);
}

/* Tests shrink their largest loops under valgrind. */
static inline int under_valgrind(void) { return getenv("TENPORT_TEST_VALGRIND") != NULL; }

static inline void not_run(const char *what) { fprintf(stderr, "WARNING: not run here: %s\n", what); }

static inline tenport_desc_t desc_of(tenport_dtype_t dtype, int32_t rank, const int64_t *shape) {
  tenport_desc_t desc = TENPORT_INIT(tenport_desc_t);
  desc.dtype = dtype;
  desc.rank = rank;
  for (int32_t dim = 0; dim < rank; dim++) desc.shape[dim] = shape[dim];
  return desc;
}

/* A row-major tensor that owns a copy of `data`. */
static inline tenport_tensor_t *tensor_of(tenport_dtype_t dtype, int32_t rank, const int64_t *shape,
                                          const void *data) {
  tenport_desc_t desc = desc_of(dtype, rank, shape);
  tenport_tensor_t *tensor;
  OK(tenport_desc_complete(&desc));
  OK(tenport_tensor_create(&desc, data, desc.byte_size, &tensor));
  return tensor;
}

/* A float32 tensor that holds 0, 1, 2, ... */
static inline tenport_tensor_t *counting_tensor(int32_t rank, const int64_t *shape) {
  tenport_desc_t desc = desc_of(TENPORT_FLOAT32, rank, shape);
  tenport_tensor_t *tensor;
  OK(tenport_tensor_create_zeros(&desc, &tensor));
  float *values = (float *)tenport_tensor_data(tensor);
  for (int64_t i = 0; i < tenport_tensor_element_count(tensor); i++) values[i] = (float)i;
  return tensor;
}

static inline tenport_tensor_t *converted(const tenport_tensor_t *tensor, tenport_dtype_t dtype,
                                          tenport_layout_t layout) {
  tenport_convert_options_t options = TENPORT_INIT(tenport_convert_options_t);
  tenport_tensor_t *result;
  options.dtype = dtype;
  options.layout = layout;
  OK(tenport_tensor_convert(tensor, &options, &result));
  return result;
}

static inline int same_dtype(tenport_dtype_t a, tenport_dtype_t b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

/* Whether the tensor's logical values, read as `dtype`, are exactly these bytes. */
static inline int reads_as(const tenport_tensor_t *tensor, tenport_dtype_t dtype, const void *expected, size_t size) {
  if (((size_t)tenport_tensor_element_count(tensor) * dtype.bits * dtype.lanes + 7) / 8 != size) return 0;
  void *values = malloc(size + 1);
  OK(tenport_tensor_read(tensor, dtype, values, size));
  int same = size == 0 || memcmp(values, expected, size) == 0;
  free(values);
  return same;
}

/* A destructor that counts its calls in the int that `user_data` points at. */
static inline void count_call(void *user_data) { __atomic_add_fetch((int *)user_data, 1, __ATOMIC_SEQ_CST); }

#endif
