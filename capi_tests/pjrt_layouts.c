/* Device layouts: on XLA's CPU plugin, which only labels them, and on stand-ins that make or ignore them. */
#define _POSIX_C_SOURCE 200809L
#include "quirky_plugin.h"

static const int64_t SHAPE[] = {5, 6};
static tenport_context_t *lender;
static int destroyed;

static tenport_status_t upload_as(const tenport_context_t *context, const char *tag, tenport_dtype_t dtype,
                                  tenport_tensor_t **out) {
  tenport_convert_options_t format = {.struct_size = sizeof format, .dtype = dtype};
  const tenport_transfer_options_t options = {.struct_size = sizeof options, .format = &format};
  tenport_tensor_t *host = counting_tensor(2, SHAPE);
  strcpy(format.layout_tag, tag);
  tenport_status_t status = tenport_context_upload(context, host, 0, &options, out, NULL);
  tenport_tensor_release(host);
  return status;
}

static tenport_status_t wrap(const tenport_context_t *context, const char *tag, void *buffer, tenport_tensor_t **out) {
  tenport_desc_t desc = desc_of(TENPORT_FLOAT32, 2, SHAPE);
  if (tag) OK(tenport_desc_parse_layout(&desc, tag));
  return tenport_context_wrap_buffer(context, tag ? &desc : NULL, TENPORT_DTYPE_DEFAULT, buffer, NULL, NULL, NULL, out);
}

static void release_context(tenport_context_t *context) {
  tenport_context_release(context);
  CHECK(reaches(&destroyed, 1));
  destroyed = 0;
}

/* The result of doubling `argument`, with these attributes on the argument and on the result. */
static PJRT_Buffer *doubled(const tenport_tensor_t *argument, const char *takes, const char *gives) {
  static const char options[] = "\x1a\x04\x20\x01\x28\x01";
  char code[512];
  int size = snprintf(code, sizeof code,
                      "func.func @main(%%a: tensor<5x6xf32> {mhlo.layout_mode = \"%s\"})"
                      " -> (tensor<5x6xf32> {mhlo.layout_mode = \"%s\"}) {\n"
                      "%%0 = stablehlo.add %%a, %%a : tensor<5x6xf32>\n return %%0 : tensor<5x6xf32> }", takes, gives);
  PJRT_Program program = {PJRT_Program_STRUCT_SIZE, NULL, code, (size_t)size, "mlir", 4};
  PJRT_Client_Compile_Args compile = PJRT_ARGS(Client_Compile, .client = spy.client, .program = &program,
                                               .compile_options = options, .compile_options_size = sizeof options - 1);
  void *input;
  PJRT_Buffer *output;
  OK(tenport_tensor_wait_buffer(argument, PATIENCE_NS, &input));
  CHECK(!real->PJRT_Client_Compile(&compile));
  CHECK(!real->PJRT_LoadedExecutable_Execute(&PJRT_ARGS(
      LoadedExecutable_Execute, .executable = compile.executable, .num_devices = 1, .num_args = 1,
      .options = &(PJRT_ExecuteOptions){.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE},
      .argument_lists = (PJRT_Buffer *const *[]){(PJRT_Buffer *[]){input}}, .output_lists = (PJRT_Buffer **[]){&output})));
  CHECK(!real->PJRT_LoadedExecutable_Destroy(&PJRT_ARGS(LoadedExecutable_Destroy, .executable = compile.executable)));
  return output;
}

static void destroy(void *buffer) { CHECK(!real->PJRT_Buffer_Destroy(&PJRT_ARGS(Buffer_Destroy, .buffer = buffer))); }

