/* Meshes: placements, absent shards, and what is refused. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"

#include <errno.h>
#include <unistd.h>

static const tenport_placement_t ROWS = {TENPORT_PLACEMENT_SHARD, 0}, REPLICATE = {TENPORT_PLACEMENT_REPLICATE, 0};

static void uneven_splits_follow_torch_chunk(void) {
  tenport_tensor_t *whole = counting_tensor(2, (int64_t[]){5, 2});
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *spread;
  OK(tenport_mesh_create((int64_t[]){4, 2}, 2, (int32_t[]){7, 6, 5, 4, 3, 2, 1, 0}, &mesh));
  OK(tenport_tensor_distribute(whole, mesh, (tenport_placement_t[]){ROWS, REPLICATE}, &spread));
  CHECK(tenport_mesh_tensor_mesh(spread) == mesh && tenport_mesh_device_count(mesh) == 8 && tenport_mesh_rank(mesh) == 2);
  CHECK(tenport_mesh_tensor_placement(spread, 0).kind == TENPORT_PLACEMENT_SHARD && tenport_mesh_shape(mesh)[0] == 4);
  const int64_t heights[] = {2, 2, 1, 0};
  for (int64_t row = 0; row < 4; row++) {
    size_t index;
    OK(tenport_mesh_index(mesh, (int64_t[]){row, 1}, 2, &index));
    const tenport_tensor_t *shard = tenport_mesh_tensor_shard(spread, index);
    CHECK(tenport_mesh_device_ids(mesh)[index] == 6 - 2 * row && tenport_tensor_shape(shard)[0] == heights[row]);
    CHECK(row == 3 || tenport_tensor_data(shard) == (float *)tenport_tensor_data(whole) + 4 * row);
  }
  tenport_desc_t global = TENPORT_INIT(tenport_desc_t);
  tenport_convert_options_t options = TENPORT_INIT(tenport_convert_options_t);
  int8_t gathered[10];
  options.dtype = TENPORT_INT8;
  OK(tenport_mesh_tensor_describe(spread, &global));
  OK(tenport_mesh_tensor_gather_into(spread, &options, gathered, sizeof gathered));
  CHECK(global.shape[0] == 5 && reads_as(whole, TENPORT_INT8, gathered, sizeof gathered));
  options.dtype = TENPORT_DTYPE(TENPORT_CODE_INT, 4, 1);
  FAILS(tenport_mesh_tensor_gather_into(spread, &options, gathered, 5), TENPORT_OUT_OF_RANGE, "8.0 at index [4, 0]");
  tenport_mesh_tensor_release(spread), tenport_mesh_release(mesh), tenport_tensor_release(whole);
}

static void absent_shards_are_skipped_and_named(void) {
  tenport_tensor_t *held = counting_tensor(1, (int64_t[]){2}), *shards[] = {held, NULL, held, NULL}, *gathered;
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *spread, *copy;
  OK(tenport_mesh_create((int64_t[]){4}, 1, NULL, &mesh));
  FAILS(tenport_mesh_tensor_create(mesh, &ROWS, shards, 4, NULL, 0, &spread), TENPORT_INVALID_ARGUMENT, "give the global shape");
  FAILS(tenport_mesh_tensor_create(mesh, &ROWS, shards, 4, (int64_t[]){9}, 1, &spread), TENPORT_INVALID_ARGUMENT, "its chunk of [9] is [3]");
  OK(tenport_mesh_tensor_create(mesh, &ROWS, shards, 4, (int64_t[]){8}, 1, &spread));
  OK(tenport_mesh_tensor_convert(spread, NULL, &copy));
  CHECK(tenport_mesh_tensor_shard(copy, 1) == NULL && tenport_mesh_tensor_shard(copy, 4) == NULL);
  CHECK(reads_as(tenport_mesh_tensor_shard(copy, 2), TENPORT_INT8, (int8_t[]){0, 1}, 2));
  FAILS(tenport_mesh_tensor_gather(copy, NULL, &gathered), TENPORT_UNAVAILABLE, "1 at [1], 3 at [3]");
  tenport_mesh_tensor_release(spread), tenport_mesh_tensor_release(copy);

  shards[0] = NULL;
  OK(tenport_mesh_tensor_create(mesh, &REPLICATE, shards, 4, NULL, 0, &spread));
  OK(tenport_mesh_tensor_gather(spread, NULL, &gathered));
  CHECK(reads_as(gathered, TENPORT_INT8, (int8_t[]){0, 1}, 2));
  tenport_mesh_tensor_release(spread), tenport_mesh_release(mesh), tenport_tensor_release(held), tenport_tensor_release(gathered);
}

static void bad_meshes_and_shards_are_refused(void) {
  tenport_tensor_t *floats = counting_tensor(1, (int64_t[]){2}), *gathered;
  tenport_tensor_t *shards[] = {floats, converted(floats, TENPORT_INT32, TENPORT_LAYOUT_DEFAULT)};
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *spread;
  FAILS(tenport_mesh_create((int64_t[]){257, 256}, 2, NULL, &mesh), TENPORT_INVALID_ARGUMENT, "65536");
  FAILS(tenport_mesh_create((int64_t[]){2}, 1, (int32_t[]){3, 3}, &mesh), TENPORT_INVALID_ARGUMENT, "device id 3");
  OK(tenport_mesh_create((int64_t[]){2}, 1, NULL, &mesh));
  FAILS(tenport_mesh_tensor_create(mesh, NULL, shards, 2, NULL, 0, &spread), TENPORT_INVALID_ARGUMENT, "shard 1 is int32, but shard 0 is float32");
  FAILS(tenport_mesh_tensor_create(mesh, NULL, shards, 1, NULL, 0, &spread), TENPORT_INVALID_ARGUMENT, "2 devices");
  FAILS(tenport_tensor_distribute(floats, mesh, &(tenport_placement_t){TENPORT_PLACEMENT_SHARD, 1}, &spread), TENPORT_INVALID_ARGUMENT, "rank 1");
  FAILS(tenport_tensor_distribute(floats, mesh, &(tenport_placement_t){9, 0}, &spread), TENPORT_INVALID_ARGUMENT, "kind is 9");
  OK(tenport_mesh_tensor_create(mesh, NULL, (tenport_tensor_t *[]){floats, floats}, 2, NULL, 0, &spread));
  FAILS(tenport_mesh_tensor_gather(spread, NULL, &gathered), TENPORT_INVALID_ARGUMENT, "PerDevice");
  tenport_mesh_tensor_release(spread), tenport_mesh_release(mesh), tenport_tensor_release(shards[0]), tenport_tensor_release(shards[1]);
}

/* Shards of 20 columns put seams through tiles and through shared exponents. */
static void gathering_into_tiles_gives_the_bytes_of_converting_the_whole(void) {
  tenport_tensor_t *whole = counting_tensor(2, (int64_t[]){50, 60}), *gathered;
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *spread, *packed;
  tenport_convert_options_t options = TENPORT_INIT(tenport_convert_options_t);
  OK(tenport_mesh_create((int64_t[]){2, 3}, 2, NULL, &mesh));
  OK(tenport_tensor_distribute(whole, mesh, (tenport_placement_t[]){ROWS, {TENPORT_PLACEMENT_SHARD, 1}}, &spread));
  const tenport_dtype_t dtypes[] = {TENPORT_FLOAT32, TENPORT_BFLOAT16, TENPORT_BFLOAT4_B, TENPORT_BFLOAT8_B};
  options.layout = TENPORT_LAYOUT_TILE;
  for (int i = 0; i < 4; i++) {
    tenport_tensor_t *due = converted(whole, dtypes[i], TENPORT_LAYOUT_TILE);
    size_t size = tenport_tensor_byte_size(due);
    void *buffer = memset(malloc(size), 0xA5, size);
    options.dtype = dtypes[i];
    OK(tenport_mesh_tensor_gather(spread, &options, &gathered));
    OK(tenport_mesh_tensor_gather_into(spread, &options, buffer, size));
    CHECK(tenport_tensor_layout(gathered) == TENPORT_LAYOUT_TILE && tenport_tensor_byte_size(gathered) == size);
    CHECK(memcmp(tenport_tensor_data(gathered), tenport_tensor_data(due), size) == 0);
    CHECK(memcmp(buffer, tenport_tensor_data(due), size) == 0);
    free(buffer), tenport_tensor_release(due), tenport_tensor_release(gathered);
  }

  float values[50 * 60];
  OK(tenport_mesh_tensor_convert(spread, &options, &packed));
  OK(tenport_mesh_tensor_gather_into(packed, NULL, values, sizeof values));
  options.dtype = TENPORT_DTYPE_DEFAULT;
  OK(tenport_mesh_tensor_gather(packed, &options, &gathered));
  CHECK(same_dtype(tenport_tensor_dtype(gathered), TENPORT_BFLOAT16));
  CHECK(reads_as(gathered, TENPORT_FLOAT32, values, sizeof values));
  tenport_mesh_tensor_release(spread), tenport_mesh_tensor_release(packed), tenport_mesh_release(mesh);
  tenport_tensor_release(whole), tenport_tensor_release(gathered);
}

