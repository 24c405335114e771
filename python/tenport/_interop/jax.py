"""JAX's arrays, whole or sharded."""

import importlib
import math
import sys
from collections.abc import Sequence
from typing import Any

from .._native import from_dlpack
from ..description import CPU, Device, DType
from ..mesh import Mesh, MeshTensor, Placement, Replicate, Shard
from ..tensor import Tensor, reinterpret
from .dlpack import Framework, Sharding, as_shared, check_stays, exportable, is_a, through_protocol
from .meshes import axes_in, cutting_axes, global_shape, shard_on, transposed

# JAX's mesh that was last given for each of ours. It has the names of the axes.
_MESHES: dict[Mesh, Any] = {}


class Jax(Framework):
    def owns(self, kind: type) -> bool:
        return is_a(kind, "jax", "Array")

    def to_tensor(self, x: Any, wanted: Device | None, copy: bool | None) -> tuple[Tensor, bool]:
        if not x.is_fully_addressable or len(x.devices()) > 1:
            return super().to_tensor(x, wanted, copy)
        if x.dtype.type.__module__ == "ml_dtypes" and DType(x.dtype).bits < 8:
            # JAX packs these in its buffers, but says that each has a byte.
            if copy is False:
                raise BufferError(f"JAX gives its {x.dtype} arrays only as a copy")
            return from_dlpack(sys.modules["numpy"].array(x)), True
        tensor, copied = through_protocol(x, wanted, copy)
        # JAX's arrays are immutable, which its capsules do not say.
        return (tensor if copied else reinterpret(tensor, tensor.description, readonly=True)), copied

    def is_sharded(self, x: Any) -> bool:
        return len(x.sharding.device_set) > 1

    def to_mesh(self, x: Any, copy: bool | None) -> MeshTensor:
        mesh, placements = _read(x.sharding)
        # Axes that split one dimension take the order in which they do so.
        axes = list(range(len(placements)))
        for group in cutting_axes(placements).values():
            for position, axis in zip(sorted(group), group, strict=True):
                axes[position] = axis
        mesh = transposed(mesh, axes)
        if hasattr(x.sharding, "mesh"):
            _MESHES[mesh] = x.sharding.mesh
        placements = [Shard(each.dim) if isinstance(each, Shard) else each for each in placements]
        local = {shard.device.id: from_dlpack(shard.data, copy=copy) for shard in x.addressable_shards}
        return MeshTensor([local.get(id) for id in mesh.device_ids], mesh, placements, x.shape)

    def to_sharding(self, given: Sharding, shape: Sequence[int]) -> Sharding:
        theirs, placements = given.mesh, given.placements
        if is_a(type(placements), "jax.sharding", "PartitionSpec"):
            if not is_a(type(theirs), "jax.sharding", "Mesh"):
                raise TypeError(f"{placements} names axes, so the mesh must be a jax.sharding.Mesh, not {theirs!r}")
            theirs, placements = sys.modules["jax.sharding"].NamedSharding(theirs, placements), None
        if is_a(type(theirs), "jax.sharding", "Mesh"):
            return Sharding(_mesh(theirs), placements, [device.id for device in theirs.local_devices])
        if not is_a(type(theirs), "jax.sharding", "Sharding"):
            return given
        if placements is not None:
            raise TypeError(f"{theirs} has its own placements; give its mesh, or no others")
        return Sharding(*_read(theirs), [device.id for device in theirs.addressable_devices])

    def from_mesh(self, tensor: MeshTensor, mesh: Any) -> Any:
        jax, shape, ours = importlib.import_module("jax"), global_shape(tensor, "jax.Array"), tensor.mesh
        if mesh is None and (mesh := _MESHES.get(ours)) is None:
            mesh = _new_mesh(ours)
        if not isinstance(mesh, jax.sharding.Mesh):
            raise TypeError(f"mesh is {mesh!r}; it must be a jax.sharding.Mesh")
        names = [mesh.axis_names[axis] for axis in axes_in(_mesh(mesh), ours)]
        spec: list[object] = [None] * len(shape)
        for dim, axes in cutting_axes(tensor.placements).items():
            if shape[dim] % (parts := math.prod(ours.shape[axis] for axis in axes)):
                raise ValueError(f"JAX's shards are all alike, but {parts} do not divide dimension {dim} of {shape}")
            spec[dim] = tuple(names[axis] for axis in axes)
        while spec and spec[-1] is None:
            spec.pop()
        sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*spec))
        shards = [_put(shard_on(tensor, device.id), device) for device in mesh.local_devices]
        return jax.make_array_from_single_device_arrays(shape, sharding, shards)

    def from_tensor(self, tensor: Tensor, like: Any) -> Any:
        return to_jax(tensor)


