/* Every call with `use_allocator` makes its result in the allocator's memory, whatever the layout. */
#include <tenport_dlpack.h>

#include "check.h"

typedef struct {
  DLManagedTensorVersioned managed;
  int64_t shape[8];
  size_t size;
  unsigned char bytes[];
} allocation_t;

static allocation_t *made[2];
static int made_count, alive;

static void free_allocation(DLManagedTensorVersioned *managed) {
  __atomic_sub_fetch(&alive, 1, __ATOMIC_SEQ_CST);
  free(managed);
}

/* As a framework's: it knows only shapes and dtypes, and does not clear its memory. */
static int allocate(DLTensor *prototype, DLManagedTensorVersioned **out, void *error_ctx,
                    void (*set_error)(void *, const char *, const char *)) {
  size_t bits = (size_t)prototype->dtype.bits * prototype->dtype.lanes;
  for (int dim = 0; dim < prototype->ndim; dim++) bits *= (size_t)prototype->shape[dim];
  if (made_count == 2) return set_error(error_ctx, "MemoryError", "the arena is full"), -1;
  size_t size = (bits + 7) / 8;
  allocation_t *allocation = made[made_count++] = malloc(sizeof *allocation + size);
  memset(allocation->bytes, 0xa5, allocation->size = size);
  memcpy(allocation->shape, prototype->shape, (size_t)prototype->ndim * sizeof(int64_t));
  DLTensor tensor = {allocation->bytes, prototype->device, prototype->ndim, prototype->dtype, allocation->shape, NULL, 0};
  allocation->managed = (DLManagedTensorVersioned){{1, 0}, NULL, free_allocation, 0, tensor};
  __atomic_add_fetch(&alive, 1, __ATOMIC_SEQ_CST);
  return *out = &allocation->managed, 0;
}

static void check_same(const tenport_tensor_t *own, const tenport_tensor_t *lent, const allocation_t *allocation) {
  tenport_desc_t descs[2] = {TENPORT_INIT(tenport_desc_t), TENPORT_INIT(tenport_desc_t)};
  OK(tenport_event_wait(tenport_tensor_ready(own), -1));
  OK(tenport_event_wait(tenport_tensor_ready(lent), -1));
  OK(tenport_tensor_describe(own, &descs[0]));
  OK(tenport_tensor_describe(lent, &descs[1]));
  CHECK(memcmp(&descs[0], &descs[1], sizeof descs[0]) == 0 && allocation->size == descs[0].byte_size);
  CHECK(tenport_tensor_data(lent) == allocation->bytes);
  CHECK(memcmp(tenport_tensor_data(own), allocation->bytes, allocation->size) == 0);
}

static tenport_tensor_t *result;
static tenport_mesh_tensor_t *shards;

/* Makes the call without the allocator and with it. */
#define CHECK_TENSOR(call)                                                 \
  do {                                                                     \
    options.use_allocator = 0, made_count = 0, OK(call);                   \
    tenport_tensor_t *own = result;                                        \
    options.use_allocator = 1, OK(call), CHECK(made_count == 1);           \
    check_same(own, result, made[0]);                                      \
    tenport_tensor_release(own), tenport_tensor_release(result);           \
    made_count = 2, FAILS(call, TENPORT_OUT_OF_MEMORY, "arena is full");   \
  } while (0)

#define CHECK_SHARDS(call)                                                                        \
  do {                                                                                            \
    options.use_allocator = 0, made_count = 0, OK(call);                                          \
    tenport_mesh_tensor_t *own = shards;                                                          \
    options.use_allocator = 1, OK(call), CHECK(made_count == 2);                                  \
    for (int i = 0; i < 2; i++)                                                                   \
      check_same(tenport_mesh_tensor_shard(own, i), tenport_mesh_tensor_shard(shards, i), made[i]); \
    tenport_mesh_tensor_release(own), tenport_mesh_tensor_release(shards);                        \
    made_count = 1, FAILS(call, TENPORT_OUT_OF_MEMORY, "arena is full");                          \
  } while (0)

