/* Under a cap on the address space, an allocation that fails is a status, and the library goes on working. */
#define _DEFAULT_SOURCE

#include <tenport_dlpack.h>

#include "child.h"

#define MIB ((size_t)1 << 20)
#define RUNS_OUT(call, out) \
  FAILS(call, TENPORT_OUT_OF_MEMORY, ""); \
  CHECK(out == NULL)

/* Many ones that take no memory. */
static tenport_tensor_t *ones(int32_t rank, const int64_t *shape) {
  tenport_tensor_t *one = tensor_of(TENPORT_FLOAT32, 0, NULL, &(float){1}), *many;
  OK(tenport_tensor_broadcast(one, shape, rank, &many));
  tenport_tensor_release(one);
  return many;
}

static int every_large_allocation_fails_cleanly(void) {
  const int64_t shape[] = {1024, 1024, 16, 16};
  tenport_tensor_t *large = ones(4, shape), *bias = ones(1, (int64_t[]){1 << 24}), *tensor;
  tenport_desc_t dense = desc_of(TENPORT_FLOAT32, 4, shape), repeated = TENPORT_INIT(tenport_desc_t);
  tenport_import_options_t copy = {.struct_size = sizeof copy, .copy = TENPORT_COPY_ALWAYS};
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *sharded, *shards;
  tenport_context_t *context;
  DLManagedTensorVersioned *exported, *copied;
  OK(tenport_tensor_describe(large, &repeated));
  OK(tenport_mesh_create((int64_t[]){2}, 1, NULL, &mesh));
  OK(tenport_tensor_distribute(large, mesh, &(tenport_placement_t){TENPORT_PLACEMENT_SHARD, 0}, &sharded));
  OK(tenport_dlpack_export(large, TENPORT_COPY_NEVER, &exported));
  OK(tenport_context_create_host(NULL, &context));

  leave_only(400 * MIB);
  RUNS_OUT(tenport_tensor_create_zeros(&dense, &tensor), tensor);
  RUNS_OUT(tenport_tensor_create(&repeated, &(float){1}, sizeof(float), &tensor), tensor);
  RUNS_OUT(tenport_tensor_convert(large, NULL, &tensor), tensor);
  RUNS_OUT(tenport_dlpack_export(large, TENPORT_COPY_ALWAYS, &copied), copied);
  RUNS_OUT(tenport_dlpack_import(exported, &copy, &tensor), tensor);
  exported->deleter(exported); /* It is still ours. */
  RUNS_OUT(tenport_conv_prepare_weights(large, 1, NULL, &tensor), tensor);
  RUNS_OUT(tenport_conv_prepare_bias(bias, NULL, &tensor), tensor);
  RUNS_OUT(tenport_conv_prepare_mesh_weights(sharded, 1, NULL, &shards), shards);
  RUNS_OUT(tenport_mesh_tensor_convert(sharded, NULL, &shards), shards);
  RUNS_OUT(tenport_mesh_tensor_gather(sharded, NULL, &tensor), tensor);
  OK(tenport_context_upload(context, large, 0, NULL, &tensor, NULL));
  FAILS(tenport_event_wait(tenport_tensor_ready(tensor), TENPORT_WAIT_FOREVER), TENPORT_OUT_OF_MEMORY, "");

  /* The failures leaked nothing, so what fits still works. */
  tensor = converted(ones(1, (int64_t[]){16 * MIB}), TENPORT_FLOAT32, TENPORT_LAYOUT_ROW_MAJOR);
  CHECK(((float *)tenport_tensor_data(tensor))[16 * MIB - 1] == 1);
  return 0;
}

static size_t room;
enum { FITS = 10, REFUSED };

/* With little room, the result, the threads' stacks or their scratch memory is what fails. */
static int convert_in_little_room(void) {
  tenport_tensor_t *source = ones(2, (int64_t[]){1024, 2048}), *result;
  leave_only(room);
  tenport_status_t status = tenport_tensor_convert(source, NULL, &result);
  if (status == TENPORT_OUT_OF_MEMORY) return REFUSED;
  OK(status);
  for (size_t i = 0; i < 2 * MIB; i++) CHECK(((float *)tenport_tensor_data(result))[i] == 1);
  return FITS;
}

int main(void) {
  CHECK(in_child(every_large_allocation_fails_cleanly) == 0);
  for (room = MIB; room <= 20 * MIB; room += MIB / 2) {
    int outcome = in_child(convert_in_little_room);
    CHECK(outcome == (room < 8 * MIB ? REFUSED : FITS) || (outcome == REFUSED && room < 20 * MIB));
  }
  return 0;
}
