/* Prints the features that the library leaves out. It fails unless all calls of a feature agree on that. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tenport.h>

static char quoted[32];
static int calls, refusals;

/* A call may fail for other reasons, such as a missing file, but never by a bug. */
static void try(tenport_status_t status) {
  calls++;
  refusals += status == TENPORT_UNSUPPORTED && strstr(tenport_last_error(), quoted);
  if (status == TENPORT_INTERNAL_ERROR) exit(puts(tenport_last_error()));
}

static void begin(const char *feature) {
  snprintf(quoted, sizeof quoted, "\"%s\"", feature);
  calls = refusals = 0;
}

static void end(void) {
  static const char *separator = "";
  if (refusals == 0) return;
  if (refusals < calls) exit(printf("only %d of %d calls need %s\n", refusals, calls, quoted));
  printf("%s%.*s", separator, (int)strlen(quoted) - 2, quoted + 1);
  separator = " ";
}

int main(void) {
  float values[4] = {1, 2, 3, 4}, read[4];
  tenport_desc_t desc = {.struct_size = sizeof desc, .dtype = TENPORT_FLOAT32, .rank = 4, .shape = {2, 2, 1, 1}};
  tenport_tensor_t *tensor, *made;
  if (tenport_tensor_wrap(&desc, values, sizeof values, NULL, NULL, &tensor)) return 1;

  struct DLManagedTensorVersioned *exported;
  tenport_program_t *program;
  begin("convert");
  try(tenport_tensor_create(&desc, values, sizeof values, &made));
  try(tenport_tensor_read(tensor, TENPORT_FLOAT32, read, sizeof read));
  try(tenport_tensor_convert(tensor, NULL, &made));
  try(tenport_tensor_convert_lazy(tensor, NULL, &made));
  try(tenport_tensor_assert_close(tensor, tensor, NULL));
  try(tenport_dlpack_export(tensor, TENPORT_COPY_ALWAYS, &exported));
  try(tenport_conv_prepare_weights(tensor, 2, NULL, &made));
  try(tenport_program_compile_convert(&desc, NULL, &program));
  end();

  tenport_context_t *context;
  void *buffer;
  begin("devices");
  try(tenport_context_create_host(NULL, &context));
  try(tenport_context_upload(context, tensor, 0, NULL, &made, NULL));
  try(tenport_tensor_download(tensor, NULL, NULL, &made));
  try(tenport_tensor_wait_buffer(tensor, 0, &buffer));
  end();

  tenport_checkpoint_t *checkpoint;
  tenport_tensorbin_t tensorbin = TENPORT_INIT(tenport_tensorbin_t);
  begin("files");
  try(tenport_checkpoint_open("", &checkpoint));
  try(tenport_checkpoint_save("", NULL, 0, NULL, 0));
  try(tenport_tensorbin_open("", &tensorbin));
  try(tenport_tensorbin_save("", &tensorbin));
  try(tenport_hooks_subscribe_dump(tenport_hooks_global(), "", NULL, NULL));
  try(tenport_hooks_replay(tenport_hooks_global(), ""));
  end();

  tenport_diff_t *diff;
  begin("diff");
  try(tenport_diff_create("", "", NULL, &diff));
  try(tenport_hooks_subscribe_diff(tenport_hooks_global(), "", NULL, &diff, NULL));
  try(tenport_diff_check(diff));
  end();
  return checkpoint || diff || tenport_diff_op_count(diff, TENPORT_DIFF_OPS);
}
