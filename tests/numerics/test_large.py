"""Results large enough for streaming stores, of every element size and in buffers of every alignment, against NumPy."""

import numpy as np
import pytest

import tenport

COLS = 2176


def tiles(x):
    return x.reshape(-1, 2, 16, x.shape[1] // 32, 2, 16).transpose(0, 3, 1, 4, 2, 5)


def jobs(x):
    """Each call that fills `out`, with what it should give."""
    tensor, name, rows = tenport.from_dlpack(x), x.dtype.name, len(x)
    yield lambda out: tensor.convert(name, "tile", out=out), tiles(x)
    yield lambda out: tensor.convert(layout="tile").convert(name, "row_major", out=out), x
    yield lambda out: tensor.T.convert(name, out=out), x.T
    yield lambda out: tensor.T.convert(name, "tile", out=out), tiles(x.T)
    for length in 2, 8, 16:
        blocks = x.reshape(-1, length, COLS).transpose(0, 2, 1)
        yield lambda out, length=length: tensor.convert(name, f"Ab{length}a", out=out), blocks
    yield lambda out: tensor.convert(layout="Ab16a").convert(name, "row_major", out=out), x
    yield lambda out: tensor.convert(name, "{1,0:T(8,128)}", out=out), x.reshape(-1, 8, 17, 128).transpose(0, 2, 1, 3)
    weight, diagonal = x[:, :68].reshape(rows, 68, 1, 1), np.zeros((32, 68, 32, rows // 32), x.dtype)
    diagonal[range(32), :, range(32)] = weight.reshape(32, -1, 68).transpose(0, 2, 1)
    yield lambda out: tenport.prepare_conv_weights(weight, 32, out=out), tiles(diagonal.reshape(COLS, rows))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64", "complex128"])
def test_every_byte_of_the_result_is_written_and_no_other(dtype):
    x = np.random.default_rng(0).integers(0, 256, 8192 * COLS, np.uint8).view(dtype).reshape(-1, COLS)
    memory = np.empty(x.nbytes + 192, np.uint8)
    for index, (job, expected) in enumerate(jobs(x)):
        expected = np.ascontiguousarray(expected).reshape(-1).view(np.uint8)
        for offset in 0, 1, 16, 36:
            memory[:], start = 0xA5, -memory.ctypes.data % 64 + offset
            before, result, after = np.split(memory, [start, start + x.nbytes])
            job(result)
            assert np.array_equal(result, expected) and {*before, *after} == {0xA5}, f"job {index} at {offset}"
