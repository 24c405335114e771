"""Has ttnn write the files of tests/data/tensorbins."""

import math
from pathlib import Path

import torch
from mock_mesh import device, ttnn

FOLDER = Path(__file__).parents[2] / "data/tensorbins"


def counting(dtype, shape=(3, 40), tile=None, transposed=False, **options):
    values = torch.arange(math.prod(shape)).reshape(shape) % (7 if dtype == "bfloat4_b" else 97)
    tiles = {"layout": ttnn.TILE_LAYOUT, "tile": ttnn.Tile(tile, transposed)} if tile else {}
    return ttnn.from_torch(values.float(), getattr(ttnn, dtype), **tiles, **options)


cores = ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(2, 0))])
columns = ttnn.ShardSpec(cores, (3, 16), ttnn.ShardOrientation.COL_MAJOR)
width_sharded = ttnn.MemoryConfig(ttnn.TensorMemoryLayout.WIDTH_SHARDED, ttnn.BufferType.L1, columns)
nd_sharded = ttnn.MemoryConfig(ttnn.BufferType.DRAM, ttnn.NdShardSpec(ttnn.Shape([32, 32]), cores))
mappers = {
    "mesh_sharded": ttnn.ShardTensorToMesh(device, -1),
    "mesh_replicated": ttnn.ReplicateTensorToMesh(device),
    "mesh_part": ttnn.ShardTensor2dMesh(device, (2, 2), (0, None)),
}
tensors = {
    **{dtype: counting(dtype) for dtype in ("float32", "uint32", "uint16", "uint8", "int8")},
    "bfloat16": counting("bfloat16", tile=(32, 32)),
    "bfloat8_b": counting("bfloat8_b", tile=(16, 32)),
    "bfloat4_b": counting("bfloat4_b", tile=(32, 32)),
    "int32": counting("int32", tile=(1, 32)),
    "scalar": counting("bfloat16", ()),
    "padded_rows": counting("uint8", (1, 2, 3, 5)).pad([1, 3, 4, 8], [0, 0, 0, 0], 9),
    "padded_batch": counting("uint8", (2, 1, 3, 5)).pad([2, 2, 32, 32], [0, 0, 0, 0], 9).to(ttnn.TILE_LAYOUT),
    "transposed": counting("bfloat8_b", (33, 40), (32, 32), transposed=True),
    "width_sharded": counting("uint8", memory_config=width_sharded),
    "nd_sharded": counting("uint8", tile=(32, 32), memory_config=nd_sharded),
    **{name: counting("bfloat16", (4, 40), mesh_mapper=mapper) for name, mapper in mappers.items()},
}
for name, tensor in tensors.items():
    ttnn.dump_tensor(FOLDER / f"{name}.tensorbin", tensor)
