"""Mesh tensors and checkpoints."""

import pickle
from pathlib import Path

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
    with pytest.raises(TypeError, match="one for each axis of the mesh"):
        tenport.distribute(array, 2, Shard(0))


@pytest.mark.parametrize("dtype", ["bfloat16", "bfloat8_b", "bfloat4_b"])
def test_gather_goes_straight_into_tiles(dtype):
    array = np.random.default_rng(0).normal(size=(3, 50, 60)).astype(np.float32)
    m = tenport.distribute(array, (2, 3), [Shard(1), Shard(2)])
    due = tenport.from_dlpack(array).convert(dtype, "tile", tile=(16, 32), pad_value=-0.0)
    results = [
        m.gather(dtype, "tile", tile=(16, 32), pad_value=-0.0),
        m.gather(dtype, "tile", tile=(16, 32), pad_value=-0.0, out=bytearray(due.nbytes)),
        m.gather(out=tenport.zeros(due.description), pad_value=-0.0),
    ]
    assert all(result.description == due.description and result.raw() == due.raw() for result in results)


def test_seams_through_block_floats_change_no_value():
    m = tenport.distribute(np.random.default_rng(0).normal(size=(4, 60)), 3, [Shard(1)]).convert("bfloat8_b")
    tiles = m.gather(layout="tile")
    assert tiles.dtype == "bfloat16"
    assert_same(tiles.convert("float32").to_numpy(), m.gather().to_numpy())
    with pytest.raises(ValueError, match="give a dtype"):
        m.gather(layout="tile", out=bytearray(tiles.nbytes))


def test_axes_cut_a_dimension_in_any_order(tmp_path):
    m = tenport.distribute(np.arange(7), (2, 1, 3), [Shard(0, order=5), Replicate(), Shard(-1)])
    tenport.save(tmp_path / "m", {"m": m})
    for same in m, pickle.loads(pickle.dumps(m)), tenport.load(tmp_path / "m")["m"]:
        assert (same.mesh, same.placements) == (m.mesh, (Shard(0, order=1), Replicate(), Shard(0)))
        assert [shard.to_numpy().tolist() for shard in same.shards] == [[0, 1], [3, 4], [6], [2], [5], []]
        assert same.gather().to_numpy().tolist() == list(range(7))
    with pytest.raises(NotImplementedError, match="without an order"):
        tenport.save_tensorbin(tmp_path / "m", tenport.distribute(np.ones(4, "f"), (2, 2), [Shard(0, 1), Shard(0)]))
    with pytest.raises(ValueError, match="order is -1"):
        tenport.distribute(np.ones(4), 2, [Shard(0, -1)])


def test_a_reader_that_knows_no_order_gets_each_value_on_its_device(tmp_path):
    m = tenport.distribute(np.arange(12), (2, 3, 2), [Shard(0, 1), Shard(0, 2), Shard(0)])
    tenport.save(tmp_path / "m", {"m": m})
    assert tenport.load(tmp_path / "m")["m"].placements == (Shard(0, 1), Shard(0, 1), Shard(0))
    (tmp_path / "old").write_bytes((tmp_path / "m").read_bytes().replace(b"axes", b"what"))
    old = tenport.load(tmp_path / "old")["m"]
    assert old.placements == (Shard(0),) * 3 and old.gather().to_numpy().tolist() == list(range(12))
    assert [shard.item() for shard in old.shards] == [m.shards[id].item() for id in old.mesh.device_ids]


