import gc
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import peer
import pytest
import torch

import tenport

ttnn = peer.ttnn

PEER = Path(__file__).with_name("ttnn_peer")
PLAIN = ["float32", "bfloat16", "int32", "uint32", "uint16", "uint8", "int8"]
FORMATS = [(name, tile) for name in PLAIN for tile in (None, (32, 32))]
FORMATS += [(name, tile) for name in ("bfloat8_b", "bfloat4_b") for tile in ((32, 32), (16, 32))]


def stored_address(tensor):
    return np.from_dlpack(tensor.host_buffer().get_shard(ttnn.MeshCoordinate(0, 0))).ctypes.data


@pytest.mark.parametrize(("name", "tile"), FORMATS)
@pytest.mark.parametrize("shape", [(2, 35, 45), (70,)])
def test_round_trip(name, tile, shape):
    values = torch.rand(shape, generator=torch.Generator().manual_seed(0)) * 100
    storage = {"layout": ttnn.TILE_LAYOUT, "tile": ttnn.Tile(list(tile))} if tile else {}
    theirs = ttnn.from_torch(values.int() if "int" in name else values, getattr(ttnn, name), **storage)
    t = tenport.from_ttnn(theirs)
    assert (t.dtype, t.shape, t.tile, t.data_ptr) == (name, shape, tile, stored_address(theirs))
    assert torch.equal(t.convert("float32").to_torch(), ttnn.to_torch(theirs).float())
    back = tenport.to_ttnn(t)
    assert (back.dtype, back.layout, back.shape) == (theirs.dtype, theirs.layout, theirs.shape)
    assert peer.raw_bytes(back).tobytes() == peer.raw_bytes(theirs).tobytes()


def test_the_bytes_outlive_the_ttnn_tensor():
    t = tenport.from_dlpack(ttnn.from_torch(torch.ones(4096, 4096), layout=ttnn.TILE_LAYOUT))
    gc.collect()
    assert t.to_numpy().min() == 1


def test_padded_row_major_and_strided_tensors():
    x = torch.rand(1, 1, 5, 7)
    assert torch.equal(tenport.from_ttnn(ttnn.from_torch(x).pad_to_tile(0.0)).to_torch()[..., :5, :7], x)
    assert torch.equal(ttnn.to_torch(tenport.to_ttnn(x.mT)), x.mT)
    with pytest.raises(BufferError, match="no dtype float64"):
        tenport.to_ttnn(x.double())


def test_several_shards_become_a_mesh_tensor():
    parts = [torch.full((32, 32), float(number)) for number in range(2)]
    shards = [ttnn.from_torch(part, ttnn.bfloat8_b, layout=ttnn.TILE_LAYOUT) for part in parts]
    m = tenport.from_ttnn(ttnn.from_host_shards(shards, ttnn.MeshShape(1, 2)))
    assert m.mesh.shape == (1, 2) and all(map(torch.equal, (shard.to_torch() for shard in m.shards), parts))


def test_a_prepared_weight_is_what_ttnn_makes():
    weight = ttnn.from_torch(torch.rand(40, 3, 3, 3))
    theirs = peer.step("matrix", peer.step("grouped", weight, 4), 1, 1, dtype=ttnn.bfloat8_b)
    ours = tenport.prepare_conv_weights(weight, groups=4, dtype="bfloat8_b").to_ttnn()
    assert ours.shape == theirs.shape and peer.raw_bytes(ours).tobytes() == peer.raw_bytes(theirs).tobytes()


def test_a_program_exits_silently():
    """nanobind reports any of its objects that a cache of ours keeps past the interpreter's end."""
    script = """
import mock_chip, numpy, tenport.ttnn, ttnn
x = tenport.ttnn.from_torch(numpy.ones((300, 300), "f4"), ttnn.bfloat8_b)
tenport.from_ttnn(x).convert(ttnn.bfloat16, ttnn.TILE_LAYOUT).to_ttnn(device=mock_chip.device())
tenport.compare(x, x)
import conv_calls, conv_cases
weight, layer = tenport.to_ttnn(numpy.ones((8, 8, 3, 3), "f4")), conv_cases.conv(8, 8, 14, 3)
for _ in "general", "usual":
    conv_calls.prepare_weights(tenport.ttnn, weight, layer, {})
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=PEER, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("file", ["tensor_checks.py", "conv_checks.py", "install_checks.py", "trace_checks.py"])
def test_on_a_mock_mesh(file):
    """A process has one cluster, so the mesh gets its own."""
    checks = PEER / file
    subprocess.run([sys.executable, "-m", "pytest", "-q", "--show-capture=no", checks], check=True, timeout=600)


def python(*arguments, status=0, **environment):
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=PEER,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == status, result.stderr
    return result


def test_unedited_models_upload_the_same_bytes(tmp_path):
    program = "run_on_mock.py", PEER.parents[2] / "examples/python/ttnn_models.py"
    assert "tenport" not in program[1].read_text().lower()
    python(*program, PEER_UPLOADS=str(tmp_path / "plain"))
    report = python("-m", "tenport.ttnn", "--report", *program, PEER_UPLOADS=str(tmp_path / "ours")).stderr
    plain, ours = (sorted((tmp_path / name).read_text().splitlines()) for name in ("plain", "ours"))
    assert len(plain) > 200 and ours == plain
    assert int(re.search(r"^conv2d +(\d+) .* Tenport$", report, re.MULTILINE)[1]) > 70


def test_the_runner_is_like_python(tmp_path):
    (tmp_path / "beside.py").write_text("")
    (script := tmp_path / "a_program.py").write_text(
        "import atexit, pickle, sys, beside\n"
        "class Own: ...\n"
        "atexit.register(lambda: pickle.dumps(Own()) and print(__name__, sys.argv[1:], 'ttnn' in sys.modules))\n"
        "sys.exit(3 if __file__.startswith('/') else 4)"
    )
    path = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    for program, environment in ([os.path.relpath(script, PEER)], {}), (["-m", "a_program"], path):
        printed = python("-m", "tenport.ttnn", *program, "--report", "-m", "x", status=3, **environment).stdout
        assert printed == "__main__ ['--report', '-m', 'x'] False\n"
    assert "no file 'absent.py'" in python("-m", "tenport.ttnn", "absent.py", status=2).stderr


WITHOUT_A_CHIP = """
import torch, ttnn, tenport.ttnn

