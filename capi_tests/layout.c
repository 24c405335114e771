/* Blocked layouts: tags, a runtime's arrays, conversions, weights, and what a program for 1.0 sees. */
#include "check.h"

#include <stddef.h>

static const int64_t SHAPE[] = {2, 11, 3, 2};

static int prints(const tenport_desc_t *desc, const char *notation, const char *expected) {
  char tag[TENPORT_MAX_TAG_SIZE];
  OK(tenport_desc_print_layout(desc, notation, tag, sizeof tag));
  return strcmp(tag, expected) == 0;
}

static tenport_convert_options_t to_tag(const char *tag) {
  tenport_convert_options_t options = TENPORT_INIT(tenport_convert_options_t);
  strcpy(options.layout_tag, tag);
  return options;
}

static void tags_and_arrays_give_the_same_description(void) {
  tenport_desc_t parsed = desc_of(TENPORT_FLOAT32, 4, SHAPE), onednn = parsed, xla = parsed;
  OK(tenport_desc_parse_layout(&parsed, "nChw8c"));
  CHECK(parsed.layout == TENPORT_LAYOUT_BLOCKED && parsed.padded_shape[1] == 16 && parsed.byte_size == 2 * 16 * 6 * 4);
  CHECK(parsed.strides[0] == TENPORT_NO_STRIDE && parsed.block_count == 1 && parsed.blocks[0].step == 1);
  CHECK(prints(&parsed, NULL, "aBcd8b") && prints(&parsed, "nchw", "nChw8c"));
  CHECK(prints(&parsed, "xla", "{3,2,1,0:T(8,1,1)}"));

  onednn.block_count = 1;
  onednn.blocks[0] = (tenport_block_t){.dim = 1, .length = 8};
  memcpy(onednn.outer_strides, (int64_t[]){96, 48, 16, 8}, 4 * sizeof(int64_t));
  OK(tenport_desc_complete(&onednn));
  OK(tenport_desc_set_xla_layout(&xla, (int64_t[]){3, 2, 1, 0}, (int64_t[]){8, 1, 1}, (size_t[]){3}, 1));
  CHECK(memcmp(&parsed, &onednn, sizeof parsed) == 0 && memcmp(&parsed, &xla, sizeof parsed) == 0);
  OK(tenport_desc_complete(&xla));
  CHECK(memcmp(&parsed, &xla, sizeof parsed) == 0);

  OK(tenport_desc_parse_layout(&parsed, "NCHW8c"));
  CHECK(prints(&parsed, "nchw", "nChw8c"));
  OK(tenport_desc_parse_layout(&parsed, "aBx16b"));
  CHECK(prints(&parsed, "NCHW", "NCHW16c"));
  OK(tenport_desc_parse_layout(&parsed, "KRSC"));
  CHECK(prints(&parsed, NULL, "acdb") && prints(&parsed, "KCRS", "KRSC"));
  OK(tenport_desc_parse_layout(&parsed, "nhwc"));
  CHECK(parsed.layout == TENPORT_LAYOUT_STRIDED && parsed.strides[1] == 1 && prints(&parsed, "xla", "{1,3,2,0}"));
}

static void contradictions_are_refused(void) {
  tenport_desc_t desc = desc_of(TENPORT_FLOAT32, 4, SHAPE), given;
  char tag[TENPORT_MAX_TAG_SIZE];
  FAILS(tenport_desc_parse_layout(&desc, "nChw8k"), TENPORT_INVALID_ARGUMENT, "'k' at character 6");
  FAILS(tenport_desc_parse_layout(&desc, "nCw8c"), TENPORT_INVALID_ARGUMENT, "has 3 dimensions");
  OK(tenport_desc_parse_layout(&desc, "nChw8c"));
  FAILS(tenport_desc_print_layout(&desc, "ncw", tag, sizeof tag), TENPORT_INVALID_ARGUMENT, "nchw");
  FAILS(tenport_desc_print_layout(&desc, NULL, tag, 6), TENPORT_BUFFER_TOO_SMALL, "7");
  given = desc, given.outer_strides[0] = 100;
  FAILS(tenport_desc_print_layout(&given, NULL, tag, sizeof tag), TENPORT_UNSUPPORTED, "gaps");
  given = desc, given.outer_strides[0] = 95;
  FAILS(tenport_desc_complete(&given), TENPORT_INVALID_ARGUMENT, "overlap");
  given = desc, given.layout = TENPORT_LAYOUT_TILE;
  FAILS(tenport_desc_complete(&given), TENPORT_INVALID_ARGUMENT, "needs the blocked layout");
  given = desc, given.block_count = 0;
  FAILS(tenport_desc_complete(&given), TENPORT_INVALID_ARGUMENT, "block_count is 0");
  given = desc, given.block_count = 13;
  FAILS(tenport_desc_complete(&given), TENPORT_INVALID_ARGUMENT, "limit is 12");
  given = desc, given.blocks[0].step = 2;
  FAILS(tenport_desc_complete(&given), TENPORT_INVALID_ARGUMENT, "step 2");
  given = desc, given.dtype = TENPORT_BFLOAT8_B;
  FAILS(tenport_desc_complete(&given), TENPORT_INVALID_ARGUMENT, "only in tiles");

  tenport_convert_options_t options = to_tag("");
  memset(options.layout_tag, 'a', sizeof options.layout_tag);
  FAILS(tenport_desc_convert(&desc, &options, &given), TENPORT_INVALID_ARGUMENT, "no NUL");
}

