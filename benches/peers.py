"""The same jobs in ttnn, torch and NumPy, each in every good formulation that we know."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/frameworks/ttnn_peer"))

import peer  # isort: skip
import ml_dtypes
import numpy as np
import torch
import ttnn

import tenport

Calls = list[Callable[[], Any]]


def _bytes(result: Any) -> np.ndarray:
    if isinstance(result, tenport.Tensor):
        return np.frombuffer(result.raw(), np.uint8)
    if isinstance(result, ttnn.Tensor):
        return peer.raw_bytes(result).reshape(-1)
    if isinstance(result, torch.Tensor):
        return result.view(-1).view(torch.uint8).numpy()
    return result.reshape(-1, copy=False).view(np.uint8)


def same_bytes(ours: Any, theirs: Any) -> bool:
    return bool(np.array_equal(_bytes(ours), _bytes(theirs)))


def as_numpy(x: torch.Tensor) -> np.ndarray:
    return x.view(torch.int16).numpy().view(ml_dtypes.bfloat16) if x.dtype == torch.bfloat16 else x.numpy()


def _numpy_dtype(dtype: torch.dtype) -> np.dtype:
    return as_numpy(torch.empty(0, dtype=dtype)).dtype


def _up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def contiguous(x: torch.Tensor, dtype: torch.dtype) -> dict[str, Calls]:
    array, numpy_dtype = as_numpy(x), _numpy_dtype(dtype)
    return {
        "torch": [lambda: x.to(dtype, memory_format=torch.contiguous_format, copy=True)],
        "NumPy": [lambda: array.astype(numpy_dtype, order="C")],
    }


def _faces(shape: tuple[int, ...], tile: tuple[int, int]) -> tuple[int, ...]:
    face = min(tile[0], 16)
    return -1, tile[0] // face, face, shape[-1] // tile[1], tile[1] // 16, 16


def torch_tilize(x: torch.Tensor, dtype: torch.dtype, tile: tuple[int, int] = (32, 32)) -> torch.Tensor:
    right, below = -x.shape[-1] % tile[1], -x.shape[-2] % tile[0]
    x = torch.nn.functional.pad(x, (0, right, 0, below)) if right or below else x
    faces = x.reshape(_faces(x.shape, tile)).permute(0, 3, 1, 4, 2, 5)
    return faces.to(dtype, memory_format=torch.contiguous_format, copy=True)


def _numpy_tilize(x: np.ndarray, dtype: np.dtype, tile: tuple[int, int]) -> np.ndarray:
    padding = [(0, 0)] * (x.ndim - 2) + [(0, -x.shape[-2] % tile[0]), (0, -x.shape[-1] % tile[1])]
    x = np.pad(x, padding) if any(after for _, after in padding) else x
    return x.reshape(_faces(x.shape, tile)).transpose(0, 3, 1, 4, 2, 5).astype(dtype, order="C")


def tilize(x: torch.Tensor, dtype: str, tile: tuple[int, int]) -> dict[str, Calls]:
    found: dict[str, Calls] = {}
    if hasattr(torch, dtype):
        array, target = as_numpy(x), getattr(torch, dtype)
        found["torch"] = [lambda: torch_tilize(x, target, tile), lambda: torch_tilize(x.to(target), target, tile)]
        found["torch"] = found["torch"][: 1 + (target != x.dtype)]
        found["NumPy"] = [partial(_numpy_tilize, array, _numpy_dtype(target), tile)]
    if dtype in ("float32", "bfloat16", "bfloat8_b", "bfloat4_b"):
        options = {"dtype": getattr(ttnn, dtype), "layout": ttnn.TILE_LAYOUT, "tile": ttnn.Tile(tile)}
        found["ttnn"] = [lambda: ttnn.from_torch(x, **options)]
        if x.dtype == getattr(torch, dtype, None) and tile == (32, 32) and not x.shape[-1] % 32 + x.shape[-2] % 32:
            found["ttnn"].append(partial(ttnn.from_torch(x).to, ttnn.TILE_LAYOUT))
    return found


def pack_transposed(x: torch.Tensor) -> dict[str, Calls]:
    pack = partial(ttnn.from_torch, dtype=ttnn.bfloat8_b, layout=ttnn.TILE_LAYOUT)
    return {"ttnn": [lambda: pack(x.T), lambda: pack(x.T.contiguous())]}


def untilize(x: torch.Tensor, dtype: str) -> dict[str, Calls]:
    """From the 32x32 tiles of a matrix."""
    held = ttnn.from_torch(x, dtype=getattr(ttnn, dtype), layout=ttnn.TILE_LAYOUT)
    found: dict[str, Calls] = {"ttnn": [lambda: held.to_torch().contiguous()]}
    if hasattr(torch, dtype):
        (rows, cols), tiles = x.shape, torch_tilize(x, x.dtype)
        order, array, width = (0, 2, 4, 1, 3, 5), as_numpy(tiles), _up(cols, 32)
        found["torch"] = [lambda: tiles.permute(order).reshape(-1, width)[:rows, :cols].contiguous()]
        found["NumPy"] = [lambda: np.ascontiguousarray(array.transpose(order).reshape(-1, width)[:rows, :cols])]
        if not rows % 32 + cols % 32:
            found["ttnn"].append(lambda: held.to(ttnn.ROW_MAJOR_LAYOUT))
    return found


def _torch_dense(w: torch.Tensor, groups: int) -> torch.Tensor:
    dense = w.new_zeros(groups, len(w) // groups, groups, *w.shape[1:])
    dense.diagonal(dim1=0, dim2=2).copy_(w.unflatten(0, (groups, -1)).movedim(0, -1))
    return dense


def _torch_matrix_then_tiles(w: torch.Tensor, groups: int) -> torch.Tensor:
    outputs, channels, taps = *w.shape[:2], w[0, 0].numel()
    if groups == 1:
        return torch_tilize(w.permute(2, 3, 1, 0).reshape(-1, outputs), w.dtype)
    matrix = w.new_zeros(taps, groups, channels, groups, outputs // groups)
    matrix.diagonal(dim1=1, dim2=3).copy_(w.view(groups, -1, channels, taps).permute(3, 2, 1, 0))
    return torch_tilize(matrix.view(-1, outputs), w.dtype)


def _torch_scatter_into_tiles(w: torch.Tensor, groups: int) -> torch.Tensor:
    outputs, channels, taps = *w.shape[:2], w[0, 0].numel()
    width, col = _up(outputs, 32), torch.arange(outputs).view(groups, -1, 1)
    row = torch.arange(groups * channels * taps).view(taps, groups * channels).T.reshape(groups, 1, -1)
    row_offset = row // 32 * 32 * width + row % 32 // 16 * 512 + row % 16 * 16
    index = row_offset + (col // 32 * 1024 + col % 32 // 16 * 256 + col % 16)
    return w.new_zeros(_up(row.numel(), 32) * width).index_put_((index.reshape(-1),), w.view(-1))


def conv(w: torch.Tensor, groups: int, dtype: str, options: dict[str, Any]) -> dict[str, Calls]:
    held = ttnn.from_torch(w)
    found: dict[str, Calls] = {"ttnn": [lambda: peer.prepare_weights(held, groups, dtype=dtype, **options)]}
    if hasattr(torch, dtype) and not options:
        found["torch"] = [lambda: _torch_matrix_then_tiles(w, groups), lambda: _torch_scatter_into_tiles(w, groups)]
    if options == {"layout": "dense"}:
        found["torch"] = [lambda: _torch_dense(w, groups)]
    return found


def _statistics(library: Any, a: Any, b: Any) -> tuple[float, ...]:
    error, scale = abs(a - b), abs(b)
    relative = error / scale
    outside = library.count_nonzero(error > 1e-3 * scale)
    x, y = a - a.mean(), b - b.mean()
    pcc = (x @ y) / ((x @ x) * (y @ y)) ** 0.5
    return float(pcc), float(error[error.argmax()]), float(relative[relative.argmax()]), int(outside)


def compare(a: torch.Tensor, b: torch.Tensor) -> dict[str, Calls]:
    """In float32, and without the counts of NaN and infinity: less than Tenport does."""
    flat = a.view(-1), b.view(-1)
    return {"torch": [lambda: _statistics(torch, *flat)], "NumPy": [lambda: _statistics(np, *map(as_numpy, flat))]}


def same_statistics(ours: tenport.Comparison, theirs: tuple[float, ...]) -> bool:
    return bool(np.allclose([ours.pcc, ours.max_abs_error, ours.max_rel_error, ours.mismatch_count], theirs, rtol=1e-3))
