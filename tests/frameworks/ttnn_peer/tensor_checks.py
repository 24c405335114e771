"""The hand-over, .tensorbin and the tensor drop-ins beside ttnn on a mock mesh. test_ttnn.py runs this file alone."""

import contextlib
import inspect
import itertools
import os
import random
import warnings

import mock_chip
import numpy as np
import pytest
import torch
from mock_mesh import device, ttnn

import tenport
import tenport.ttnn
from tenport import PerDevice, Replicate, Shard
from tenport.ttnn import _self_check, _tensors

pytestmark = pytest.mark.filterwarnings("error:tenport.ttnn")

TILE, ROW_MAJOR = ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT
FLOATS = ["float32", "bfloat16", "bfloat8_b", "bfloat4_b"]
INTEGERS = ["int32", "uint32", "uint16", "uint8", "int8"]
SOURCES = ["float32", "bfloat16", "float16", "float64", "int64", "uint64", "int16", "bool", *INTEGERS]


def cores(x, y=1):
    return ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(x - 1, y - 1))])


def sharded(layout, grid, shape, orientation="ROW_MAJOR"):
    spec = ttnn.ShardSpec(grid, shape, ttnn.ShardOrientation[orientation])
    return ttnn.MemoryConfig(ttnn.TensorMemoryLayout[f"{layout}_SHARDED"], ttnn.BufferType.L1, spec)


def mapper(placements, *shape_and_offset):
    theirs = [ttnn.PlacementReplicate() if dim is None else ttnn.PlacementShard(dim) for dim in placements]
    return ttnn.create_mesh_mapper(device, ttnn.MeshMapperConfig(theirs, *shape_and_offset))


# Each fits a (64, 128) tensor.
CONFIGS = {
    "l1": ttnn.L1_MEMORY_CONFIG,
    "height": sharded("HEIGHT", cores(2), (32, 128)),
    "width": sharded("WIDTH", cores(2), (64, 96), "COL_MAJOR"),
    "block": sharded("BLOCK", cores(4, 2), (32, 32)),
    "nd": ttnn.MemoryConfig(ttnn.BufferType.DRAM, ttnn.NdShardSpec(ttnn.Shape([32, 96]), cores(2))),
    "nd_like_height": ttnn.MemoryConfig(ttnn.BufferType.L1, ttnn.NdShardSpec(ttnn.Shape([32, 128]), cores(2))),
    "per_core": sharded("HEIGHT", cores(2), (32, 128)),
}
CONFIGS["per_core"].experimental_set_per_core_allocation(True)

# Each with the mesh and the placements that from_ttnn gives for a (4, 64, 80) tensor.
MAPPERS = {
    "replicate": (ttnn.ReplicateTensorToMesh(device), (2, 4), (Replicate(), Replicate())),
    "shard": (ttnn.ShardTensorToMesh(device, 2), (2, 4), (Shard(2), Shard(2))),
    "too_few_chunks": (ttnn.ShardTensorToMesh(device, 0), (4,), (Shard(0),)),
    "rows": (mapper([1, None]), (2, 4), (Shard(1), Replicate())),
    "both": (mapper([2, 0]), (2, 4), (Shard(2), Shard(0))),
    "reshaped": (mapper([0, 1], ttnn.MeshShape(4, 2)), (4, 2), (Shard(0), Shard(1))),
    "corner": (mapper([None, 1], ttnn.MeshShape(2, 2)), (2, 2), (Replicate(), Shard(1))),
    "offset": (mapper([0, 1], ttnn.MeshShape(2, 2), ttnn.MeshCoordinate(0, 2)), (2, 2), (Shard(0), Shard(1))),
}


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def stored(tensor):
    buffer = tensor.host_buffer()
    shards = (buffer.get_shard(ttnn.MeshCoordinate(list(at))) for at in np.ndindex(*buffer.shape()))
    return [None if shard is None else np.from_dlpack(shard).tobytes() for shard in shards]


def summary(tensor):
    form = tensor.dtype, tensor.layout, tuple(tensor.shape), tuple(tensor.padded_shape), tensor.tile.tile_shape
    mesh = tuple(tensor.host_buffer().shape()), str(tensor.tensor_topology())
    return form, str(tensor.memory_config()), mesh


def assert_same(ours, theirs):
    assert summary(ours) == summary(theirs)
    same_bytes = stored(ours) == stored(theirs)
    assert same_bytes


