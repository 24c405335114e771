"""Plans a layer, and prepares its weight or bias straight into the host tensor that is uploaded."""

import math
from typing import Any

import ttnn

from .._interop.ttnn import allocate, borrow, to_ttnn
from .._native import ConvPlan
from ..mesh import MeshTensor
from ..sharded import operand
from ..tensor import Tensor
from ._conv_config import chip_of, config_of
from ._conversions import host_tensor
from ._hand_over import ORIGINALS, QUICKER, REFUSALS, Declined, NoGain, upload
from ._releases import require_known_planner
from ._self_check import require_same_conversions

# Up to about so many prepared elements, an op is done with its own weight or bias before we have planned one.
SMALL = {"plain": 1 << 16, "packed": 1 << 12}
_MESH_FACTOR = 4
_DEFAULTS = {"stride": (1, 1), "padding": (0, 0), "dilation": (1, 1), "groups": 1, "output_padding": (0, 0)}


class NoPlan(Declined):
    """The planner's refusal, which is the `__cause__`."""


def prepare(name: str, given: dict[str, Any]) -> Any:
    """One of ttnn's four preparation calls, by its name and its keywords."""
    require_known_planner(given["device"])
    is_bias, transposed, config = name.endswith("bias"), "transpose" in name, given.get("conv_config")
    dtype = None if config is None else config.weights_dtype
    if is_bias and dtype is None:
        raise Declined("conv_config has no weights_dtype, which the bias must share with the weight")
    if not is_bias and given["weights_format"] != ("IOHW" if transposed else "OIHW"):
        raise Declined(f"weights_format is {given['weights_format']!r}")
    given = _DEFAULTS | {"has_bias": True} | given
    return upload(
        prepared(given["bias_tensor" if is_bias else "weight_tensor"], dtype, is_bias, transposed, given),
        given["device"],
    )


def convolve(name: str, given: dict[str, Any]) -> Any:
    """One of ttnn's three convolutions. The op gets the weight and bias that it would have prepared itself."""
    weight, bias, device = given["weight_tensor"], given.get("bias_tensor"), given["device"]
    if not _is_raw(weight):
        raise NoGain("the weight is not a plain row-major one on the host")
    config, factor = given.get("conv_config"), _MESH_FACTOR if device.get_num_devices() > 1 else 1
    dtype = (config and config.weights_dtype) or weight.dtype
    small = SMALL["packed" if dtype is ttnn.bfloat8_b or dtype is ttnn.bfloat4_b else "plain"] * factor
    if weight.volume() * given.get("groups", 1) <= small:
        raise NoGain(QUICKER)
    require_known_planner(device)
    transposed, layer = name == "conv_transpose2d", as_preparation(name, given)
    hosts = {"weight_tensor": prepared(weight, dtype, False, transposed, layer)}
    # Only the transposed op cannot prepare a bias for a weight that is on the device.
    if bias is not None and bias.storage_type() is ttnn.StorageType.HOST and (transposed or 32 * bias.volume() > small):
        if not _is_raw(bias) or len(bias.shape) != 4:
            raise Declined("the bias is not a plain row-major [1, 1, 1, out_channels]")
        hosts["bias_tensor"] = prepared(bias, dtype, True, transposed, layer)
    return ORIGINALS[name](**given | {key: upload(host, device) for key, host in hosts.items()})


