/* DLPack and layouts: inputs that broke other tensor libraries. Built against the official header. */
#include <dlpack/dlpack.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <tenport_dlpack.h>

#include "check.h"

static const DLDataType F32 = {kDLFloat, 32, 1};
static float counting[64];
static int deleted;

static void count_delete(DLManagedTensorVersioned *managed) { (void)managed, deleted++; }
static void count_legacy_delete(DLManagedTensor *managed) { (void)managed, deleted++; }

static DLManagedTensorVersioned managed_of(void *data, DLDataType dtype, int32_t ndim, int64_t *shape, int64_t *strides) {
  return (DLManagedTensorVersioned){{1, 4}, NULL, count_delete, 0, {data, {kDLCPU, 0}, ndim, dtype, shape, strides, 0}};
}

static tenport_tensor_t *imported(DLManagedTensorVersioned *managed) {
  tenport_tensor_t *tensor;
  OK(tenport_dlpack_import(managed, NULL, &tensor));
  return tensor;
}

static DLManagedTensorVersioned *exported(const tenport_tensor_t *tensor) {
  DLManagedTensorVersioned *managed;
  OK(tenport_dlpack_export(tensor, TENPORT_COPY_IF_NEEDED, &managed));
  return managed;
}

static void null_strides_are_row_major_and_exports_outlive_handles(void) {
  DLManagedTensorVersioned in = managed_of(counting, F32, 2, (int64_t[]){2, 3}, NULL);
  tenport_tensor_t *tensor = (deleted = 0, imported(&in));
  CHECK(tenport_tensor_is_contiguous(tensor) && reads_as(tensor, TENPORT_INT8, (int8_t[]){0, 1, 2, 3, 4, 5}, 6));
  DLManagedTensorVersioned *out = exported(tensor);
  tenport_tensor_release(tensor);
  CHECK(deleted == 0 && out->dl_tensor.data == counting && out->flags == 0 && out->version.major == 1);
  CHECK(out->dl_tensor.strides[0] == 3 && out->dl_tensor.strides[1] == 1 && out->dl_tensor.shape[1] == 3);
  out->deleter(out);
  CHECK(deleted == 1);
}

static void negative_strides_need_no_copy(void) {
  double values[12] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  DLManagedTensorVersioned in = managed_of(values + 3, (DLDataType){kDLFloat, 64, 1}, 2, (int64_t[]){3, 4}, (int64_t[]){4, -1});
  tenport_tensor_t *tensor = imported(&in), *bytes;
  CHECK(tenport_tensor_data(tensor) == values + 3 && tenport_tensor_layout(tensor) == TENPORT_LAYOUT_STRIDED);
  CHECK(reads_as(tensor, TENPORT_INT8, (int8_t[]){3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8}, 12));
  OK(tenport_tensor_view_bytes(tensor, &bytes));
  CHECK(tenport_tensor_data(bytes) == values && tenport_tensor_element_count(bytes) == 96);
  CHECK(!tenport_tensor_minor_to_major(tensor, (int32_t[2]){0}));
  tenport_tensor_release(tensor), tenport_tensor_release(bytes);
}

static void column_major_strides_give_a_dimension_order(void) {
  DLManagedTensorVersioned in = managed_of(counting, F32, 2, (int64_t[]){2, 2}, (int64_t[]){1, 2});
  tenport_tensor_t *tensor = imported(&in), *view;
  int32_t order[2];
  CHECK(reads_as(tensor, TENPORT_INT8, (int8_t[]){0, 2, 1, 3}, 4) && !tenport_tensor_is_contiguous(tensor));
  CHECK(tenport_tensor_dim_order(tensor, order) && order[0] == 1 && order[1] == 0);
  CHECK(tenport_tensor_minor_to_major(tensor, order) && order[0] == 0 && order[1] == 1);
  FAILS(tenport_tensor_reshape(tensor, (int64_t[]){-1}, 1, &view), TENPORT_COPY_REQUIRED, "strides [1, 2]");
  FAILS(tenport_tensor_permute(tensor, (int32_t[]){1, 1}, 2, &view), TENPORT_INVALID_ARGUMENT, "[1, 1]");
  OK(tenport_tensor_permute(tensor, (int32_t[]){1, 0}, 2, &view));
  CHECK(tenport_tensor_is_contiguous(view) && tenport_tensor_data(view) == counting);
  tenport_tensor_release(tensor), tenport_tensor_release(view);
}

