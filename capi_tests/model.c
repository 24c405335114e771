/* A quantised model's folder through the C ABI. tests/frameworks holds the values to the real packages. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"

#include <unistd.h>

static void write_text(const char *path, const char *text) {
  FILE *file = fopen(path, "w");
  CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void save_and_release(const char *path, const char *name, tenport_tensor_t *tensor) {
  tenport_checkpoint_entry_t entry = {name, tensor, NULL};
  OK(tenport_checkpoint_save(path, &entry, 1, NULL, 0));
  tenport_tensor_release(tensor);
}

static void write_model(void) {
  const tenport_dtype_t fp8 = {TENPORT_CODE_FLOAT8_E4M3FN, 8, 1};
  const uint8_t ones[] = {0x38, 0x38, 0x38, 0xb8, 0xb8, 0xb8};
  save_and_release("a.safetensors", "w.weight", tensor_of(fp8, 2, (int64_t[]){2, 3}, ones));
  save_and_release("b.safetensors", "w.weight_scale_inv",
                   tensor_of(TENPORT_FLOAT32, 2, (int64_t[]){1, 2}, (float[]){2, 257}));
  write_text("model.safetensors.index.json",
             "{\"weight_map\": {\"w.weight\": \"a.safetensors\", \"w.weight_scale_inv\": \"b.safetensors\"}}");
  write_text("config.json", "{\"dtype\": \"bfloat16\", "
                            "\"quantization_config\": {\"quant_method\": \"fp8\", \"weight_block_size\": [2, 2]}}");
}

static void weight_is(const tenport_checkpoint_options_t *options, float last) {
  tenport_checkpoint_t *model;
  tenport_tensor_t *weight;
  OK(tenport_checkpoint_open_with(".", options, &model));
  CHECK(tenport_checkpoint_entry_count(model) == 1 && !strstr(tenport_checkpoint_config(model), "quant"));
  OK(tenport_checkpoint_get(model, "w.weight", &weight));
  tenport_checkpoint_release(model);
  const float expected[] = {2, 2, last, -2, -2, -last};
  CHECK(tenport_tensor_is_lazy(weight) && reads_as(weight, TENPORT_FLOAT32, expected, sizeof expected));
  tenport_tensor_release(weight);
}

int main(void) {
  char folder[] = "model-XXXXXX";
  CHECK(chdir(getenv("TENPORT_TEST_TMPDIR")) == 0 && mkdtemp(folder) && chdir(folder) == 0);
  write_model();

  tenport_checkpoint_t *model;
  tenport_checkpoint_options_t stored = TENPORT_INIT(tenport_checkpoint_options_t);
  stored.as_stored = 1;
  OK(tenport_checkpoint_open_with("model.safetensors.index.json", &stored, &model));
  CHECK(tenport_checkpoint_entry_count(model) == 2 && strstr(tenport_checkpoint_config(model), "quant_method"));
  tenport_checkpoint_release(model);

  stored.dequantize = 1;
  FAILS(tenport_checkpoint_open_with(".", &stored, &model), TENPORT_INVALID_ARGUMENT, "both set");

  weight_is(NULL, 256);
  tenport_checkpoint_options_t options = TENPORT_INIT(tenport_checkpoint_options_t);
  options.dequantize = 1;
  weight_is(&options, 256);
  options.dtype = TENPORT_FLOAT32;
  weight_is(&options, 257);

  FAILS(tenport_checkpoint_open("a.safetensors", &model), TENPORT_BAD_FILE, "open the folder");
  write_text("config.json", "{\"quantization_config\": {\"quant_method\": \"hqq\"}}");
  FAILS(tenport_checkpoint_open_with(".", &options, &model), TENPORT_UNSUPPORTED, "hqq");
  CHECK(unlink("b.safetensors") == 0);
  FAILS(tenport_checkpoint_open(".", &model), TENPORT_NOT_FOUND, "b.safetensors");
  CHECK(!model && !tenport_checkpoint_config(NULL));

  CHECK(unlink("a.safetensors") == 0 && unlink("config.json") == 0 && unlink("model.safetensors.index.json") == 0);
  CHECK(chdir("..") == 0 && rmdir(folder) == 0);
  return 0;
}
