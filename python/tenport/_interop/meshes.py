"""What holds for any framework's mesh."""

import itertools
import math
from collections.abc import Sequence

from .._native import shard_at
from ..mesh import Mesh, MeshTensor, PerDevice, Placement, Shard
from ..tensor import Tensor


def cutting_axes(placements: Sequence[Placement]) -> dict[int, list[int]]:
    """The mesh axes that shard each dimension, in the order in which they cut it."""
    shards = [(each.order, axis, each.dim) for axis, each in enumerate(placements) if isinstance(each, Shard)]
    return {dim: [axis for _, axis, own in sorted(shards) if own == dim] for *_, dim in shards}


def global_shape(tensor: MeshTensor, result: str) -> tuple[int, ...]:
    if tensor.shape is None:
        axis = tensor.placements.index(PerDevice())
        raise ValueError(f"mesh axis {axis} is PerDevice, so the shards form no {result}; export them one by one")
    return tensor.shape


def axes_in(theirs: Mesh, ours: Mesh) -> list[int]:
    """For each of our axes, the one of theirs that runs through the same devices."""
    unused = dict(enumerate(_edges(theirs)))
    axes = []
    for edge in _edges(ours):
        axes += [axis for axis, other in unused.items() if other == edge][:1]
        unused = {axis: other for axis, other in unused.items() if axis not in axes}
    if unused or len(axes) < len(ours.shape) or transposed(theirs, axes) != ours:
        raise ValueError(f"the tensor is on {ours}, not on {theirs}; distribute it over that mesh first")
    return axes


def _strides(mesh: Mesh) -> list[int]:
    shape = mesh.shape
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _edges(mesh: Mesh) -> list[tuple[int, ...]]:
    """The devices along each axis, from the first one."""
    ids = mesh.device_ids
    return [ids[: extent * stride : stride] for extent, stride in zip(mesh.shape, _strides(mesh), strict=True)]


def transposed(mesh: Mesh, axes: Sequence[int]) -> Mesh:
    shape, ids, strides = mesh.shape, mesh.device_ids, _strides(mesh)
    offsets = itertools.product(*[range(0, shape[axis] * strides[axis], strides[axis]) for axis in axes])
    return Mesh([shape[axis] for axis in axes], [ids[sum(offset)] for offset in offsets])


def shard_on(tensor: MeshTensor, device_id: int) -> Tensor:
    if (shard := shard_at(tensor, tensor.mesh.device_ids.index(device_id))) is None:
        raise LookupError(f"the shard of device {device_id}, which is this process's, is absent")
    return shard