static void size_one_and_empty_dimensions_ignore_their_strides(void) {
  DLManagedTensorVersioned cases[] = {
      managed_of(counting, F32, 5, (int64_t[]){1, 3, 1, 4, 1}, (int64_t[]){0, 4, 0, 1, 0}),
      managed_of(counting, (DLDataType){kDLUInt, 8, 1}, 2, (int64_t[]){1, 77}, (int64_t[]){1, 1}),
      managed_of(counting, F32, 4, (int64_t[]){1, 8, 0, 128}, (int64_t[]){INT64_MIN, INT64_MAX, -7, 0}),
      managed_of(NULL, F32, 2, (int64_t[]){0, 3}, NULL),
      managed_of(counting, F32, 0, NULL, NULL),
  };
  const size_t sizes[] = {48, 77, 0, 0, 4};
  for (size_t i = 0; i < COUNT(cases); i++) {
    tenport_tensor_t *tensor = imported(&cases[i]);
    tenport_tensor_t *tiled = converted(tensor, TENPORT_DTYPE_DEFAULT, TENPORT_LAYOUT_TILE);
    CHECK(tenport_tensor_is_contiguous(tensor) && tenport_tensor_byte_size(tensor) == sizes[i]);
    CHECK(reads_as(tensor, tenport_tensor_dtype(tensor), counting, sizes[i]));
    CHECK(reads_as(tiled, tenport_tensor_dtype(tensor), counting, sizes[i]));
    tenport_tensor_release(tensor), tenport_tensor_release(tiled);
  }
}

static void byte_offsets_fold_into_addresses_but_not_handles(void) {
  for (int type = kDLCPU; type <= kDLAscend; type++) {
    DLManagedTensorVersioned in = managed_of(counting, F32, 1, (int64_t[]){2}, NULL);
    in.dl_tensor.byte_offset = 32, in.dl_tensor.device = (DLDevice){(DLDeviceType)type, 3};
    tenport_tensor_t *tensor = imported(&in);
    DLManagedTensorVersioned *out = exported(tensor);
    const DLTensor *plain = &out->dl_tensor;
    CHECK((int)plain->device.device_type == type && plain->device.device_id == 3);
    CHECK((char *)plain->data + plain->byte_offset == (char *)counting + 32);
    if (type == kDLCPU || type == kDLCUDA) CHECK(plain->byte_offset == 0);
    if (type == kDLOpenCL || type == kDLVulkan || type == kDLMetal) CHECK(plain->data == counting);
    if (type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost || type == kDLTPUHost) {
      CHECK(reads_as(tensor, TENPORT_INT8, (int8_t[]){8, 9}, 2));
    } else {
      FAILS(tenport_tensor_read(tensor, TENPORT_INT8, (int8_t[2]){0}, 2), TENPORT_UNSUPPORTED,
            type == kDLCUDA || type == kDLCUDAManaged ? "cannot use" : "host");
    }
    out->deleter(out), tenport_tensor_release(tensor);
  }
}

static void without_a_gpu_a_cuda_pointer_only_passes_through(void) {
  DLManagedTensorVersioned in = managed_of((void *)0x1000, F32, 3, (int64_t[]){4, 2, 3}, NULL), *out;
  in.dl_tensor.device.device_type = kDLCUDA;
  tenport_tensor_t *tensor = imported(&in), *view, *result, *host = counting_tensor(3, (int64_t[]){4, 2, 3});
  CHECK(tenport_tensor_device(tensor).device_type == kDLCUDA && tenport_tensor_byte_size(tensor) == 96);
  OK(tenport_tensor_slice(tensor, 0, 3, 2, -2, &view));
  out = exported(view);
  CHECK(out->dl_tensor.data == (void *)(0x1000 + 72) && out->dl_tensor.strides[0] == -12);
  out->deleter(out);
  FAILS(tenport_tensor_convert(tensor, NULL, &result), TENPORT_UNSUPPORTED, "cuda:0");
  FAILS(tenport_conv_prepare_weights(tensor, 1, NULL, &result), TENPORT_UNSUPPORTED, "cuda:0");
  FAILS(tenport_tensor_copy_to(host, NULL, tensor), TENPORT_UNSUPPORTED, "cuda:0");
  FAILS(tenport_dlpack_export(tensor, TENPORT_COPY_ALWAYS, &out), TENPORT_UNSUPPORTED, "cuda:0");
  tenport_tensor_release(tensor), tenport_tensor_release(view), tenport_tensor_release(host);
}

