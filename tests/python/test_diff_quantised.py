"""A run with block-quantised weights passes by the steps of its blocks, and its faults are still named."""

import numpy as np
import pytest

import tenport
from toy_runs import scale

_rng = np.random.default_rng(1)
X, WEIGHT, GAIN = (_rng.standard_normal(shape, "f4") for shape in ((24, 256), (128, 256), (128,)))


def rounded(values, top):
    """The codes and scales of blocks of 32, whose largest value gets the code `top`."""
    blocks = values.reshape(-1, 32)
    scales = (np.abs(blocks).max(1, keepdims=True) / top).astype("f2")
    return np.round(blocks / np.where(scales == 0, 1, scales)).astype("i1"), scales


def quantised(values, dtype):
    codes, scales = rounded(values, {"q8_0": 127, "q4_0": 7}[dtype])
    if dtype == "q4_0":
        codes = (codes[:, :16] + 8).view("u1") | (codes[:, 16:] + 8).view("u1") << 4
    return tenport.from_raw(np.hstack([scales.view("u1"), codes.view("u1")]), shape=values.shape, dtype=dtype)


def run(hooks, dtype=None, x=X, weight=WEIGHT, gain=GAIN, spoil=None, hides_weight=False):
    """An input, a product and a gain. With a dtype it has ggml's names and rounds its activations, as ggml does."""
    hooks.announce("after_op", "input", [], [x], index=0)
    if dtype:
        stored = quantised(weight, dtype)
        product = np.multiply(*rounded(x, 127), dtype="f4").reshape(x.shape) @ stored.convert("float32").to_numpy().T
        name, inputs = "MUL_MAT", [tenport.Description(weight.shape, dtype) if hides_weight else stored, x]
    else:
        name, inputs, product = "mm", [x, weight.T], x @ weight.T
    if spoil:
        spoil(product)
    hooks.announce("after_op", name, inputs, [product], index=1)
    hooks.announce("after_op", "MUL" if dtype else "mul", [product, gain], [product * gain], index=2)


@pytest.fixture
def diff(tmp_path):
    def compare(golden, actual):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        for name, options in ("golden", golden), ("actual", actual):
            with (hooks := tenport.Hooks()).dump(folder / name):
                run(hooks, **options)
        return tenport.diff(folder / "golden", folder / "actual")

    return compare


@pytest.mark.parametrize("dtype", ["q8_0", "q4_0"])
def test_a_sound_run_passes_whichever_side_is_quantised(diff, dtype):
    assert diff({}, {"dtype": dtype}).passed and diff({"dtype": dtype}, {}).passed
    assert diff({"dtype": "q8_0"}, {"dtype": dtype}).passed


def test_a_run_does_not_pass_with_a_weight_that_has_no_values(diff):
    hidden = {"dtype": "q4_0", "hides_weight": True}
    assert "op 1, MUL_MAT, which was not checked: its input0 has no values" in str(found := diff({}, hidden))
    assert not found.passed and not found.culprit
    assert "its golden counterpart's input0 has no values" in str(found := diff(hidden, {"dtype": "q8_0"}))
    assert not found.passed and not found.culprit


def test_an_outlier_that_the_weight_ignores_still_coarsens_its_block(diff):
    x, weight = X.copy(), WEIGHT.copy()
    x[:, 5], weight[:, 5] = 100, 0
    found = diff({"x": x, "weight": weight}, {"x": x, "weight": weight, "dtype": "q8_0"})
    assert found.passed and found.ops[1].error > 0.07


@pytest.mark.parametrize("factor", [0, 2])
def test_one_wrong_row_is_named_below_the_noise_of_the_others(diff, factor):
    weight = WEIGHT.copy()
    weight[77] *= factor
    culprit = diff({}, {"dtype": "q4_0", "weight": weight}).culprit
    assert culprit.name == "MUL_MAT" and "Row 77 of its input0" in culprit.reason


def test_a_row_whose_scale_underflows_is_sound(diff):
    weight = WEIGHT.copy()
    weight[77] *= 1e-12
    assert diff({"weight": weight}, {"dtype": "q8_0", "weight": weight}).passed


def test_a_float_weight_is_held_to_its_own_rounding(diff):
    culprit = diff({}, {"dtype": "q4_0", "gain": GAIN * 1.02}).culprit
    assert culprit.name == "MUL" and "input1 is 2.00% off the golden one" in culprit.reason


def test_a_kernel_that_shrinks_its_result_does_not_excuse_itself(diff):
    assert diff({}, {"dtype": "q4_0", "spoil": lambda values: values.fill(0)}).culprit.name == "MUL_MAT"
    assert diff({}, {"dtype": "q8_0", "spoil": scale}).culprit.name == "MUL_MAT"


@pytest.mark.parametrize("hides_weight", [False, True])
def test_a_weight_that_both_runs_have_explains_nothing(diff, hides_weight):
    def add_noise(values):
        values += 0.1 * values.std() * np.random.default_rng(2).standard_normal(values.shape)

    found = diff({"dtype": "q4_0", "hides_weight": hides_weight}, {"dtype": "q4_0", "spoil": add_noise})
    assert found.culprit.name == "MUL_MAT"


