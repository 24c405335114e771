"""The calls that a program imports in place of ttnn's. They also take any tensor that Tenport takes."""

import functools
import os
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import ttnn

from .._interop.ttnn import to_ttnn
from ..mesh import MeshTensor
from ..sharded import whole
from . import _cache, _convolutions, _tensors
from ._conversions import default_dtype
from ._hand_over import ORIGINALS, Declined, NoGain

_P = ParamSpec("_P")
_warned: set[tuple[str, str]] = set()


def _follows_distribute(function: Callable[..., Any]) -> Callable[..., Any]:
    """Within `with ttnn.distribute(...)`, ttnn's call is a partial one. Its keywords are defaults for ours too."""

    @functools.wraps(function)
    def call(*args: Any, **given: Any) -> Any:
        return function(*args, **getattr(getattr(ttnn, function.__name__), "keywords", {}) | given)

    return call


def _usual_first(function: Callable[_P, Any]) -> Callable[_P, Any]:
    return _convolutions.usual_first(function.__name__, function)


@_follows_distribute
def from_torch(
    tensor: object,
    dtype: Any = None,
    *,
    spec: Any = None,
    tile: Any = None,
    pad_value: float | None = None,
    layout: Any = None,
    device: Any = None,
    memory_config: Any = None,
    mesh_mapper: Any = None,
    cq_id: int | None = None,
    preserve_nan_values: bool = False,
    col_tilize: bool = False,
    enable_bfloat_opt: bool = False,
) -> Any:
    """`ttnn.from_torch`. The source may also be any tensor that Tenport takes, in any layout."""
    return _from_torch(**locals(), depth=3)


@_follows_distribute
def to_torch(
    tensor: Any,
    dtype: Any = None,
    *,
    torch_rank: int | None = None,
    mesh_composer: Any = None,
    device: Any = None,
    cq_id: int | None = None,
) -> Any:
    """`ttnn.to_torch`."""
    given = locals().copy()
    try:
        return _tensors.to_torch(**given)
    except Declined as reason:
        _warn("to_torch", reason, depth=2)
    return ORIGINALS["to_torch"](**given)


def as_tensor(
    tensor: object,
    dtype: Any = None,
    *,
    layout: Any = ttnn.ROW_MAJOR_LAYOUT,
    device: Any = None,
    memory_config: Any = None,
    cache_file_name: str | os.PathLike[str] | None = None,
    preprocess: Callable[[Any], Any] | None = None,
    mesh_mapper: Any = None,
    cache_dump_mode: Any = ttnn.DumpTensorMode.DISTRIBUTED_GATHER,
) -> Any:
    """`ttnn.as_tensor`, with the same cache files. The source may also be any tensor that Tenport takes."""
    return _cache.as_tensor(**locals(), from_torch=functools.partial(_from_torch, depth=3))


@_usual_first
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


@_usual_first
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


@_usual_first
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


@_usual_first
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


def _from_torch(tensor: Any, dtype: Any, depth: int, **given: Any) -> Any:
    if tensor is None:
        return None
    try:
        return _tensors.from_torch(tensor, dtype, **given)
    except Declined as reason:
        if isinstance(reason, NoGain):
            return ORIGINALS["from_torch"](tensor, dtype, **given)
        source = whole(tensor)
        if dtype is None and given.get("spec") is None and default_dtype(source.dtype) is None:
            # ttnn itself would abort the process.
            raise TypeError(f"ttnn has no dtype for a {source.dtype} tensor; give one") from None
        _warn("from_torch", reason, depth)
    return ORIGINALS["from_torch"](source.to_torch(), dtype, **given)


def _prepare(name: str, given: dict[str, Any]) -> Any:
    try:
        return _convolutions.prepare(name, given)
    except _convolutions.NoPlan as reason:
        if not isinstance(reason.__cause__, NotImplementedError):
            raise reason.__cause__ or reason from None
        if not _convolutions.is_safe_with_ttnn(given):
            raise NotImplementedError(f"{reason}. Give the host weight and bias to the convolution itself") from None
        _warn(name, reason, depth=3)
    except Declined as reason:
        _warn(name, reason, depth=3)
    is_bias, config = "bias_tensor" in given, given["conv_config"]
    if not isinstance(given[key := "bias_tensor" if is_bias else "weight_tensor"], ttnn.Tensor):
        source = _convolutions.source_of(given[key], None if config is None else config.weights_dtype)
        if isinstance(source, MeshTensor):
            given[key] = to_ttnn(source)
        else:
            given[key] = ORIGINALS["from_torch"](source.to_torch().reshape((1, 1, 1, -1) if is_bias else source.shape))
    return ORIGINALS[name](**given)


def _warn(name: str, reason: Declined, depth: int) -> None:
    """Once for each kind of reason. `depth` counts our frames below the user's."""
    if not isinstance(reason, NoGain) and (kind := (name, re.sub(r"\d+", "", str(reason)))) not in _warned:
        _warned.add(kind)
        warnings.warn(f"tenport.ttnn.{name} is calling ttnn's own, which is slower: {reason}", stacklevel=depth + 2)
