"""Times decoding ggml's types on one thread, beside the `gguf` package and ggml's own C, after checking the values.

It then times a transposed weight to bfloat8_b, from those types and from bfloat16.
"""

import argparse
import ctypes
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/python"))

import gguf
import numpy as np
from timing import Call, garbage, interleave

import tenport
from ggml_blocks import KINDS, sample


def decode(name: str, side: int, ggml: ctypes.CDLL, rounds: int) -> None:
    weight, data, values = sample(name, (side, side))
    out = garbage(values.nbytes).view(np.float32).reshape(side, side)
    kind = KINDS[name]
    in_c = getattr(ggml, "dequantize_row_" + name.replace("_k", "_K"))
    in_c.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64]
    # The package can only allocate its result, so it is held to a call that does so too.
    calls: dict[str, Call] = {
        "tenport into": lambda: weight.convert(out=out),
        "ggml into": lambda: in_c(data.ctypes.data, out.ctypes.data, out.size),
        "tenport new": weight.convert,
        "gguf new": lambda: gguf.dequantize(data, kind),
    }
    for call in list(calls.values())[:2]:
        out[:] = np.nan
        call()
        assert np.array_equal(out, values), name
    ours, c, new, package = (timing.median for timing in interleave(calls, rounds, pause=0).values())
    print(
        f"| {name} | {ours * 1e3:.3g} | {c * 1e3:.3g} | {c / ours:.1f}x | {new * 1e3:.3g} | {package * 1e3:.3g}", end=""
    )
    print(f" | {package / new:.0f}x |", flush=True)


def pack(names: list[str], shape: tuple[int, int], rounds: int) -> None:
    sources = {name: sample(name, shape)[0] for name in names}
    sources = {"bfloat16": sources[names[0]].convert("bfloat16"), **sources}
    out = garbage(sources["bfloat16"].T.description.convert("bfloat8_b").nbytes)
    calls: dict[str, Call] = {
        name: lambda source=source: source.T.convert("bfloat8_b", out=out)  # type: ignore[misc]
        for name, source in sources.items()
    }
    for name, source in sources.items():
        calls[name]()
        assert out.tobytes() == source.convert("float32").T.convert("bfloat8_b").raw(), name
    for threads in sorted({1, tenport.get_num_threads()}, reverse=True):
        tenport.set_num_threads(threads)
        times = interleave(calls, rounds)
        ratios = (f"{name} {time} ms ({time.median / times['bfloat16'].median:.2f}x)" for name, time in times.items())
        print(f"{list(shape)} transposed to bfloat8_b, {threads} threads:", ", ".join(ratios), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where llama.cpp is installed")
    parser.add_argument("--decode", nargs="*", default=list(KINDS), metavar="TYPE")
    parser.add_argument("--pack", nargs="*", default=["q4_k", "q8_0", "q6_k"], metavar="TYPE")
    parser.add_argument("--side", type=int, default=4096, help="of a weight")
    parser.add_argument("--rounds", type=int, default=11)
    args = parser.parse_args()
    if args.pack:
        pack(args.pack, (args.side, args.side), args.rounds)
    tenport.set_num_threads(1)
    ggml = ctypes.CDLL(args.prefix / "lib/libggml-base.so")
    print(f"\n| [{args.side}, {args.side}] to float32, ms | into a buffer | ggml | gain | new | gguf | gain |")
    print("| --- " * 7 + "|")
    for name in args.decode:
        decode(name, args.side, ggml, args.rounds)


if __name__ == "__main__":
    main()
