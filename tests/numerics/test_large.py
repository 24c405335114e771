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


@pytest.mark.parametrize("count", [3000, 300_000, 5_000_000])
@pytest.mark.parametrize("source", ["int8", "uint16", "int32", "uint64", "int64", "float16", "float32", "float64"])
def test_one_value_that_does_not_fit_leaves_the_buffer_as_it_was(source, count):
    dtype = "uint8" if source == "int8" else "int8"
    limits, kind = np.iinfo(dtype), np.dtype(source).kind
    edges = {"i": [-1] if source == "int8" else [-129, 128], "u": [128], "f": [-129, 128, np.nan, -np.nan, -np.inf]}[
        kind
    ]
    edges += [] if kind == "f" else [edge for edge in (np.iinfo(source).min, np.iinfo(source).max) if abs(edge) > 127]
    values = np.resize(np.arange(limits.min if kind != "u" else 0, 128).astype(source), count)
    out = np.full(count, 7, dtype)
    for edge, index in zip(edges, [count - 1, 0, count // 3, count // 2 + 1, 1025], strict=False):
        kept, values[index] = values[index], edge
        with pytest.raises(OverflowError, match=f"at index {index} "):
            tenport.from_dlpack(values).convert(out=out)
        assert (out == 7).all()
        values[index] = kept
    assert np.array_equal(tenport.from_dlpack(values).convert(out=out).to_numpy(), values)


@pytest.mark.parametrize("shape", [(1, 700), (900, 1), (1, 1)])
def test_a_broadcast_is_cast_everywhere(shape):
    values = np.broadcast_to(np.arange(1.0, 1 + shape[0] * shape[1]).reshape(shape), (900, 700))
    for dtype in "float16", "int32":
        assert np.array_equal(tenport.from_dlpack(values).convert(dtype).to_numpy(), values)


@pytest.mark.parametrize("pad_value", [0, 3])
def test_ragged_blocks_that_threads_share_are_padded(pad_value):
    x = np.random.default_rng(0).standard_normal((40, 30, 21, 27), np.float32)
    padded = np.pad(x, [(0, 0), (0, 2), (0, 3), (0, 0)], constant_values=pad_value)
    out = np.full(padded.nbytes, 0xA5, np.uint8)
    tenport.from_dlpack(x).convert(layout="aBCd8c8b", pad_value=pad_value, out=out)
    assert out.tobytes() == padded.reshape(40, 4, 8, 3, 8, 27).transpose(0, 1, 3, 5, 4, 2).tobytes()


@pytest.mark.parametrize("shape", [(17, 500, 500), (5, 1001, 1001), (4, 70, 17_001)])
def test_rows_that_end_inside_a_cache_line_are_streamed_whole(shape):
    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    for view in x, x.mT, x[..., 1:]:
        assert np.array_equal(tenport.from_dlpack(view).convert(out=np.zeros(view.shape, np.int32)).to_numpy(), view)
