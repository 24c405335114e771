"""Convolution weights and biases in the layouts that ttnn's, oneDNN's, XNNPACK's or XLA's kernels read."""

from collections.abc import Mapping, Sequence
from operator import index
from typing import Any, Literal, NamedTuple, TypedDict, Unpack, overload

from . import _native
from ._keywords import lists_options
from ._layout_tags import AnyTag
from .description import Description, DTypeLike
from .mesh import MeshTensor
from .sharded import operand, whole
from .tensor import Tensor

Order = Literal["oihw", "hwio", "ohwi", "OIHW", "HWIO", "OHWI"]
WeightLayout = Literal[
    "matrix", "dense", "row_padded", "block_sharded", "depthwise_broadcast", "conv3d", "blocked", "xnnpack",
    "xnnpack_depthwise",
]  # fmt: skip
Compensation = Literal["s8s8", "zero_point"]


class SideField(NamedTuple):
    """An entry for each output channel: its `values`, or zero, plus `sum_factor` times the sum of its int8 weights.

    The entries lie at the head or the tail of each panel, or at the end of all.
    """

    place: Literal["head", "tail", "end"]
    """Where the entries lie."""
    dtype: DTypeLike
    """The type of each entry."""
    values: object = None
    """A vector for the output channels of all groups, or None for zeros."""
    sum_factor: int = 0
    """Unless it is 0, the weights must be int8 and the field int32."""


class ConvOptions(TypedDict, total=False):
    """The options are those of `tenport_conv_options_t`, but `mirror` is true by default. Every count is at least 1.
    `layout` may be a tag, such as "gOIhw8i8o". Give a bias the options of its weight.
    """

    layout: WeightLayout | AnyTag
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


class WeightOptions(ConvOptions, total=False):
    """The options are those of `tenport_conv_options_t`, but `mirror` is true by default. Every count is at least 1.
    `layout` may be a tag, such as "gOIhw8i8o".

    From `panel` on they are those of `tenport_packing_t`, and pack side data with the weight; `raw()` is the buffer.
    "xnnpack" takes `panel=(nr, kr)` or `(nr, kr, sr)`, and "xnnpack_depthwise" `panel=(channels, taps)`. Both take a
    `bias`, and for int8 a `scale` and an `input_zero_point`. A tag takes oneDNN's `compensation` and `scale_adjust`,
    or `fields` of your own.
    """

    panel: Sequence[int]
    bias: object
    scale: object
    input_zero_point: int
    compensation: Compensation | Sequence[Compensation] | None
    scale_adjust: float | None
    fields: Sequence[SideField]
    panel_taps: int
    panel_rotation: int


def described(x: object) -> Description:
    return x if isinstance(x, Description) else _native.from_dlpack(x).description


def _with_whole_vectors(options: Mapping[str, Any]) -> dict[str, Any]:
    """Each shard of a weight takes its part of them."""
    fields = [
        field._replace(values=whole(field.values)) if getattr(field, "values", None) is not None else field
        for field in options.get("fields") or ()
    ]
    vectors = {name: whole(options[name]) for name in ("bias", "scale") if options.get(name) is not None}
    return {**options, **vectors, **({"fields": fields} if fields else {})}


def _prepare(x: object, how: tuple[int | None, ConvOptions], out: object) -> Tensor | MeshTensor:
    source = operand(x)
    if isinstance(source, Tensor):
        return _native.conv_prepare(source, how) if out is None else _native.conv_prepare_into(source, how, out)
    if out is not None:
        raise TypeError("out cannot hold a mesh tensor")
    return _native.conv_prepare_mesh(source, (how[0], _with_whole_vectors(how[1])))


@overload
def prepare_conv_weights(weight: MeshTensor, groups: int = 1, **options: Unpack[WeightOptions]) -> MeshTensor: ...
@overload
def prepare_conv_weights(
    weight: Tensor, groups: int = 1, *, out: object = None, **options: Unpack[WeightOptions]
) -> Tensor: ...
@overload
def prepare_conv_weights(
    weight: object, groups: int = 1, *, out: object = None, **options: Unpack[WeightOptions]
) -> Any: ...
@lists_options
def prepare_conv_weights(
    weight: object, groups: int = 1, *, out: object = None, **options: Unpack[WeightOptions]
) -> Tensor | MeshTensor:
    """A grouped convolution's weight in one of ttnn's layouts, "matrix" by default, in XNNPACK's or in a tag's.

    A sharded weight gives a mesh tensor.
    `out` is a tensor like the result (see `describe_conv_weights`), or a uint8 buffer for its bytes.
    """
    return _prepare(weight, (index(groups), options), out)


@overload
def prepare_conv_bias(bias: MeshTensor, **options: Unpack[ConvOptions]) -> MeshTensor: ...
@overload
def prepare_conv_bias(bias: Tensor, *, out: object = None, **options: Unpack[ConvOptions]) -> Tensor: ...
@overload
def prepare_conv_bias(bias: object, *, out: object = None, **options: Unpack[ConvOptions]) -> Any: ...
@lists_options
def prepare_conv_bias(bias: object, *, out: object = None, **options: Unpack[ConvOptions]) -> Tensor | MeshTensor:
    """A bias as a tiled [1, 1, 32, columns], with its values in the first row, at the weight's columns."""
    return _prepare(bias, (None, options), out)


@lists_options
def describe_conv_weights(weight: object, groups: int = 1, **options: Unpack[WeightOptions]) -> Description:
    """What `prepare_conv_weights` would make of a tensor, or of a `Description`. No data is touched."""
    return _native.conv_describe(described(weight), (index(groups), options))


@lists_options
def describe_conv_bias(bias: object, **options: Unpack[ConvOptions]) -> Description:
    """What `prepare_conv_bias` would make of a tensor, or of a `Description`."""
    return _native.conv_describe(described(bias), (None, options))


def pick_target_groups(weight: object, groups: int, *, order: Order = "oihw", transposed: bool = False) -> int:
    """The `target_groups` of the smallest merge whose groups fill whole tiles, or 1 if there is none."""
    return _native.conv_pick_target_groups(described(weight), groups, {"order": order, "transposed": transposed})
