"""Tensors over raw bytes, and new ones. The class itself is the extension's."""

import math
import mmap
from collections.abc import Callable, Sequence
from typing import Any, Unpack

from . import _native
from ._keywords import lists_options
from ._native import Tensor as Tensor
from ._native import from_dlpack
from .description import CPU, Description, Device, DTypeLike, Storage


def reinterpret(
    owner: Tensor, description: Description, offset: int = 0, readonly: bool | None = None, device: Device | None = None
) -> Tensor:
    """Another description of a tensor's memory, whose first element is `offset` bytes past the owner's."""
    return _native.reinterpreted(owner, description, offset, readonly, device)


def with_lanes(tensor: Tensor, lanes: int, copy: bool | None = None) -> Tensor:
    """The last dimension regrouped into elements of `lanes` lanes, as a view where the layout allows."""
    try:
        return _native.view_lanes(tensor, lanes)
    except BufferError:
        if copy is False:
            raise
    return _native.view_lanes(tensor.convert(), lanes)


def regroup_pairs(source: Tensor, saturate: bool) -> Tensor:
    """torch's float4_e2m1fn_x2 has two values an element, so a cast doubles or halves the last dimension first."""
    if source.dtype == "float4_e2m1fn_x2":
        return with_lanes(source, 1)
    return with_lanes(source.convert("float4_e2m1fn", saturate=saturate), 2)


def stored_bytes(buffer: Any) -> Tensor:
    """A uint8 tensor over any contiguous buffer or host tensor."""
    if hasattr(buffer, "__dlpack__"):
        tensor = from_dlpack(buffer, copy=False)
        if tensor.layout == "strided":
            raise BufferError(f"the buffer has strides {tensor.strides}; it must be contiguous")
        raw = tensor.raw()
        # The library's own view keeps watch over a file, which memory from Python cannot.
        is_plain = tensor.device == CPU and not tensor.context
        return raw.obj if is_plain and isinstance(raw.obj, Tensor) else _native.from_buffer(raw)
    view = memoryview(buffer)
    if not view.c_contiguous:
        raise BufferError(f"the buffer has strides {view.strides}; it must be contiguous")
    return _native.from_buffer(view.cast("B") if view.nbytes else memoryview(b""))


def memory_of(out: object) -> Tensor:
    """The tensor behind an `out` argument."""
    is_buffer = isinstance(out, (bytes, bytearray, memoryview, mmap.mmap))
    return stored_bytes(out) if is_buffer else from_dlpack(out, copy=False)


@lists_options
def from_raw(buffer: object, *, shape: Sequence[int], dtype: DTypeLike, **storage: Unpack[Storage]) -> Tensor:
    """A tensor over the stored bytes in any contiguous buffer or host tensor, without a copy. It undoes `raw()`."""
    description = Description(shape, dtype, **storage)
    below = sum(
        (1 - extent) * stride
        for extent, stride in zip(description.shape, description.strides or (), strict=False)
        if stride < 0
    )
    bits = description.dtype.bits * description.dtype.lanes
    if description.encoded_block:
        below, bits = below // description.encoded_block[0], 8 * description.encoded_block[1]
    if below and bits % 8 and not description.subbyte_padded:
        raise ValueError(f"strides are {description.strides}; those of packed {description.dtype} cannot be negative")
    return reinterpret(stored_bytes(buffer), description, below * math.ceil(bits / 8) if description.nbytes else 0)


@lists_options
def zeros(
    shape: int | Sequence[int] | Description, dtype: DTypeLike | None = None, **storage: Unpack[Storage]
) -> Tensor:
    """A new host tensor whose every stored bit is zero, from a shape and a dtype (float32) or from a description."""
    if isinstance(shape, Description) and (dtype is not None or storage):
        raise TypeError("zeros takes either a description, or a shape with a dtype and a layout")
    description = shape if isinstance(shape, Description) else Description(shape, dtype or "float32", **storage)
    return _native.zeros(description)


def computed(lazy: Tensor) -> Tensor:
    """A lazy value in new memory, with its dtype and any tiles or blocks."""
    if lazy.strides is None:
        return lazy.convert(out=zeros(lazy.description))
    return lazy.convert(subbyte_padded=lazy.description.subbyte_padded)


def reduce(tensor: Tensor) -> tuple[Callable[..., Tensor], tuple[object, ...]]:
    """`Tensor.__reduce__`."""
    tensor = computed(tensor) if tensor.is_lazy else tensor
    if tensor.strides is None and tensor.is_on_host:
        data = bytearray(tensor.nbytes)
        stored_bytes(tensor).convert(out=data)
        return _unpickle, (data, tensor.description)
    dense = tensor.convert(tensor.description._copy_dtype, subbyte_padded=tensor.description.subbyte_padded)
    return _unpickle, (bytearray(dense.raw()), dense.description)


# Pickles name this function.
def _unpickle(data: bytearray, description: Description) -> Tensor:
    return reinterpret(stored_bytes(data), description)
