"""From ttnn's host tensors to ours."""

import ctypes
import math
import tempfile
from typing import Any

from ..._native import from_buffer
from ...description import Description
from ...mesh import Mesh, MeshTensor, PerDevice, Placement, Replicate, Shard
from ...tensor import Tensor, reinterpret
from ...tensorbin import ORIGINS, Origin, Settings, load_tensorbin
from .buffers import as_tuple, buffers, describe, module
from .pages import is_writable, private_twin

Shards = list[Tensor | None]


def from_ttnn(tensor: Any) -> Tensor | MeshTensor:
    """A `Tensor` over a host ttnn tensor's stored bytes, without a copy. Several shards give a `MeshTensor`.

    What `ttnn.load_tensor` mapped is read-only. Transposed tiles are copied into ordinary ones.
    """
    ttnn = module()
    if not isinstance(tensor, ttnn.Tensor):
        raise TypeError(f"{type(tensor).__name__} is not a ttnn tensor")
    if tensor.storage_type() != ttnn.StorageType.HOST:
        raise BufferError("the ttnn tensor is on a device; call ttnn.from_device first")
    if has_transposed_tiles(tensor):
        with tempfile.NamedTemporaryFile(suffix=".tensorbin") as file:
            ttnn.dump_tensor(file.name, tensor, mode=ttnn.DumpTensorMode.LOCAL)
            return load_tensorbin(file.name)

    logical, config, (devices, held) = description_of(tensor), tensor.memory_config(), buffers(tensor)
    stored = _assemble(tensor, devices, _views(held, logical))
    has_gaps = logical.tile is None and tensor.volume() != tensor.logical_volume()
    if isinstance(stored, Tensor) and not has_gaps and config == ttnn.DRAM_MEMORY_CONFIG:
        return stored

    result, settings = stored if isinstance(stored, Tensor) else _over(devices, stored), Settings()
    settings.set_memory_config(config)
    settings.device_mesh = devices
    if has_gaps:
        padded = as_tuple(tensor.padded_shape)
        settings.label = logical.shape
        stored = _assemble(tensor, devices, _views(held, describe(tensor.dtype, None, padded, padded)))
    ORIGINS[result] = Origin(settings, None if stored is result else stored)
    return result


def has_transposed_tiles(tensor: Any) -> bool:
    return bool(tensor.tile.transpose_of_faces)


def description_of(tensor: Any) -> Description:
    """Of each shard."""
    tile = tuple(tensor.tile.tile_shape) if tensor.layout == module().TILE_LAYOUT else None
    return describe(tensor.dtype, tile, as_tuple(tensor.shape), as_tuple(tensor.padded_shape))


def _views(stored: Shards, description: Description) -> Shards:
    """Devices that share a buffer share a tensor."""
    distinct = {part.data_ptr: part for part in stored if part is not None}
    views = {address: _view(part, description) for address, part in distinct.items()}
    return [None if part is None else views[part.data_ptr] for part in stored]


def _view(part: Tensor, description: Description) -> Tensor:
    if not part.nbytes or is_writable(part.data_ptr):
        return reinterpret(part, description)
    # torch.from_dlpack ignores the read-only flag, so the flag alone would not prevent a crash.
    twin = from_buffer(memoryview(private_twin(part.data_ptr, part.nbytes)).cast("B"))
    return reinterpret(twin, description, readonly=True)


def topology_of(tensor: Any, devices: tuple[int, ...], rank: int) -> tuple[Mesh, list[Placement]]:
    """The grid of shards, whose device ids are row-major positions among `devices`, and ttnn's placements on it."""
    topology, device_mesh = tensor.tensor_topology(), Mesh(devices)
    ids = [device_mesh.index(as_tuple(at)) for at in topology.mesh_coords()]
    placements = [_placement(theirs, rank) for theirs in topology.placements()]
    return Mesh(as_tuple(topology.distribution_shape()), ids), placements


def _placement(theirs: Any, rank: int) -> Placement:
    if isinstance(theirs, module().PlacementReplicate):
        return Replicate()
    # ttnn keeps a placement through reshapes, and gives one to scalars.
    return Shard(theirs.dim % rank) if -rank <= theirs.dim < rank else PerDevice()


def _assemble(tensor: Any, devices: tuple[int, ...], held: Shards) -> Tensor | MeshTensor:
    """A topology that does not fit the shards says nothing about them."""
    if len(held) == 1 and held[0] is not None:
        return held[0]
    shape = list(next(shard.shape for shard in held if shard is not None))
    try:
        mesh, placements = topology_of(tensor, devices, len(shape))
    except ValueError:
        return MeshTensor(held, devices)
    shards = [held[position] for position in mesh.device_ids]
    if len(shards) - shards.count(None) < len(held) - held.count(None):
        return MeshTensor(held, devices)
    placements = [
        PerDevice() if placement == Replicate() and not _equal_along(axis, mesh.shape, shards) else placement
        for axis, placement in enumerate(placements)
    ]
    for placement, count in zip(placements, mesh.shape, strict=True):
        if isinstance(placement, Shard):
            shape[placement.dim] *= count
    return MeshTensor(shards, mesh, placements, None if PerDevice() in placements else shape)


def _over(devices: tuple[int, ...], tensor: MeshTensor) -> MeshTensor:
    """Shards keep their devices' coordinates if they can: one axis through all the devices is each axis in turn."""
    if len(tensor.placements) > 1 or tensor.mesh.device_ids != tuple(range(math.prod(devices))):
        return tensor
    return MeshTensor(tensor.shards, devices, tensor.placements * len(devices), tensor.shape)


def _equal_along(axis: int, grid: tuple[int, ...], shards: Shards) -> bool:
    """Tenport trusts replicas to be equal, but ttnn's label may be left over from an op's input."""
    step = math.prod(grid[axis + 1 :])
    firsts: dict[int, Tensor] = {}
    for index, shard in enumerate(shards):
        if shard is not None:
            first = firsts.setdefault(index - index // step % grid[axis] * step, shard)
            if first is not shard and _contents(first) != _contents(shard):
                return False
    return True


def _contents(shard: Tensor) -> bytes:
    return ctypes.string_at(shard.data_ptr, shard.nbytes)
