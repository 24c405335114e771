/* A producer and a consumer of CUDA tensors, on the stand-in driver or on a real one. Between their calls no context
 * is current, so the library has to bring its own. */
#ifndef TENPORT_TESTS_CUDA_DRIVER_H
#define TENPORT_TESTS_CUDA_DRIVER_H

#include <tenport_dlpack.h>

#include "../tests/cuda/standin/standin.h"
#include "device.h"

#define CU(call) check_that((call) == CUDA_SUCCESS, #call, __FILE__, __LINE__)
#define ON(id, call) (CU(cuCtxPushCurrent(primary_context(id))), CU(call), CU(cuCtxPopCurrent(NULL)))

/* Staging buffers, of which the library may keep eight. */
enum { PIECE = 4 << 20, MOST_PINNED = 8 * (PIECE + (64 << 10)) };

static inline int on_standin(void) { return standin_count != NULL; }

static inline standin_counts_t counted(void) {
  standin_counts_t counts = {0};
  if (on_standin()) standin_count(&counts);
  return counts;
}

/* The driver's objects, which a thread of the library may still be releasing. */
static inline int64_t live_objects(void) {
  standin_counts_t now = counted();
  return now.allocations + now.streams + now.events;
}

static inline void comes_to_rest(int64_t most_objects) {
  for (int waited = 0; waited < 20000; waited++, sleep_us(1000))
    if (live_objects() <= most_objects && !counted().pushed_contexts && counted().registered_bytes <= MOST_PINNED) break;
  CHECK(live_objects() <= most_objects);
  CHECK(counted().queued_copies == 0 && counted().registered_bytes <= MOST_PINNED && counted().misuses == 0);
}

static inline CUcontext primary_context(int id) {
  static CUcontext contexts[64];
  CUdevice device;
  if (!contexts[id]) CU(cuInit(0)), CU(cuDeviceGet(&device, id)), CU(cuDevicePrimaryCtxRetain(&contexts[id], device));
  return contexts[id];
}

static inline int last_device(void) {
  int count;
  CU(cuInit(0)), CU(cuDeviceGetCount(&count));
  return count - 1;
}

static inline tenport_device_t cuda_device(int id) { return (tenport_device_t){kDLCUDA, id}; }

static inline CUstream new_stream(int id) {
  CUstream stream;
  ON(id, cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

static inline tenport_context_t *cuda_context(void) {
  tenport_context_t *context;
  OK(tenport_context_create_cuda(NULL, &context));
  return context;
}

/* Keeps a real stream busy for some milliseconds. The stand-in's streams are always late. */
static inline void delay(int id, CUstream stream) {
  static CUdeviceptr scratch[64];
  if (on_standin()) return;
  if (!scratch[id]) ON(id, cuMemAlloc(&scratch[id], 256 << 20));
  for (unsigned i = 0; i < 200; i++) ON(id, cuMemsetD32Async(scratch[id], i, 64 << 20, stream));
}

/* A uint32 matrix of COLUMNS columns, in another library's device memory. */
enum { COLUMNS = 64 };

typedef struct {
  int id, releases;
  CUstream stream;
  CUdeviceptr data;
  size_t count;
} matrix_t;

static inline void fill_late(const matrix_t *matrix, uint32_t value) {
  delay(matrix->id, matrix->stream);
  ON(matrix->id, cuMemsetD32Async(matrix->data, value, matrix->count, matrix->stream));
}

/* It holds zeros until its stream has run. */
static inline matrix_t late_matrix(int id, CUstream stream, size_t rows, uint32_t value) {
  matrix_t matrix = {.id = id, .stream = stream, .count = rows * COLUMNS};
  ON(id, cuMemAlloc(&matrix.data, 4 * matrix.count));
  ON(id, cuMemsetD32Async(matrix.data, 0, matrix.count, stream));
  ON(id, cuStreamSynchronize(stream));
  fill_late(&matrix, value);
  return matrix;
}

static inline void free_matrix(matrix_t *matrix) {
  ON(matrix->id, cuCtxSynchronize());
  ON(matrix->id, cuMemFree(matrix->data));
}

/* Its producer would give the memory to someone else here. */
static inline void give_back(void *user_data) {
  matrix_t *matrix = (matrix_t *)user_data;
  CHECK(!on_standin() || standin_queued_copies(matrix->data) == 0);
  count_call(&matrix->releases);
}

static inline tenport_desc_t matrix_desc(const matrix_t *matrix) {
  return desc_of(TENPORT_UINT32, 2, (int64_t[]){(int64_t)matrix->count / COLUMNS, COLUMNS});
}

static inline tenport_tensor_t *wrapped(matrix_t *matrix) {
  tenport_tensor_t *tensor;
  tenport_desc_t desc = matrix_desc(matrix);
  desc.device = cuda_device(matrix->id);
  void *before = tenport_env_set_stream(desc.device, matrix->stream);
  OK(tenport_tensor_wrap(&desc, (void *)(uintptr_t)matrix->data, 4 * matrix->count, matrix, give_back, &tensor));
  tenport_env_set_stream(desc.device, before);
  return tensor;
}

/* A host tensor of the matrix's shape. */
static inline tenport_tensor_t *host_matrix(const matrix_t *like, uint32_t value) {
  tenport_desc_t desc = matrix_desc(like);
  tenport_tensor_t *tensor;
  OK(tenport_tensor_create_zeros(&desc, &tensor));
  uint32_t *values = (uint32_t *)tenport_tensor_data(tensor);
  for (size_t i = 0; i < like->count; i++) values[i] = value;
  return tensor;
}

static inline int all_are(const void *words, size_t count, uint32_t value) {
  return *(const uint32_t *)words == value && memcmp(words, (const uint32_t *)words + 1, 4 * (count - 1)) == 0;
}

/* Whether work that is queued on `stream` now sees only this value in the matrix. */
static inline int stream_sees(CUstream stream, const matrix_t *matrix, uint32_t value) {
  void *words = malloc(4 * matrix->count);
  ON(matrix->id, cuMemcpyDtoHAsync(words, matrix->data, 4 * matrix->count, stream));
  ON(matrix->id, cuStreamSynchronize(stream));
  int sees = all_are(words, matrix->count, value);
  free(words);
  return sees;
}

#endif
