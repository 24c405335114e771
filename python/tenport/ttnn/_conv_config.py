"""ttnn's configs and devices in the planner's terms."""

import operator
from functools import lru_cache
from typing import Any

import ttnn

from .._native import ConvConfig

_CHIPS = {"WORMHOLE_B0": "wormhole", "BLACKHOLE": "blackhole"}
_SHARDS = {"HEIGHT_SHARDED": "height", "BLOCK_SHARDED": "block", "WIDTH_SHARDED": "width"}
_SLICES = {"L1Full": "l1_full", "DRAMSliceHeight": "dram_height", "DRAMSliceWidth": "dram_width"}
# The fields of Conv2dConfig that the planner takes as they are.
_PLAIN = (
    "enable_kernel_stride_folding",
    "act_block_h_override",
    "act_block_w_div",
    "override_sharding_config",
    "reshard_if_not_optimal",
    "transpose_shards",
    "full_inner_dim",
    "enable_activation_reuse",
    "enable_act_double_buffer",
    "enable_weights_double_buffer",
    "config_tensors_in_dram",
)
_plain_fields = operator.attrgetter(*_PLAIN)


def chip_of(device: Any) -> tuple[str, int, int, int]:
    grid, l1 = device.compute_with_storage_grid_size(), ttnn.get_memory_view(device, ttnn.BufferType.L1)
    return _CHIPS.get(device.arch()._name_, "custom"), grid.x, grid.y, l1.total_bytes_free_per_bank


def config_of(weights_dtype: str, given: dict[str, Any]) -> ConvConfig:
    """The config for the arguments of a preparation call, and perhaps `input_channels`."""
    conv, memory = given.get("conv_config") or ttnn.Conv2dConfig(), given["input_memory_config"]
    more: dict[str, object] = _sharded_input(memory) if memory.is_sharded() else {}
    if channels := given.get("input_channels"):
        more["input_channels"] = channels
    if conv.override_output_sharding_config or conv.override_sharding_config:
        more |= _overrides(conv)
    if (slices := given.get("slice_config") or given.get("dram_slice_config")) is not None:
        more |= {"slice_type": _SLICES[slices.slice_type.name], "num_slices": slices.num_slices}
    if (compute := given.get("compute_config")) is not None:
        more |= {"packer_l1_acc": compute.packer_l1_acc, "fp32_dest_acc_en": compute.fp32_dest_acc_en}
    output_dtype, shard_layout = given.get("output_dtype"), conv.shard_layout
    # An enum's hash and its `name` are Python calls, which a small layer would notice.
    return _config(
        weights_dtype,
        given["input_dtype"]._name_,
        None if output_dtype is None else output_dtype._name_,
        given["input_layout"] is ttnn.TILE_LAYOUT,
        conv.output_layout is ttnn.ROW_MAJOR_LAYOUT,
        memory.buffer_type._name_,
        None if shard_layout is None else shard_layout._name_,
        _plain_fields(conv),
        **more,
    )


@lru_cache(256)
def _config(
    weights_dtype: str,
    input_dtype: str,
    output_dtype: str | None,
    input_tiled: bool,
    output_row_major: bool,
    buffer_type: str,
    shard_layout: str | None,
    plain: tuple[object, ...],
    **more: object,
) -> ConvConfig:
    """A model's layers share a few configs."""
    config: Any = dict(zip(_PLAIN, plain, strict=True)) | more
    if config["act_block_w_div"] < 1:
        raise ValueError("act_block_w_div is 0; it must be at least 1")
    if buffer_type != "L1" and (buffer_type != "DRAM" or "input_shard_layout" in more):
        raise NotImplementedError("input_memory_config is neither in L1 nor interleaved in DRAM")
    dtypes = {"weights_dtype": weights_dtype, "input_dtype": input_dtype, "output_dtype": output_dtype}
    for name, dtype in dtypes.items():
        if dtype is not None and "float" not in dtype.lower():
            raise NotImplementedError(f"{name} is {dtype}")
        config[name] = dtype and dtype.lower()
    config |= {"input_in_l1": buffer_type == "L1", "input_tiled": input_tiled, "output_row_major": output_row_major}
    config["shard_layout"] = shard_layout and _shard_layout(shard_layout)
    return ConvConfig(config)


def _shard_layout(name: str) -> str:
    if name not in _SHARDS:
        raise NotImplementedError(f"there are no rules for the shard layout {name}")
    return _SHARDS[name]


def _sharded_input(memory: Any) -> dict[str, object]:
    layout, spec = _shard_layout(memory.memory_layout.name), memory.shard_spec
    if spec is None:
        raise NotImplementedError("input_memory_config has no shard_spec")
    x, y = _sides(spec.grid, layout == "block")
    return {
        "input_shard_layout": layout,
        "input_shards_col_major": spec.orientation == ttnn.ShardOrientation.COL_MAJOR,
        "input_grid_x": x,
        "input_grid_y": y,
        "input_shard_height": spec.shape[0],
        "input_shard_width": spec.shape[1],
    }


def _overrides(conv: Any) -> dict[str, object]:
    if (cores := conv.core_grid) is None:
        raise ValueError("override_sharding_config and override_output_sharding_config need a core_grid")
    fields: dict[str, object] = {}
    if conv.override_sharding_config:
        is_block = conv.shard_layout is ttnn.TensorMemoryLayout.BLOCK_SHARDED
        if conv.shard_layout is None:
            raise NotImplementedError("override_sharding_config is set without a shard_layout")
        fields["core_grid_x"], fields["core_grid_y"] = _sides(cores, is_block)
    if conv.override_output_sharding_config:
        fields["output_grid_x"], fields["output_grid_y"] = _sides(cores, True)
    return fields


def _sides(cores: Any, is_block: bool) -> tuple[int, int]:
    box = cores.bounding_box().grid_size()
    return (box.x, box.y) if is_block else (cores.num_cores(), 1)