def assert_from_torch(x, *arguments, **options):
    ours, theirs = (module.from_torch(x, *arguments, **options) for module in (tenport.ttnn, ttnn))
    assert_same(ours, theirs)
    assert ours.spec == theirs.spec
    return theirs


def assert_to_torch(tensor, *arguments, **options):
    ours, theirs = (module.to_torch(tensor, *arguments, **options) for module in (tenport.ttnn, ttnn))
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape) and torch.equal(ours, theirs)


def assert_travels(theirs, folder):
    """Every way from ttnn through Tenport and back."""
    dumped, saved = folder / "theirs.tensorbin", folder / "ours.tensorbin"
    ttnn.dump_tensor(dumped, theirs)
    for ours in tenport.from_ttnn(theirs), tenport.load_tensorbin(dumped):
        assert_same(ours.to_ttnn(), theirs)
        tenport.save_tensorbin(saved, ours)
        assert_same(ttnn.load_tensor(saved), theirs)


@pytest.fixture(autouse=True)
def nothing_is_small(monkeypatch):
    """Small tensors are left to ttnn, and these tests would then compare it with itself."""
    monkeypatch.setattr(_tensors, "SMALL", dict.fromkeys(_tensors.SMALL, -1))


@pytest.fixture
def handed_over(monkeypatch):
    monkeypatch.setattr("tenport.ttnn._drop_ins._warned", set())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught
    assert {(warning.filename, "ttnn's own" in str(warning.message)) for warning in caught} == {(__file__, True)}
    assert len({str(warning.message) for warning in caught}) == len(caught)


@pytest.mark.parametrize("name", ["from_torch", "to_torch", "as_tensor"])
def test_signatures(name):
    def parameters(function):
        return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]

    assert parameters(getattr(tenport.ttnn, name)) == parameters(getattr(ttnn, name).function)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("config", [None, "height"])
def test_every_source_rounds_as_in_ttnn(source, config):
    dtype = getattr(torch, source)
    if dtype.is_floating_point:
        # Just past a tie of bfloat16, which rounding through float32 would make a tie.
        wide = torch.where(randn(64, 128) > 1.5, 1 + 2.0**-8 + 2.0**-40, randn(64, 128).double() * 100)
        wide[0, :3] = torch.tensor([-0.0, float("inf"), 1e-40])
    else:
        ties = (1 << 30) + (1 << 22) + 1
        wide = torch.where(randn(64, 128) > 1.5, ties, (randn(64, 128) * 2**27).long().abs())
    small = randn(64, 128).abs() * 20
    for target, values in [(name, wide) for name in FLOATS] + [(name, small) for name in INTEGERS]:
        options = {"layout": TILE, "memory_config": CONFIGS.get(config)}
        assert_to_torch(assert_from_torch(values.to(dtype), getattr(ttnn, target), **options))
    if source in ("float64", "uint64"):
        with pytest.raises(TypeError, match=source):
            tenport.ttnn.from_torch(small.to(dtype))
    else:
        assert_from_torch(small.to(dtype).T)


@pytest.mark.parametrize("shape", [(), (5,), (35, 45), (2, 1, 3, 33, 17)])
def test_shapes_tiles_and_pad_values(shape, tmp_path):
    assert_travels(assert_from_torch(randn(*shape)), tmp_path)
    sources = [randn(*shape).to(dtype) for dtype in (torch.float32, torch.bfloat16, torch.float16, torch.int32)]
    for x, target, tile in itertools.product(sources, ["float32", "bfloat8_b"], [(32, 32), (16, 32), (2, 16)]):
        theirs = assert_from_torch(x, getattr(ttnn, target), layout=TILE, tile=ttnn.Tile(tile), pad_value=1.2345)
        assert_to_torch(theirs, torch.bfloat16)
    assert_travels(theirs, tmp_path)


