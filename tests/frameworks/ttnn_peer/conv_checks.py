"""The convolution calls of tenport.ttnn beyond their plans: sources, meshes, and what is handed to ttnn."""

import inspect
import re
import warnings

import mock_mesh  # isort: skip
import conv_calls
import conv_cases
import mock_chip
import numpy as np
import pytest
import torch
import ttnn

import tenport
import tenport.ttnn
from tenport._interop.ttnn import allocation
from tenport.ttnn import _bindings, _convolutions, _drop_ins, _releases

LAYER = conv_cases.conv(24, 40, 14, 3, groups=2)
CONFIG = {"shard_layout": "block", "input_in_l1": True, "weights_dtype": "bfloat8_b"}
WEIGHT = torch.from_numpy(conv_cases.values(conv_cases.weight_shape(LAYER)))


@pytest.fixture(autouse=True)
def on_the_mesh(monkeypatch):
    monkeypatch.setattr(mock_chip, "device", lambda: mock_mesh.device)
    _drop_ins._warned.clear()
    with mock_chip.uploads_kept_on_host(), warnings.catch_warnings(action="error"):
        yield


def facts(tensor):
    shards = [bytes(tenport.from_dlpack(shard).raw()) for shard in ttnn.get_device_tensors(tensor)]
    return tensor.shape, tensor.padded_shape, tensor.dtype, str(tensor.tensor_topology()), shards


def assert_same(ours, theirs, prepare=conv_calls.prepare_weights, layer=LAYER, config=CONFIG, **more):
    due = facts(prepare(ttnn, theirs, layer, config, **more))
    assert facts(prepare(tenport.ttnn, ours, layer, config, **more)) == due


@pytest.mark.parametrize("name", [name for name in tenport.ttnn.__all__ if name.startswith("prepare")])
def test_the_signatures_are_ttnns(name):
    theirs = re.findall(r"(\w+): [^,=]+(=)?", getattr(ttnn._ttnn.operations.conv, name).__doc__)
    ours = inspect.signature(getattr(tenport.ttnn, name)).parameters.values()
    assert [(each.name, each.default is not each.empty) for each in ours] == [(n, bool(d)) for n, d in theirs]


def test_any_source_gives_ttnns_bytes():
    channels_last = WEIGHT.contiguous(memory_format=torch.channels_last)
    tiled = ttnn.from_torch(WEIGHT, layout=ttnn.TILE_LAYOUT)
    lazy = tenport.scaled(WEIGHT * 4, 0.25)
    for source in WEIGHT, torch.nn.Parameter(WEIGHT), channels_last, WEIGHT.numpy(), tiled, lazy:
        assert_same(source, ttnn.from_torch(WEIGHT))
    for dtype in torch.float16, torch.float64:
        assert_same(WEIGHT.to(dtype), ttnn.from_torch(WEIGHT.to(dtype), ttnn.bfloat16))
    assert_same(WEIGHT.half(), ttnn.from_torch(WEIGHT.half(), ttnn.float32), config={"weights_dtype": "float32"})
    bias = WEIGHT[:, 0, 0, 0]
    assert_same(bias, ttnn.from_torch(bias.reshape(1, 1, 1, -1)), conv_calls.prepare_bias)


def test_defaults_and_rarer_arguments():
    assert_same(WEIGHT, ttnn.from_torch(WEIGHT), conv_config=None)
    transposed = LAYER._replace(in_channels=40, out_channels=24, transposed=True)
    assert_same(WEIGHT, ttnn.from_torch(WEIGHT), layer=transposed, mirror_kernel=False)
    one_row = WEIGHT[:, :, 0].contiguous()
    assert_same(one_row, ttnn.from_torch(one_row), layer=conv_cases.conv1d(24, 40, 100, 3, groups=2))


@pytest.fixture
def only_the_extension(monkeypatch):
    """The first call for a dtype checks ttnn's allocation. After that no usual call may need the general path."""
    for dtype in "bfloat16", "bfloat8_b", "float32":
        conv_calls.prepare_weights(tenport.ttnn, WEIGHT, LAYER, CONFIG | {"weights_dtype": dtype})
    monkeypatch.delattr(_convolutions, "prepare")


