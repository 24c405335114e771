"""From a layer to the options that give its weight and bias as ttnn's convolution expects them."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypedDict, Unpack, cast

from ._abi import Choices, c
from ._keywords import check_keywords, lists_options
from .conv import ConvOptions, options_of
from .description import DTypeLike, dtype_field

Shape = tuple[int, int, int, int]
ShardLayout = Literal["height", "block", "width"]
Arch = Literal["wormhole", "blackhole"]

_Planner = Callable[[c.conv_layer_t, c.conv_config_t, c.chip_t, c.conv_options_t, "ctypes.Array[ctypes.c_int64]"], None]

_ARCHS = Choices("TENPORT_CHIP_", "chip")
_SHARDS = Choices("TENPORT_SHARD_", "the shard layout")
_SLICES = Choices("TENPORT_SLICE_", "slice_type")
_FOLDINGS = Choices("TENPORT_FOLDING_", "enable_kernel_stride_folding")


class ConvLayer(NamedTuple):
    """A 2-D convolution, with the channels of all its groups. A 1-D one has an input and a kernel of height 1."""

    in_channels: int
    out_channels: int
    input_size: Sequence[int]
    kernel_size: Sequence[int]
    stride: Sequence[int] = (1, 1)
    padding: Sequence[int] = (0, 0)
    """Height and width, or top, bottom, left and right."""
    dilation: Sequence[int] = (1, 1)
    groups: int = 1
    batch_size: int = 1
    has_bias: bool = False
    transposed: bool = False
    output_padding: Sequence[int] = (0, 0)


class ConvConfig(TypedDict, total=False):
    """How ttnn will run the layer, as in `tenport_conv_config_t`. By default the input is row-major in DRAM."""

    weights_dtype: DTypeLike | None
    input_dtype: DTypeLike | None
    output_dtype: DTypeLike | None
    input_tiled: bool
    input_in_l1: bool
    input_shard_layout: ShardLayout | None
    input_shards_col_major: bool
    input_grid_x: int
    input_grid_y: int
    input_shard_width: int
    shard_layout: ShardLayout | None
    enable_kernel_stride_folding: bool | None
    act_block_h_override: int
    act_block_w_div: int
    output_grid_x: int
    output_grid_y: int
    override_sharding_config: bool
    reshard_if_not_optimal: bool
    transpose_shards: bool
    full_inner_dim: bool
    enable_activation_reuse: bool
    enable_act_double_buffer: bool
    enable_weights_double_buffer: bool
    config_tensors_in_dram: bool
    output_row_major: bool
    slice_type: Literal["l1_full", "dram_height", "dram_width"] | None
    num_slices: int
    packer_l1_acc: bool
    fp32_dest_acc_en: bool


def _layer_struct(layer: ConvLayer) -> c.conv_layer_t:
    pairs = layer.input_size, layer.kernel_size, layer.stride, layer.dilation, layer.output_padding
    if len(layer.padding) not in (2, 4) or any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"{layer} must have a height and a width in each size; only the padding may have four sides")
    # In C, zero would mean the default.
    if min(layer.groups, layer.batch_size, *layer.stride, *layer.dilation) < 1:
        raise ValueError(f"{layer} must have groups, a batch_size, a stride and a dilation of at least 1")
    sides = layer.padding if len(layer.padding) == 4 else [side for side in layer.padding for _ in range(2)]
    return c.conv_layer_t(
        in_channels=layer.in_channels,
        out_channels=layer.out_channels,
        groups=layer.groups,
        batch_size=layer.batch_size,
        input_height=layer.input_size[0],
        input_width=layer.input_size[1],
        kernel_height=layer.kernel_size[0],
        kernel_width=layer.kernel_size[1],
        stride_height=layer.stride[0],
        stride_width=layer.stride[1],
        dilation_height=layer.dilation[0],
        dilation_width=layer.dilation[1],
        padding_top=sides[0],
        padding_bottom=sides[1],
        padding_left=sides[2],
        padding_right=sides[3],
        output_padding_height=layer.output_padding[0],
        output_padding_width=layer.output_padding[1],
        has_bias=layer.has_bias,
        transposed=layer.transposed,
    )


def _config_struct(config: ConvConfig) -> c.conv_config_t:
    check_keywords(config, ConvConfig)
    fields: dict[str, Any] = {**config}
    for name in ("weights_dtype", "input_dtype", "output_dtype"):
        fields[name] = dtype_field(fields.get(name))
    for name, choices in ("shard_layout", _SHARDS), ("input_shard_layout", _SHARDS), ("slice_type", _SLICES):
        fields[name] = choices.value(fields.get(name))
    if (folds := config.get("enable_kernel_stride_folding")) is not None:
        fields["enable_kernel_stride_folding"] = _FOLDINGS.value("on" if folds else "off")
    return c.conv_config_t(**fields)


def planned(
    function: _Planner, layer: ConvLayer, chip: Arch | Sequence[int], free_l1: int | None, config: ConvConfig
) -> tuple[c.conv_options_t, Shape]:
    """The `tenport_conv_options_t` and the logical shape from one of the C planners."""
    if free_l1 is not None and free_l1 < 1:
        raise ValueError(f"free_l1 is {free_l1}; it must be positive")
    arch, (x, y) = (chip, (0, 0)) if isinstance(chip, str) else (None, chip)
    hardware = c.chip_t(arch=_ARCHS.value(arch), grid_x=x, grid_y=y, free_l1=free_l1)
    options, shape = c.conv_options_t(), (ctypes.c_int64 * 4)()
    function(_layer_struct(layer), _config_struct(config), hardware, options, shape)
    return options, cast(Shape, tuple(shape))


@lists_options
def plan_conv_weights(
    layer: ConvLayer, chip: Arch | Sequence[int], *, free_l1: int | None = None, **config: Unpack[ConvConfig]
) -> tuple[ConvOptions, Shape]:
    """The options with which `prepare_conv_weights` gives ttnn 0.81.1's bytes, and ttnn's logical shape for them.

    `chip` is a name, or a core grid (x, y). `free_l1` is in bytes a core; only slicing from DRAM reads it.
    A config for which the plan would not be exact raises NotImplementedError.
    """
    options, shape = planned(c.conv_plan_weights, layer, chip, free_l1, config)
    return options_of(options), shape


@lists_options
def plan_conv_bias(
    layer: ConvLayer, chip: Arch | Sequence[int], *, free_l1: int | None = None, **config: Unpack[ConvConfig]
) -> tuple[ConvOptions, Shape]:
    """As `plan_conv_weights`, for `prepare_conv_bias`."""
    options, shape = planned(c.conv_plan_bias, layer, chip, free_l1, config)
    return options_of(options), shape
