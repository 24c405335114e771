/* The main job: a grouped convolution is planned as ttnn will run it, and its weight is prepared for that.
 *
 *   prepare_weights                                        a ResNeXt layer, split over a 1x2 mesh
 *   prepare_weights CHECKPOINT TENSOR GROUPS DTYPE [FILE]  a real weight as a plain matrix; FILE gets its bytes
 */
#define _POSIX_C_SOURCE 200809L

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <tenport_dlpack.h>

/* The channels and groups are those of one device. */
enum { DEVICES = 2, CHANNELS = 512, GROUPS = 16, GROUP_WIDTH = CHANNELS / GROUPS, SIDE = 3, TAPS = SIDE * SIDE };
enum { OUTPUTS = DEVICES * CHANNELS, DEVICE_VALUES = CHANNELS * GROUP_WIDTH * TAPS };

static void check(tenport_status_t status) {
  if (status == TENPORT_OK) return;
  fprintf(stderr, "error: %s (%s)\n", tenport_last_error(), tenport_status_name(status));
  exit(1);
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void print_tensor(const char *label, const tenport_tensor_t *tensor) {
  char dtype[TENPORT_DTYPE_NAME_SIZE];
  check(tenport_dtype_name(tenport_tensor_dtype(tensor), dtype, sizeof dtype));
  printf("%-9s %s [", label, dtype);
  for (int32_t dim = 0; dim < tenport_tensor_rank(tensor); dim++) {
    printf("%s%" PRId64, dim ? ", " : "", tenport_tensor_shape(tensor)[dim]);
  }
  printf("]%s, %zu bytes\n", tenport_tensor_layout(tensor) == TENPORT_LAYOUT_TILE ? " in tiles" : "",
         tenport_tensor_byte_size(tensor));
}

static void print_speed(double elapsed, size_t bytes) {
  printf("time      %.2f ms, %.1f GB/s (%s, %d threads)\n", elapsed * 1e3, (double)bytes / elapsed * 1e-9,
         tenport_isa(), (int)tenport_threads_count());
}

/* Small integers, so that bfloat16 holds them and both convolutions are exact. */
static float *random_values(size_t count) {
  float *values = malloc(count * sizeof *values);
  if (!values) abort();
  for (size_t i = 0; i < count; i++) values[i] = (float)(rand() % 31 - 15);
  return values;
}

static void free_weight(DLManagedTensorVersioned *managed) { free(managed->dl_tensor.data); }

static int64_t round_up(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

/* The row in which ttnn's kernel looks for an input channel's tap, by the table in docs/convolution-weights.md. */
static int64_t row_of(const tenport_conv_options_t *plan, int channel, int tap) {
  int64_t run = round_up(CHANNELS, plan->in_channels_multiple) / plan->in_splits;
  int64_t kernel_row = plan->layout == TENPORT_WEIGHT_MATRIX ? SIDE * run : round_up(SIDE * run, 32);
  return (channel / run * SIDE + tap / SIDE) * kernel_row + tap % SIDE * run + channel % run;
}

/* One output pixel, from a window of [TAPS][CHANNELS]: a product with the matrix against the direct sum. */
static int count_wrong_outputs(const float *weight, const tenport_conv_options_t *plan, const DLTensor *matrix,
                               const float *window) {
  int wrong = 0;
  for (int output = 0; output < CHANNELS; output++) {
    const float *column = (const float *)matrix->data + output;
    int first_channel = output / GROUP_WIDTH * GROUP_WIDTH;
    float direct = 0, product = 0;
    for (int i = 0; i < GROUP_WIDTH * TAPS; i++) {
      direct += weight[output * GROUP_WIDTH * TAPS + i] * window[i % TAPS * CHANNELS + first_channel + i / TAPS];
    }
    for (int i = 0; i < TAPS * CHANNELS; i++) {
      product += window[i] * column[row_of(plan, i % CHANNELS, i / CHANNELS) * matrix->strides[2]];
    }
    wrong += direct != product;
  }
  return wrong;
}

/* How ttnn lays out one device's weight for a 14 x 14 input, under its default config on a Wormhole. */
static tenport_conv_options_t plan_layer(void) {
  const tenport_conv_layer_t layer = {
      .struct_size = sizeof layer,
      .in_channels = CHANNELS, .out_channels = CHANNELS, .groups = GROUPS,
      .input_height = 14, .input_width = 14, .kernel_height = SIDE, .kernel_width = SIDE,
      .padding_top = 1, .padding_bottom = 1, .padding_left = 1, .padding_right = 1,
  };
  const tenport_chip_t chip = {.struct_size = sizeof chip, .arch = TENPORT_CHIP_WORMHOLE};
  tenport_conv_options_t plan = TENPORT_INIT(tenport_conv_options_t);
  int64_t label[4];
  check(tenport_conv_plan_weights(&layer, NULL, &chip, &plan, label));
  printf("layer     %d to %d channels in %d groups, %dx%d, on each of %d devices\n", CHANNELS, CHANNELS, GROUPS, SIDE,
         SIDE, DEVICES);
  printf("plan      %" PRId64 " x %" PRId64 " blocks; ttnn's logical shape is [1, 1, %" PRId64 ", %" PRId64 "]\n",
         plan.in_splits, plan.out_splits, label[2], label[3]);
  return plan;
}

static int run_demo(void) {
  const tenport_conv_options_t plan = plan_layer();

  /* What a framework would hand over. */
  float *values = random_values(DEVICES * DEVICE_VALUES), *window = random_values(TAPS * CHANNELS);
  int64_t shape[] = {OUTPUTS, GROUP_WIDTH, SIDE, SIDE};
  DLManagedTensorVersioned managed = {
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .deleter = free_weight,
      .dl_tensor = {.data = values, .device = {kDLCPU, 0}, .ndim = 4, .dtype = {kDLFloat, 32, 1}, .shape = shape},
  };
  tenport_tensor_t *weight;
  check(tenport_dlpack_import(&managed, NULL, &weight));
  print_tensor("weight", weight);

  /* Each device gets half of the groups, and runs them as a convolution of its own. */
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *sharded, *prepared;
  const tenport_placement_t placements[] = {{TENPORT_PLACEMENT_REPLICATE, 0}, {TENPORT_PLACEMENT_SHARD, 0}};
  check(tenport_mesh_create((int64_t[]){1, DEVICES}, 2, NULL, &mesh));
  check(tenport_tensor_distribute(weight, mesh, placements, &sharded));

  double start = seconds();
  check(tenport_conv_prepare_mesh_weights(sharded, GROUPS, &plan, &prepared));
  double elapsed = seconds() - start;

  int wrong = 0;
  size_t bytes = tenport_tensor_byte_size(weight);
  tenport_convert_options_t as_float = TENPORT_INIT(tenport_convert_options_t);
  as_float.dtype = TENPORT_FLOAT32;
  for (int device = 0; device < DEVICES; device++) {
    const tenport_tensor_t *shard = tenport_mesh_tensor_shard(prepared, (size_t)device);
    print_tensor(device ? "device 1" : "device 0", shard);
    bytes += tenport_tensor_byte_size(shard);

    tenport_tensor_t *matrix;
    DLManagedTensorVersioned *exported;
    check(tenport_tensor_convert(shard, &as_float, &matrix));
    check(tenport_dlpack_export(matrix, TENPORT_COPY_NEVER, &exported));
    tenport_tensor_release(matrix); /* The export keeps the memory alive. */
    wrong += count_wrong_outputs(values + device * DEVICE_VALUES, &plan, &exported->dl_tensor, window);
    exported->deleter(exported);
  }
  print_speed(elapsed, bytes);
  printf("check     %d of %d outputs equal a direct grouped convolution\n", OUTPUTS - wrong, OUTPUTS);

  tenport_mesh_tensor_release(prepared);
  tenport_mesh_tensor_release(sharded);
  tenport_mesh_release(mesh);
  tenport_tensor_release(weight);
  free(window);
  return wrong != 0;
}

static int write_bytes(const char *path, const tenport_tensor_t *tensor) {
  size_t size = tenport_tensor_byte_size(tensor);
  FILE *file = fopen(path, "wb");
  int written = file && fwrite(tenport_tensor_data(tensor), 1, size, file) == size;
  if (file && fclose(file) == 0 && written) return 0;
  perror(path);
  return 1;
}

static int prepare_from_checkpoint(const char *path, const char *name, int64_t groups, const char *dtype, const char *output) {
  tenport_conv_options_t options = TENPORT_INIT(tenport_conv_options_t);
  tenport_checkpoint_t *checkpoint;
  tenport_tensor_t *weight, *prepared;
  check(tenport_dtype_parse(dtype, &options.dtype));
  check(tenport_checkpoint_open(path, &checkpoint));
  check(tenport_checkpoint_get(checkpoint, name, &weight));
  tenport_checkpoint_release(checkpoint); /* The tensor keeps the file mapped. */
  print_tensor("weight", weight);

  double start = seconds();
  check(tenport_conv_prepare_weights(weight, groups, &options, &prepared));
  double elapsed = seconds() - start;
  print_tensor("prepared", prepared);
  print_speed(elapsed, tenport_tensor_byte_size(weight) + tenport_tensor_byte_size(prepared));

  int failed = output && write_bytes(output, prepared);
  tenport_tensor_release(prepared);
  tenport_tensor_release(weight);
  return failed;
}

int main(int argc, char **argv) {
  if (argc == 1) return run_demo();
  if (argc == 5 || argc == 6) {
    char *end;
    int64_t groups = strtoll(argv[3], &end, 10);
    if (end != argv[3] && !*end) return prepare_from_checkpoint(argv[1], argv[2], groups, argv[4], argv[5]);
    fprintf(stderr, "error: GROUPS is \"%s\", which is not a number\n", argv[3]);
  }
  fprintf(stderr, "usage: %s [CHECKPOINT TENSOR GROUPS DTYPE [FILE]]\n", argv[0]);
  return 2;
}