def _mesh(theirs: Any) -> Mesh:
    ours = Mesh(theirs.devices.shape, [device.id for device in theirs.devices.flat])
    _MESHES[ours] = theirs
    return ours


def _new_mesh(ours: Mesh) -> Any:
    jax = sys.modules["jax"]
    devices = {device.id: device for device in jax.devices()}
    if missing := [id for id in ours.device_ids if id not in devices]:
        raise LookupError(f"JAX has no device {missing[0]}; it has {len(devices)}, starting with {list(devices)[:8]}")
    grid = sys.modules["numpy"].reshape([devices[id] for id in ours.device_ids], ours.shape)
    return jax.sharding.Mesh(grid, [f"axis{axis}" for axis in range(grid.ndim)])


def _read(sharding: Any) -> tuple[Mesh, list[Placement]]:
    if sharding.is_fully_replicated and not hasattr(sharding, "spec"):
        ids = sorted(device.id for device in sharding.device_set)
        return Mesh(len(ids), ids), [Replicate()]
    if not hasattr(sharding, "spec") or getattr(sharding.spec, "unreduced", None):
        raise ValueError(f"the sharding {sharding} is not a NamedSharding of shards and replicas")
    groups = [entry if isinstance(entry, tuple) else (entry,) if entry else () for entry in sharding.spec]
    shards = {name: Shard(dim, order) for dim, group in enumerate(groups) for order, name in enumerate(group)}
    return _mesh(sharding.mesh), [shards.get(name, Replicate()) for name in sharding.mesh.axis_names]


def _put(shard: Tensor, device: Any) -> Any:
    return sys.modules["jax"].device_put(_export(shard, device), device)


def to_jax(tensor: Tensor) -> Any:
    """As `to_numpy`. JAX needs a copy of gapped, broadcast and unaligned memory."""
    return _export(tensor, None)


def _export(tensor: Tensor, device: Any) -> Any:
    jax = importlib.import_module("jax")
    tensor = tensor if tensor.logical_dtype.bits < 8 else as_shared(tensor)
    name = tensor.logical_dtype
    if name.bits < 8:
        return jax.numpy.asarray(tensor.to_numpy())
    # Without jax_enable_x64, JAX would narrow 64-bit integers without a check.
    if name.bits >= 64 and (allowed := jax.dtypes.canonicalize_dtype(str(name)).name) != name:
        check_stays(tensor, f"JAX takes no {name} without jax_enable_x64")
        tensor = tensor.convert(allowed)
    tensor = exportable(tensor, None if tensor.dim_order is not None else "its strides are not dense")
    # JAX's CPU devices are all host memory, but it would copy from one to another.
    if device is not None and device.platform == "cpu" and tensor.device.type == CPU.type:
        tensor = reinterpret(tensor, tensor.description, device=Device(CPU.type, device.local_hardware_id))
    # JAX never writes, but asks for a legacy capsule, which cannot say "read-only".
    return jax.dlpack.from_dlpack(
        reinterpret(tensor, tensor.description, readonly=False) if tensor.readonly else tensor
    )