@pytest.mark.usefixtures("only_the_extension")
@pytest.mark.parametrize("chips", [1, 8])
def test_usual_calls_are_made_by_the_extension(chips, monkeypatch):
    if chips == 1:
        device = mock_mesh.device.create_submesh(ttnn.MeshShape(1, 1))
        monkeypatch.setattr(mock_chip, "device", lambda: device)
    weight, bias = ttnn.from_torch(WEIGHT), ttnn.from_torch(WEIGHT[:, 0, 0, 0].reshape(1, 1, 1, -1))
    transposed = LAYER._replace(in_channels=40, out_channels=24, transposed=True)
    for layer in LAYER, transposed:
        assert_same(weight, weight, layer=layer)
    assert_same(weight, weight, layer=transposed, mirror_kernel=False)
    assert_same(weight, weight, conv_config=None)
    assert_same(bias, bias, conv_calls.prepare_bias)


@pytest.mark.usefixtures("only_the_extension")
def test_a_config_that_is_changed_in_place_is_followed():
    given = conv_calls.weight_arguments(LAYER, CONFIG) | {"weight_tensor": ttnn.from_torch(WEIGHT)}
    results, height = [], ttnn.TensorMemoryLayout.HEIGHT_SHARDED
    for name, value in ("full_inner_dim", False), ("full_inner_dim", True), ("shard_layout", height):
        setattr(given["conv_config"], name, value)
        results.append(facts(tenport.ttnn.prepare_conv_weights(**given)))
        assert results[-1] == facts(ttnn.prepare_conv_weights(**given))
    assert results[0] != results[1] != results[2]


@pytest.mark.usefixtures("only_the_extension")
def test_wrong_keywords_are_refused():
    given = conv_calls.weight_arguments(LAYER, CONFIG) | {"weight_tensor": ttnn.from_torch(WEIGHT)}
    for name in "strides", "mirror_kernel", "dram_slice_config", "bias_tensor", "input_channels":
        with pytest.raises(TypeError, match=f"unexpected keyword argument '{name}'"):
            tenport.ttnn.prepare_conv_weights(**given, **{name: None})
    for name in given.keys() - {"output_dtype", "conv_config"}:
        with pytest.raises(TypeError, match=f"missing .* '{name}'"):
            tenport.ttnn.prepare_conv_weights(**{key: value for key, value in given.items() if key != name})


@pytest.mark.parametrize("wrong", [{"input_dtype": torch.bfloat16}, {"input_layout": ttnn.bfloat16}, {"device": None}])
def test_a_keyword_of_another_type_is_named(wrong):
    given = conv_calls.weight_arguments(LAYER, CONFIG) | {"weight_tensor": ttnn.from_torch(WEIGHT)}
    with pytest.raises(TypeError, match=f"{next(iter(wrong))} is "):
        tenport.ttnn.prepare_conv_weights(**given | wrong)


def test_memory_that_ttnn_does_not_zero_is_cleared(monkeypatch):
    def spoilt(*arguments):
        allocation._spoil(tensor := allocate(*arguments))
        return tensor

    allocate, verdicts = allocation.allocate, {}
    for module in allocation, _convolutions, _bindings:
        monkeypatch.setattr(module, "allocate", spoilt)
    for module in allocation, _bindings:
        monkeypatch.setattr(module, "ALLOCATES_ZEROS", verdicts)
    for _ in range(2):
        assert_same(ttnn.from_torch(WEIGHT), ttnn.from_torch(WEIGHT))
    assert verdicts == {"BFLOAT8_B": False}


@pytest.mark.parametrize("dim", [0, 1, None])
def test_each_shard_of_a_mesh_is_prepared(dim):
    whole = WEIGHT if dim is None else torch.cat([WEIGHT * (device + 1) for device in range(8)], dim)
    device = mock_mesh.device
    mapper = ttnn.ReplicateTensorToMesh(device) if dim is None else ttnn.ShardTensorToMesh(device, dim)
    spread = ttnn.from_torch(whole, mesh_mapper=mapper)
    assert_same(spread, spread)
    bias = ttnn.from_torch(torch.randn(1, 1, 1, 320), mesh_mapper=ttnn.ShardTensorToMesh(device, 3))
    assert_same(bias, bias, conv_calls.prepare_bias)


