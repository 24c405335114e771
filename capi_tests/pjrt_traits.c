/* Layouts, streams, dtypes and events of plugins that differ from XLA's CPU plugin. */
#define _POSIX_C_SOURCE 200809L
#include <tenport_dlpack.h>

#include "quirky_plugin.h"

static const int64_t SHAPE[] = {2, 3, 4};
static tenport_context_t *lender;
static int destroyed;

static void release_context(tenport_context_t *context) {
  tenport_context_release(context);
  CHECK(reaches(&destroyed, 1));
  destroyed = 0;
}

static tenport_status_t wrap(const tenport_context_t *context, const tenport_desc_t *desc, const tenport_tensor_t *owner,
                             tenport_tensor_t **out) {
  void *buffer;
  OK(tenport_tensor_wait_buffer(owner, PATIENCE_NS, &buffer));
  return tenport_context_wrap_buffer(context, desc, TENPORT_DTYPE_DEFAULT, buffer, NULL, NULL, NULL, out);
}

static PJRT_Buffer_MemoryLayout ordered(const int64_t *minor_to_major) {
  return (PJRT_Buffer_MemoryLayout){.tiled = {.minor_to_major = minor_to_major, .minor_to_major_size = 3}};
}

static PJRT_Buffer_MemoryLayout strided(const int64_t *byte_strides) {
  return (PJRT_Buffer_MemoryLayout){.strides = {.byte_strides = byte_strides, .num_byte_strides = 3},
                                    .type = PJRT_Buffer_MemoryLayout_Type_Strides};
}

/* The CPU plugin downloads bytes as they lie, so any buffer can stand for one in the order {1, 0, 2}. */
static void a_permuted_buffer_is_described_as_it_lies(tenport_dtype_t dtype, PJRT_Buffer_MemoryLayout layout) {
  tenport_context_t *context = quirky_context(lender, "cpu", 0, &destroyed);
  int8_t lying[24], values[24];
  for (int i = 0; i < 24; i++) lying[i % 4 * 6 + i / 12 * 3 + i / 4 % 3] = values[i] = (int8_t)(i % 13 - 6);
  tenport_tensor_t *bytes = tensor_of(TENPORT_INT8, 3, SHAPE, lying), *tensor, *again, *half, *copy;
  tenport_tensor_t *owner = moved_to(lender, 0, converted(bytes, dtype, 0), NULL);
  quirk.layout = &layout;
  OK(wrap(context, NULL, owner, &tensor));
  CHECK(memcmp(tenport_tensor_strides(tensor), (int64_t[]){3, 1, 6}, 24) == 0);
  CHECK(reads_as(tensor, TENPORT_INT8, values, 24));
  OK(tenport_tensor_slice(tensor, 0, 1, 1, 1, &half));
  CHECK(reads_as(half, TENPORT_INT8, values + 12, 12));

  DLManagedTensorVersioned *exported;
  OK(tenport_dlpack_export(tensor, dtype.bits < 8 ? TENPORT_COPY_IF_NEEDED : TENPORT_COPY_NEVER, &exported));
  OK(tenport_dlpack_import(exported, NULL, &again));
  CHECK(reads_as(again, TENPORT_INT8, values, 24));
  tenport_tensor_release(again);

  /* Its own description fits it, and so does one that gives no strides. */
  tenport_desc_t descs[] = {desc_of(dtype, 3, SHAPE), TENPORT_INIT(tenport_desc_t)};
  OK(tenport_tensor_describe(tensor, &descs[1]));
  for (size_t i = 0; i < COUNT(descs); i++) {
    OK(wrap(context, &descs[i], owner, &again));
    CHECK(reads_as(again, TENPORT_INT8, values, 24));
    tenport_tensor_release(again);
  }
  descs[1].strides[0] = 1, descs[1].strides[1] = 2;
  FAILS(wrap(context, &descs[1], owner, &again), TENPORT_INVALID_ARGUMENT, "has strides [3, 1, 6]");

  quirk.layout = NULL;
  OK(tenport_context_copy(context, tensor, 1, NULL, &copy));
  CHECK(tenport_tensor_is_contiguous(copy) && reads_as(copy, TENPORT_INT8, values, 24));
  tenport_tensor_t *all[] = {copy, half, tensor, owner, bytes};
  for (size_t i = 0; i < COUNT(all); i++) tenport_tensor_release(all[i]);
  release_context(context);
}

static PJRT_Error *second_is_dynamic(PJRT_Buffer_DynamicDimensionIndices_Args *args) {
  static const size_t second = 1;
  args->dynamic_dim_indices = &second;
  args->num_dynamic_dims = 1;
  return NULL;
}