@pytest.mark.parametrize(("row", "culprits"), [(1, []), (0, ["MUL_MAT"])])
def test_a_product_pairs_only_once_it_has_its_bias(tmp_path, row, culprits):
    bias, weight = GAIN, WEIGHT.copy()
    weight[77] *= row
    with (hooks := tenport.Hooks()).dump(tmp_path / "golden"):
        hooks.announce("after_op", "input", [], [X], index=0)
        hooks.announce("after_op", "addmm", [bias, X, WEIGHT.T], [result := X @ WEIGHT.T + bias], index=1)
        hooks.announce("after_op", "dropout", [result], [result.copy()], index=2)
    with hooks.dump(tmp_path / "actual"):
        stored = quantised(weight, "q4_0")
        product = X @ stored.convert("float32").to_numpy().T
        hooks.announce("after_op", "input", [], [X], index=0)
        hooks.announce("after_op", "MUL_MAT", [stored, X], [product], index=1)
        hooks.announce("after_op", "ADD", [product, bias], [product + bias], index=2)
    found = tenport.diff(tmp_path / "golden", tmp_path / "actual")
    assert [op.golden_name for op in found.ops] == ["input", None, "addmm"]
    assert [op.name for op in found.culprits] == culprits


def test_repair_finds_no_culprit_in_a_sound_run(tmp_path):
    with (hooks := tenport.Hooks()).dump(tmp_path):
        run(hooks)
    for spoil, culprits in (None, []), (lambda values: values.fill(0), ["MUL_MAT"]):
        with tenport.diff_live(tmp_path, repair=True, hooks=hooks) as live:
            run(hooks, "q4_0", spoil=spoil)
        assert [op.name for op in live.culprits] == culprits


@pytest.mark.parametrize(("change", "passes"), [(0.01, True), (0.1, False)])
def test_fusions_may_add_as_much_noise_as_the_nodes_have(tmp_path, change, passes):
    codes = np.round(X * 30).astype("i1")
    result = codes / np.float32(30)
    fused = result + change * _rng.standard_normal(X.shape, "f4")
    with (hooks := tenport.Hooks()).dump(tmp_path / "golden"):
        hooks.announce("after_op", "decode", [], [X])
    with hooks.dump(tmp_path / "actual"):
        hooks.announce("after_op", "DequantizeLinear", [codes], [result], index=0)
        hooks.announce("after_op", "onnxruntime.fusions", [result], [fused], index=1)
    assert tenport.diff(tmp_path / "golden", tmp_path / "actual").passed == passes


def test_rotary_heads_pair_in_either_convention(tmp_path):
    halves = X.reshape(1, 24, 4, 64).swapaxes(1, 2)
    neighbours = X.reshape(24, 4, 2, 32).swapaxes(2, 3).reshape(24, 4, 64)
    for name, values in ("golden", halves), ("actual", neighbours):
        with (hooks := tenport.Hooks()).dump(tmp_path / name):
            hooks.announce("after_op", name, [], [values])
    assert tenport.diff(tmp_path / "golden", tmp_path / "actual").ops[0].error == 0


def repeat_a_row(values):
    values[-1] = values[-2]


def drop_the_tail(values):
    values[:, -4:] = 0


def amplify(values):
    values *= 1.1


@pytest.mark.parametrize("spoil", [repeat_a_row, drop_the_tail, amplify])
@pytest.mark.parametrize("golden", [None, "q4_0"])
def test_a_product_is_held_to_its_own_inputs(diff, spoil, golden):
    x = X.copy()
    x[0, ::32] = 1000
    found = diff({"x": x, "dtype": golden}, {"x": x, "dtype": "q4_0", "spoil": spoil})
    assert found.culprit.name == "MUL_MAT" and "product of its own inputs" in found.culprit.reason


def interleaved(rows):
    return rows.reshape(2, 2, 32, -1).swapaxes(1, 2).reshape(rows.shape)


def diff_ops(tmp_path, golden, actual):
    """Each run is a list of a name, inputs and an output."""
    for folder, ops in ("golden", golden), ("actual", actual):
        with (hooks := tenport.Hooks()).dump(tmp_path / folder):
            for index, (name, inputs, output) in enumerate(ops):
                hooks.announce("after_op", name, inputs, [output], index=index)
    return tenport.diff(tmp_path / "golden", tmp_path / "actual")


def projection(weight=WEIGHT, dtype=None):
    """The first ops of a run, and their result."""
    if not dtype:
        return [("input", [], X), ("linear", [X, weight], result := X @ weight.T)], result
    stored = quantised(weight, dtype)
    return [("input", [], X), ("MUL_MAT", [stored, X], result := X @ stored.convert("float32").to_numpy().T)], result