@pytest.mark.parametrize(
    ("layer", "config", "cause"),
    [
        (LAYER, CONFIG | {"input_dtype": "uint16"}, "input_dtype is UINT16"),
        (LAYER._replace(in_channels=32), CONFIG, r"the shape \(40, 12, 3, 3\)"),
    ],
)
def test_what_ttnn_prepares_rightly_goes_to_it_with_one_warning(layer, config, cause):
    with pytest.warns(UserWarning, match=cause) as caught:
        for _ in range(2):
            assert_same(WEIGHT, ttnn.from_torch(WEIGHT), layer=layer, config=config)
    assert [warning.filename for warning in caught] == [conv_calls.__file__]


def test_what_ttnn_may_prepare_wrongly_is_refused():
    with pytest.raises(NotImplementedError, match=r"enable_activation_reuse.*to the convolution itself"):
        conv_calls.prepare_weights(tenport.ttnn, WEIGHT, LAYER, {"enable_activation_reuse": True})


@pytest.mark.parametrize("dtype", ["bfloat16", "bfloat8_b"])
def test_a_sliced_stem_gets_the_convolutions_own_weight(dtype):
    """ttnn's public call pads its channels to 32 instead of 8, or refuses it."""
    layer = conv_cases.conv(3, 16, 640, 6, 2, p=2)._replace(has_bias=False)
    config, weight = {"input_tiled": True, "weights_dtype": dtype}, ttnn.from_torch(torch.randn(16, 3, 6, 6))
    (own,) = conv_calls.convolve(weight, None, layer, config)
    assert facts(conv_calls.prepare_weights(tenport.ttnn, weight, layer, config)) == facts(own)
    assert own.padded_shape[2] == 384


def test_an_unknown_build_of_ttnn_prepares_for_itself_until_it_is_checked(monkeypatch, tmp_path, request):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(_releases, "release", lambda: "0.82.0.dev3")
    _releases.doubt.cache_clear()
    request.addfinalizer(_releases.doubt.cache_clear)
    bias = WEIGHT[:, 0, 0, 0]
    arguments = bias, ttnn.from_torch(bias.reshape(1, 1, 1, -1)), conv_calls.prepare_bias
    with pytest.warns(UserWarning, match="not known to match ttnn 0.82.0.dev3.*--check"):
        assert_same(*arguments)
    _releases.remember(mock_mesh.device, passed=True)
    assert_same(*arguments)
    _releases.remember(mock_mesh.device, passed=False)
    with pytest.warns(UserWarning, match="--check` failed"):
        assert_same(*arguments)


@pytest.mark.parametrize(
    ("shape", "groups", "options"),
    [
        ((8, 64, 3, 3, 3), 1, {}),
        ((8, 64, 2, 2, 2), 1, {}),
        ((8, 3, 3, 3, 3), 1, {"in_channels_multiple": 8}),
        ((8, 12, 1, 3, 3), 4, {"in_block": 16}),
        ((8, 40, 3, 3, 3), 1, {"in_channels_multiple": 8}),
        ((8, 64, 3, 3, 3), 1, {"in_block": 24}),
    ],
)
def test_conv3d_follows_ttnns_op_graph(shape, groups, options):
    """ttnn reorders on the chip, where a mock computes nothing. Its reshapes show the blocks."""
    weight = conv_cases.values(shape)
    names = {"in_channels_multiple": "alignment", "in_block": "C_in_block"}
    arguments = {names[name]: value for name, value in options.items()} | {"device": mock_mesh.device, "groups": groups}
    arguments["weight_tensor"] = ttnn.from_torch(torch.from_numpy(weight).bfloat16())
    try:
        ours = tenport.prepare_conv_weights(weight, groups, layout="conv3d", **options)
    except ValueError:
        with pytest.raises(RuntimeError), mock_chip.dry_run():
            ttnn.experimental.prepare_conv3d_weights(**arguments)
        return
    with mock_chip.dry_run() as run:
        theirs = ttnn.experimental.prepare_conv3d_weights(**arguments)
    *_, blocks, block, _ = next(shape for shape in run.shapes if len(shape) == 6)
    dense = tenport.prepare_conv_weights(weight, groups, layout="dense", in_channels_multiple=blocks * block).to_numpy()
    reordered = dense.transpose(2, 3, 4, 1, 0).reshape(*shape[2:], blocks, block, -1).transpose(3, 0, 1, 2, 4, 5)
    assert ours.shape == tuple(theirs.shape) and np.array_equal(ours.to_numpy(), reordered.reshape(ours.shape))