def test_distribute_reshards():
    array = sample("float32", (6, 40))
    rows = tenport.distribute(array, 3, [Shard(0)])
    lazy = tenport.distribute(tenport.concat([array[:1], array[1:]]), 3, [Shard(0)])
    on_devices = tenport.Context.host(3).upload(rows)
    for source in rows, rows.convert(layout="tile"), rows.convert(layout="aB8b"), on_devices, lazy:
        columns = tenport.distribute(source, 4, [Shard(1)])
        for shard, due in zip(columns.shards, np.split(array, 4, axis=1), strict=True):
            assert_same(shard.to_numpy(), due)
    finer = tenport.distribute(rows, 6, [Shard(0)], devices=[4])
    assert [shard is not None and shard.data_ptr for shard in finer.shards] == [*[0] * 4, array[4].ctypes.data, 0]
    with pytest.raises(LookupError, match="5 of the shards are missing"):
        tenport.distribute(finer, 2, [Shard(1)])
    with pytest.raises(ValueError, match="PerDevice"):
        tenport.distribute(tenport.MeshTensor([array, array]), 2)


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


def rank_of(rank, array, placements=None, mesh=(2, 2)):
    return tenport.distribute(array, mesh, placements or [Shard(0), Replicate()], devices=[rank])


def test_the_files_of_ranks_are_joined(tmp_path):
    array = sample("float32", (5, 6))
    for rank in 0, 1, 3:
        tenport.save(tmp_path / f"rank{rank}.safetensors", {"w": rank_of(rank, array), "bias": array[0]})
    joined = tenport.load(tmp_path)
    assert [shard is None for shard in joined["w"].shards] == [False, False, True, False]
    assert_same(joined["w"].gather().to_numpy(), array)
    assert_same(joined["bias"].to_numpy(), array[0])
    for stale, cause in (
        ({"bias": array[1]}, "the two differ"),
        ({"w": array}, "only one of the two is a mesh tensor"),
        ({"w": rank_of(3, array + 1)}, "both have shard 3"),
        ({"w": rank_of(2, array.astype("f2"))}, "one dtype"),
        ({"w": rank_of(2, array, [Shard(0)], 4)}, "left from another run"),
    ):
        tenport.save(tmp_path / "stale.safetensors", stale)
        with pytest.raises(ValueError, match=f"rank0.safetensors and .*stale.safetensors: .*{cause}"):
            tenport.load(tmp_path)
        (tmp_path / "stale.safetensors").unlink()


def test_the_files_of_two_steps_are_not_joined(tmp_path):
    array = sample("float32", (5, 6))

    def save(rank, **metadata):
        tenport.save(tmp_path / f"{rank}.safetensors", {"w": rank_of(rank, array)}, {"rank": str(rank)} | metadata)

    for rank in 0, 2:
        save(rank, step="100", host_name=f"n{rank}")
    save(3)
    assert tenport.load(tmp_path).metadata["step"] == "100"
    save(0, step="200")
    for dequantize in None, False:
        with pytest.raises(ValueError, match=r'"step" is "200" in .*0.safetensors, but "100" in .*2.safetensors'):
            tenport.load(tmp_path, dequantize=dequantize)
    assert_same(tenport.load(tmp_path, ignore_metadata=True)["w"].gather().to_numpy(), array)


