/* A GGUF file through the checkpoint calls. tests/python/test_gguf.py holds them to the gguf package. */
#include "check.h"

static void put(FILE *file, uint64_t number, size_t size) { CHECK(fwrite(&number, size, 1, file) == 1); }

static void put_text(FILE *file, const char *text) {
  put(file, strlen(text), 8);
  CHECK(fputs(text, file) >= 0);
}

/* Two rows of one Q8_0 block each, whose values are half their index. */
static void write_file(const char *path, uint32_t type) {
  FILE *file = fopen(path, "wb");
  CHECK(file && fputs("GGUF", file) >= 0);
  put(file, 3, 4), put(file, 1, 8), put(file, 1, 8);
  put_text(file, "llama.block_count"), put(file, 4, 4), put(file, 30, 4);
  put_text(file, "w"), put(file, 2, 4), put(file, 32, 8), put(file, 2, 8), put(file, type, 4), put(file, 0, 8);
  while (ftell(file) % 32) put(file, 0, 1);
  for (unsigned index = 0; index < 64; index++) {
    if (index % 32 == 0) put(file, 0x3800, 2);
    put(file, index, 1);
  }
  CHECK(fclose(file) == 0);
}

static void weight_is(const char *path, const tenport_checkpoint_options_t *options, tenport_dtype_t dtype) {
  tenport_checkpoint_t *model;
  tenport_tensor_t *weight;
  OK(tenport_checkpoint_open_with(path, options, &model));
  tenport_checkpoint_metadata_t pair = tenport_checkpoint_metadata(model, 0);
  CHECK(!strcmp(pair.key, "llama.block_count") && !strcmp(pair.value, "30") && !tenport_checkpoint_config(model));
  OK(tenport_checkpoint_get(model, "w", &weight));
  tenport_checkpoint_release(model);
  float expected[64];
  for (int index = 0; index < 64; index++) expected[index] = (float)index / 2;
  CHECK(tenport_tensor_dtype(weight).code == dtype.code && tenport_tensor_shape(weight)[0] == 2);
  CHECK(reads_as(weight, TENPORT_FLOAT32, expected, sizeof expected));
  tenport_tensor_release(weight);
}

int main(void) {
  char path[4096];
  CHECK(snprintf(path, sizeof path, "%s/model.gguf", getenv("TENPORT_TEST_TMPDIR")) < (int)sizeof path);
  write_file(path, 8);
  weight_is(path, NULL, TENPORT_Q8_0);
  tenport_checkpoint_options_t options = TENPORT_INIT(tenport_checkpoint_options_t);
  options.dtype = TENPORT_BFLOAT16;
  weight_is(path, &options, TENPORT_BFLOAT16);

  tenport_checkpoint_t *model;
  write_file(path, 9);
  FAILS(tenport_checkpoint_open(path, &model), TENPORT_UNSUPPORTED, "Q8_1");
  return remove(path);
}