static void a_program_that_wants_a_column_major_argument_gets_one(void) {
  tenport_tensor_t *argument, *result;
  float due[30];
  for (int i = 0; i < 30; i++) due[i] = 2.0f * (float)i;
  OK(upload_as(lender, "{0,1}", TENPORT_DTYPE_DEFAULT, &argument));
  PJRT_Buffer *output = doubled(argument, "{0,1}", "{1,0}");
  OK(tenport_context_wrap_buffer(lender, NULL, TENPORT_DTYPE_DEFAULT, output, NULL, output, destroy, &result));
  CHECK(reads_as(result, TENPORT_FLOAT32, due, sizeof due));
  tenport_tensor_release(result);

  /* This plugin says that such a result has tiles, but it has none. */
  output = doubled(argument, "{0,1}", "{1,0:T(2,2)}");
  FAILS(wrap(lender, NULL, output, &result), TENPORT_UNSUPPORTED, "makes no tiles, even if it reports {1,0:T(2,2)}");
  FAILS(upload_as(lender, "{1,0:T(2,2)}", TENPORT_DTYPE_DEFAULT, &result), TENPORT_UNSUPPORTED, "makes no tiles");
  FAILS(upload_as(lender, "{0,1}", TENPORT_DTYPE(TENPORT_CODE_FLOAT6_E2M3FN, 6, 1), &result), TENPORT_UNSUPPORTED, "as bytes");
  destroy(output);
  tenport_tensor_release(argument);
}

/* A stand-in for a plugin that follows the header. It keeps float32 and uint8 matrices row-major, says that the
 * last upload has the layout that was asked for, and downloads in the order that is asked for. */
static struct {
  int keeps_order, keeps_tiles;
  int64_t order[2], sides[8];
  size_t ranks[4];
  PJRT_Buffer_MemoryLayout layout;
} maker;

static PJRT_Error *making_upload(PJRT_Client_BufferFromHostBuffer_Args *args) {
  quirk.layout = NULL;
  if (args->device_layout && maker.keeps_order) {
    const PJRT_Buffer_MemoryLayout_Tiled *asked = &args->device_layout->tiled;
    size_t sides = 0;
    for (size_t i = 0; i < asked->num_tiles; i++) sides += maker.ranks[i] = asked->tile_dim_sizes[i];
    for (size_t i = 0; i < sides; i++) maker.sides[i] = asked->tile_dims[i];
    memcpy(maker.order, asked->minor_to_major, sizeof maker.order);
    maker.layout.tiled = (PJRT_Buffer_MemoryLayout_Tiled){
        .minor_to_major = maker.order, .minor_to_major_size = 2, .tile_dims = maker.sides,
        .tile_dim_sizes = maker.ranks, .num_tiles = maker.keeps_tiles ? asked->num_tiles : 0};
    quirk.layout = &maker.layout;
  }
  args->device_layout = NULL;
  return real->PJRT_Client_BufferFromHostBuffer(args);
}

static PJRT_Error *making_download(PJRT_Buffer_ToHostBuffer_Args *args) {
  PJRT_Buffer_Dimensions_Args shape = PJRT_ARGS(Buffer_Dimensions, .buffer = args->src);
  char kept[sizeof(float[5][6])];
  CHECK(args->host_layout->tiled.num_tiles == 0 && args->dst_size <= sizeof kept && !real->PJRT_Buffer_Dimensions(&shape));
  PJRT_Buffer_ToHostBuffer_Args plain = PJRT_ARGS(Buffer_ToHostBuffer, .src = args->src, .dst = kept, .dst_size = args->dst_size);
  CHECK(!real->PJRT_Buffer_ToHostBuffer(&plain) && !real->PJRT_Event_Await(&PJRT_ARGS(Event_Await, .event = plain.event)));
  const size_t rows = (size_t)shape.dims[0], columns = (size_t)shape.dims[1], size = args->dst_size / rows / columns;
  for (size_t i = 0; i < rows * columns; i++) {
    size_t place = args->host_layout->tiled.minor_to_major[0] == 1 ? i : i % columns * rows + i / columns;
    memcpy((char *)args->dst + place * size, kept + i * size, size);
  }
  args->event = plain.event;
  return NULL;
}

