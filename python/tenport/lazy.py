"""Lazy values: tensors without memory, which are computed in the pass that reads them."""

import ctypes
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Unpack, overload

from . import _native
from ._abi import c, convert_options, dtype_field, integer, integers, produce, reference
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


def _optional(x: object, name: str) -> Tensor | None:
    return None if x is None else _numbers(x, name)


def _address(tensor: Tensor | None) -> int | None:
    return None if tensor is None else tensor._as_parameter_


def _from_front(dim: int, rank: int) -> int:
    if not -rank <= integer(dim, "dim") < rank:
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
    sides = integers(block if isinstance(block, Iterable) else [block], "block")
    held = _optional(zero_point, "zero_point"), _optional(offset, "offset")
    options = c.scale_options_t(
        zero_point=_address(held[0]),
        offset=_address(held[1]),
        block=ctypes.addressof(sides),
        block_rank=len(sides),
        dtype=dtype_field(dtype),
        divide=bool(divide),
    )
    return _native.adopt(produce(c.tensor_scale, _numbers(values, "values"), _optional(scale, "scale"), options))


def _join(function: Callable[..., None], tensors: Iterable[object], dim: int, new_dims: int) -> Tensor:
    held = [_single(tensor, f"tensor {index}") for index, tensor in enumerate(tensors)]
    handles = (ctypes.c_void_p * len(held))(*map(_address, held))
    dim = _from_front(dim, held[0].ndim + new_dims) if held else 0
    return _native.adopt(produce(function, handles, len(held), dim))


def concat(tensors: Iterable[object], dim: int = 0) -> Tensor:
    """A lazy value that joins tensors of one dtype along a dimension."""
    return _join(c.tensor_concat, tensors, dim, 0)


def stack(tensors: Iterable[object], dim: int = 0) -> Tensor:
    """A lazy value that joins tensors of one dtype and shape along a new dimension."""
    return _join(c.tensor_stack, tensors, dim, 1)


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
    source, fields = operand(x), convert_options(dtype, layout, **options)
    if isinstance(source, MeshTensor):
        return MeshTensor._adopt(produce(c.mesh_tensor_convert_lazy, source, fields))
    return _native.adopt(produce(c.tensor_convert_lazy, _numbers(source, "x"), fields))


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
    if integer(groups, "groups", 64) < 1:
        raise ValueError(f"groups is {groups}; it must be at least 1")
    source, given = _numbers(weight, "weight"), {"mean": mean, "variance": variance, "scale": scale, "shift": shift}
    held = {name: _optional(vector, name) for name, vector in given.items()}
    norm = c.batch_norm_t(dim=_from_front(dim, source.ndim), dtype=dtype_field(dtype), groups=groups)
    for name, vector in held.items():
        setattr(norm, name, _address(vector))
    results = reference("tensor"), reference("tensor")
    c.tensor_fold_batch_norm(source, _optional(bias, "bias"), norm, eps, results[0].slot, results[1].slot)
    return _native.adopt(results[0]), _native.adopt(results[1])


def fold_weight_norm(direction: object, magnitude: object, *, dtype: DTypeLike | None = None) -> Tensor:
    """The lazy weight that torch's weight norm keeps as `weight_v` and `weight_g`, or `original1` and `original0`.

    The norm is over the dimensions in which the magnitude has one entry. `dtype` is as for `fold_batch_norm`.
    """
    source, lengths = _numbers(direction, "direction"), _numbers(magnitude, "magnitude")
    if lengths.size != 1 and lengths.ndim != source.ndim:
        raise ValueError(f"magnitude has shape {lengths.shape}; it needs the direction's {source.ndim} dimensions")
    dim = next((dim for dim, extent in enumerate(lengths.shape) if extent != 1), -1)
    return _native.adopt(produce(c.tensor_fold_weight_norm, source, lengths, dim, dtype_field(dtype) or c.dtype_t()))
