"""Seeded ragged layers against XNNPACK's own packing, byte for byte."""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import numpy as np
from packed_records import save
from xnnpack import Operator, agree, random_layer, significant, tiles_of

import tenport

ORDERS = {"oihw": (0, 1, 2, 3), "ohwi": (0, 2, 3, 1), "hwio": (2, 3, 1, 0)}


def random_case(seed, most):
    random = np.random.default_rng(seed)

    def count(limit):
        return int(random.choice([random.integers(1, limit + 1), random.integers(1, 10), min(limit, 32)]))

    kind, kernel = random.choice(["grouped", "plain", "depthwise", "connected"]), random.integers(1, 6, 2).tolist()
    groups = {"grouped": int(random.integers(2, 6)), "depthwise": count(4 * most)}.get(kind, 1)
    shape = [groups * count(max(most, 16)), count(most), *kernel]
    shape = {"connected": [shape[0], count(4 * most)], "depthwise": [groups, 1, *kernel]}.get(kind, shape)
    if shape == [groups, 1, 1, 1]:
        shape[-1] = 2  # XNNPACK would only scale such a layer's channels.
    layer = random_layer(random, shape, groups, str(random.choice(["float32", "float16", "int8", "int8"])))
    if random.random() < 0.2:
        layer = replace(layer, bias=None)
    elif layer.dtype == "int8" and random.random() < 0.2:
        layer = replace(layer, bias=random.choice(np.array([-(2**31), 2**31 - 1], np.int32), shape[0]))
    elif layer.dtype == "float32" and random.random() < 0.2:
        layer = replace(layer, dtype="float16")
    return layer, str(random.choice(list(ORDERS)))


def compare(layer, order, tiles):
    """Whether the bytes agree, and the case's record."""
    weight = layer.weight.transpose([dim for dim in ORDERS[order] if dim < layer.weight.ndim]).copy()
    options = layer.options(tiles) | {"order": order}
    out = np.full(tenport.describe_conv_weights(weight, layer.groups, **options).nbytes, 0x5A, np.uint8)
    tenport.prepare_conv_weights(weight, layer.groups, out=out, **options)
    theirs = Operator(layer).panels
    record = {"weight": weight, "groups": layer.groups, "packed": significant(layer, tiles, theirs[: len(out)])}
    return agree(layer, tiles, out, theirs), record | options


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--record", help="a file for the cases, which are then small")
    arguments = parser.parse_args()
    seen, wrong, records = Counter(), 0, []
    for seed in range(arguments.seed, arguments.seed + arguments.cases):
        layer, order = random_case(seed, 5 if arguments.record else 70)
        try:
            tiles = tiles_of(layer)
        except NotImplementedError:
            seen[f"{layer.dtype}: NOT CHECKED, since XNNPACK has no kernel for this processor"] += 1
            continue
        seen[f"{layer.dtype} {layer.options(tiles)['layout']} {tiles[:-1]}"] += 1
        is_equal, record = compare(layer, order, tiles)
        records += [record] if arguments.record else []
        if not is_equal:
            wrong += 1
            print(f"seed {seed}: {layer.dtype} {layer.weight.shape} in {layer.groups} groups from {order}, {tiles}")
    if records:
        save(arguments.record, records)
    print(*(f"{count:5} {kind}" for kind, count in sorted(seen.items())), sep="\n")
    print(f"{arguments.cases} cases on {tenport.isa()}: {wrong} differ")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
