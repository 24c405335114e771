/* Devices, their primary contexts, and each thread's stack of contexts. */
#include "driver.h"

struct CUctx_st contexts[DEVICES];

enum { MAX_DEPTH = 64 };
static __thread CUcontext stack[MAX_DEPTH];
static __thread int depth;

CUcontext current_context(void) { return depth ? stack[depth - 1] : NULL; }

bool is_context(CUcontext context) { return context >= contexts && context < contexts + DEVICES && context->retained; }

/* Handles are not ordinals here, so that whoever skips cuDeviceGet is found out. */
enum { FIRST_HANDLE = 100 };

static CUresult check_device(CUdevice device) {
  REQUIRE(device >= FIRST_HANDLE && device < FIRST_HANDLE + DEVICES, CUDA_ERROR_INVALID_DEVICE, "no such device");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  ENTER(NEEDS_INIT);
  return *count = DEVICES, CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  ENTER(NEEDS_INIT);
  if (ordinal < 0 || ordinal >= DEVICES) return CUDA_ERROR_INVALID_DEVICE;
  return *device = FIRST_HANDLE + ordinal, CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  ENTER(NEEDS_INIT);
  TRY(check_device(device));
  snprintf(name, (size_t)size, "Stand-in GPU %d", device - FIRST_HANDLE);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  ENTER(NEEDS_INIT);
  TRY(check_device(device));
  *context = &contexts[device - FIRST_HANDLE];
  (*context)->retained = true;
  counts.retains++;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  ENTER(NEEDS_INIT);
  REQUIRE(is_context(context), CUDA_ERROR_INVALID_CONTEXT, "that is no retained context");
  REQUIRE(depth < MAX_DEPTH, CUDA_ERROR_OUT_OF_MEMORY, "contexts are pushed and never popped");
  stack[depth++] = context;
  counts.pushed_contexts++;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  ENTER_REGARDLESS(NEEDS_INIT);
  REQUIRE(depth, CUDA_ERROR_INVALID_CONTEXT, "no context is current");
  if (context) *context = current_context();
  depth--, counts.pushed_contexts--;
  return outcome;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  ENTER(NEEDS_INIT);
  return *context = current_context(), CUDA_SUCCESS;
}
