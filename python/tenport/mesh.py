"""Meshes of devices, and tensors that are spread over them."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, Unpack

from . import _native
from ._abi import Handle, array, c, convert_options, dtype_of, filled_by, integer, integers, produce, read_integers
from ._interop.dlpack import framework_named, framework_of, import_sharding
from ._keywords import lists_options
from ._native import from_dlpack
from ._output import Writing, write_into
from .description import Conversion, Description, DType, DTypeLike, ResultLayout, extents
from .event import Event
from .tensor import Tensor


@dataclass(frozen=True)
class Shard:
    """The devices along a mesh axis hold chunks of one dimension, cut as `torch.chunk` cuts them.

    Axes that shard the same dimension cut it by increasing `order`, and from the first to the last where that is equal.
    """

    dim: int
    order: int = 0

    def __repr__(self) -> str:
        return f"Shard(dim={self.dim!r}, order={self.order!r})" if self.order else f"Shard(dim={self.dim!r})"


@dataclass(frozen=True)
class Replicate:
    """The devices along a mesh axis hold the same values."""


@dataclass(frozen=True)
class PerDevice:
    """The devices along a mesh axis hold unrelated values."""


Placement = Shard | Replicate | PerDevice


def placement_of(fields: c.placement_t) -> Placement:
    if fields.kind == c.PLACEMENT_SHARD or fields.kind >= c.PLACEMENT_ORDERED_SHARD:
        return Shard(fields.dim, max(fields.kind - c.PLACEMENT_ORDERED_SHARD, 0))
    return Replicate() if fields.kind == c.PLACEMENT_REPLICATE else PerDevice()


class Mesh(Handle):
    """A grid of devices. `device_ids` are in row-major order, and count from 0 by default."""

    def __init__(self, shape: int | Sequence[int], device_ids: Sequence[int] | None = None) -> None:
        axes = integers(extents(shape), "the mesh's shape")
        ids = None if device_ids is None else integers(device_ids, "device_ids", 32)
        if ids is not None and len(ids) != math.prod(axes):
            raise ValueError(f"there are {len(ids)} device_ids for a mesh of {math.prod(axes)} devices")
        self._take(produce(c.mesh_create, axes, len(axes), ids))

    @property
    def shape(self) -> tuple[int, ...]:
        return read_integers(c.mesh_shape(self), c.mesh_rank(self))

    @property
    def device_ids(self) -> tuple[int, ...]:
        return read_integers(c.mesh_device_ids(self), c.mesh_device_count(self), 32)

    def index(self, coordinate: Sequence[int]) -> int:
        """The row-major position of a coordinate."""
        index, entries = ctypes.c_size_t(), integers(coordinate, "coordinate")
        c.mesh_index(self, entries, len(entries), ctypes.byref(index))
        return index.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mesh) and (self.shape, self.device_ids) == (other.shape, other.device_ids)

    def __hash__(self) -> int:
        return hash((self.shape, self.device_ids))

    def __reduce__(self) -> tuple[Any, ...]:
        return Mesh, (self.shape, self.device_ids)

    def __repr__(self) -> str:
        return f"Mesh({self.shape}, device_ids={self.device_ids})"


# Any stands for torch's and JAX's own types, which cannot be named without importing them.
MeshLike = Mesh | int | Sequence[int] | Any
Placements = Sequence[Placement] | Any


def placement_array(
    placements: Sequence[Placement] | None, mesh: Mesh, rank: int
) -> "ctypes.Array[c.placement_t] | None":
    if placements is None:
        return None
    if isinstance(placements, Shard | Replicate | PerDevice):
        raise TypeError(f"placements is a list with one for each axis of the mesh, such as [{placements!r}]")
    if len(placements) != len(mesh.shape):
        raise ValueError(f"there are {len(placements)} placements for a mesh of {len(mesh.shape)} axes")

    def fields(placement: Placement) -> tuple[int, int]:
        if isinstance(placement, Shard):
            dim, order = integer(placement.dim, "a shard's dim"), integer(placement.order, "a shard's order")
            if not 0 <= order < c.MAX_RANK:
                raise ValueError(f"a shard's order is {order}; it must be 0 to {c.MAX_RANK - 1}")
            kind = c.PLACEMENT_ORDERED_SHARD + order if order else c.PLACEMENT_SHARD
            return kind, dim + rank if -rank <= dim < 0 else dim
        if isinstance(placement, Replicate | PerDevice):
            return c.PLACEMENT_REPLICATE if isinstance(placement, Replicate) else c.PLACEMENT_PER_DEVICE, 0
        raise TypeError(f"a placement is {placement!r}; it must be a Shard, Replicate or PerDevice")

    return array(c.placement_t, [c.placement_t(*fields(placement)) for placement in placements])


def _read_sharding(
    mesh: MeshLike, placements: Placements | None, shape: Sequence[int]
) -> tuple[Mesh, "ctypes.Array[c.placement_t] | None", Sequence[int] | None]:
    """Also gives the ids of this process's devices, if the mesh is a framework's."""
    grid, placed, held = import_sharding(mesh, placements, shape)
    grid = grid if isinstance(grid, Mesh) else Mesh(grid)
    return grid, placement_array(placed, grid, len(shape)), held


class MeshTensor(Handle):
    """A mesh, a placement for each of its axes, and a tensor for each of its devices."""

    _ready: Event | None = None

    def __init__(
        self,
        shards: Sequence[object],
        mesh: MeshLike | None = None,
        placements: Placements | None = None,
        shape: Sequence[int] | None = None,
    ) -> None:
        """`shards` are in row-major order, with None where another process holds one. Placements default to
        `PerDevice`. The global `shape` is needed only if absent shards hide it."""
        tensors = [None if shard is None else from_dlpack(shard) for shard in shards]
        handles = (ctypes.c_void_p * len(tensors))(
            *[0 if tensor is None else tensor._as_parameter_ for tensor in tensors]
        )
        rank = max((tensor.ndim for tensor in tensors if tensor is not None), default=0)
        whole = None if shape is None else integers(shape, "shape")
        given = len(shards) if mesh is None else mesh
        mesh, placed, _ = _read_sharding(given, placements, shape if shape and len(shape) == rank else (0,) * rank)
        self._take(produce(c.mesh_tensor_create, mesh, placed, handles, len(handles), whole, len(whole or ())))

    @property
    def mesh(self) -> Mesh:
        return Mesh.from_address(c.mesh_tensor_mesh(self))

    @property
    def placements(self) -> tuple[Placement, ...]:
        return tuple(placement_of(c.mesh_tensor_placement(self, axis)) for axis in range(len(self.mesh.shape)))

    @property
    def dtype(self) -> DType:
        return dtype_of(c.mesh_tensor_dtype(self))

    @property
    def description(self) -> Description:
        """The global tensor's. A per-device axis has none."""
        return filled_by(c.mesh_tensor_describe, self)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The global shape, or None if an axis is per-device."""
        return None if PerDevice() in self.placements else self.description.shape

    @property
    def shards(self) -> list[Tensor | None]:
        """Every device's tensor in row-major order, with None where another process holds it."""
        return [self._shard(index) for index in range(c.mesh_device_count(self.mesh))]

    @property
    def ready(self) -> Event:
        """Completes when every shard is filled."""
        if self._ready is None:
            self._ready = Event.all([shard.ready for shard in self.shards if shard is not None])
        return self._ready

    def shard(self, *coordinate: int) -> Tensor | None:
        return self._shard(self.mesh.index(coordinate))

    def _shard(self, index: int) -> Tensor | None:
        borrowed = c.mesh_tensor_shard(self, index)
        return Tensor.from_address(borrowed) if borrowed else None

    def _wait(self) -> None:
        _native.wait_for_shards(self)

    @lists_options
    def convert(
        self, dtype: DTypeLike | None = None, layout: ResultLayout | None = None, **options: Unpack[Conversion]
    ) -> Self:
        """Converts every present shard, as `Tensor.convert` does."""
        fields = convert_options(dtype, layout, **options)
        self._wait()
        return self._adopt(produce(c.mesh_tensor_convert, self, fields))

    @lists_options
    def gather(
        self,
        dtype: DTypeLike | None = None,
        layout: ResultLayout | None = None,
        *,
        out: object = None,
        **options: Unpack[Conversion],
    ) -> Tensor:
        """The global tensor on the host, in one pass. `out` is a tensor without gaps, or a uint8 buffer."""
        self._wait()
        if out is None:
            return _native.adopt(produce(c.mesh_tensor_gather, self, convert_options(dtype, layout, **options)))
        with Writing(out) as destination:
            whole = self.description
            if destination.shape == whole.shape:
                dtype = destination.dtype if dtype is None else dtype
                if tile := destination.description.tile:
                    layout, options["tile"] = layout or "tile", options.get("tile") or tile
                elif destination.layout != "row_major":
                    layout = layout or destination.description.tag()
            result = whole.convert(dtype, layout, **options)
            if dtype is None and result.dtype.endswith("_b"):
                raise ValueError(f"give a dtype for out: seams between shards may turn {result.dtype} into bfloat16")
            fields = convert_options(dtype, layout, **options)
            return write_into(destination, result, c.mesh_tensor_gather_into, self, fields)

    def to_torch(self, device_mesh: Any = None) -> Any:
        """A `DTensor` of this rank's shard. Device ids are ranks, and nothing is sent between them.

        By default `device_mesh` is the one with these ranks that Tenport was last given, or else all ranks in a row.
        """
        return framework_named("Torch").from_mesh(self, device_mesh)

    def to_jax(self, mesh: Any = None) -> Any:
        """A sharded `jax.Array`, with each shard on JAX's device of its id.

        By default `mesh` is the one with these devices that Tenport was last given, or else a new one.
        """
        return framework_named("Jax").from_mesh(self, mesh)

    def to_ttnn(self, *, shape: Sequence[int] | None = None, device: Any = None, memory_config: Any = None) -> Any:
        """A ttnn tensor with the same shards and placements. The arguments are those of `tenport.to_ttnn`."""
        return _native.to_ttnn(self, shape, device, memory_config)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("a mesh tensor needs a copy, because its shards are gathered")
        return self.gather().__array__(dtype)

    def __jax_array__(self) -> Any:
        return self.gather().to_jax()

    def __reduce__(self) -> tuple[Any, ...]:
        # Replicas are one object, so they are stored once.
        distinct: dict[int, Tensor] = {}
        shards = [None if shard is None else distinct.setdefault(shard._as_parameter_, shard) for shard in self.shards]
        return MeshTensor, (shards, self.mesh, self.placements, self.shape)

    def __repr__(self) -> str:
        sharding = f"mesh={self.mesh.shape}, placements={self.placements}"
        return f"tenport.MeshTensor(shape={self.shape}, dtype={self.dtype}, {sharding})"


