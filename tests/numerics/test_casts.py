"""Casts against NumPy and ml_dtypes from narrow types, and against exact arithmetic from wide ones."""

import math
import random
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import tenport

SMALL_FLOATS = [
    *(f"float8_{name}" for name in "e3m4 e4m3 e4m3b11fnuz e4m3fn e4m3fnuz e5m2 e5m2fnuz e8m0fnu".split()),
    *("float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"),
]
FLOATS = [*SMALL_FLOATS, "float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (4, 8, 16, 32, 64)]
NARROW = [name for name in [*FLOATS, *INTEGERS, "bool"] if not name.endswith(("32", "64"))]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def dtype(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def cast(values, name, **options):
    return tenport.from_dlpack(values).convert(name, subbyte_padded=True, **options).to_numpy()


def all_values(name):
    bits = 1 if name == "bool" else (ml_dtypes.finfo if name in FLOATS else ml_dtypes.iinfo)(dtype(name)).bits
    return np.arange(1 << bits).astype(f"u{dtype(name).itemsize}").view(dtype(name))


def assert_same(ours, expected, source):
    """Bit for bit, but any NaN equals any other."""
    assert ours.dtype == expected.dtype
    word = f"u{ours.itemsize}"
    wrong = (ours.view(word) != expected.view(word)) & ~(np.isnan(ours.astype("f8")) & np.isnan(expected.astype("f8")))
    assert not wrong.any(), f"{source[wrong][:5]} gave {ours[wrong][:5]} as {ours.dtype}, not {expected[wrong][:5]}"


def check_integer_casts(values, exact):
    """`exact` holds the same numbers as Python's own."""
    truncated = np.array([math.trunc(x) if math.isfinite(x) else 0 if math.isnan(x) else x for x in exact], object)
    for name in INTEGERS:
        limits = ml_dtypes.iinfo(dtype(name))
        clamped = np.clip(truncated, int(limits.min), int(limits.max))
        assert cast(values, name, saturate=True).astype("u8" if name[0] == "u" else "i8").tolist() == clamped.tolist()
        fits = (clamped == truncated) & ~np.isnan(np.array(exact, float))
        assert cast(values[fits], name).tobytes() == cast(values[fits], name, saturate=True).tobytes()
        # Without a huge value beside them, floats take the quick way.
        modest = values[fits & (abs(truncated) < 2**30 - 1)]
        assert cast(modest, name).tobytes() == cast(modest, name, saturate=True).tobytes()
        misfits = np.flatnonzero(~fits)
        nearest = sorted(misfits[:: 1 + len(misfits) // 2000], key=lambda i: abs(truncated[i] - clamped[i]))[:3]
        for index in [*misfits[:1], *misfits[-1:], *nearest]:
            with pytest.raises(OverflowError, match="at index 0 "):
                cast(values[index : index + 1], name)
            among_zeros = np.zeros(100, values.dtype)
            among_zeros[place := index % 100] = values[index]
            if values.dtype != dtype("float8_e8m0fnu"):
                with pytest.raises(OverflowError, match=f"at index {place} "):
                    cast(among_zeros, name)


@pytest.mark.parametrize("source", NARROW)
def test_every_value_of_a_narrow_type(source):
    values = all_values(source)
    wide = values.astype(np.float32)
    for name in FLOATS:
        assert_same(cast(values, name), values if name == source else wide.astype(dtype(name)), wide)
    np.testing.assert_array_equal(cast(values, "bool"), wide != 0)
    for name in ("complex64", "complex128"):
        np.testing.assert_array_equal(cast(values, name), wide.astype(name))
    check_integer_casts(values, wide.tolist())


def finite_magnitudes(name):
    values = all_values(name).astype(np.float64)
    return np.unique(np.abs(values[np.isfinite(values)]))


def boundaries(name):
    """Each value, each midpoint, and the same for a step past the largest value."""
    values = finite_magnitudes(name)
    values = np.append(values, 2 * values[-1] - values[-2] if name != "float8_e8m0fnu" else 2 * values[-1])
    return np.concatenate([values, (values[1:] + values[:-1]) / 2, values[:1] / 2, [0, 1e-44, 3e38, np.inf, np.nan]])


def around(points):
    near = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])
    return np.concatenate([near, -near])


@pytest.mark.parametrize("name", [*SMALL_FLOATS, "float16", "bfloat16"])
def test_float32_at_every_rounding_boundary(name):
    values = around(boundaries(name).astype(np.float32))
    assert_same(cast(values, name), values.astype(dtype(name)), values)
    if name in SMALL_FLOATS:
        limits = ml_dtypes.finfo(dtype(name))
        clamped = np.clip(values, np.float32(limits.min), np.float32(limits.max))
        assert_same(cast(values, name, saturate=True), clamped.astype(dtype(name)), values)


def rounded_exactly(value, name):
    """The nearest number with the type's precision, ties to even. It may lie beyond the type's range."""
    if value == 0 or not math.isfinite(value):
        return float(value)
    limits, size = ml_dtypes.finfo(dtype(name)), Fraction(abs(value))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= Fraction(2) ** exponent > size
    quantum = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    return math.copysign(float(min(round(size / quantum) * quantum, 2**1000)), value)


def check_float_cast(values, name):
    exact = np.array([rounded_exactly(value, name) for value in values.tolist()])
    if name == "float8_e8m0fnu":
        # It has no zero to round to.
        values, exact = values[exact != 0], exact[exact != 0]
    assert_same(cast(values, name), exact.astype(dtype(name)), values)


@pytest.mark.parametrize("name", FLOATS[:-1])
def test_float64_is_rounded_once(name):
    points = boundaries("bfloat16")[::50] * (1 + 2.0**-24) if name == "float32" else boundaries(name)
    points = points[:: 1 + len(points) // 1500]
    check_float_cast(around(np.append(points, [1e-300, 1e300, 1 + 2.0**-24, 1 + 3 * 2.0**-24])), name)


def hard_integers():
    rng = random.Random(0)
    ties = [
        (1 << high) + (odd << low)
        for high in range(1, 65)
        for low in {max(0, high - p) for p in (1, 2, 3, 4, 8, 11, 24, 53)}
        for odd in (0, 1, 3)
    ]
    numbers = {tie + nudge for tie in ties for nudge in (-1, 0, 1)} | {
        rng.getrandbits(rng.randint(1, 64)) for _ in range(300)
    }
    return sorted(numbers | {-number for number in numbers})


@pytest.mark.parametrize("source", ["int32", "uint32", "int64", "uint64"])
def test_wide_integers_against_exact_arithmetic(source):
    limits = np.iinfo(source)
    exact = [number for number in hard_integers() if limits.min <= number <= limits.max]
    values = np.array(exact, source)
    check_integer_casts(values, exact)
    np.testing.assert_array_equal(cast(values, "bool"), values != 0)
    for name in FLOATS:
        check_float_cast(values[:: 5 if name in SMALL_FLOATS else 1], name)
        if name == "bfloat16":
            # Up to 2^24 they are rounded as float32.
            for most in (2**24 - 1, 2**25 - 1):
                check_float_cast(values[abs(values.astype(float)) <= most], name)
        if source == "int64" and name not in SMALL_FLOATS:
            # Without a wider value beside them, these go through int32.
            check_float_cast(values[values == values.astype(np.int32)], name)


@pytest.mark.parametrize("source", ["float32", "float64"])
def test_wide_floats_truncate_to_integers(source):
    points = [float(2**bits + nudge) for bits in (0, 3, 4, 7, 8, 15, 16, 30, 31, 32, 63, 64) for nudge in (-1, 0, 1)]
    values = around(np.array([*points, 0.5, np.inf, np.nan], source))
    check_integer_casts(values, values.tolist())
    np.testing.assert_array_equal(cast(values, "bool"), values != 0)


def test_complex_casts_each_part():
    parts = np.random.default_rng(0).standard_normal(2000) * 1000
    values = parts.view(np.complex128)
    np.testing.assert_array_equal(cast(values, "complex64"), values.astype(np.complex64))
    halves = tenport.from_dlpack(values).convert("complex32")
    assert bytes(halves.raw()) == parts.astype(np.float16).tobytes()
    np.testing.assert_array_equal(halves.convert("complex128").to_numpy().view("f8"), parts.astype("f2"))
    assert cast(np.array([0, 1j, -0.0, 2]), "bool").tolist() == [False, True, False, True]
