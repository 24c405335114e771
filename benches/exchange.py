"""What it costs to hand over a small tensor, beside tvm-ffi and NumPy: `exchange.py [ROUNDS]`.

torch's exchange table drops the lazy negative and conjugate bits, which Tenport checks. tvm-ffi does not, so it is
timed both as it is and after `is_neg()`, the one check that its caller needs for a real tensor.
"""

import ctypes
import operator
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import tvm_ffi

import tenport

CALLS = 5000


class Row(NamedTuple):
    name: str
    target: float
    # Each runs its work so many times. Tenport is first, and the peer that the target is held against is last.
    runners: dict[str, Callable[[int], object]]


def flags(module: str, *options: str) -> list[str]:
    return subprocess.check_output([sys.executable, "-m", module, *options], text=True).split()


def build(folder: Path) -> Path:
    library, source = folder / "exchange.so", Path(__file__).with_suffix(".c")
    peer = flags("tvm_ffi.config", "--cflags", "--ldflags", "--libs")
    command = ["cc", "-O2", "-shared", "-fPIC", source, *flags("tenport", "--cflags", "--libs"), *peer, "-o", library]
    subprocess.run(command, check=True)
    return library


def rows(path: Path) -> list[Row]:
    library = ctypes.CDLL(str(path))
    x, y, z, array = *(torch.rand(4, 4) for _ in range(3)), np.zeros((4, 4), np.float32)
    assert tenport.from_dlpack(x).data_ptr == tvm_ffi.from_dlpack(x).data_ptr() == x.data_ptr()
    assert tenport.from_dlpack(array).data_ptr == np.from_dlpack(array).ctypes.data
    names = {
        **{"x": x, "y": y, "z": z, "array": array},
        **{"ours": tenport.from_dlpack, "tvm": tvm_ffi.from_dlpack, "numpy": np.from_dlpack},
        "our_call": tenport.wrap_function(library.tenport_empty, outputs=0),
        "tvm_call": tvm_ffi.load_module(path).empty,
    }

    def python(statements: dict[str, str]) -> dict[str, Callable[[int], object]]:
        return {who: timeit.Timer(statement, globals=names).timeit for who, statement in statements.items()}

    imports = {"Tenport": "ours(x)", "tvm-ffi": "tvm(x)", "tvm-ffi, checked": "x.is_neg(); tvm(x)"}
    calls = {
        "Tenport": "our_call(x, y, z)",
        "tvm-ffi": "tvm_call(x, y, z)",
        "tvm-ffi, checked": "x.is_neg(); y.is_neg(); z.is_neg(); tvm_call(x, y, z)",
    }
    library.tenport_round_trips.argtypes = library.tvm_ffi_round_trips.argtypes = [ctypes.c_int64]
    round_trips = {"Tenport": library.tenport_round_trips, "tvm-ffi": library.tvm_ffi_round_trips}
    return [
        Row("Python import of a 4x4 torch tensor", 1.5, python(imports)),
        Row("Python import of a 4x4 NumPy array", 1, python({"Tenport": "ours(array)", "NumPy": "numpy(array)"})),
        Row("Python call of an empty C function with three torch tensors", 1, python(calls)),
        Row("C: DLPack import, export and release", 1.2, dict(round_trips)),
    ]


def measure(row: Row, rounds: int) -> dict[str, list[float]]:
    """Nanoseconds a call, interleaved. The first round warms up."""
    times: dict[str, list[float]] = {who: [] for who in row.runners}
    for _ in range(rounds + 1):
        for who, run in row.runners.items():
            start = timeit.default_timer()
            run(CALLS)
            times[who].append((timeit.default_timer() - start) / CALLS * 1e9)
    return {who: samples[1:] for who, samples in times.items()}


def main(rounds: int = 101) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for row in rows(build(Path(folder))):
            print(f"{row.name} (target {row.target}x)")
            times = measure(row, rounds)
            for who, samples in times.items():
                low, median, high = statistics.quantiles(samples)
                # Taken round by round, so that a change in the machine's speed cancels.
                speedup = statistics.median(map(operator.truediv, samples, times["Tenport"]))
                ratio = "" if who == "Tenport" else f"{speedup:6.2f}x"
                print(f"  {who:18}{median:7.1f} ns   quartiles {low:6.1f} to {high:6.1f}{ratio}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
