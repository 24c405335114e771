"""A tensor's first elements as Python's numbers, without NumPy."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

from .description import DTypeLike
from .tensor import Tensor, from_raw

_SHOWN_VALUES = 6


def _numbers(tensor: Tensor) -> list[Any]:
    name = tensor.logical_dtype
    if "complex" in name:
        parts = (ctypes.c_double * (2 * tensor.size)).from_buffer(tensor.convert("complex128").raw())
        return [complex(*parts[at : at + 2]) for at in range(0, len(parts), 2)]
    wide: DTypeLike = (
        "float64" if "float" in name else "bool" if name == "bool" else "uint64" if "uint" in name else "int64"
    )
    return memoryview(tensor.convert(wide).reshape(-1)).tolist()


def item(tensor: Tensor) -> Any:
    """The value of a tensor of one element, as a Python number."""
    if tensor.size != 1:
        raise ValueError(f"the tensor has {tensor.size} elements; only a tensor of one element has a single value")
    return _numbers(tensor)[0]


def to_number(tensor: Tensor, kind: Callable[[Any], object]) -> object:
    """`float(tensor)` and the like, with NumPy's exceptions."""
    if tensor.size != 1 and kind is not bool:
        raise TypeError(f"the tensor has {tensor.size} elements; only a tensor of one element converts to a number")
    return kind(item(tensor))


def formatted(tensor: Tensor, spec: str) -> str:
    if spec and tensor.size != 1:
        raise TypeError(f"the tensor has {tensor.size} elements; only a tensor of one element takes a format")
    return format(item(tensor), spec) if spec else show(tensor)


def _first_values(tensor: Tensor) -> list[Any] | None:
    """A few values, at a cost that does not grow with the tensor. None if they cannot be read at once."""
    if not tensor.is_on_host or not tensor.data_ptr:
        return None
    try:
        tensor.description.convert("complex128")
    except NotImplementedError:
        return None
    if not tensor.size:
        return []
    shape = tensor.shape
    if tile := tensor.tile:
        corner = [min(extent, limit) for extent, limit in zip((1, 1, *shape)[-2:], tile, strict=True)]
        tensor = from_raw(tensor, shape=corner, dtype=tensor.dtype, layout="tile", tile=tile).convert()
        tensor = tensor if corner[1] == (1, *shape)[-1] else tensor[:1]
    else:
        rows = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
        corner = [min(extent, math.ceil(_SHOWN_VALUES / row)) for extent, row in zip(shape, rows, strict=True)]
        tensor = tensor[tuple(map(slice, corner))] if tensor.layout != "blocked" else _blocked_corner(tensor, corner)
    return _numbers(tensor.convert().reshape(-1)[:_SHOWN_VALUES])


def _blocked_corner(tensor: Tensor, shape: list[int]) -> Tensor:
    """No slice ends inside a block, but a description can call the rest padding."""
    storage = tensor.description.storage
    storage["padded_shape"] = tensor.padded_shape
    return from_raw(tensor, shape=shape, dtype=tensor.dtype, **storage)


def show(tensor: Tensor) -> str:
    layout = tensor.description.storage["layout"] if tensor.layout == "blocked" else tensor.layout
    fields = f"shape={tensor.shape}, dtype={tensor.dtype}, layout={layout}, device={tensor.device}"
    if tensor.is_lazy:
        fields += ", lazy"
    elif (values := _first_values(tensor)) is not None:
        shown = [str(value) if isinstance(value, int) else f"{value:.6g}" for value in values]
        fields += f", values=[{', '.join(shown)}{', ...' * (tensor.size > len(values))}]"
    return f"tenport.Tensor({fields})"
