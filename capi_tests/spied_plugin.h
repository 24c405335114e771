/* The CPU plugin's table with counters, the header's rules for copies, and failures on request. */
#ifndef TENPORT_TESTS_SPIED_PLUGIN_H
#define TENPORT_TESTS_SPIED_PLUGIN_H

#include <pjrt_c_api.h>

#include "device.h"

#define PJRT_ARGS(name, ...) ((PJRT_##name##_Args){.struct_size = PJRT_##name##_Args_STRUCT_SIZE, __VA_ARGS__})

static const PJRT_Api *real;
static PJRT_Api spied;
static struct {
  int buffers, pins, direct_copies, calls;
  /* One upload or download in this many fails. 0 means none. */
  int fail_one_in;
  PJRT_Client *client;
} spy;

/* Only the plugin can make its errors. */
static inline PJRT_Error *plugin_error(void) {
  return real->PJRT_Client_LookupDevice(&PJRT_ARGS(Client_LookupDevice, .client = spy.client, .id = 4242));
}

static inline PJRT_Error *spy_failure(void) {
  if (!spy.fail_one_in || __atomic_add_fetch(&spy.calls, 1, __ATOMIC_SEQ_CST) % spy.fail_one_in) return NULL;
  return plugin_error();
}

static inline PJRT_Error *spy_count(PJRT_Error *error, int *counter, int change) {
  if (!error) __atomic_add_fetch(counter, change, __ATOMIC_SEQ_CST);
  return error;
}

static inline PJRT_Error *spy_upload(PJRT_Client_BufferFromHostBuffer_Args *args) {
  PJRT_Error *error = spy_failure();
  return error ? error : spy_count(real->PJRT_Client_BufferFromHostBuffer(args), &spy.buffers, 1);
}

static inline PJRT_Error *spy_download(PJRT_Buffer_ToHostBuffer_Args *args) {
  PJRT_Error *error = spy_failure();
  return error ? error : real->PJRT_Buffer_ToHostBuffer(args);
}

static inline PJRT_Error *spy_copy(PJRT_Buffer_CopyToDevice_Args *args) {
  PJRT_Buffer_Device_Args source = PJRT_ARGS(Buffer_Device, .buffer = args->buffer);
  CHECK(!real->PJRT_Buffer_Device(&source) && source.device != args->dst_device);
  count_call(&spy.direct_copies);
  return spy_count(real->PJRT_Buffer_CopyToDevice(args), &spy.buffers, 1);
}

static inline PJRT_Error *spy_view(PJRT_Client_CreateViewOfDeviceBuffer_Args *args) {
  PJRT_Error *error = spy_failure();
  return error ? error : spy_count(real->PJRT_Client_CreateViewOfDeviceBuffer(args), &spy.buffers, 1);
}

static inline PJRT_Error *spy_destroy(PJRT_Buffer_Destroy_Args *args) {
  return spy_count(real->PJRT_Buffer_Destroy(args), &spy.buffers, -1);
}

static inline PJRT_Error *spy_pin(PJRT_Buffer_IncreaseExternalReferenceCount_Args *args) {
  return spy_count(real->PJRT_Buffer_IncreaseExternalReferenceCount(args), &spy.pins, 1);
}

static inline PJRT_Error *spy_unpin(PJRT_Buffer_DecreaseExternalReferenceCount_Args *args) {
  return spy_count(real->PJRT_Buffer_DecreaseExternalReferenceCount(args), &spy.pins, -1);
}

static inline void spy_on(const tenport_context_t *lender) {
  real = (const PJRT_Api *)tenport_context_pjrt_api(lender);
  spy.client = (PJRT_Client *)tenport_context_pjrt_client(lender);
}

/* A context that borrows the client of `lender` through the spied table. */
static inline tenport_context_t *spied_context(const tenport_context_t *lender, int *destroyed) {
  tenport_context_t *context;
  spy_on(lender);
  spied = *real;
  spied.PJRT_Client_BufferFromHostBuffer = spy_upload;
  spied.PJRT_Buffer_ToHostBuffer = spy_download;
  spied.PJRT_Buffer_CopyToDevice = spy_copy;
  spied.PJRT_Client_CreateViewOfDeviceBuffer = spy_view;
  spied.PJRT_Buffer_Destroy = spy_destroy;
  spied.PJRT_Buffer_IncreaseExternalReferenceCount = spy_pin;
  spied.PJRT_Buffer_DecreaseExternalReferenceCount = spy_unpin;
  OK(tenport_context_wrap_pjrt(&spied, spy.client, destroyed, count_call, &context));
  return context;
}

#endif
