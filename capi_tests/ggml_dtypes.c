/* ggml's block types, in memory that is laid out as a runtime's own. */
#include "check.h"

typedef struct {
  uint16_t scale;
  int8_t codes[32];
} q8_block_t;

/* Three rows of two blocks, with a third between the rows. Element [row, col] is (row + 1) * (col - 32) / 2. */
static q8_block_t blocks[3][3];

static tenport_desc_t as_ggml_has_it(void) {
  tenport_desc_t desc = desc_of(TENPORT_DTYPE_DEFAULT, 2, (int64_t[]){3, 64});
  OK(tenport_dtype_parse("Q8_0", &desc.dtype));
  desc.strides_in_bytes = 1;
  desc.strides[0] = sizeof blocks[0], desc.strides[1] = sizeof(q8_block_t);
  return desc;
}

static void descriptions_hold_whole_blocks(void) {
  tenport_desc_t desc = as_ggml_has_it();
  OK(tenport_desc_complete(&desc));
  CHECK(same_dtype(desc.dtype, TENPORT_Q8_0) && desc.dtype.code == TENPORT_CODE_GGML + 8);
  CHECK(desc.strides[0] == 96 && desc.strides[1] == 1 && !desc.strides_in_bytes && desc.byte_size == 8 * 34);
  CHECK(desc.encoded_block_elements == 32 && desc.encoded_block_bytes == 34 && desc.element_bits == 8);

  desc = as_ggml_has_it(), desc.strides[0] = 100;
  FAILS(tenport_desc_complete(&desc), TENPORT_INVALID_ARGUMENT, "multiples of 34");
  desc = as_ggml_has_it(), desc.shape[1] = 48;
  FAILS(tenport_desc_complete(&desc), TENPORT_INVALID_ARGUMENT, "whole blocks of 32");
  desc = desc_of(TENPORT_Q4_K, 1, (int64_t[]){256}), desc.layout = TENPORT_LAYOUT_TILE;
  FAILS(tenport_desc_complete(&desc), TENPORT_UNSUPPORTED, "q4_k cannot be tiled");
  FAILS(tenport_dtype_parse("q8_K", &desc.dtype), TENPORT_INVALID_ARGUMENT, "q8_K");
}

static void views_and_copies_have_the_values(const tenport_tensor_t *weight) {
  tenport_tensor_t *half, *cut, *copy = converted(weight, TENPORT_Q8_0, TENPORT_LAYOUT_DEFAULT), *refused;
  CHECK(tenport_tensor_element_size(weight) == 0 && same_dtype(tenport_tensor_logical_dtype(weight), TENPORT_FLOAT32));
  CHECK(tenport_tensor_byte_size(copy) == 6 * 34 && !memcmp((q8_block_t *)tenport_tensor_data(copy) + 4, blocks[2], 68));

  OK(tenport_tensor_slice(weight, 1, 32, 32, 1, &half));
  CHECK(same_dtype(tenport_tensor_dtype(half), TENPORT_Q8_0) && tenport_tensor_data(half) == &blocks[0][1]);
  OK(tenport_tensor_slice(weight, 1, 33, 2, -3, &cut));
  CHECK(same_dtype(tenport_tensor_dtype(cut), TENPORT_FLOAT32) && tenport_tensor_is_lazy(cut));
  CHECK(reads_as(cut, TENPORT_FLOAT32, (float[]){0.5, -1, 1, -2, 1.5, -3}, 24));

  tenport_convert_options_t options = TENPORT_INIT(tenport_convert_options_t);
  options.dtype = TENPORT_Q4_0;
  FAILS(tenport_tensor_convert(weight, &options, &refused), TENPORT_UNSUPPORTED, "q4_0 cannot be encoded");
  tenport_tensor_release(cut);
  tenport_tensor_release(half);
  tenport_tensor_release(copy);
}

int main(void) {
  const uint16_t scales[] = {0x3800, 0x3C00, 0x3E00}; /* 0.5, 1 and 1.5 as float16. */
  for (int row = 0; row < 3; row++) {
    for (int col = 0; col < 64; col++) {
      blocks[row][col / 32].scale = scales[row];
      blocks[row][col / 32].codes[col % 32] = (int8_t)(col - 32);
    }
  }
  tenport_desc_t desc = as_ggml_has_it();
  tenport_tensor_t *weight;
  FAILS(tenport_tensor_wrap(&desc, blocks, 8 * 34 - 1, NULL, NULL, &weight), TENPORT_BUFFER_TOO_SMALL, "272");
  OK(tenport_tensor_wrap(&desc, blocks, sizeof blocks, NULL, NULL, &weight));
  descriptions_hold_whole_blocks();
  views_and_copies_have_the_values(weight);
  tenport_tensor_release(weight);
  return 0;
}
