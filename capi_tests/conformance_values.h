/* The conformance suite's checks of what arrives: dtypes, layouts, policies, views and meshes. */
#include <tenport_dlpack.h>

#include "device.h"

static int same_bytes(const tenport_tensor_t *a, const tenport_tensor_t *b) {
  size_t size = tenport_tensor_byte_size(a);
  return size == tenport_tensor_byte_size(b) && memcmp(tenport_tensor_data(a), tenport_tensor_data(b), size) == 0;
}

/* Uploads, copies within a device and on to two others, and downloads, all without waiting. */
static tenport_tensor_t *round_trip(tenport_context_t *context, const tenport_tensor_t *host,
                                    const tenport_convert_options_t *format) {
  tenport_tensor_t *tensor = moved_to(context, 0, tenport_tensor_retain(host), NULL), *next;
  const size_t route[] = {0, 1, 3};
  for (size_t hop = 0; hop < COUNT(route); hop++) {
    tenport_transfer_options_t options = TENPORT_INIT(tenport_transfer_options_t);
    options.stream = (int32_t)hop;
    OK(tenport_context_copy(context, tensor, nth_device(context, route[hop]), &options, &next));
    CHECK(tenport_tensor_context(next) == context);
    CHECK(tenport_tensor_device(next).device_id == nth_device(context, route[hop]));
    CHECK(same_dtype(tenport_tensor_dtype(next), tenport_tensor_dtype(host)));
    CHECK(tenport_tensor_element_count(next) == tenport_tensor_element_count(host));
    CHECK(tenport_tensor_byte_size(next) == tenport_tensor_byte_size(host));
    tenport_tensor_release(tensor);
    tensor = next;
  }
  OK(tenport_tensor_download(tensor, format, NULL, &next));
  tenport_tensor_release(tensor);
  OK(await_tensor(next));
  CHECK(tenport_tensor_context(next) == NULL);
  return next;
}

static void every_dtype_keeps_its_bytes(tenport_context_t *context) {
  const char *names[] = {"bool",    "int8",      "uint16",    "int32",         "uint64",         "float16",
                         "float32", "float64",   "bfloat16",  "complex64",     "complex128",     "float8_e4m3fn",
                         "int4",    "uint4",     "int2",      "float4_e2m1fn", "float6_e2m3fn",  "float8_e8m0fnu",
                         "float32_x3", "bfloat8_b", "bfloat4_b"};
  unsigned seed = 1;
  for (size_t i = 0; i < COUNT(names); i++) {
    tenport_convert_options_t format = TENPORT_INIT(tenport_convert_options_t);
    OK(tenport_dtype_parse(names[i], &format.dtype));
    tenport_desc_t desc = desc_of(format.dtype, 3, (int64_t[]){3, 5, 8});
    tenport_tensor_t *host;
    OK(tenport_tensor_create_zeros(&desc, &host));
    for (size_t at = 0; at < tenport_tensor_byte_size(host); at++)
      ((uint8_t *)tenport_tensor_data(host))[at] = (uint8_t)(next_random(&seed) & (i == 0 ? 1 : 255));
    tenport_tensor_t *back = round_trip(context, host, &format);
    check_that(same_bytes(host, back), names[i], __FILE__, __LINE__);
    tenport_tensor_release(back);
    tenport_tensor_release(host);
  }
}

static void every_size_arrives(tenport_context_t *context) {
  const int64_t shapes[][2] = {{0, 3}, {1, 1}, {7, 33}, {under_valgrind() ? 40 : 1500, 1000}};
  for (size_t i = 0; i <= COUNT(shapes); i++) {
    tenport_tensor_t *host = i < COUNT(shapes) ? counting_tensor(2, shapes[i]) : counting_tensor(0, NULL);
    tenport_convert_options_t format = TENPORT_INIT(tenport_convert_options_t);
    for (int converts = 0; converts < 2; converts++, format.dtype = TENPORT_FLOAT64) {
      tenport_tensor_t *back = round_trip(context, host, &format);
      CHECK(tenport_tensor_rank(back) == tenport_tensor_rank(host) && counts_up(back));
      tenport_tensor_release(back);
    }
    tenport_tensor_release(host);
  }
}

