"""ttnn's calls for a case of conv_cases.py. `library` is ttnn or tenport.ttnn."""

import mock_chip
from mock_chip import ttnn

_OWN_NAMES = (
    "act_block_h_override act_block_w_div enable_kernel_stride_folding override_sharding_config "
    "reshard_if_not_optimal transpose_shards full_inner_dim enable_activation_reuse enable_act_double_buffer "
    "enable_weights_double_buffer config_tensors_in_dram"
).split()
_SLICE_TYPES = {
    "l1_full": ttnn.Conv2dL1FullSliceConfig.slice_type,
    "dram_height": ttnn.Conv2dDRAMSliceHeight,
    "dram_width": ttnn.Conv2dDRAMSliceWidth,
}


def _shard_layout(name):
    return name and getattr(ttnn.TensorMemoryLayout, f"{name.upper()}_SHARDED")


def _grid(x, y):
    return ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(x - 1, y - 1))])


def _input(config):
    memory = ttnn.L1_MEMORY_CONFIG if config.get("input_in_l1") else ttnn.DRAM_MEMORY_CONFIG
    if "input_shard_layout" in config:
        order = ttnn.ShardOrientation["COL_MAJOR" if config.get("input_shards_col_major") else "ROW_MAJOR"]
        cores = _grid(config["input_grid_x"], config["input_grid_y"])
        spec = ttnn.ShardSpec(cores, (2048, config["input_shard_width"]), order)
        memory = ttnn.MemoryConfig(_shard_layout(config["input_shard_layout"]), ttnn.BufferType.L1, spec)
    return {
        "input_memory_config": memory,
        "input_layout": ttnn.TILE_LAYOUT if config.get("input_tiled") else ttnn.ROW_MAJOR_LAYOUT,
        "input_dtype": getattr(ttnn, config.get("input_dtype", "bfloat16")),
    }


def _shared(layer, config):
    """The arguments that ttnn's convolutions share with their preparation calls."""
    conv = ttnn.Conv2dConfig(
        weights_dtype=getattr(ttnn, config.get("weights_dtype", "bfloat16")),
        shard_layout=_shard_layout(config.get("shard_layout")),
        output_layout=ttnn.ROW_MAJOR_LAYOUT if config.get("output_row_major") else ttnn.TILE_LAYOUT,
        **{name: config[name] for name in _OWN_NAMES if name in config},
    )
    if "output_grid_x" in config:
        conv.override_output_sharding_config = True
        conv.core_grid = _grid(config["output_grid_x"], config["output_grid_y"])
    names = "in_channels out_channels batch_size kernel_size stride padding dilation groups".split()
    arguments = {name: getattr(layer, name) for name in names} | {"device": mock_chip.device(), "conv_config": conv}
    arguments["input_height"], arguments["input_width"] = layer.input_size
    if compute := {name: config[name] for name in ("packer_l1_acc", "fp32_dest_acc_en") if name in config}:
        arguments["compute_config"] = ttnn.init_device_compute_kernel_config(
            mock_chip.device().arch(),
            packer_l1_acc="packer_l1_acc" in compute,
            fp32_dest_acc_en="fp32_dest_acc_en" in compute,
        )
    if "slice_type" in config:
        arguments["dram_slice_config" if layer.transposed else "slice_config"] = ttnn.Conv2dSliceConfig(
            slice_type=_SLICE_TYPES[config["slice_type"]], num_slices=config.get("num_slices", 0)
        )
    return arguments


def bias_arguments(layer, config):
    output_dtype = getattr(ttnn, config["output_dtype"]) if "output_dtype" in config else None
    return _shared(layer, config) | _input(config) | {"output_dtype": output_dtype}


def weight_arguments(layer, config):
    arguments = bias_arguments(layer, config) | {"has_bias": layer.has_bias, "weights_format": "OIHW"}
    return arguments | ({"weights_format": "IOHW", "output_padding": layer.output_padding} if layer.transposed else {})


def weight_call(library, layer):
    return library.prepare_conv_transpose2d_weights if layer.transposed else library.prepare_conv_weights


def prepare_weights(library, weight, layer, config, **more):
    return weight_call(library, layer)(weight_tensor=weight, **weight_arguments(layer, config) | more)


def prepare_bias(library, bias, layer, config, **more):
    call = library.prepare_conv_transpose2d_bias if layer.transposed else library.prepare_conv_bias
    return call(bias_tensor=bias, **bias_arguments(layer, config) | more)


def convolve(weight, bias, layer, config):
    """Dry-runs the layer on an interleaved input. Gives the converters called: none if it took the weight as it is."""
    memory, layout, dtype = _input(config).values()
    with mock_chip.dry_run() as run:
        shape = ttnn.Shape([layer.batch_size, *layer.input_size, layer.in_channels])
        x = ttnn.allocate_tensor_on_device(shape, dtype, layout, mock_chip.device(), memory)
        op = ttnn.conv_transpose2d if layer.transposed else ttnn.conv2d
        op(input_tensor=x, weight_tensor=weight, bias_tensor=bias, **_shared(layer, config))
    return run.converters