def distribute(
    x: object, mesh: MeshLike, placements: Placements | None = None, *, devices: Sequence[int] | None = None
) -> MeshTensor:
    """Spreads a tensor over a mesh, as views where it can, or reshards a sharded one in one pass.

    mesh: also torch's `DeviceMesh`, or JAX's `Mesh` or `NamedSharding`.
    placements: also torch's, or JAX's `PartitionSpec`. By default every axis replicates.
    devices: the ids of those that get a shard. By default all do, but of a framework's mesh only this process's.
    """
    framework = framework_of(x)
    source = (
        x if isinstance(x, MeshTensor) else framework.to_mesh(x, None) if framework.is_sharded(x) else from_dlpack(x)
    )
    mesh, placed, held = _read_sharding(mesh, placements, source.description.shape)
    held = held if devices is None else devices
    ids = None if held is None else integers(held, "devices", 32)
    if isinstance(source, Tensor):
        # Tiles that are cut are read. Views do not wait for the tensor's transfer.
        if source.tile and any(
            isinstance(placement_of(fields), Shard) and fields.dim >= source.ndim - 2 and extent > 1
            for fields, extent in zip(placed or (), mesh.shape, strict=False)
        ):
            source._wait()
        if ids is None:
            return MeshTensor._adopt(produce(c.tensor_distribute, source, mesh, placed))
        source = MeshTensor([source], 1, [Replicate()])
    else:
        source._wait()
    return MeshTensor._adopt(produce(c.mesh_tensor_redistribute, source, mesh, placed, ids, len(ids or ())))
