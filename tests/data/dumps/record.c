/* Wrote release1.0/, linked to release 1.0.0 and run in this folder. */
#include "../../../capi_tests/check.h"

typedef struct {
  tenport_desc_t desc;
  const tenport_tensor_t *shards[2];
} value_t;

static tenport_status_t fetch(void *unused, const tenport_operand_t *operand, tenport_tensor_t **out, size_t count) {
  (void)unused;
  while (count--) out[count] = tenport_tensor_retain(((value_t *)operand->runtime_data)->shards[count]);
  return TENPORT_OK;
}

static tenport_operand_t operand_of(value_t *value, uint64_t id, const tenport_tensor_t *tensor) {
  *value = (value_t){TENPORT_INIT(tenport_desc_t), {tensor, NULL}};
  OK(tenport_tensor_describe(tensor, &value->desc));
  return (tenport_operand_t){.id = id, .desc = &value->desc, .runtime_data = value};
}

int main(void) {
  const tenport_placement_t by_row = {TENPORT_PLACEMENT_SHARD, 0};
  const tenport_operand_provider_t provider = {sizeof provider, fetch, NULL, NULL};
  tenport_tensor_t *counted = counting_tensor(2, (int64_t[]){2, 3});
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *spread;
  OK(tenport_mesh_create((int64_t[]){2}, 1, (int32_t[]){4, 6}, &mesh));
  OK(tenport_tensor_distribute(counted, mesh, &by_row, &spread));

  value_t values[4];
  tenport_operand_t operands[] = {operand_of(&values[0], 10, counted),
                                  operand_of(&values[1], 11, converted(counted, TENPORT_BFLOAT8_B, 0)),
                                  operand_of(&values[2], 12, counted), operand_of(&values[3], 13, counted)};
  operands[2].mesh = mesh, operands[2].placements = &by_row;
  for (size_t i = 0; i < 2; i++) values[2].shards[i] = tenport_mesh_tensor_shard(spread, i);
  values[3].shards[0] = NULL;

  OK(tenport_hooks_subscribe_dump(tenport_hooks_global(), "release1.0", NULL, NULL));
  const char *names[] = {"ttnn.to_layout", "ttnn.mesh/partition"};
  for (size_t i = 0; i < 2; i++) {
    tenport_op_info_t info = {sizeof info, names[i], "model.py:3", "%1 = op(%0)", i, 7, 8, NULL,
                              operands + i, 1, operands + i + 1, i + 1};
    OK(tenport_hooks_announce(tenport_hooks_global(), TENPORT_HOOK_AFTER_OP, &info, &provider));
  }
  return 0;
}
