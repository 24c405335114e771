"""One conversion, as Tenport, NumPy, torch and oneDNN would each do it."""

import math
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/frameworks/onednn_peer"))

import ml_dtypes  # noqa: F401 - registers bfloat16 and float8
import numpy as np
import onednn
import torch
from timing import Call, garbage

import tenport

LETTERS = "abcdefghijkl"
SPECIAL = [math.nan, math.inf, -math.inf, -0.0, 2.0**-133, 2.0**-20]


@dataclass
class Job:
    shape: tuple[int, ...]
    source: str
    dtype: str
    # How the source's dimensions lie in memory, the outermost first, and every how many entries each one is taken.
    # 0 repeats one entry.
    order: tuple[int, ...] = ()
    steps: tuple[int, ...] = ()
    # The (dimension, length) of each inner block of the result, or with `from_blocks` of the source. They divide.
    blocks: tuple[tuple[int, int], ...] = ()
    from_blocks: bool = False
    unaligned: bool = False
    special: bool = False
    into: bool = False

    @property
    def layout(self) -> str:
        if [length for _, length in self.blocks] == [2, 2, 16, 16]:
            return "tile"
        return self._tag if self.blocks else "row_major"

    @property
    def _tag(self) -> str:
        cut = {dim for dim, _ in self.blocks}
        outer = (letter.upper() if dim in cut else letter for dim, letter in enumerate(LETTERS[: len(self.shape)]))
        return "".join(outer) + "".join(f"{length}{LETTERS[dim]}" for dim, length in self.blocks)

    @property
    def traffic(self) -> int:
        return math.prod(self.shape) * (np.dtype(self.source).itemsize + np.dtype(self.dtype).itemsize)

    def __str__(self) -> str:
        parts = [
            f"{list(self.shape)} {self.source}" + f" → {self.dtype}" * (self.dtype != self.source),
            f"order {list(self.order)}" * bool(self.order),
            f"steps {list(self.steps)}" * bool(self.steps),
            f"{'from' if self.from_blocks else 'to'} {self.layout}" * bool(self.blocks),
            *(flag for flag in ("unaligned", "special", "into") if getattr(self, flag)),
        ]
        return "; ".join(part.replace(", ", ",") for part in parts if part)

    def _values(self) -> np.ndarray:
        """Every dtype holds them, and no cast rounds them twice."""
        rank = len(self.shape)
        order, steps = self.order or range(rank), self.steps or [1] * rank
        held = [self.shape[dim] * abs(steps[dim]) or 1 for dim in order]
        pattern = np.random.default_rng(0).integers(0, 400, 4099) / 4
        if self.special:
            pattern[::64] = np.resize(SPECIAL, 65)
        size, count = np.dtype(self.source).itemsize, math.prod(held) + self.unaligned
        memory, pattern = garbage(count * size).view(self.source), pattern.astype(self.source)
        whole = count - count % len(pattern)
        memory[:whole].reshape(-1, len(pattern))[:], memory[whole:] = pattern, pattern[: count - whole]
        array = memory[int(self.unaligned) :].reshape(held).transpose(np.argsort(order))
        array = array[tuple(slice(None, None, step or 1) for step in steps)]
        strides = [stride if step else 0 for stride, step in zip(array.strides, steps, strict=True)]
        return np.lib.stride_tricks.as_strided(array.view(f"V{size}"), self.shape, strides).view(self.source)

    def _in_result_order(self, array: np.ndarray) -> np.ndarray:
        """A view whose row-major copy has the result's bytes."""
        parts = [(dim, -1, extent) for dim, extent in enumerate(self.shape)]
        for place, (dim, length) in enumerate(self.blocks):
            parts[dim] = dim, -1, parts[dim][2] // length
            parts.append((dim, place, length))
        given, wanted = (parts, sorted(parts)) if self.from_blocks else (sorted(parts), parts)
        return array.reshape([part[2] for part in given], copy=False).transpose([given.index(part) for part in wanted])

    def contenders(self) -> dict[str, Call]:
        """Tenport first. Each call returns something that has the result's bytes."""
        array, layout = self._values(), "row_major" if self.from_blocks else self.layout
        tensor = tenport.from_dlpack(array)
        if self.from_blocks:
            tensor = tenport.from_raw(tensor, shape=self.shape, dtype=self.source, layout=self.layout)
        view, dtype = self._in_result_order(array), np.dtype(self.dtype)
        theirs = tenport.from_dlpack(view).to_torch(copy=False) if min(view.strides) >= 0 else None
        if not self.into:
            options = {"dtype": getattr(torch, self.dtype), "memory_format": torch.contiguous_format, "copy": True}
            calls = {"Tenport": partial(tensor.convert, self.dtype, layout), "NumPy": partial(view.astype, dtype, "C")}
            return calls | ({} if theirs is None else {"torch": partial(theirs.to, **options)})

        out = garbage(array.size * dtype.itemsize)
        like = out.view(dtype).reshape(view.shape)
        calls = {
            "Tenport": partial(tensor.convert, out=tenport.from_raw(out, shape=self.shape, dtype=dtype, layout=layout)),
            "NumPy": lambda: np.copyto(like, view, "unsafe") or like,
        }
        if theirs is not None:
            calls["torch"] = partial(tenport.from_dlpack(like).to_torch(copy=False).copy_, theirs)
        # It rounds a float to the nearest integer.
        truncates = "float" in self.source and "float" not in self.dtype
        if {self.source, self.dtype} <= onednn.DTYPES.keys() and not (self.steps or truncates or array.ndim > 6):
            plain = "".join(LETTERS[dim] for dim in self.order or range(array.ndim))
            tags = (self._tag, plain) if self.from_blocks else (plain, self._tag)
            with suppress(NotImplementedError):  # It lacks some pairs of dtypes.
                reorder = onednn.Reorder(self.shape, *zip((self.source, self.dtype), tags, strict=True))
                calls["oneDNN"] = reorder.between(array, out)
        return calls

    def sample(self, result: Any) -> np.ndarray:
        """Some thousand of the values that a contender gave, from all over the result."""
        values = np.frombuffer(tenport.from_dlpack(result).raw(), self.dtype)
        return values[:: len(values) // 5003 | 1].astype(np.complex128)
