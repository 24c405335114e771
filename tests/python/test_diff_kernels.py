"""ggml's ops are held to their own inputs and to the golden run's functions, so that noise hides no fault."""

from contextlib import suppress

import numpy as np
import pytest

import tenport
from tenport import OperandInfo
from test_diff_quantised import WEIGHT, X, projection, quantised

_rng = np.random.default_rng(2)
CAUSAL = np.where(np.tri(24, 32, 8, dtype=bool), 0, -np.inf).astype("f4")
LEAKY = np.where(np.tri(24, 32, 9, dtype=bool), 0, -np.inf).astype("f4")


def announce(hooks, ops, scopes=None):
    """Each op is a name, inputs, an output and maybe attributes. "in_place" before its inputs overwrites the first."""
    ids = {}
    for index, (name, inputs, output, *attributes) in enumerate(ops):
        in_place = isinstance(next(iter(inputs), None), str)
        operands = [*inputs[in_place:], output]
        *inputs, made = (OperandInfo(x, id=ids.setdefault(id(x), len(ids) + 1)) for x in operands)
        if in_place:
            inputs[0] = OperandInfo(output.copy(), id=inputs[0].id, direction="in_place")
        scope = (scopes or {}).get(name, "")
        hooks.announce("after_op", name, inputs, [made], index=index, scope=scope, attributes=dict(*attributes))


def diff_ops(tmp_path, golden, actual):
    """A live diff must name the same ops."""
    for folder, ops in ("golden", golden), ("actual", actual):
        with (hooks := tenport.Hooks()).dump(tmp_path / folder):
            announce(hooks, ops)
    found = tenport.diff(tmp_path / "golden", tmp_path / "actual")
    with suppress(AssertionError), tenport.diff_live(tmp_path / "golden", hooks=hooks) as live:
        announce(hooks, actual)
    assert live.passed == found.passed and names(live) in ([], names(found))
    return found


def softmax(scores):
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True)


def names(found):
    return [op.name for op in found.culprits]


def test_the_steps_of_numpy_only_show_the_result(tmp_path):
    golden, shown = projection()
    for name in "detach", "to", "resolve_conj", "resolve_neg":
        golden.append((f"aten.{name}", [shown], shown := shown.copy()))
    assert diff_ops(tmp_path, golden, projection()[0]).passed


@pytest.mark.parametrize("in_place", [[], ["in_place"]])
@pytest.mark.parametrize(
    ("mask", "scale", "culprits"), [(CAUSAL, 1, []), (LEAKY, 1, ["SOFT_MAX"]), (CAUSAL, 1.1, ["SOFT_MAX"])]
)
def test_a_softmax_is_held_to_its_mask_and_scale(tmp_path, mask, scale, culprits, in_place):
    runs = []
    for dtype, used, factor in (None, CAUSAL, 1), ("q4_0", mask, scale):
        ops, scores = projection(WEIGHT[:32], dtype)
        shares = softmax(scores * np.float32(factor / 16) + used)
        runs.append([*ops, ("SOFT_MAX", [*in_place, scores, CAUSAL], shares, {"scale": 1 / 16, "max_bias": 0.0})])
    assert names(diff_ops(tmp_path, *runs)) == culprits


def with_sinks(scores, sinks):
    return softmax(np.concatenate([scores, np.broadcast_to(sinks[:, None, None], (4, scores.shape[1], 1))], -1))[
        ..., :-1
    ]


def gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


ROW_OPS = {
    "RMS_NORM": lambda x: x / np.sqrt((x**2).mean(1, keepdims=True) + 0.5),
    "NORM": lambda x: (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.5),
    "SILU": lambda x: x / (1 + np.exp(-x)),
    "GELU": gelu,
    "RELU": lambda x: np.maximum(x, 0),
    "SWIGLU": lambda x, up: x / (1 + np.exp(-x)) * up,
    "GEGLU": lambda x, up: gelu(x) * up,
    "REGLU": lambda x, up: np.maximum(x, 0) * up,
    "MUL": lambda x, gain: x * gain,
}


@pytest.mark.parametrize("factor", [1, 1.05])
@pytest.mark.parametrize("name", ROW_OPS)
def test_a_row_wise_op_is_held_to_its_own_inputs(tmp_path, name, factor):
    runs, others = [], [X[0, :128].copy()] if name == "MUL" else [X[:, :128].copy()] if "GLU" in name else []
    for dtype, gain in (None, 1), ("q4_0", factor):
        ops, x = projection(WEIGHT / 16, dtype)
        made = ROW_OPS[name](x, *others) * np.float32(gain)
        runs.append([*ops, (name, [x, *others], made, {"eps": 0.5} if "NORM" in name else {})])
    found = diff_ops(tmp_path, *runs)
    assert found.passed if factor == 1 else names(found) == [name]


