"""From our tensors to ttnn's."""

import math
from collections.abc import Sequence
from typing import Any

from ..._native import from_dlpack
from ...description import Description
from ...mesh import Mesh, MeshTensor
from ...sharded import operand
from ...tensor import Tensor, reinterpret, zeros
from ...tensorbin import ORIGINS, Settings, as_stored
from .allocation import allocate, load_blank
from .buffers import as_tuple, buffers, describe, module, ttnn_dtype


def to_ttnn(x: object, shape: Sequence[int] | None = None, device: Any = None, memory_config: Any = None) -> Any:
    """A ttnn tensor with the same dtype, tiles, padding and placements. The bytes are copied once.

    shape: the logical shape that ttnn is to see for each shard. The padded shape and all the bytes stay.
    device: a `ttnn.MeshDevice` to upload to, through `ttnn.to_device`. Without one the result is on the host.
    memory_config: a `ttnn.MemoryConfig`. By default it is the one that `x` came from ttnn with, or else DRAM.
    """
    given = operand(x)
    source, settings = as_stored(given, shape, memory_config, None if device is None else as_tuple(device.shape))
    stored = _stored_form(source)
    ttnn_dtype(stored.dtype)
    if isinstance(source, MeshTensor) and given not in ORIGINS:
        source = _as_ttnn_spreads(source, settings)
    if isinstance(source, Tensor) and (stored.dtype == "float8_e4m3fn" or not source.size) and not settings.label:
        host = _construct(source, memory_config)
    else:
        host = convert_to_ttnn(source, stored, settings, device)
    return host if device is None else module().to_device(host, device, host.memory_config())


def convert_to_ttnn(
    source: Tensor | MeshTensor, result: Description, settings: Settings, device: Any, pad_value: float = 0.0
) -> Any:
    """A host tensor into which each shard was converted. `result` describes them, and `settings` says the rest."""
    tile, shape = result.tile, result.shape
    is_plain = not (settings.label or settings.is_sharded or settings.buffer_type != "dram")
    if isinstance(source, MeshTensor):
        host = load_blank(result, source, settings)
        shards = dict(zip(source.mesh.device_ids, source.shards, strict=True))
    elif is_plain:
        host, shards = allocate(result.dtype, tile, shape, result.padded_shape, device), {0: source}
    else:
        host, shards = load_blank(result, None, settings), {0: source}
    target = describe(result.dtype, tile, shape, as_tuple(host.padded_shape))
    parts = ((part, shards[position]) for position, part in enumerate(buffers(host)[1]) if part is not None)
    # Replicas share their buffer.
    for part, shard in {part.data_ptr: (part, shard) for part, shard in parts}.values():
        from_dlpack(shard).convert(out=reinterpret(part, target), pad_value=pad_value)
    return host


def _stored_form(source: Tensor | MeshTensor) -> Description:
    """Of every shard: tiles as they are, and anything else row-major."""
    held = [source] if isinstance(source, Tensor) else [shard for shard in source.shards if shard is not None]
    forms = [each if each.tile else each.convert(each.dtype) for each in (shard.description for shard in held)]
    if (other := next((form for form in forms[1:] if form != forms[0]), None)) is not None:
        raise NotImplementedError(f"ttnn's shards are all alike, but one is {forms[0]} and another is {other}")
    return forms[0]


def _as_ttnn_spreads(tensor: MeshTensor, settings: Settings) -> MeshTensor:
    """Numbers the devices by their positions. One placement on every axis is, to ttnn, one axis through them all."""
    grid, placements = tensor.mesh.shape, tensor.placements
    ids = tensor.mesh.device_ids if settings.device_mesh else None
    if not ids:
        settings.device_mesh = grid if len(grid) > 1 else (1, *grid)
    if len(set(placements)) == 1:
        grid, placements = (math.prod(grid),), placements[:1]
    return MeshTensor(tensor.shards, Mesh(grid, ids), placements, tensor.shape)


def _construct(source: Tensor, memory_config: Any) -> Any:
    """For what a .tensorbin cannot hold, ttnn converts zeros, which are then overwritten."""
    ttnn, tile, dtype = module(), source.tile, source.dtype
    tiles = {"layout": ttnn.TILE_LAYOUT, "tile": ttnn.Tile(tile)} if tile else {}
    blank = zeros(source.shape, dtype if "int" in dtype else "float32")
    host = ttnn.Tensor(tensor=blank, data_type=ttnn_dtype(dtype), mem_config=memory_config, **tiles)
    source.convert(out=host)
    return host
