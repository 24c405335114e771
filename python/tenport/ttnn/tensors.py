"""ttnn's `from_torch`, `to_torch` and `as_tensor`: each converts in one pass, straight into its result."""

import os
import struct
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ttnn

from .._abi import c
from .._interop.ttnn.buffers import buffers
from .._interop.ttnn.reading import description_of, has_transposed_tiles
from .._interop.ttnn.writing import convert_to_ttnn
from ..description import Description, DType
from ..mesh import MeshTensor
from ..sharded import operand
from ..tensor import Tensor, from_raw, reinterpret
from ..tensorbin import set_memory_config
from ._fallback import hand_over, unchecked_release
from ._meshes import compose, spread

_BLOCK_FLOATS = ("bfloat8_b", "bfloat4_b")
# ttnn reads these sources as they are. Others it first casts to the result's dtype, or to bfloat16 for a block float.
_NATIVE = ("float32", "bfloat16", "int32", "uint32", "uint16", "uint8", "int8")
_DEFAULTS = {"float16": "bfloat16", "int64": "uint32", "int16": "uint16", "bool": "uint8"}
# Up to about this many elements, ttnn is done before we have a tensor to write into.
_SMALL = 1 << 15
# What ttnn has its own answer for, or its own error.
_REFUSALS = (NotImplementedError, ValueError, OverflowError, BufferError)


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
    mesh_mapper = mesh_mapper or _distribute_default(ttnn.from_torch, "mesh_mapper")
    given = locals().copy()
    del given["tensor"], given["device"], given["cq_id"]
    if enable_bfloat_opt and device is not None and tensor is not None:
        given |= {"tensor": _whole(tensor).to_torch(), "device": device, "cq_id": cq_id}
        return hand_over("from_torch", "enable_bfloat_opt asks for the chip's rounding", given)
    host = _host_tensor(tensor, given, device)
    return (
        host if device is None or host is None else ttnn.to_device(host, device, host.memory_config(), queue_id=cq_id)
    )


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
    mesh_composer = mesh_composer or _distribute_default(ttnn.to_torch, "mesh_composer")
    if tensor.storage_type() != ttnn.StorageType.HOST:
        tensor = ttnn.from_device(tensor, queue_id=cq_id)
    given = locals().copy()
    try:
        result = _values(tensor, mesh_composer)
    except _REFUSALS as error:
        reason = str(error)
    else:
        while torch_rank is not None and result.ndim > torch_rank:
            if result.shape[0] != 1:
                raise RuntimeError(f"the shape {tuple(result.shape)} cannot be squeezed to torch_rank {torch_rank}")
            result = result.squeeze(0)
        return result if dtype is None else result.to(dtype)
    return hand_over("to_torch", reason, given)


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
    if device is not None and memory_config is None:
        raise RuntimeError("memory_config must be specified when device is specified")
    if cache_file_name is not None:
        names = ("None" if choice is None else choice.name for choice in (dtype, layout))
        path = "{}_dtype_{}_layout_{}.tensorbin".format(cache_file_name, *names)
        if (cached := _load_cache(path)) is not None:
            return cached if device is None else ttnn.to_device(cached, device, cached.memory_config())
        if tensor is None and preprocess is None:
            raise ValueError(f"the cache {path} is missing or damaged, and tensor is None, so it cannot be made")

    # Replicas are cached as one tensor, which any mesh can load.
    if cache_file_name is not None and isinstance(mesh_mapper, ttnn.ReplicateTensorToMeshWrapper):
        mesh_mapper = None
    given = {"dtype": dtype, "layout": layout, "memory_config": memory_config, "mesh_mapper": mesh_mapper}
    host = _host_tensor(preprocess(tensor) if preprocess else tensor, given, device)
    if cache_file_name is not None:
        _fill_cache(Path(path), host, cache_dump_mode)
    return host if device is None or host is None else ttnn.to_device(host, device, memory_config)


def _distribute_default(call: Any, name: str) -> Any:
    """Within `with ttnn.distribute(...)`, ttnn's call is a partial one."""
    return getattr(call, "keywords", {}).get(name)


def _load_cache(path: str) -> Any:
    """None if the file is missing or damaged, so that it is made anew."""
    try:
        return ttnn._ttnn.tensor.load_tensor_flatbuffer(path, None) if os.path.isfile(path) else None
    except RuntimeError:
        return None


def _fill_cache(path: Path, host: Any, mode: Any) -> None:
    """Others see the whole file or none. A cache can be made again, so nothing waits for the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if mode != ttnn.DumpTensorMode.LOCAL and ttnn.using_distributed_env():
        # The ranks gather, and only the first one writes.
        ttnn._ttnn.tensor.dump_tensor_flatbuffer(str(path), host, mode)
        return
    unfinished = path.with_name(f".tenport-{uuid.uuid4().hex}.tmp")
    try:
        ttnn._ttnn.tensor.dump_tensor_flatbuffer(str(unfinished), host, ttnn.DumpTensorMode.LOCAL)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _values(tensor: Any, composer: Any) -> Any:
    """A host tensor's logical values, as a torch tensor in new memory."""
    if reason := unchecked_release():
        raise NotImplementedError(reason)
    if has_transposed_tiles(tensor) or tensor.dtype == ttnn.DataType.FP8_E4M3:
        raise NotImplementedError("the tensor is FP8_E4M3, or its tiles are transposed")
    if composer is None and tensor.volume() <= _SMALL:
        return tensor.to_torch()
    description, (devices, stored) = description_of(tensor), buffers(tensor)
    shards = [None if part is None else reinterpret(part, description) for part in stored]
    if composer is not None:
        return compose(shards, devices, composer).to_torch()
    held = [shard for shard in shards if shard is not None]
    if len(held) != 1:
        raise ValueError(f"the tensor has {len(held)} shards, and there is no mesh_composer")
    return held[0].convert().to_torch()