static void strided_uploads_are_gathered(tenport_context_t *context) {
  tenport_tensor_t *buffer = counting_tensor(2, (int64_t[]){64, 32}), *columns;
  OK(tenport_tensor_permute(buffer, (int32_t[]){1, 0}, 2, &columns));
  CHECK(tenport_tensor_strides(columns)[0] == 1 && tenport_tensor_strides(columns)[1] == 32);
  tenport_tensor_t *tensor = moved_to(context, 1, columns, NULL);
  CHECK(tenport_tensor_is_contiguous(tensor));
  static float values[32][64];
  tenport_event_t *done;
  FAILS(tenport_tensor_download_into(tensor, NULL, NULL, values, sizeof values - 1, &done), TENPORT_BUFFER_TOO_SMALL,
        "8192");
  OK(tenport_tensor_download_into(tensor, NULL, NULL, values, sizeof values, &done));
  OK(await(done));
  for (int i = 0; i < 32 * 64; i++) CHECK(values[i / 64][i % 64] == (float)(i % 64 * 32 + i / 64));
  tenport_event_release(done);
  tenport_tensor_release(tensor);
  tenport_tensor_release(buffer);
}

static void reads_cast_and_intermediates_keep_their_dtype(tenport_context_t *context) {
  const uint32_t words[] = {1, 0xffffffffu};
  tenport_tensor_t *tensor = moved_to(context, 0, tensor_of(TENPORT_UINT32, 1, (int64_t[]){2}, words), NULL);
  CHECK(reads_as(tensor, TENPORT_INT64, (int64_t[]){1, 4294967295LL}, 16));
  tenport_tensor_release(tensor);

  const uint16_t halves[] = {0x3f80, 0xc000, 0x7f7f};
  uint16_t read[3];
  tensor = moved_to(context, 0, tensor_of(TENPORT_BFLOAT16, 1, (int64_t[]){3}, halves), NULL);
  CHECK(same_dtype(tenport_tensor_logical_dtype(tensor), TENPORT_BFLOAT16) && tenport_tensor_element_size(tensor) == 2);
  OK(tenport_tensor_read(tensor, TENPORT_DTYPE_DEFAULT, read, sizeof read));
  CHECK(memcmp(read, halves, sizeof read) == 0);
  tenport_tensor_release(tensor);

  /* An odd count of packed elements, and a view of them that starts inside a byte. */
  tenport_tensor_t *wide = tensor_of(TENPORT_INT8, 1, (int64_t[]){5}, (int8_t[]){-8, -1, 0, 3, 7}), *tail;
  tensor = moved_to(context, 0, converted(wide, TENPORT_DTYPE(TENPORT_CODE_INT, 4, 1), 0), NULL);
  OK(tenport_tensor_slice(tensor, 0, 1, 4, 1, &tail));
  CHECK(reads_as(tensor, TENPORT_INT8, tenport_tensor_data(wide), 5));
  CHECK(reads_as(tail, TENPORT_INT8, (int8_t[]){-1, 0, 3, 7}, 4));
  tenport_tensor_release(tail);
  tenport_tensor_release(tensor);
  tenport_tensor_release(wide);
}

static void blocked_tensors_keep_their_bytes(tenport_context_t *context) {
  const char *tags[] = {"aBc8b", "{1,2,0:T(4,8)(2,1)}"};
  tenport_tensor_t *plain = counting_tensor(3, (int64_t[]){3, 11, 5}), *blocked;
  for (size_t i = 0; i < COUNT(tags); i++) {
    tenport_convert_options_t format = TENPORT_INIT(tenport_convert_options_t);
    strcpy(format.layout_tag, tags[i]);
    OK(tenport_tensor_convert(plain, &format, &blocked));
    tenport_tensor_t *back = round_trip(context, blocked, &format), *values = round_trip(context, blocked, NULL);
    CHECK(same_bytes(back, blocked) && same_bytes(values, plain));
    tenport_tensor_release(back), tenport_tensor_release(values), tenport_tensor_release(blocked);
  }
  tenport_tensor_release(plain);
}