static void import_options_copy_or_refuse(void) {
  char *bytes = malloc(1 + sizeof counting);
  memcpy(bytes + 1, counting, sizeof counting);
  DLManagedTensorVersioned odd = managed_of(bytes + 1, F32, 1, (int64_t[]){64}, NULL);
  DLManagedTensorVersioned gapped = managed_of(counting, F32, 1, (int64_t[]){3}, (int64_t[]){2});
  tenport_import_options_t options = TENPORT_INIT(tenport_import_options_t);
  tenport_tensor_t *tensor = imported(&odd), *narrow = converted(tensor, TENPORT_BFLOAT16, TENPORT_LAYOUT_DEFAULT);
  CHECK(tenport_tensor_data(tensor) == bytes + 1 && reads_as(narrow, TENPORT_FLOAT32, counting, sizeof counting));
  tenport_tensor_release(tensor), tenport_tensor_release(narrow);

  deleted = 0, options.alignment = 256, options.require_contiguous = 1, options.copy = TENPORT_COPY_NEVER;
  FAILS(tenport_dlpack_import(&odd, &options, &tensor), TENPORT_COPY_REQUIRED, "alignment");
  FAILS(tenport_dlpack_import(&gapped, &options, &tensor), TENPORT_COPY_REQUIRED, "not contiguous");
  options.copy = 7;
  FAILS(tenport_dlpack_import(&odd, &options, &tensor), TENPORT_INVALID_ARGUMENT, "copy is 7");
  CHECK(deleted == 0);
  options.copy = TENPORT_COPY_IF_NEEDED;
  OK(tenport_dlpack_import(&gapped, &options, &tensor));
  CHECK(deleted == 1 && (uintptr_t)tenport_tensor_data(tensor) % 256 == 0);
  CHECK(memcmp(tenport_tensor_data(tensor), (float[]){0, 2, 4}, 12) == 0);
  tenport_tensor_release(tensor);
  CHECK(deleted == 1);
  free(bytes);
}

static void bad_fields_are_named_and_stay_the_callers(void) {
  const DLManagedTensorVersioned good = managed_of(counting, F32, 2, (int64_t[]){3, 3}, NULL);
  DLManagedTensorVersioned in;
  tenport_tensor_t *tensor;
  deleted = 0;
#define REFUSED(change, text) (in = good, in.dl_tensor.change, FAILS(tenport_dlpack_import(&in, NULL, &tensor), TENPORT_INVALID_ARGUMENT, text))
  REFUSED(ndim = -1, "ndim is -1");
  REFUSED(ndim = 65, "ndim is 65");
  REFUSED(shape = NULL, "shape is NULL");
  REFUSED(data = NULL, "data is NULL");
  REFUSED(shape = ((int64_t[]){2, -1}), "shape[1] is -1");
  REFUSED(shape = ((int64_t[]){INT64_MAX / 2, 3}), "shape");
  REFUSED(strides = ((int64_t[]){INT64_MAX / 2, 1}), "strides");
  REFUSED(strides = ((int64_t[]){INT64_MIN, 1}), "strides");
  REFUSED(byte_offset = UINT64_MAX, "byte_offset");
  REFUSED(dtype = ((DLDataType){kDLFloat4_e2m1fn, 8, 1}), "dtype.bits is 8");
  REFUSED(dtype.lanes = 0, "dtype.lanes");
  REFUSED(device.device_type = (DLDeviceType)0, "device type");
  CHECK(deleted == 0 && tensor == NULL);
}

static void another_major_version_is_read_no_further_than_its_flags(void) {
  DLManagedTensorVersioned in = managed_of(counting, F32, 0, NULL, NULL);
  tenport_tensor_t *tensor;
  void *head = malloc(offsetof(DLManagedTensorVersioned, dl_tensor));
  in.version = (DLPackVersion){2, 0};
  memcpy(head, &in, offsetof(DLManagedTensorVersioned, dl_tensor));
  FAILS(tenport_dlpack_import(head, NULL, &tensor), TENPORT_UNSUPPORTED, "version.major is 2");
  free(head);
  in.version = (DLPackVersion){1, 99};
  tensor = imported(&in);
  CHECK(tenport_tensor_element_count(tensor) == 1);
  tenport_tensor_release(tensor);
}

