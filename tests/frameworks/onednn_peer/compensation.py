"""Seeded ragged int8 weights with compensation, against oneDNN's reorder, byte for byte."""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import numpy as np
from onednn import Reorder, compensated
from packed_records import save

import tenport

# What its int8 convolutions choose on x86, in plain letters. `...` stands for the kernel.
PLAIN = ["AB...2b8a4b", "AB...4b16a4b", "AB...4a4b", "AB...4b32a4b", "AB...4b64a4b", "A...B16a4b", "...ba"]
GROUPED = ["aBC...2c8b4c", "aBC...4c16b4c", "aBC...4b4c", "aB...C16b4c", "...cab"]
DEPTHWISE = ["Abc...4a", "Abc...8a", "Abc...16a"]


def random_case(seed, most):
    """A weight, its groups, and Tenport's options."""
    random = np.random.default_rng(seed)

    def count():
        return int(random.choice([random.integers(1, most + 1), random.integers(1, 10), min(most, 32)]))

    tags, groups = [(PLAIN, 1), (GROUPED, int(random.integers(2, 6))), (DEPTHWISE, 3 * count())][seed % 3]
    kernel = random.integers(1, 4, random.choice([1, 2, 2, 3])).tolist()
    shape = [groups, 1, *kernel] if tags is DEPTHWISE else [groups * count(), count(), *kernel]
    tag = str(random.choice(tags)).replace("...", "cdef"[tags is not PLAIN :][: len(kernel)])
    kinds = [["s8s8"], ["zero_point"], ["s8s8", "zero_point"]][random.integers(3)]
    adjust = float(random.choice([0.5, 1])) if "s8s8" in kinds else 1.0
    options = {"layout": tag, "compensation": kinds, "scale_adjust": adjust}
    return random.integers(-128, 128, shape, np.int8), groups, options


def reorder(weight, groups, options):
    shape = weight.shape if groups == 1 else (groups, len(weight) // groups, *weight.shape[1:])
    result = compensated(shape, options["layout"], groups > 1, options["compensation"], options["scale_adjust"])
    return Reorder(shape, ("int8", "abcdef"[: len(shape)]), result)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--record", help="a file for the cases, which are then small")
    arguments = parser.parse_args()
    outcomes, seed, records = Counter(), arguments.seed - 1, []
    while outcomes["equal"] + outcomes["differ"] < arguments.cases and outcomes["have no reorder"] < arguments.cases:
        weight, groups, options = random_case(seed := seed + 1, 10 if arguments.record else 70)
        try:
            theirs = reorder(weight, groups, options)(weight)
        except NotImplementedError:
            outcomes["have no reorder"] += 1
            continue
        ours = np.full(tenport.describe_conv_weights(weight, groups, **options).nbytes, 0x5A, np.uint8)
        tenport.prepare_conv_weights(weight, groups, out=ours, **options)
        outcomes["equal" if (is_equal := np.array_equal(ours, theirs)) else "differ"] += 1
        records += [{"weight": weight, "groups": groups, "packed": theirs} | options] if arguments.record else []
        if not is_equal:
            print(f"seed {seed}: {weight.shape} in {groups} groups, {options}")
    if records:
        save(arguments.record, records)
    print(f"compensated weights on {tenport.isa()}:", ", ".join(f"{count} {how}" for how, count in outcomes.items()))
    sys.exit(outcomes["equal"] < arguments.cases)


if __name__ == "__main__":
    main()
