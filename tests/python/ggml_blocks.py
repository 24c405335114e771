"""Random blocks of ggml's types, with the values that the `gguf` package gives them."""

import gguf
import numpy as np

import tenport


def _is_decoded(kind):
    extent, size = gguf.GGML_QUANT_SIZES[kind]
    try:
        return extent > 1 and gguf.dequantize(np.zeros(size, np.uint8), kind).size == extent
    except NotImplementedError:
        return False


KINDS = {kind.name.lower(): kind for kind in gguf.GGMLQuantizationType if _is_decoded(kind)}


def values_of(data, name):
    with np.errstate(all="ignore"):
        return gguf.dequantize(data, KINDS[name])


def random_bytes(name, shape, seed=0):
    extent, size = gguf.GGML_QUANT_SIZES[KINDS[name]]
    return np.random.default_rng(seed).integers(0, 256, (*shape[:-1], shape[-1] // extent * size), np.uint8)


def sample(name, shape=(6, 512)):
    """A tensor whose values are all finite, its bytes, and those values."""
    data = random_bytes(name, shape)
    blocks = data.reshape(-1, gguf.GGML_QUANT_SIZES[KINDS[name]][1])
    blocks[~(np.abs(values_of(blocks, name)) < 1e30).all(axis=1)] &= 0x3B
    return tenport.from_raw(data, shape=shape, dtype=name), data, values_of(data, name)


def assert_same_bits(tensor, due):
    got = tensor.to_numpy()
    assert (got.dtype, got.shape) == (due.dtype, due.shape)
    differs = got.view(np.uint32) != due.view(np.uint32)
    if tensor.dtype in ("q4_1", "q5_1"):
        # These add two numbers, and which NaN is the sum of two is up to NumPy's compiler.
        differs &= ~(np.isnan(got) & np.isnan(due))
    assert not differs.any(), f"{tensor.dtype} has {got[differs][:4]} for {due[differs][:4]}"


def check_random_blocks():
    """Enough to pick every point of each grid. Half of them are full of zero, subnormal, infinite and NaN scales."""
    for name in KINDS:
        data, rng = random_bytes(name, (1024, 1024)), np.random.default_rng(1)
        special = rng.choice(np.array([0, 1, 0x7C, 0x7F, 0x80, 0xFC, 0xFF], np.uint8), data[512:].shape)
        np.copyto(data[512:], special, where=rng.random(special.shape) < 0.7)
        assert_same_bits(tenport.from_raw(data, shape=(1024, 1024), dtype=name), values_of(data, name))