x = torch.arange(12.0).reshape(3, 4)
for dtype in ttnn.bfloat16, ttnn.bfloat8_b:
    print(tenport.ttnn.to_torch(tenport.ttnn.from_torch(x, dtype, layout=ttnn.TILE_LAYOUT)).float().equal(x))
"""


def test_small_tiles_are_made_without_a_chip(monkeypatch):
    monkeypatch.delenv("TT_METAL_MOCK_CLUSTER_DESC_PATH", raising=False)
    assert python("-c", WITHOUT_A_CHIP).stdout.count("True\n") == 2


CHECK = """
import sys, mock_chip, ttnn
from tenport.ttnn import _planner_check, _releases

assert _planner_check.check() == 2
with mock_chip.uploads() as uploads:
    # The mock stores nothing, so a read gives the last upload of that form.
    ttnn.from_device = lambda x: next(each for each in reversed(uploads) if each.spec == x.spec)
    _releases.SWEPT = ()
    assert _releases.doubt("WORMHOLE_B0")
    assert _planner_check.check() == 0 and not _releases.doubt("WORMHOLE_B0")
    ttnn.MeshDevice.compute_with_storage_grid_size = lambda device: ttnn.CoreCoord(3, 3)
    assert _planner_check.check() == 1 and "failed" in _releases.doubt("WORMHOLE_B0")
"""


def test_the_check_passes_only_what_it_read_back_and_found_equal(tmp_path):
    printed = python("-c", CHECK, XDG_CACHE_HOME=str(tmp_path)).stdout
    assert "Nothing was checked" in printed and "\n35 equal, 1 not planned\n" in printed


OTHER_PRIVATE_PARTS = """
import tempfile, types, mock_chip, torch, ttnn, tenport.ttnn
from tenport._interop.ttnn import private
from tenport.ttnn import _hand_over, _self_check

def results():
    x = torch.arange(512 * 320.0).reshape(512, 320)
    tiles = tenport.from_dlpack(x[:40, :40]).convert("bfloat16", "tile")
    with mock_chip.uploads() as uploads:
        tiles.to_ttnn(device=mock_chip.device())
        ttnn.from_torch(x, ttnn.bfloat8_b, layout=ttnn.TILE_LAYOUT, device=mock_chip.device())
    with tempfile.TemporaryDirectory() as folder:
        for _ in "cold", "warm":
            cached = ttnn.as_tensor(x, ttnn.bfloat8_b, layout=ttnn.TILE_LAYOUT, cache_file_name=f"{folder}/x")
    return [_self_check.facts(each) for each in (*uploads, cached, tiles.to_ttnn(shape=(33, 50)))]

names = "allocate_tensor_on_host", "reshape", "to_device", "from_device"
files = "load_tensor", "dump_tensor"
tenport.ttnn.install()
expected = results()
assert all(map(private._file_call, files))
assert not any(private.operation(name) is getattr(ttnn, name) for name in names)
tenport.ttnn.uninstall()

# Tenport sees a ttnn without its private parts, while ttnn's public calls keep theirs.
class Public:
    def __getattr__(self, name):
        return getattr(ttnn, name.replace("_ttnn", "absent"))

    def __setattr__(self, name, value):
        setattr(ttnn, name, value)

private.module = Public
private.operation.cache_clear(), private._file_call.cache_clear()
_hand_over.OPERATIONS["from_torch"], original = types.SimpleNamespace(), ttnn.from_torch
tenport.ttnn.install()
assert ttnn.from_torch is not original and results() == expected and len(expected) == 4
assert not any(map(private._file_call, files))
assert all(private.operation(name) is getattr(ttnn, name) for name in names)
tenport.ttnn.uninstall()
assert ttnn.from_torch is original
"""


def test_other_private_parts_give_way_to_the_public_calls():
    python("-c", OTHER_PRIVATE_PARTS)
