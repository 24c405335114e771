import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tenport
from tenport import PerDevice, Replicate, Shard

RECORDED = Path(__file__).parents[1] / "data/tensorbins"
VALUES = np.arange(4 * 64, dtype=np.float32).reshape(4, 64)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.tensorbin"


def test_ttnn_is_not_needed():
    script = "import sys, tenport; tenport.load_tensorbin(sys.argv[1]); assert 'ttnn' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, RECORDED / "bfloat8_b.tensorbin"], check=True)


def test_a_loaded_tensor_is_mapped_and_outlives_its_file(path):
    tenport.save_tensorbin(path, VALUES.T)
    first, second = tenport.load_tensorbin(path), tenport.load_tensorbin(str(path))
    assert first.data_ptr % 64 == 0 and str(path) in Path("/proc/self/maps").read_text()
    first.to_numpy()[:] = 0
    tenport.save_tensorbin(path, first)
    assert np.array_equal(second.to_numpy(), VALUES.T) and not tenport.load_tensorbin(path).to_numpy().any()
    del first, second
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_only_the_loaded_tensor_itself_keeps_its_memory_config(path):
    loaded = tenport.load_tensorbin(RECORDED / "width_sharded.tensorbin")
    for tensor, strides in (loaded, (48, 1)), (loaded[:2], (40, 1)):
        tenport.save_tensorbin(path, tensor)
        assert tenport.load_tensorbin(path).strides == strides


def test_a_label_keeps_all_the_bytes(path):
    prepared = tenport.prepare_conv_weights(np.ones((8, 3, 3, 3), np.float32), layout="row_padded", dtype="bfloat8_b")
    tenport.save_tensorbin(path, prepared, shape=(1, 1, 27, 8))
    loaded = tenport.load_tensorbin(path)
    assert (loaded.shape, loaded.padded_shape) == ((1, 1, 27, 8), (1, 1, 96, 32)) and loaded.raw() == prepared.raw()


@pytest.mark.parametrize(
    ("mesh", "placements"), [(4, [Shard(1)]), ((2, 4), [Replicate(), Shard(0)]), ((2, 1, 2), [Shard(1)] * 3)]
)
def test_mesh_tensors_come_back(path, mesh, placements):
    spread = tenport.distribute(VALUES, mesh, placements).convert(layout="tile")
    tenport.save_tensorbin(path, spread)
    loaded = tenport.load_tensorbin(path)
    assert (loaded.mesh, loaded.placements) == (spread.mesh, spread.placements)
    assert np.array_equal(loaded.gather().to_numpy(), VALUES)
    assert len({shard.data_ptr for shard in loaded.shards}) == 4


def test_absent_and_unrelated_shards(path):
    tenport.save_tensorbin(path, tenport.MeshTensor([None, VALUES], 2, [Shard(1)], (4, 128)))
    loaded = tenport.load_tensorbin(path)
    assert loaded.shape == (4, 128) and loaded.shard(0) is None
    tenport.save_tensorbin(path, tenport.MeshTensor([VALUES, -VALUES], 2, [PerDevice()]))
    assert np.array_equal(tenport.load_tensorbin(path).shard(1).to_numpy(), -VALUES)


def test_shards_are_laid_onto_the_device_mesh(path):
    spread = tenport.distribute(VALUES, tenport.Mesh((2, 2), [7, 5, 3, 1]), [Shard(0), Shard(1)])
    for device_mesh, positions in (None, (0, 1, 2, 3)), ((2, 4), (0, 1, 4, 5)), ((1, 8), (0, 1, 2, 3)):
        tenport.save_tensorbin(path, spread, device_mesh=device_mesh)
        assert tenport.load_tensorbin(path).mesh.device_ids == positions
    with pytest.raises(ValueError, match="do not fit"):
        tenport.save_tensorbin(path, spread, device_mesh=(1, 2))


def test_a_refused_save_leaves_the_old_file(path):
    tenport.save_tensorbin(path, VALUES)
    with pytest.raises(NotImplementedError, match="float64"):
        tenport.save_tensorbin(path, VALUES.astype(np.float64))
    with pytest.raises(TypeError, match="MemoryConfig"):
        tenport.save_tensorbin(path, VALUES, memory_config="l1")
    with pytest.raises(ValueError, match="label_rank is 65"):
        tenport.save_tensorbin(path, VALUES, shape=(1,) * 65)
    assert np.array_equal(tenport.load_tensorbin(path).to_numpy(), VALUES) and list(path.parent.iterdir()) == [path]


def test_bad_files_are_named(path):
    with pytest.raises(FileNotFoundError, match=r"x\.tensorbin"):
        tenport.load_tensorbin(path)
    path.write_bytes((RECORDED / "mesh_sharded.tensorbin").read_bytes()[:-1])
    with pytest.raises(ValueError, match="truncated"):
        tenport.load_tensorbin(path)