def test_other_arguments_and_sources():
    x = randn(2, 40, 70)
    assert tenport.ttnn.from_torch(None) is None
    assert_from_torch(x.half(), ttnn.bfloat4_b, col_tilize=True)
    assert_from_torch(x, spec=ttnn.TensorSpec(ttnn.Shape(x.shape), ttnn.bfloat16, TILE, ttnn.BufferType.L1))
    assert_from_torch(torch.nn.Parameter(x))
    assert_to_torch(assert_from_torch(x[:1].numpy(), ttnn.bfloat8_b), torch_rank=2)
    with pytest.raises(RuntimeError, match="torch_rank"):
        tenport.ttnn.to_torch(ttnn.from_torch(x), torch_rank=2)
    theirs = ttnn.from_torch(x.mT.contiguous(), ttnn.bfloat8_b)
    for source in x.mT, tenport.from_dlpack(x.mT).convert(layout="tile"), tenport.distribute(x.mT, 2, [Shard(1)]):
        assert_same(tenport.ttnn.from_torch(source, ttnn.bfloat8_b), theirs)


def test_small_tensors(monkeypatch):
    monkeypatch.undo()
    for x, dtype in itertools.product([randn(5, 7).T, randn(5, 7).int()], [None, ttnn.bfloat16, ttnn.bfloat8_b]):
        assert_to_torch(assert_from_torch(x, dtype, layout=TILE, memory_config=CONFIGS["l1"]), torch_rank=2)
    assert_from_torch(randn(5, 7), layout=TILE, pad_value=-0.0)
    assert tenport.ttnn.from_torch(randn(5, 7), device=device, cq_id=0).storage_type() == ttnn.StorageType.DEVICE


def test_what_is_not_exact_goes_to_ttnn_with_one_warning_a_reason(handed_over):
    x = randn(32, 32) * 1000
    assert_from_torch(x, ttnn.uint8)
    assert_from_torch(x * 2, ttnn.uint8)
    assert len(handed_over) == 1
    assert_from_torch(x, ttnn.fp8_e4m3)
    assert_from_torch(x[:0], ttnn.bfloat16)
    assert_from_torch(x, layout=TILE, tile=ttnn.Tile((32, 32), True))
    with pytest.raises(RuntimeError, match="Layout must be"):
        tenport.ttnn.from_torch(x, ttnn.bfloat8_b, layout=ROW_MAJOR)
    with pytest.raises(RuntimeError, match="Shard shape mismatch"):
        tenport.ttnn.from_torch(x[:15], mesh_mapper=MAPPERS["too_few_chunks"][0])


def test_a_ttnn_that_rounds_otherwise_gets_its_own_call(handed_over, monkeypatch, request):
    def rounds_otherwise(x, *arguments, **options):
        return ttnn.from_torch(x * 1.01, *arguments, **options)

    monkeypatch.setitem(_self_check.ORIGINALS, "from_torch", rounds_otherwise)
    _self_check.difference.cache_clear()
    request.addfinalizer(_self_check.difference.cache_clear)
    ours = tenport.ttnn.as_tensor(tenport.from_dlpack(randn(3, 4)), ttnn.bfloat8_b, layout=TILE)
    assert_same(ours, rounds_otherwise(randn(3, 4), ttnn.bfloat8_b))
    assert "differs from Tenport's" in str(handed_over[0].message)


def test_our_functions_can_be_assigned_into_ttnn(handed_over, monkeypatch):
    x = torch.tensor([[-1, 5, 7]])
    theirs = ttnn.from_torch(x, ttnn.uint32)
    monkeypatch.setattr(ttnn, "from_torch", tenport.ttnn.from_torch)
    assert_same(ttnn.from_torch(x, ttnn.uint32), theirs)


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize("layout", [TILE, ROW_MAJOR])
def test_memory_configs(name, layout, tmp_path):
    x = randn(64, 128)
    theirs = assert_from_torch(x, layout=layout, memory_config=CONFIGS[name])
    assert torch.equal(tenport.from_ttnn(theirs).to_torch(), x)
    assert_travels(theirs, tmp_path)
    ours = tenport.from_dlpack(x).convert(layout=layout)
    assert_same(tenport.to_ttnn(ours, memory_config=CONFIGS[name]), theirs)


def test_the_memory_configs_that_we_refuse_are_those_that_ttnn_refuses():
    rng, accepted = random.Random(0), 0
    for _ in range(300):
        x, layout = torch.zeros(rng.choice([(64, 64), (2, 20, 64), (96, 40)])), rng.choice([TILE, ROW_MAJOR])
        grid, shape = cores(rng.randint(1, 4), rng.randint(1, 3)), rng.choices([32, 64, 96, 40], k=2)
        config = sharded(rng.choice(["HEIGHT", "WIDTH", "BLOCK"]), grid, shape, rng.choice(["ROW_MAJOR", "COL_MAJOR"]))
        ours = tenport.from_dlpack(x).convert(layout=layout)
        try:
            theirs = ttnn.from_torch(x, layout=layout, memory_config=config)
        except RuntimeError:
            with pytest.raises(ValueError, match="shard shape"):
                tenport.to_ttnn(ours, memory_config=config)
        else:
            assert_same(tenport.to_ttnn(ours, memory_config=config), theirs)
            accepted += 1
    assert 30 < accepted < 270