static void a_later_axis_may_cut_first(void) {
  const tenport_placement_t second = {TENPORT_PLACEMENT_ORDERED_SHARD + 9, 0};
  tenport_tensor_t *whole = counting_tensor(1, (int64_t[]){6});
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *spread;
  OK(tenport_mesh_create((int64_t[]){2, 3}, 2, NULL, &mesh));
  FAILS(tenport_tensor_distribute(whole, mesh, (tenport_placement_t[]){{TENPORT_PLACEMENT_ORDERED_SHARD + 64, 0}, ROWS}, &spread), TENPORT_INVALID_ARGUMENT, "kind is 320");
  OK(tenport_tensor_distribute(whole, mesh, (tenport_placement_t[]){second, ROWS}, &spread));
  const int8_t held[] = {0, 2, 4, 1, 3, 5};
  for (size_t index = 0; index < 6; index++) CHECK(reads_as(tenport_mesh_tensor_shard(spread, index), TENPORT_INT8, &held[index], 1));
  CHECK(tenport_mesh_tensor_placement(spread, 0).kind == TENPORT_PLACEMENT_ORDERED_SHARD + 1);
  CHECK(tenport_mesh_tensor_placement(spread, 1).kind == TENPORT_PLACEMENT_SHARD);
  tenport_mesh_tensor_release(spread), tenport_mesh_release(mesh), tenport_tensor_release(whole);
}

