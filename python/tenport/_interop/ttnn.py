"""Host ttnn tensors, both ways. The stored bytes are the same, so nothing is decoded."""

import importlib
import itertools
from functools import cache
from typing import Any

from .._native import from_dlpack, share
from ..description import Device, DType, Storage
from ..mesh import MeshTensor
from ..tensor import Tensor, from_raw, zeros
from .dlpack import Framework, is_a

_RENAMED = {"fp8_e4m3": "float8_e4m3fn"}


class Ttnn(Framework):
    def owns(self, kind: type) -> bool:
        return is_a(kind, "ttnn", "Tensor")

    def to_tensor(self, x: Any, wanted: Device | None, copy: bool | None) -> tuple[Tensor, bool]:
        return from_single_ttnn(x), False

    def is_sharded(self, x: Any) -> bool:
        # Only the import tells, and it gives a plain tensor for one shard.
        return True

    def to_mesh(self, x: Any, copy: bool | None) -> Tensor | MeshTensor:
        return from_ttnn(x)

    def from_tensor(self, tensor: Tensor, like: Any) -> Any:
        return to_ttnn(tensor)


def from_ttnn(tensor: Any) -> Tensor | MeshTensor:
    """A `Tensor` over a host ttnn tensor's stored bytes, without a copy. Several shards give a `MeshTensor`."""
    ttnn = importlib.import_module("ttnn")
    if not isinstance(tensor, ttnn.Tensor):
        raise TypeError(f"{type(tensor).__name__} is not a ttnn tensor")
    if tensor.storage_type() != ttnn.StorageType.HOST:
        raise BufferError("the ttnn tensor is on a device; call ttnn.from_device first")
    shape, padded_shape, dtype = tuple(tensor.shape), tuple(tensor.padded_shape), tensor.dtype.name.lower()
    if tensor.memory_config().is_sharded():
        raise BufferError("the ttnn tensor is laid out for a sharded memory config; only interleaved ones are read")
    is_tiled = tensor.layout == ttnn.TILE_LAYOUT
    if is_tiled and (tensor.tile.transpose_of_faces or tensor.tile.transpose_within_face):
        raise BufferError("the ttnn tensor has transposed tiles")

    def wrap(stored: Any) -> Tensor:
        storage = Storage(layout="tile", tile=tensor.tile.tile_shape, padded_shape=padded_shape) if is_tiled else {}
        extents = shape if is_tiled else padded_shape
        whole = from_raw(stored, shape=extents, dtype=DType(_RENAMED.get(dtype, dtype)), **storage)
        return whole if extents == shape else whole[(0,) * (len(extents) - len(shape)) + tuple(map(slice, shape))]

    buffer = tensor.host_buffer()
    mesh = tuple(buffer.shape())
    stored = [buffer.get_shard(ttnn.MeshCoordinate(list(at))) for at in itertools.product(*map(range, mesh))]
    if len(stored) == 1:
        return wrap(stored[0])
    return MeshTensor([None if shard is None else wrap(shard) for shard in stored], mesh)


def from_single_ttnn(tensor: Any) -> Tensor:
    result = from_ttnn(tensor)
    if not isinstance(result, Tensor):
        raise BufferError("the ttnn tensor has several shards; use tenport.from_ttnn")
    return result


def to_ttnn(x: object) -> Any:
    """A host ttnn tensor with the same dtype, and the same tiles if there are any. The bytes are copied once."""
    ttnn, tensor = importlib.import_module("ttnn"), from_dlpack(x)
    name = {ours: theirs for theirs, ours in _RENAMED.items()}.get(tensor.dtype, tensor.dtype)
    dtype = getattr(ttnn.DataType, name.upper(), None)
    if dtype is None:
        raise BufferError(f"ttnn has no dtype {tensor.dtype}; convert the tensor first")
    storage = {"layout": ttnn.TILE_LAYOUT, "tile": ttnn.Tile(list(tensor.tile))} if tensor.tile else {}
    # ttnn cannot take stored bytes, or allocate on the host without a device. So it makes zeros to overwrite.
    blank = zeros(
        tensor.shape, tensor.dtype if "int" in tensor.dtype else "bfloat16" if name == "bfloat16" else "float32"
    )
    result = ttnn.Tensor(tensor=blank, data_type=dtype, **storage)
    tensor.convert(out=from_single_ttnn(result))
    return result


_specs: dict[tuple[object, ...], Any] = {}


@cache
def _allocation() -> tuple[Any, Any]:
    ttnn = importlib.import_module("ttnn")
    return ttnn._ttnn.operations.core.allocate_tensor_on_host, ttnn.MeshCoordinate(0, 0)


def allocate(
    dtype: str, tile: tuple[int, int] | None, shape: tuple[int, ...], padded_shape: tuple[int, ...], device: Any
) -> tuple[Any, int, int]:
    """A host ttnn tensor to upload to `device`, with the address and the number of its bytes, for the caller to fill.

    Without a `tile` it is row-major. `shape` may be only a label on `padded_shape`.
    """
    allocate_on_host, origin = _allocation()
    form = dtype, tile, shape, padded_shape
    if (spec := _specs.get(form)) is not None:
        tensor = allocate_on_host(spec, device)
    else:
        ttnn = importlib.import_module("ttnn")
        name = {ours: theirs for theirs, ours in _RENAMED.items()}.get(dtype, dtype).upper()
        layout = ttnn.TILE_LAYOUT if tile else ttnn.ROW_MAJOR_LAYOUT
        spec = ttnn.TensorSpec(ttnn.Shape(padded_shape), ttnn.DataType[name], layout, tile=tile and ttnn.Tile(tile))
        tensor = allocate_on_host(spec, device)
        if shape != padded_shape:
            tensor = ttnn.reshape(tensor, ttnn.Shape(shape), ttnn.Shape(padded_shape))
        _specs[form] = tensor.spec
    if device.get_num_devices() > 1:
        tensor = importlib.import_module("ttnn").get_device_tensors(tensor)[0]
    stored: Any = share(tensor.host_buffer().get_shard(origin).__dlpack__())
    return tensor, stored.data_ptr, stored.nbytes
