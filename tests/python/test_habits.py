"""What a Python user types without thinking."""

import copy
import errno
import os
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest

import tenport
from support import ROOT, assert_same, sample
from tenport import PerDevice, Replicate, Shard


@pytest.mark.parametrize("shape", [(), (3,), (3, 4), (2, 3, 4)])
def test_transposing(shape):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    assert_same(tenport.from_dlpack(array).T.to_numpy(), array.T)


@pytest.mark.parametrize("value", [True, np.uint64(2**64 - 1), -(2**63), 0.0, -2.75, ml_dtypes.bfloat16(1.5), 1 + 2j])
def test_one_element_is_a_number(value):
    array = np.array([[value]])
    host, number = tenport.from_dlpack(array), array.item()
    for t in host, host[0, 0], host.convert(layout="tile"), tenport.Context.host().upload(host):
        assert (t.item(), type(t.item()), bool(t), complex(t)) == (number, type(number), bool(number), complex(number))
        assert f"{t:.1f}" == f"{number:.1f}" and f"{t}" == repr(t)
        if not isinstance(number, complex):
            assert (int(t), float(t)) == (int(number), float(number))


@pytest.mark.parametrize("size", [0, 2])
def test_other_sizes_are_no_number(size):
    for call, error in (tenport.Tensor.item, ValueError), (bool, ValueError), (float, TypeError), (int, TypeError):
        with pytest.raises(error, match=f"has {size} elements"):
            call(tenport.zeros([size]))


def test_dtypes_equal_those_of_numpy():
    dtype = tenport.zeros([1]).dtype
    for same in np.float32, np.dtype("f4"), "float32":
        assert dtype == same and same == dtype and not dtype != same
    for other in np.float64, np.dtype("i4"), float, "int32", None, 3:
        assert dtype != other and not dtype == other
    assert {"float32": 1}[dtype] and tenport.DType("bfloat16") == ml_dtypes.bfloat16
    assert [tenport.DType(kind) for kind in (bool, int, float, complex)] == ["bool", "int64", "float64", "complex128"]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_meshes_are_copied_and_pickled(duplicate):
    array, mesh = sample("float32", (5, 6)), tenport.Mesh((2, 2), [3, 1, 0, 2])
    assert duplicate(mesh) == mesh
    spread = tenport.distribute(array, mesh, [Shard(0), Replicate()])
    for original in spread, spread.convert("bfloat8_b"), tenport.Context.host(4).upload(spread):
        again = duplicate(original)
        assert (again.mesh, again.placements, again.dtype) == (mesh, spread.placements, original.dtype)
        assert_same(np.asarray(again), array)
    first, replica = duplicate(spread).shards[:2]
    assert first.data_ptr == replica.data_ptr
    partial = duplicate(tenport.MeshTensor([None, array], 2, [Shard(0)], shape=(10, 6)))
    assert partial.shards[0] is None and partial.shape == (10, 6)
    assert duplicate(tenport.MeshTensor([array, array.T])).placements == (PerDevice(),)


def test_a_mesh_tensor_is_gathered_for_numpy():
    spread = tenport.distribute(sample("int32"), 2, [Shard(1)])
    assert_same(np.asarray(spread, np.float64), sample("float64"))
    with pytest.raises(ValueError, match="needs a copy"):
        np.asarray(spread, copy=False)


def test_pickles_of_release_1_0_open():
    tensors, others = pickle.loads((ROOT / "tests/data/pickles/release1.0.pickle").read_bytes())
    values = np.arange(6).reshape(2, 3)
    assert [t.to_numpy().tolist() for t in tensors] == [values.T.tolist(), values.tolist(), values.tolist()]
    assert [t.dtype for t in tensors] == ["float32", "bfloat8_b", "int4"]
    tiled, same = tenport.Description((2, 3), "bfloat8_b", tile=(1, 16)), tenport.compare(values, values)
    assert others == ["float32", tiled, tenport.Device(1), Shard(1), Replicate(), PerDevice(), same]


def test_integers_keep_numpys_own_types():
    for kind in np.int64, np.uint64:
        assert np.asarray(tenport.from_dlpack(np.arange(3, dtype=kind))).dtype.type is kind


def test_tiles_are_indexed_and_shown_like_any_tensor():
    array = sample("float32", (2, 3, 40, 5))
    host = tenport.from_dlpack(array).convert(layout="tile")
    for tiled in host, tenport.Context.host().upload(host):
        for index in np.s_[1], np.s_[1, 2], np.s_[:, None], np.s_[None, 0]:
            assert_same(tiled[index].to_numpy(), array[index])
    for empty in host[:0], tenport.zeros([0, 4, 4], layout="tile"), tenport.zeros([3, 0]):
        assert "values=[0" not in repr(empty)


