"""The verdict of assert_close."""

import numpy as np
import pytest

import tenport
from tenport import MeshTensor, Replicate, Shard

X = np.random.default_rng(0).standard_normal((40, 25)).astype("f4")
LIMITS = [{}, {"pcc": 0.9}, {"rel_l2": 10.0}, {"atol": 1e30}, {"rtol": 1e30}]


def with_values(value, where=7):
    changed = X.copy()
    changed.flat[where] = value
    return changed


@pytest.mark.parametrize("limits", LIMITS)
def test_no_nan_or_infinity_slips_through(limits):
    nan, infinity = with_values(np.nan), with_values(np.inf)
    for pair in [(with_values(np.nan, slice(2, None)), X), (X, nan), (infinity, X), (infinity, with_values(-np.inf))]:
        with pytest.raises(AssertionError, match="a NaN or an infinity"):
            tenport.assert_close(*pair, equal_nan=True, **limits)
    with pytest.raises(AssertionError, match="NaN on both sides"):
        tenport.assert_close(nan, nan, **limits)
    tenport.assert_close(nan, nan, equal_nan=True, **limits)
    tenport.assert_close(infinity, infinity, **limits)


@pytest.mark.parametrize("expected", [np.float32(3), np.full(100, 3.0), np.array([3.0, 3.001])])
def test_a_correlation_limits_the_error_where_there_is_none(expected):
    expected = np.asarray(expected)
    tenport.assert_close(np.asarray(np.flip(expected) * 1.002), expected, pcc=0.9999)
    with pytest.raises(AssertionError, match="L2"):
        tenport.assert_close(np.asarray(expected * 2), expected, pcc=0.99)


def test_zeros_and_empty_tensors():
    tenport.assert_close(np.zeros(5), np.zeros(5), pcc=0.99)
    tenport.assert_close(np.zeros((0, 3)), np.zeros((1, 0, 3)), pcc=0.99)
    for pair in [(np.ones(5), np.zeros(5)), (np.zeros_like(X), X)]:
        with pytest.raises(AssertionError):
            tenport.assert_close(*pair, pcc=0.5)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("limits", [{"pcc": 0.9}, {"rel_l2": 0.1}])
def test_squares_beyond_float64_hide_no_error(scale, limits):
    with pytest.raises(AssertionError):
        tenport.assert_close(X.astype("f8")[::-1] * scale, X.astype("f8") * scale, **limits)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "bfloat8_b"])
def test_without_limits_rounding_passes_and_a_scale_does_not(dtype):
    tenport.assert_close(tenport.from_dlpack(X).convert(dtype, "tile"), X)
    with pytest.raises(AssertionError):
        tenport.assert_close(tenport.from_dlpack(X * 1.05).convert(dtype, "tile"), X)


def test_integers_and_limits_of_zero_are_exact():
    near = np.nextafter(X, 9)
    tenport.assert_close(near, X)
    for pair, limits in [((near, X), {"atol": 0}), ((near, X), {"rel_l2": 0}), (np.array([[2**60], [2**60 + 1]]), {})]:
        with pytest.raises(AssertionError, match="beyond atol 0 and rtol 0"):
            tenport.assert_close(*pair, **limits)


@pytest.mark.parametrize("limits", [{"pcc": 0}, {"pcc": 99}, {"pcc": np.nan}, {"rel_l2": -1}, {"atol": np.nan}])
def test_senseless_limits_are_refused(limits):
    with pytest.raises(ValueError, match=next(iter(limits))):
        tenport.assert_close(X, X, **limits)


def test_each_device_is_compared():
    wrong = with_values(9, 999)
    replicas, halves = MeshTensor([X, None, wrong], 3, [Replicate()]), tenport.distribute(wrong, 2, [Shard(0)])
    assert [found and found.mismatch_count for found in tenport.compare_shards(replicas, X)] == [0, None, 1]
    for expected in X[None], tenport.distribute(X, 2, [Shard(0)]), tenport.distribute(X, 5, [Shard(1)]):
        assert [found.max_abs_index for found in tenport.compare_shards(halves, expected)] == [-1, 499]
    with pytest.raises(AssertionError, match=r"shard 2: .* at \[39, 24\]"):
        tenport.assert_close(replicas, X)
    with pytest.raises(ValueError, match=r"expected has \[25, 40\]"):
        tenport.assert_close(halves, X.reshape(25, 40))


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e3m4", "float6_e2m3fn", "float4_e2m1fn"])
def test_narrow_floats_may_round_near_zero_but_not_vanish(dtype):
    values = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    cast = tenport.from_dlpack(values).convert(dtype)
    tenport.assert_close(cast, values), tenport.assert_close(values, cast)
    with pytest.raises(AssertionError, match="relative L2 error is 1"):
        tenport.assert_close(tenport.from_dlpack(values * 1e-5).convert(dtype), values * 1e-5)
    values[np.unravel_index(np.abs(values).argmin(), values.shape)] += 1
    with pytest.raises(AssertionError, match="1 of 65536 pairs"):
        tenport.assert_close(cast, values)