@pytest.mark.parametrize(
    ("weight", "reason"),
    [
        (interleaved(WEIGHT), None),
        (interleaved(WEIGHT * (np.arange(128) != 1)[:, None]), "Row 2 of its input0"),
        (np.roll(WEIGHT, 64, 0), "Its input0 is 14"),
        (WEIGHT[:, ::-1].copy(), "Its input0 is 14"),
    ],
)
def test_a_product_that_is_like_nothing_has_its_weight_compared(tmp_path, weight, reason):
    (golden, due), (actual, found) = projection(), projection(weight, "q4_0")
    golden.append(("norm", [due], np.linalg.norm(due, axis=1)))
    actual.append(("NORM", [found], np.linalg.norm(found, axis=1)))
    found = diff_ops(tmp_path, golden, actual)
    assert found.ops[1].golden_name == "linear"
    assert reason in found.culprit.reason if reason else found.passed


def test_a_weight_that_is_like_no_golden_one_is_not_passed(tmp_path):
    (golden, due), (actual, found) = projection(), projection(WEIGHT * 4, "q4_0")
    golden[1:] = [("linear", [X, WEIGHT[:64]], due[:, :64].copy()), ("linear", [X, WEIGHT[64:]], due[:, 64:].copy())]
    golden.append(("cat", [golden[1][2], golden[2][2]], due))
    found = diff_ops(tmp_path, golden, [*actual, ("QUARTER", [found], found / 4)])
    assert not found.passed and "not checked: no golden op nearby has its weight" in str(found)


def test_a_gain_that_is_like_nothing_is_named(diff):
    culprit = diff({}, {"dtype": "q4_0", "gain": GAIN[::-1].copy()}).culprit
    assert culprit.name == "MUL" and "off the golden one" in culprit.reason


def test_a_gain_that_mutes_a_massive_value_is_sound(diff):
    weight, gain = WEIGHT.copy(), GAIN.copy()
    weight[5], gain[5] = 1000 * np.sign(X[0]), 1e-6
    options = {"x": X[:1], "weight": weight, "gain": gain}
    assert diff(options, {**options, "dtype": "q4_0"}).passed


@pytest.mark.parametrize(("factor", "culprits"), [(1, []), (0.7, ["ADD"])])
def test_a_sum_has_no_more_error_than_its_terms(tmp_path, factor, culprits):
    runs, other = [], X[:, :128].copy()
    for (ops, term), name, gain in (projection(), "add", 1), (projection(dtype="q4_0"), "ADD", factor):
        total = (term + other) * np.float32(gain)
        runs.append([("other", [], other), *ops, (name, [term, other], total), ("norm", [total], total / total.std())])
    assert [op.name for op in diff_ops(tmp_path, *runs).culprits] == culprits


@pytest.mark.parametrize(("factor", "culprits"), [(1, []), (-1, ["ROPE"])])
def test_a_rotation_pairs_however_wrong_it_is(tmp_path, factor, culprits):
    (golden, due), (actual, found) = projection(), projection(dtype="q4_0")
    terms = [due * np.float32(0.6), np.roll(due, 64, 1) * np.float32(0.8)]
    golden += [*(("mul", [due], term) for term in terms), ("add", terms, due := sum(terms))]
    actual.append(("ROPE", [found], found := (0.6 * found + factor * 0.8 * np.roll(found, 64, 1))))
    golden.append(("norm", [due], np.linalg.norm(due, axis=1)))
    actual.append(("NORM", [found], np.linalg.norm(found, axis=1)))
    assert [op.name for op in diff_ops(tmp_path, golden, actual).culprits] == culprits


@pytest.mark.parametrize(("top", "factor", "passes"), [(127, 1, True), (3, 1, True), (127, 1.06, False)])
def test_integer_codes_have_the_noise_of_their_own_spread(tmp_path, top, factor, passes):
    step = np.abs(WEIGHT).max() / np.float32(top)
    codes = np.round(WEIGHT / step).astype("i1")
    actual = [("input", [], X), ("int8_linear", [X, codes], X @ codes.T * step * np.float32(factor))]
    assert diff_ops(tmp_path, projection()[0], actual).passed == passes


def cached(dtype=None, cells=64, rotation=None, shift=0):
    """A projection goes into a transposed cache, element by element, and is read back."""
    ops, values = projection(dtype=dtype)
    if rotation is not None:
        ops.append(("MUL_MAT", [rotation, values], values := values @ rotation.T))
    places = (np.arange(24)[:, None] + cells * np.arange(128)).ravel()
    cache = np.zeros((cells * 128, 1), "f2")
    cache[places + shift, 0] = values.ravel()
    read = cache[places].reshape(values.shape).astype("f4")
    return [
        *ops,
        ("SET_ROWS", [values, places], cache),
        ("READ", [cache], read if rotation is None else read @ rotation),
    ]


HADAMARD = np.float32([[(-1) ** (row & col).bit_count() for col in range(128)] for row in range(128)]) / 128**0.5


@pytest.mark.parametrize("options", [{}, {"cells": 128}, {"rotation": HADAMARD}])
def test_a_cache_may_be_kept_in_any_way(tmp_path, options):
    assert diff_ops(tmp_path / "forth", cached(), cached("q8_0", **options)).passed
    assert diff_ops(tmp_path / "back", cached("q8_0", **options), cached()).passed
    assert diff_ops(tmp_path / "wrong", cached(), cached("q8_0", shift=1, **options)).culprit
