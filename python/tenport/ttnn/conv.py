"""ttnn's four preparation calls: plan the layer, and prepare straight into the host tensor that is uploaded."""

from collections.abc import Sequence
from typing import Any

import ttnn

from .._abi import c, produce
from .._interop.ttnn import allocate, borrow, to_ttnn
from .._native import ConvPlan
from ..mesh import MeshTensor
from ..sharded import operand
from ..tensor import Tensor
from ._conv_config import chip_of, config_of
from ._fallback import hand_over, unchecked_release
from .tensors import from_torch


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
    is_bias, config = "bias_tensor" in given, given["conv_config"]
    key, dtype = "bias_tensor" if is_bias else "weight_tensor", None if config is None else config.weights_dtype
    try:
        if reason := unchecked_release():
            raise NotImplementedError(reason)
        if dtype is None and is_bias:
            raise NotImplementedError("conv_config has no weights_dtype, which the bias must share with the weight")
        source = _source(given[key], dtype)
        return _upload(source, source.dtype if dtype is None else dtype._name_.lower(), is_bias, given)
    except NotImplementedError as error:
        reason = str(error)
    if not isinstance(given[key], ttnn.Tensor):
        source = _source(given[key], dtype)
        if isinstance(source, MeshTensor):
            given[key] = to_ttnn(source)
        else:
            given[key] = ttnn.from_torch(source.to_torch().reshape((1, 1, 1, -1) if is_bias else source.shape))
    return hand_over(name, reason, given, depth=2)


def _source(x: Any, dtype: Any) -> Tensor | MeshTensor:
    if isinstance(x, ttnn.Tensor):
        if x.storage_type() is not ttnn.StorageType.HOST:
            raise NotImplementedError("the tensor is on a device")
        return borrow(x)
    source = operand(x)
    if source.dtype in ("float16", "float64"):
        # As in ttnn, these reach a block float through bfloat16.
        held = ttnn.float32 if dtype == ttnn.float32 else ttnn.bfloat16
        return borrow(from_torch(source, held)) if isinstance(source, Tensor) else source.convert(held)
    return source


def _check(shape: tuple[int, ...], transposed: bool, given: dict[str, Any]) -> None:
    inputs, outputs, groups = given["in_channels"], given["out_channels"], given["groups"]
    if "bias_tensor" in given:
        if shape[-1:] != (outputs,):
            raise ValueError(f"the bias has the shape {shape}, but out_channels is {outputs}")
        return
    if given["weights_format"] != ("IOHW" if transposed else "OIHW"):
        raise NotImplementedError(f"weights_format is {given['weights_format']!r}")
    # ttnn takes a weight that is not the layer's, and then follows partly the one and partly the other.
    due = (*((inputs, outputs // groups) if transposed else (outputs, inputs // groups)), *given["kernel_size"])
    if shape != due and not (given["input_height"] == due[2] == 1 and shape == (*due[:2], due[3])):
        raise NotImplementedError(f"the weight has the shape {shape}, but the layer's is {due}")


def _upload(source: Tensor | MeshTensor, dtype: str, is_bias: bool, given: dict[str, Any]) -> Any:
    if "float" not in source.dtype:
        raise NotImplementedError(f"the tensor is {source.dtype}")
    device, transposed = given["device"], "dram_slice_config" in given
    layer = (
        given["in_channels"],
        given["out_channels"],
        (given["input_height"], given["input_width"]),
        given["kernel_size"],
        given["stride"],
        given["padding"],
        given["dilation"],
        given["groups"],
        given["batch_size"],
        is_bias or given["has_bias"],
        transposed,
        given.get("output_padding", (0, 0)),
    )
    plan = ConvPlan(is_bias, layer, config_of(dtype, given), chip_of(device), given.get("mirror_kernel", True))
    if isinstance(source, Tensor):
        _check(source.shape, transposed, given)
        host, address, size = allocate(dtype, (32, 32), plan.shape, plan.padded_shape(source), device)
        plan.prepare_into(source, address, size)
        return ttnn.to_device(host, device)

    for shard in source.shards:
        if shard is not None:
            _check(shard.shape, transposed, given)
    options = c.conv_options_t.from_buffer_copy(plan.options)
    if is_bias:
        prepared = produce(c.conv_prepare_mesh_bias, source, options)
    else:
        prepared = produce(c.conv_prepare_mesh_weights, source, given["groups"], options)
    host, original = (
        to_ttnn(MeshTensor._adopt(prepared), plan.shape),
        given.get("weight_tensor", given.get("bias_tensor")),
    )
    if isinstance(original, ttnn.Tensor):
        # ttnn keeps the placements, though the dimensions that they name are gone.
        host.update_tensor_topology(original.tensor_topology())
    return ttnn.to_device(host, device)
