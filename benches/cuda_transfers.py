"""Uploads and downloads beside torch's `copy_`, on a real GPU. The two alternate, and each figure is a median.

Both sides write memory that exists already, and a time includes waiting for the device.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

import tenport

ROUNDS = 15
COLUMNS = 1024


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def copy_and_wait(source: torch.Tensor, result: torch.Tensor) -> None:
    result.copy_(source, non_blocking=True)
    torch.cuda.current_stream().synchronize()


def report(name: str, ours: Callable[[], object], source: torch.Tensor, result: torch.Tensor) -> None:
    """`ours` must leave in `result` what torch's copy from `source` does."""
    result.zero_()
    torch.cuda.synchronize()
    ours()
    if not torch.equal(result.cpu(), source.cpu().to(result.dtype)):
        raise AssertionError(f"{name}: Tenport's result differs from torch's")
    rounds = [(seconds(partial(copy_and_wait, source, result)), seconds(ours)) for _ in range(ROUNDS)]
    peer, own = map(statistics.median, zip(*rounds, strict=True))
    figures = f"{peer * 1e6:11.1f} {own * 1e6:11.1f} {own / peer:6.2f} {result.nbytes / own / 1e9:7.1f}"
    print(f"{name:44} {result.nbytes >> 10:8} {figures}")


def measure(rows: int, context: tenport.Context) -> None:
    pageable = torch.randn(rows, COLUMNS)
    pinned, device = pageable.pin_memory(), pageable.cuda()
    narrow = torch.empty_like(device, dtype=torch.bfloat16)
    cases = {
        "upload, pinned": (pinned, device),
        "upload, pageable": (pageable, device),
        "upload, pageable, to bfloat16": (pageable, narrow),
        "upload, pageable, transposed": (pageable.view(COLUMNS, rows).T, device),
        "download, pinned": (device, pinned),
        "download, pageable": (device, pageable),
    }
    for name, (source, result) in cases.items():
        report(name, partial(tenport.from_dlpack(source).convert, out=tenport.from_dlpack(result)), source, result)

    # These are held to the best that torch can do: the finished bytes, from pinned memory.
    blocks = np.random.default_rng(0).integers(0, 256, rows * COLUMNS // 256 * 144, np.uint8) & 0x3B
    quantised = tenport.from_raw(blocks, shape=(rows, COLUMNS), dtype="q4_k")
    decoded = quantised.convert("bfloat16").to_torch().pin_memory()
    for name, source, peer, result in [
        ("context, pinned", tenport.from_dlpack(pinned), pinned, device),
        ("context, pageable; torch pinned", tenport.from_dlpack(pinned).convert(), pinned, device),
        ("context, q4_k to bfloat16; torch pinned", quantised, decoded, narrow),
    ]:
        transfer = partial(context.copy_into, source, tenport.from_dlpack(result))
        report(name, lambda start=transfer: start().wait(), peer, result)


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, {tenport.get_num_threads()} threads")
    print(f"{'transfer':44} {'KiB':>8} {'torch us':>11} {'Tenport us':>11} {'ratio':>6} {'GB/s':>7}")
    for rows in 1, 1024, 65536:
        measure(rows, tenport.Context.cuda())
