"""Lazy values: tensors without memory, which are computed in the pass that reads them."""

import operator
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Unpack, overload

from . import _native
from ._keywords import lists_options
from .description import Conversion, DTypeLike, ResultLayout
from .mesh import MeshTensor
from .sharded import operand
from .tensor import Tensor, from_raw, with_lanes


def _single(x: object, name: str) -> Tensor:
    if isinstance(x, (int, float)):
        return from_raw(struct.pack("d", x), shape=(), dtype="float64")
    tensor = operand(x)
    if isinstance(tensor, MeshTensor):
        raise TypeError(f"{name} is sharded; make the lazy value of whole tensors, and then distribute it")
    return tensor


def _numbers(x: object, name: str) -> Tensor:
    """torch's pairs of 4-bit floats count as two values."""
    tensor = _single(x, name)
    return with_lanes(tensor, 1) if tensor.dtype == "float4_e2m1fn_x2" else tensor


def _optionals(**given: object) -> dict[str, Tensor]:
    return {name: _numbers(x, name) for name, x in given.items() if x is not None}


def _from_front(dim: int, rank: int) -> int:
    if not -rank <= operator.index(dim) < rank:
        raise ValueError(f"dim is {dim}, but there are {rank} dimensions")
    return dim % rank


def scaled(
    values: object,
    scale: object = None,
    *,
    zero_point: object = None,
    offset: object = None,
    block: int | Sequence[int] = (),
    dtype: DTypeLike | None = None,
    divide: bool = False,
) -> Tensor:
    """The lazy value `(values - zero_point) * scale + offset`, computed in float32.

    scale, zero_point, offset: numbers, or tensors with an entry for each block, which broadcast as in NumPy.
    block: the extents, in the last dimensions, of the values that share a scale. The last block may be short.
    dtype: what the values round through: float32, which is the default, or a narrower float.
    divide: divides by the scale instead.
    """
    operands = _optionals(scale=scale, zero_point=zero_point, offset=offset)
    return _native.scale(_numbers(values, "values"), {**operands, "block": block, "dtype": dtype, "divide": divide})


def quantize(
    values: object, dtype: DTypeLike = "int8", *, dim: int | None = None, scale: object = None
) -> tuple[Tensor, Tensor]:
    """Lazy symmetric int8 codes, equal to those of torch's `quantize_per_channel`, and their float32 scales.

    dim: the dimension of the channels, each of which has a scale in a vector. By default one scalar serves all values.
    scale: the scales to use. By default the largest magnitude over 127, but at least float32's epsilon.
    """
    source, given = _numbers(values, "values"), None if scale is None else _numbers(scale, "scale")
    return _native.quantize(source, dtype, -1 if dim is None else _from_front(dim, source.ndim), given)


def _join(function: Callable[..., Tensor], tensors: Iterable[object], dim: int, new_dims: int) -> Tensor:
    held = [_single(tensor, f"tensor {index}") for index, tensor in enumerate(tensors)]
    return function(held, _from_front(dim, held[0].ndim + new_dims) if held else 0)


def concat(tensors: Iterable[object], dim: int = 0) -> Tensor:
    """A lazy value that joins tensors of one dtype along a dimension."""
    return _join(_native.concat, tensors, dim, 0)


def stack(tensors: Iterable[object], dim: int = 0) -> Tensor:
    """A lazy value that joins tensors of one dtype and shape along a new dimension."""
    return _join(_native.stack, tensors, dim, 1)


@overload
def converted(
    x: MeshTensor, dtype: DTypeLike | None = None, layout: ResultLayout | None = None, **options: Unpack[Conversion]
) -> MeshTensor: ...
@overload
def converted(
    x: object, dtype: DTypeLike | None = None, layout: ResultLayout | None = None, **options: Unpack[Conversion]
) -> Any: ...
@lists_options
def converted(
    x: object, dtype: DTypeLike | None = None, layout: ResultLayout | None = None, **options: Unpack[Conversion]
) -> Tensor | MeshTensor:
    """What `convert` would give, as a lazy value. `save` and `save_tensorbin` convert it a few MiB at a time."""
    source, given = operand(x), {"dtype": dtype, "layout": layout, **options}
    if isinstance(source, MeshTensor):
        return _native.convert_shards_lazy(source, given)
    return _native.convert_lazy(_numbers(source, "x"), given)


def fold_batch_norm(
    weight: object,
    bias: object = None,
    *,
    mean: object,
    variance: object,
    scale: object = None,
    shift: object = None,
    eps: float = 1e-5,
    dim: int = 0,
    groups: int = 1,
    dtype: DTypeLike | None = None,
) -> tuple[Tensor, Tensor]:
    """The lazy weight and the bias of one layer that does the work of a layer and the batch norm after it.

    mean, variance, scale, shift: torch's `running_mean`, `running_var`, `weight` and `bias`.
    dim: the weight's dimension of output channels. A transposed convolution has 1, and needs its `groups`.
    dtype: of both results. By default the weight's if that is bfloat16 or float16, and otherwise float32.
    """
    source, vectors = _numbers(weight, "weight"), _optionals(mean=mean, variance=variance, scale=scale, shift=shift)
    norm = {**vectors, "dim": _from_front(dim, source.ndim), "groups": groups, "dtype": dtype}
    return _native.fold_batch_norm(source, None if bias is None else _numbers(bias, "bias"), norm, eps)


def fold_weight_norm(direction: object, magnitude: object, *, dtype: DTypeLike | None = None) -> Tensor:
    """The lazy weight that torch's weight norm keeps as `weight_v` and `weight_g`, or `original1` and `original0`.

    The norm is over the dimensions in which the magnitude has one entry. `dtype` is as for `fold_batch_norm`.
    """
    source, lengths = _numbers(direction, "direction"), _numbers(magnitude, "magnitude")
    if lengths.size != 1 and lengths.ndim != source.ndim:
        raise ValueError(f"magnitude has shape {lengths.shape}; it needs the direction's {source.ndim} dimensions")
    dim = next((dim for dim, extent in enumerate(lengths.shape) if extent != 1), -1)
    return _native.fold_weight_norm(source, lengths, dim, dtype)
