"""ttnn's .tensorbin files, with or without ttnn."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from . import _native
from .checkpoint import PathLike, c_path
from .description import extents
from .mesh import Mesh, MeshTensor
from .sharded import operand
from .tensor import Tensor


@dataclass
class Settings:
    """What ttnn says of a tensor that ours cannot, as in `tenport_tensorbin_t`."""

    label: tuple[int, ...] = ()
    device_mesh: tuple[int, ...] = ()
    buffer_type: str = "dram"
    memory_layout: str = "interleaved"
    column_major: bool = False
    shard_strategy: int = 0
    per_core_allocation: bool = False
    range_lockstep_allocation: bool = False
    shard_shape: tuple[int, ...] = ()
    core_ranges: Sequence[tuple[int, int, int, int]] = ()

    @property
    def is_sharded(self) -> bool:
        return self.memory_layout != "interleaved"

    def set_memory_config(self, config: Any) -> None:
        if not hasattr(config, "nd_shard_spec"):
            raise TypeError(f"memory_config is {config!r}; it must be a ttnn.MemoryConfig")
        # ttnn shows these three flags nowhere else.
        shown = str(config)
        is_nd = "created_with_nd_shard_spec=1" in shown
        self.per_core_allocation = "per_core_allocation=1" in shown
        self.range_lockstep_allocation = "range_lockstep_allocation=1" in shown
        self.buffer_type = config.buffer_type.name.lower()
        self.memory_layout = "nd_sharded" if is_nd else config.memory_layout.name.lower()
        self.shard_strategy = config.nd_shard_spec.shard_distribution_strategy.value if is_nd else 0
        self.shard_shape, self.core_ranges, self.column_major = (), (), False
        if (spec := config.nd_shard_spec if is_nd else config.shard_spec) is not None:
            self.shard_shape = tuple(spec.shard_shape if is_nd else spec.shape)
            self.core_ranges = [(at.start.x, at.start.y, at.end.x, at.end.y) for at in spec.grid.ranges()]
            self.column_major = spec.orientation.name == "COL_MAJOR"


class Origin(NamedTuple):
    settings: Settings
    # The same memory as ttnn has it, where that differs: with the padding of its rows, or on ttnn's own grid.
    stored: Tensor | MeshTensor | None = None


# By object, so that a view or a conversion inherits nothing.
ORIGINS: WeakKeyDictionary[Tensor | MeshTensor, Origin] = WeakKeyDictionary()


def load_tensorbin(path: PathLike) -> Tensor | MeshTensor:
    """Maps a .tensorbin file. A write to the tensor never reaches it.

    `save_tensorbin` and `to_ttnn` give the result the file's memory config and device mesh again.
    """
    with c_path(path):
        tensor, settings = _native.tensorbin_open(path)
    ORIGINS[tensor] = Origin(Settings(**settings))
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
    tensor, settings = as_stored(operand(x), shape, memory_config, device_mesh)
    with c_path(path):
        _native.tensorbin_save(path, tensor, vars(settings))


def as_stored(
    tensor: Tensor | MeshTensor, shape: Sequence[int] | None, memory_config: Any, device_mesh: Sequence[int] | None
) -> tuple[Tensor | MeshTensor, Settings]:
    """The tensor to store, and all else that ttnn is to know. What is not given comes from the tensor's origin."""
    known, stored = ORIGINS.get(tensor) or Origin(Settings())
    tensor, settings = tensor if stored is None else stored, copy(known)
    if shape is not None:
        settings.label = extents(shape)
        if not settings.label:
            raise ValueError("shape is (); a label needs at least one dimension")
    if memory_config is not None:
        settings.set_memory_config(memory_config)
    devices = settings.device_mesh if device_mesh is None else extents(device_mesh)
    if isinstance(tensor, MeshTensor) and devices != settings.device_mesh:
        settings.device_mesh = devices
        placed = _native.mesh_place(Mesh(devices), tensor.mesh.shape)
        tensor = MeshTensor(tensor.shards, placed, tensor.placements, tensor.shape)
    return tensor, settings
