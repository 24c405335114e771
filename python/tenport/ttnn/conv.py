"""ttnn's four preparation calls: plan the layer, and prepare straight into the host tensor that is uploaded."""

from collections.abc import Sequence
from typing import Any

import ttnn

from .._abi import c, produce
from .._interop.ttnn import allocate, to_ttnn
from ..conv_plan import ConvConfig, ConvLayer, ShardLayout, planned
from ..description import Description, DTypeLike
from ..mesh import MeshTensor
from ..sharded import operand
from ..tensor import Tensor
from ._fallback import hand_over, unchecked_release

_SHARDS: dict[Any, ShardLayout] = {
    ttnn.TensorMemoryLayout.HEIGHT_SHARDED: "height",
    ttnn.TensorMemoryLayout.BLOCK_SHARDED: "block",
    ttnn.TensorMemoryLayout.WIDTH_SHARDED: "width",
}
_SLICES: dict[Any, Any] = {
    ttnn.Conv2dL1FullSliceConfig.slice_type: "l1_full",
    ttnn.Conv2dDRAMSliceHeight: "dram_height",
    ttnn.Conv2dDRAMSliceWidth: "dram_width",
}
_DEFAULT_CONFIG = ttnn.Conv2dConfig()


def prepare_conv_weights(
    *,
    weight_tensor: object,
    input_memory_config: Any,
    input_layout: Any,
    weights_format: str,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    has_bias: bool,
    groups: int,
    device: Any,
    input_dtype: Any,
    output_dtype: Any = None,
    conv_config: Any = None,
    compute_config: Any = None,
    slice_config: Any = None,
) -> Any:
    """`ttnn.prepare_conv_weights`. The weight may also be any tensor that Tenport takes."""
    return _prepare("prepare_conv_weights", locals())


def prepare_conv_bias(
    *,
    bias_tensor: object,
    input_memory_config: Any,
    input_layout: Any,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    device: Any,
    input_dtype: Any,
    output_dtype: Any = None,
    conv_config: Any = None,
    compute_config: Any = None,
    slice_config: Any = None,
) -> Any:
    """`ttnn.prepare_conv_bias`. The bias may also be any tensor that Tenport takes, and a plain vector."""
    return _prepare("prepare_conv_bias", locals())


def prepare_conv_transpose2d_weights(
    *,
    weight_tensor: object,
    input_memory_config: Any,
    input_layout: Any,
    weights_format: str,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    output_padding: Sequence[int] = (0, 0),
    dilation: Sequence[int],
    has_bias: bool,
    groups: int,
    device: Any,
    input_dtype: Any,
    output_dtype: Any = None,
    conv_config: Any = None,
    compute_config: Any = None,
    dram_slice_config: Any = None,
    mirror_kernel: bool = True,
) -> Any:
    """`ttnn.prepare_conv_transpose2d_weights`. The weight may also be any tensor that Tenport takes."""
    return _prepare("prepare_conv_transpose2d_weights", locals())


def prepare_conv_transpose2d_bias(
    *,
    bias_tensor: object,
    input_memory_config: Any,
    input_layout: Any,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    device: Any,
    input_dtype: Any,
    output_dtype: Any = None,
    conv_config: Any = None,
    compute_config: Any = None,
    dram_slice_config: Any = None,
) -> Any:
    """`ttnn.prepare_conv_transpose2d_bias`. The bias may also be any tensor that Tenport takes, and a plain vector."""
    return _prepare("prepare_conv_transpose2d_bias", locals())


def _prepare(name: str, given: dict[str, Any]) -> Any:
    key = "bias_tensor" if "bias_tensor" in given else "weight_tensor"
    try:
        if reason := unchecked_release():
            raise NotImplementedError(reason)
        return _upload(_source(given[key]), _layer(given), given)
    except NotImplementedError as error:
        reason = str(error)
    if not isinstance(given[key], ttnn.Tensor):
        source = _source(given[key])
        is_vector = key == "bias_tensor" and isinstance(source, Tensor)
        given[key] = to_ttnn(source.reshape(1, 1, 1, -1) if is_vector else source)
    return hand_over(name, reason, given, depth=2)


def _source(x: Any) -> Tensor | MeshTensor:
    """The values that `ttnn.from_torch` would keep."""
    if isinstance(x, ttnn.Tensor) and x.storage_type() != ttnn.StorageType.HOST:
        raise NotImplementedError("the tensor is on a device")
    source = operand(x)
    return source.convert("bfloat16") if source.dtype in ("float16", "float64") else source


def _layer(given: dict[str, Any]) -> ConvLayer:
    return ConvLayer(
        given["in_channels"],
        given["out_channels"],
        (given["input_height"], given["input_width"]),
        given["kernel_size"],
        given["stride"],
        given["padding"],
        given["dilation"],
        given["groups"],
        given["batch_size"],
        given.get("has_bias", True),
        "dram_slice_config" in given,
        given.get("output_padding", (0, 0)),
    )


def _shard_layout(layout: Any) -> ShardLayout:
    if layout not in _SHARDS:
        raise NotImplementedError(f"there are no rules for {layout}")
    return _SHARDS[layout]