static void read_only_survives_views_and_exports(void) {
  DLManagedTensorVersioned in = managed_of(counting, F32, 1, (int64_t[]){4}, NULL);
  in.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  tenport_tensor_t *tensor = imported(&in), *view, *source = counting_tensor(2, (int64_t[]){2, 2}), *repeated;
  OK(tenport_tensor_reshape(tensor, (int64_t[]){2, -1}, 2, &view));
  DLManagedTensorVersioned *out = exported(view);
  DLManagedTensor *legacy;
  DLTensor plain;
  uint64_t flags;
  CHECK(tenport_tensor_is_read_only(view) && out->flags == DLPACK_FLAG_BITMASK_READ_ONLY && out->dl_tensor.data == counting);
  FAILS(tenport_tensor_copy_to(source, NULL, view), TENPORT_READ_ONLY, "read-only");
  FAILS(tenport_dlpack_export_legacy(view, TENPORT_COPY_NEVER, &legacy), TENPORT_COPY_REQUIRED, "read-only");
  OK(tenport_dlpack_export_legacy(view, TENPORT_COPY_IF_NEEDED, &legacy));
  CHECK(legacy->dl_tensor.data != counting && memcmp(legacy->dl_tensor.data, counting, 16) == 0);
  FAILS(tenport_dlpack_fill(view, &plain, NULL), TENPORT_COPY_REQUIRED, "read-only");
  OK(tenport_dlpack_fill(view, &plain, &flags));
  CHECK(flags == DLPACK_FLAG_BITMASK_READ_ONLY && plain.shape == tenport_tensor_shape(view));

  OK(tenport_tensor_broadcast(source, (int64_t[]){2, 2, 2}, 3, &repeated));
  CHECK(tenport_tensor_is_read_only(repeated) && reads_as(repeated, TENPORT_INT8, (int8_t[]){0, 1, 2, 3, 0, 1, 2, 3}, 8));
  out->deleter(out), legacy->deleter(legacy);
  tenport_tensor_release(tensor), tenport_tensor_release(view), tenport_tensor_release(source), tenport_tensor_release(repeated);
}

static void legacy_and_plain_tensors_share_memory(void) {
  DLManagedTensor in = {{counting, {kDLCPU, 0}, 1, F32, (int64_t[]){4}, NULL, 0}, NULL, count_legacy_delete}, *out;
  tenport_tensor_t *tensor;
  deleted = 0;
  OK(tenport_dlpack_import_legacy(&in, NULL, &tensor));
  OK(tenport_dlpack_export_legacy(tensor, TENPORT_COPY_NEVER, &out));
  tenport_tensor_release(tensor);
  CHECK(out->dl_tensor.data == counting && deleted == 0);
  out->deleter(out);
  OK(tenport_dlpack_borrow(&in.dl_tensor, DLPACK_FLAG_BITMASK_READ_ONLY, &deleted, count_call, &tensor));
  CHECK(deleted == 1 && tenport_tensor_data(tensor) == counting && tenport_tensor_is_read_only(tensor));
  tenport_tensor_release(tensor);
  CHECK(deleted == 2);
}

static void tiles_export_their_values_as_a_copy(void) {
  tenport_tensor_t *source = counting_tensor(2, (int64_t[]){3, 20});
  tenport_tensor_t *tiled = converted(source, TENPORT_BFLOAT8_B, TENPORT_LAYOUT_TILE);
  DLManagedTensorVersioned *out;
  FAILS(tenport_dlpack_export(tiled, TENPORT_COPY_NEVER, &out), TENPORT_COPY_REQUIRED, "tiles");
  out = exported(tiled);
  CHECK(out->flags == DLPACK_FLAG_BITMASK_IS_COPIED && memcmp(&out->dl_tensor.dtype, &F32, 4) == 0);
  CHECK(out->dl_tensor.shape[1] == 20 && memcmp(out->dl_tensor.data, counting, 240) == 0);
  out->deleter(out);
  OK(tenport_dlpack_export(source, TENPORT_COPY_ALWAYS, &out));
  CHECK(out->flags == DLPACK_FLAG_BITMASK_IS_COPIED && out->dl_tensor.data != tenport_tensor_data(source));
  out->deleter(out), tenport_tensor_release(source), tenport_tensor_release(tiled);
}

