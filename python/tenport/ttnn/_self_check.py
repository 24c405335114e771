"""Holds our conversions to those of the installed ttnn, whatever its release, before the first one is used."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import ttnn

from .._interop.ttnn.buffers import buffers
from .._native import from_dlpack
from ._conversions import host_tensor, reformatted, torch_values
from ._hand_over import ORIGINALS, Declined
from ._releases import SWEPT, release


def require_same_conversions(is_tiled: bool) -> None:
    """Tiles are checked apart, because ttnn needs a chip to make them."""
    if reason := difference(is_tiled):
        raise Declined(reason)


def facts(tensor: Any) -> tuple[object, ...]:
    """All that there is to a host tensor."""
    devices, parts = buffers(tensor)
    form = tensor.dtype, tensor.layout, tensor.shape, tensor.padded_shape, tensor.memory_config()
    return form, devices, str(tensor.tensor_topology()), [None if part is None else bytes(part.raw()) for part in parts]


@cache
def lacks_chip() -> bool:
    """Then ttnn makes no tiles at all, and Tenport must, as on a machine that only fills a cache."""
    import torch

    try:
        ORIGINALS["from_torch"](torch.zeros(1, 1), ttnn.bfloat8_b, layout=ttnn.TILE_LAYOUT)
    except RuntimeError as error:
        return "No chips detected" in str(error)
    return False


@cache
def difference(is_tiled: bool) -> str | None:
    if is_tiled and lacks_chip():
        return None if release() in SWEPT else "this release of ttnn is unknown, and there is no chip to check it with"
    try:
        differing = next((name for name, ours, theirs in _trials(is_tiled) if ours != theirs), None)
    except Exception as error:  # Anything may have changed in another release.
        return f"Tenport's conversions do not work with this ttnn: {error!r}"
    return differing and f"this ttnn's {differing} differs from Tenport's"


def _trials(is_tiled: bool) -> Iterator[tuple[str, object, object]]:
    import torch

    # Ragged tiles, many magnitudes, ties, and values that only rounding twice makes ties.
    steps = torch.arange(18 * 40, dtype=torch.float64).reshape(18, 40)
    wide = (steps * 37 % 1024 - 512 + steps % 3 * 2.0**-30) * 2.0 ** (steps // 8 % 5 - 9)
    layout = ttnn.TILE_LAYOUT if is_tiled else ttnn.ROW_MAJOR_LAYOUT
    narrow = ttnn.bfloat8_b if is_tiled else ttnn.bfloat16
    core = ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(0, 0))])
    shard = ttnn.ShardSpec(core, (32, 64), ttnn.ShardOrientation.ROW_MAJOR)
    sharded = ttnn.MemoryConfig(ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.BufferType.L1, shard)
    cases: list[tuple[Any, Any, dict[str, Any]]] = [
        (wide, narrow, {}),
        (wide.float(), narrow, {"memory_config": sharded}),
        (wide.float(), ttnn.bfloat4_b if is_tiled else ttnn.float32, {"pad_value": 0.3}),
        (steps.long(), ttnn.uint32, {}),
        (wide.float(), narrow, {}),
        (wide.float(), ttnn.bfloat16, {}),
    ]
    for source, dtype, options in cases:
        theirs = ORIGINALS["from_torch"](source, dtype, layout=layout, **options)
        ours = host_tensor(from_dlpack(source), None, dtype, layout, **options)
        yield f"from_torch from {source.dtype} to {dtype.name} with {[*options]}", facts(ours), facts(theirs)
    pair = ttnn.from_host_shards([theirs, ORIGINALS["from_torch"](-source, dtype, layout=layout)], ttnn.MeshShape(1, 2))
    target = narrow if is_tiled else ttnn.float32
    ours = reformatted(pair, target.name.lower(), is_tiled)
    yield "to_dtype on a mesh", facts(ours), facts(ORIGINALS["to_dtype"](pair, target))
    if is_tiled:
        rows = ORIGINALS["to_layout"](theirs, ttnn.ROW_MAJOR_LAYOUT)
        yield "to_layout", facts(reformatted(theirs, "bfloat16", False)), facts(rows)
        theirs = ORIGINALS["to_dtype"](theirs, narrow)
    ours, theirs = torch_values(theirs, None), ORIGINALS["to_torch"](theirs)
    yield "to_torch", (ours.dtype, ours.tolist()), (theirs.dtype, theirs.tolist())
