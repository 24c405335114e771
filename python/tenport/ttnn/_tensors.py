"""ttnn's tensor calls. Each decides whether Tenport is exact and quicker, and raises `Declined` if it is not."""

from numbers import Real
from typing import Any

import ttnn

from .._interop.dlpack import is_a
from .._interop.ttnn import private
from ..sharded import whole
from ._conversions import BLOCK_FLOATS, NATIVE, default_dtype, host_tensor, reformatted, torch_values
from ._hand_over import QUICKER, REFUSALS, Declined, NoGain, upload
from ._self_check import lacks_chip, require_same_conversions

# Up to about so many elements, ttnn is done before we have a tensor to write into. It depends on what is slow in ttnn.
SMALL = {"pack": 1 << 16, "unpack": 1 << 17, "compose": 1 << 17, "cast": 1 << 20, "move": 1 << 22}
# Our fixed cost grows by about this factor if there are shards.
_MESH_FACTOR = 8


def from_torch(
    tensor: Any,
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
    **unknown: object,
) -> Any:
    if tensor is None:
        raise NoGain("there is no tensor")
    wanted, is_tiled = (
        (dtype, layout is ttnn.TILE_LAYOUT) if spec is None else (spec.dtype, spec.layout is ttnn.TILE_LAYOUT)
    )
    target = getattr(wanted, "_name_", "").lower()
    makes_tiles = is_tiled or target in BLOCK_FLOATS
    is_plain = is_a(type(tensor), "torch", "Tensor") and tensor.is_cpu and not tensor.is_neg()
    if is_plain and not (makes_tiles and lacks_chip()):
        _require_gain(tensor, target, is_tiled, mesh_mapper is not None, device is not None)
    _require_known(unknown)
    kinds = ttnn.DataType, ttnn.Layout, ttnn.Tile, ttnn.MeshDevice, ttnn.MemoryConfig, Real
    for given, kind in zip((dtype, layout, tile, device, memory_config, pad_value), kinds, strict=True):
        if given is not None and not isinstance(given, kind):
            raise Declined(f"{given!r} is no {kind.__name__}")
    if enable_bfloat_opt and device is not None:
        raise Declined("enable_bfloat_opt asks for the chip's rounding")
    require_same_conversions(makes_tiles)
    try:
        source = whole(tensor)
        if not (target or default_dtype(source.dtype)):
            raise TypeError(f"ttnn has no dtype for a {source.dtype} tensor")
        host = host_tensor(source, device, dtype, layout, memory_config, mesh_mapper, spec, tile, pad_value, col_tilize)
    except REFUSALS as error:
        raise Declined(error) from None
    return upload(host, device, cq_id)


def to_torch(
    tensor: Any,
    dtype: Any = None,
    *,
    torch_rank: int | None = None,
    mesh_composer: Any = None,
    device: Any = None,
    cq_id: int | None = None,
    **unknown: object,
) -> Any:
    _require_known(unknown)
    if not isinstance(tensor, ttnn.Tensor):
        raise NoGain("it is no ttnn tensor")
    is_tiled = tensor.layout is ttnn.TILE_LAYOUT
    work = "unpack" if tensor.dtype._name_.lower() in BLOCK_FLOATS else "compose" if mesh_composer else "move"
    if not (is_tiled and lacks_chip()):
        _require_size(tensor.volume(), work, mesh_composer is not None)
    require_same_conversions(is_tiled)
    if tensor.storage_type() is not ttnn.StorageType.HOST:
        tensor = private.operation("from_device")(tensor, queue_id=cq_id)
    try:
        result = torch_values(tensor, mesh_composer)
    except REFUSALS as error:
        raise Declined(error) from None
    while torch_rank is not None and result.ndim > torch_rank:
        if result.shape[0] != 1:
            raise RuntimeError(f"the shape {tuple(result.shape)} cannot be squeezed to torch_rank {torch_rank}")
        result = result.squeeze(0)
    return result if dtype is None else result.to(dtype)


def to_dtype(tensor: Any = None, dtype: Any = None, *others: object, **unknown: object) -> Any:
    source, target = _dtype_on_host(tensor), getattr(dtype, "_name_", "").lower()
    _require_known(unknown, others)
    is_packed = source in BLOCK_FLOATS or target in BLOCK_FLOATS
    if source == target or target == "float32" or not {source, target} <= {"float32", "bfloat16", *BLOCK_FLOATS}:
        raise NoGain(QUICKER)
    work = "pack" if target in BLOCK_FLOATS else "unpack" if is_packed else "cast"
    return _reformat(tensor, target, is_packed or tensor.layout is ttnn.TILE_LAYOUT, work)


def to_layout(tensor: Any = None, layout: Any = None, *others: object, **options: object) -> Any:
    """Also `Tensor.to`, whose second argument may be a device instead."""
    dtype = _dtype_on_host(tensor)
    if not isinstance(layout, ttnn.Layout) or layout is tensor.layout or dtype not in NATIVE:
        raise NoGain("no plain tensor changes its layout")
    if any(option is not None for option in (*others, *options.values())):
        raise NoGain("more than a layout is asked for")
    return _reformat(tensor, dtype, layout is ttnn.TILE_LAYOUT, "move")


def _reformat(tensor: Any, dtype: str, is_tiled: bool, work: str) -> Any:
    # Small tensors are declined before the slower question of shards.
    _require_size(tensor.volume(), work, has_shards=False)
    _require_size(tensor.volume(), work, tensor.host_buffer().shape().mesh_size() > 1)
    require_same_conversions(True)
    try:
        return reformatted(tensor, dtype, is_tiled)
    except REFUSALS as error:
        raise Declined(error) from None


def _dtype_on_host(tensor: Any) -> str:
    if type(tensor) is not ttnn.Tensor or tensor.storage_type() is not ttnn.StorageType.HOST:
        raise NoGain("the tensor is not on the host")
    return str(tensor.dtype._name_.lower())


def _require_gain(tensor: Any, target: str, is_tiled: bool, has_mapper: bool, has_device: bool) -> None:
    """For a torch tensor, which ttnn can take as it is."""
    own = str(tensor.dtype).removeprefix("torch.")
    if not (target := target or default_dtype(own) or ""):
        return
    if target in BLOCK_FLOATS:
        work = "pack"
    elif has_mapper and has_device:
        raise NoGain("with a mapper and a device, ttnn converts on the chip")
    elif own not in NATIVE or not tensor.is_contiguous():
        work = "move"
    elif own != target:
        work = "cast"
    elif is_tiled or has_mapper:
        work = "move"
    else:
        raise NoGain(QUICKER)
    _require_size(tensor.numel(), work, has_mapper)


def _require_size(elements: int, work: str, has_shards: bool) -> None:
    if elements <= SMALL[work] * (_MESH_FACTOR if has_shards else 1):
        raise NoGain(QUICKER)


def _require_known(keywords: dict[str, object], others: tuple[object, ...] = ()) -> None:
    if keywords or others:
        raise Declined(f"Tenport does not know the arguments {[*others, *keywords]}")
