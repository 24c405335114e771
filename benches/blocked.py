"""Blocked and permuted layouts beside oneDNN's reorder, each one C call into a reused buffer."""

import argparse
import math
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/frameworks/onednn_peer"))

import numpy as np
from onednn import Reorder
from timing import Call, garbage, interleave, limit

import tenport

# ttnn's tiles, as oneDNN spells them.
TILES = "AB2a2b16a16b"
BESIDE_ONEDNN = [
    ("OIhw4i16o4i", (512, 512, 3, 3), "int8"),
    ("gOIhw16i16o", (8, 128, 128, 3, 3), "float32"),
    ("OIhw8i8o", (512, 512, 3, 3), "float32"),
    ("gOIhw8i8o", (32, 32, 32, 3, 3), "float32"),
    ("Goihw8g", (960, 1, 1, 5, 5), "float32"),
    ("nChw16c", (1, 256, 56, 56), "float32"),
    ("nChw8c", (32, 64, 56, 56), "float32"),
    ("ba", (512, 512), "float32"),
    ("ba", (4096, 4096), "float32"),
    ("nhwc", (32, 64, 56, 56), "float32"),
    ("tile", (4096, 4096), "float32"),
    ("BA16a64b4a", (1001, 3001), "int8"),
    ("Goihw16g", (768, 1, 1, 7, 7), "float32"),
    ("gOIdhw8i8o", (16, 30, 21, 3, 3, 3), "float32"),
    ("{1,0:T(8,128)}", (1500, 2000), "float32"),
]
BESIDE_MEMCPY = [("OIhw8i16o2i", (512, 512, 3, 3), "bfloat16"), ("{1,0:T(8,128)(2,1)}", (4096, 4096), "bfloat16")]
# oneDNN's threads spin for some milliseconds after a call.
PAUSE = 0.05


def contenders(layout: str, shape: tuple[int, ...], dtype: str, back: bool) -> tuple[dict[str, Call], int]:
    """oneDNN has planned its reorder beforehand. Tenport converts into a tensor in the other layout."""
    plain, laid_out = (tenport.Description(shape, dtype, layout=each) for each in ("row_major", layout))
    tags = [plain.tag(), TILES if layout == "tile" else laid_out.tag()]
    sizes = [plain.nbytes, laid_out.nbytes][:: -1 if back else 1]
    source, ours, theirs = (garbage(size) for size in (*sizes, sizes[1]))
    source[:] = np.random.default_rng(0).integers(1, 64, len(source), np.uint8)
    tensor = tenport.from_raw(source, shape=shape, dtype=dtype, layout=layout if back else "row_major")
    result = tensor.description.convert(dtype, "row_major" if back else layout)
    out = tenport.from_raw(ours, shape=shape, dtype=dtype, **result.storage)
    calls = {
        "Tenport": partial(tensor.convert, out=out),
        "oneDNN": Reorder(shape, *((dtype, tag) for tag in tags[:: -1 if back else 1])).between(source, theirs),
    }
    calls["Tenport"]()
    if not np.array_equal(ours, calls["oneDNN"]()):
        raise AssertionError(f"{layout}: oneDNN gives other bytes")
    copies = {"memcpy": partial(np.copyto, ours, theirs), "threaded memcpy": limit(*sizes)}
    return calls | copies, max(sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="samples of each contender")
    parser.add_argument("--back", action="store_true", help="from each layout to row-major instead")
    arguments = parser.parse_args()
    print(f"| job | Tenport | oneDNN | speed-up | over memcpy |\n{'| --- ' * 5}|")
    speedups, over_memcpy = [], []
    for layout, shape, dtype in BESIDE_ONEDNN + BESIDE_MEMCPY:
        calls, size = contenders(layout, shape, dtype, arguments.back)
        times = interleave(calls, arguments.rounds, math.ceil((128 << 20) / size), PAUSE)
        ours, theirs, *copies = (timing.median for timing in times.values())
        speedups.append(theirs / ours)
        over_memcpy.append(ours / min(copies))
        cells = f"`{layout}` {list(shape)} {dtype}".replace(", ", ","), times["Tenport"], times["oneDNN"]
        print("|", " | ".join(map(str, cells)), f"| {speedups[-1]:.2f} | {over_memcpy[-1]:.2f} |", flush=True)
    speedups, over_memcpy = speedups[: len(BESIDE_ONEDNN)], over_memcpy[len(BESIDE_ONEDNN) :]
    print(f"\n- over oneDNN, without bfloat16: geometric mean {geometric_mean(speedups):.2f}, target at least 1.8")
    print(f"- the worst of those rows: {min(speedups):.2f}, target at least 1")
    print(f"- bfloat16 over memcpy, the worse row: {max(over_memcpy):.2f}, target at most 2.5")


if __name__ == "__main__":
    main()