static tenport_context_t *making_context(const char *platform, int keeps_order, int keeps_tiles) {
  tenport_context_t *context = quirky_context(lender, platform, 0, &destroyed);
  maker.keeps_order = keeps_order, maker.keeps_tiles = keeps_tiles;
  quirky.PJRT_Client_BufferFromHostBuffer = making_upload;
  quirky.PJRT_Buffer_ToHostBuffer = making_download;
  return context;
}

static int is_blocked(const tenport_tensor_t *tensor) {
  return tenport_tensor_layout(tensor) == TENPORT_LAYOUT_BLOCKED && !tenport_tensor_strides(tensor) &&
         tenport_tensor_byte_size(tensor) == sizeof(float[6][8]) && counts_up(tensor);
}

static void a_plugin_makes_its_own_tiles(const char *platform, const char *tag) {
  tenport_context_t *context = making_context(platform, 1, 1);
  tenport_tensor_t *tensor, *host = counting_tensor(2, SHAPE), *tiles, *bytes, *other;
  OK(upload_as(context, tag, TENPORT_DTYPE_DEFAULT, &tensor));
  CHECK(is_blocked(tensor) && !tenport_tensor_data(tensor));
  CHECK(maker.layout.tiled.num_tiles == 2 && maker.ranks[0] == 2 && maker.sides[2] == 2 && maker.sides[3] == 1);

  tenport_convert_options_t format = TENPORT_INIT(tenport_convert_options_t);
  strcpy(format.layout_tag, tag);
  OK(tenport_tensor_convert(host, &format, &tiles));
  OK(tenport_tensor_view_bytes(tensor, &bytes));
  CHECK(reads_as(bytes, TENPORT_UINT8, tenport_tensor_data(tiles), sizeof(float[6][8])));

  void *buffer = tenport_tensor_buffer(tensor);
  OK(wrap(context, tag, buffer, &other));
  CHECK(is_blocked(other));
  tenport_tensor_release(other);
  FAILS(wrap(context, "{1,0:T(2,2)}", buffer, &other), TENPORT_INVALID_ARGUMENT, tag);
  OK(wrap(context, NULL, buffer, &other));
  CHECK(strcmp(platform, "tpu") == 0 ? tenport_tensor_strides(other) && counts_up(other) : is_blocked(other));
  tenport_tensor_release(other);

  OK(tenport_context_copy(context, tensor, 1, NULL, &other));
  CHECK(is_blocked(other) && quirk.layout == &maker.layout);
  tenport_tensor_t *all[] = {other, bytes, tiles, host, tensor};
  for (size_t i = 0; i < COUNT(all); i++) tenport_tensor_release(all[i]);
  release_context(context);
}

static void a_layout_that_the_plugin_does_not_make_is_refused(void) {
  tenport_context_t *context = making_context("tpu", 0, 0);
  tenport_tensor_t *tensor;
  FAILS(upload_as(context, "{0,1}", TENPORT_DTYPE_DEFAULT, &tensor), TENPORT_UNSUPPORTED, "ignores device layouts");
  release_context(context);

  context = making_context("tpu", 1, 0);
  OK(upload_as(context, "{0,1}", TENPORT_DTYPE_DEFAULT, &tensor));
  CHECK(counts_up(tensor) && tenport_tensor_strides(tensor)[1] == 5);
  tenport_tensor_release(tensor);
  OK(upload_as(context, "{1,0:T(2,4)}", TENPORT_DTYPE_DEFAULT, &tensor));
  FAILS(await_tensor(tensor), TENPORT_UNSUPPORTED, "another layout than {1,0:T(2,4)}");
  CHECK(!tenport_tensor_buffer(tensor));
  tenport_tensor_release(tensor);
  release_context(context);
}

int main(void) {
  lender = cpu_plugin_context();
  spy_on(lender);
  a_program_that_wants_a_column_major_argument_gets_one();
  a_plugin_makes_its_own_tiles("tpu", "{1,0:T(6,4)(2,1)}");
  a_plugin_makes_its_own_tiles("cuda", "{0,1:T(6,4)(2,1)}");
  a_layout_that_the_plugin_does_not_make_is_refused();
  tenport_context_release(lender);
  return 0;
}
