"""Meshes of devices, and tensors that are spread over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, Unpack

from . import _native
from ._interop.dlpack import framework_named, framework_of, import_sharding
from ._keywords import lists_options
from ._native import from_dlpack
from .description import Conversion, Description, DType, DTypeLike, ResultLayout
from .event import Event
from .tensor import Tensor, memory_of


@dataclass(frozen=True)
class Shard:
    """The devices along a mesh axis hold chunks of one dimension, cut as `torch.chunk` cuts them.

    Axes that shard the same dimension cut it by increasing `order`, and from the first to the last where that is equal.
    """

    dim: int
    """The tensor dimension that is cut."""
    order: int = 0
    """The axis cuts after those of a lower order."""

    def __repr__(self) -> str:
        return f"Shard(dim={self.dim!r}, order={self.order!r})" if self.order else f"Shard(dim={self.dim!r})"


@dataclass(frozen=True)
class Replicate:
    """The devices along a mesh axis hold the same values."""


@dataclass(frozen=True)
class PerDevice:
    """The devices along a mesh axis hold unrelated values."""


Placement = Shard | Replicate | PerDevice


class Mesh(_native.Handle):
    """A grid of devices. `device_ids` are in row-major order, and count from 0 by default."""

    def __init__(self, shape: int | Sequence[int], device_ids: Sequence[int] | None = None) -> None:
        self._own(_native.mesh_create(shape, device_ids))

    @property
    def shape(self) -> tuple[int, ...]:
        """The devices along each axis."""
        return _native.mesh_shape(self)

    @property
    def device_ids(self) -> tuple[int, ...]:
        """The devices' ids, in row-major order."""
        return _native.mesh_device_ids(self)

    def index(self, coordinate: Sequence[int]) -> int:
        """The row-major position of a coordinate."""
        return _native.mesh_index(self, coordinate)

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


def _read_sharding(
    mesh: MeshLike, placements: Placements | None, shape: Sequence[int]
) -> tuple[Mesh, list[Placement] | None, Sequence[int] | None]:
    """Also gives the ids of this process's devices, if the mesh is a framework's."""
    grid, placed, held = import_sharding(mesh, placements, shape)
    if isinstance(placed, Shard | Replicate | PerDevice):
        raise TypeError(f"placements is a list with one for each axis of the mesh, such as [{placed!r}]")

    def from_front(each: Placement) -> Placement:
        if isinstance(each, Shard) and -len(shape) <= each.dim < 0:
            return Shard(each.dim + len(shape), each.order)
        return each

    return grid if isinstance(grid, Mesh) else Mesh(grid), None if placed is None else [*map(from_front, placed)], held


class MeshTensor(_native.Handle):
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
        rank = max((tensor.ndim for tensor in tensors if tensor is not None), default=0)
        given = len(shards) if mesh is None else mesh
        mesh, placed, _ = _read_sharding(given, placements, shape if shape and len(shape) == rank else (0,) * rank)
        self._own(_native.mesh_tensor_create(mesh, placed, tensors, shape))

    @property
    def mesh(self) -> Mesh:
        """The grid of devices."""
        return _native.mesh_of(self)

    @property
    def placements(self) -> tuple[Placement, ...]:
        """One for each axis of the mesh."""
        return _native.placements_of(self)

    @property
    def dtype(self) -> DType:
        """The dtype of every shard."""
        return _native.shard_dtype(self)

    @property
    def description(self) -> Description:
        """The description of the global tensor. There is none if an axis is per-device."""
        return _native.describe_global(self)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The global shape, or None if an axis is per-device."""
        return None if PerDevice() in self.placements else self.description.shape

    @property
    def shards(self) -> list[Tensor | None]:
        """Every device's tensor in row-major order, with None where another process holds it."""
        return list(_native.shards_of(self))

    @property
    def ready(self) -> Event:
        """Completes when every shard is filled."""
        if self._ready is None:
            self._ready = Event.all([shard.ready for shard in self.shards if shard is not None])
        return self._ready

    def shard(self, *coordinate: int) -> Tensor | None:
        """The tensor at a coordinate of the mesh, or None if another process holds it."""
        return _native.shard_at(self, self.mesh.index(coordinate))

    def _wait(self) -> None:
        _native.wait_for_shards(self)

    @lists_options
    def convert(
        self, dtype: DTypeLike | None = None, layout: ResultLayout | None = None, **options: Unpack[Conversion]
    ) -> Self:
        """Converts every present shard, as `Tensor.convert` does."""
        self._wait()
        return self._of(_native.convert_shards(self, {"dtype": dtype, "layout": layout, **options}))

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
            return _native.gather(self, {"dtype": dtype, "layout": layout, **options})
        whole, destination = self.description, memory_of(out)
        if destination.shape == whole.shape:
            dtype = destination.dtype if dtype is None else dtype
            if tile := destination.tile:
                layout, options["tile"] = layout or "tile", options.get("tile") or tile
            elif destination.layout != "row_major":
                layout = layout or destination.description.tag()
        if dtype is None and whole.convert(None, layout, **options).dtype.endswith("_b"):
            raise ValueError(f"give a dtype for out: seams between shards may turn {whole.dtype} into bfloat16")
        return _native.gather_into(self, {"dtype": dtype, "layout": layout, **options}, out)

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

    # `_methods` adds it.
    to_ttnn: ClassVar[Callable[..., Any]]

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
    if isinstance(source, Tensor):
        # Tiles that are cut are read. Views do not wait for the tensor's transfer.
        if source.tile and any(
            isinstance(each, Shard) and each.dim >= source.ndim - 2 and extent > 1
            for each, extent in zip(placed or (), mesh.shape, strict=False)
        ):
            source._wait()
        if held is None:
            return _native.distribute(source, mesh, placed)
        source = MeshTensor([source], 1, [Replicate()])
    else:
        source._wait()
    return _native.redistribute(source, mesh, placed, held)
