"""Comparison against float64 NumPy."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import tenport

SHAPE = (3, 301, 413)


def noise(seed):
    return np.random.default_rng(seed).standard_normal(SHAPE)


def with_specials(values, seed):
    rng = np.random.default_rng(seed)
    values.flat[rng.integers(0, 5000, 900) * 70] = rng.choice([np.nan, np.inf, -np.inf], 900)
    return values


def with_outlier(values):
    values.flat[0] = 1e9
    return values


def masked(values):
    return values + np.triu(np.full(SHAPE, -np.inf), 1)


CASES = {
    "close": lambda: (noise(0).astype(ml_dtypes.bfloat16), noise(0).astype("f4")),
    "unrelated": lambda: (noise(0).astype("f4"), noise(1).astype("f2")),
    "opposite": lambda: (-noise(0), noise(0)),
    "large mean": lambda: (1e9 + noise(0) * 1e-2, 1e9 + (noise(0) + noise(1)) * 1e-2),
    "large float32 mean": lambda: ((1e6 + noise(0)).astype("f4"), (1e6 + noise(0) + noise(1)).astype("f4")),
    "outlier first": lambda: (with_outlier(noise(0)), noise(0)),
    "near float32's limits": lambda: ((noise(0) * 5e37).astype("f4"), (noise(1) * 1e-41).astype("f4")),
    "zeros in the reference": lambda: (np.maximum(noise(0) + noise(1) / 99, 0), np.maximum(noise(0), 0)),
    "special values": lambda: (with_specials(noise(0), 1).astype("f4"), with_specials(noise(0), 2)),
    "ties": lambda: ((noise(0) * 3).astype("i1"), np.round(noise(0) * 3).astype("i4")),
    "int64 and float": lambda: ((noise(0) * 1e6).astype("i8"), noise(0) * 1e6),
    "growing errors": lambda: (np.arange(noise(0).size).reshape(SHAPE) * 1.01, noise(0)),
    "complex": lambda: ((noise(0) + 1j * noise(1)).astype("c8"), noise(0) + 1j * noise(2)),
    "complex and real": lambda: ((noise(0) + 0.1j * noise(1)).astype("c8"), (noise(0) * 9).astype("i8")),
    "complex special values": lambda: (with_specials(noise(0), 1) + 1j * noise(1), noise(0) + 1j * noise(2)),
    "causal mask": lambda: (masked(noise(0)).astype("f2"), masked(noise(0)).astype("f4")),
    "mask first": lambda: (masked(noise(0) + 1e6)[..., ::-1].astype("f4"), masked(noise(0) + 1e6)[..., ::-1].copy()),
    "signed and unsigned": lambda: ((noise(0) * 1e12).astype("i8"), abs(noise(0) * 1e12).astype("u8")),
    "narrow ties": lambda: (np.round(noise(0))[..., :3], np.round(noise(1))[..., :3]),
    "narrow matrix": lambda: (np.round(noise(0))[0, :, :11], np.round(noise(1))[0, :, :11]),
}
LAYOUTS = {
    "row-major": lambda x: x,
    "column-major": np.asfortranarray,
    "tiled": lambda x: tenport.from_dlpack(x).convert(layout="tile", tile=(4, 32), pad_value=7),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("case", CASES)
def test_agrees_with_numpy(case, layout):
    actual, expected = CASES[case]()
    found = tenport.compare(actual, LAYOUTS[layout](expected), atol=1e-3, rtol=1e-3)

    a, b = (x.astype("c16" if "complex" in case else "f8").ravel() for x in (actual, expected))
    finite = np.isfinite(a) & np.isfinite(b)
    error = np.where(finite, abs(a - b), 0)
    relative = np.where(error > 0, error / abs(b), 0)
    pcc = np.corrcoef(a[finite] - a[finite][1], b[finite] - b[finite][1])[0, 1].real
    assert found.pcc == pytest.approx(0 if found.nan_mismatch_count + found.inf_mismatch_count else pcc, abs=1e-11)
    assert (found.max_abs_error, found.max_rel_error) == pytest.approx((error.max(), relative.max()), rel=1e-15)
    assert (found.max_abs_index, found.max_rel_index) == (error.argmax(), relative.argmax())
    assert found.mismatch_count == np.count_nonzero(~np.isclose(a, b, 1e-3, 1e-3, equal_nan=True))
    assert found.nan_mismatch_count == np.count_nonzero(np.isnan(a) != np.isnan(b))
    assert found.inf_mismatch_count == np.count_nonzero(~finite & ~np.isnan(a) & ~np.isnan(b) & (a != b))

    metrics = (found.rel_l2_error, found.mean_abs_error, found.sqnr, found.cosine_similarity)
    if found.nan_mismatch_count + found.inf_mismatch_count:
        assert metrics == (np.inf, np.inf, -np.inf, 0)
    else:
        a, b, norm = a[finite], b[finite], np.linalg.norm
        l2, cosine = norm(a - b) / norm(b), np.vdot(a, b).real / norm(a) / norm(b)
        assert metrics == pytest.approx((l2, abs(a - b).mean(), -20 * np.log10(l2), cosine), rel=1e-10, abs=1e-14)


def test_huge_integers_keep_their_correlation():
    steps = np.random.default_rng(0).integers(0, 50, (2, 100_000))
    found = tenport.compare(2**62 + steps[0], 2**62 + steps[0] + steps[1])
    assert found.pcc == pytest.approx(np.corrcoef(steps[0], steps[0] + steps[1])[0, 1], abs=1e-12)
    assert (found.max_abs_error, found.mismatch_count) == (49, np.count_nonzero(steps[1]))


def test_threads_do_not_change_the_result():
    results = set()
    for threads in (1, 2, 5, 0):
        tenport.set_num_threads(threads)
        results.add(tenport.compare(noise(0), noise(1)))
    assert len(results) == 1


def test_a_wide_transpose_counts_each_pair_once():
    values = np.zeros((1100, 1300), "f4")
    found = tenport.compare(np.asfortranarray(values + 1), values)
    assert (found.mismatch_count, found.max_abs_index) == (values.size, 0)


@pytest.mark.parametrize("seed", range(40))
def test_the_first_of_equal_errors_is_named_in_any_strides(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 7, 33, 130], 3)
    a, b = (rng.integers(1, 4, shape + 1).astype("f4")[1:, 1:, 1:] for _ in range(2))
    a[rng.random(shape) < rng.choice([0, 0.9, 0.999])] = 2
    order = rng.permutation(3)
    found = tenport.compare(a, b.transpose(order).copy().transpose(np.argsort(order)))
    first = [error.argmax() if error.any() else -1 for error in (abs(a - b), abs(a - b).astype("f8") / b)]
    assert [found.max_abs_index, found.max_rel_index] == first


def test_complex_numbers_differ_at_any_size():
    for scale in 1e-300, 1.0, 1e300:
        found = tenport.compare(np.array([3 + 4j]) * scale, np.zeros(1))
        assert found.max_abs_error == pytest.approx(5 * scale, rel=1e-15, abs=0)


def test_the_new_metrics_stay_out_of_the_tuple_and_survive_a_pickle():
    found = pickle.loads(pickle.dumps(tenport.compare(np.array([3, 5]), np.array([[3, 4]]))))
    assert (len(found), found.rel_l2_error) == (9, 0.2)
    assert "mean_abs_error=0.5" in repr(found)
