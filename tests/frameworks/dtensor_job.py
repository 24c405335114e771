"""One of two processes that prepare, reshard and save a weight: `torchrun --nproc-per-node=2 dtensor_job.py FOLDER`."""

import os
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, init_device_mesh

import tenport

rank, folder = int(os.environ["RANK"]), Path(sys.argv[1])
dist.init_process_group("gloo", store=dist.FileStore(str(folder / "store"), 2), rank=rank, world_size=2)
rows = tenport.distribute(torch.arange(5.0), 2, [tenport.Shard(0)]).to_torch()
assert rows.full_tensor().tolist() == [0, 1, 2, 3, 4]
mesh = init_device_mesh("cpu", (2,), mesh_dim_names=("tp",))

# The boundary between the shards, of 8 and 7 filters, cuts through a group.
whole = torch.randn(15, 2, 3, 3, generator=torch.Generator().manual_seed(0))
weight = torch.nn.Parameter(distribute_tensor(whole, mesh, [Shard(0)]))
imported = tenport.from_sharded(weight)
assert (imported.shape, imported.placements) == (whole.shape, (tenport.Shard(0),))
assert imported.shards[rank].data_ptr == weight.to_local().data_ptr() and imported.shards[1 - rank] is None

prepared = tenport.prepare_conv_weights(weight, groups=3, layout="dense", global_groups=True)
expected = tenport.prepare_conv_weights(whole, groups=3, layout="dense").to_torch()
assert torch.equal(prepared.to_torch().full_tensor(), expected)
assert torch.equal((imported.convert("bfloat16").to_torch() + weight).full_tensor(), whole.bfloat16() + whole)
assert imported.to_torch().to_local().data_ptr() == weight.to_local().data_ptr()

tiled = tenport.prepare_conv_weights(weight, groups=3, dtype="bfloat8_b", global_groups=True).shards[rank]
assert tiled.raw() == tenport.prepare_conv_weights(expected.chunk(2)[rank], dtype="bfloat8_b").raw()

with pytest.raises(BufferError, match="from_sharded"):
    tenport.from_dlpack(weight)
with pytest.raises(ValueError, match="redistribute"):
    tenport.from_sharded(DTensor.from_local(whole, mesh, [Partial()]))
with pytest.raises(LookupError, match="1 of the shards are missing"):
    tenport.distribute(weight, mesh, [Shard(1)])

state = {"weight": weight, "copy": distribute_tensor(whole, mesh, [Replicate()]), "step": torch.tensor(3)}
(folder / "ranks").mkdir(exist_ok=True)
for _ in range(2):
    tenport.save(folder / "ranks" / f"rank{rank}.safetensors", state)
dist.barrier()
loaded = tenport.load(folder / "ranks")
assert loaded["step"].item() == 3 and torch.equal(loaded["copy"].to_torch().full_tensor(), whole)
resharded = tenport.distribute(loaded["weight"], mesh, [Shard(2)]).to_torch()
assert torch.equal(resharded.to_local(), weight.redistribute(mesh, [Shard(2)]).to_local())
assert torch.equal(resharded.full_tensor(), whole)

# Both save to one path at once, which is new or holds something else.
for attempt in range(40):
    path, outcomes = folder / f"shared{attempt}", [None, None]
    if attempt % 2 and rank == 0:
        tenport.save(path, {"weight": whole})
    dist.barrier()
    try:
        tenport.save(path, state)
        saved = True
    except FileExistsError:
        saved = False
    dist.all_gather_object(outcomes, saved)
    assert sorted(outcomes) == [False, True]
    assert [shard is not None for shard in tenport.load(path)["weight"].shards] == outcomes

if rank == 0:
    torch.save(whole, folder / "whole.pt")
dist.destroy_process_group()
# gloo's threads live on while a mesh refers to the group, and one that frees a tensor as Python shuts down aborts.
os._exit(0)
