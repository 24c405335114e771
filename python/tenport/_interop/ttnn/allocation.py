"""New host ttnn tensors for Tenport to fill. ttnn has no call that takes stored bytes."""

import math
import os
from typing import Any

from ..._native import tensorbin_header
from ...description import Description
from ...mesh import MeshTensor
from ...tensorbin import Settings
from .buffers import buffers, describe, first_buffer, module, ttnn_dtype
from .pages import is_writable, replace_with_zeros
from .private import load_tensor, operation

# From about this size on, ttnn's own allocation faults in new small pages, on one thread.
_LOAD_FROM_ELEMENTS = 12 << 20


def allocate(
    dtype: str, tile: tuple[int, int] | None, shape: tuple[int, ...], padded_shape: tuple[int, ...], device: Any
) -> tuple[Any, int, int]:
    """A host ttnn tensor to upload to `device`, with the address and the number of its bytes, for the caller to fill.

    Without a `tile` it is row-major. With one, `shape` may be only a label on `padded_shape`. `device` may be None.
    """
    # ttnn's own allocation reuses freed memory and costs microseconds, but it zeroes a buffer for every chip.
    chips = 0 if device is None else device.get_num_devices()
    if not chips or math.prod(padded_shape) * chips * chips >= _LOAD_FROM_ELEMENTS:
        tensor = load_blank(describe(dtype, tile, shape, padded_shape), None, Settings())
    else:
        tensor = _allocate_on_host(dtype, tile, shape, padded_shape, device)
        tensor = tensor if chips == 1 else module().get_device_tensors(tensor)[0]
    stored = first_buffer(tensor.host_buffer())
    return tensor, stored.data_ptr, stored.nbytes


def _allocate_on_host(
    dtype: str, tile: tuple[int, int] | None, shape: tuple[int, ...], padded_shape: tuple[int, ...], device: Any
) -> Any:
    ttnn = module()
    if tile is None:
        spec = ttnn.TensorSpec(ttnn.Shape(shape), ttnn_dtype(dtype), ttnn.ROW_MAJOR_LAYOUT)
        return operation("allocate_tensor_on_host")(spec, device)
    # A spec cannot be given a padded shape. Only a reshape gets it one that is more than the least.
    rows, columns = (1, 1, *shape)[-2:]
    is_least = padded_shape == (*shape[:-2], rows + -rows % tile[0], columns + -columns % tile[1])
    allocated, tiles = ttnn.Shape(shape if is_least else padded_shape), None if tile == (32, 32) else ttnn.Tile(tile)
    spec = ttnn.TensorSpec(allocated, ttnn_dtype(dtype), ttnn.TILE_LAYOUT, tile=tiles)
    tensor = operation("allocate_tensor_on_host")(spec, device)
    return tensor if is_least else operation("reshape")(tensor, ttnn.Shape(shape), allocated)


def load_blank(shard: Description, spread: MeshTensor | None, settings: Settings) -> Any:
    """Zeros of any form and topology, with no device: ttnn loads a .tensorbin that is a header and a hole."""
    header, size = tensorbin_header(vars(settings), spread, shard)
    with open(os.memfd_create("tenport"), "wb", buffering=0) as file:
        file.write(header.raw())
        file.truncate(size)
        tensor = load_tensor(f"/proc/self/fd/{file.fileno()}")
    starts = {part.data_ptr: part.nbytes for part in buffers(tensor)[1] if part is not None}
    if not is_writable(first := min(starts)):
        # Writing through the file instead would be slower, and would leave ttnn a tensor that it cannot write.
        replace_with_zeros(first, max(starts) + starts[max(starts)] - first)
    return tensor
