/* A runtime that needs only getters, DLPack and callbacks. */
#include <stdio.h>
#include <string.h>

#include <tenport.h>

#define TRY(call) \
  if ((call) != TENPORT_OK) return tenport_last_error()

static float values[2][3] = {{1, 2, 3}, {4, 5, 6}};

static tenport_status_t provide(void *tensor, const tenport_operand_t *operand, tenport_tensor_t **out, size_t count) {
  (void)operand, (void)count;
  *out = tenport_tensor_retain(tensor);
  return TENPORT_OK;
}

static tenport_status_t hear(void *heard, tenport_op_t *op) {
  tenport_tensor_t *output, *copy;
  tenport_status_t status = tenport_op_fetch(op, tenport_op_info(op)->outputs, &output);
  if (status != TENPORT_OK) return status;
  const int is_shared = tenport_tensor_data(output) == values && tenport_tensor_dtype(output).bits == 32 &&
                        tenport_tensor_rank(output) == 2 && tenport_tensor_shape(output)[1] == 3 &&
                        tenport_tensor_strides(output)[0] == 3;
  tenport_tensor_release(output);
  if (!is_shared) return tenport_set_last_error(TENPORT_ABORTED, "the output is not the runtime's memory");
  *(int *)heard += 1;
  status = tenport_op_snapshot(op, tenport_op_info(op)->outputs, &copy);
  if (status != TENPORT_OK) return status;
  *(int *)heard += memcmp(tenport_tensor_data(copy), values, sizeof values) == 0;
  tenport_tensor_release(copy);
  return TENPORT_OK;
}

/* Passes a tensor through DLPack, announces it, and says how that went. */
const char *runtime_run(void) {
  tenport_desc_t desc = {.struct_size = sizeof desc, .dtype = TENPORT_FLOAT32, .rank = 2, .shape = {2, 3}};
  tenport_tensor_t *own, *imported;
  struct DLManagedTensorVersioned *managed;
  TRY(tenport_desc_complete(&desc));
  TRY(tenport_tensor_wrap(&desc, values, sizeof values, NULL, NULL, &own));
  TRY(tenport_dlpack_export(own, TENPORT_COPY_IF_NEEDED, &managed));
  TRY(tenport_dlpack_import(managed, NULL, &imported));

  int heard = 0;
  uint64_t id;
  tenport_hooks_t *hooks = tenport_hooks_global();
  tenport_operand_t output = {.desc = &desc};
  tenport_op_info_t info = {.struct_size = sizeof info, .name = "add", .outputs = &output, .output_count = 1};
  tenport_operand_provider_t provider = {.struct_size = sizeof provider, .fetch = provide, .user_data = imported};
  if (tenport_hooks_is_listening(hooks, TENPORT_HOOK_BEFORE_OP)) return "another copy's subscriber is listening";
  TRY(tenport_hooks_subscribe(hooks, TENPORT_HOOK_AFTER_OP, hear, &heard, NULL, &id));
  const tenport_status_t status = tenport_hooks_announce(hooks, TENPORT_HOOK_AFTER_OP, &info, &provider);
  TRY(tenport_hooks_unsubscribe(hooks, id));
  /* This one stays, for another copy in the process to miss. */
  TRY(tenport_hooks_subscribe(hooks, TENPORT_HOOK_BEFORE_OP, hear, NULL, NULL, NULL));
  tenport_tensor_release(imported);
  tenport_tensor_release(own);

  static char said[256];
  const char *const steps[] = {"heard nothing", "shared", "shared and copied"};
  snprintf(said, sizeof said, "%s%s%s", steps[heard], status ? "; " : "", status ? tenport_last_error() : "");
  return said;
}