static tenport_status_t blocks_weights(void *user_data, const char *name, const tenport_desc_t *logical,
                                       tenport_convert_options_t *stored) {
  (void)user_data, (void)logical;
  if (strcmp(name, "weight") == 0) strcpy(stored->layout_tag, "aB8b");
  return TENPORT_OK;
}

static void a_layout_is_chosen_by_transfer_or_by_name(tenport_context_t *context, int lays_out) {
  const int64_t shape[] = {under_valgrind() ? 3 : 300, 101};
  tenport_convert_options_t columns = {.struct_size = sizeof columns, .layout_tag = "{0,1}"};
  tenport_transfer_options_t options = {.struct_size = sizeof options, .name = "weight"};
  OK(tenport_context_set_named_layout_policy(context, blocks_weights, NULL, NULL));
  tenport_tensor_t *plain = moved_to(context, 0, counting_tensor(2, shape), NULL), *other, *row;
  tenport_tensor_t *weight = moved_to(context, 1, counting_tensor(2, shape), &options);
  CHECK(tenport_tensor_is_contiguous(plain) && tenport_tensor_layout(weight) == TENPORT_LAYOUT_BLOCKED);
  CHECK(counts_up(plain) && counts_up(weight));

  options.format = &(tenport_convert_options_t){.struct_size = sizeof columns, .saturate = 1};
  FAILS(tenport_context_copy(context, weight, 0, &options, &other), TENPORT_INVALID_ARGUMENT, "no dtype or layout");
  options.format = &columns;
  FAILS(tenport_tensor_download(weight, NULL, &options, &other), TENPORT_INVALID_ARGUMENT, "no device buffer is made");
  if (lays_out) {
    OK(tenport_context_copy(context, weight, nth_device(context, 2), &options, &other));
    OK(tenport_tensor_slice(other, 0, 0, 1, 1, &row));
    CHECK(tenport_tensor_strides(other)[1] == shape[0] && counts_up(other) && counts_up(row));
    tenport_tensor_release(other), tenport_tensor_release(row);
  } else {
    FAILS(tenport_context_copy(context, weight, 0, &options, &other), TENPORT_UNSUPPORTED, "device layouts");
  }
  OK(tenport_context_set_layout_policy(context, NULL, NULL, NULL));
  tenport_tensor_release(plain), tenport_tensor_release(weight);
}

