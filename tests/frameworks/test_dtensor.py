"""DTensors: in a real job of two processes, and on larger meshes one pretended rank at a time."""

import contextlib
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.distributed.tensor import DeviceMesh, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard
from torch.testing._internal.distributed.fake_pg import FakeStore

import tenport


def test_two_processes_under_torchrun(tmp_path):
    # The ranks meet through files, so only gloo listens, on the loopback interface.
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={tmp_path / 'agents'}"]
    job = [Path(__file__).with_name("dtensor_job.py"), tmp_path]
    with subprocess.Popen([*torchrun, *meeting, *job], env=environment) as agent:
        try:
            assert agent.wait(240) == 0
        finally:
            agent.terminate()
    joined = tenport.load(tmp_path / "ranks")
    assert torch.equal(joined["weight"].gather().to_torch(), torch.load(tmp_path / "whole.pt"))


@contextlib.contextmanager
def as_rank(rank, ranks):
    dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=ranks.numel())
    try:
        yield DeviceMesh("cpu", ranks)
    finally:
        dist.destroy_process_group()


def every_order():
    """Of three axes of 2, 3 and 2 devices over dimension 0, and some beside another dimension."""
    for first, second in itertools.product([1, 2, 3, 6], [1, 2]):
        if (first, second) not in ((2, 1), (3, 2)):
            yield [Shard(0) if n == 1 else _StridedShard(0, split_factor=n) for n in (first, second, 1)]
    yield [_StridedShard(1, split_factor=2), Shard(0), Shard(1)]
    yield [Replicate(), _StridedShard(0, split_factor=2), Shard(0)]


@pytest.mark.parametrize("rank", [0, 4, 7, 11])
def test_axes_in_any_order_hold_what_torch_gives_them(rank):
    whole = torch.arange(24 * 8.0).reshape(24, 8)
    with as_rank(rank, torch.arange(12).reshape(2, 3, 2)) as mesh:
        for placements in every_order():
            due = distribute_tensor(whole, mesh, placements, src_data_rank=None)
            imported, spread = tenport.from_sharded(due), tenport.distribute(whole, mesh, placements)
            assert imported.placements == spread.placements and imported.mesh.shape == (2, 3, 2)
            assert [index for index, shard in enumerate(spread.shards) if shard is not None] == [rank]
            for back in imported.to_torch(), spread.convert(layout="tile").to_torch(mesh):
                assert (back.placements, back.device_mesh, back.shape) == (due.placements, mesh, due.shape)
                assert torch.equal(back.to_local(), due.to_local())


def test_an_uneven_strided_shard_is_right_or_refused():
    placements, refused = [_StridedShard(0, split_factor=2), Shard(0)], set()
    for rank in range(8):
        with as_rank(rank, torch.arange(8).reshape(4, 2)) as mesh:
            for extent in range(1, 20):
                due = distribute_tensor(torch.arange(extent), mesh, placements, src_data_rank=None)
                try:
                    spread = tenport.distribute(torch.arange(extent), mesh, placements)
                except ValueError as error:
                    assert "two meanings" in str(error)
                    refused.add(extent)
                else:
                    assert torch.equal(spread.to_torch().to_local(), due.to_local())
    assert refused == {9, 17}


def test_a_mesh_with_its_axes_in_another_order_is_recognised():
    whole = torch.arange(12.0)
    m = tenport.distribute(whole, tenport.Mesh((3, 2), [0, 3, 1, 4, 2, 5]), [tenport.Shard(0)] * 2)
    with as_rank(4, torch.arange(6).reshape(2, 3)) as mesh:
        x = m.to_torch(mesh)
        assert x.placements == (_StridedShard(0, split_factor=3), Shard(0)) and x.to_local().tolist() == [6, 7]


def test_the_mesh_that_was_given_is_the_default_while_its_process_group_lasts():
    with as_rank(2, torch.arange(4)):
        grid = DeviceMesh("cpu", [[0, 1], [2, 3]], mesh_dim_names=("dp", "tp"))
        m = tenport.distribute(torch.arange(4.0), grid["tp"], [Shard(0)]).convert("int32")
        assert m.to_torch().device_mesh == grid["tp"] and m.to_torch().to_local().tolist() == [0, 1]
    with as_rank(2, torch.arange(4)), pytest.raises(ValueError, match="give the device_mesh"):
        m.to_torch()


def test_what_no_dtensor_can_be_is_refused():
    whole = torch.arange(8.0)
    with pytest.raises(ValueError, match="needs a process group"):
        tenport.distribute(whole, 5, [Shard(0)]).to_torch()
    with as_rank(1, torch.arange(4)) as mesh:
        with pytest.raises(ValueError, match="leaves gaps"):
            tenport.distribute(whole, mesh, [_StridedShard(0, split_factor=2)])
        with pytest.raises(ValueError, match="give the device_mesh"):
            tenport.distribute(whole, (1, 4)).to_torch()
        with pytest.raises(ValueError, match="distribute it over that mesh"):
            tenport.distribute(whole, 2).to_torch(mesh)
        with pytest.raises(LookupError, match="shard of device 1"):
            tenport.distribute(whole, mesh, [Shard(0)], devices=[0]).to_torch()
