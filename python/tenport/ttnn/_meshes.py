"""ttnn's mesh mappers and composers do not show what they do, so each is tried on a tensor of almost no size."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import ttnn

from .._interop.ttnn import to_ttnn
from .._interop.ttnn.buffers import as_tuple
from .._interop.ttnn.reading import topology_of
from .._native import from_dlpack
from ..mesh import MeshTensor, Shard, distribute
from ..tensor import Tensor, from_raw, zeros
from ..tensorbin import Settings


class Distribution(NamedTuple):
    """How a tensor lies on a mesh. Two are equal if each device gets the same part."""

    shard_shape: tuple[int, ...]
    devices: tuple[int, ...] = (1, 1)
    # The extent of each axis that has several shards, with the dimension that it cuts, or None for replicas.
    axes: tuple[tuple[int, int | None], ...] = ()
    device_ids: tuple[int, ...] = (0,)

    def whole_shape(self) -> tuple[int, ...]:
        return tuple(size * self.cuts(dim) for dim, size in enumerate(self.shard_shape))

    def cuts(self, dim: int) -> int:
        return math.prod(count for count, cut in self.axes if cut == dim)

    def __str__(self) -> str:
        dims = [dim for _, dim in self.axes]
        spread = f" on devices {list(self.device_ids)} of a {self.devices} mesh, cut along {dims}" if dims else ""
        return f"a tensor of the shape {self.whole_shape()}{spread}"


def distribution_of(tensor: Any, shard_shape: tuple[int, ...]) -> Distribution:
    devices = as_tuple(tensor.host_buffer().shape())
    if math.prod(devices) == 1:
        return Distribution(shard_shape)
    mesh, placements = topology_of(tensor, devices, len(shard_shape))
    axes = zip(mesh.shape, (getattr(placement, "dim", None) for placement in placements), strict=True)
    return Distribution(shard_shape, devices, tuple(axis for axis in axes if axis[0] > 1), mesh.device_ids)


def mapped_distribution(shape: tuple[int, ...], mapper: Any) -> Distribution:
    """What the mapper would make of a tensor of this shape."""
    uncut = distribution_of(_probe(shape, mapper), shape)
    return uncut._replace(shard_shape=tuple(-(-size // uncut.cuts(dim)) for dim, size in enumerate(shape)))


def _probe(shape: tuple[int, ...], mapper: Any) -> Any:
    """It is empty, but has the tensor's extents counted from either end."""
    return ttnn.Tensor(tensor=zeros((*shape, 0, *shape), "uint8"), mesh_mapper=mapper)


def spread(whole: Tensor, mapper: Any, settings: Settings) -> tuple[MeshTensor, tuple[int, ...], Any]:
    """The shards that the mapper would cut, as views, their shape, and its topology. It sets the device mesh."""
    if ttnn.using_distributed_env():
        raise NotImplementedError("the mesh spans several hosts")
    mapper = mapper.unwrap() if isinstance(mapper, ttnn.ReplicateTensorToMeshWrapper) else mapper
    dims = [placement.dim for placement in mapper.config().placements if isinstance(placement, ttnn.PlacementShard)]
    if not all(-whole.ndim <= dim < whole.ndim for dim in dims) or len({dim % whole.ndim for dim in dims}) < len(dims):
        raise ValueError(f"the mapper shards the dimensions {dims} of {whole.ndim}")
    probe = _probe(whole.shape, mapper)
    devices = as_tuple(probe.host_buffer().shape())
    settings.device_mesh = devices
    shards = distribute(whole, *topology_of(probe, devices, whole.ndim))
    shapes = {shard.shape for shard in shards.shards if shard is not None}
    if len(shapes) > 1:
        raise ValueError(f"the shards have the shapes {sorted(shapes)}")
    return shards, shapes.pop(), probe.tensor_topology()


def compose(shards: Sequence[Tensor | None], devices: tuple[int, ...], composer: Any) -> Tensor:
    """The whole that the composer would make of each device's shard."""
    rank = next(shard.ndim for shard in shards if shard is not None)
    if ttnn.using_distributed_env() or not rank:
        raise NotImplementedError("the mesh spans several hosts, or the shards are scalars")
    numbered = [
        None if shard is None else from_raw(position.to_bytes(4, "little"), shape=(1,) * rank, dtype="int32")
        for position, shard in enumerate(shards)
    ]
    grid = from_dlpack(to_ttnn(MeshTensor(numbered, devices)).to_torch(mesh_composer=composer))
    order = memoryview(grid.reshape(-1))
    return MeshTensor([shards[at] for at in order], grid.shape, [Shard(dim) for dim in range(rank)]).gather()