@pytest.mark.parametrize("name", MAPPERS)
@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b])
def test_mappers(name, dtype, tmp_path):
    x, (mesh_mapper, mesh, placements) = randn(4, 64, 80), MAPPERS[name]
    theirs = assert_from_torch(x, dtype, mesh_mapper=mesh_mapper)
    ours = tenport.from_ttnn(theirs)
    assert (ours.mesh.shape, ours.placements, ours.shape) == (mesh, placements, x.shape)
    assert torch.allclose(ours.gather("float32").to_torch(), x, atol=0.04)
    assert_travels(theirs, tmp_path)


def test_negative_dimensions_and_the_distribute_context():
    x = randn(8, 64)
    with ttnn.distribute(ttnn.ShardTensorToMesh(device, -1)):
        ours, theirs = tenport.ttnn.from_torch(x), ttnn.from_torch(x)
        assert tuple(assert_from_torch(x, mesh_mapper=None).shape) == x.shape
    assert_same(ours, theirs)
    assert tenport.from_ttnn(theirs).placements == (Shard(1), Shard(1))
    with ttnn.distribute(ttnn.ConcatMeshToTensor(device, -1)):
        assert torch.equal(tenport.ttnn.to_torch(theirs), x)
        assert_to_torch(ttnn.from_torch(x, layout=TILE), mesh_composer=None)


@pytest.mark.parametrize("name", ["replicate", "shard", "too_few_chunks", "both", "corner"])
def test_composers(name):
    theirs = ttnn.from_torch(randn(4, 64, 80), ttnn.bfloat8_b, mesh_mapper=MAPPERS[name][0])
    grid = {"too_few_chunks": (1, 4), "corner": (2, 2)}.get(name, (2, 4))
    for composer in ttnn.ConcatMeshToTensor(device, -2), ttnn.ConcatMesh2dToTensor(device, grid, (2, 0)):
        assert_to_torch(theirs, mesh_composer=composer)


def test_shards_need_a_composer(handed_over):
    with pytest.raises(RuntimeError, match="mesh composer"):
        tenport.ttnn.to_torch(ttnn.from_torch(randn(8, 8), mesh_mapper=MAPPERS["replicate"][0]))


def test_replicas_are_prepared_and_saved_once(tmp_path):
    weight = tenport.from_ttnn(ttnn.from_torch(randn(64, 32, 3, 3), mesh_mapper=MAPPERS["replicate"][0]))
    assert len({shard.data_ptr for shard in tenport.prepare_conv_weights(weight).shards}) == 1
    tenport.save(tmp_path / "weight", {"weight": weight})
    assert (tmp_path / "weight").stat().st_size < 2 * weight.shards[0].nbytes


def test_a_topology_is_not_believed_against_the_bytes():
    shards = [ttnn.from_torch(torch.full((2, 2), float(row))) for row in range(2) for _ in range(4)]
    theirs = ttnn.from_host_shards(shards, ttnn.MeshShape(2, 4))
    assert tenport.from_ttnn(theirs).placements == (Shard(0), Shard(0))
    everywhere = theirs.tensor_topology().mesh_coords()
    theirs.update_tensor_topology(ttnn.TensorTopology(device.shape, [ttnn.PlacementReplicate()] * 2, everywhere))
    assert tenport.from_ttnn(theirs).placements == (PerDevice(), Replicate())
    scalars = ttnn.from_host_shards([ttnn.from_torch(randn())] * 8, device.shape)
    blank = ttnn.allocate_tensor_on_host(ttnn.Shape([2, 2]), ttnn.float32, ROW_MAJOR, device)
    assert tenport.from_ttnn(scalars).placements == tenport.from_ttnn(blank).placements == (PerDevice(), PerDevice())