static void resharding_reads_only_the_shards_that_it_needs(void) {
  const tenport_placement_t columns = {TENPORT_PLACEMENT_SHARD, 1};
  tenport_tensor_t *whole = counting_tensor(2, (int64_t[]){4, 2});
  tenport_mesh_t *two, *four;
  tenport_mesh_tensor_t *rows, *moved, *half;
  OK(tenport_mesh_create((int64_t[]){2}, 1, (int32_t[]){8, 5}, &two));
  OK(tenport_mesh_create((int64_t[]){4}, 1, NULL, &four));
  OK(tenport_tensor_distribute(whole, four, &ROWS, &rows));
  OK(tenport_mesh_tensor_redistribute(rows, two, &columns, NULL, 0, &moved));
  CHECK(reads_as(tenport_mesh_tensor_shard(moved, 1), TENPORT_INT8, (int8_t[]){1, 3, 5, 7}, 4));
  tenport_mesh_tensor_release(moved);

  FAILS(tenport_mesh_tensor_redistribute(rows, two, &ROWS, (int32_t[]){1}, 1, &half), TENPORT_NOT_FOUND, "no device 1");
  OK(tenport_mesh_tensor_redistribute(rows, two, &ROWS, (int32_t[]){5}, 1, &half));
  CHECK(tenport_mesh_tensor_shard(half, 0) == NULL);
  FAILS(tenport_mesh_tensor_redistribute(half, four, &ROWS, NULL, 0, &moved), TENPORT_UNAVAILABLE, "0 at [0]");
  OK(tenport_mesh_tensor_redistribute(half, four, &ROWS, (int32_t[]){2, 3}, 2, &moved));
  const tenport_tensor_t *last = tenport_mesh_tensor_shard(moved, 3);
  CHECK(reads_as(last, TENPORT_INT8, (int8_t[]){6, 7}, 2));
  CHECK(tenport_tensor_data(last) == (float *)tenport_tensor_data(tenport_mesh_tensor_shard(half, 1)) + 2);
  tenport_mesh_tensor_release(moved), tenport_mesh_tensor_release(half), tenport_mesh_tensor_release(rows);
  tenport_mesh_release(two), tenport_mesh_release(four), tenport_tensor_release(whole);
}