@pytest.mark.parametrize("is_zeroed", [False, True])
@pytest.mark.parametrize("rows", [1, 2])
def test_each_expert_is_held_to_its_own_inputs(tmp_path, rows, is_zeroed):
    runs, experts = [], WEIGHT.reshape(4, 32, 256).copy()
    x, chosen = np.stack([X, X[::-1]][:rows], 1), np.int32([[token % 3, 3] for token in range(24)])
    # Beside the other tokens, this one is next to nothing.
    x[5] /= 100
    for stored in quantised(experts, "q8_0"), quantised(experts, "q4_0"):
        made = (stored.convert("float32").to_numpy()[chosen] @ x[..., None])[..., 0].copy()
        made[5, 1] *= not (is_zeroed and runs)
        runs.append([("input", [], x), ("MUL_MAT_ID", [stored, x, chosen], made)])
    found = diff_ops(tmp_path, *runs)
    assert "Row 11 of its output0" in found.culprit.reason if is_zeroed else found.passed


KEYS, VALUES = _rng.standard_normal((2, 2, 32, 32), "f4")
FLASH = {"scale": 0.125, "max_bias": 0.0, "logit_softcap": 0.0}


def attention(queries, mask, keys=KEYS, values=VALUES):
    """Four heads, of which two share their keys."""
    shares = softmax(queries @ keys.repeat(2, 0).swapaxes(1, 2) / 8 + mask)
    return (shares @ values.repeat(2, 0)).swapaxes(0, 1).copy()


def queries_of(dtype):
    ops, flat = projection(WEIGHT / 16, dtype)
    return [*ops, ("PERMUTE", [flat], heads := flat.reshape(24, 4, 32).swapaxes(0, 1).copy())], heads


@pytest.mark.parametrize(("mask", "culprits"), [(CAUSAL, []), (LEAKY, ["FLASH_ATTN_EXT"])])
def test_flash_attention_is_held_to_its_own_inputs(tmp_path, mask, culprits):
    runs = []
    for (ops, queries), used in (queries_of(None), CAUSAL), (queries_of("q4_0"), mask):
        runs.append([*ops, ("FLASH_ATTN_EXT", [queries, KEYS, VALUES, CAUSAL], attention(queries, used), FLASH)])
    assert names(diff_ops(tmp_path, *runs)) == culprits


@pytest.mark.parametrize("factor", [1, 1.2])
@pytest.mark.parametrize("extras", ["", "sinks", "mask sinks", "mask alibi"])
@pytest.mark.parametrize("name", ["FLASH_ATTN_EXT", "SOFT_MAX"])
def test_each_token_of_any_attention_is_checked(tmp_path, name, extras, factor):
    x, runs = _rng.standard_normal((100, 256), "f4"), []
    mask = -np.abs(np.arange(100)[:, None] % 32 - np.arange(32)).astype("f4") * ("mask" in extras)
    slopes = np.float32([1 / 4, 1 / 16, 1 / 64, 1 / 256] if "alibi" in extras else [1] * 4)[:, None, None]
    sinks = np.float32([1, 2, 3, 4] if "sinks" in extras else [-np.inf] * 4)
    given = [mask] * ("mask" in extras) + [sinks] * ("sinks" in extras)
    for dtype in "q8_0", "q4_0":
        flat = x @ (stored := quantised(WEIGHT / 16, dtype)).convert("float32").to_numpy().T
        heads = flat.reshape(100, 4, 32).swapaxes(0, 1).copy()
        if name == "SOFT_MAX":
            inputs, made = [heads], with_sinks(heads / 8 + slopes * mask, sinks)
        else:
            shares = with_sinks(heads @ KEYS.repeat(2, 0).swapaxes(1, 2) / 8 + slopes * mask, sinks)
            inputs, made = [heads, KEYS, VALUES], (shares @ VALUES.repeat(2, 0)).swapaxes(0, 1).copy()
        made[0, 0] *= factor if runs else 1
        last = name, [*inputs, *given], made, FLASH | {"max_bias": 8.0 * ("alibi" in extras)}
        runs.append([("input", [], x), ("MUL_MAT", [stored, x], flat), ("HEADS", [flat], heads), last])
    found = diff_ops(tmp_path, *runs)
    assert found.passed if factor == 1 else "Row 0 of its output0 is 20.0% off" in found.culprit.reason


