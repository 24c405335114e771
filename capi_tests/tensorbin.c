/* .tensorbin files: those that ttnn wrote, in tests/data/tensorbins, and our own. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"

#include <unistd.h>

static char scratch[4096];

static const char *recorded(const char *name) {
  static char path[256];
  snprintf(path, sizeof path, "tests/data/tensorbins/%s.tensorbin", name);
  return path;
}

static tenport_tensorbin_t opened(const char *path) {
  tenport_tensorbin_t file = TENPORT_INIT(tenport_tensorbin_t);
  OK(tenport_tensorbin_open(path, &file));
  return file;
}

static void release(const tenport_tensorbin_t *file) {
  tenport_tensor_release(file->tensor);
  tenport_mesh_tensor_release(file->mesh_tensor);
}

/* Every recorded tensor holds 0, 1, 2, ... modulo a period that its dtype stores exactly. */
static int counts_up(const tenport_tensor_t *tensor, int64_t count, int period) {
  float *values = malloc((size_t)count * sizeof *values);
  for (int64_t i = 0; i < count; i++) values[i] = (float)(i % period);
  int same = reads_as(tensor, TENPORT_FLOAT32, values, (size_t)count * sizeof *values);
  free(values);
  return same;
}

static size_t read_file(const char *path, unsigned char *bytes, size_t capacity) {
  FILE *file = fopen(path, "rb");
  CHECK(file);
  size_t size = fread(bytes, 1, capacity, file);
  CHECK(size < capacity && fclose(file) == 0);
  return size;
}