@pytest.mark.parametrize(
    ("name", "mesh"), [("replicate", (2, 4)), ("shard", 8), ("shard", (2, 4)), ("reshaped", (4, 2)), ("corner", (2, 2))]
)
def test_our_mesh_tensors_reach_the_device_as_a_mapper_would_lay_them(name, mesh, tmp_path):
    x, (mesh_mapper, _, placements) = randn(4, 64, 80), MAPPERS[name]
    theirs = ttnn.from_torch(x, ttnn.bfloat8_b, mesh_mapper=mesh_mapper)
    ours = tenport.distribute(x, mesh, placements[:1] if mesh == 8 else placements).convert(ttnn.bfloat8_b)
    with mock_chip.uploads_kept_on_host():
        assert_same(tenport.to_ttnn(ours, device=device), theirs)
    assert str(tenport.to_ttnn(ours, device=device).tensor_topology()) == str(theirs.tensor_topology())
    tenport.save_tensorbin(tmp_path / "x.tensorbin", ours, device_mesh=device.shape)
    assert stored(ttnn.load_tensor(tmp_path / "x.tensorbin")) == stored(theirs)
    assert ttnn.load_tensor(tmp_path / "x.tensorbin", device=device).shape == theirs.shape


def test_a_label_keeps_the_padded_shape_and_its_bytes(tmp_path):
    x, label = randn(1, 1, 768, 128), (1, 1, 576, 100)
    whole = ttnn.from_torch(x, ttnn.bfloat8_b)
    theirs = ttnn.reshape(whole, ttnn.Shape(label), whole.shape)
    assert_travels(theirs, tmp_path)
    assert_same(tenport.from_dlpack(theirs, copy=True).to_ttnn(), theirs)
    assert_same(tenport.from_ttnn(whole).to_ttnn(shape=label), theirs)
    with mock_chip.uploads_kept_on_host():
        assert_same(tenport.from_ttnn(theirs).to_ttnn(device=device.create_submesh(ttnn.MeshShape(1, 1))), theirs)
    with pytest.raises(ValueError, match="does not fit"):
        tenport.to_ttnn(whole, shape=(1, 1, 769, 128))
    rows = ttnn.from_torch(randn(2, 3, 5, 7)).pad([3, 4, 32, 32], [0, 0, 0, 0], 9.0)
    assert_same(tenport.from_ttnn(rows).to_ttnn(), rows)
    assert_travels(rows.to(TILE), tmp_path)


@pytest.mark.parametrize("tile", [(32, 32), (16, 32), (32, 16), (16, 16)])
@pytest.mark.parametrize("dtype", [ttnn.float32, ttnn.bfloat8_b, ttnn.bfloat4_b])
def test_transposed_tiles_are_read(tile, dtype):
    theirs = ttnn.from_torch(randn(2, 40, 70), dtype, layout=TILE, tile=ttnn.Tile(tile, True))
    assert torch.equal(tenport.from_ttnn(theirs).convert("float32").to_torch(), ttnn.to_torch(theirs))
    with pytest.raises(BufferError, match="transposed"):
        tenport.zeros((2, 40, 70)).convert(out=theirs)


@pytest.mark.parametrize(("rows", "deleted"), [(4, False), (1024, False), (1024, True)])
def test_no_write_to_a_loaded_tensor_crashes(rows, deleted, tmp_path):
    x, path = randn(rows, 512), tmp_path / "a b.tensorbin"
    ttnn.dump_tensor(path, ttnn.from_torch(x))
    theirs = ttnn.load_tensor(path)
    if deleted:
        path.unlink()
    ours = tenport.from_ttnn(theirs)
    assert ours.readonly and ours.raw().readonly and not ours.to_numpy().flags.writeable
    assert torch.equal(ours.to_torch().mul_(2), 2 * x)
    assert torch.equal(torch.from_dlpack(ours).mul_(3), 3 * x)
    for out in ours, theirs:
        with pytest.raises(ValueError, match="read-only"):
            tenport.from_dlpack(x).convert(out=out)
    assert torch.equal(ttnn.to_torch(theirs), x)


@pytest.mark.parametrize("rows", [4, 4096])
def test_our_results_are_ordinary_memory(rows):
    x, descriptors = randn(rows, 512), len(os.listdir("/proc/self/fd"))
    theirs = tenport.to_ttnn(x)
    tenport.from_ttnn(theirs).to_torch().mul_(2)
    assert torch.equal(ttnn.to_torch(theirs), 2 * x) and len(os.listdir("/proc/self/fd")) == descriptors


