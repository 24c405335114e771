"""Tenport beside ttnn, torch, NumPy and memcpy. Prints each table, then each target with what was measured."""

import argparse
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import geometric_mean

import rows
import torch
from harness import MIB, Result, interleave, peak_memory, table

import tenport


def at_least(what: str, measured: float, target: float) -> None:
    print(f"- {'met' if measured >= target else 'MISSED'}: {what}: {measured:.2f}, target at least {target}")


def at_most(what: str, measured: float, target: float) -> None:
    print(f"- {'met' if measured <= target else 'MISSED'}: {what}: {measured:.2f}, target at most {target}")


def check_memory(results: list[Result]) -> None:
    at_most("MiB beyond source and result, worst row", max(result.extra_memory for result in results) / MIB, 8)


def headline(arguments: argparse.Namespace) -> None:
    plain, packed = (table(rows.weights(dtype), arguments.rounds) for dtype in ("bfloat16", "bfloat8_b"))
    conversions = [min(table(sizes(), arguments.rounds), key=Result.speedup) for sizes, _, _ in rows.CONVERSIONS]
    at_least("weights to bfloat16 over ttnn, geometric mean", geometric_mean(r.speedup("ttnn") for r in plain), 20)
    at_least("weights to bfloat8_b over ttnn, geometric mean", geometric_mean(r.speedup("ttnn") for r in packed), 60)
    for ungrouped, target in (plain[-1], 14), (packed[-1], 30):
        at_least(f"{ungrouped.name}, over ttnn", ungrouped.speedup("ttnn"), target)
    targets = [(3, 1.5)] * len(plain) + [(0, 2.5)] * len(packed) + [target[1:] for target in rows.CONVERSIONS]
    for result, (speedup, slack) in zip(plain + packed + conversions, targets, strict=True):
        if speedup:
            at_least(f"{result.name}, over the fastest peer", result.speedup(), speedup)
        if result.over_limit:
            at_most(f"{result.name}, into / limit", result.over_limit, slack)
    check_memory(plain + packed + conversions)
    if arguments.chart:
        import chart

        chart.draw(plain + packed + conversions, arguments.chart)


def sweep(arguments: argparse.Namespace) -> None:
    results = table(rows.sweep(), arguments.rounds)
    slowest = min(results, key=Result.speedup)
    at_least(f"{slowest.name}, the worst of {len(results)} over the fastest peer", slowest.speedup(), 1)
    check_memory(results)


def scale(arguments: argparse.Namespace) -> None:
    results = table(rows.scales(), arguments.rounds)
    for small, large in zip(results[::2], results[1::2], strict=True):
        for form in ("fresh", "into"):
            growth = large.times[form].median / large.traffic / (small.times[form].median / small.traffic)
            at_most(f"{large.name}, {form}, time a byte over that at a tenth of the size", growth, 1.3)
        at_most(f"{large.name}, into / limit", large.over_limit or 0, 1.3)
    at_least("the worst row over the fastest peer", min(map(Result.speedup, results)), 1)
    check_memory(results)


def portable(arguments: argparse.Namespace) -> None:
    every = chain(rows.weights("bfloat16"), rows.weights("bfloat8_b"), rows.conversions())
    results = table((replace(r, peers={"ttnn": r.peers["ttnn"]}) for r in every if "ttnn" in r.peers), arguments.rounds)
    at_least("the worst row over ttnn", min(map(Result.speedup, results)), 1)


def meshes(arguments: argparse.Namespace) -> None:
    depthwise = tenport.from_dlpack(torch.randn(10240, 1, 1, 4).bfloat16())
    peak = peak_memory(lambda: tenport.prepare_conv_weights(depthwise, 10240, target_groups=320))[1]
    at_most("depthwise [10240,1,1,4] with target_groups 320, MiB above idle", peak / MIB, 16)

    weight = torch.randn(768, 48, 1, 128).bfloat16()
    spread = {str(n): tenport.distribute(weight, mesh=(n,), placements=[tenport.Replicate()]) for n in (1, 32)}
    calls = {name: partial(tenport.prepare_conv_weights, each, 16) for name, each in spread.items()}
    times = interleave(calls, 4 * arguments.rounds)
    at_most("32 replicas over one, time", times["32"].median / times["1"].median, 1.1)
    at_most("32 replicas over one, memory", peak_memory(calls["32"])[1] / peak_memory(calls["1"])[1], 1.1)

    def with_threads(count: int, sharded: tenport.MeshTensor) -> object:
        tenport.set_num_threads(count)
        return tenport.prepare_conv_weights(sharded, dtype="bfloat8_b")

    threads, weight = tenport.get_num_threads(), torch.randn(8192, 256, 3, 3)
    for shards in (1, 256):
        sharded = tenport.distribute(weight, mesh=(shards,), placements=[tenport.Shard(0)])
        calls = {"one": partial(with_threads, 1, sharded), "all": partial(with_threads, threads, sharded)}
        times = interleave(calls, arguments.rounds)
        print(f"- {shards} shard(s): {threads} threads are {times['one'].median / times['all'].median:.2f} times one")
    tenport.set_num_threads(threads)


def small(arguments: argparse.Namespace) -> None:
    x, weight = torch.randn(24, 40), tenport.from_dlpack(torch.randn(32, 4, 3, 3))
    tensor, prepared = tenport.from_dlpack(x), tenport.prepare_conv_weights(weight)
    calls = {
        "convert": partial(tensor.convert, "bfloat16"),
        "import and convert": lambda: tenport.from_dlpack(x).convert("bfloat16"),
        "torch": partial(x.to, torch.bfloat16),
        "prepare": partial(tenport.prepare_conv_weights, weight),
        "prepare into": partial(tenport.prepare_conv_weights, weight, out=prepared),
    }
    micros = {name: time.median * 1e6 for name, time in interleave(calls, arguments.rounds, 2000).items()}
    print(*(f"- {name}: {time:.2f} µs" for name, time in micros.items()), sep="\n")
    at_least("[24,40] float32 → bfloat16 over torch", micros["torch"] / micros["convert"], 1)
    at_most("µs that `out` adds to a weight", micros["prepare into"] - micros["prepare"], 3)


def main() -> None:
    parts = {part.__name__: part for part in (headline, sweep, scale, portable, meshes, small)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--rounds", type=int, default=15, help="samples of each contender")
    parser.add_argument("--chart", type=Path, help="where to draw the headline rows")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"unknown parts: {', '.join(unknown)}")
    torch.set_num_threads(tenport.get_num_threads())
    for name in arguments.parts or parts:
        if name == "portable" and tenport.isa() != name:
            # The kernel set is chosen once a process.
            command = [sys.executable, __file__, name, "--rounds", str(arguments.rounds)]
            subprocess.run(command, env={**os.environ, "TENPORT_ISA": name}, check=True)
            continue
        print(
            f"\n## {name} ({tenport.isa()}, {tenport.get_num_threads()} threads; median ms ± half the IQR)\n",
            flush=True,
        )
        parts[name](arguments)


if __name__ == "__main__":
    main()
