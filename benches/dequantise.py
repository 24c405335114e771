"""Times quantised weights to ttnn tensors in one pass, beside transformers and then ttnn, after checking the bytes."""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/frameworks/ttnn_peer"))

import peer  # isort: skip
import harness
import torch
import ttnn
from compressed_tensors.compressors.pack_quantized.helpers import unpack_from_int32
from compressed_tensors.quantization import QuantizationArgs, dequantize
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

import tenport
import tenport.ttnn

# Its name, the peers' dequantised values, ours, and the dtype that both are packed to.
Job = tuple[str, Callable[[], torch.Tensor], Callable[[], tenport.Tensor], Any]


def fp8_blocks() -> Job:
    weight, scale = (torch.randn(2048, 7168) * 100).clamp(-448, 448).to(torch.float8_e4m3fn), torch.rand(16, 56) / 1000

    def theirs() -> torch.Tensor:
        return Fp8Dequantize(None)._dequantize_one(weight, scale, torch.bfloat16).T

    def ours() -> tenport.Tensor:
        return tenport.scaled(weight, scale, block=(128, 128), dtype="bfloat16").T

    return "fp8 [2048, 7168], 128x128 scales, transposed, to bfloat8_b", theirs, ours, ttnn.bfloat8_b


def mxfp4() -> Job:
    blocks = torch.randint(256, (2, 2880, 90, 16), dtype=torch.uint8)
    scales = torch.randint(118, 125, (2, 2880, 90), dtype=torch.uint8)

    def theirs() -> torch.Tensor:
        return convert_moe_packed_tensors(blocks, scales)

    def ours() -> tenport.Tensor:
        codes = blocks.flatten(2).view(torch.float4_e2m1fn_x2)
        return tenport.scaled(codes, scales.view(torch.float8_e8m0fnu), block=32, dtype="bfloat16").permute(0, 2, 1)

    return "MXFP4, 2 experts of 2880x2880, transposed, to bfloat4_b", theirs, ours, ttnn.bfloat4_b


def int4_groups() -> Job:
    packed, scale = torch.randint(-(2**31), 2**31, (2048, 896), dtype=torch.int32), torch.rand(2048, 56).bfloat16()
    groups = QuantizationArgs(num_bits=4, group_size=128)

    def theirs() -> torch.Tensor:
        return dequantize(unpack_from_int32(packed, 4, torch.Size((2048, 7168))), scale, args=groups).T

    def ours() -> tenport.Tensor:
        codes = tenport.from_raw(packed, shape=(2048, 7168), dtype="uint4")
        return tenport.scaled(codes, scale, zero_point=8, block=128, dtype="bfloat16").T

    return "int4 [2048, 7168], groups of 128, transposed, to bfloat4_b", theirs, ours, ttnn.bfloat4_b


def measure(
    name: str, theirs: Callable[[], torch.Tensor], ours: Callable[[], tenport.Tensor], dtype: Any, rounds: int
) -> None:
    """The peers get the faster of their two ways: with and without making the transpose contiguous."""
    calls = {
        "own": lambda: tenport.ttnn.from_torch(ours(), dtype, layout=ttnn.TILE_LAYOUT),
        "view": lambda: ttnn.from_torch(theirs(), dtype, layout=ttnn.TILE_LAYOUT),
        "copy": lambda: ttnn.from_torch(theirs().contiguous(), dtype, layout=ttnn.TILE_LAYOUT),
    }
    if len({peer.raw_bytes(call()).tobytes() for call in calls.values()}) > 1:
        sys.exit(f"{name}: the bytes differ")
    own, *ways = harness.interleave(calls, rounds).values()
    peers = min(ways, key=lambda timing: timing.median)
    print(f"| {name} | {peers} | {own} | {peers.median / own.median:.1f} |", flush=True)


def casts() -> Iterator[tuple[str, harness.Call]]:
    wide, out = torch.randn(2048, 7168), torch.zeros(2048, 7168, dtype=torch.bfloat16)
    for source in map(tenport.from_dlpack, (wide, wide.to(torch.float8_e4m3fn))):
        if not torch.equal(source.convert(out=out).to_torch(), source.to_torch().bfloat16()):
            sys.exit(f"{source.dtype} to bfloat16 differs from torch's")
        yield source.dtype, lambda source=source: source.convert(out=out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    torch.manual_seed(0)
    setting = f"{tenport.isa()}, {tenport.get_num_threads()} threads"
    print(f"| job, {setting} | peers, ms | Tenport, ms | ratio |\n| --- | --- | --- | --- |")
    for job in (fp8_blocks, mxfp4, int4_groups):
        measure(*job(), rounds)
    for dtype, time in harness.interleave(dict(casts()), rounds).items():
        print(f"{dtype} [2048, 7168] into bfloat16: {time} ms")


if __name__ == "__main__":
    main()