def as_preparation(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """An op's keywords as those of its preparation call."""
    x = given["input_tensor"]
    if name == "conv1d":
        padding = given.get("padding", 0)
        given = given | {
            "input_height": 1,
            "input_width": given["input_length"],
            "padding": (0, padding) if isinstance(padding, int) else (0, 0, *padding),
            **{key: (1, given.get(key, 1)) for key in ("kernel_size", "stride", "dilation")},
        }
    return {
        **_DEFAULTS,
        **given,
        "input_memory_config": x.memory_config(),
        "input_layout": x.layout,
        "input_dtype": x.dtype,
        "input_channels": x.shape[-1] if x.shape[-1] != given["in_channels"] else None,
        "output_dtype": given.get("dtype"),
        "has_bias": given.get("bias_tensor") is not None,
    }


def is_safe_with_ttnn(given: dict[str, Any]) -> bool:
    """ttnn's public call agrees with its op if the input is not sliced, folded, sharded or put on given cores."""
    config, slices = given["conv_config"], given.get("slice_config") or given.get("dram_slice_config")
    is_forced = config is not None and (config.override_sharding_config or config.enable_kernel_stride_folding)
    is_plain = given["input_memory_config"] == ttnn.L1_MEMORY_CONFIG and "dram_slice_config" not in given
    return is_plain and slices is None and not is_forced


def source_of(x: Any, dtype: Any) -> Tensor | MeshTensor:
    if isinstance(x, ttnn.Tensor):
        if x.storage_type() is not ttnn.StorageType.HOST:
            raise Declined("the tensor is on a device")
        return borrow(x)
    source = operand(x)
    if source.dtype in ("float16", "float64"):
        # As in ttnn, these reach a block float through bfloat16.
        held = ttnn.float32 if dtype == ttnn.float32 else ttnn.bfloat16
        return borrow(host_tensor(source, None, held)) if isinstance(source, Tensor) else source.convert(held)
    return source


def prepared(x: Any, dtype: Any, is_bias: bool, transposed: bool, given: dict[str, Any]) -> Any:
    """The host tensor to upload."""
    require_same_conversions(True)
    source = source_of(x, dtype)
    if "float" not in source.dtype:
        raise Declined(f"the tensor is {source.dtype}")
    name = source.dtype if dtype is None else dtype._name_.lower()
    try:
        plan = _plan(name, is_bias, transposed, given)
        for shard in (source,) if isinstance(source, Tensor) else source.shards:
            if shard is not None:
                _check(shard.shape, is_bias, transposed, given)
    except REFUSALS as error:
        raise NoPlan(error) from error
    if isinstance(source, Tensor):
        host, address, size = allocate(name, (32, 32), plan.shape, plan.padded_shape(source), given["device"])
        plan.prepare_into(source, address, size)
    else:
        host = to_ttnn(plan.prepare_mesh(source), plan.shape)
        if isinstance(x, ttnn.Tensor):
            # ttnn keeps the placements, though the dimensions that they name are gone.
            host.update_tensor_topology(x.tensor_topology())
    return host


def _is_raw(x: Any) -> bool:
    is_in_rows = x.storage_type() is ttnn.StorageType.HOST and x.layout is ttnn.ROW_MAJOR_LAYOUT
    return bool(is_in_rows and x.memory_config() == ttnn.DRAM_MEMORY_CONFIG)


def _plan(dtype: str, is_bias: bool, transposed: bool, given: dict[str, Any]) -> ConvPlan:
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
        given["has_bias"],
        transposed,
        given["output_padding"],
    )
    return ConvPlan(is_bias, layer, config_of(dtype, given), chip_of(given["device"]), given.get("mirror_kernel", True))


def _check(shape: tuple[int, ...], is_bias: bool, transposed: bool, given: dict[str, Any]) -> None:
    inputs, outputs, groups = given["in_channels"], given["out_channels"], given["groups"]
    if is_bias:
        if shape[-1:] != (outputs,) or math.prod(shape) != outputs:
            raise ValueError(f"the bias has the shape {shape}, but out_channels is {outputs}")
        return
    # ttnn takes a weight that is not the layer's, and then follows partly the one and partly the other.
    due = (*((inputs, outputs // groups) if transposed else (outputs, inputs // groups)), *given["kernel_size"])
    if shape != due and not (given["input_height"] == due[2] == 1 and shape == (*due[:2], due[3])):
        raise NotImplementedError(f"the weight has the shape {shape}, but the layer's is {due}")
