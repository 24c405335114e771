/* Input past a stated limit is refused by name, in little memory. The huge files are holes of a terabyte. */
#define _DEFAULT_SOURCE

#include "child.h"

#define TERABYTE ((off_t)1 << 40)

static const char *file_of(const char *path, const void *start, size_t length, off_t size) {
  FILE *file = fopen(path, "wb");
  CHECK(file && fwrite(start, 1, length, file) == length && fclose(file) == 0 && truncate(path, size) == 0);
  return path;
}

static void files_are_refused(void) {
  tenport_checkpoint_t *checkpoint;
  tenport_tensorbin_t contents = TENPORT_INIT(tenport_tensorbin_t);
  const char *claims = file_of("claims", &(uint64_t){TERABYTE}, 8, 4096);
  FAILS(tenport_checkpoint_open(claims, &checkpoint), TENPORT_BAD_FILE, "its header claims");
  FAILS(tenport_tensorbin_open(claims, &contents), TENPORT_BAD_FILE, "its header claims");

  const char *index = file_of("model.safetensors.index.json", "{", 1, TERABYTE);
  FAILS(tenport_checkpoint_open(".", &checkpoint), TENPORT_BAD_FILE, "the limit is 100000000");
  const char *weights = file_of("model.safetensors", "\2\0\0\0\0\0\0\0{}", 10, 10);
  const char *config = file_of("config.json", "{", 1, TERABYTE);
  const tenport_checkpoint_options_t dequantizing = {.struct_size = sizeof dequantizing, .dequantize = 1};
  CHECK(remove(index) == 0);
  FAILS(tenport_checkpoint_open_with(".", &dequantizing, &checkpoint), TENPORT_BAD_FILE, "the limit is 100000000");

  const char header[] = "{\"tenport_dump\":1}\n", *values = file_of("run-0.bin", "", 0, 0);
  const char *log = file_of("run-0.jsonl", header, strlen(header), TERABYTE);
  FAILS(tenport_hooks_replay(tenport_hooks_global(), log), TENPORT_BAD_FILE, "line 2 is too long");
  FAILS(tenport_hooks_replay(tenport_hooks_global(), file_of(log, "", 0, TERABYTE)), TENPORT_BAD_FILE, "no dump");
  CHECK(!remove(claims) && !remove(weights) && !remove(config) && !remove(values) && !remove(log));
}

static void arguments_are_refused(void) {
  static char tag[1 << 20];
  tenport_desc_t desc = desc_of(TENPORT_FLOAT32, 2, (int64_t[]){4, 4});
  tenport_mesh_t *mesh;
  memset(tag, '(', sizeof tag - 1);
  FAILS(tenport_desc_parse_layout(&desc, tag), TENPORT_INVALID_ARGUMENT, "the limit is");
  FAILS(tenport_desc_parse_layout(&desc, "AB2a2b2a2b2a2b2a2b2a2b2a2b2a"), TENPORT_INVALID_ARGUMENT, "the limit is 12");
  FAILS(tenport_mesh_create((int64_t[]){1 << 20, 1 << 20}, 2, NULL, &mesh), TENPORT_INVALID_ARGUMENT, "65536");
  desc.rank = INT32_MAX;
  FAILS(tenport_desc_complete(&desc), TENPORT_INVALID_ARGUMENT, "0 to 64");
}

static int refuse_all(void) {
  leave_only((size_t)300 << 20);
  files_are_refused();
  arguments_are_refused();
  return 0;
}

int main(void) {
  char folder[] = "limits-XXXXXX";
  CHECK(chdir(getenv("TENPORT_TEST_TMPDIR")) == 0 && mkdtemp(folder) && chdir(folder) == 0);
  CHECK(in_child(refuse_all) == 0 && chdir("..") == 0 && rmdir(folder) == 0);
  return 0;
}
