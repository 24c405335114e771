/* What tests can ask of the stand-in CUDA driver, beside the calls of cuda.h.
 *
 * The stand-in takes every liberty that the driver's documentation allows. Its device memory faults when the host
 * touches it, and queued work runs only once the host waits for something that depends on it. */
#ifndef TENPORT_TESTS_STANDIN_H
#define TENPORT_TESTS_STANDIN_H

#include <cuda.h>

/* Weak in a test, so that the same program also starts on a real driver, where these are NULL. */
#ifndef STANDIN_API
#define STANDIN_API __attribute__((weak))
#endif

typedef struct {
  /* What exists now. Contexts count pushes that were not popped, and waiters are threads behind a closed gate. */
  int64_t allocations, streams, events, registered_bytes, pushed_contexts, queued_copies, waiters;
  /* Totals. A misuse is a call that broke one of the driver's rules; each is also printed. */
  int64_t calls, misuses, retains, copies, bytes_to_host, bytes_to_device, bytes_on_device, pageable_bytes;
  /* The host's waits, and those that left a copy to or from the host in the queue, to run beside the host's work. */
  int64_t waits, overlapped_waits;
} standin_counts_t;

STANDIN_API void standin_count(standin_counts_t *out);

/* The queued copies that read or write the allocation which holds this address. */
STANDIN_API int standin_queued_copies(CUdeviceptr address);

/* Nothing that is queued on the stream from now on can run until the gates are opened. */
STANDIN_API CUresult standin_close_gate(CUstream stream);
STANDIN_API void standin_open_gates(void);

/* Lets `skipped` calls of this name, or of any name if it is NULL, pass. The next one returns `error`, or crashes the
 * devices if `error` is CUDA_SUCCESS. A wait or a release that fails in this way has still done its job. */
STANDIN_API void standin_fail(const char *name, int skipped, CUresult error);

/* Ends any failure or crash. Gives the name of the call that `standin_fail` struck, or NULL. */
STANDIN_API const char *standin_recover(void);

/* While this is nonzero, the devices have crashed, as after a kernel's bad access. The next wait drops all queued
 * work and returns CUDA_ERROR_ILLEGAL_ADDRESS, and so does every later call that needs a context. */
STANDIN_API extern int standin_crashed;

/* While this is nonzero, some thread is capturing a graph in the global mode. */
STANDIN_API extern int standin_is_capturing;

#endif
