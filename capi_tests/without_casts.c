/* Getters, DLPack and callbacks are linked without the casts, so their copies must need none. This program makes no other
 * call, any of which would give the whole process the casts. */
#define _XOPEN_SOURCE 700

#include <unistd.h>

#include <tenport_dlpack.h>

#include "check.h"

static int heard;

static tenport_status_t provide(void *tensor, const tenport_operand_t *operand, tenport_tensor_t **shards, size_t count) {
  (void)operand;
  for (size_t shard = 0; shard < count; shard++) shards[shard] = tenport_tensor_retain(tensor);
  return TENPORT_OK;
}

static tenport_status_t snapshot(void *user_data, tenport_op_t *op) {
  const tenport_operand_t *output = tenport_op_info(op)->outputs;
  tenport_tensor_t *copy;
  (void)user_data;
  OK(tenport_op_snapshot(op, output, &copy));
  CHECK(tenport_tensor_shape(copy)[0] == output->desc->shape[0]);
  tenport_tensor_release(copy);
  heard++;
  return TENPORT_OK;
}

static void announce(tenport_hooks_t *hooks, tenport_desc_t desc, tenport_tensor_t *tensor, const tenport_mesh_t *mesh) {
  const tenport_placement_t rows = {TENPORT_PLACEMENT_SHARD, 0};
  const tenport_operand_t output = {.desc = &desc, .mesh = mesh, .placements = mesh ? &rows : NULL};
  const tenport_op_info_t info = {.struct_size = sizeof info, .name = "op", .outputs = &output, .output_count = 1};
  const tenport_operand_provider_t provider = {.struct_size = sizeof provider, .fetch = provide, .user_data = tensor};
  if (mesh) {
    desc = desc_of(desc.dtype, 2, (int64_t[]){2 * desc.shape[0], desc.shape[1]});
    OK(tenport_desc_complete(&desc));
  }
  OK(tenport_hooks_announce(hooks, TENPORT_HOOK_AFTER_OP, &info, &provider));
}

static void every_copy_works(tenport_hooks_t *hooks, const tenport_mesh_t *mesh, tenport_desc_t desc) {
  tenport_import_options_t copies = TENPORT_INIT(tenport_import_options_t);
  tenport_tensor_t *tensor, *imported;
  struct DLManagedTensorVersioned *exported;
  struct DLManagedTensor *legacy;
  OK(tenport_desc_complete(&desc));
  void *zeros = calloc(desc.byte_size, 1);
  OK(tenport_tensor_create(&desc, zeros, desc.byte_size, &tensor));
  tenport_tensor_release(tensor);
  OK(tenport_tensor_wrap(&desc, zeros, desc.byte_size, zeros, free, &tensor));

  OK(tenport_dlpack_export_legacy(tensor, TENPORT_COPY_ALWAYS, &legacy));
  legacy->deleter(legacy);
  OK(tenport_dlpack_export(tensor, TENPORT_COPY_ALWAYS, &exported));
  copies.copy = TENPORT_COPY_ALWAYS;
  OK(tenport_dlpack_import(exported, &copies, &imported));
  CHECK(tenport_tensor_element_count(imported) == desc.element_count);
  tenport_tensor_release(imported);

  announce(hooks, desc, tensor, NULL);
  announce(hooks, desc, tensor, mesh);
  tenport_tensor_release(tensor);
}

int main(void) {
  /* Block floats lie only in tiles, and ggml's blocks only in rows. */
  const char *const anywhere[] = {"float32", "bfloat16", "int64", "bool", "complex64", "float8_e4m3fn", "int4"};
  const char *const tiled[] = {"bfloat8_b", "bfloat4_b"}, *const in_rows[] = {"q8_0", "q4_k"};
  static char folder[] = "without-casts-XXXXXX", setting[] = "TENPORT_DUMP=.";
  CHECK(chdir(getenv("TENPORT_TEST_TMPDIR")) == 0 && mkdtemp(folder) && chdir(folder) == 0 && putenv(setting) == 0);
  tenport_hooks_t *hooks;
  tenport_mesh_t *mesh;
  OK(tenport_hooks_create(&hooks));
  OK(tenport_hooks_subscribe(hooks, TENPORT_HOOK_AFTER_OP, snapshot, NULL, NULL, NULL));
  OK(tenport_mesh_create((int64_t[]){2}, 1, NULL, &mesh));

  const tenport_desc_t rows = desc_of(TENPORT_FLOAT32, 2, (int64_t[]){6, 256});
  tenport_desc_t descs[4] = {rows, rows, rows, rows};
  descs[1].layout = TENPORT_LAYOUT_TILE;
  descs[2].layout = TENPORT_LAYOUT_STRIDED, descs[2].strides[0] = 1, descs[2].strides[1] = 8;
  OK(tenport_desc_parse_layout(&descs[3], "Ab4a"));
  for (size_t layout = 0; layout < COUNT(descs); layout++) {
    tenport_desc_t desc = descs[layout];
    const char *const *encoded = layout == 0 ? in_rows : layout == 1 ? tiled : NULL;
    for (size_t n = 0; n < COUNT(anywhere) + (encoded ? 2 : 0); n++) {
      OK(tenport_dtype_parse(n < COUNT(anywhere) ? anywhere[n] : encoded[n - COUNT(anywhere)], &desc.dtype));
      every_copy_works(hooks, mesh, desc);
    }
  }
  CHECK(heard == 2 * (4 * (int)COUNT(anywhere) + 4));

  tenport_mesh_release(mesh);
  tenport_hooks_release(hooks);
  CHECK(!unlink("run-0.jsonl") && !unlink("run-0.bin") && chdir("..") == 0);
  /* Windows keeps the folder while the dump's files are open. */
  rmdir(folder);
  return 0;
}