static void sub_byte_elements_may_be_packed_or_padded(void) {
  uint8_t packed[] = {0x21, 0xF3, 0x65}, padded[] = {0x01, 0xF2, 0x0F};
  DLManagedTensorVersioned in = managed_of(packed, (DLDataType){kDLInt, 4, 1}, 1, (int64_t[]){6}, NULL), *out;
  tenport_tensor_t *tensor = imported(&in), *view;
  OK(tenport_tensor_slice(tensor, 0, 1, 4, 1, &view));
  CHECK(reads_as(view, TENPORT_INT8, (int8_t[]){2, 3, -1, 5}, 4));
  FAILS(tenport_dlpack_export(view, TENPORT_COPY_NEVER, &out), TENPORT_COPY_REQUIRED, "inside a byte");
  out = exported(view);
  CHECK(out->flags == DLPACK_FLAG_BITMASK_IS_COPIED && memcmp(out->dl_tensor.data, (uint8_t[]){0x32, 0x5F}, 2) == 0);
  out->deleter(out), tenport_tensor_release(tensor), tenport_tensor_release(view);

  in = managed_of(padded, (DLDataType){kDLInt, 4, 1}, 1, (int64_t[]){3}, NULL);
  in.flags = DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;
  tensor = imported(&in), out = exported(tensor);
  CHECK(reads_as(tensor, TENPORT_INT8, (int8_t[]){1, 2, -1}, 3) && tenport_tensor_element_size(tensor) == 1);
  CHECK(reads_as(tensor, tenport_tensor_dtype(tensor), (uint8_t[]){0x21, 0x0F}, 2));
  CHECK(out->flags == DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED && out->dl_tensor.data == padded);
  out->deleter(out), tenport_tensor_release(tensor);
}

static void overlapping_destinations_are_refused(void) {
  tenport_tensor_t *source = counting_tensor(1, (int64_t[]){8}), *reversed;
  float single = 9;
  DLManagedTensorVersioned in = managed_of(&single, F32, 1, (int64_t[]){8}, (int64_t[]){0});
  tenport_tensor_t *repeating = imported(&in);
  OK(tenport_tensor_slice(source, 0, 7, 8, -1, &reversed));
  FAILS(tenport_tensor_copy_to(source, NULL, reversed), TENPORT_INVALID_ARGUMENT, "overlaps the source");
  FAILS(tenport_tensor_read(reversed, TENPORT_FLOAT32, tenport_tensor_data(source), 32), TENPORT_INVALID_ARGUMENT, "overlaps");
  FAILS(tenport_tensor_copy_to(source, NULL, repeating), TENPORT_INVALID_ARGUMENT, "overlaps itself");
  CHECK(single == 9 && reads_as(source, TENPORT_FLOAT32, counting, 32));
  tenport_tensor_release(source), tenport_tensor_release(reversed), tenport_tensor_release(repeating);
}

static size_t heap_in_use(void) {
#ifdef _WIN32
  not_run("measuring the heap");
  return 0;
#else
  return mallinfo2().uordblks;
#endif
}

static void our_own_export_is_unwrapped(void) {
  DLManagedTensorVersioned in = managed_of(counting, F32, 1, (int64_t[]){8}, NULL), *out;
  tenport_tensor_t *tensor = (deleted = 0, imported(&in)), *next;
  DLManagedTensor *legacy;
  size_t heap = heap_in_use();
  for (int trip = 0; trip < 1000; trip++) {
    OK(tenport_dlpack_export_legacy(tensor, TENPORT_COPY_NEVER, &legacy));
    OK(tenport_dlpack_import_legacy(legacy, NULL, &next));
    tenport_tensor_release(tensor);
    tensor = imported(exported(next));
    tenport_tensor_release(next);
  }
  CHECK(heap_in_use() < heap + 16000);

  /* What a holder changed on the way still counts. */
  out = exported(tensor);
  out->dl_tensor.shape = (int64_t[]){2}, out->dl_tensor.byte_offset = 8, out->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  tenport_tensor_release(tensor);
  tensor = imported(out);
  CHECK(reads_as(tensor, TENPORT_INT8, (int8_t[]){2, 3}, 2) && tenport_tensor_is_read_only(tensor) && deleted == 0);
  tenport_tensor_release(tensor);
  CHECK(deleted == 1);
}

