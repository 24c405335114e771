/* Plans through the C ABI, and what is refused. tests/python/test_conv_plan.py holds the rules to ttnn's results. */
#include "check.h"

static const tenport_chip_t WORMHOLE = {.struct_size = sizeof WORMHOLE, .arch = TENPORT_CHIP_WORMHOLE};
static const tenport_conv_config_t DEFAULTS = TENPORT_INIT(tenport_conv_config_t);

static tenport_conv_options_t options = TENPORT_INIT(tenport_conv_options_t);
static int64_t shape[4];

static tenport_conv_layer_t square(int64_t in_channels, int64_t out_channels, int64_t size, int64_t kernel) {
  tenport_conv_layer_t layer = TENPORT_INIT(tenport_conv_layer_t);
  layer.in_channels = in_channels;
  layer.out_channels = out_channels;
  layer.input_height = layer.input_width = size;
  layer.kernel_height = layer.kernel_width = kernel;
  layer.padding_top = layer.padding_bottom = layer.padding_left = layer.padding_right = kernel / 2;
  return layer;
}

static tenport_status_t plan(tenport_conv_layer_t layer, tenport_conv_config_t config) {
  return tenport_conv_plan_weights(&layer, &config, &WORMHOLE, &options, shape);
}

static void the_stored_rows_outnumber_the_logical_ones(void) {
  tenport_conv_layer_t layer = square(64, 128, 56, 3);
  tenport_conv_config_t config = DEFAULTS;
  tenport_desc_t weight = desc_of(TENPORT_FLOAT32, 4, (int64_t[]){128, 64, 3, 3}), result = TENPORT_INIT(tenport_desc_t);
  config.shard_layout = TENPORT_MEMORY_LAYOUT_BLOCK_SHARDED;
  OK(plan(layer, config));
  OK(tenport_conv_describe_weights(&weight, 1, &options, &result));
  CHECK(options.layout == TENPORT_WEIGHT_BLOCK_SHARDED && options.in_splits == 8 && options.out_splits == 4);
  CHECK(shape[2] == 576 && shape[3] == 128 && result.shape[2] == 768 && same_dtype(result.dtype, TENPORT_BFLOAT16));

  FAILS(tenport_conv_plan_bias(&layer, &config, &WORMHOLE, &options, shape), TENPORT_INVALID_ARGUMENT, "has_bias");
  layer.has_bias = 1;
  OK(tenport_conv_plan_bias(&layer, &config, &WORMHOLE, &options, shape));
  CHECK(options.out_channels_multiple == 128 && shape[2] == 1 && shape[3] == 128);
}

static void the_chip_decides(void) {
  tenport_conv_layer_t layer = square(416, 416, 14, 3);
  tenport_conv_config_t config = DEFAULTS;
  tenport_chip_t chip = WORMHOLE;
  config.shard_layout = TENPORT_MEMORY_LAYOUT_BLOCK_SHARDED;
  chip.arch = TENPORT_CHIP_BLACKHOLE;
  OK(tenport_conv_plan_weights(&layer, &config, &chip, &options, shape));
  CHECK(options.out_splits == 13);
  chip.grid_x = 7;
  OK(tenport_conv_plan_weights(&layer, &config, &chip, &options, shape));
  CHECK(options.out_splits == 7);
  chip.free_l1 = 1000;
  FAILS(tenport_conv_plan_weights(&layer, NULL, &chip, &options, shape), TENPORT_INVALID_ARGUMENT, "free_l1 is 1000");
  chip.arch = TENPORT_CHIP_CUSTOM;
  FAILS(tenport_conv_plan_weights(&layer, NULL, &chip, &options, shape), TENPORT_INVALID_ARGUMENT, "grid is 7 x 0");
}

/* ttnn's public call pads these channels to 32, but a slice reaches the convolution row-major. */
static void a_sliced_tiled_input_pads_its_channels_to_8(void) {
  tenport_conv_layer_t layer = square(3, 16, 640, 6);
  tenport_conv_config_t config = DEFAULTS;
  layer.stride_height = layer.stride_width = 2;
  config.input_tiled = 1;
  OK(plan(layer, config));
  CHECK(options.in_channels_multiple == 8);
  config.slice_type = TENPORT_SLICE_L1_FULL;
  OK(plan(layer, config));
  CHECK(options.in_channels_multiple == 32);
  config.input_tiled = 0;
  config.input_channels = 16;
  OK(plan(layer, config));
  CHECK(options.in_channels_multiple == 16);
}

/* Its middle slices are the largest, so a search that starts each count at an end takes minutes. */
static void a_wide_layer_is_searched_to_the_end(void) {
  tenport_conv_layer_t layer = square(128, 2, 7, 7);
  layer.input_width = 8192;
  layer.kernel_width = 3;
  layer.stride_height = 2;
  layer.stride_width = 16;
  layer.padding_left = layer.padding_right = 64;
  layer.dilation_width = 512;
  layer.batch_size = 8;
  layer.transposed = 1;
  FAILS(plan(layer, DEFAULTS), TENPORT_INVALID_ARGUMENT, "no slices of the layer fit");
}