static const char *written(const void *bytes, size_t size) {
  FILE *file = fopen(scratch, "wb");
  CHECK(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
  return scratch;
}

/* Saves and releases a file's contents, and opens the copy. Its fields are the same. */
static tenport_tensorbin_t saved_again(tenport_tensorbin_t file) {
  OK(tenport_tensorbin_save(scratch, &file));
  release(&file);
  tenport_tensorbin_t again = opened(scratch);
  file.tensor = again.tensor;
  file.mesh_tensor = again.mesh_tensor;
  CHECK(memcmp(&file, &again, sizeof file) == 0);
  return again;
}

static void single_tensors_are_read_and_written(void) {
  const struct {
    const char *name, *dtype;
    int64_t count;
    int tile_height, period;
  } cases[] = {
      {"float32", "float32", 120, 0, 97},       {"bfloat16", "bfloat16", 120, 32, 97},
      {"bfloat8_b", "bfloat8_b", 120, 16, 97},  {"bfloat4_b", "bfloat4_b", 120, 32, 7},
      {"uint32", "uint32", 120, 0, 97},         {"int32", "int32", 120, 1, 97},
      {"uint16", "uint16", 120, 0, 97},         {"uint8", "uint8", 120, 0, 97},
      {"int8", "int8", 120, 0, 97},             {"scalar", "bfloat16", 1, 0, 97},
      {"padded_rows", "uint8", 30, 0, 97},      {"padded_batch", "uint8", 30, 32, 97},
      {"transposed", "bfloat16", 1320, 32, 97}, {"width_sharded", "uint8", 120, 0, 97},
      {"nd_sharded", "uint8", 120, 32, 97},
  };
  for (size_t i = 0; i < COUNT(cases); i++) {
    tenport_tensorbin_t file = opened(recorded(cases[i].name));
    for (int pass = 0; pass < 2; pass++, file = saved_again(file)) {
      tenport_desc_t desc = TENPORT_INIT(tenport_desc_t);
      tenport_dtype_t dtype;
      OK(tenport_dtype_parse(cases[i].dtype, &dtype));
      OK(tenport_tensor_describe(file.tensor, &desc));
      CHECK(!file.mesh_tensor && same_dtype(desc.dtype, dtype) && desc.tile_height == cases[i].tile_height);
      CHECK(counts_up(file.tensor, cases[i].count, cases[i].period));
    }
    release(&file);
  }
}

static void memory_configs_are_reported_and_checked(void) {
  tenport_tensorbin_t file = opened(recorded("nd_sharded"));
  CHECK(file.memory_layout == TENPORT_MEMORY_LAYOUT_ND_SHARDED && file.shard_rank == 2 && file.shard_shape[1] == 32);
  release(&file);

  file = opened(recorded("width_sharded"));
  CHECK(file.buffer_type == TENPORT_BUFFER_TYPE_L1 && file.memory_layout == TENPORT_MEMORY_LAYOUT_WIDTH_SHARDED);
  CHECK(file.column_major && file.core_range_count == 1 && file.core_ranges[0].last_x == 2);
  CHECK(file.shard_shape[0] == 3 && file.shard_shape[1] == 16 && tenport_tensor_strides(file.tensor)[0] == 48);
  file.core_ranges[0].last_x = 1;
  FAILS(tenport_tensorbin_save(scratch, &file), TENPORT_INVALID_ARGUMENT, "a core for each shard");
  file.memory_layout = TENPORT_MEMORY_LAYOUT_INTERLEAVED;
  FAILS(tenport_tensorbin_save(scratch, &file), TENPORT_INVALID_ARGUMENT, "interleaved");
  file.core_range_count = TENPORT_MAX_CORE_RANGES + 1;
  FAILS(tenport_tensorbin_save(scratch, &file), TENPORT_INVALID_ARGUMENT, "core_range_count");
  release(&file);
}

static void meshes_keep_their_topology(void) {
  const struct {
    const char *name;
    int32_t rank, last_id;
    tenport_placement_t last;
  } cases[] = {
      {"mesh_sharded", 1, 7, {TENPORT_PLACEMENT_SHARD, 1}},
      {"mesh_replicated", 1, 7, {TENPORT_PLACEMENT_REPLICATE, 0}},
      {"mesh_part", 2, 5, {TENPORT_PLACEMENT_REPLICATE, 0}},
  };
  for (size_t i = 0; i < COUNT(cases); i++) {
    tenport_tensorbin_t file = opened(recorded(cases[i].name));
    for (int pass = 0; pass < 2; pass++, file = saved_again(file)) {
      const tenport_mesh_t *mesh = tenport_mesh_tensor_mesh(file.mesh_tensor);
      const size_t last = tenport_mesh_device_count(mesh) - 1;
      const tenport_placement_t placement = tenport_mesh_tensor_placement(file.mesh_tensor, cases[i].rank - 1);
      CHECK(!file.tensor && file.device_mesh_rank == 2 && file.device_mesh[0] == 2 && file.device_mesh[1] == 4);
      CHECK(tenport_mesh_rank(mesh) == cases[i].rank && tenport_mesh_device_ids(mesh)[last] == cases[i].last_id);
      CHECK(placement.kind == cases[i].last.kind && placement.dim == cases[i].last.dim);
      const int shared = tenport_mesh_tensor_shard(file.mesh_tensor, last) ==
                         tenport_mesh_tensor_shard(file.mesh_tensor, last - 1);
      CHECK(shared == (placement.kind == TENPORT_PLACEMENT_REPLICATE));
      tenport_tensor_t *whole;
      OK(tenport_mesh_tensor_gather(file.mesh_tensor, NULL, &whole));
      CHECK(counts_up(whole, 160, 97));
      tenport_tensor_release(whole);
    }
    file.device_mesh[0] = 1;
    FAILS(tenport_tensorbin_save(scratch, &file), TENPORT_INVALID_ARGUMENT, "outside the device mesh");
    release(&file);
  }
}

static void a_label_keeps_every_byte(void) {
  tenport_tensor_t *values = counting_tensor(4, (int64_t[]){1, 1, 96, 64});
  tenport_tensorbin_t contents = TENPORT_INIT(tenport_tensorbin_t);
  contents.tensor = converted(values, TENPORT_BFLOAT8_B, TENPORT_LAYOUT_TILE);
  contents.label_rank = 4;
  memcpy(contents.label, (int64_t[]){1, 1, 27, 60}, 4 * sizeof(int64_t));
  OK(tenport_tensorbin_save(scratch, &contents));

  tenport_tensorbin_t file = saved_again(opened(scratch));
  tenport_desc_t desc = TENPORT_INIT(tenport_desc_t);
  OK(tenport_tensor_describe(file.tensor, &desc));
  CHECK(desc.shape[2] == 27 && desc.padded_shape[2] == 96 && desc.byte_size == 6 * 1088);
  CHECK(memcmp(tenport_tensor_data(file.tensor), tenport_tensor_data(contents.tensor), desc.byte_size) == 0);

  /* A write reaches no file, and the header alone is the file's start. */
  static unsigned char bytes[8192];
  tenport_tensor_t *header;
  size_t file_size;
  memset(tenport_tensor_data(file.tensor), 0xAB, desc.byte_size);
  OK(tenport_tensorbin_make_header(&file, &desc, &header, &file_size));
  const size_t start = tenport_tensor_byte_size(header);
  CHECK(read_file(scratch, bytes, sizeof bytes) == file_size && start % 64 == 0);
  CHECK(memcmp(bytes, tenport_tensor_data(header), start) == 0);
  CHECK(memcmp(bytes + start, tenport_tensor_data(contents.tensor), desc.byte_size) == 0);

  contents.label[2] = 97;
  FAILS(tenport_tensorbin_save(scratch, &contents), TENPORT_INVALID_ARGUMENT, "does not fit");
  tenport_tensor_release(header);
  tenport_tensor_release(values);
  release(&file);
  release(&contents);
}

static void what_ttnn_cannot_hold_is_named(void) {
  tenport_tensorbin_t contents = TENPORT_INIT(tenport_tensorbin_t);
  FAILS(tenport_tensorbin_save(scratch, &contents), TENPORT_INVALID_ARGUMENT, "exactly one");
  tenport_tensor_t *values = counting_tensor(1, (int64_t[]){5});
  contents.tensor = converted(values, TENPORT_FLOAT64, TENPORT_LAYOUT_DEFAULT);
  FAILS(tenport_tensorbin_save(scratch, &contents), TENPORT_UNSUPPORTED, "float64");
  release(&contents);
  contents.tensor = counting_tensor(2, (int64_t[]){2, 4});
  contents.memory_layout = 1;
  FAILS(tenport_tensorbin_save(scratch, &contents), TENPORT_INVALID_ARGUMENT, "memory layout 1");
  contents.memory_layout = TENPORT_MEMORY_LAYOUT_INTERLEAVED;
  release(&contents);
  contents.tensor = counting_tensor(2, (int64_t[]){0, 3});
  FAILS(tenport_tensorbin_save(scratch, &contents), TENPORT_UNSUPPORTED, "empty");
  release(&contents);

  tenport_mesh_t *mesh;
  contents.tensor = NULL;
  OK(tenport_mesh_create((int64_t[]){2}, 1, NULL, &mesh));
  OK(tenport_tensor_distribute(values, mesh, &(tenport_placement_t){TENPORT_PLACEMENT_SHARD, 0}, &contents.mesh_tensor));
  FAILS(tenport_tensorbin_save(scratch, &contents), TENPORT_UNSUPPORTED, "shard 1");
  release(&contents);
  tenport_mesh_release(mesh);
  tenport_tensor_release(values);
}

static void put_u32(unsigned char *at, uint32_t value) { memcpy(at, &value, sizeof value); }

/* A copy of a file whose root table is one of a later schema, with the identifier and a version. */
static size_t with_version(const unsigned char *old, size_t size, uint32_t version, unsigned char *out) {
  enum { ADDED = 64, TABLE = 24 };
  const uint16_t vtable[] = {14, 24, 4, 8, 12, 16, 20};
  uint32_t length, root;
  int32_t to_vtable;
  memcpy(&length, old, 4);
  memcpy(&root, old + 8, 4);
  memcpy(&to_vtable, old + 8 + root, 4);
  memset(out, 0, 8 + ADDED);
  memcpy(out + 8 + ADDED, old + 8, size - 8);
  put_u32(out, length + ADDED);
  put_u32(out + 8, TABLE);
  memcpy(out + 12, "TTNB", 4);
  memcpy(out + 16, vtable, sizeof vtable);
  put_u32(out + 8 + TABLE, TABLE - 8);
  for (uint32_t field = 0; field < 4; field++) {
    uint16_t place;
    uint32_t target, at = TABLE + 4 + 4 * field;
    memcpy(&place, old + 8 + (int32_t)root - to_vtable + 4 + 2 * field, 2);
    memcpy(&target, old + 8 + root + place, 4);
    put_u32(out + 8 + at, ADDED + root + place + target - at);
  }
  put_u32(out + 8 + TABLE + 20, version);
  return size + ADDED;
}

static void bad_files_are_named(void) {
  static unsigned char bytes[4096], newer[4096];
  tenport_tensorbin_t file = TENPORT_INIT(tenport_tensorbin_t);
  const size_t size = read_file(recorded("float32"), bytes, sizeof bytes);
  for (size_t kept = 0; kept < size; kept += 7) {
    FAILS(tenport_tensorbin_open(written(bytes, kept), &file), TENPORT_BAD_FILE, "truncated");
  }
  FAILS(tenport_tensorbin_open("README.md", &file), TENPORT_BAD_FILE, "not a .tensorbin");
  FAILS(tenport_tensorbin_open("tests/data/vectors/ttnn.safetensors", &file), TENPORT_BAD_FILE, "not a .tensorbin");
  FAILS(tenport_tensorbin_open(recorded("missing"), &file), TENPORT_NOT_FOUND, "missing.tensorbin");
  FAILS(tenport_tensorbin_open(written(newer, with_version(bytes, size, 2, newer)), &file), TENPORT_UNSUPPORTED,
        "schema version 2");
  CHECK(!file.tensor && !file.mesh_tensor);
  file = opened(written(newer, with_version(bytes, size, 1, newer)));
  CHECK(counts_up(file.tensor, 120, 97));
  release(&file);
}

int main(void) {
  snprintf(scratch, sizeof scratch, "%s/%d.tensorbin", getenv("TENPORT_TEST_TMPDIR"), (int)getpid());
  single_tensors_are_read_and_written();
  memory_configs_are_reported_and_checked();
  meshes_keep_their_topology();
  a_label_keeps_every_byte();
  what_ttnn_cannot_hold_is_named();
  bad_files_are_named();
  CHECK(unlink(scratch) == 0);
  return 0;
}