static void release_link(void *tensor) { tenport_tensor_release(tensor), deleted++; }

/* As when another library stands between each export and the next import. */
static void a_chain_of_owners_takes_no_stack(void) {
  const int links = under_valgrind() ? 1000 : 200000;
  tenport_tensor_t *tensor = counting_tensor(1, (int64_t[]){4});
  DLTensor plain;
  OK(tenport_dlpack_fill(tensor, &plain, NULL));
  for (int link = 0; link < links; link++) OK(tenport_dlpack_borrow(&plain, 0, tensor, release_link, &tensor));
  deleted = 0;
  tenport_tensor_release(tensor);
  CHECK(deleted == links);
}

static void exports_at_the_same_time_are_apart(void) {
  for (int last = 0; last < 3; last++) {
    DLManagedTensorVersioned in = managed_of(counting, F32, 1, (int64_t[]){4}, NULL), *out[3];
    tenport_tensor_t *tensor = (deleted = 0, imported(&in));
    DLManagedTensor *legacy;
    OK(tenport_dlpack_export_legacy(tensor, TENPORT_COPY_NEVER, &legacy));
    out[0] = exported(tensor);
    legacy->deleter(legacy);
    out[1] = exported(tensor);
    /* A consumer owns its struct, and may change it. */
    out[1]->dl_tensor.byte_offset = 4;
    out[2] = exported(tensor);
    tenport_tensor_release(tensor);
    for (int i = 1; i <= 3; i++) {
      int next = (last + i) % 3;
      CHECK(deleted == 0 && out[next]->dl_tensor.shape[0] == 4 && out[next]->dl_tensor.byte_offset == (next == 1 ? 4 : 0));
      out[next]->deleter(out[next]);
    }
    CHECK(deleted == 1);
  }
}

enum { SHARERS = 3, SHARED_TENSORS = 20000 };
static tenport_tensor_t *shared_tensors[SHARED_TENSORS];
static int shared_deletions[SHARED_TENSORS], arrivals;

/* Each thread has one reference to each tensor, and ends with an export as its last. */
static void *export_and_release(void *count) {
  __atomic_add_fetch(&arrivals, 1, __ATOMIC_SEQ_CST);
  while (__atomic_load_n(&arrivals, __ATOMIC_SEQ_CST) < SHARERS) sched_yield();
  for (int i = 0; i < *(int *)count; i++) {
    for (int round = 3; round >= 0; round--) {
      DLManagedTensorVersioned *out = exported(shared_tensors[i]);
      if (round == 0) tenport_tensor_release(shared_tensors[i]);
      CHECK(__atomic_exchange_n(&out->dl_tensor.byte_offset, 8, __ATOMIC_SEQ_CST) == 0 && out->dl_tensor.shape[0] == 4);
      CHECK(__atomic_load_n(&shared_deletions[i], __ATOMIC_SEQ_CST) == 0);
      out->deleter(out);
    }
  }
  return NULL;
}

