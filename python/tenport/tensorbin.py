"""ttnn's .tensorbin files, with or without ttnn."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ._abi import Choices, c, integers
from .checkpoint import PathLike, c_path
from .description import extents
from .mesh import Mesh, MeshTensor
from .sharded import operand
from .tensor import Tensor

_BUFFER_TYPES = Choices("TENPORT_BUFFER_TYPE_", "buffer_type")
_MEMORY_LAYOUTS = Choices("TENPORT_MEMORY_LAYOUT_", "memory_layout")


class Origin(NamedTuple):
    """What ttnn said of a tensor that ours cannot: its memory config and its device mesh."""

    fields: c.tensorbin_t
    # The same memory as ttnn has it, where that differs: with the padding of its rows, or on ttnn's own grid.
    stored: Tensor | MeshTensor | None = None


# By object, so that a view or a conversion inherits nothing.
ORIGINS: WeakKeyDictionary[Tensor | MeshTensor, Origin] = WeakKeyDictionary()


def load_tensorbin(path: PathLike) -> Tensor | MeshTensor:
    """Maps a .tensorbin file. A write to the tensor never reaches it.

    `save_tensorbin` and `to_ttnn` give the result the file's memory config and device mesh again.
    """
    fields = c.tensorbin_t()
    try:
        with c_path(path) as encoded:
            c.tensorbin_open(encoded, fields)
        tensor = (
            Tensor.from_address(fields.tensor) if fields.tensor else MeshTensor.from_address(fields.mesh_tensor or 0)
        )
    finally:
        c.tensor_release(fields.tensor)
        c.mesh_tensor_release(fields.mesh_tensor)
    fields.tensor = fields.mesh_tensor = None
    ORIGINS[tensor] = Origin(fields)
    return tensor


def save_tensorbin(
    path: PathLike,
    x: object,
    *,
    shape: Sequence[int] | None = None,
    memory_config: Any = None,
    device_mesh: Sequence[int] | None = None,
) -> None:
    """Replaces `path` atomically with a tensor or a mesh tensor, as `ttnn.dump_tensor` would write it.

    shape: the logical shape that ttnn is to see for each shard. The padded shape and all the bytes stay.
    memory_config: a `ttnn.MemoryConfig`.
    device_mesh: the shape of the mesh device, where it is not the mesh tensor's own.
    """
    tensor, fields = as_stored(operand(x), shape, memory_config, device_mesh)
    setattr(fields, "tensor" if isinstance(tensor, Tensor) else "mesh_tensor", tensor._as_parameter_)
    with c_path(path) as encoded:
        c.tensorbin_save(encoded, fields)


def as_stored(
    tensor: Tensor | MeshTensor, shape: Sequence[int] | None, memory_config: Any, device_mesh: Sequence[int] | None
) -> tuple[Tensor | MeshTensor, c.tensorbin_t]:
    """The tensor to store, and all else that ttnn is to know. What is not given comes from the tensor's origin."""
    known, stored = ORIGINS.get(tensor) or Origin(c.tensorbin_t())
    tensor, fields = tensor if stored is None else stored, c.tensorbin_t.from_buffer_copy(known)
    if shape is not None:
        if not (label := extents(shape)):
            raise ValueError("shape is (); a label needs at least one dimension")
        set_extents(fields, "label", label)
    if memory_config is not None:
        set_memory_config(fields, memory_config)
    if device_mesh is not None and isinstance(tensor, MeshTensor):
        if (devices := extents(device_mesh)) != device_mesh_of(fields):
            tensor = _laid_onto(devices, tensor)
            set_extents(fields, "device_mesh", devices)
    return tensor, fields


def set_extents(fields: c.tensorbin_t, name: str, values: Sequence[int]) -> None:
    """The library refuses a rank that is too large."""
    entries = getattr(fields, name)
    entries[: len(values)] = integers(values, name)[: len(entries)]
    setattr(fields, f"{name.removesuffix('_shape')}_rank", len(values))


def device_mesh_of(fields: c.tensorbin_t) -> tuple[int, ...]:
    return tuple(fields.device_mesh[: fields.device_mesh_rank])


def set_memory_config(fields: c.tensorbin_t, config: Any) -> None:
    if not hasattr(config, "nd_shard_spec"):
        raise TypeError(f"memory_config is {config!r}; it must be a ttnn.MemoryConfig")
    # ttnn shows these three flags nowhere else.
    shown = str(config)
    is_nd = "created_with_nd_shard_spec=1" in shown
    fields.per_core_allocation = "per_core_allocation=1" in shown
    fields.range_lockstep_allocation = "range_lockstep_allocation=1" in shown
    fields.buffer_type = _BUFFER_TYPES.value(config.buffer_type)
    fields.memory_layout = c.MEMORY_LAYOUT_ND_SHARDED if is_nd else _MEMORY_LAYOUTS.value(config.memory_layout)
    fields.shard_rank = fields.shard_shape[0] = fields.core_range_count = fields.column_major = 0
    fields.shard_strategy = config.nd_shard_spec.shard_distribution_strategy.value if is_nd else 0
    if (spec := config.nd_shard_spec if is_nd else config.shard_spec) is not None:
        set_extents(fields, "shard_shape", tuple(spec.shard_shape if is_nd else spec.shape))
        ranges = spec.grid.ranges()
        fields.column_major, fields.core_range_count = spec.orientation.name == "COL_MAJOR", len(ranges)
        for entry, cores in zip(fields.core_ranges, ranges, strict=False):
            entry.first_x, entry.first_y = cores.start.x, cores.start.y
            entry.last_x, entry.last_y = cores.end.x, cores.end.y


def _laid_onto(devices: tuple[int, ...], tensor: MeshTensor) -> MeshTensor:
    """Places shards as ttnn's mappers do: in the mesh's first corner if they fit there, and else row by row."""
    grid = tensor.mesh.shape
    if math.prod(grid) > math.prod(devices):
        raise ValueError(f"the mesh tensor's {grid} shards do not fit the device mesh {devices}")
    fits = len(grid) == len(devices) and all(ours <= theirs for ours, theirs in zip(grid, devices, strict=True))
    ids = list(map(Mesh(devices).index, itertools.product(*map(range, grid)))) if fits else None
    return MeshTensor(tensor.shards, Mesh(grid, ids), tensor.placements, tensor.shape)