def _host_tensor(tensor: Any, given: dict[str, Any], device: Any) -> Any:
    """`from_torch` with these arguments, as far as the tensor that is to be uploaded to `device`."""
    if tensor is None:
        return None
    if not unchecked_release() and _is_quicker_in_ttnn(tensor, **given):
        return ttnn.Tensor(
            tensor=tensor, data_type=given["dtype"], layout=given["layout"], mem_config=given["memory_config"]
        )
    source = _whole(tensor)
    if given["dtype"] is None and given.get("spec") is None and _default_dtype(source.dtype) is None:
        # ttnn itself would abort the process.
        raise TypeError(f"ttnn has no dtype for a {source.dtype} tensor; give one")
    try:
        return _convert(source, device, **given)
    except _REFUSALS as error:
        reason = str(error)
    return hand_over("from_torch", reason, given | {"tensor": source.to_torch()}, depth=2)


def _is_quicker_in_ttnn(tensor: Any, dtype: Any, layout: Any, memory_config: Any, **others: object) -> bool:
    """For a small torch tensor with the usual arguments, and where the result is a plain copy."""
    if type(tensor) is not getattr(sys.modules.get("torch"), "Tensor", None) or tensor.is_neg() or not tensor.is_cpu:
        return False
    own = str(tensor.dtype).removeprefix("torch.")
    target = own if dtype is None else dtype.name.lower()
    if own not in _NATIVE or any(other is not None and other is not False for other in others.values()):
        return False
    if target == own and layout != ttnn.TILE_LAYOUT and memory_config in (None, ttnn.DRAM_MEMORY_CONFIG):
        return bool(tensor.is_contiguous())
    # Its packer is several times slower than its casts.
    return (target == own or "float" in target) and tensor.numel() * (4 if target in _BLOCK_FLOATS else 1) <= _SMALL


def _whole(tensor: object) -> Tensor:
    source = operand(tensor)
    return source.gather() if isinstance(source, MeshTensor) else source


def _default_dtype(source: str) -> str | None:
    return source if source in _NATIVE + _BLOCK_FLOATS else _DEFAULTS.get(source)


def _convert(
    whole: Tensor,
    device: Any,
    dtype: Any,
    layout: Any,
    memory_config: Any,
    mesh_mapper: Any,
    spec: Any = None,
    tile: Any = None,
    pad_value: float | None = None,
    col_tilize: bool = False,
    **_: object,
) -> Any:
    if reason := unchecked_release():
        raise NotImplementedError(reason)
    if spec is not None:
        if col_tilize or (dtype, layout, memory_config, tile) != (None,) * 4 or tuple(spec.shape) != whole.shape:
            raise ValueError("spec contradicts the other arguments")
        dtype, layout, memory_config, tile = spec.dtype, spec.layout, spec.memory_config, spec.tile
    target = DType(dtype or _default_dtype(whole.dtype))
    is_block = target in _BLOCK_FLOATS
    if target not in _NATIVE + _BLOCK_FLOATS or (tile is not None and tile.transpose_of_faces):
        raise NotImplementedError(f"the result is {target}, or its tiles are transposed")
    if col_tilize:
        if not is_block or whole.ndim < 2:
            raise ValueError("col_tilize needs a block float and two dimensions")
        whole = whole.convert() if whole.tile else whole
        whole = whole.permute(*range(whole.ndim - 2), -1, -2)

    fields = c.tensorbin_t()
    if memory_config is not None and memory_config != ttnn.DRAM_MEMORY_CONFIG:
        set_memory_config(fields, memory_config)
    held = DType("float32") if col_tilize else _held_as(whole.logical_dtype, target, bool(fields.memory_layout))
    whole = _rounded(whole, held, target)
    is_tiled = is_block if layout is None else layout == ttnn.TILE_LAYOUT
    sides = None if tile is None else tuple(tile.tile_shape)
    if not is_tiled and (sides not in (None, (32, 32)) or (pad_value and fields.memory_layout)):
        raise NotImplementedError("a row-major tensor is given a tile or a pad_value")
    storage: dict[str, Any] = {"layout": "tile", "tile": sides} if is_tiled else {"layout": "row_major"}
    padding = 0.0 if pad_value is None else _as_held(pad_value, held)
    if mesh_mapper is None:
        return convert_to_ttnn(whole, Description(whole.shape, target, **storage), fields, device, padding)
    shards, shape, topology = spread(whole, mesh_mapper, fields)
    host = convert_to_ttnn(shards, Description(shape, target, **storage), fields, device, padding)
    # It keeps a negative dimension as it was given.
    host.update_tensor_topology(topology)
    return host


def _held_as(source: DType, target: DType, is_sharded: bool) -> DType:
    """The dtype in which ttnn holds a source before it converts it."""
    source = DType("uint8") if source == "bool" else source
    is_block = target in _BLOCK_FLOATS
    if source in _NATIVE and not (is_sharded and (is_block or source.bits != target.bits)):
        return source
    return DType("bfloat16") if is_block else target


def _rounded(source: Tensor, held: DType, target: DType) -> Tensor:
    """Makes the roundings that ttnn makes on its way, where one pass would round only once."""
    if "bfloat16" in (held, target) and "int" in source.dtype and source.dtype.bits >= 32:
        source = source.convert("float32")
    return source.convert(held) if held == "bfloat16" and held not in (source.dtype, target) else source


def _as_held(pad_value: float, held: DType) -> float:
    return float(from_raw(struct.pack("f", pad_value), shape=(), dtype="float32").convert(held))
