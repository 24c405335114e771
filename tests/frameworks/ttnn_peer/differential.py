"""Puts random weights, biases and tilings through both Tenport and the real ttnn, and compares their bytes."""

import argparse
import random
import sys
from collections import Counter

import peer  # isort: skip
import numpy as np
import torch
import ttnn

import tenport

DTYPES = ["float32", "bfloat16", "bfloat8_b", "bfloat4_b"]


def values(rng, shape, dtype):
    """ttnn's converters keep the dtype, or pack float32."""
    generator = torch.Generator().manual_seed(rng.getrandbits(32))
    spread = 2.0 ** torch.randint(-rng.choice([1, 4, 40]), 1, shape, generator=generator)
    x = torch.randn(shape, generator=generator) * spread
    # Few significant bits make ties common.
    return x.bfloat16() if dtype == "bfloat16" else x.bfloat16().float() if rng.random() < 0.3 else x


def divisor(rng, n):
    return rng.choice([d for d in range(1, min(n, 12) + 1) if n % d == 0])


def weight_case(rng):
    layout = rng.choice(["matrix", "matrix", "dense", "row_padded", "block_sharded", "depthwise_broadcast"])
    dtype = rng.choice(DTYPES[:2] if layout in ("dense", "depthwise_broadcast") else DTYPES)
    most_groups, most_channels = rng.choice([(48, 3), (8, 12), (3, 50)])
    groups, options = rng.randint(1, most_groups), {"layout": layout, "dtype": dtype}
    group_outputs, group_channels = rng.randint(1, most_channels), rng.randint(1, most_channels)
    kernel = [rng.randint(1, 5), rng.randint(1, 5)]
    if layout == "depthwise_broadcast":
        group_outputs, group_channels, options["block_h"] = 1, 1, rng.randint(1, 3)
    elif rng.random() < 0.3:
        options.update(transposed=True, mirror=rng.random() < 0.5)
    elif layout == "dense" and rng.random() < 0.3:
        kernel.append(rng.randint(1, 3))
    outputs, channels = groups * group_outputs, groups * group_channels
    if layout == "matrix":
        options.update(block_h=rng.randint(1, 3), block_w=rng.randint(1, 3))
    if layout == "row_padded":
        options.update(block_h=-(-kernel[1] * channels // 32) + rng.randint(0, 1), block_w=rng.randint(1, 3))
    if layout == "block_sharded":
        options.update(
            in_splits=divisor(rng, channels), out_splits=divisor(rng, outputs), full_inner=rng.random() < 0.5
        )
    shape = [channels, group_outputs] if "transposed" in options else [outputs, group_channels]
    x = values(rng, shape + kernel, dtype)
    ours = tenport.prepare_conv_weights(x, groups, **options)
    return layout, (x.shape, groups, options), ours, peer.prepare_weights(ttnn.from_torch(x), groups, **options)


def bias_case(rng):
    dtype, outputs = rng.choice(DTYPES), rng.randint(1, 300)
    x, splits = values(rng, [1, 1, 1, outputs], dtype), divisor(rng, outputs)
    theirs = peer.step("bias", ttnn.from_torch(x), splits, dtype=getattr(ttnn, dtype))
    return "bias", (outputs, splits, dtype), tenport.prepare_conv_bias(x, out_splits=splits, dtype=dtype), theirs


def tilize_case(rng):
    dtype, tile = rng.choice(DTYPES), (rng.choice([1, 2, 4, 8, 16, 32]), rng.choice([16, 32]))
    x = values(rng, [rng.randint(1, limit) for limit in (3, 90, 150)][rng.randint(0, 2) :], dtype)
    theirs = ttnn.from_torch(x, dtype=getattr(ttnn, dtype), layout=ttnn.TILE_LAYOUT, tile=ttnn.Tile(tile))
    return "tilize", (x.shape, tile, dtype), tenport.from_dlpack(x).convert(dtype, "tile", tile=tile), theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    kinds, failed = Counter(), 0
    for seed in range(arguments.seed, arguments.seed + arguments.cases):
        rng = random.Random(seed)
        kind, case, ours, theirs = rng.choices([weight_case, bias_case, tilize_case], [7, 1, 2])[0](rng)
        kinds[kind] += 1
        same_bytes = np.array_equal(np.frombuffer(ours.raw(), np.uint8), peer.raw_bytes(theirs).reshape(-1))
        if not same_bytes or ours.shape != tuple(theirs.shape):
            failed += 1
            print(f"seed {seed} differs: {kind} {case}: {ours.shape} against {theirs.shape}")
    print(dict(kinds))
    print(f"{arguments.cases - failed} passed, {failed} failed")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