static void a_field_without_an_exact_answer_is_named(void) {
  const tenport_conv_layer_t layer = square(64, 64, 56, 3);
  tenport_conv_config_t config = DEFAULTS;
  config.enable_activation_reuse = 1;
  FAILS(plan(layer, config), TENPORT_UNSUPPORTED, "enable_activation_reuse");
  config.shard_layout = TENPORT_MEMORY_LAYOUT_HEIGHT_SHARDED;
  config.override_sharding_config = 1;
  OK(plan(layer, config));
  config.shard_layout = TENPORT_MEMORY_LAYOUT_BLOCK_SHARDED;
  FAILS(plan(layer, config), TENPORT_UNSUPPORTED, "override_sharding_config");
  config.core_grid_x = 2;
  config.core_grid_y = 7;
  OK(plan(layer, config));
  CHECK(options.in_splits == 2);
  config = DEFAULTS;
  config.reshard_if_not_optimal = 1;
  config.input_shard_layout = TENPORT_MEMORY_LAYOUT_HEIGHT_SHARDED;
  config.input_grid_x = config.input_grid_y = 7;
  config.input_shard_width = 64;
  FAILS(plan(layer, config), TENPORT_UNSUPPORTED, "reshard_if_not_optimal");
  config = DEFAULTS;
  config.input_dtype = TENPORT_BFLOAT8_B;
  FAILS(plan(layer, config), TENPORT_UNSUPPORTED, "input_tiled");
  config.weights_dtype = TENPORT_FLOAT16;
  FAILS(plan(layer, config), TENPORT_UNSUPPORTED, "weights_dtype is float16");
}

static void what_breaks_ttnn_is_refused(void) {
  tenport_conv_layer_t layer = square(32, 32, 64, 1);
  tenport_conv_config_t config = DEFAULTS;
  config.shard_layout = TENPORT_MEMORY_LAYOUT_WIDTH_SHARDED;
  config.act_block_w_div = 2;
  FAILS(plan(layer, config), TENPORT_INVALID_ARGUMENT, "act_block_w_div is 2");
  config = DEFAULTS;
  config.act_block_h_override = 4;
  FAILS(plan(layer, config), TENPORT_INVALID_ARGUMENT, "act_block_h_override is 4");

  layer.groups = 32;
  layer.input_height = 1;
  layer.kernel_width = layer.stride_width = 2;
  FAILS(plan(layer, DEFAULTS), TENPORT_INVALID_ARGUMENT, "1-D depthwise layer cannot fold");
  config = DEFAULTS;
  config.enable_kernel_stride_folding = TENPORT_FOLDING_OFF;
  OK(plan(layer, config));
  CHECK(options.broadcast_h == 1 && shape[2] == 64);
  layer.groups = 1;
  layer.dilation_width = 2;
  config.enable_kernel_stride_folding = TENPORT_FOLDING_ON;
  FAILS(plan(layer, config), TENPORT_INVALID_ARGUMENT, "dilation [1, 2]");

  layer = square(8, 32, 64, 4);
  layer.stride_height = layer.stride_width = 2;
  FAILS(plan(layer, config), TENPORT_UNSUPPORTED, "not into its own weight");
  config.input_in_l1 = 1;
  OK(plan(layer, config));
  CHECK(options.fold_height == 2);
}

static void nothing_is_dropped(void) {
  const tenport_conv_layer_t layer = square(8, 8, 8, 3);
  tenport_conv_config_t config = DEFAULTS;
  tenport_conv_options_t older = {.struct_size = offsetof(tenport_conv_options_t, fold_height)};
  FAILS(tenport_conv_plan_weights(&layer, NULL, &WORMHOLE, &older, shape), TENPORT_INVALID_ARGUMENT, "too small");
  config.num_slices = 2;
  FAILS(plan(layer, config), TENPORT_INVALID_ARGUMENT, "slice_type is not");
  config.input_grid_x = 2;
  FAILS(plan(layer, config), TENPORT_INVALID_ARGUMENT, "input_shard_layout is not set");
}

static void a_layer_that_cannot_exist_is_refused(void) {
  tenport_conv_layer_t layer = square(6, 8, 0, 3);
  FAILS(plan(layer, DEFAULTS), TENPORT_INVALID_ARGUMENT, "the input is [0, 0]");
  layer = square(6, 8, 100000, 3);
  FAILS(plan(layer, DEFAULTS), TENPORT_INVALID_ARGUMENT, "pixels");
  layer = square(6, 8, 4, 3);
  layer.groups = 4;
  FAILS(plan(layer, DEFAULTS), TENPORT_INVALID_ARGUMENT, "groups is 4");
  layer.groups = 2;
  layer.dilation_width = 3;
  FAILS(plan(layer, DEFAULTS), TENPORT_INVALID_ARGUMENT, "no output");
  layer.output_padding_width = 1;
  FAILS(plan(layer, DEFAULTS), TENPORT_INVALID_ARGUMENT, "only a transposed layer");
}

int main(void) {
  the_stored_rows_outnumber_the_logical_ones();
  the_chip_decides();
  a_sliced_tiled_input_pads_its_channels_to_8();
  a_wide_layer_is_searched_to_the_end();
  a_field_without_an_exact_answer_is_named();
  what_breaks_ttnn_is_refused();
  nothing_is_dropped();
  a_layer_that_cannot_exist_is_refused();
  return 0;
}
