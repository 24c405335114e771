"""ggml's kernels are held to their own inputs, so that the noise which those carry hides no fault."""

import numpy as np
import pytest

import tenport
from tenport import OperandInfo
from test_diff_quantised import WEIGHT, X, projection, quantised

_rng = np.random.default_rng(2)
CAUSAL = np.where(np.tri(24, 32, 8, dtype=bool), 0, -np.inf).astype("f4")
LEAKY = np.where(np.tri(24, 32, 9, dtype=bool), 0, -np.inf).astype("f4")


def diff_ops(tmp_path, golden, actual):
    """Each op is a name, inputs, an output and maybe attributes. "in_place" before its inputs overwrites the first."""
    for folder, ops in ("golden", golden), ("actual", actual):
        ids = {}
        with (hooks := tenport.Hooks()).dump(tmp_path / folder):
            for index, (name, inputs, output, *attributes) in enumerate(ops):
                in_place = isinstance(next(iter(inputs), None), str)
                operands = [*inputs[in_place:], output]
                *inputs, made = (OperandInfo(x, id=ids.setdefault(id(x), len(ids) + 1)) for x in operands)
                if in_place:
                    inputs[0] = OperandInfo(output.copy(), id=inputs[0].id, direction="in_place")
                hooks.announce("after_op", name, inputs, [made], index=index, attributes=dict(*attributes))
    return tenport.diff(tmp_path / "golden", tmp_path / "actual")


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


def test_a_softmax_with_alibi_is_only_summed(tmp_path):
    runs, slope = [], np.arange(32, dtype="f4")[None].repeat(24, 0)
    for ops, scores in projection(WEIGHT[:32]), projection(WEIGHT[:32], "q4_0"):
        shares = softmax(scores / 16 + slope / 256)
        runs.append([*ops, ("SOFT_MAX", [scores, slope], shares, {"scale": 1 / 16, "max_bias": 8.0})])
    assert diff_ops(tmp_path, *runs).passed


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
