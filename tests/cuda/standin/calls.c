/* What every call goes through: the checks of the process and the thread, and injected failures. */
#include "driver.h"

#include <dlfcn.h>

standin_counts_t counts;
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int standin_crashed, standin_is_capturing;

static bool is_initialised, is_forked, crash_is_known;
static __thread const char *this_call;
static __thread CUstreamCaptureMode capture_mode;

static struct {
  bool is_armed;
  char name[64];
  int skipped;
  CUresult error;
  const char *struck;
} fault;

static void before_fork(void) { pthread_mutex_lock(&lock); }
static void in_parent(void) { pthread_mutex_unlock(&lock); }
static void in_child(void) { is_forked = is_initialised, pthread_mutex_unlock(&lock); }
__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(before_fork, in_parent, in_child); }

void report_misuse(const char *rule) {
  counts.misuses++;
  fprintf(stderr, "stand-in driver: %s: %s\n", this_call, rule);
}

CUresult admit(const char *call, needs_t needs) {
  this_call = call;
  counts.calls++;
  REQUIRE(!is_forked, CUDA_ERROR_NOT_INITIALIZED, "the driver was initialised before a fork");
  REQUIRE(needs < NEEDS_INIT || is_initialised, CUDA_ERROR_NOT_INITIALIZED, "cuInit comes first");
  REQUIRE(needs < NEEDS_CONTEXT || current_context(), CUDA_ERROR_INVALID_CONTEXT, "no context is current");
  bool is_unsafe = strstr("cuMemAlloc_v2 cuMemFree_v2 cuMemHostRegister_v2 cuMemHostUnregister cuEventSynchronize", call);
  REQUIRE(!is_unsafe || !standin_is_capturing || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED,
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the call spoils a graph that is being captured");
  return CUDA_SUCCESS;
}

static bool has_crashed(void) { return __atomic_load_n(&standin_crashed, __ATOMIC_SEQ_CST); }

bool notice_crash(void) { return crash_is_known = has_crashed(); }

CUresult injected(const char *call, needs_t needs) {
  if (fault.is_armed && (!*fault.name || strcmp(fault.name, call) == 0) && fault.skipped-- == 0) {
    fault.is_armed = false, fault.struck = call;
    if (fault.error) return fault.error;
    __atomic_store_n(&standin_crashed, 1, __ATOMIC_SEQ_CST);
  }
  crash_is_known &= has_crashed();
  return crash_is_known && needs == NEEDS_CONTEXT ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

void standin_fail(const char *name, int skipped, CUresult error) {
  LOCK();
  snprintf(fault.name, sizeof fault.name, "%s", name ? name : "");
  fault.is_armed = true, fault.skipped = skipped, fault.error = error, fault.struck = NULL;
}

const char *standin_recover(void) {
  LOCK();
  __atomic_store_n(&standin_crashed, 0, __ATOMIC_SEQ_CST);
  fault.is_armed = crash_is_known = false;
  return fault.struck;
}

void standin_count(standin_counts_t *out) {
  LOCK();
  *out = counts;
}

CUresult cuInit(unsigned flags) {
  ENTER(NEEDS_NOTHING);
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
  if (visible && !*visible) return CUDA_ERROR_NO_DEVICE;
  is_initialised = true;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  CUstreamCaptureMode previous = capture_mode;
  return capture_mode = *mode, *mode = previous, CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code) if (error == code) return *name = #code, CUDA_SUCCESS
  NAME(CUDA_SUCCESS);
  NAME(CUDA_ERROR_INVALID_VALUE);
  NAME(CUDA_ERROR_OUT_OF_MEMORY);
  NAME(CUDA_ERROR_NOT_INITIALIZED);
  NAME(CUDA_ERROR_NO_DEVICE);
  NAME(CUDA_ERROR_INVALID_DEVICE);
  NAME(CUDA_ERROR_INVALID_CONTEXT);
  NAME(CUDA_ERROR_INVALID_HANDLE);
  NAME(CUDA_ERROR_NOT_READY);
  NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
  NAME(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  NAME(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  NAME(CUDA_ERROR_NOT_SUPPORTED);
  NAME(CUDA_ERROR_TIMEOUT);
  NAME(CUDA_ERROR_UNKNOWN);
  return *name = NULL, CUDA_ERROR_INVALID_VALUE;
}

/* How cuda-bindings finds the calls. The stand-in has only the version of each that cuda.h names. */
CUresult cuGetProcAddress(const char *name, void **out, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *result) {
  char versioned[128];
  void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  (void)version, (void)flags;
  snprintf(versioned, sizeof versioned, "%s_v2", name);
  *out = dlsym(self, versioned);
  if (!*out) *out = dlsym(self, name);
  if (result) *result = *out ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  dlclose(self);
  return CUDA_SUCCESS;
}
