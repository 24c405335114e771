"""The cores and slices that ttnn's configs name, in the planner's terms."""

from typing import Any

import ttnn

_SHARDS = {"HEIGHT_SHARDED": "height", "BLOCK_SHARDED": "block", "WIDTH_SHARDED": "width"}
_SLICES = {"L1Full": "l1_full", "DRAMSliceHeight": "dram_height", "DRAMSliceWidth": "dram_width"}


def placement_of(conv: Any, memory: Any, slices: Any) -> dict[str, object]:
    """Fields of the planner's config. The extension reads the others, which every layer has."""
    fields = _sharded_input(memory) if memory.is_sharded() else {}
    if conv.override_output_sharding_config or conv.override_sharding_config:
        fields |= _overrides(conv)
    if slices is not None:
        fields |= {"slice_type": _SLICES[slices.slice_type.name], "num_slices": slices.num_slices}
    return fields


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
