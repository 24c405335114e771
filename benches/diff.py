"""Times `tenport.diff` beside reading both dumps from the page cache, and over runs of growing length."""

import argparse
import random
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from compare import medians

import tenport

sys.path.append(str(Path(__file__).parents[1] / "tests/frameworks/faults"))


def load_all(files: list[Path]) -> None:
    """As a script would, which needs the values."""
    for path in files:
        path.read_bytes()


def stream_all(files: list[Path], buffer: bytearray) -> None:
    """As `cat` does, through one buffer that stays in the cache."""
    for path in files:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def models(folder: Path) -> None:
    """Without a reference only outputs are dumped, so that the diff has to look at every byte."""
    import torch
    from real_models import dump, load, sample

    print("| bfloat16 against float32 | MB | diff, ms | over loading both | over streaming both | with torch, ms |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name in "resnet18", "distilgpt2":
        x, dtypes = sample(name, random.Random(0)), (torch.float32, torch.bfloat16)
        dumps = [dump(load(name, dtype), x, folder / f"{name}-{dtype}", "outputs") for dtype in dtypes]
        assert tenport.diff(*dumps).passed
        files = [path for each in dumps for path in each.iterdir()]
        readers = [partial(load_all, files), partial(stream_all, files, bytearray(128 << 10))]
        ours, loading, streaming = medians([partial(tenport.diff, *dumps, reference=None), *readers])
        whole = [dump(load(name, dtype), x, folder / f"{name}-{dtype}-values") for dtype in dtypes]
        [replaying] = medians([partial(tenport.diff, *whole)], 3)
        size = sum(path.stat().st_size for path in files) / 1e6
        ratios = f"{ours / loading:.2f}x | {ours / streaming:.2f}x"
        print(f"| {name} | {size:.0f} | {ours * 1e3:.1f} | {ratios} | {replaying * 1e3:.0f} |")


def chain(folder: Path, count: int, name: str, noise: float, seed: int) -> Path:
    """Ops that each give 256 new values, and have names of their own."""
    hooks, rng = tenport.Hooks(), np.random.default_rng(seed)
    previous = np.zeros(256, "f4")
    with hooks.dump(folder, mode="outputs"):
        for index in range(count):
            result = rng.standard_normal(256, "f4") * (1 + noise)
            hooks.announce("after_op", f"{name}{index}", [previous], [result], index=index)
            previous = result
    return folder


def lengths(folder: Path) -> None:
    print("| ops | same names, us an op | other names | other names and other values |\n| --- | --- | --- | --- |")
    for count in 1000, 10_000, 100_000:
        runs = [("op", 0, 0), ("op", 1e-6, 0), ("kernel", 1e-6, 0), ("kernel", 0, 1)]
        golden, *others = (chain(folder / f"{count}-{number}", count, *run) for number, run in enumerate(runs))
        assert [tenport.diff(golden, other).passed for other in others] == [True, True, False]
        times = medians([partial(tenport.diff, golden, other) for other in others], 3)
        print(f"| {count:,} |", *(f"{seconds / count * 1e6:.1f} |" for seconds in times))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["models", "lengths"])
    only = parser.parse_args().only
    for part in models, lengths:
        if only in (None, part.__name__):
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
