"""Times calls in turns, and gives the memcpy that they are held to."""

import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import tenport

Call = Callable[[], Any]


@dataclass
class Timing:
    samples: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """The interquartile range, as a share of the median."""
        low, _, high = statistics.quantiles(self.samples, n=4, method="inclusive")
        return (high - low) / self.median

    def __str__(self) -> str:
        return f"{self.median * 1e3:.{3 if self.median < 0.1 else 4}g} ±{self.spread / 2:.0%}"


@cache
def _move_bytes() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O2", "-shared", "-fPIC", "-pthread", "-Wall", "-Wextra", "-Werror", "-pedantic"]
        source = Path(__file__).with_name("limit.c")
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", f"{folder}/limit.so"], check=True)
        function = ctypes.CDLL(f"{folder}/limit.so").move_bytes
    function.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]
    return function


def garbage(size: int) -> np.ndarray:
    """A touched buffer, aligned as a runtime's would be."""
    buffer = np.full(size + 64, 0xA5, np.uint8)
    return buffer[-buffer.ctypes.data % 64 :][:size]


def limit(read: int, written: int) -> Call:
    copied, zeroed = (read, written - read) if written > read else ((read + written) // 2, 0)
    source, out = garbage(copied), garbage(copied + zeroed)
    return lambda: _move_bytes()(out.ctypes.data, source.ctypes.data, copied, zeroed, tenport.get_num_threads())


def _seconds(call: Call, repeats: int, pause: float) -> float:
    time.sleep(pause)  # Lets the last contender's threads stop spinning.
    start = time.perf_counter()
    for _ in range(repeats - 1):
        call()
    result = call()  # Freed after the clock stops.
    elapsed = time.perf_counter() - start
    del result
    return elapsed / repeats


def interleave(calls: dict[str, Call], rounds: int, repeats: int = 1, pause: float = 0.01) -> dict[str, Timing]:
    """Each round times every call once. One that has had two seconds and three rounds sits out the rest."""
    times = {name: Timing([]) for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            samples = times[name].samples
            if len(samples) < 3 or sum(samples) * repeats < 2:
                samples.append(_seconds(call, repeats, pause))
    return times
