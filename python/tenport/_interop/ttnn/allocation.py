"""New host ttnn tensors for Tenport to fill. ttnn has no call that takes stored bytes."""

import ctypes
import math
import os
from typing import Any, cast

from ..._native import share, tensorbin_header
from ...description import Description
from ...mesh import MeshTensor
from ...tensor import Tensor
from ...tensorbin import Settings
from .buffers import buffers, describe, first_capsule, module, ttnn_dtype
from .pages import is_writable, replace_with_zeros
from .private import load_tensor, operation

# From about this size on, ttnn's own allocation faults in new small pages, on one thread.
LOAD_FROM_ELEMENTS = 12 << 20
# By the names of ttnn's dtypes.
ALLOCATES_ZEROS: dict[str, bool] = {}


def allocate(
    dtype: str, tile: tuple[int, int] | None, shape: tuple[int, ...], padded_shape: tuple[int, ...], device: Any
) -> Any:
    """A host ttnn tensor to upload to `device`, for the caller to fill.

    Without a `tile` it is row-major. With one, `shape` may be only a label on `padded_shape`. `device` may be None.
    """
    # ttnn's own allocation reuses freed memory and costs microseconds, but it zeroes a buffer for every chip.
    chips = 0 if device is None else device.get_num_devices()
    if not chips or math.prod(padded_shape) * chips * chips >= LOAD_FROM_ELEMENTS:
        return load_blank(describe(dtype, tile, shape, padded_shape), None, Settings())
    ttnn, is_least = module(), tile is None or _is_least(tile, shape, padded_shape)
    allocated = ttnn.Shape(shape if is_least else padded_shape)
    if tile is None or tile == (32, 32):
        spec = ttnn.TensorSpec(allocated, ttnn_dtype(dtype), ttnn.TILE_LAYOUT if tile else ttnn.ROW_MAJOR_LAYOUT)
    else:
        spec = ttnn.TensorSpec(allocated, ttnn_dtype(dtype), ttnn.TILE_LAYOUT, tile=ttnn.Tile(tile))
    tensor = operation("allocate_tensor_on_host")(spec, device)
    tensor = tensor if chips == 1 else ttnn.get_device_tensors(tensor)[0]
    # A spec cannot be given a padded shape. Only a reshape gets it one that is more than the least.
    return tensor if is_least else operation("reshape")(tensor, ttnn.Shape(shape), allocated)


def _is_least(tile: tuple[int, int], shape: tuple[int, ...], padded_shape: tuple[int, ...]) -> bool:
    rows, columns = (1, 1, *shape)[-2:]
    return padded_shape == (*shape[:-2], rows + -rows % tile[0], columns + -columns % tile[1])


def allocates_zeros(dtype: str, device: Any) -> bool:
    """ttnn does not promise it, so at first use a tensor is spoilt and freed, and the next one is looked at."""
    if (name := dtype.upper()) not in ALLOCATES_ZEROS:
        ALLOCATES_ZEROS[name] = all(_spoil(allocate(dtype, (32, 32), (64, 64), (64, 64), device)) for _ in range(3))
    return ALLOCATES_ZEROS[name]


def _spoil(tensor: Any) -> bool:
    """Whether it held only zeros before."""
    stored = cast(Tensor, share(first_capsule(tensor)))
    held = ctypes.string_at(stored.data_ptr, stored.nbytes)
    ctypes.memset(stored.data_ptr, 0xFF, stored.nbytes)
    return held == bytes(len(held))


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
