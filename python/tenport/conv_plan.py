"""From a layer to the options that give its weight and bias as ttnn's convolution expects them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict, Unpack, cast, get_args

from . import _native
from ._keywords import lists_options
from .conv import ConvOptions
from .description import DTypeLike

Shape = tuple[int, int, int, int]
ShardLayout = Literal["height", "block", "width"]
Arch = Literal["wormhole", "blackhole"]


class ConvLayer(NamedTuple):
    """A 2-D convolution, with the channels of all its groups. A 1-D one has an input and a kernel of height 1."""

    in_channels: int
    """The input channels of all groups."""
    out_channels: int
    """The output channels of all groups."""
    input_size: Sequence[int]
    """The height and width of an input image."""
    kernel_size: Sequence[int]
    """The height and width of the kernel."""
    stride: Sequence[int] = (1, 1)
    """The stride in height and in width."""
    padding: Sequence[int] = (0, 0)
    """Height and width, or top, bottom, left and right."""
    dilation: Sequence[int] = (1, 1)
    """The dilation in height and in width."""
    groups: int = 1
    """The number of groups."""
    batch_size: int = 1
    """The images in a batch."""
    has_bias: bool = False
    """Whether the layer has a bias."""
    transposed: bool = False
    """Whether it is a transposed convolution."""
    output_padding: Sequence[int] = (0, 0)
    """The rows and columns that a transposed layer adds to its output."""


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
    input_shard_height: int
    input_shard_width: int
    input_channels: int
    shard_layout: ShardLayout | None
    enable_kernel_stride_folding: bool | None
    act_block_h_override: int
    act_block_w_div: int
    output_grid_x: int
    output_grid_y: int
    override_sharding_config: bool
    core_grid_x: int
    core_grid_y: int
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


def _plan(
    is_bias: bool, layer: ConvLayer, chip: Arch | Sequence[int], free_l1: int | None, config: ConvConfig
) -> tuple[ConvOptions, Shape]:
    if isinstance(chip, str) and chip in get_args(Arch):
        arch, x, y = str(chip), 0, 0
    elif isinstance(chip, tuple | list) and len(chip) == 2 and free_l1 is not None:
        arch, (x, y) = "custom", chip
    else:
        raise ValueError(f'chip is {chip!r}; it must be "wormhole", "blackhole", or a core grid (x, y) with free_l1')
    for name, count in ("free_l1", free_l1), ("the grid's x", x or None), ("the grid's y", y or None):
        if count is not None and not 0 < count < 1 << 31:
            raise ValueError(f"{name} is {count}; it must be 1 to {(1 << 31) - 1}")
    if (folds := config.get("enable_kernel_stride_folding")) not in (True, False, None):
        raise TypeError(f"enable_kernel_stride_folding is {folds!r}; it must be True, False or None")
    plan = _native.ConvPlan(is_bias, layer, config, (arch, x, y, free_l1 or 0))
    flags = {name: True for name in ("transposed", "full_inner") if plan.options[name]}
    # Counts of 1 are left out, where that is their default.
    options = {name: x for name, x in plan.options.items() if isinstance(x, str) or x > (name != "broadcast_h")}
    return cast(ConvOptions, options | flags), plan.shape


@lists_options
def plan_conv_weights(
    layer: ConvLayer, chip: Arch | Sequence[int], *, free_l1: int | None = None, **config: Unpack[ConvConfig]
) -> tuple[ConvOptions, Shape]:
    """The options with which `prepare_conv_weights` gives ttnn 0.81.1's bytes, and ttnn's logical shape for them.

    `chip` is a name, or a core grid (x, y). `free_l1`, which a grid needs, is in bytes a core.
    A config for which the plan would not be exact raises NotImplementedError.
    """
    return _plan(False, layer, chip, free_l1, config)


@lists_options
def plan_conv_bias(
    layer: ConvLayer, chip: Arch | Sequence[int], *, free_l1: int | None = None, **config: Unpack[ConvConfig]
) -> tuple[ConvOptions, Shape]:
    """As `plan_conv_weights`, for `prepare_conv_bias`."""
    return _plan(True, layer, chip, free_l1, config)
