import numpy as np
import pytest

import tenport

WEIGHT = np.random.default_rng(0).standard_normal((24, 6, 3, 3), np.float32)
SCALE = np.abs(WEIGHT).max((1, 2, 3)) / np.float32(127)
CODES = np.rint(WEIGHT * (1 / SCALE).reshape(-1, 1, 1, 1)).astype(np.int8)


def test_the_codes_go_wherever_a_tensor_goes(tmp_path):
    codes, scale = tenport.quantize(WEIGHT, "int8", dim=-4)
    assert (codes.is_lazy, codes.dtype, scale.dtype) == (True, "int8", "float32")
    assert np.array_equal(codes[5:1:-2, :, 1].to_numpy(), CODES[5:1:-2, :, 1])
    assert np.array_equal(codes.reshape(16, -1).T.to_numpy(), CODES.reshape(16, -1).T)
    shards = tenport.distribute(codes, 2, [tenport.Shard(1)]).shards
    assert shards[1].is_lazy and np.array_equal(shards[1].to_numpy(), CODES[:, 3:])
    ours, due = (tenport.prepare_conv_weights(each, 2, layout="gOIhw4i16o4i") for each in (codes, CODES))
    assert ours.raw() == due.raw()

    tenport.save(tmp_path / "q.safetensors", {"codes": codes, "scale": scale, "weight": WEIGHT})
    saved = tenport.load(tmp_path / "q.safetensors")
    assert np.array_equal(saved["codes"].to_numpy(), CODES) and np.array_equal(saved["scale"].to_numpy(), SCALE)
    for source in saved["weight"], tenport.scaled(saved["codes"], SCALE.reshape(-1, 1, 1, 1)):
        assert np.array_equal(tenport.quantize(source, dim=0)[0].to_numpy(), CODES)


def test_later_writes_reach_the_codes_and_not_the_scales():
    values, own = np.float32([127, 5, 6, 7]), np.float32([1])
    results = tenport.quantize(values), tenport.quantize(values, scale=own)
    values[1:], own[0] = [9, -1e30, np.nan], 2
    for codes, scale in results:
        assert (codes.to_numpy().tolist(), scale.to_numpy().tolist()) == ([127, 9, -128, 0], 1)


@pytest.mark.parametrize(
    ("shape", "dim", "scale_shape"), [((), None, ()), ((0, 3), None, ()), ((0, 3), 0, (0,)), ((0, 3), 1, (3,))]
)
def test_zeros_and_empty_tensors_get_the_least_scale(shape, dim, scale_shape):
    codes, scale = (each.to_numpy() for each in tenport.quantize(np.zeros(shape), dim=dim))
    assert np.array_equal(codes, np.zeros(shape)) and np.array_equal(scale, np.full(scale_shape, 2.0**-23))


def test_a_broadcast_is_read_once():
    codes, _ = tenport.quantize(np.broadcast_to(np.float32([1, -4]), (1 << 50, 2)))
    assert codes[-1].to_numpy().tolist() == [32, -127]
    with pytest.raises(MemoryError, match="scales"):
        tenport.quantize(np.broadcast_to(np.float32(1), 1 << 50), dim=0)


@pytest.mark.parametrize("scale", [None, SCALE])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "a NaN"), (-np.inf, "an infinity"), (1e39, "too large")])
def test_what_has_no_code_is_refused(value, name, scale):
    values = WEIGHT.astype(np.float64)
    values[17, 2, 1, 1] = value
    with pytest.raises(ValueError, match=f"{name}.* at index 17 of dimension 0"):
        tenport.quantize(values, dim=0, scale=scale)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": -5}, "dim is -5"),
        ({"dtype": "uint8"}, "dtype is uint8"),
        ({"scale": SCALE}, "unless dim names"),
        ({"dim": 1, "scale": SCALE}, r"scale has shape \[24\], but the values need \[6\]"),
        ({"dim": 2, "scale": np.ones((1, 1, 1, 3))}, "scale has shape"),
        ({"dim": 2, "scale": np.float32([1, 0, 1])}, r"scale\[1\] is 0"),
        *(({"scale": scale}, "positive, normal") for scale in (-1.0, 1e-40, np.inf, np.nan)),
        ({"values": np.ones(2, np.complex64)}, "real numbers"),
        ({"values": tenport.distribute(WEIGHT, 2, [tenport.Shard(0)])}, "values is sharded"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=message):
        tenport.quantize(**{"values": WEIGHT, **options})