@pytest.mark.parametrize(("name", "culprits"), [("SWIGLU", []), ("GEGLU", ["GEGLU"])])
@pytest.mark.parametrize("golden_name", ["SWIGLU", "silu_and_mul"])
def test_an_op_is_held_to_the_function_of_the_golden_one(tmp_path, golden_name, name, culprits):
    runs, up = [], X[:, :128].copy()
    for dtype, announced, function in (None, golden_name, "SWIGLU"), ("q4_0", name, name):
        ops, x = projection(WEIGHT / 8, dtype)
        runs.append([*ops, (announced, [x, up], ROW_OPS[function](x, up))])
    assert names(diff_ops(tmp_path, *runs)) == culprits


@pytest.mark.parametrize(("mask", "scale"), [(CAUSAL, 1), (LEAKY, 1), (CAUSAL, 1.05)])
def test_a_sound_kernel_with_a_wrong_mask_or_scale_is_named(tmp_path, mask, scale):
    (golden, due), (actual, found) = projection(WEIGHT[:32]), projection(WEIGHT[:32], "q4_0")
    golden.append(("masked_softmax", [due], softmax(due / 16 + CAUSAL)))
    shares = softmax(found * np.float32(scale / 16) + mask)
    actual.append(("SOFT_MAX", [found, mask], shares, {"scale": scale / 16, "max_bias": 0.0}))
    found = diff_ops(tmp_path, golden, actual)
    assert found.passed if mask is CAUSAL and scale == 1 else names(found) == ["SOFT_MAX"]


@pytest.mark.parametrize("fault", [None, "row", "order"])
def test_rounding_may_make_a_router_pick_another_expert(tmp_path, fault):
    (golden, due), (actual, found) = projection(WEIGHT[:2]), projection(WEIGHT[:2], "q4_0")
    fused = np.random.default_rng(3).standard_normal((2, 64, 256), "f4")
    # Two tokens are all but a tie.
    x = np.concatenate(
        [X[:22], X[22:] - np.outer((due[22:] @ [1, -1]), (apart := WEIGHT[0] - WEIGHT[1]) / (apart @ apart))]
    )
    x, router = x.astype("f4"), actual[1][1][0]
    scores = x @ router.convert("float32").to_numpy().T
    x[22:] -= np.float32(1e-4) * np.sign(scores[22:] @ np.float32([1, -1]))[:, None] * apart
    due, found = x @ WEIGHT[:2].T, x @ router.convert("float32").to_numpy().T
    assert (due.argmax(1) != found.argmax(1))[22:].all()
    made = (fused[:, 32:][np.argsort(-due)] @ x[:, None, :, None])[..., 0].copy()
    golden = [("input", [], x), ("linear", [x, WEIGHT[:2]], due), ("experts", [x, due, fused], made)]
    ups = fused[:, 32:].copy()
    ups[1, 7] *= fault != "row"
    experts, rows = quantised(ups, "q4_0"), x[:, None].copy()
    chosen = np.argsort(found if fault == "order" else -found).astype("i4")
    made = (experts.convert("float32").to_numpy()[chosen] @ rows[..., None])[..., 0].copy()
    actual = [("input", [], x), ("MUL_MAT", [router, x], found), ("RESHAPE", [x], rows)]
    actual += [
        ("ARGSORT", [found], chosen, {"order": int(fault != "order")}),
        ("MUL_MAT_ID", [experts, rows, chosen], made),
    ]
    found = diff_ops(tmp_path, golden, actual)
    assert found.passed == (not fault) and (fault != "row" or "Row 39 of its input0" in found.culprit.reason)


def test_flash_attention_may_sum_a_long_context_in_half_precision(tmp_path):
    keys, values = _rng.standard_normal((2, 2, 8192, 32), "f4")
    values, mask, runs = values + 1, np.zeros((24, 8192), "f4"), []
    for ops, queries in queries_of("q8_0"), queries_of("q4_0"):
        scores, total = queries @ keys.repeat(2, 0).swapaxes(1, 2) / 8, np.zeros((4, 24, 32), "f2")
        shares, shared = np.exp(scores - scores.max(-1, keepdims=True)), values.repeat(2, 0)
        for cell in range(8192):
            total = (total + shares[..., cell, None] * shared[:, None, cell]).astype("f2")
        made = (total / shares.sum(-1, keepdims=True)).swapaxes(0, 1).copy()
        runs.append([*ops, ("FLASH_ATTN_EXT", [queries, keys, values, mask], made, FLASH)])
    assert diff_ops(tmp_path, *runs).passed


