"""Plans a layer, and prepares its weight or bias straight into the host tensor that is uploaded."""

import functools
from collections.abc import Callable
from typing import Any

import ttnn

from .._interop.ttnn import allocate, allocates_zeros, from_ttnn, to_ttnn
from .._interop.ttnn.buffers import first_capsule
from .._native import ttnn_borrow, ttnn_plan, ttnn_prepare_usual
from ..mesh import MeshTensor
from ..sharded import operand
from ..tensor import Tensor
from . import _bindings
from ._conversions import host_tensor
from ._hand_over import ORIGINALS, QUICKER, REFUSALS, Declined, NoGain, upload
from ._releases import require_known_planner
from ._self_check import require_same_conversions

# Up to about so many prepared elements, an op is done with its own weight or bias before we have planned one.
SMALL = {"plain": 1 << 16, "packed": 1 << 12}
_MESH_FACTOR = 4
_DEFAULTS = {"stride": (1, 1), "padding": (0, 0), "dilation": (1, 1), "groups": 1}
_TYPES = {
    "device": ttnn.MeshDevice,
    "input_dtype": ttnn.DataType,
    "input_layout": ttnn.Layout,
    "input_memory_config": ttnn.MemoryConfig,
}


class NoPlan(Declined):
    """The planner's refusal, which is the `__cause__`."""


def usual_first(name: str, general: Callable[..., Any]) -> Callable[..., Any]:
    """One of ttnn's four preparation calls. The extension makes the usual ones, and `general` all others."""
    is_bias, transposed = name.endswith("bias"), "transpose" in name

    @functools.wraps(general)
    def call(*args: Any, **given: Any) -> Any:
        uploaded = None if args else ttnn_prepare_usual(_bindings, is_bias, transposed, given)
        return general(*args, **given) if uploaded is None else uploaded

    return call


def prepare(name: str, given: dict[str, Any]) -> Any:
    """One of ttnn's four preparation calls, by its name and its keywords."""
    for keyword, kind in _TYPES.items():
        if not isinstance(given[keyword], kind):
            raise TypeError(f"{keyword} is {given[keyword]!r}; it must be a ttnn.{kind.__name__}")
    require_known_planner(given["device"])
    is_bias, transposed, config = name.endswith("bias"), "transpose" in name, given.get("conv_config")
    dtype = None if config is None else config.weights_dtype
    if is_bias and dtype is None:
        raise Declined("conv_config has no weights_dtype, which the bias must share with the weight")
    if not is_bias and given["weights_format"] != ("IOHW" if transposed else "OIHW"):
        raise Declined(f"weights_format is {given['weights_format']!r}")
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
        return _borrow(x)
    source = operand(x)
    if source.dtype in ("float16", "float64"):
        # As in ttnn, these reach a block float through bfloat16.
        held = ttnn.float32 if dtype == ttnn.float32 else ttnn.bfloat16
        return _borrow(host_tensor(source, None, held)) if isinstance(source, Tensor) else source.convert(held)
    return source


def prepared(x: Any, dtype: Any, is_bias: bool, transposed: bool, given: dict[str, Any]) -> Any:
    """The host tensor to upload."""
    require_same_conversions(True)
    source = source_of(x, dtype)
    if "float" not in source.dtype:
        raise Declined(f"the tensor is {source.dtype}")
    name = source.dtype if dtype is None else dtype._name_.lower()
    try:
        if "float" not in name:
            raise NotImplementedError(f"weights_dtype is {name}")
        plan = ttnn_plan(_bindings, name, is_bias, transposed, given)
        for shard in (source,) if isinstance(source, Tensor) else source.shards:
            if shard is not None:
                plan.check(shard)
    except REFUSALS as error:
        raise NoPlan(error) from error
    if isinstance(source, Tensor):
        host = allocate(name, (32, 32), plan.shape, plan.padded_shape(source), given["device"])
        plan.prepare_into(source, first_capsule(host), allocates_zeros(name, given["device"]))
    else:
        host = to_ttnn(plan.prepare_mesh(source), plan.shape)
        if isinstance(x, ttnn.Tensor):
            # ttnn keeps the placements, though the dimensions that they name are gone.
            host.update_tensor_topology(x.tensor_topology())
    return host


def _borrow(host: Any) -> Tensor | MeshTensor:
    """`from_ttnn` for a call that only reads the tensor and keeps nothing. That spares most checks."""
    plain = ttnn_borrow(_bindings, host)
    return from_ttnn(host) if plain is None else plain


def _is_raw(x: Any) -> bool:
    is_in_rows = x.storage_type() is ttnn.StorageType.HOST and x.layout is ttnn.ROW_MAJOR_LAYOUT
    return bool(is_in_rows and x.memory_config() == ttnn.DRAM_MEMORY_CONFIG)
