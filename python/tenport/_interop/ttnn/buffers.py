"""A host ttnn tensor's memory: one buffer for each device of a mesh, all of one form."""

import importlib
import itertools
import math
from functools import cache, lru_cache
from typing import Any

from ..._native import share
from ...description import Description, DType
from ...tensor import Tensor


@cache
def module() -> Any:
    """ttnn, imported no sooner than it is needed."""
    return importlib.import_module("ttnn")


def as_tuple(numbers: Any) -> tuple[int, ...]:
    """Several times quicker than `tuple`, which ends with a C++ exception."""
    return tuple(map(numbers.__getitem__, range(len(numbers) if hasattr(numbers, "__len__") else numbers.dims())))


@lru_cache(64)
def coordinates(mesh: tuple[int, ...]) -> list[Any]:
    return [module().MeshCoordinate(list(at)) for at in itertools.product(*map(range, mesh))]


def buffers(tensor: Any) -> tuple[tuple[int, ...], list[Tensor | None]]:
    """The mesh's shape, and each device's bytes in row-major order."""
    held = tensor.host_buffer()
    mesh = as_tuple(held.shape())
    return mesh, [None if part is None else share(part.__dlpack__()) for part in map(held.get_shard, coordinates(mesh))]


def first_capsule(tensor: Any) -> Any:
    """The first device's bytes, as a DLPack capsule."""
    return tensor.host_buffer().get_shard(coordinates((1, 1))[0]).__dlpack__()


@cache
def ttnn_dtype(dtype: str) -> Any:
    found = module().DataType.__members__.get("FP8_E4M3" if dtype == "float8_e4m3fn" else dtype.upper())
    if found is None:
        raise BufferError(f"ttnn has no dtype {dtype}; convert the tensor first")
    return found


@lru_cache(1024)
def describe(dtype: Any, tile: tuple[int, ...] | None, shape: tuple[int, ...], padded: tuple[int, ...]) -> Description:
    """The tensor of `shape` that lies in the first corner of a buffer of the shape `padded`."""
    if tile is None:
        strides = [math.prod(padded[dim + 1 :]) for dim in range(len(padded) - len(shape), len(padded))]
        return Description(shape, DType(dtype), strides=None if shape == padded else strides)
    while len(padded) > max(len(shape), 2) and padded[0] == 1:
        padded = padded[1:]
    return Description(shape, DType(dtype), layout="tile", tile=tile, padded_shape=padded)