@pytest.mark.parametrize("name", ["FLASH_ATTN_EXT", "SOFT_MAX"])
def test_a_write_to_a_cache_is_not_blamed_for_attention(tmp_path, name):
    (golden, x), (actual, _) = projection(WEIGHT / 16), projection(WEIGHT / 16)
    x_again, cache = actual[1][2], np.zeros((64, 128), "f2")
    cache[:24] = x
    due, shares = softmax(x @ x.T / 128 + CAUSAL[:, 8:]) @ x, softmax(x @ x.T / 128 + LEAKY[:, 8:])
    golden.append(("sdpa", [x], due))
    actual.append(("SET_ROWS", [x_again, np.arange(24)], cache))
    if name == "SOFT_MAX":
        actual.append(("KQ", [cache, x_again], scores := x @ x.T))
        actual.append((name, [scores, CAUSAL[:, 8:].copy()], shares, {"scale": 1 / 128, "max_bias": 0.0}))
        actual.append(("KQV", [cache, shares], shares @ x))
    else:
        actual.append((name, [x_again, cache], shares @ x))
    assert names(diff_ops(tmp_path, golden, actual)) == [name]


SQUARE, BIAS = _rng.standard_normal((256, 256), "f4") / 16, _rng.standard_normal(256, "f4") / 10


def product(weight, x, dtype="q4_0"):
    stored = quantised(weight, dtype)
    return "MUL_MAT", [stored, x], x @ stored.convert("float32").to_numpy().T


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("name", ["aten.linear", "aten.mm"])
def test_a_square_weight_must_be_the_right_way_round(tmp_path, name, is_transposed, has_bias):
    given = [SQUARE, BIAS] if name == "aten.linear" else [SQUARE.T.copy(), BIAS]
    golden = [("input", [], X), (name, [X, *given[: 1 + has_bias]], due := X @ SQUARE.T + BIAS * has_bias)]
    actual = [("input", [], X), product(SQUARE.T.copy() if is_transposed else SQUARE, X)]
    if has_bias:
        actual.append(("ADD", [actual[-1][2], BIAS], actual[-1][2] + BIAS))
    # A small residual branch hardly shows in the result.
    golden += [("aten.mul", [due], small := due / 16), ("aten.add", [small, X], small + X)]
    actual += [("SCALE", [actual[-1][2]], small := actual[-1][2] / 16, {"scale": 1 / 16, "bias": 0.0})]
    found = diff_ops(tmp_path, golden, [*actual, ("ADD", [small, X], small + X)])
    assert names(found) == ["MUL_MAT"] * is_transposed and found.passed != is_transposed
    assert not is_transposed or "the golden one transposed" in found.culprit.reason


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("write", ["SET_ROWS", "other scope"])
def test_noise_does_not_hide_what_is_written_to_a_cache(tmp_path, write, has_bias):
    for folder, dtype, is_biased in ("golden", "q8_0", True), ("actual", "q4_0", has_bias):
        ops, empty = [("input", [], X), product(SQUARE, X, dtype)], np.zeros((32, 256), "f4")
        if is_biased:
            ops.append(("ADD", [ops[-1][2], BIAS], ops[-1][2] + BIAS))
        cache = np.concatenate([rows := ops[-1][2], empty[24:]])
        ops += [("SET_ROWS", [rows, np.arange(24), empty], cache)]
        ops += [("VIEW", [cache], keys := cache[:24], {"offset": 0, "nb": [4, 1024, 24576, 24576]})]
        ops += [("MUL_MAT", [keys, X], X @ keys.T)]
        with (hooks := tenport.Hooks()).dump(tmp_path / folder):
            announce(hooks, ops, scopes={"SET_ROWS": folder * (write != "SET_ROWS")})
    found = tenport.diff(tmp_path / "golden", tmp_path / "actual")
    assert found.passed if has_bias else found.culprit.index == 1 and "not get the bias" in found.culprit.reason


@pytest.mark.parametrize(("gain", "reason"), [(1.05, "The scale of its input0"), (1, "Its scale is")])
def test_a_wrong_scale_is_named_below_the_noise(tmp_path, gain, reason):
    name, inputs, made = product(WEIGHT * np.float32(gain), X)
    actual = [("input", [], X), (name, inputs, made * np.float32(1.02 if gain == 1 else 1))]
    assert reason in diff_ops(tmp_path, projection()[0], actual).culprit.reason


def test_a_run_whose_every_step_is_right_may_drift_far(tmp_path):
    golden, actual = [("input", [], X)], [("input", [], X)]
    for weight in _rng.standard_normal((40, 256, 256), "f4") / 16:
        golden.append(("aten.linear", [golden[-1][2], weight], golden[-1][2] @ weight.T))
        actual.append(product(weight, actual[-1][2]))
    found = diff_ops(tmp_path, golden, actual)
    assert found.passed and found.result_error > 0.5