def test_a_copy_of_tiles_keeps_their_padding():
    tiled = tenport.from_raw(
        np.arange(64 * 32, dtype="f4"), shape=(2, 2), dtype="float32", layout="tile", padded_shape=(64, 32)
    )
    copied = tenport.from_dlpack(tiled, copy=True)
    assert copied.description == tiled.description and copied.raw() == tiled.raw() and copied.data_ptr != tiled.data_ptr


def test_negative_zero_is_a_pad_value():
    one = tenport.from_dlpack(np.ones((1, 1), np.float32))
    spread = tenport.distribute(one, 1)
    for pad_value in 0.0, -0.0, 0.0:
        for tiled in (
            one.convert(layout="tile", pad_value=pad_value),
            *spread.convert(layout="tile", pad_value=pad_value).shards,
        ):
            assert bytes(tiled.raw())[-4:] == np.float32(pad_value).tobytes()


def test_a_tensor_is_a_key_by_identity():
    t = tenport.zeros([2])
    notes = weakref.WeakKeyDictionary({t: "note"})
    assert notes[t] == "note" and t[:] not in notes
    del t
    assert not notes


def test_os_errors_have_a_number_and_a_file(tmp_path):
    (file := tmp_path / "file").touch()
    for call, path, number in [
        (tenport.load, tmp_path / "absent", errno.ENOENT),
        (tenport.load, tmp_path / "a: (\n\x1b", errno.ENOENT),
        (tenport.load_tensorbin, tmp_path / "absent", errno.ENOENT),
        (tenport.Hooks().replay, tmp_path / "absent", errno.ENOENT),
        (tenport.Context.pjrt, tmp_path / "absent.so", errno.ENOENT),
        (lambda path: tenport.save(path, {}), tmp_path / "absent/file", errno.ENOENT),
        (lambda path: tenport.save(path, {}), file / "below", errno.ENOTDIR),
    ]:
        with pytest.raises(OSError) as raised:
            call(path)
        assert (type(raised.value), raised.value.errno) == (type(OSError(number, "")), number)
        assert raised.value.filename == str(path)
        assert str(raised.value).count(tmp_path.name) == 1 and "os error" not in str(raised.value)


@pytest.mark.parametrize("error", [KeyError("name"), FileNotFoundError(errno.ENOENT, "gone", "other")])
def test_a_callbacks_error_is_not_blamed_on_the_replayed_path(tmp_path, error):
    def fail(op):
        raise error

    with (hooks := tenport.Hooks()).dump(tmp_path):
        hooks.announce("after_op", "add", outputs=[np.ones(2)])
    said = str(error)
    with pytest.raises(type(error)) as raised, hooks.after_op(fail):
        hooks.replay(tmp_path)
    assert str(raised.value) == said


def test_a_timeout_must_be_a_number():
    with pytest.raises(ValueError, match="nan"):
        tenport.Event().wait(float("nan"))


def test_a_path_may_give_bytes(tmp_path):
    tenport.save(tmp_path / "model.safetensors", {"x": np.ones(2)})
    [entry] = os.scandir(bytes(tmp_path))
    assert list(tenport.load(entry)) == ["x"]


def test_false_stands_for_no_format_and_no_reference(tmp_path):
    (ctx := tenport.Context.host()).set_layout_policy(lambda x: len(x.shape) > 1 and {"dtype": "float16"})
    assert [ctx.upload(tenport.zeros(shape)).dtype for shape in (2, (2, 2))] == ["float32", "float16"]
    with (hooks := tenport.Hooks()).dump(tmp_path):
        hooks.announce("after_op", "negate", [np.ones(2)], [-np.ones(2)])
    assert tenport.diff(tmp_path, tmp_path, reference=False).passed


def test_an_eps_of_none_is_not_taken_for_zero():
    with pytest.raises(TypeError, match="eps is None"):
        tenport.fold_batch_norm(np.ones((2, 2)), mean=np.zeros(2), variance=np.zeros(2), eps=None)


def test_a_device_mesh_may_be_an_iterator(tmp_path):
    spread = tenport.MeshTensor([sample("float32")] * 2)
    tenport.save_tensorbin(tmp_path / "expected", spread, device_mesh=(2, 1))
    tenport.save_tensorbin(tmp_path / "actual", spread, device_mesh=reversed([1, 2]))
    assert (tmp_path / "actual").read_bytes() == (tmp_path / "expected").read_bytes()