static void a_layout_that_no_description_has_is_refused(void) {
  tenport_context_t *context = quirky_context(lender, "cpu", 0, &destroyed);
  tenport_tensor_t *owner = moved_to(lender, 0, counting_tensor(3, SHAPE), NULL), *tensor;
  PJRT_Buffer_MemoryLayout tiled = ordered((int64_t[]){2, 1, 0});
  tiled.tiled.tile_dims = (int64_t[]){8, 128}, tiled.tiled.tile_dim_sizes = (size_t[]){2}, tiled.tiled.num_tiles = 1;
  const PJRT_Buffer_MemoryLayout layouts[] = {tiled, ordered((int64_t[]){2, 2, 0}), strided((int64_t[]){96, 32, 4}),
                                              strided((int64_t[]){48, 16, 5})};
  const char *reasons[] = {"even if it reports {2,1,0:T(8,128)}", "[2, 2, 0]", "[96, 32, 4]", "[48, 16, 5]"};
  for (size_t i = 0; i < COUNT(layouts); i++) {
    quirk.layout = &layouts[i];
    FAILS(wrap(context, NULL, owner, &tensor), TENPORT_UNSUPPORTED, reasons[i]);
  }
  release_context(context);

  /* Only downloads see a TPU's memory, and they undo its tiles. */
  context = quirky_context(lender, "tpu", 0, &destroyed);
  quirk.layout = &tiled;
  OK(wrap(context, NULL, owner, &tensor));
  CHECK(counts_up(tensor) && !tenport_tensor_data(tensor));
  tenport_tensor_release(tensor);
  quirk.layout = NULL;
  quirky.PJRT_Buffer_DynamicDimensionIndices = second_is_dynamic;
  FAILS(wrap(context, NULL, owner, &tensor), TENPORT_UNSUPPORTED, "[1] are dynamic");
  tenport_tensor_release(owner);
  release_context(context);
}

static void a_view_is_made_on_the_current_stream(void) {
  tenport_context_t *context = quirky_context(lender, "cuda", 0, &destroyed);
  tenport_tensor_t *memory = counting_tensor(3, SHAPE), *imported, *view, *view_of_view;
  const tenport_device_t device = {kDLCUDA, 1};
  DLTensor plain;
  OK(tenport_dlpack_fill(memory, &plain, NULL));
  plain.device = (DLDevice){kDLCUDA, 1};
  OK(tenport_dlpack_borrow(&plain, 0, NULL, NULL, &imported));
  tenport_env_set_stream(device, (void *)0x1234);
  OK(tenport_context_pjrt_view(context, imported, &view));
  CHECK(quirk.stream == 0x1234 && counts_up(view));
  OK(tenport_context_pjrt_view(context, view, &view_of_view));
  CHECK(quirk.stream == 0 && counts_up(view_of_view));
  tenport_env_set_stream(device, NULL);
  tenport_tensor_t *all[] = {view_of_view, view, imported, memory};
  for (size_t i = 0; i < COUNT(all); i++) tenport_tensor_release(all[i]);
  release_context(context);
}

static void a_ready_event_is_asked_for_once(void) {
  tenport_context_t *context = quirky_context(lender, "tt", STRICT, &destroyed);
  tenport_tensor_t *owner = moved_to(context, 0, counting_tensor(3, SHAPE), NULL), *first, *second;
  OK(wrap(context, NULL, owner, &first));
  OK(wrap(context, NULL, first, &second));
  CHECK(counts_up(first) && counts_up(second));
  tenport_tensor_release(second), tenport_tensor_release(first), tenport_tensor_release(owner);

  /* A runtime that has taken the event hands over its own. */
  PJRT_Client_AddressableDevices_Args listed = PJRT_ARGS(Client_AddressableDevices, .client = spy.client);
  CHECK(!real->PJRT_Client_AddressableDevices(&listed));
  PJRT_Client_BufferFromHostBuffer_Args made =
      PJRT_ARGS(Client_BufferFromHostBuffer, .client = spy.client, .data = &(float){0}, .type = PJRT_Buffer_Type_F32,
                .device = listed.addressable_devices[0]);
  CHECK(!real->PJRT_Client_BufferFromHostBuffer(&made) && quirk_replace(NULL, made.buffer));
  tenport_event_t *ready = new_event();
  OK(tenport_context_wrap_buffer(context, NULL, TENPORT_DTYPE_DEFAULT, made.buffer, ready, NULL, NULL, &first));
  complete_and_release(ready, TENPORT_OK, NULL);
  CHECK(counts_up(first));
  tenport_tensor_release(first);
  CHECK(!real->PJRT_Event_Destroy(&PJRT_ARGS(Event_Destroy, .event = made.done_with_host_buffer)));
  CHECK(!quirky_destroy(&PJRT_ARGS(Buffer_Destroy, .buffer = made.buffer)));
  release_context(context);
}

