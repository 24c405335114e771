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
    assert diff({}, {"dtype": dtype, "hides_weight": True}).passed
    assert diff({"dtype": "q8_0"}, {"dtype": dtype}).passed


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
