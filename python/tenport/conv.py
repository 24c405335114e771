"""Convolution weights and biases in the layouts that ttnn's, oneDNN's or XLA's kernels read."""

import ctypes
from typing import Any, Literal, TypedDict, Unpack, cast, overload

from . import _native
from ._abi import Choices, c, integer, memoized, produce
from ._keywords import check_keywords, lists_options
from ._layout_tags import AnyTag, tag_of
from ._native import from_dlpack
from ._output import write_into
from .description import Description, DTypeLike, dtype_field, dtype_of
from .mesh import MeshTensor
from .sharded import operand
from .tensor import Tensor

Order = c.OrderName | Literal["OIHW", "HWIO", "OHWI"]

_LAYOUTS = Choices("TENPORT_WEIGHT_", "layout")
_ORDERS = Choices("TENPORT_ORDER_", "order")


class ConvOptions(TypedDict, total=False):
    """The options are those of `tenport_conv_options_t`, but `mirror` is true by default. Every count is at least 1.
    `layout` may be a tag, such as "gOIhw8i8o". Give a bias the options of its weight.
    """

    layout: c.WeightName | AnyTag
    dtype: DTypeLike | None
    order: Order
    transposed: bool
    mirror: bool
    target_groups: int
    in_channels_multiple: int
    out_channels_multiple: int
    block_h: int
    block_w: int
    in_splits: int
    out_splits: int
    full_inner: bool
    fold_height: int
    fold_width: int
    broadcast_h: int
    in_block: int
    global_groups: bool
    saturate: bool
    ties_away: bool


_COUNTS = [name for name, kind in ConvOptions.__annotations__.items() if kind is int]


@memoized
def _struct(**options: Unpack[ConvOptions]) -> c.conv_options_t:
    check_keywords(options, ConvOptions)
    fields: dict[str, Any] = {**options}
    for name in fields.keys() & _COUNTS:
        # In C, zero would mean the default.
        if integer(fields[name], name, 64) < 1:
            raise ValueError(f"{name} is {fields[name]}; it must be at least 1")
    fields["dtype"] = dtype_field(options.get("dtype"))
    fields["layout_tag"] = tag = tag_of(options.get("layout"), _LAYOUTS)
    fields["layout"] = c.WEIGHT_BLOCKED if tag else _LAYOUTS.value(options.get("layout"))
    fields["order"] = _ORDERS.value(options.get("order"))
    fields["no_mirror"] = not fields.pop("mirror", True)
    return c.conv_options_t(**fields)


def options_of(fields: c.conv_options_t) -> ConvOptions:
    """The options of a plan's `tenport_conv_options_t`, without those that are at their defaults."""
    options: dict[str, Any] = {"layout": _LAYOUTS.name(fields.layout), "dtype": dtype_of(fields.dtype)}
    for name in (*_COUNTS, "transposed", "full_inner"):
        if (value := getattr(fields, name)) > (name in _COUNTS and name != "broadcast_h"):
            options[name] = value if name in _COUNTS else True
    return cast(ConvOptions, options)


def _described(x: object) -> c.desc_t:
    return (x if isinstance(x, Description) else from_dlpack(x).description)._struct


def _prepare(noun: str, x: object, out: object, *arguments: Any) -> Tensor | MeshTensor:
    source = operand(x)
    if isinstance(source, MeshTensor):
        if out is not None:
            raise TypeError("out cannot hold a mesh tensor")
        return MeshTensor._adopt(produce(getattr(c, f"conv_prepare_mesh_{noun}"), source, *arguments))
    if out is None:
        return _native.adopt(produce(getattr(c, f"conv_prepare_{noun}"), source, *arguments))
    groups = arguments[0] if noun == "weights" else None
    if (written := _native.prepare_into(source, groups, ctypes.addressof(arguments[-1]), out)) is not None:
        return written
    result = Description._filled_by(getattr(c, f"conv_describe_{noun}"), _described(source), *arguments)
    return write_into(out, result, getattr(c, f"conv_prepare_{noun}_into"), source, *arguments)


@overload
def prepare_conv_weights(weight: MeshTensor, groups: int = 1, **options: Unpack[ConvOptions]) -> MeshTensor: ...
@overload
def prepare_conv_weights(
    weight: Tensor, groups: int = 1, *, out: object = None, **options: Unpack[ConvOptions]
) -> Tensor: ...
@overload
def prepare_conv_weights(
    weight: object, groups: int = 1, *, out: object = None, **options: Unpack[ConvOptions]
) -> Any: ...
@lists_options
def prepare_conv_weights(
    weight: object, groups: int = 1, *, out: object = None, **options: Unpack[ConvOptions]
) -> Tensor | MeshTensor:
    """A grouped convolution's weight in one of ttnn's layouts, "matrix" by default, or in that of a tag.

    A sharded weight gives a mesh tensor.
    `out` is a tensor like the result (see `describe_conv_weights`), or a uint8 buffer for its bytes.
    """
    return _prepare("weights", weight, out, integer(groups, "groups", 64), _struct(**options))


@overload
def prepare_conv_bias(bias: MeshTensor, **options: Unpack[ConvOptions]) -> MeshTensor: ...
@overload
def prepare_conv_bias(bias: Tensor, *, out: object = None, **options: Unpack[ConvOptions]) -> Tensor: ...
@overload
def prepare_conv_bias(bias: object, *, out: object = None, **options: Unpack[ConvOptions]) -> Any: ...
@lists_options
def prepare_conv_bias(bias: object, *, out: object = None, **options: Unpack[ConvOptions]) -> Tensor | MeshTensor:
    """A bias as a tiled [1, 1, 32, columns], with its values in the first row, at the weight's columns."""
    return _prepare("bias", bias, out, _struct(**options))


@lists_options
def describe_conv_weights(weight: object, groups: int = 1, **options: Unpack[ConvOptions]) -> Description:
    """What `prepare_conv_weights` would make of a tensor, or of a `Description`. No data is touched."""
    arguments = _described(weight), integer(groups, "groups", 64), _struct(**options)
    return Description._filled_by(c.conv_describe_weights, *arguments)


@lists_options
def describe_conv_bias(bias: object, **options: Unpack[ConvOptions]) -> Description:
    """What `prepare_conv_bias` would make of a tensor, or of a `Description`."""
    return Description._filled_by(c.conv_describe_bias, _described(bias), _struct(**options))


def pick_target_groups(weight: object, groups: int, *, order: Order = "oihw", transposed: bool = False) -> int:
    """The `target_groups` of the smallest merge whose groups fill whole tiles, or 1 if there is none."""
    picked, options = ctypes.c_int64(), _struct(order=order, transposed=transposed)
    c.conv_pick_target_groups(_described(weight), integer(groups, "groups", 64), options, ctypes.byref(picked))
    return picked.value