static void a_blocked_tensor_is_read_and_exported(void) {
  tenport_tensor_t *plain = counting_tensor(4, SHAPE), *blocked;
  tenport_convert_options_t options = to_tag("nChw8c"), other = to_tag("nChw4c");
  options.pad_value = -1;
  OK(tenport_tensor_convert(plain, &options, &blocked));
  const float *stored = tenport_tensor_data(blocked);
  CHECK(stored[1] == 6 && stored[8] == 1 && stored[48 + 2] == 60 && stored[48 + 3] == -1);
  CHECK(tenport_tensor_layout(blocked) == TENPORT_LAYOUT_BLOCKED && !tenport_tensor_strides(blocked));
  CHECK(reads_as(blocked, TENPORT_FLOAT32, tenport_tensor_data(plain), tenport_tensor_byte_size(plain)));
  FAILS(tenport_tensor_copy_to(plain, &other, blocked), TENPORT_INVALID_ARGUMENT, "another dtype or layout");
  OK(tenport_tensor_copy_to(plain, NULL, blocked));
  CHECK(stored[48 + 2] == 60 && stored[48 + 3] == 0);

  /* Release 1.0's description ends before the blocks. It shows no strides, and cannot be taken for row-major. */
  tenport_desc_t old = {.struct_size = offsetof(tenport_desc_t, block_count)};
  tenport_tensor_t *wrapped;
  OK(tenport_tensor_describe(blocked, &old));
  CHECK(old.layout == TENPORT_LAYOUT_BLOCKED && old.strides[1] == TENPORT_NO_STRIDE && old.block_count == 0);
  FAILS(tenport_tensor_wrap(&old, (void *)stored, old.byte_size, NULL, NULL, &wrapped), TENPORT_INVALID_ARGUMENT,
        "no tag or blocks");
  FAILS(tenport_desc_parse_layout(&old, "nChw8c"), TENPORT_INVALID_ARGUMENT, "no room for blocks");
  tenport_tensor_release(blocked);
  tenport_tensor_release(plain);
}

static void a_tag_decides_whether_groups_stay_apart(void) {
  tenport_tensor_t *weight = counting_tensor(4, (int64_t[]){6, 2, 3, 3}), *prepared;
  tenport_conv_options_t options = TENPORT_INIT(tenport_conv_options_t);
  strcpy(options.layout_tag, "gOIhw4i4o");
  OK(tenport_conv_prepare_weights(weight, 2, &options, &prepared));
  const float *stored = tenport_tensor_data(prepared);
  CHECK(tenport_tensor_rank(prepared) == 5 && tenport_tensor_byte_size(prepared) == 2 * 9 * 16 * 4);
  CHECK(stored[1] == 18 && stored[3] == 0 && stored[4] == 9 && stored[16] == 1 && stored[9 * 16] == 54);
  tenport_tensor_release(prepared);

  strcpy(options.layout_tag, "OIhw4i4o");
  OK(tenport_conv_prepare_weights(weight, 2, &options, &prepared));
  CHECK(tenport_tensor_rank(prepared) == 4 && tenport_tensor_shape(prepared)[1] == 4);
  tenport_tensor_release(prepared);

  FAILS(tenport_conv_prepare_bias(weight, &options, &prepared), TENPORT_INVALID_ARGUMENT, "plain vector");
  strcpy(options.layout_tag, "OIdhw4i4o");
  FAILS(tenport_conv_prepare_weights(weight, 2, &options, &prepared), TENPORT_INVALID_ARGUMENT, "oihw or goihw");
  options.layout = TENPORT_WEIGHT_DENSE;
  FAILS(tenport_conv_prepare_weights(weight, 2, &options, &prepared), TENPORT_INVALID_ARGUMENT, "layout_tag");
  tenport_tensor_release(weight);
}

int main(void) {
  tags_and_arrays_give_the_same_description();
  contradictions_are_refused();
  a_blocked_tensor_is_read_and_exported();
  a_tag_decides_whether_groups_stay_apart();
  return 0;
}
