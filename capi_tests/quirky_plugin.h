/* The CPU plugin's table with the traits of other plugins. */
#ifndef TENPORT_TESTS_QUIRKY_PLUGIN_H
#define TENPORT_TESTS_QUIRKY_PLUGIN_H

#include "spied_plugin.h"

enum {
  /* It uses the host memory of an upload for as long as the buffer lives, where the call allows that. */
  KEEPS_HOST_MEMORY = 1,
  /* It ends the process at a buffer's second ready event, and at a dtype that it lacks. */
  STRICT = 2,
  /* It has only the functions that every plugin needs. */
  LEAST = 4,
  /* Destroying a buffer waits for the callbacks that are running. */
  JOINS = 8,
};

static PJRT_Api quirky;
static struct {
  int traits;
  const char *platform;
  /* If set, what every buffer says of its layout. */
  const PJRT_Buffer_MemoryLayout *layout;
  int failing, callbacks_running, lent_uploads;
  intptr_t stream;
  pthread_mutex_t lock;
  /* Room for the longest chain of copies, whose buffers may all still await their disposal. */
  PJRT_Buffer *asked[4096];
} quirk = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Replaces one entry of the buffers whose ready event was asked for, and says whether it was there. */
static inline int quirk_replace(PJRT_Buffer *from, PJRT_Buffer *to) {
  size_t at = 0;
  pthread_mutex_lock(&quirk.lock);
  while (at < COUNT(quirk.asked) && quirk.asked[at] != from) at++;
  if (at < COUNT(quirk.asked)) quirk.asked[at] = to;
  pthread_mutex_unlock(&quirk.lock);
  return at < COUNT(quirk.asked);
}

static inline PJRT_Error *quirky_upload(PJRT_Client_BufferFromHostBuffer_Args *args) {
  if (quirk.traits & STRICT) CHECK(args->type == PJRT_Buffer_Type_F32 || args->type == PJRT_Buffer_Type_U8);
  if (args->host_buffer_semantics != PJRT_HostBufferSemantics_kImmutableOnlyDuringCall) {
    if (quirk.traits & KEEPS_HOST_MEMORY) args->host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableZeroCopy;
    if (args->type == PJRT_Buffer_Type_F32) count_call(&quirk.lent_uploads);
  }
  return real->PJRT_Client_BufferFromHostBuffer(args);
}

static inline PJRT_Error *quirky_ready_event(PJRT_Buffer_ReadyEvent_Args *args) {
  if (quirk.traits & STRICT) {
    CHECK(!quirk_replace(args->buffer, args->buffer));
    CHECK(quirk_replace(NULL, args->buffer));
  }
  return real->PJRT_Buffer_ReadyEvent(args);
}

static inline PJRT_Error *quirky_destroy(PJRT_Buffer_Destroy_Args *args) {
  if (quirk.traits & STRICT) quirk_replace(args->buffer, NULL);
  if (quirk.traits & JOINS) CHECK(reaches(&quirk.callbacks_running, 0));
  return real->PJRT_Buffer_Destroy(args);
}

static inline void quirky_callback(PJRT_Error *error, void *copy) {
  PJRT_Event_OnReady_Args args = *(PJRT_Event_OnReady_Args *)copy;
  free(copy);
  count_call(&quirk.callbacks_running);
  args.callback(!error && load(&quirk.failing) ? plugin_error() : error, args.user_arg);
  __atomic_sub_fetch(&quirk.callbacks_running, 1, __ATOMIC_SEQ_CST);
}

static inline PJRT_Error *quirky_on_ready(PJRT_Event_OnReady_Args *args) {
  void *copy = memcpy(malloc(sizeof *args), args, sizeof *args);
  return real->PJRT_Event_OnReady(
      &PJRT_ARGS(Event_OnReady, .event = args->event, .callback = quirky_callback, .user_arg = copy));
}

static inline PJRT_Error *quirky_platform(PJRT_Client_PlatformName_Args *args) {
  args->platform_name = quirk.platform;
  args->platform_name_size = strlen(quirk.platform);
  return NULL;
}

static inline PJRT_Error *quirky_layout(PJRT_Buffer_GetMemoryLayout_Args *args) {
  if (!quirk.layout) return real->PJRT_Buffer_GetMemoryLayout(args);
  args->layout = *quirk.layout;
  return NULL;
}

static inline PJRT_Error *quirky_view(PJRT_Client_CreateViewOfDeviceBuffer_Args *args) {
  quirk.stream = args->stream;
  args->stream = 0;
  return real->PJRT_Client_CreateViewOfDeviceBuffer(args);
}

/* A context that borrows the client of `lender`. The one before it must have been destroyed. */
static inline tenport_context_t *quirky_context(const tenport_context_t *lender, const char *platform, int traits,
                                                int *destroyed) {
  tenport_context_t *context;
  spy_on(lender);
  quirk.traits = traits;
  quirk.platform = platform;
  quirky = *real;
  quirky.PJRT_Client_PlatformName = quirky_platform;
  quirky.PJRT_Buffer_GetMemoryLayout = quirky_layout;
  quirky.PJRT_Client_CreateViewOfDeviceBuffer = quirky_view;
  if (traits & LEAST) quirky = (PJRT_Api){.struct_size = real->struct_size, .pjrt_api_version = real->pjrt_api_version};
  quirky.PJRT_Error_Destroy = real->PJRT_Error_Destroy;
  quirky.PJRT_Error_Message = real->PJRT_Error_Message;
  quirky.PJRT_Event_Destroy = real->PJRT_Event_Destroy;
  quirky.PJRT_Event_OnReady = quirky_on_ready;
  quirky.PJRT_Client_AddressableDevices = real->PJRT_Client_AddressableDevices;
  quirky.PJRT_Client_BufferFromHostBuffer = quirky_upload;
  quirky.PJRT_Buffer_Destroy = quirky_destroy;
  quirky.PJRT_Buffer_ToHostBuffer = real->PJRT_Buffer_ToHostBuffer;
  quirky.PJRT_Buffer_ReadyEvent = quirky_ready_event;
  OK(tenport_context_wrap_pjrt(&quirky, spy.client, destroyed, count_call, &context));
  if (traits & STRICT) OK(tenport_context_set_pjrt_dtypes(context, &TENPORT_FLOAT32, 1));
  return context;
}

#endif
