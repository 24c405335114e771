"""Times `tenport convert` on generated fp8 checkpoints, beside a copy with a sync, and takes its peak memory."""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tenport

PROGRAM = Path(tenport.__file__).parent / "bin/tenport"
SHAPE, BLOCK = (2048, 7168), 128
SHARD_WEIGHTS = 272
MOST_MIB, MOST_RATIO, TIMED_GIGABYTES = 512, 1.5, 8
JOBS = {
    "bfloat16": [],
    "tensorbin": ["--dtype", "bfloat8_b", "--transpose", "--format", "tensorbin"],
}


def generate(folder: Path, gigabytes: float) -> None:
    """Experts of DeepSeek-V3's shape, in shards of 4 GB."""
    rng = np.random.default_rng(0)
    codes = tenport.from_dlpack(rng.standard_normal(SHAPE, np.float32) * 64).convert("float8_e4m3fn", saturate=True)
    scale = rng.uniform(1e-4, 1e-3, [side // BLOCK for side in SHAPE]).astype(np.float32)
    count = round(gigabytes * 1e9 / codes.nbytes)
    folder.mkdir()
    for first in range(0, count, SHARD_WEIGHTS):
        names = [f"experts.{number}.weight" for number in range(first, min(first + SHARD_WEIGHTS, count))]
        tensors = dict.fromkeys(names, codes) | {f"{name}_scale_inv": scale for name in names}
        tenport.save(folder / f"from{first}.safetensors", tensors)
    quantization = {"quant_method": "fp8", "weight_block_size": [BLOCK, BLOCK]}
    (folder / "config.json").write_text(json.dumps({"dtype": "bfloat16", "quantization_config": quantization}))


def size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def settle(source: Path, *, cold: bool) -> None:
    """Nothing is left to write, and the source is all in the page cache or all out of it."""
    os.sync()
    for path in source.iterdir():
        with path.open("rb", buffering=0) as file:
            if cold:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while not cold and file.read(1 << 22):
                pass


def convert(source: Path, destination: Path, options: list[str]) -> tuple[float, float]:
    """Seconds, and the peak resident MiB. The kernel counts a parent's peak in, so a small parent is put between."""
    parent = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"
    start = [sys.executable, "-IS", "-c", parent, PROGRAM, "convert", "--json", source, destination, *options]
    summary, peak = subprocess.check_output(start, text=True).splitlines()
    return json.loads(summary)["seconds"], int(peak) / 1024


def plain_copy(original: Path, made: Path, count: int) -> None:
    """In the kernel, as cp does, but never as a clone of the blocks."""
    with original.open("rb") as reading, made.open("wb") as writing:
        while count > 0:
            count -= os.sendfile(writing.fileno(), reading.fileno(), None, count)
        os.fsync(writing.fileno())


def direct_copy(original: Path, made: Path, count: int) -> None:
    """Past the page cache, whose new pages can cost a virtual machine more than the disk does."""
    options = ["bs=16M", "iflag=count_bytes", "oflag=direct", "conv=fsync", "status=none"]
    subprocess.run(["dd", f"if={original}", f"of={made}", f"count={count}", *options], check=True)


def copy(source: Path, destination: Path, count: int, copier: Callable[[Path, Path, int], None]) -> float:
    """The seconds that it takes to copy and sync this many bytes, going round the source's files."""
    start = time.perf_counter()
    destination.mkdir()
    for number, path in enumerate(itertools.cycle(sorted(source.glob("*.safetensors")))):
        copier(path, destination / str(number), share := min(count, path.stat().st_size))
        if (count := count - share) == 0:
            break
    return time.perf_counter() - start


def measure(source: Path, options: list[str], *, cold: bool) -> list[float]:
    """The bytes written, the peak MiB, and the seconds of the conversion and of each copy."""
    destination = source.with_name("destination")
    settle(source, cold=cold)
    seconds, peak = convert(source, destination, options)
    figures = [written := size(destination), peak, seconds]
    for copier in (plain_copy, direct_copy):
        shutil.rmtree(destination)
        settle(source, cold=cold)
        figures.append(copy(source, destination, written, copier))
    shutil.rmtree(destination)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[0.8, 8])
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cold", action="store_true", help="read the source from the disk")
    parser.add_argument("--folder", default="build", help="on the disk to measure; needs three times the size")
    arguments = parser.parse_args()

    missed = False
    print("| source | job | written | peak MiB | seconds | ÷ copy | ÷ direct copy |\n" + "| --- " * 7 + "|")
    for gigabytes in arguments.gigabytes:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            generate(source := Path(folder, "source"), gigabytes)
            for job in arguments.jobs:
                rounds = [measure(source, JOBS[job], cold=arguments.cold) for _ in range(arguments.rounds)]
                written, peak, seconds, plain, direct = map(statistics.median, zip(*rounds, strict=True))
                missed |= peak > MOST_MIB or (gigabytes >= TIMED_GIGABYTES and seconds > MOST_RATIO * plain)
                ours = f"{size(source) / 1e9:.1f} GB | {job} | {written / 1e9:.1f} GB | {peak:.0f} | {seconds:.1f}"
                print(f"| {ours} | {seconds / plain:.2f} | {seconds / direct:.2f} |", flush=True)
    if missed:
        sys.exit(f"over {MOST_MIB} MiB, or over {MOST_RATIO} times the copy")


if __name__ == "__main__":
    main()
