"""The planner against what ttnn 0.81.1's convolutions prepared. `make recorded-plans` writes those files."""

import json
import zlib

import conv_cases
import pytest

import tenport
from support import ROOT


def facts(prepared, shape):
    return [list(shape), list(prepared.shape), prepared.dtype.upper(), zlib.crc32(prepared.raw())]


@pytest.mark.parametrize("chip", ["wormhole", "blackhole"])
def test_recorded_plans(chip):
    cases = [json.loads(line) for line in (ROOT / f"tests/data/plans/{chip}.jsonl").read_text().splitlines()]
    assert len(cases) > 100
    for case in cases:
        layer = tenport.ConvLayer(*case["layer"])
        options, shape = tenport.plan_conv_weights(layer, chip, **case["config"])
        weight = conv_cases.values(conv_cases.weight_shape(layer))
        assert facts(tenport.prepare_conv_weights(weight, layer.groups, **options), shape) == case["weight"], case
        if layer.has_bias:
            options, shape = tenport.plan_conv_bias(layer, chip, **case["config"])
            bias = conv_cases.values((layer.out_channels,))
            assert facts(tenport.prepare_conv_bias(bias, **options), shape) == case["bias"], case


LAYER = tenport.ConvLayer(64, 128, (56, 56), (3, 3), padding=(1, 1))


def test_a_grid_stands_for_a_chip():
    options, shape = tenport.plan_conv_weights(LAYER, (4, 2), free_l1=1 << 20, shard_layout="block")
    counts = {"in_splits": 4, "out_splits": 4, "in_channels_multiple": 64, "out_channels_multiple": 128}
    assert (options, shape) == ({"layout": "block_sharded", "dtype": "bfloat16", **counts}, (1, 1, 576, 128))


@pytest.mark.parametrize(
    ("layer", "chip", "config", "error", "cause"),
    [
        (LAYER._replace(stride=(0, 1)), "wormhole", {}, ValueError, "stride must be at least 1"),
        (LAYER._replace(padding=(1, 1, 1)), "wormhole", {}, ValueError, "two or four sides"),
        (LAYER._replace(kernel_size=3), "wormhole", {}, TypeError, "kernel_size is 3; it must be two integers"),
        (LAYER._replace(groups=-1), "wormhole", {}, ValueError, "groups is -1"),
        (LAYER, "grayskull", {}, ValueError, "wormhole"),
        (LAYER, object(), {}, ValueError, "or a core grid"),
        (LAYER, (8, 8), {}, ValueError, "free_l1"),
        (LAYER, "wormhole", {"free_l1": 1 << 31}, ValueError, "free_l1 is 2147483648"),
        (LAYER, (1 << 31, 8), {"free_l1": 1}, ValueError, "the grid's x is 2147483648"),
        (LAYER, "wormhole", {"input_channels": 8}, ValueError, "input_channels is 8, but the layer reads 64"),
        (LAYER, "wormhole", {"shard": "block"}, TypeError, "shard_layout"),
        (LAYER, "wormhole", {"enable_kernel_stride_folding": "off"}, TypeError, "True, False or None"),
        (LAYER, "wormhole", {"num_slices": 1 << 40}, ValueError, "num_slices"),
        (LAYER, "wormhole", {"enable_activation_reuse": True}, NotImplementedError, "enable_activation_reuse"),
    ],
)
def test_refusals_name_their_cause(layer, chip, config, error, cause):
    with pytest.raises(error, match=cause):
        tenport.plan_conv_weights(layer, chip, **config)