def _config(given: dict[str, Any], weights_dtype: DTypeLike) -> ConvConfig:
    memory, conv = given["input_memory_config"], given["conv_config"] or _DEFAULT_CONFIG
    if conv.act_block_w_div < 1:
        raise ValueError("act_block_w_div is 0; it must be at least 1")
    config = ConvConfig(
        weights_dtype=weights_dtype,
        input_dtype=given["input_dtype"],
        output_dtype=given["output_dtype"],
        input_tiled=given["input_layout"] == ttnn.TILE_LAYOUT,
        input_in_l1=memory.buffer_type == ttnn.BufferType.L1,
        shard_layout=None if conv.shard_layout is None else _shard_layout(conv.shard_layout),
        enable_kernel_stride_folding=conv.enable_kernel_stride_folding,
        act_block_h_override=conv.act_block_h_override,
        act_block_w_div=conv.act_block_w_div,
        override_sharding_config=conv.override_sharding_config,
        reshard_if_not_optimal=conv.reshard_if_not_optimal,
        transpose_shards=conv.transpose_shards,
        full_inner_dim=conv.full_inner_dim,
        enable_activation_reuse=conv.enable_activation_reuse,
        enable_act_double_buffer=conv.enable_act_double_buffer,
        enable_weights_double_buffer=conv.enable_weights_double_buffer,
        config_tensors_in_dram=conv.config_tensors_in_dram,
        output_row_major=conv.output_layout == ttnn.ROW_MAJOR_LAYOUT,
    )
    if not config["input_in_l1"] and (memory.buffer_type != ttnn.BufferType.DRAM or memory.is_sharded()):
        raise NotImplementedError("input_memory_config is neither in L1 nor interleaved in DRAM")
    if memory.is_sharded():
        config["input_shard_layout"], spec = _shard_layout(memory.memory_layout), memory.shard_spec
        if spec is None:
            raise NotImplementedError("input_memory_config has no shard_spec")
        box, is_block = spec.grid.bounding_box().grid_size(), config["input_shard_layout"] == "block"
        config["input_grid_x"], config["input_grid_y"] = (box.x, box.y) if is_block else (spec.grid.num_cores(), 1)
        config["input_shards_col_major"] = spec.orientation == ttnn.ShardOrientation.COL_MAJOR
        config["input_shard_width"] = spec.shape[1]
    if conv.override_output_sharding_config:
        if conv.core_grid is None:
            raise ValueError("override_output_sharding_config needs a core_grid")
        box = conv.core_grid.bounding_box().grid_size()
        config["output_grid_x"], config["output_grid_y"] = box.x, box.y
    if (slices := given.get("slice_config") or given.get("dram_slice_config")) is not None:
        config["slice_type"], config["num_slices"] = _SLICES[slices.slice_type], slices.num_slices
    if (compute := given["compute_config"]) is not None:
        config["packer_l1_acc"], config["fp32_dest_acc_en"] = compute.packer_l1_acc, compute.fp32_dest_acc_en
    return config


def _check_weight(shape: tuple[int, ...], layer: ConvLayer, weights_format: str) -> None:
    """ttnn takes a weight that is not the layer's, and then follows partly the one and partly the other."""
    if weights_format != ("IOHW" if layer.transposed else "OIHW"):
        raise NotImplementedError(f"weights_format is {weights_format!r}")
    first, second = (layer.in_channels, layer.out_channels)[:: 1 if layer.transposed else -1]
    due = (first, second // layer.groups, *layer.kernel_size)
    if shape != due and not (layer.input_size[0] == due[2] == 1 and shape == (*due[:2], due[3])):
        raise NotImplementedError(f"the weight has the shape {shape}, but the layer's is {due}")


def _upload(source: Tensor | MeshTensor, layer: ConvLayer, given: dict[str, Any]) -> Any:
    device, is_bias = given["device"], "bias_tensor" in given
    dtype = None if given["conv_config"] is None else given["conv_config"].weights_dtype
    if dtype is None and is_bias:
        raise NotImplementedError("conv_config has no weights_dtype, which the bias must share with the weight")
    if "float" not in source.dtype:
        raise NotImplementedError(f"the tensor is {source.dtype}")
    grid = device.compute_with_storage_grid_size()
    free_l1 = max(1, ttnn.get_memory_view(device, ttnn.BufferType.L1).total_bytes_free_per_bank)
    plan = c.conv_plan_bias if is_bias else c.conv_plan_weights
    options, label = planned(plan, layer, (grid.x, grid.y), free_l1, _config(given, dtype or source.dtype))
    options.no_mirror = not given.get("mirror_kernel", True)

    shards = [source] if isinstance(source, Tensor) else [shard for shard in source.shards if shard is not None]
    for shard in shards:
        if not is_bias:
            _check_weight(shard.shape, layer, given["weights_format"])
        elif shard.shape[-1:] != (layer.out_channels,):
            raise ValueError(f"the bias has the shape {shard.shape}, but out_channels is {layer.out_channels}")
    noun, arguments = ("bias", (options,)) if is_bias else ("weights", (layer.groups, options))
    if isinstance(source, MeshTensor):
        prepared = MeshTensor._adopt(produce(getattr(c, f"conv_prepare_mesh_{noun}"), source, *arguments))
        return to_ttnn(prepared, shape=label, device=device)
    result = Description._filled_by(getattr(c, f"conv_describe_{noun}"), source.description._struct, *arguments)
    host, address, size = allocate(result.dtype, (32, 32), label, result.shape, device)
    getattr(c, f"conv_prepare_{noun}_into")(source, *arguments, address, size)
    return ttnn.to_device(host, device)