def test_ttnn_objects_are_arguments():
    x = tenport.from_dlpack(randn(32, 32))
    assert x.convert(ttnn.bfloat16, TILE).layout == "tile" == tenport.zeros(ttnn.Shape([3]), layout=TILE).layout
    assert x.convert(layout=TILE, tile=ttnn.Tile((16, 32))).tile == (16, 32)
    assert x.reshape(ttnn.Shape([1, 1024])).broadcast_to(ttnn.Shape([2, 1024])).shape == (2, 1024)
    assert x.description.convert(layout=ROW_MAJOR).layout == "row_major"
    assert tenport.distribute(x, device.shape).mesh == tenport.Mesh(ttnn.MeshShape(2, 4)) == tenport.Mesh((2, 4))
    assert tenport.Mesh((2, 4)).index(ttnn.MeshCoordinate(1, 2)) == 6
    fp8 = x.convert(ttnn.DataType.FP8_E4M3)
    assert fp8.dtype == "float8_e4m3fn" and tenport.from_ttnn(fp8.to_ttnn()).raw() == fp8.raw()
    for dtype, layout in ("bfloat8_b", "tile"), ("uint8", "row_major"):
        assert tuple(tenport.zeros((0, 3), dtype, layout=layout).to_ttnn().shape) == (0, 3)


@pytest.mark.parametrize("name", [None, "replicate", "both"])
def test_either_library_reads_the_other_ones_cache(name, tmp_path):
    options = {"layout": TILE, "device": device, "memory_config": ttnn.L1_MEMORY_CONFIG, "preprocess": torch.neg}
    options |= {"mesh_mapper": name and MAPPERS[name][0]}
    for module, folder in (tenport.ttnn, "ours"), (ttnn, "theirs"):
        module.as_tensor(randn(4, 64, 80), ttnn.bfloat8_b, cache_file_name=tmp_path / folder / "w", **options)
    [ours], [theirs] = (list((tmp_path / folder).iterdir()) for folder in ("ours", "theirs"))
    assert ours.name == theirs.name and ours.read_bytes() == theirs.read_bytes()

    options["cache_file_name"] = tmp_path / "theirs/w"
    with pytest.raises(ValueError, match=r"absent_dtype.* is missing or damaged"):
        tenport.ttnn.as_tensor(None, ttnn.bfloat8_b, cache_file_name=tmp_path / "absent")
    hits = [module.as_tensor(None, ttnn.bfloat8_b, **options) for module in (tenport.ttnn, ttnn)]
    assert hits[0].spec == hits[1].spec and hits[0].tensor_topology() == hits[1].tensor_topology()
    for kept in 0, 100, -5000:
        theirs.write_bytes(ours.read_bytes()[:kept])
        with mock_chip.uploads_kept_on_host():
            assert_same(tenport.ttnn.as_tensor(randn(4, 64, 80), ttnn.bfloat8_b, **options), ttnn.load_tensor(ours))
        assert ours.read_bytes() == theirs.read_bytes()


# To ttnn, "height" is the same as "nd_like_height".
REQUESTS = [{"memory_config": config} for name, config in CONFIGS.items() if name != "height"]
REQUESTS += [{"mesh_mapper": MAPPERS[name][0]} for name in ("rows", "both", "reshaped", "corner", "offset")]
REQUESTS += [{"mesh_mapper": ttnn.ShardTensorToMesh(device, dim)} for dim in (0, 1)] + [{}]
REQUESTS += [
    {"mesh_mapper": ttnn.create_mesh_mapper(ttnn.MeshShape([2]), ttnn.MeshMapperConfig([ttnn.PlacementShard(0)]))}
]


