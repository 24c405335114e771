"""Casts and copies beside torch's: right after a torch op, while its threads spin, and once they sleep."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import torch

import tenport

SAMPLES = 101


def ratio(theirs: Callable[[], object], ours: Callable[[], object], before: Callable[[], object]) -> float:
    def seconds(call: Callable[[], object]) -> float:
        before()
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    times = zip(*((seconds(theirs), seconds(ours)) for _ in range(SAMPLES)), strict=True)
    their_time, our_time = map(statistics.median, times)
    return their_time / our_time


def main() -> None:
    op = partial(torch.ones(1 << 20).add_, 1)
    print(f"| job, {tenport.isa()}, {tenport.get_num_threads()} threads | after an op | idle |\n| --- | --- | --- |")
    for megabytes in 6, 12, 24:
        source = torch.randn(megabytes << 18)
        for dtype in torch.bfloat16, torch.float32:
            out = torch.zeros_like(source, dtype=dtype)
            ours = partial(tenport.from_dlpack(source).convert, out=tenport.from_dlpack(out))
            ours()
            assert torch.equal(out, source.to(dtype))
            busy, idle = (ratio(partial(out.copy_, source), ours, before) for before in (op, partial(time.sleep, 0.02)))
            print(f"| {megabytes} MB of float32 to {dtype} | {busy:.2f}x | {idle:.2f}x |")


if __name__ == "__main__":
    main()
