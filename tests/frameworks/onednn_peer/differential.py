"""Random tags, ragged shapes and dtypes against oneDNN's reorder, both ways, and every name in its header."""

import argparse
import math
import os
import re
import sys
from pathlib import Path
from random import Random

import ml_dtypes  # noqa: F401 - registers bfloat16
import numpy as np
from onednn import DTYPES, Reorder

import tenport

LETTERS = "abcdef"


def random_tag(random, rank):
    order = random.sample(LETTERS[:rank], rank) if random.random() < 0.5 else LETTERS[:rank]
    blocks = [
        (random.choice([2, 2, 3, 4, 4, 8, 8, 16, 16, 32]), random.choice(order)) for _ in range(random.randrange(4))
    ]
    while math.prod(length for length, _ in blocks) > 1024:
        blocks.pop()
    outer = [letter.upper() if any(letter == cut for _, cut in blocks) else letter for letter in order]
    return "".join(outer) + "".join(f"{length}{letter}" for length, letter in blocks)


def with_x(random, tag):
    """Perhaps benchdnn's spelling of the tag: an `x` for its last dimensions, from c on, if they lie together."""
    outer = re.match("[a-zA-Z]*", tag)[0]
    rest = LETTERS[random.randint(2, 4) : len(outer)]
    return tag.replace(rest, "x", 1) if rest and rest in outer else tag


def random_shape(random):
    shape, left = [], random.choice([300, 30_000, 300_000])
    for _ in range(random.randint(1, len(LETTERS))):
        whole = random.choice([16, 32, 64, 128])
        shape.append(min(left, random.choice([random.randint(1, 7), random.randint(1, 100), whole])))
        left //= shape[-1]
    return random.sample(shape, len(shape))


def differences(seed):
    """Plain to blocked, that to other blocks, and back to plain, each step perhaps with a cast."""
    random = Random(seed)
    shape, plain = (shape := random_shape(random)), LETTERS[: len(shape)]
    dtype = random.choice(list(DTYPES))
    # oneDNN casts between most dtypes through float32, and every dtype holds these values.
    wide = "float32" if random.random() < 0.3 else dtype
    forms = [(wide, plain), (dtype, random_tag(random, len(shape))), (dtype, random_tag(random, len(shape)))]
    stored = np.random.default_rng(seed).integers(1, 128, shape).astype(wide).reshape(-1).view(np.uint8)
    for source, result in zip(forms, [*forms[1:], forms[0]], strict=True):
        tensor = tenport.from_raw(stored, shape=shape, dtype=source[0], layout=with_x(random, source[1]))
        stored = Reorder(shape, source, result)(stored)
        asked = result[0], with_x(random, result[1])
        ours = tensor.convert(*asked, out=np.full(tensor.description.convert(*asked).nbytes, 0x5A, np.uint8))
        if ours.raw() != memoryview(stored):
            yield f"seed {seed}: {shape} from {source} to {result}"


def aliases():
    """Each name in oneDNN's header, with the tag in plain letters that it stands for."""
    header = Path(os.environ["ONEDNN_PREFIX"], "include/oneapi/dnnl/dnnl_types.h").read_text()
    return re.findall(r"dnnl_(\w+) = dnnl_(\w+),", header.partition("dnnl_format_tag_last")[2].partition("}")[0])


def misread(name, plain):
    shape = [3] * len(re.match("[a-zA-Z]*", plain)[0])
    try:
        return len({tenport.Description(shape, "int8", layout=tag) for tag in (name, plain)}) > 1
    except ValueError as error:
        return error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds, names = range(arguments.seed, arguments.seed + arguments.cases), aliases()
    wrong = [line for seed in seeds for line in differences(seed)]
    wrong += [f"{name} is {plain}: {how}" for name, plain in names if (how := misread(name, plain))]
    print(*wrong, f"{len(seeds)} cases and {len(names)} names on {tenport.isa()}: {len(wrong)} differ", sep="\n")
    sys.exit(bool(wrong) or len(names) < 100)


if __name__ == "__main__":
    main()