static void threads_export_and_release_one_tensor(void) {
  DLTensor plain = {counting, {kDLCPU, 0}, 1, F32, (int64_t[]){4}, NULL, 0};
  int count = under_valgrind() ? 200 : SHARED_TENSORS;
  pthread_t threads[SHARERS];
  for (int i = 0; i < count; i++) {
    OK(tenport_dlpack_borrow(&plain, 0, &shared_deletions[i], count_call, &shared_tensors[i]));
    for (int other = 1; other < SHARERS; other++) tenport_tensor_retain(shared_tensors[i]);
  }
  for (int i = 0; i < SHARERS; i++) CHECK(pthread_create(&threads[i], NULL, export_and_release, &count) == 0);
  for (int i = 0; i < SHARERS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
  for (int i = 0; i < count; i++) CHECK(shared_deletions[i] == 1);
}

static DLManagedTensorVersioned allocation;
static int allocator_calls;

static int allocate(DLTensor *prototype, DLManagedTensorVersioned **out, void *error_ctx,
                    void (*set_error)(void *, const char *, const char *)) {
  CHECK(prototype->ndim == 1 && prototype->shape[0] == 4 && prototype->device.device_type == kDLCPU);
  allocator_calls++;
  if (allocation.dl_tensor.data == NULL) return set_error(error_ctx, "MemoryError", "the arena is full"), -1;
  return *out = &allocation, 0;
}

static void results_can_come_from_the_callers_allocator(void) {
  float arena[8];
  const DLManagedTensorVersioned good = managed_of(arena, F32, 1, (int64_t[]){4}, NULL);
  tenport_tensor_t *source = counting_tensor(1, (int64_t[]){4}), *result;
  tenport_convert_options_t options = TENPORT_INIT(tenport_convert_options_t);
  DLPackManagedTensorAllocator allocator = allocate;
  CHECK(tenport_env_set_allocator(allocator) == NULL && tenport_env_allocator() == allocator);
  tenport_tensor_release(converted(source, TENPORT_FLOAT32, TENPORT_LAYOUT_ROW_MAJOR));
  CHECK(allocator_calls == 0);

  options.use_allocator = 1, allocation = good, deleted = 0;
  OK(tenport_tensor_convert(source, &options, &result));
  CHECK(tenport_tensor_data(result) == arena && arena[3] == 3);
  tenport_tensor_release(result);
#define REJECTED(change, status, text) (allocation = good, allocation.change, FAILS(tenport_tensor_convert(source, &options, &result), status, text))
  REJECTED(dl_tensor.shape = (int64_t[]){3}, TENPORT_INVALID_ARGUMENT, "gave float32 [3]");
  REJECTED(dl_tensor.dtype.bits = 16, TENPORT_INVALID_ARGUMENT, "gave float16");
  REJECTED(dl_tensor.strides = (int64_t[]){2}, TENPORT_INVALID_ARGUMENT, "strides [2]");
  REJECTED(dl_tensor.device.device_type = kDLCUDA, TENPORT_INVALID_ARGUMENT, "cuda:0");
  REJECTED(flags = DLPACK_FLAG_BITMASK_READ_ONLY, TENPORT_INVALID_ARGUMENT, "read-only");
  REJECTED(dl_tensor.ndim = -1, TENPORT_INVALID_ARGUMENT, "ndim");
  REJECTED(dl_tensor.data = NULL, TENPORT_OUT_OF_MEMORY, "the arena is full");
  CHECK(deleted == 7 && tenport_env_set_allocator(NULL) == allocator);
  tenport_tensor_release(source);
}

static void *read_stream(void *device) { return tenport_env_stream(*(tenport_device_t *)device); }

static void each_thread_has_a_stream_for_each_device(void) {
  tenport_device_t first = {kDLCUDA, 0}, second = {kDLCUDA, 1};
  pthread_t thread;
  void *elsewhere;
  CHECK(tenport_env_set_stream(first, &first) == NULL && tenport_env_set_stream(second, &second) == NULL);
  CHECK(pthread_create(&thread, NULL, read_stream, &first) == 0 && pthread_join(thread, &elsewhere) == 0 && !elsewhere);
  CHECK(tenport_env_set_stream(first, NULL) == &first && tenport_env_stream(first) == NULL);
  CHECK(tenport_env_stream(second) == &second);
}

int main(void) {
  for (size_t i = 0; i < COUNT(counting); i++) counting[i] = (float)i;
  null_strides_are_row_major_and_exports_outlive_handles();
  negative_strides_need_no_copy();
  column_major_strides_give_a_dimension_order();
  size_one_and_empty_dimensions_ignore_their_strides();
  byte_offsets_fold_into_addresses_but_not_handles();
  without_a_gpu_a_cuda_pointer_only_passes_through();
  import_options_copy_or_refuse();
  bad_fields_are_named_and_stay_the_callers();
  another_major_version_is_read_no_further_than_its_flags();
  read_only_survives_views_and_exports();
  legacy_and_plain_tensors_share_memory();
  tiles_export_their_values_as_a_copy();
  sub_byte_elements_may_be_packed_or_padded();
  overlapping_destinations_are_refused();
  our_own_export_is_unwrapped();
  a_chain_of_owners_takes_no_stack();
  exports_at_the_same_time_are_apart();
  threads_export_and_release_one_tensor();
  results_can_come_from_the_callers_allocator();
  each_thread_has_a_stream_for_each_device();
  return 0;
}