static tenport_mesh_tensor_t *halves(const tenport_tensor_t *tensor) {
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *spread;
  OK(tenport_mesh_create((int64_t[]){2}, 1, NULL, &mesh));
  OK(tenport_tensor_distribute(tensor, mesh, &(tenport_placement_t){TENPORT_PLACEMENT_SHARD, 0}, &spread));
  tenport_mesh_release(mesh);
  return spread;
}

static void conversions(const tenport_tensor_t *tensor, const tenport_mesh_tensor_t *spread) {
  const tenport_convert_options_t cases[] = {
      {.dtype = TENPORT_BFLOAT16},
      {.layout = TENPORT_LAYOUT_TILE},
      {.dtype = TENPORT_BFLOAT8_B},
      {.dtype = TENPORT_BFLOAT4_B},
      {.layout_tag = "nChw16c"},
      {.layout_tag = "nhwc"},
      {.dtype = {kDLInt, 4, 1}, .saturate = 1},
      {.dtype = {kDLInt, 4, 1}, .saturate = 1, .subbyte_padded = 1},
  };
  tenport_host_options_t host = {.struct_size = sizeof host, .device_count = 2};
  tenport_context_t *context;
  tenport_tensor_t *on_device;
  tenport_mesh_tensor_t *on_devices;
  OK(tenport_context_create_host(&host, &context));
  OK(tenport_context_upload(context, tensor, 0, NULL, &on_device, NULL));
  OK(tenport_context_upload_mesh(context, spread, NULL, &on_devices, NULL));
  for (size_t each = 0; each < COUNT(cases); each++) {
    tenport_convert_options_t options = cases[each];
    options.struct_size = sizeof options;
    CHECK_TENSOR(tenport_tensor_convert(tensor, &options, &result));
    CHECK_TENSOR(tenport_tensor_convert(on_device, &options, &result));
    CHECK_TENSOR(tenport_tensor_download(on_device, &options, NULL, &result));
    CHECK_TENSOR(tenport_mesh_tensor_gather(spread, &options, &result));
    CHECK_SHARDS(tenport_mesh_tensor_convert(spread, &options, &shards));
    CHECK_SHARDS(tenport_mesh_tensor_download(on_devices, &options, NULL, &shards, NULL));
  }
  tenport_tensor_release(on_device), tenport_mesh_tensor_release(on_devices), tenport_context_release(context);
}

static void weights_and_biases(const tenport_tensor_t *weight, const tenport_mesh_tensor_t *spread) {
  const tenport_conv_options_t cases[] = {
      {.dtype = TENPORT_BFLOAT8_B},
      {.layout = TENPORT_WEIGHT_DENSE},
      {.layout_tag = "gOIhw8i8o", .global_groups = 1},
  };
  for (size_t each = 0; each < COUNT(cases); each++) {
    tenport_conv_options_t options = cases[each];
    options.struct_size = sizeof options;
    CHECK_TENSOR(tenport_conv_prepare_weights(weight, 2, &options, &result));
    CHECK_SHARDS(tenport_conv_prepare_mesh_weights(spread, 2, &options, &shards));
  }
  tenport_conv_options_t options = TENPORT_INIT(tenport_conv_options_t);
  tenport_tensor_t *bias = counting_tensor(1, (int64_t[]){10});
  tenport_mesh_tensor_t *biases = halves(bias);
  CHECK_TENSOR(tenport_conv_prepare_bias(bias, &options, &result));
  CHECK_SHARDS(tenport_conv_prepare_mesh_bias(biases, &options, &shards));
  tenport_tensor_release(bias), tenport_mesh_tensor_release(biases);
}

int main(void) {
  tenport_tensor_t *tensor = counting_tensor(4, (int64_t[]){4, 3, 3, 5});
  tenport_mesh_tensor_t *spread = halves(tensor);
  tenport_env_set_allocator(allocate);
  weights_and_biases(tensor, spread);
  CHECK(alive == 0);
  conversions(tensor, spread);
  tenport_tensor_release(tensor), tenport_mesh_tensor_release(spread);
  return 0;
}
