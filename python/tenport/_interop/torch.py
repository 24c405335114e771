"""torch's tensors and DTensors."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any

from .. import _native
from ..description import Device
from ..mesh import Mesh, MeshTensor
from ..tensor import Tensor, reinterpret, with_lanes
from .dlpack import Framework, Sharding, Shortcut, as_shared, exportable, is_a, through_protocol
from .dtensor import mesh_for, own_rank, placements_on, read_mesh, read_placements
from .meshes import global_shape, shard_on
from .torch_private import native_functions, shard_order, unwrapped


class Torch(Framework):
    def owns(self, kind: type) -> bool:
        return is_a(kind, "torch", "Tensor")

    def shortcut(self, kind: type) -> Shortcut:
        table = super().shortcut(kind).table
        if not table or _wraps_tensors(kind) or _is_read_only(kind) or not (functions := native_functions()):
            return Shortcut()
        return Shortcut(table=table, torch_functions=functions)

    def to_tensor(self, x: Any, wanted: Device | None, copy: bool | None) -> tuple[Tensor, bool]:
        torch = sys.modules["torch"]
        if _is_read_only(type(x)):
            if (plain := unwrapped(x)) is None:
                return through_protocol(x, wanted, copy)
            tensor, copied = self.to_tensor(plain, wanted, copy)
            return (tensor if copied else reinterpret(tensor, tensor.description, readonly=True)), copied
        _check_has_strided_data(x)
        if x.is_conj() or x.is_neg():
            if copy is False:
                raise BufferError("the tensor needs a copy: torch has conjugated or negated it lazily")
            x = x.resolve_conj().resolve_neg()
        if (x.is_cpu or not (wanted or copy)) and (shared := _native.share(x)) is not None:
            return shared, False
        if x.is_cpu and not copy and "numpy" in sys.modules:
            # Python's only way to keep torch from resizing the storage. It lasts for good.
            torch.empty(0, dtype=torch.uint8, device="cpu").set_(x.untyped_storage()).numpy()
        return through_protocol(x.detach(), wanted, copy)

    def is_sharded(self, x: Any) -> bool:
        return is_a(type(x), "torch.distributed.tensor", "DTensor")

    def to_mesh(self, x: Any, copy: bool | None) -> Any:
        if not self.is_sharded(x):
            return super().to_mesh(x, copy)
        mesh, rank = read_mesh(x.device_mesh), own_rank(x.device_mesh)
        placements = read_placements(x.placements, mesh.shape, x.shape)
        for dim, axes in shard_order(x):
            if list(axes) != sorted(axes):
                raise ValueError(f"the DTensor's placements hide that axes {axes} cut dimension {dim}; redistribute it")
        local = x.detach().to_local()
        shard = _native.from_dlpack(local.wait() if hasattr(local, "wait") else local, copy=copy)
        return MeshTensor([shard if id == rank else None for id in mesh.device_ids], mesh, placements, tuple(x.shape))

    def to_sharding(self, given: Sharding, shape: Sequence[int]) -> Sharding:
        mesh, placements, held = given
        if is_a(type(mesh), "torch.distributed.device_mesh", "DeviceMesh"):
            mesh, held = read_mesh(mesh), [own_rank(mesh)]
        if isinstance(placements, Sequence) and any(
            is_a(type(placement), "torch.distributed.tensor", "Placement") for placement in placements
        ):
            mesh = mesh if isinstance(mesh, Mesh) else Mesh(mesh)
            placements = read_placements(placements, mesh.shape, shape)
        return Sharding(mesh, placements, held)

    def from_mesh(self, tensor: MeshTensor, mesh: Any) -> Any:
        shape, mesh = global_shape(tensor, "DTensor"), mesh_for(tensor.mesh, mesh)
        placements, shard = placements_on(mesh, tensor), shard_on(tensor, own_rank(mesh))
        if shard.dtype == "float4_e2m1fn":
            raise BufferError("torch holds float4_e2m1fn in pairs; convert to float4_e2m1fn_x2 before distributing")
        # A DTensor's views assume that its shard has the strides of the whole.
        is_row_major = shard.dim_order == tuple(range(shard.ndim))
        local = to_torch(shard.convert() if shard.is_on_host and not is_row_major else shard).contiguous()
        whole = sys.modules["torch"].empty(shape, device="meta")
        from_local = sys.modules["torch.distributed.tensor"].DTensor.from_local
        return from_local(local, mesh, placements, shape=whole.shape, stride=whole.stride())

    def from_tensor(self, tensor: Tensor, like: Any) -> Any:
        return to_torch(tensor)

    def mark_written(self, x: Any) -> None:
        # Or else backward() would use the new values as those that it had saved.
        sys.modules["torch"].autograd.graph.increment_version(x)


def to_torch(tensor: Tensor, *, copy: bool | None = None) -> Any:
    """As `to_numpy`. torch needs a copy of read-only memory and of negative strides."""
    torch = importlib.import_module("torch")
    tensor, reason = tensor if copy else as_shared(tensor), None
    if tensor.readonly:
        reason = "it is read-only, which torch ignores"
    elif any(stride < 0 for stride in tensor.strides or ()):
        reason = "it has negative strides"
    elif tensor.is_on_host and tensor.data_ptr % max(tensor.dtype.bits // 8, 1):
        reason = "its elements are not aligned"
    tensor = exportable(tensor, reason, copy)
    if tensor.dtype == "float4_e2m1fn":
        if not tensor.shape or tensor.shape[-1] % 2:
            raise BufferError(
                f"torch holds float4_e2m1fn in pairs, but the shape {tensor.shape} has no even last extent"
            )
        tensor = with_lanes(tensor, 2, copy)
    if not isinstance(getattr(torch, tensor.dtype, None), torch.dtype) or tensor.dtype.bits * tensor.dtype.lanes < 8:
        raise BufferError(f"torch has no dtype {tensor.dtype}; convert the tensor first")
    return torch.from_dlpack(tensor)


def _wraps_tensors(kind: Any) -> bool:
    """Whether a torch subclass has no memory of its own, like DTensor."""
    return kind.__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__


def _is_read_only(kind: type) -> bool:
    return is_a(kind, "torch.utils.dlpack", "ReadOnlyTensorWrapper")


def _check_has_strided_data(x: Any) -> None:
    if _wraps_tensors(type(x)):
        hint = "; use tenport.from_sharded" if hasattr(x, "device_mesh") else ""
        raise BufferError(f"a {type(x).__name__} has no memory of its own{hint}")
    if x.is_meta:
        raise BufferError("a meta tensor has no data")
    if x.is_nested:
        raise BufferError("a nested tensor has no single shape")
    if x.is_quantized:
        raise BufferError("a quantized tensor has no DLPack dtype; call dequantize() or int_repr()")
    if x.layout != sys.modules["torch"].strided:
        raise BufferError(f"a tensor in the layout {x.layout} has no strides; call to_dense()")
    last = x.storage_offset() + sum((extent - 1) * stride for extent, stride in zip(x.shape, x.stride(), strict=True))
    if x.numel() and (needed := (last + 1) * x.element_size()) > (held := x.untyped_storage().nbytes()):
        raise BufferError(f"the tensor needs {needed} bytes, but its storage has been freed or shrunk to {held}")
