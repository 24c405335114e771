"""ttnn's calls for a case of conv_cases.py. `library` is ttnn or tenport.ttnn."""

import math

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
        spec = ttnn.ShardSpec(cores, (config["input_shard_height"], config["input_shard_width"]), order)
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
    if "core_grid_x" in config:
        conv.core_grid = _grid(config["core_grid_x"], config["core_grid_y"])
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


def _output_dtype(config):
    return getattr(ttnn, config["output_dtype"]) if "output_dtype" in config else None


def bias_arguments(layer, config):
    return _shared(layer, config) | _input(config) | {"output_dtype": _output_dtype(config)}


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


def convolve(weight, bias, layer, config, as_1d=False):
    """Dry-runs the layer's op, and gives the weight and the bias that were uploaded for it."""
    arguments, name = _shared(layer, config), "conv_transpose2d" if layer.transposed else "conv2d"
    if layer.transposed:
        arguments["output_padding"] = layer.output_padding
    elif as_1d:
        name, padding = "conv1d", layer.padding[2:] or layer.padding[1]
        arguments |= {key: arguments[key][1] for key in ("kernel_size", "stride", "dilation")}
        arguments |= {"padding": padding, "input_length": arguments.pop("input_width")}
        del arguments["input_height"]
    memory, layout, dtype = _input(config).values()
    extents = layer.batch_size, *layer.input_size
    shape = (1, 1, math.prod(extents)) if memory.is_sharded() or layer.batch_size % 2 == 0 else extents
    with mock_chip.dry_run():
        shape = ttnn.Shape([*shape, config.get("input_channels", layer.in_channels)])
        x = ttnn.allocate_tensor_on_device(
            ttnn.TensorSpec(shape, dtype, layout, *_spec_memory(memory)), mock_chip.device()
        )
        with mock_chip.uploads() as uploads:
            getattr(ttnn, name)(
                input_tensor=x, weight_tensor=weight, bias_tensor=bias, dtype=_output_dtype(config), **arguments
            )
    return [tensor for tensor in uploads if "FLOAT" in tensor.dtype.name]


def _spec_memory(memory):
    return (
        (memory.memory_layout, memory.shard_spec, memory.buffer_type) if memory.is_sharded() else (memory.buffer_type,)
    )
