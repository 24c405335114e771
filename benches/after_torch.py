"""Casts, copies and transposes beside torch's: right after a torch op, while its threads spin, and once they sleep."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

import torch

import tenport

SAMPLES = 41


def ratio(theirs: Callable[[], object], ours: Callable[[], object], before: Callable[[], object]) -> float:
    def seconds(call: Callable[[], object]) -> float:
        before()
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    times = zip(*((seconds(theirs), seconds(ours)) for _ in range(SAMPLES)), strict=True)
    their_time, our_time = map(statistics.median, times)
    return their_time / our_time


def jobs() -> Iterator[tuple[str, torch.Tensor, torch.dtype]]:
    for megabytes in 6, 12, 24:
        for dtype in torch.bfloat16, torch.float32:
            yield f"{megabytes} MB of float32 to {dtype}", torch.randn(megabytes << 18), dtype
    for shape in (12, 1024, 1024), (50, 500, 500), (1500, 65, 127):
        yield f"float32 {list(shape)}, each matrix transposed", torch.randn(shape).mT, torch.float32


def main() -> None:
    op = partial(torch.ones(1 << 20).add_, 1)
    print(f"| job, {tenport.isa()}, {tenport.get_num_threads()} threads | after an op | idle |\n| --- | --- | --- |")
    for name, source, dtype in jobs():
        out = torch.zeros(source.shape, dtype=dtype)
        ours = partial(tenport.from_dlpack(source).convert, out=tenport.from_dlpack(out))
        ours()
        assert torch.equal(out, source.to(dtype))
        busy, idle = (ratio(partial(out.copy_, source), ours, before) for before in (op, partial(time.sleep, 0.02)))
        print(f"| {name} | {busy:.2f}x | {idle:.2f}x |")


if __name__ == "__main__":
    main()