static tenport_status_t save_as_rank(const char *path, const tenport_mesh_tensor_t *tensor, int32_t rank, const char *step) {
  tenport_mesh_tensor_t *own;
  OK(tenport_mesh_tensor_redistribute(tensor, tenport_mesh_tensor_mesh(tensor), &ROWS, &rank, 1, &own));
  const tenport_checkpoint_metadata_t pair = {"step", step};
  tenport_status_t status = tenport_checkpoint_save(path, &(tenport_checkpoint_entry_t){"w", NULL, own}, 1, &pair, 1);
  tenport_mesh_tensor_release(own);
  return status;
}

static void ranks_save_a_file_each(void) {
  char folder[] = "ranks-XXXXXX";
  CHECK(chdir(getenv("TENPORT_TEST_TMPDIR")) == 0 && mkdtemp(folder) && chdir(folder) == 0);
  tenport_tensor_t *whole = counting_tensor(1, (int64_t[]){3}), *gathered;
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *spread, *joined;
  tenport_checkpoint_t *checkpoint;
  OK(tenport_mesh_create((int64_t[]){2}, 1, NULL, &mesh));
  OK(tenport_tensor_distribute(whole, mesh, &ROWS, &spread));
  OK(save_as_rank("0.safetensors", spread, 0, "200"));
  FAILS(save_as_rank("0.safetensors", spread, 1, "200"), TENPORT_IO_ERROR, "has shard 0 of \"w\"");
  CHECK(tenport_last_errno() == EEXIST);
  OK(save_as_rank("1.safetensors", spread, 1, "100"));
  FAILS(tenport_checkpoint_open(".", &checkpoint), TENPORT_BAD_FILE, "another step");
  const tenport_checkpoint_options_t anyway = {.struct_size = sizeof anyway, .ignore_metadata = 1};
  OK(tenport_checkpoint_open_with(".", &anyway, &checkpoint));
  tenport_checkpoint_release(checkpoint);
  OK(save_as_rank("1.safetensors", spread, 1, "200"));
  OK(tenport_checkpoint_open(".", &checkpoint));
  OK(tenport_checkpoint_get_mesh(checkpoint, "w", &joined));
  OK(tenport_mesh_tensor_gather(joined, NULL, &gathered));
  CHECK(reads_as(gathered, TENPORT_INT8, (int8_t[]){0, 1, 2}, 3));
  tenport_checkpoint_release(checkpoint), tenport_mesh_tensor_release(joined), tenport_mesh_tensor_release(spread);
  tenport_mesh_release(mesh), tenport_tensor_release(whole), tenport_tensor_release(gathered);
  CHECK(remove("0.safetensors") == 0 && remove("1.safetensors") == 0 && chdir("..") == 0 && rmdir(folder) == 0);
}

static void shards_are_placed_as_by_ttnns_mappers(void) {
  tenport_mesh_t *devices, *corner, *rows;
  OK(tenport_mesh_create((int64_t[]){2, 4}, 2, (int32_t[]){7, 6, 5, 4, 3, 2, 1, 0}, &devices));
  OK(tenport_mesh_place_as_ttnn(devices, (int64_t[]){2, 2}, 2, &corner));
  OK(tenport_mesh_place_as_ttnn(devices, (int64_t[]){3, 2}, 2, &rows));
  CHECK(!memcmp(tenport_mesh_device_ids(corner), (int32_t[]){7, 6, 3, 2}, 16));
  CHECK(!memcmp(tenport_mesh_device_ids(rows), (int32_t[]){7, 6, 5, 4, 3, 2}, 24) && tenport_mesh_shape(rows)[0] == 3);
  tenport_mesh_release(corner), tenport_mesh_release(rows);
  FAILS(tenport_mesh_place_as_ttnn(devices, (int64_t[]){9}, 1, &rows), TENPORT_INVALID_ARGUMENT, "do not fit");
  tenport_mesh_release(devices);
}

int main(void) {
  shards_are_placed_as_by_ttnns_mappers();
  ranks_save_a_file_each();
  a_later_axis_may_cut_first();
  resharding_reads_only_the_shards_that_it_needs();
  gathering_into_tiles_gives_the_bytes_of_converting_the_whole();
  uneven_splits_follow_torch_chunk();
  absent_shards_are_skipped_and_named();
  bad_meshes_and_shards_are_refused();
  return 0;
}