static void dtypes_that_the_plugin_lacks_travel_as_bytes(void) {
  tenport_context_t *context = quirky_context(lender, "cpu", STRICT, &destroyed), *host = host_context(1, 0);
  const int16_t values[24] = {1, -2, 3};
  tenport_tensor_t *typed = moved_to(lender, 0, tensor_of(TENPORT_INT16, 3, SHAPE, values), NULL), *copy, *tensor;
  FAILS(wrap(context, NULL, typed, &tensor), TENPORT_UNSUPPORTED, "int16, which is not among");
  OK(tenport_context_copy(context, typed, 1, NULL, &copy));
  OK(wrap(context, NULL, copy, &tensor));
  CHECK(reads_as(copy, TENPORT_INT16, values, 48) && reads_as(tensor, TENPORT_UINT8, values, 48));

  FAILS(tenport_context_set_pjrt_dtypes(lender, &TENPORT_INT16, 1), TENPORT_INVALID_ARGUMENT, "before its first");
  FAILS(tenport_context_set_pjrt_dtypes(context, &TENPORT_BFLOAT8_B, 1), TENPORT_INVALID_ARGUMENT, "bfloat8_b");
  FAILS(tenport_context_set_pjrt_dtypes(host, &TENPORT_INT16, 1), TENPORT_UNSUPPORTED, "PJRT");
  tenport_tensor_release(tensor), tenport_tensor_release(copy), tenport_tensor_release(typed);
  tenport_context_release(host);
  release_context(context);
}

static void only_a_plugin_that_lets_go_is_lent_host_memory(void) {
  for (int keeps = 0; keeps < 2; keeps++) {
    tenport_context_t *context = quirky_context(lender, "cpu", keeps ? KEEPS_HOST_MEMORY : 0, &destroyed);
    quirk.lent_uploads = 0;
    for (int upload = 0; upload < 3; upload++) {
      tenport_tensor_t *tensor = moved_to(context, 0, counting_tensor(1, (int64_t[]){1 << 15}), NULL);
      OK(await_tensor(tensor));
      tenport_tensor_release(tensor);
    }
    CHECK(keeps ? load(&quirk.lent_uploads) == 0 : load(&quirk.lent_uploads) > 0);
    release_context(context);
  }
}

static void a_plugin_that_cannot_lend_is_exported_by_copy(void) {
  tenport_context_t *context = quirky_context(lender, "cpu", 0, &destroyed);
  tenport_tensor_t *tensor = moved_to(context, 0, counting_tensor(3, SHAPE), NULL);
  DLManagedTensorVersioned *exported;
  quirky.PJRT_Buffer_IncreaseExternalReferenceCount = NULL;
  FAILS(tenport_dlpack_export(tensor, TENPORT_COPY_NEVER, &exported), TENPORT_COPY_REQUIRED, "does not lend");
  OK(tenport_dlpack_export(tensor, TENPORT_COPY_IF_NEEDED, &exported));
  CHECK(exported->flags == DLPACK_FLAG_BITMASK_IS_COPIED && ((float *)exported->dl_tensor.data)[23] == 23);
  exported->deleter(exported);
  tenport_tensor_release(tensor);
  release_context(context);
}

int main(void) {
  lender = cpu_plugin_context();
  a_permuted_buffer_is_described_as_it_lies(TENPORT_FLOAT32, ordered((int64_t[]){1, 0, 2}));
  a_permuted_buffer_is_described_as_it_lies(TENPORT_INT8, strided((int64_t[]){3, 1, 6}));
  a_permuted_buffer_is_described_as_it_lies(TENPORT_DTYPE(TENPORT_CODE_INT, 4, 1), ordered((int64_t[]){1, 0, 2}));
  a_layout_that_no_description_has_is_refused();
  a_view_is_made_on_the_current_stream();
  a_ready_event_is_asked_for_once();
  dtypes_that_the_plugin_lacks_travel_as_bytes();
  only_a_plugin_that_lets_go_is_lent_host_memory();
  a_plugin_that_cannot_lend_is_exported_by_copy();
  tenport_context_release(lender);
  return 0;
}
