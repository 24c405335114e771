"""Times Tenport beside its peers and beside memcpy, interleaved, after checking that the results are equal."""

import ctypes
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import peers
from timing import Call, Timing, garbage, interleave, limit

import tenport

MIB = 1 << 20
LARGE = 16 * MIB


@dataclass
class Row:
    name: str
    # Takes `out=`, unless it has no result tensor.
    tenport: Callable[..., Any]
    source_bytes: int
    # Each peer's formulations. The fastest one is timed.
    peers: dict[str, list[Call]]
    same: Callable[[Any, Any], bool] = field(default=peers.same_bytes)


@dataclass
class Result:
    name: str
    traffic: int
    extra_memory: int
    times: dict[str, Timing]

    @property
    def peers(self) -> list[str]:
        return [name for name in self.times if name not in ("fresh", "into", "limit")]

    def speedup(self, peer: str | None = None) -> float:
        """Of the fresh form, over one peer or over the fastest."""
        return min(self.times[name].median for name in ([peer] if peer else self.peers)) / self.times["fresh"].median

    @property
    def over_limit(self) -> float | None:
        return self.times["into"].median / self.times["limit"].median if "limit" in self.times else None


def peak_memory(call: Call) -> tuple[Any, int]:
    """A call's result, and how far it raised the resident memory."""

    def status(name: str) -> int:
        return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    result = call()
    return result, status("VmHWM") - before


def measure(row: Row, rounds: int) -> Result:
    held = row.tenport()  # Takes any memory that the library keeps for reuse, which would hide some of the peak.
    ours, peak = peak_memory(row.tenport)
    del held
    written = ours.nbytes if isinstance(ours, tenport.Tensor) else 0
    traffic = row.source_bytes + written
    calls: dict[str, Call] = {"fresh": row.tenport, "into": row.tenport}
    if written:
        out = row.tenport(out=garbage(written))
        if not peers.same_bytes(ours, out):
            raise AssertionError(f"{row.name}: a reused buffer got other bytes")
        calls["into"] = lambda: row.tenport(out=out)
    if traffic >= LARGE:
        calls["limit"] = limit(row.source_bytes, written)
    repeats = max(1, LARGE // traffic)
    for peer, formulations in row.peers.items():
        if not all(row.same(ours, formulation()) for formulation in formulations):
            raise AssertionError(f"{row.name}: {peer} gives another result")
        trial = interleave({str(i): call for i, call in enumerate(formulations)}, 3 * (len(formulations) > 1), repeats)
        calls[peer] = formulations[int(min(trial, key=lambda name: min(trial[name].samples, default=0)))]
    del ours
    return Result(row.name, traffic, max(0, peak - written), interleave(calls, rounds, repeats))


def table(rows: Iterable[Row], rounds: int) -> list[Result]:
    """Measures the rows and prints them as Markdown, in milliseconds."""
    columns = ["fresh", "into", "limit", "ttnn", "torch", "NumPy"]
    print("| row |", " | ".join(columns), "| fastest peer / fresh | into / limit | extra MiB |")
    print("| --- " * (len(columns) + 4) + "|")
    results = []
    for row in rows:
        results.append(result := measure(row, rounds))
        times = " | ".join(str(result.times.get(column, "")) for column in columns)
        over = f"{result.over_limit:.2f}" if result.over_limit else ""
        print(
            f"| {row.name} | {times} | {result.speedup():.1f} | {over} | {result.extra_memory / MIB:.1f} |", flush=True
        )
    print()
    return results
