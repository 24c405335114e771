"""Descriptions, conversions, views and raw bytes."""

import hashlib
import io
import json
import pickle

import ml_dtypes
import numpy as np
import pytest

import tenport
from support import ROOT, assert_same, sample

VECTORS = ROOT / "tests/data/vectors"


@pytest.mark.parametrize("case", json.loads((VECTORS / "cases.json").read_text()), ids=lambda case: case["bytes"])
def test_ttnn_vectors(case):
    stored, options = tenport.load(VECTORS / "ttnn.safetensors"), dict(case)
    op, source, shape, expected, decoded = (options.pop(key, None) for key in "op input shape bytes decoded".split())
    source = stored[source]
    make, describe = {
        "tilize": (tenport.Tensor.convert, tenport.Description.convert),
        "conv_weights": (tenport.prepare_conv_weights, tenport.describe_conv_weights),
        "bias": (tenport.prepare_conv_bias, tenport.describe_conv_bias),
    }[op]
    options |= {"layout": "tile"} if op == "tilize" else {}
    result, described = make(source, **options), describe(source.description, **options)
    assert result.shape == tuple(shape) and result.description == described
    assert result.raw() == stored[expected].raw()
    for out in tenport.zeros(described), np.full(described.nbytes, 0xAB, np.uint8), bytearray(described.nbytes + 3):
        written = make(source, out=out, **options)
        assert written.description == described and written.raw() == result.raw()
        assert bytes(out.raw() if isinstance(out, tenport.Tensor) else out)[: described.nbytes] == result.raw()
    if decoded:
        assert np.array_equal(result.to_numpy(), stored[decoded].to_numpy().reshape(shape), equal_nan=True)


def test_attributes():
    array = sample("int16", (2, 3, 4)).transpose(2, 0, 1)
    t = tenport.from_dlpack(array)
    assert (t.shape, t.strides, t.ndim, t.size, t.nbytes, len(t)) == ((4, 2, 3), (1, 12, 4), 3, 24, 48, 4)
    assert (t.dtype, t.dtype.bits, t.layout, str(t.device), t.readonly) == ("int16", 16, "strided", "cpu:0", False)
    assert (t.dim_order, t.minor_to_major, t[::2].dim_order) == ((1, 2, 0), (0, 2, 1), None)
    tiled = t.convert(ml_dtypes.bfloat16, "tile", tile=[16, 32], pad_value=7)
    assert (tiled.strides, tiled.tile, tiled.padded_shape) == (None, (16, 32), (4, 16, 32))
    assert np.frombuffer(tiled.raw(), ml_dtypes.bfloat16)[-1] == 7


@pytest.mark.parametrize(
    "index",
    [np.s_[1], np.s_[-1, ::-2], np.s_[..., 1:3], np.s_[:, None, 2], np.s_[5:], np.s_[0, 1, 2], np.s_[::-1, 0:0]],
)
def test_indexing_is_numpys(index):
    array = np.arange(24).reshape(2, 3, 4)
    assert_same(tenport.from_dlpack(array)[index].to_numpy(), np.asarray(array[index]))


def test_a_matrix_of_a_tiled_batch_is_a_view():
    array = sample("float32", (2, 3, 40, 5))
    tiled = tenport.from_dlpack(array).convert("bfloat8_b")
    assert_same(tiled[1, 2].to_numpy(), array[1, 2])
    assert tiled[1, 2].data_ptr == tiled.data_ptr + tiled.nbytes // 6 * 5
    with pytest.raises(BufferError):
        tiled[0, 0, 1]


def test_shapes_may_be_arrays_or_one_integer():
    assert tenport.zeros(6).reshape(np.array([2, 3])).shape == tenport.zeros(np.array([2, 3])).shape == (2, 3)
    assert tenport.Description([2, 3], "int8", strides=np.array([1, 2])).strides == (1, 2)


def test_views():
    array = sample("float32")
    t = tenport.from_dlpack(array)
    for view, expected in [
        (t.permute(-1, 0), array.T),
        (t.reshape((2, -1)), array.reshape(2, -1)),
        (t.broadcast_to((2, 3, 4)), np.broadcast_to(array, (2, 3, 4))),
    ]:
        assert_same(view.to_numpy(), expected)
        assert view.data_ptr == t.data_ptr
    with pytest.raises(BufferError):
        t.permute(1, 0).reshape(12)
    with pytest.raises(IndexError, match="index 3"):
        t[3]


def test_convert_into_any_writable_producer():
    array, out = sample("int32"), np.zeros((4, 3), ml_dtypes.bfloat16).T
    t = tenport.from_dlpack(array)
    assert t.convert(out=out).data_ptr == out.ctypes.data
    assert_same(out, array.astype(ml_dtypes.bfloat16))
    for bad, message in (bytes(48), "read-only"), (bytearray(47), "47"), (np.zeros(12, np.int32), "shape"):
        with pytest.raises(ValueError, match=message):
            t.convert(out=bad)
    with pytest.raises(ValueError, match="it must be Description"):
        tenport.prepare_conv_bias(array[0], out=np.zeros((1, 1, 32, 32), np.int32))