static void a_policy_narrows_integers(tenport_context_t *context, int is_cuda) {
  int destroyed = 0;
  OK(tenport_context_set_layout_policy(context, narrowing_policy, &destroyed, count_call));
  const int64_t fits[] = {-5, 2147483647}, too_big[] = {1, 1LL << 40}, two = 2;
  int64_t read[2];
  tenport_tensor_t *tensor = moved_to(context, 2, tensor_of(TENPORT_INT64, 1, &two, fits), NULL), *other;
  CHECK(same_dtype(tenport_tensor_dtype(tensor), TENPORT_INT32) && tenport_tensor_byte_size(tensor) == 8);
  CHECK(same_dtype(tenport_tensor_logical_dtype(tensor), TENPORT_INT64));
  OK(tenport_tensor_read(tensor, TENPORT_DTYPE_DEFAULT, read, sizeof read));
  CHECK(memcmp(read, fits, sizeof read) == 0);
  OK(tenport_tensor_download(tensor, NULL, NULL, &other));
  CHECK(same_dtype(tenport_tensor_dtype(other), TENPORT_INT64) && reads_as(other, TENPORT_INT64, fits, 16));
  tenport_tensor_release(other);
  OK(tenport_tensor_view_bytes(tensor, &other));
  CHECK(same_dtype(tenport_tensor_logical_dtype(other), TENPORT_UINT8));
  CHECK(reads_as(other, TENPORT_UINT8, (int32_t[]){-5, 2147483647}, 8));
  tenport_tensor_release(other);

  struct DLManagedTensorVersioned *exported;
  if (is_cuda) {
    OK(tenport_dlpack_export(tensor, TENPORT_COPY_IF_NEEDED, &exported));
    CHECK(exported->dl_tensor.dtype.bits == 32 && exported->dl_tensor.data == tenport_tensor_data(tensor));
    exported->deleter(exported);
  } else {
    FAILS(tenport_dlpack_export(tensor, TENPORT_COPY_NEVER, &exported), TENPORT_COPY_REQUIRED, "another dtype");
  }
  OK(tenport_dlpack_export(tensor, is_cuda ? TENPORT_COPY_ALWAYS : TENPORT_COPY_IF_NEEDED, &exported));
  CHECK(exported->dl_tensor.dtype.bits == 64 && memcmp(exported->dl_tensor.data, fits, 16) == 0);
  exported->deleter(exported);

  /* A context without the policy stores the logical tensor, and the way back narrows it again. */
  tenport_context_t *plain = host_context(1, 0);
  OK(tenport_context_copy(plain, tensor, 0, NULL, &other));
  tenport_tensor_release(tensor);
  OK(tenport_context_copy(context, other, nth_device(context, 1), NULL, &tensor));
  CHECK(same_dtype(tenport_tensor_dtype(other), TENPORT_INT64));
  CHECK(same_dtype(tenport_tensor_dtype(tensor), TENPORT_INT32));
  CHECK(reads_as(other, TENPORT_INT64, fits, 16) && reads_as(tensor, TENPORT_INT64, fits, 16));
  tenport_tensor_release(other);
  tenport_tensor_release(tensor);
  tenport_context_release(plain);

  tenport_transfer_options_t named = TENPORT_INIT(tenport_transfer_options_t);
  named.name = "token_ids";
  tensor = moved_to(context, 0, tensor_of(TENPORT_INT64, 1, &two, too_big), &named);
  FAILS(await_tensor(tensor), TENPORT_OUT_OF_RANGE, "index 1");
  FAILS(tenport_tensor_read(tensor, TENPORT_INT64, read, sizeof read), TENPORT_OUT_OF_RANGE, "token_ids");
  CHECK(tenport_tensor_data(tensor) == NULL && tenport_tensor_buffer(tensor) == NULL);
  tenport_tensor_release(tensor);

  other = tensor_of(TENPORT_FLOAT64, 0, NULL, &(double){1});
  FAILS(tenport_context_upload(context, other, nth_device(context, 0), NULL, &tensor, NULL), TENPORT_UNSUPPORTED,
        "policy");
  tenport_tensor_release(other);
  OK(tenport_context_set_layout_policy(context, NULL, NULL, NULL));
  CHECK(destroyed == 1);
}

static void a_policy_tiles_floats(tenport_context_t *context) {
  OK(tenport_context_set_layout_policy(context, narrowing_policy, NULL, NULL));
  for (int64_t count = 1000; count <= 20000; count *= 20) {
    tenport_tensor_t *host = counting_tensor(1, &count), *back;
    tenport_tensor_t *tiles = converted(host, TENPORT_BFLOAT8_B, 0), *decoded = converted(tiles, TENPORT_FLOAT32, 0);
    tenport_tensor_t *tensor = moved_to(context, 3, host, NULL);
    CHECK(tenport_tensor_layout(tensor) == TENPORT_LAYOUT_TILE && tenport_tensor_strides(tensor) == NULL);
    CHECK(reads_as(tensor, TENPORT_FLOAT32, tenport_tensor_data(decoded), (size_t)count * 4));
    tenport_convert_options_t format = TENPORT_INIT(tenport_convert_options_t);
    for (int raw = 0; raw < 2; raw++, format.dtype = TENPORT_BFLOAT8_B) {
      OK(tenport_tensor_download(tensor, &format, NULL, &back));
      OK(await_tensor(back));
      CHECK(same_bytes(back, raw ? tiles : decoded));
      tenport_tensor_release(back);
    }
    tenport_tensor_release(tensor);
    tenport_tensor_release(decoded);
    tenport_tensor_release(tiles);
  }
  OK(tenport_context_set_layout_policy(context, NULL, NULL, NULL));
}