def test_a_ranks_file_does_not_grow_with_the_job(tmp_path):
    def size(ranks):
        mesh = tenport.Mesh((ranks // 4, 4), (np.arange(ranks).reshape(4, -1).T + 5).ravel().tolist())
        own = rank_of(5, np.ones((ranks, 2)), [Shard(0), Shard(0)], mesh)
        tenport.save(path := tmp_path / f"{ranks}.safetensors", {"w": own})
        assert tenport.load(path)["w"].mesh.device_ids == mesh.device_ids
        return path.stat().st_size

    assert size(65536) <= size(128) + 64


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_files_of_many_ranks_are_joined(shuffled, tmp_path):
    array, placements = sample("float32", (140, 2)), (Shard(0, order=1), Shard(0))
    mesh = tenport.Mesh((2, 35), (np.random.default_rng(0).permutation(70) if shuffled else np.arange(70)).tolist())
    for rank in range(70):
        tenport.save(tmp_path / f"{rank}.safetensors", {"w": rank_of(rank, array, placements, mesh)})
    joined = tenport.load(tmp_path)["w"]
    assert (joined.mesh.device_ids, joined.placements) == (mesh.device_ids, placements)
    assert_same(joined.gather().to_numpy(), array)
    with pytest.raises(FileExistsError):
        tenport.save(tmp_path / "0.safetensors", {"w": rank_of(1, array, placements, mesh)})


def test_a_version_3_file_opens():
    """Never write it again: every later release must read it."""
    own = tenport.load(Path(__file__).parents[1] / "data/checkpoints/version3.safetensors")["w"]
    assert own.mesh.device_ids == tuple(range(3, 203, 2)) and own.placements == (Shard(0), Replicate())
    assert {at: shard.to_numpy().tolist() for at, shard in enumerate(own.shards) if shard is not None} == {7: [6, 7]}


def test_ranks_that_name_different_rows_of_devices_are_replicas(tmp_path):
    array = sample("float32", (5, 6))
    parts = [rank_of(rank, array, [Shard(0)], tenport.Mesh(2, [rank % 2, rank % 2 + 2])) for rank in range(4)]
    for rank, part in enumerate(parts):
        tenport.save(tmp_path / f"rank{rank}.safetensors", {"w": part})
    joined = tenport.load(tmp_path)["w"]
    assert joined.mesh.device_ids == (0, 2)
    assert_same(joined.gather().to_numpy(), array)
    with pytest.raises(FileExistsError):
        tenport.save(tmp_path / "rank0.safetensors", {"w": parts[3]})


def test_a_save_that_would_lose_another_ranks_shards_is_refused(tmp_path):
    path, array = tmp_path / "model", sample("float32", (5, 6))
    for replica in 0, 1, 1:
        tenport.save(path, {"w": rank_of(replica, array)})
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match='shard 1 of "w"'):
        tenport.save(path, {"w": rank_of(2, array)})
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]
    tenport.save(path, {"w": rank_of(2, array, [Shard(1)], 3)})
    tenport.save(path, {"w": tenport.distribute(array, 3, [Shard(1)])})
    assert_same(tenport.load(path)["w"].gather().to_numpy(), array)


def test_an_error_in_save_names_the_key(tmp_path):
    with pytest.raises(TypeError, match="tensor 'bias'"):
        tenport.save(tmp_path / "model", {"weight": np.ones(2), "bias": None})
    with pytest.raises(TypeError, match="'step' is 3"):
        tenport.save(tmp_path / "model", {}, {"step": 3})
    assert not list(tmp_path.iterdir())


def test_the_safetensors_package_reads_our_files_and_we_read_its(tmp_path):
    with safetensors.safe_open(Path(__file__).parents[1] / "data/checkpoints/version1.safetensors", "numpy") as file:
        plain, tiles = file.get_tensor("float32"), file.get_tensor("bfloat8_b")
    assert (plain.shape, plain.tobytes(), tiles.dtype, tiles.shape) == ((2, 3), bytes(range(24)), np.uint8, (1088,))
    safetensors.numpy.save_file({"x": plain}, tmp_path / "theirs", {"note": "x\0y"})
    theirs = tenport.load(tmp_path / "theirs")
    assert_same(theirs["x"].to_numpy(), plain)
    assert theirs.metadata == {"note": "x\N{SYMBOL FOR NULL}y"}


def test_resharding_on_the_largest_meshes():
    array = np.arange(6 * 65_536, dtype=np.int32)
    moved = tenport.distribute(tenport.distribute(array, 65_536, [Shard(0)]), 49_152, [Shard(0)])
    assert (moved.gather().to_numpy() == array).all()


def test_shards_whose_extents_overflow_are_refused():
    with pytest.raises(ValueError, match="adds up to more than"):
        tenport.MeshTensor([tenport.zeros([1], "uint8").broadcast_to([2**62])] * 3, 3, [Shard(0)])
