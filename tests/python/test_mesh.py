"""Mesh tensors and checkpoints."""

import numpy as np
import pytest
import safetensors.numpy

import tenport
from support import assert_same, sample
from tenport import PerDevice, Replicate, Shard


def test_distribute_and_gather():
    array = sample("float32", (5, 6))
    m = tenport.distribute(array, mesh=(2, 4), placements=[Shard(0), Replicate()])
    assert (m.shape, m.dtype, m.mesh, m.placements) == (
        (5, 6),
        "float32",
        tenport.Mesh((2, 4)),
        (Shard(0), Replicate()),
    )
    assert [shard.data_ptr for shard in m.shards] == [array.ctypes.data] * 4 + [array[3].ctypes.data] * 4
    assert_same(m.shard(1, 2).to_numpy(), array[3:])
    assert_same(m.convert("bfloat8_b").gather().to_numpy(), array)
    out = np.zeros((5, 6), np.int16)
    m.gather(out=out)
    assert_same(out, array.astype(np.int16))
    assert tenport.distribute(array, 2, [Shard(-1)]).placements == (Shard(1),)
    with pytest.raises(ValueError, match="1 placements for a mesh of 2 axes"):
        tenport.distribute(array, (2, 2), [Shard(0)])


def test_absent_and_unrelated_shards():
    array = sample("float32")
    partial = tenport.MeshTensor([None, array], tenport.Mesh(2, [5, 9]), [Shard(0)], shape=(6, 4))
    assert partial.shards[0] is None and partial.mesh.device_ids == (5, 9)
    with pytest.raises(LookupError):
        partial.gather()
    unrelated = tenport.MeshTensor([array, array.T])
    assert (unrelated.shape, unrelated.placements) == (None, (PerDevice(),))


def test_each_shard_of_a_weight_is_prepared():
    weight = sample("float32", (16, 2, 3, 3))
    prepared = tenport.prepare_conv_weights(tenport.distribute(weight, 2, [Shard(0)]), groups=4, dtype="bfloat8_b")
    for shard, half in zip(prepared.shards, np.split(weight, 2), strict=True):
        assert shard.raw() == tenport.prepare_conv_weights(half, groups=4, dtype="bfloat8_b").raw()
    assert tenport.prepare_conv_bias(tenport.distribute(weight[:, 0, 0, 0], 2)).shape == (1, 1, 32, 32)


def test_save_and_load(tmp_path):
    path, array = tmp_path / "model.safetensors", sample("float32", (40, 6))
    tiled, mesh = tenport.from_dlpack(array).convert("bfloat8_b"), tenport.distribute(array, 2, [Shard(1)])
    tenport.save(path, {"plain": array.T, "tiled": tiled, "mesh": mesh}, {"step": "3"})
    loaded = tenport.load(path)
    assert (sorted(loaded), loaded.metadata) == (["mesh", "plain", "tiled"], {"step": "3"})
    assert loaded["tiled"].description == tiled.description and loaded["tiled"].raw() == tiled.raw()
    assert_same(loaded["mesh"].gather().to_numpy(), array)
    assert_same(safetensors.numpy.load_file(path)["plain"], array.T)
    with pytest.raises(KeyError):
        loaded["other"]
    with pytest.raises(FileNotFoundError):
        tenport.load(tmp_path / "absent")
    (tmp_path / "short").write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="short"):
        tenport.load(tmp_path / "short")
