"""New host ttnn tensors for Tenport to fill. ttnn has no call that takes stored bytes."""

import ctypes
import mmap
import os
from typing import Any

from ..._abi import c, produce
from ..._native import adopt, share
from ...description import Description
from ...mesh import MeshTensor
from .buffers import buffers, coordinates, describe, module, ttnn_dtype
from .pages import is_writable, replace_with_zeros

_MOST_SPECS = 1024
_specs: dict[tuple[object, ...], Any] = {}


def allocate(
    dtype: str, tile: tuple[int, int] | None, shape: tuple[int, ...], padded_shape: tuple[int, ...], device: Any
) -> tuple[Any, int, int]:
    """A host ttnn tensor to upload to `device`, with the address and the number of its bytes, for the caller to fill.

    Without a `tile` it is row-major. With one, `shape` may be only a label on `padded_shape`. `device` may be None.
    """
    # This call reuses freed memory and costs microseconds, but it zeroes a buffer for every chip.
    if device is None or device.get_num_devices() > 1:
        tensor = load_blank(describe(dtype, tile, shape, padded_shape), None, c.tensorbin_t())
    elif (spec := _specs.get(form := (dtype, tile, shape, padded_shape))) is not None:
        tensor = module()._ttnn.operations.core.allocate_tensor_on_host(spec, device)
    else:
        tensor = _allocate_first(*form, device)
        if len(_specs) >= _MOST_SPECS:
            _specs.clear()
        _specs[form] = tensor.spec
    stored: Any = share(tensor.host_buffer().get_shard(coordinates((1, 1))[0]).__dlpack__())
    return tensor, stored.data_ptr, stored.nbytes


def _allocate_first(
    dtype: str, tile: tuple[int, int] | None, shape: tuple[int, ...], padded_shape: tuple[int, ...], device: Any
) -> Any:
    ttnn = module()
    if tile is None:
        return ttnn.allocate_tensor_on_host(ttnn.Shape(shape), ttnn_dtype(dtype), ttnn.ROW_MAJOR_LAYOUT, device)
    # A spec cannot be given a padded shape. Only a reshape gets it one that is more than the least.
    rows, columns = (-(-extent // side) * side for extent, side in zip((1, 1, *shape)[-2:], tile, strict=True))
    is_least = padded_shape == (*shape[:-2], rows, columns)
    allocated = ttnn.Shape(shape if is_least else padded_shape)
    spec = ttnn.TensorSpec(allocated, ttnn_dtype(dtype), ttnn.TILE_LAYOUT, tile=ttnn.Tile(tile))
    tensor = ttnn.allocate_tensor_on_host(spec, device)
    return tensor if is_least else ttnn.reshape(tensor, ttnn.Shape(shape), allocated)


def load_blank(shard: Description, spread: MeshTensor | None, fields: c.tensorbin_t) -> Any:
    """Zeros of any form and topology, with no device: ttnn loads a .tensorbin that is a header and a hole."""
    fields.mesh_tensor, size = None if spread is None else spread._as_parameter_, ctypes.c_size_t()
    header = adopt(produce(c.tensorbin_header, fields, shard._struct, ctypes.byref(size)))
    with open(os.memfd_create("tenport"), "wb", buffering=0) as file:
        file.write(header.raw())
        file.truncate(size.value)
        tensor = module()._ttnn.tensor.load_tensor_flatbuffer(f"/proc/self/fd/{file.fileno()}", None)
    first = min(part.data_ptr for part in buffers(tensor)[1] if part is not None)
    if not is_writable(first):
        if (first - header.nbytes) % mmap.PAGESIZE:
            raise NotImplementedError("this release of ttnn does not map a .tensorbin from its start")
        # Writing through the file instead would be slower, and would leave ttnn a tensor that it cannot write.
        replace_with_zeros(first - header.nbytes, size.value)
    return tensor