def test_raw_bytes_round_trip_without_a_copy():
    source = tenport.from_dlpack(sample("float32", (40, 50)))
    for t in source, source[::-1, ::-2], source.convert("bfloat4_b", tile=(16, 16)), source[:0]:
        again = tenport.from_raw(t.raw(), shape=t.shape, dtype=t.dtype, **t.description.storage)
        assert again.data_ptr == t.data_ptr or not t.size
        assert_same(again.to_numpy(), t.to_numpy())
        assert_same(pickle.loads(pickle.dumps(t)).to_numpy(), t.to_numpy())
    assert tenport.from_raw(b"\x21\xf3", shape=[4], dtype="int4").to_numpy().tolist() == [1, 2, 3, -1]
    with pytest.raises(ValueError, match="holds 3 bytes, but 4"):
        tenport.from_raw(bytes(3), shape=[1], dtype="float32")


def test_from_raw_pins_its_buffer():
    buffer = bytearray(4)
    t = tenport.from_raw(buffer, shape=[1], dtype="int32")
    with pytest.raises(BufferError):
        buffer.clear()
    del t
    buffer.clear()


def test_the_buffer_protocol_refuses_what_it_cannot_give():
    array = sample("uint8")
    t = tenport.from_dlpack(array)
    assert hashlib.sha256(t).digest() == hashlib.sha256(array).digest()
    for tensor in t.permute(1, 0), t.convert(layout="tile"), t.convert("bfloat16"):
        with pytest.raises(BufferError):
            hashlib.sha256(tensor)
    with pytest.raises(TypeError):
        io.BytesIO(b"x").readinto(t.broadcast_to(t.shape))
    with pytest.raises(ValueError, match="needs a copy"):
        np.asarray(t.convert(layout="tile"), copy=False)


def test_repr():
    t = tenport.from_dlpack(np.arange(12, dtype=np.float32).reshape(3, 4))
    shown = "layout=tile, device=cpu:0, values=[0, 1, 2, 3, 4, 5, ...])"
    assert repr(t.convert("bfloat8_b")) == "tenport.Tensor(shape=(3, 4), dtype=bfloat8_b, " + shown
    assert repr(t[1, 1].broadcast_to([10**6, 10**6])).endswith("[5, 5, 5, 5, 5, 5, ...])")
    for value in True, 2**63 - 1, 1 + 2j:
        assert f"values=[{str(value).strip('()')}]" in repr(tenport.from_dlpack(np.array(value)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: t.convert("int8"), OverflowError, "300"),
        (lambda t: t.convert("float7"), ValueError, "unknown dtype"),
        (lambda t: t.convert(layout="tiles"), ValueError, "row_major, strided, tile"),
        (lambda t: t.convert(layout="tile", tile=(2**32 + 32, 32)), ValueError, "out of range"),
        (lambda t: t.convert(layout="tile", tile=np.array([2**32 + 32, 32])), ValueError, "out of range"),
        (lambda t: t[[0, 1]], TypeError, "only integers"),
        (lambda t: t.convert(saturated=True), TypeError, "saturated"),
        (lambda t: t.convert("complex64").convert("float32"), NotImplementedError, "complex"),
        (lambda t: tenport.prepare_conv_weights(t, groups=3), ValueError, "3"),
        (lambda t: tenport.prepare_conv_weights(t, groups=2**64 + 1), ValueError, "groups"),
        (lambda t: tenport.prepare_conv_weights(t, block_h=0), ValueError, "block_h is 0"),
        (lambda t: tenport.zeros([2**60], "uint8"), (MemoryError, ValueError), "bytes|overflow"),
        (lambda t: tenport.zeros([1] * 65), ValueError, "65"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(tenport.from_dlpack(np.full((4, 1, 1, 1), 300)))


def test_weights_are_described_without_data():
    weight = tenport.Description((10240, 1, 1, 4), "bfloat16")
    assert tenport.pick_target_groups(weight, 10240) == 320
    assert tenport.describe_conv_weights(weight, 10240).nbytes == 4 * 10240 * 10240 * 2
    assert tenport.describe_conv_weights(weight, 10240, target_groups=320).nbytes == 4 * 32 * 10240 * 2


def test_compare():
    a = np.random.default_rng(0).normal(size=(40, 50))
    b = a.astype(np.float16)
    result, error = tenport.compare(tenport.from_dlpack(b).convert(layout="tile"), a, atol=5e-4), abs(b - a)
    assert result.pcc == pytest.approx(np.corrcoef(a.ravel(), b.ravel())[0, 1], abs=1e-12)
    assert (result.max_abs_error, result.max_abs_index) == (error.max(), error.argmax())
    assert result.mismatch_count == (error > 5e-4).sum() > 0


def test_thread_count():
    default = tenport.get_num_threads()
    tenport.set_num_threads(7)
    assert tenport.get_num_threads() == 7
    tenport.set_num_threads(0)
    assert tenport.get_num_threads() == default