def test_a_cache_is_a_hit_only_for_the_request_that_made_it(tmp_path):
    x, usual = randn(64, 1, 128), {"layout": TILE, "cache_file_name": tmp_path / "w"}
    for made, asked in itertools.product(REQUESTS, repeat=2):
        source = x.reshape(64, 128) if "memory_config" in made | asked else x.expand(64, 8, 128)
        if {"memory_config", "mesh_mapper"} <= (made | asked).keys():
            continue
        for file in tmp_path.iterdir():
            file.unlink()
        ttnn.as_tensor(source, **usual, **made)
        due = ttnn.from_torch(source, layout=TILE, **asked)
        for placeholder in None, torch.empty(0), source.to("meta"):
            if made is asked:
                assert_same(tenport.ttnn.as_tensor(placeholder, **usual, **asked), due)
            else:
                with pytest.raises(ValueError, match=r"w_dtype.* (holds|has the memory config) .*placeholder"):
                    tenport.ttnn.as_tensor(placeholder, **usual, **asked)
        # Other values stand for `torch.empty`. A hit ignores them.
        with contextlib.nullcontext() if made is asked else pytest.raises(ValueError, match="other values"):
            assert_same(tenport.ttnn.as_tensor(-source, **usual, **asked), due)
        assert_same(tenport.ttnn.as_tensor(source, **usual, **asked), due)
        assert_same(ttnn.as_tensor(None, **usual), due)


def test_checking_a_cache_changes_neither_the_source_nor_the_random_numbers(tmp_path):
    def doubled(parts):
        return torch.cat([part.mul_(2) for part in parts]) + 0 * torch.rand(1)

    usual = {"cache_file_name": tmp_path / "w", "preprocess": doubled}
    made = tenport.ttnn.as_tensor([torch.ones(4, 4) for _ in range(3)], **usual)
    assert torch.equal(ttnn.to_torch(made), torch.full((12, 4), 2.0))
    with pytest.raises(ValueError, match=r"\(12, 4\), not .*\(8, 4\)"):
        tenport.ttnn.as_tensor([torch.ones(4, 4) for _ in range(2)], **usual)
    parts, state = [torch.ones(4, 4) for _ in range(3)], torch.get_rng_state()
    tenport.ttnn.as_tensor(parts, **usual)
    assert torch.cat(parts).eq(1).all() and torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("wrong", [{"layout": "tile"}, {"dtype": torch.bfloat16}, {"tile": (32, 32)}, {"device": 0}])
def test_an_argument_of_another_type_gets_ttnns_error(wrong):
    with pytest.raises(TypeError), warnings.catch_warnings(action="ignore"):
        tenport.ttnn.from_torch(randn(530, 520).T, **wrong)


@pytest.mark.parametrize("dtype", FLOATS)
def test_only_the_cached_weight_makes_its_file_again(dtype, tmp_path):
    x, usual = randn(64, 80), {"dtype": ttnn.DataType[dtype.upper()], "layout": TILE}
    ttnn.as_tensor(x, cache_file_name=tmp_path / "w", mesh_mapper=ttnn.ShardTensorToMesh(device, 1), **usual)
    usual["mesh_mapper"] = ttnn.ShardTensorToMesh(device, 0)
    for other in torch.full_like(x, torch.nan), torch.zeros_like(x), x.flip(0):
        with pytest.raises(ValueError, match="other values"):
            tenport.ttnn.as_tensor(other, cache_file_name=tmp_path / "w", **usual)
    assert_same(tenport.ttnn.as_tensor(x, cache_file_name=tmp_path / "w", **usual), ttnn.from_torch(x, **usual))


def test_a_cache_of_another_shape_is_refused_and_kept(tmp_path):
    usual, calls = {"cache_file_name": tmp_path / "w", "mesh_mapper": ttnn.ShardTensorToMesh(device, 0)}, []
    usual |= {"device": device, "memory_config": ttnn.DRAM_MEMORY_CONFIG}

    def transposed(x):
        calls.append(bool(x.any()))
        return x.T

    def through_numpy(x):
        return torch.from_numpy(x.numpy()[:8])

    for shape, preprocess in ((8, 8), None), ((8, 8), transposed), ((16, 8), through_numpy):
        assert tuple(tenport.ttnn.as_tensor(randn(*shape), preprocess=preprocess, **usual).shape) == (1, 8)
    assert calls == [False]
    [file] = tmp_path.iterdir()
    kept = file.read_bytes()
    for other in torch.empty(1), torch.empty(32, 32), torch.zeros(32, 32), randn(16, 8):
        with pytest.raises(ValueError, match=r"the shape \(8, 8\) .*placeholder.*delete the file"):
            tenport.ttnn.as_tensor(other, **usual)
    assert file.read_bytes() == kept
    del usual["mesh_mapper"]
    with pytest.raises(ValueError, match=r"the shape \(8, 8\) on devices"):
        tenport.ttnn.as_tensor(None, **usual)
