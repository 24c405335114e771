"""tenport.trace.ttnn() on a mock mesh. test_ttnn.py runs this file alone.

A mock chip runs no kernel and reads back zeros. So values are checked on the host, and on the chips only the forms.
"""

import subprocess
import sys

import mock_chip
import pytest
import torch
from mock_mesh import device, ttnn
from traced import recording, unproduced

import tenport

X = torch.arange(64 * 256.0).reshape(64, 256)


def on_mesh(mapper):
    return ttnn.from_torch(X, ttnn.bfloat8_b, layout=ttnn.TILE_LAYOUT, mesh_mapper=mapper, device=device)


def test_host_ops_have_their_values_and_take_replacements():
    with recording() as ops, tenport.trace.ttnn():
        with tenport.after_op(lambda op: op.name == "ttnn.to_layout" and op.outputs[0].replace(-X)):
            y = ttnn.to_torch(ttnn.to_layout(ttnn.from_torch(X), ttnn.TILE_LAYOUT))
    assert [op.name for op in ops] == ["ttnn.from_torch", "ttnn.to_layout", "ttnn.to_torch"]
    tiled = ops[1].outputs[0]
    assert tiled.description.layout == "tile" and torch.equal(tiled.values.to_torch(), X) and torch.equal(y, -X)
    assert unproduced(ops) == {ops[0].inputs[0].id} and ops[1].location.startswith(f"{__file__}:")
    assert ttnn.CONFIG.enable_fast_runtime_mode


def test_device_ops():
    x, w = on_mesh(ttnn.ShardTensorToMesh(device, 1)), on_mesh(ttnn.ReplicateTensorToMesh(device))
    seen = []
    with tenport.after_op(lambda op: seen.append((op, op.inputs[0].original))), tenport.trace.ttnn():
        with mock_chip.dry_run():
            y = ttnn.add_(x * 2.5, x)
            ttnn.matmul(w, w, transpose_b=True)
            with pytest.raises(RuntimeError):
                ttnn.matmul(w, w)
            ttnn.deallocate(y)
    (multiply, original), (add, _), (matmul, _), (failed, _), (freed, _) = seen
    assert (multiply.name, multiply.attributes, original is x) == ("ttnn.multiply", {"arg1": 2.5}, True)
    assert (add.inputs[0].shape, add.inputs[0].placements) == ((64, 256), (tenport.Shard(1),))
    assert (add.inputs[0].direction, add.inputs[0].id) == ("in_place", multiply.outputs[0].id)
    assert add.inputs[0].id != add.outputs[0].id == freed.inputs[0].id
    assert (matmul.outputs[0].shape, matmul.attributes, matmul.failure) == ((64, 64), {"transpose_b": 1}, None)
    assert failed.failure and len(unproduced(op for op, _ in seen)) == 2


@pytest.mark.parametrize("dims", [(None, None), (0, 1), (None, 1)])
def test_a_mesh_operand_is_downloaded_and_replaced_shard_by_shard(monkeypatch, dims):
    mapper = ttnn.ShardTensor2dMesh(device, (2, 4), dims)
    host = ttnn.from_torch(X, layout=ttnn.TILE_LAYOUT, mesh_mapper=mapper)
    uploads, upload = [], ttnn.copy_host_to_device_tensor
    monkeypatch.setattr(ttnn, "copy_host_to_device_tensor", lambda new, x: uploads.append(new) or upload(new, x))
    with recording() as ops, tenport.after_op(lambda op: op.outputs[0].replace(X)), tenport.trace.ttnn():
        ttnn.to_device(host, device)
    [op], [uploaded] = ops, uploads
    assert torch.equal(op.inputs[0].values.to_torch(), X) and op.outputs[0].values.shape == X.shape
    for ours, theirs in zip(*map(ttnn.get_device_tensors, (uploaded, host)), strict=True):
        assert torch.equal(ttnn.to_torch(ours), ttnn.to_torch(theirs))


def test_what_has_no_values_and_a_failure_that_ends_the_block():
    with pytest.raises(TypeError) as raised, recording() as ops, tenport.trace.ttnn():
        x = ttnn.empty((32, 32), device=device)
        ttnn.deallocate(x)
        ttnn.add("nothing", x)
    assert ops[0].outputs[0].values is None and ops[1].inputs[0].values is None
    assert str(raised.value) in ops[2].failure


def test_an_unedited_script_gives_its_ttnn_ops_only(tmp_path):
    (script := tmp_path / "port.py").write_text("import torch, ttnn\nttnn.to_torch(ttnn.from_torch(torch.ones(2) + 1))")
    subprocess.run([sys.executable, "-m", "tenport.trace", "--dump", tmp_path / "ops", script], check=True)
    with recording() as ops:
        tenport.global_hooks.replay(tmp_path / "ops")
    assert [op.name for op in ops] == ["ttnn.from_torch", "ttnn.to_torch"]
    assert ops[-1].outputs[0].values.to_numpy().tolist() == [2, 2]
