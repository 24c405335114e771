"""Other frameworks' sharded tensors as mesh tensors that hold this process's shards."""

import sys
from typing import Any

from ._native import from_dlpack
from ._producers import is_a, is_jax
from .mesh import Mesh, MeshTensor, Placement, Replicate, Shard
from .tensor import Tensor


def _is_dtensor(x: object) -> bool:
    return is_a(type(x), "torch.distributed.tensor", "DTensor")


def from_sharded(x: Any) -> MeshTensor:
    """A torch `DTensor` or a `jax.Array`, without a copy. Other processes' shards are absent."""
    if _is_dtensor(x):
        return _from_dtensor(x)
    if is_jax(x):
        return _from_jax(x)
    raise TypeError(f"{type(x).__name__} is neither a torch DTensor nor a jax.Array")


def operand(x: Any) -> Tensor | MeshTensor:
    """An argument of a function that takes both single and mesh tensors."""
    if isinstance(x, (Tensor, MeshTensor)):
        return x
    if type(x).__module__ in ("torch", "numpy"):
        return from_dlpack(x)
    if _is_dtensor(x) or (is_jax(x) and len(x.sharding.device_set) > 1):
        return from_sharded(x)
    if is_a(type(x), "ttnn", "Tensor"):
        from ._interop.ttnn import from_ttnn

        return from_ttnn(x)
    return from_dlpack(x)


def _from_dtensor(x: Any) -> MeshTensor:
    placements: list[Placement] = []
    for placement in x.placements:
        if type(placement) is sys.modules["torch.distributed.tensor"].Shard:
            placements.append(Shard(placement.dim))
        elif placement.is_replicate():
            placements.append(Replicate())
        else:
            raise ValueError(
                f"the placement {placement!r} is neither Shard nor Replicate; redistribute the DTensor first"
            )
    mesh = Mesh(tuple(x.device_mesh.shape), x.device_mesh.mesh.flatten().tolist())
    coordinate = x.device_mesh.get_coordinate()
    if coordinate is None:
        raise ValueError("this process is not in the DTensor's mesh")
    shards: list[object] = [None] * len(mesh.device_ids)
    local = x.detach().to_local()
    shards[mesh.index(coordinate)] = local.wait() if hasattr(local, "wait") else local
    return MeshTensor(shards, mesh, placements, tuple(x.shape))


def _from_jax(x: Any) -> MeshTensor:
    sharding = x.sharding
    placements: list[Placement]
    if sharding.is_fully_replicated and not hasattr(sharding, "spec"):
        devices = sorted(sharding.device_set, key=lambda device: device.id)
        shape, placements = (len(devices),), [Replicate()]
    elif hasattr(sharding, "spec") and not getattr(sharding.spec, "unreduced", None):
        axes = list(sharding.mesh.axis_names)
        groups = [entry if isinstance(entry, tuple) else (entry,) if entry else () for entry in sharding.spec]
        dim_of = {axis: dim for dim, group in enumerate(groups) for axis in group}
        # Axes that split one dimension do so from the first to the last, so they take that order in the mesh.
        order = list(axes)
        for group in groups:
            for position, axis in zip(sorted(map(axes.index, group)), group, strict=True):
                order[position] = axis
        grid = sharding.mesh.devices.transpose([axes.index(axis) for axis in order])
        devices, shape = list(grid.flat), grid.shape
        placements = [Shard(dim_of[axis]) if axis in dim_of else Replicate() for axis in order]
    else:
        raise ValueError(f"the sharding {sharding} is not a NamedSharding of shards and replicas")
    local = {shard.device: shard.data for shard in x.addressable_shards}
    mesh = Mesh(shape, [device.id for device in devices])
    return MeshTensor([local.get(device) for device in devices], mesh, placements, x.shape)
