"""Random views, dtypes and layouts in CUDA memory give and take the same bytes as they do on the host."""

import math
import random

import numpy as np
import pytest

import tenport
from cuda_support import LAST_DEVICE, PIECE, cleanup, late_twin, pinned_like

PLAIN = "bool uint8 int16 int32 int64 float16 bfloat16 float32 float64 float8_e4m3fn complex64".split()
PACKED = "int4 uint4 int2 uint1 float4_e2m1fn float6_e2m3fn".split()
BLOCK_FLOATS = ["bfloat8_b", "bfloat4_b"]
GGML = {"q4_0": 32, "q8_0": 32, "mxfp4": 32, "q4_k": 256, "q6_k": 256}
REFUSALS = (BufferError, NotImplementedError, OverflowError, ValueError)


def random_dtype(rng, families=(PLAIN, PLAIN, PLAIN, PACKED, BLOCK_FLOATS, GGML)):
    return rng.choice(list(rng.choice(families)))


def random_layout(rng, dtype, rank):
    if dtype in BLOCK_FLOATS or dtype in GGML or rank < 2 or rng.random() < 0.6:
        return None
    letters = rng.sample("abcd"[:rank], rank)
    blocked = "".join(letters).replace(letters[-1], letters[-1].upper()) + f"{rng.choice([3, 8, 16])}{letters[-1]}"
    return rng.choice(["tile", "".join(letters), blocked])


def random_shape(rng, dtype, size):
    """Of about `size` bytes, if that is given."""
    shape = [rng.choice([0] + [1, 2, 3, 5, 8, 33, 70] * 9) for _ in range(rng.randint(0, 3))]
    if size:
        shape = [max(extent, 2) for extent in shape[:2]] + [rng.choice([64, 300, 1000, 4097])]
        shape = [*shape[:-2], max(shape[-2], 32), shape[-1]] if dtype in BLOCK_FLOATS and shape[1:] else shape
        shape[rng.randrange(len(shape))] *= math.ceil(size * 8 / tenport.DType(dtype).bits / math.prod(shape))
    if dtype in GGML:
        shape = [*shape[:-1], math.ceil((shape or [1])[-1] / GGML[dtype]) * GGML[dtype]]
    return shape if shape or dtype not in BLOCK_FLOATS else [3]


def random_tensor(rng, dtype, shape):
    """Its values are finite, and its padding is as random as they are."""
    description = tenport.Description(shape, dtype, layout=random_layout(rng, dtype, len(shape)))
    pattern = np.random.default_rng(rng.getrandbits(32)).integers(0, 256, min(description.nbytes, 100_003), np.uint8)
    mask = 1 if dtype == "bool" else 0xFF if dtype in PACKED else 0x3B
    return tenport.from_raw(
        np.resize(pattern & mask, description.nbytes), shape=shape, dtype=dtype, **description.storage
    )


def random_view(rng, shape, may_broadcast, is_large):
    """A function that takes it of any tensor of that shape."""

    def cut(extent):
        if rng.random() < 0.45:
            return slice(None)
        start = rng.choice([0, 1, 32, rng.randrange(extent // 8 + 1)]) % max(extent // 2, 1)
        stop = extent - rng.choice([0, 1, rng.randrange(extent // 4 + 1), 0 if is_large else extent // 2])
        step = rng.choice([1, 1, 1, 1, 2, -1] if is_large else [1, 1, 1, 2, 3, 17, -1, -2])
        return slice(start, stop, step) if step > 0 else slice(stop, start or None, step)

    index, order = tuple(map(cut, shape)), list(range(len(shape)))
    if rng.random() < 0.4:
        rng.shuffle(order)
    copies = [2] * (may_broadcast and len(shape) < 3 and rng.random() < 0.1)

    def view(tensor):
        tensor = tensor[index] if any(each != slice(None) for each in index) else tensor
        tensor = tensor.permute(order) if order != sorted(order) else tensor
        return tensor.broadcast_to([*copies, *tensor.shape]) if copies else tensor

    return view


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except REFUSALS as error:
        return type(error)


def twin(rng, host):
    return late_twin(host, rng.choice([0, LAST_DEVICE]), managed=rng.random() < 0.1)


def check_read(seed, size=0):
    """True if the conversion was one that the host does."""
    rng = random.Random(seed)
    dtype = random_dtype(rng)
    host = random_tensor(rng, dtype, random_shape(rng, dtype, size))
    view = random_view(rng, host.shape, True, size > 0)
    result = rng.choice([None, dtype, "float32", random_dtype(rng, [PLAIN[:-1], PACKED, BLOCK_FLOATS])])
    layout, saturate = random_layout(rng, result or dtype, host.ndim), rng.random() < 0.8

    def read(tensor):
        converted = view(tensor).convert(result, layout, saturate=saturate)
        return converted.description, converted.raw().tobytes()

    expected = outcome(read, host)
    with cleanup:
        is_same = outcome(read, twin(rng, host)[0]) == expected
    assert is_same, f"seed {seed}: {view(host).description} as {result} in {layout}"
    return isinstance(expected, tuple)


def check_write(seed, size=0):
    """All of the memory is compared, so gaps count, and so does a refused call."""
    rng = random.Random(seed)
    dtype = random_dtype(rng, [PLAIN, PLAIN, PLAIN, PACKED, PACKED, BLOCK_FLOATS, GGML])
    host = random_tensor(rng, dtype, random_shape(rng, dtype, size))
    is_whole = dtype in GGML or rng.random() < (0.8 if host.strides is None else 0.2)
    view = (lambda tensor: tensor) if is_whole else random_view(rng, host.shape, False, size > 0)
    shape, saturate = outcome(lambda: view(host).shape), rng.random() < 0.8
    if not isinstance(shape, tuple):
        return False
    other = rng.choice([dtype, "uint8" if size else "float32", "int4" if size else "int16"])
    source = random_tensor(rng, dtype if dtype in GGML else other, shape)

    def write(values, tensor):
        return values.convert(out=view(tensor), saturate=saturate) is not None

    with cleanup:
        (tensor, memory), place = twin(rng, host), rng.choice(["host", "host", "device", "pinned"])
        values = twin(rng, source)[0] if place == "device" else source
        if place == "pinned" and source.nbytes:
            pinned = pinned_like(np.frombuffer(source.raw(), np.uint8))
            values = tenport.from_raw(pinned, shape=shape, dtype=source.dtype, **source.description.storage)
        expected, actual = outcome(write, source, host), outcome(write, values, tensor)
        # A write is over when it returns, and the work that was queued before it does not undo it.
        seen = [memory.read()] if expected is True and math.prod(shape) else []
        is_same = actual == expected and all(x == host.raw().tobytes() for x in [*seen, memory.read(tensor.stream)])
    assert is_same, f"seed {seed}: {source.description} on {place} to {view(host).description}: {actual}, {expected}"
    return expected is True


@pytest.mark.parametrize("check", [check_read, check_write])
def test_small_tensors(check):
    assert sum(check(seed) for seed in range(400)) > 250


@pytest.mark.parametrize("check", [check_read, check_write])
def test_tensors_of_several_staging_buffers(check):
    assert sum(check(seed, size=PIECE * 9 // 4) for seed in range(12)) >= 6
