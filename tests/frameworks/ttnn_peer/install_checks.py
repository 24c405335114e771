"""ttnn's own names with Tenport installed, on a mock mesh. test_ttnn.py runs this file alone."""

import contextlib
import itertools
import re

import mock_mesh  # isort: skip
import conv_calls
import conv_cases
import mock_chip
import pytest
import torch
import ttnn
from ttnn import conv2d, from_torch, prepare_conv_weights
from ttnn.model_preprocessing import preprocess_linear_weight

import tenport.ttnn
from tenport.ttnn import _convolutions, _tensors
from tenport.ttnn._self_check import facts

DEVICE, TILE, ROWS = mock_mesh.device, ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT
MAPPERS = [None, ttnn.ReplicateTensorToMesh(DEVICE), ttnn.ShardTensorToMesh(DEVICE, 0)]
X = torch.randn(256, 70, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def nothing_is_small(monkeypatch):
    monkeypatch.setattr(mock_chip, "device", lambda: DEVICE)
    for module in _tensors, _convolutions:
        monkeypatch.setattr(module, "SMALL", dict.fromkeys(module.SMALL, -1))


@pytest.fixture
def both_ways(capsys):
    """Holds a call's result and uploads to those without Tenport, and gives the names of the calls that it took."""

    def outcome(call):
        with mock_chip.uploads() as uploads:
            try:
                result = call()
            except (RuntimeError, TypeError) as error:
                return type(error), str(error).split("backtrace")[0]
        if isinstance(result, ttnn.Tensor):
            result = facts(result) if result.storage_type() == ttnn.StorageType.HOST else result.spec
        elif isinstance(result, torch.Tensor):
            result = result.dtype, result.tolist()
        return result, sorted((facts(each) for each in uploads if "FLOAT" in each.dtype.name), key=str)

    def compare(call):
        plain = outcome(call)
        tenport.ttnn.install(report=True)
        try:
            is_same = outcome(call) == plain
        finally:
            tenport.ttnn.uninstall()
        assert is_same
        return set(re.findall(r"^(\S+) .*  Tenport$", capsys.readouterr().err, re.MULTILINE))

    return compare


def test_names_that_were_imported_before_follow(both_ways, tmp_path):
    layer, config = conv_cases.conv(24, 40, 14, 3, groups=2), {"input_in_l1": True}
    weight = from_torch(torch.randn(40, 12, 3, 3))
    arguments = conv_calls.weight_arguments(layer, config)
    assert both_ways(lambda: from_torch(X, ttnn.bfloat8_b)) == {"from_torch"}
    assert both_ways(lambda: preprocess_linear_weight(torch.nn.Parameter(X), dtype=ttnn.bfloat16)) == {"from_torch"}
    assert both_ways(lambda: prepare_conv_weights(weight_tensor=weight, **arguments)) == {"prepare_conv_weights"}
    folders = (tmp_path / name / "w" for name in "ab")
    place = {"layout": TILE, "device": DEVICE, "memory_config": ttnn.L1_MEMORY_CONFIG}
    taken = both_ways(lambda: ttnn.as_tensor(X, ttnn.bfloat8_b, cache_file_name=next(folders), **place))
    assert taken == {"as_tensor", "from_torch"}


def test_uninstall_gives_everything_back():
    def state():
        return conv2d.function, ttnn.Tensor.to, prepare_conv_weights.__code__, preprocess_linear_weight.__kwdefaults__

    before = state()
    for _ in range(2):
        tenport.ttnn.install()
    assert all(map(lambda old, new: old != new, before, state()))
    for _ in range(2):
        tenport.ttnn.uninstall()
    assert state() == before


@pytest.mark.parametrize("mapper", MAPPERS)
def test_host_tensors_change_dtype_and_layout(both_ways, mapper):
    floats, taken = [ttnn.float32, ttnn.bfloat16, ttnn.bfloat8_b, ttnn.bfloat4_b], []
    sources = [(X, TILE, None), (X, ROWS, None), (X[:, :64], ROWS, ttnn.L1_MEMORY_CONFIG), (X[:, 0], TILE, None)]
    for (x, layout, memory), dtype in itertools.product(sources, [*floats, ttnn.int32]):
        if layout == TILE or dtype not in floats[2:]:
            host = from_torch(x * 99, dtype, layout=layout, memory_config=memory, mesh_mapper=mapper, pad_value=500.0)
            for target in floats:
                taken += both_ways(lambda host=host, target=target: ttnn.to_dtype(host, target))
            for target in TILE, ROWS:
                taken += both_ways(lambda host=host, target=target: ttnn.to_layout(host, target))
                taken += both_ways(lambda host=host, target=target: host.to(target))
            taken += both_ways(lambda host=host: host.to(DEVICE))
    assert taken.count("to_dtype") >= 15 and taken.count("to_layout") >= 6 and taken.count("Tensor.to") >= 6


@pytest.mark.parametrize("mapper", MAPPERS)
def test_uploads_are_ttnns(both_ways, mapper):
    for dtype in ttnn.bfloat16, ttnn.bfloat8_b:
        taken = both_ways(
            lambda dtype=dtype: from_torch(X, dtype, layout=TILE, device=DEVICE, mesh_mapper=mapper, cq_id=0)
        )
        assert bool(taken) == (mapper is None or dtype == ttnn.bfloat8_b)
    with ttnn.distribute(mapper) if mapper else contextlib.nullcontext():
        assert both_ways(lambda: ttnn.from_torch(X, ttnn.bfloat8_b))
        assert both_ways(lambda: ttnn.from_torch(X, ttnn.bfloat8_b, mesh_mapper=None))


def test_what_is_handed_over_gets_ttnns_answer_or_error(both_ways):
    assert not both_ways(lambda: from_torch(torch.tensor([[-1, 5, 7]]), ttnn.uint32))
    assert not both_ways(lambda: from_torch(X, ttnn.bfloat8_b, layout=ROWS))
    assert not both_ways(lambda: from_torch(X, ttnn.bfloat8_b, newer=True))
    assert not both_ways(lambda: from_torch(None))
    assert not both_ways(lambda: ttnn.to_dtype(X, ttnn.bfloat8_b))
    assert not both_ways(lambda: conv2d(device=DEVICE))


@pytest.mark.parametrize("mapper", MAPPERS)
@pytest.mark.parametrize("name", ["conv2d", "conv1d", "conv_transpose2d"])
def test_convolutions_on_a_mesh(both_ways, name, mapper):
    layer = conv_cases.conv1d(24, 24, 200, 3, groups=2, bias=True)._replace(transposed=name == "conv_transpose2d")
    shards = 8 if mapper is MAPPERS[2] else 1
    weight = from_torch(torch.randn(24 * shards, 12, 1, 3), mesh_mapper=mapper)
    bias = from_torch(torch.randn(shards, 1, 1, 24), mesh_mapper=mapper)
    config = {"weights_dtype": "bfloat8_b"}
    assert both_ways(lambda: list(map(facts, conv_calls.convolve(weight, bias, layer, config, name == "conv1d")))) == {
        name
    }


def test_a_convolution_returns_its_weight_and_bias(both_ways):
    layer = {"in_channels": 40, "out_channels": 72, "batch_size": 1, "input_height": 9, "input_width": 9}
    layer |= {"kernel_size": (3, 3), "device": DEVICE, "return_weights_and_bias": True, "return_output_dim": True}
    raw = from_torch(torch.randn(72, 40, 3, 3), ttnn.bfloat16), from_torch(torch.randn(1, 1, 1, 72))

    def twice():
        x, (weight, bias) = from_torch(torch.ones(1, 9, 9, 40), ttnn.bfloat16), raw
        for _ in range(2):
            y, sides, (weight, bias) = conv2d(input_tensor=x, weight_tensor=weight, bias_tensor=bias, **layer)
        return sides, [
            (each.dtype, each.shape, each.padded_shape, each.tensor_topology()) for each in (y, weight, bias)
        ]

    assert "conv2d" in both_ways(twice)


def test_hooks_and_traces_see_the_same_ops(both_ways, monkeypatch):
    layer, config = conv_cases.conv(24, 40, 14, 3), {"input_in_l1": True}
    weight, arguments = torch.randn(40, 24, 3, 3), conv_calls.weight_arguments(layer, config)

    def program():
        host = ttnn.to_dtype(from_torch(X, ttnn.bfloat16, layout=TILE), ttnn.bfloat8_b)
        prepare_conv_weights(weight_tensor=from_torch(weight), **arguments)
        return from_torch(ttnn.to_torch(host), ttnn.bfloat8_b, device=DEVICE)

    def hooked():
        seen = []
        with ttnn.register_post_operation_hook(lambda operation, *_: seen.append(operation.__name__)):
            program()
        assert len(seen) >= 5
        return seen

    def recorded():
        with mock_chip.dry_run() as run:
            program()
        return run.shapes[-1]

    assert len(both_ways(recorded)) == 4
    monkeypatch.setattr(ttnn.CONFIG, "enable_fast_runtime_mode", False)
    assert len(both_ways(hooked)) == 4
