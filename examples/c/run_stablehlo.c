/* Queues a StableHLO program behind the uploads of its arguments, and reads its result. It needs pjrt_c_api.h.
 *
 *   run_stablehlo xla_cpu_pjrt.so
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <pjrt_c_api.h>
#include <tenport.h>

#define ARGS(name, ...) {.struct_size = PJRT_##name##_Args_STRUCT_SIZE, __VA_ARGS__}

/* A matrix product. Its result is column-major, as a compiler may choose. */
static char PROGRAM[] =
    "func.func @main(%x: tensor<2x2xf32>, %w: tensor<2x3xf32>) -> (tensor<2x3xf32> {mhlo.layout_mode = \"{0,1}\"}) {\n"
    "  %y = stablehlo.dot %x, %w : (tensor<2x2xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>\n"
    "  return %y : tensor<2x3xf32>\n"
    "}";

/* A serialised CompileOptionsProto for one replica and one partition. */
static const char OPTIONS[] = "\x1a\x04\x20\x01\x28\x01";

static const PJRT_Api *api;

static void fail(int size, const char *message) {
  fprintf(stderr, "%.*s\n", size, message);
  exit(1);
}

static void check(tenport_status_t status) {
  if (status != TENPORT_OK) fail(-1, tenport_last_error());
}

static void check_pjrt(PJRT_Error *error) {
  if (!error) return;
  PJRT_Error_Message_Args said = ARGS(Error_Message, .error = error);
  api->PJRT_Error_Message(&said);
  fail((int)said.message_size, said.message);
}

static void destroy_buffer(void *buffer) {
  check_pjrt(api->PJRT_Buffer_Destroy(&(PJRT_Buffer_Destroy_Args)ARGS(Buffer_Destroy, .buffer = buffer)));
}

static tenport_tensor_t *upload_matrix(const tenport_context_t *context, float *values, int64_t columns) {
  tenport_desc_t desc = {.struct_size = sizeof desc, .dtype = TENPORT_FLOAT32, .rank = 2, .shape = {2, columns}};
  tenport_tensor_t *host, *on_device;
  check(tenport_tensor_wrap(&desc, values, 2 * (size_t)columns * sizeof *values, NULL, NULL, &host));
  check(tenport_context_upload(context, host, tenport_context_device(context, 0).device_id, NULL, &on_device, NULL));
  tenport_tensor_release(host);
  return on_device;
}

int main(int argc, char **argv) {
  if (argc != 2) fail(-1, "usage: run_stablehlo PLUGIN");
  tenport_context_t *context;
  check(tenport_context_create_pjrt(argv[1], NULL, 0, &context));
  api = tenport_context_pjrt_api(context);

  PJRT_Program program = {PJRT_Program_STRUCT_SIZE, NULL, PROGRAM, sizeof PROGRAM - 1, "mlir", 4};
  PJRT_Client_Compile_Args compile =
      ARGS(Client_Compile, .client = tenport_context_pjrt_client(context), .program = &program,
           .compile_options = OPTIONS, .compile_options_size = sizeof OPTIONS - 1);
  check_pjrt(api->PJRT_Client_Compile(&compile));

  /* Nothing here waits for the uploads to finish: PJRT runs the program when they have. */
  float x[] = {1, 2, 3, 4}, w[] = {1, 0, 10, 0, 1, 100}, y[6];
  tenport_tensor_t *inputs[] = {upload_matrix(context, x, 2), upload_matrix(context, w, 3)}, *result;
  PJRT_Buffer *arguments[2], *output;
  for (int i = 0; i < 2; i++) {
    void *buffer;
    check(tenport_tensor_wait_buffer(inputs[i], TENPORT_WAIT_FOREVER, &buffer));
    arguments[i] = buffer;
  }
  PJRT_ExecuteOptions options = {.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE};
  PJRT_LoadedExecutable_Execute_Args execute =
      ARGS(LoadedExecutable_Execute, .executable = compile.executable, .options = &options, .num_devices = 1,
           .argument_lists = (PJRT_Buffer *const *[]){arguments}, .num_args = 2,
           .output_lists = (PJRT_Buffer **[]){&output});
  check_pjrt(api->PJRT_LoadedExecutable_Execute(&execute));

  /* The tensor owns the output from here on, and reading it waits for the program. */
  check(tenport_context_wrap_buffer(context, NULL, TENPORT_DTYPE_DEFAULT, output, NULL, output, destroy_buffer, &result));
  check(tenport_tensor_read(result, TENPORT_FLOAT32, y, sizeof y));
  const int64_t *strides = tenport_tensor_strides(result);
  printf("strides %" PRId64 " %" PRId64 "\n", strides[0], strides[1]);
  printf("%g %g %g\n%g %g %g\n", y[0], y[1], y[2], y[3], y[4], y[5]);

  check_pjrt(api->PJRT_LoadedExecutable_Destroy(
      &(PJRT_LoadedExecutable_Destroy_Args)ARGS(LoadedExecutable_Destroy, .executable = compile.executable)));
  tenport_tensor_release(result);
  tenport_tensor_release(inputs[1]);
  tenport_tensor_release(inputs[0]);
  tenport_context_release(context);
  return 0;
}
