"""One of two processes that prepare a sharded weight: `dtensor_job.py RANK STORE_FILE`."""

import sys

import pytest
import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Partial, Shard, distribute_tensor, init_device_mesh

import tenport

rank = int(sys.argv[1])
dist.init_process_group("gloo", store=dist.FileStore(sys.argv[2], 2), rank=rank, world_size=2)
mesh = init_device_mesh("cpu", (2,))

# The boundary between the shards, of 8 and 7 filters, cuts through a group.
whole = torch.randn(15, 2, 3, 3, generator=torch.Generator().manual_seed(0))
weight = torch.nn.Parameter(distribute_tensor(whole, mesh, [Shard(0)]))
imported = tenport.from_sharded(weight)
assert (imported.shape, imported.placements) == (whole.shape, (tenport.Shard(0),))
assert imported.shards[rank].data_ptr == weight.to_local().data_ptr() and imported.shards[1 - rank] is None

prepared = tenport.prepare_conv_weights(weight, groups=3, layout="dense", global_groups=True)
expected = tenport.prepare_conv_weights(whole, groups=3, layout="dense").to_torch()
local = prepared.shards[rank].to_torch()
joined = DTensor.from_local(local, mesh, [Shard(0)], shape=expected.shape, stride=expected.stride())
assert torch.equal(joined.full_tensor(), expected)

tiled = tenport.prepare_conv_weights(weight, groups=3, dtype="bfloat8_b", global_groups=True).shards[rank]
assert tiled.raw() == tenport.prepare_conv_weights(expected.chunk(2)[rank], dtype="bfloat8_b").raw()

with pytest.raises(BufferError, match="from_sharded"):
    tenport.from_dlpack(weight)
with pytest.raises(ValueError, match="redistribute"):
    tenport.from_sharded(DTensor.from_local(whole, mesh, [Partial()]))
dist.destroy_process_group()
