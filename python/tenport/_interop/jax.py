"""JAX's arrays, whole or sharded."""

import importlib
import sys
from typing import Any

from .._native import from_dlpack
from ..description import Device, DType
from ..mesh import Mesh, MeshTensor, Placement, Replicate, Shard
from ..tensor import Tensor, reinterpret
from .dlpack import Framework, exportable, is_a, through_protocol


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
        local = {shard.device: from_dlpack(shard.data, copy=copy) for shard in x.addressable_shards}
        mesh = Mesh(shape, [device.id for device in devices])
        return MeshTensor([local.get(device) for device in devices], mesh, placements, x.shape)

    def from_tensor(self, tensor: Tensor, like: Any) -> Any:
        return to_jax(tensor)


def to_jax(tensor: Tensor) -> Any:
    jax = importlib.import_module("jax")
    name = tensor.logical_dtype
    if name.bits < 8:
        return jax.numpy.asarray(tensor.to_numpy())
    # Without jax_enable_x64, JAX would narrow 64-bit integers without a check.
    if name.bits >= 64 and (allowed := jax.dtypes.canonicalize_dtype(str(name)).name) != name:
        tensor = tensor.convert(allowed)
    tensor = exportable(tensor, None if tensor.dim_order is not None else "its strides are not dense")
    # JAX never writes, but asks for a legacy capsule, which cannot say "read-only".
    return jax.dlpack.from_dlpack(
        reinterpret(tensor, tensor.description, readonly=False) if tensor.readonly else tensor
    )
