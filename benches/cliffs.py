"""Looks for conversions, known and random, at which Tenport loses to the fastest of NumPy, torch and oneDNN."""

import argparse
import math
import statistics
import time
import warnings
from collections.abc import Iterable
from random import Random

import numpy as np
import torch
from jobs import Job
from timing import interleave

import tenport

FLOATS = ["float8_e4m3fn", "float16", "bfloat16", "float32", "float32", "float64"]
DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", *FLOATS, "complex64"]
WIDE = (2048, 2048)
# Each with the least speed-up that it is held to. A range check may take half as long again as no check.
KNOWN = [
    *((Job(WIDE, *pair, into=into), 1) for into in (False, True) for pair in [
        ("uint8", "int32"), ("bool", "uint8"), ("int32", "bfloat16"), ("int16", "int64"), ("uint8", "int16"),
    ]),
    (Job(WIDE, "float32", "float32", steps=(1, 0)), 1),
    (Job(WIDE, "uint8", "uint8", steps=(1, 0)), 1),
    (Job((2,) * 20, "float32", "float32", order=tuple(range(20))[::-1]), 1),
    (Job((2,) * 20, "float32", "float32", steps=(-1,) * 20), 1),
    *((Job(WIDE, *pair, into=True), 1 / 1.5) for pair in [
        ("int64", "int32"), ("int32", "int8"), ("int8", "uint8"), ("float32", "int32"), ("float32", "int64"),
        ("float32", "uint8"), ("float64", "int64"), ("float16", "int32"),
    ]),
    *((Job((2048, 260, 13), "float64", "float32", special=True, into=into), 1) for into in (False, True)),
    (Job((24, 40), "float32", "bfloat16"), 1),
    (Job((24, 40), "float32", "bfloat16", into=True), 1),
]  # fmt: skip


def random_job(seed: int, most_bytes: int) -> Job:
    random = Random(seed)
    source = random.choice(DTYPES)
    dtype = source if source == "complex64" or random.random() < 0.35 else random.choice(DTYPES)
    count = 2 ** random.uniform(10, math.log2(most_bytes)) / max(np.dtype(each).itemsize for each in (source, dtype))
    rank, shape = random.choice([1, 2, 2, 2, 3, 3, 4, 4, 5, 8]), []
    for left in range(rank, 0, -1):
        extent = count ** (random.uniform(0.3, 1.5) / left if left > 1 else 1)
        shape.append(max(2, round(extent) if random.random() < 0.6 else 2 ** round(math.log2(extent))))
        count /= shape[-1]
    random.shuffle(shape)

    job = Job((), source, dtype, unaligned=random.random() < 0.2, into=random.random() < 0.5)
    job.special = source in FLOATS and dtype in FLOATS[1:] and random.random() < 0.3
    if rank > 1 and random.random() < 0.3:
        row, col = rank - 2, rank - 1
        layouts = [((row, 2), (col, 2), (row, 16), (col, 16)), ((row, 8), (col, 128)), ((1, 16),), ((1, 8), (0, 8))]
        job.blocks = random.choice([*layouts, ((row, 4), (col, 128), (row, 2))])
        sides = [math.prod(length for cut, length in job.blocks if cut == dim) for dim in range(rank)]
        if all(extent >= side for extent, side in zip(shape, sides, strict=True)):
            shape = [extent - extent % side for extent, side in zip(shape, sides, strict=True)]
            job.from_blocks = random.random() < 0.4
        else:
            job.blocks = ()
    job.shape = tuple(shape)
    if not job.from_blocks and random.random() < 0.4 and (order := random.sample(range(rank), rank)) != sorted(order):
        job.order = tuple(order)
    if not job.from_blocks and random.random() < 0.25:
        stepped = random.randrange(rank)
        job.steps = tuple(random.choice([0, 2, 3, -1]) if dim == stepped else 1 for dim in range(rank))
    return job


def speedup(job: Job, rounds: int) -> tuple[float, str]:
    """Over the fastest peer, and a table's row."""
    calls, trial = job.contenders(), {}
    repeats, due = max(1, min(500, (64 << 20) // job.traffic)), job.sample(calls["NumPy"]())
    for name, call in calls.items():
        start, result, seconds = time.perf_counter(), call(), time.perf_counter()
        trial[name] = seconds - start
        if not np.array_equal(job.sample(result), due, equal_nan=True):
            if name == "Tenport":
                raise AssertionError(f"{job}: NumPy gives other values")
            trial[name] = math.inf  # oneDNN flushes subnormals.
        del result
    # A peer that takes a good while, and three times as long as another, is not the fastest.
    slow = max(3 * min(seconds for name, seconds in trial.items() if name != "Tenport"), 0.01)
    times = interleave(
        {name: calls[name] for name in calls if name == "Tenport" or trial[name] < slow}, rounds, repeats
    )
    ours, peer = times.pop("Tenport"), min(times, key=lambda name: times[name].median)
    ratio = times[peer].median / ours.median
    return ratio, f"| {job} | {ours} | {peer} {times[peer]} | {ratio:.2f} |"


def print_table(title: str, rows: Iterable[str]) -> None:
    print(
        f"\n## {title}\n\n| job | Tenport, ms | fastest peer | speed-up |\n{'| --- ' * 4}|", *rows, sep="\n", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=500, help="random jobs")
    parser.add_argument("--seed", type=int, default=0, help="that of the first random job")
    parser.add_argument("--most-mib", type=float, default=256, help="of a random job's source or result")
    parser.add_argument("--worst", type=int, default=10, help="random jobs to print")
    parser.add_argument("--rounds", type=int, default=5, help="samples of each contender")
    parser.add_argument("--only-random", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(tenport.get_num_threads())
    warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, for the special values.
    if not arguments.only_random:
        known = [(*speedup(job, 3 * arguments.rounds), target) for job, target in KNOWN]
        print_table("Known cliffs", (row + " MISSED" * (ratio < target) for ratio, row, target in known))
    seeds = range(arguments.seed, arguments.seed + arguments.jobs)
    found = sorted(speedup(random_job(seed, arguments.most_mib * 2**20), arguments.rounds) for seed in seeds)
    if ratios := [ratio for ratio, _ in found]:
        print_table(f"The worst of {len(found)} random jobs", (row for _, row in found[: arguments.worst]))
        print(f"\n- jobs under 0.9: {sum(ratio < 0.9 for ratio in ratios)}, target at most 3%")
        print(f"- median: {statistics.median(ratios):.2f}, target at least 1.8")


if __name__ == "__main__":
    main()