static void views_read_copy_and_export(tenport_context_t *context, int is_cuda) {
  tenport_tensor_t *tensor = moved_to(context, 1, counting_tensor(2, (int64_t[]){3, 2}), NULL), *view, *copy;
  const float expected[] = {4, 5, 0, 1};
  OK(tenport_tensor_slice(tensor, 0, 2, 2, -2, &view));
  tenport_tensor_release(tensor);
  OK(tenport_context_copy(context, view, nth_device(context, 2), NULL, &copy));
  CHECK(reads_as(view, TENPORT_FLOAT32, expected, 16) && reads_as(copy, TENPORT_FLOAT32, expected, 16));
  CHECK(tenport_tensor_buffer(view) == NULL && tenport_tensor_buffer(copy) != NULL);

  /* Shared or copied, an export outlives the tensor, and where the host can see it, it holds the values. */
  struct DLManagedTensorVersioned *exported;
  void *data = tenport_tensor_data(view);
  OK(tenport_dlpack_export(view, TENPORT_COPY_IF_NEEDED, &exported));
  tenport_tensor_release(view);
  CHECK(data ? exported->dl_tensor.data == data : (exported->flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0);
  OK(tenport_dlpack_import(exported, NULL, &view));
  if (tenport_tensor_device(view).device_type == TENPORT_DEVICE_CPU)
    CHECK(reads_as(view, TENPORT_FLOAT32, expected, 16));
  if (is_cuda) OK(tenport_tensor_copy_to(view, NULL, copy)), CHECK(reads_as(copy, TENPORT_FLOAT32, expected, 16));
  else FAILS(tenport_tensor_copy_to(copy, NULL, copy), TENPORT_UNSUPPORTED, "only transfers");
  tenport_tensor_release(view);
  tenport_tensor_release(copy);
}

/* Shards that lie apart, interleave, start inside a byte, are empty, or are whole tiles. */
static void views_of_one_buffer_are_read_together(tenport_context_t *context) {
  const tenport_dtype_t dtypes[] = {TENPORT_FLOAT32, TENPORT_DTYPE(TENPORT_CODE_INT, 4, 1), TENPORT_BFLOAT8_B};
  int8_t values[5 * 7 * 9], read[COUNT(values)];
  for (size_t i = 0; i < COUNT(values); i++) values[i] = (int8_t)(i % 13) - 6;
  tenport_tensor_t *host = tensor_of(TENPORT_INT8, 3, (int64_t[]){5, 7, 9}, values);
  tenport_convert_options_t format = TENPORT_INIT(tenport_convert_options_t);
  format.dtype = TENPORT_INT8;
  for (size_t i = 0; i < COUNT(dtypes); i++) {
    tenport_tensor_t *tensor = moved_to(context, 0, converted(host, dtypes[i], 0), NULL);
    for (int32_t dim = 0; dim < 3; dim++) {
      tenport_mesh_tensor_t *shards[2] = {split_over(context, tensor, dim)};
      OK(tenport_context_upload_mesh(context, shards[0], NULL, &shards[1], NULL));
      for (size_t moved = 0; moved < 2; moved++) {
        OK(tenport_mesh_tensor_gather_into(shards[moved], &format, memset(read, 0, sizeof read), sizeof read));
        CHECK(memcmp(read, values, sizeof read) == 0);
        tenport_mesh_tensor_release(shards[moved]);
      }
    }
    tenport_tensor_release(tensor);
  }
  tenport_tensor_release(host);
}

static void comparing_and_preparing_download(tenport_context_t *context) {
  tenport_tensor_t *host = counting_tensor(4, (int64_t[]){8, 2, 3, 3}), *from_host, *from_device;
  tenport_tensor_t *tensor = moved_to(context, 1, tenport_tensor_retain(host), NULL);
  tenport_comparison_t comparison = TENPORT_INIT(tenport_comparison_t);
  OK(tenport_tensor_compare(tensor, host, NULL, &comparison));
  CHECK(comparison.element_count == 144 && comparison.max_abs_error == 0);
  OK(tenport_conv_prepare_weights(host, 4, NULL, &from_host));
  OK(tenport_conv_prepare_weights(tensor, 4, NULL, &from_device));
  CHECK(same_bytes(from_host, from_device));
  tenport_tensor_t *all[] = {from_device, from_host, tensor, host};
  for (size_t i = 0; i < COUNT(all); i++) tenport_tensor_release(all[i]);
}

static void existing_tensors_are_filled(tenport_context_t *context, int can_fill) {
  const int64_t shape[] = {2, 3};
  const int16_t zeros[6] = {0};
  tenport_tensor_t *host = counting_tensor(2, shape), *flat = counting_tensor(1, shape), *columns;
  tenport_tensor_t *source = moved_to(context, 0, tenport_tensor_retain(host), NULL);
  tenport_event_t *done;
  for (int from_device = 0; from_device < 2; from_device++) {
    tenport_tensor_t *destination = moved_to(context, 1, tensor_of(TENPORT_INT16, 2, shape, zeros), NULL);
    FAILS(tenport_tensor_transfer_to(flat, NULL, destination, &done), TENPORT_INVALID_ARGUMENT, "[2, 3]");
    FAILS(tenport_tensor_transfer_to(from_device ? source : host, NULL, destination, &done),
          can_fill ? TENPORT_OK : TENPORT_UNSUPPORTED, "existing buffer");
    if (can_fill) OK(await(done));
    CHECK(can_fill ? counts_up(destination) : reads_as(destination, TENPORT_INT16, zeros, sizeof zeros));
    tenport_event_release(done);
    tenport_tensor_release(destination);
  }

  tenport_tensor_t *rows = tensor_of(TENPORT_INT16, 2, (int64_t[]){3, 2}, zeros);
  OK(tenport_tensor_permute(rows, (int32_t[]){1, 0}, 2, &columns));
  OK(tenport_tensor_transfer_to(source, NULL, columns, &done));
  OK(await(done));
  CHECK(reads_as(rows, TENPORT_INT16, (int16_t[]){0, 3, 1, 4, 2, 5}, 12));
  tenport_event_release(done);
  tenport_tensor_t *all[] = {rows, columns, source, flat, host};
  for (size_t i = 0; i < COUNT(all); i++) tenport_tensor_release(all[i]);
}

static void meshes_move_under_one_event(tenport_context_t *context) {
  int64_t shape[] = {1, tenport_context_device_count(context) > 1 ? 2 : 1};
  int32_t ids[] = {nth_device(context, 1), nth_device(context, 0)};
  const tenport_placement_t placements[] = {{TENPORT_PLACEMENT_REPLICATE, 0}, {TENPORT_PLACEMENT_SHARD, 1}};
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *spread, *on_devices, *back;
  tenport_tensor_t *host = counting_tensor(2, (int64_t[]){4, 7}), *gathered;
  tenport_event_t *gate = new_event(), *uploaded, *downloaded;
  tenport_transfer_options_t options = after(&gate);
  OK(tenport_mesh_create(shape, 2, ids, &mesh));
  OK(tenport_tensor_distribute(host, mesh, placements, &spread));
  OK(tenport_context_upload_mesh(context, spread, &options, &on_devices, &uploaded));
  OK(tenport_mesh_tensor_download(on_devices, NULL, NULL, &back, &downloaded));
  CHECK(!tenport_event_is_complete(uploaded) && !tenport_event_is_complete(downloaded));
  complete_and_release(gate, TENPORT_OK, NULL);
  OK(await(downloaded));
  OK(await(uploaded));
  for (size_t i = 0; i < (size_t)shape[1]; i++) {
    CHECK(tenport_tensor_device(tenport_mesh_tensor_shard(on_devices, i)).device_id == ids[i]);
    CHECK(*(float *)tenport_tensor_data(tenport_mesh_tensor_shard(back, i)) == 4.0f * (float)i);
  }
  OK(tenport_mesh_tensor_gather(on_devices, NULL, &gathered));
  CHECK(counts_up(gathered));
  tenport_mesh_tensor_release(on_devices);
  tenport_mesh_tensor_release(spread);
  tenport_event_release(uploaded);
  tenport_mesh_release(mesh);

  ids[shape[1] - 1] = 9999;
  OK(tenport_mesh_create(shape, 2, ids, &mesh));
  OK(tenport_tensor_distribute(host, mesh, placements, &spread));
  FAILS(tenport_context_upload_mesh(context, spread, NULL, &on_devices, &uploaded), TENPORT_NOT_FOUND, "9999");
  CHECK(on_devices == NULL && uploaded == NULL);
  tenport_mesh_tensor_release(spread);
  tenport_mesh_tensor_release(back);
  tenport_mesh_release(mesh);
  tenport_event_release(downloaded);
  tenport_tensor_release(gathered);
  tenport_tensor_release(host);
}
