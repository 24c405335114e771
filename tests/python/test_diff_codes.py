"""A run in integer codes, as ONNX Runtime's int8 models make them, is held to the golden weights and activations."""

import numpy as np
import pytest

import tenport
from test_diff_kernels import BIAS, SQUARE, announce, names
from test_diff_quantised import X


def coded(values):
    step = np.abs(values).max() / np.float32(127)
    return np.round(values / step).astype("i1"), np.asarray(step)


def decoded(codes, step):
    return "DequantizeLinear", [codes, step], codes * step


def round_trip(values):
    codes, step = coded(values)
    return [("QuantizeLinear", [values, step], codes), decoded(codes, step)]


def linear(weight=SQUARE, bias=BIAS):
    ops = [("input", [], X), weights := decoded(*coded(weight.T.copy())), *round_trip(X)]
    ops.append(("MatMul", [ops[-1][2], weights[2]], ops[-1][2] @ weights[2]))
    ops += round_trip(ops[-1][2])
    return ops if bias is None else [*ops, ("Add", [ops[-1][2], bias], ops[-1][2] + bias)]


def residual(ops, names=("Mul", "Add")):
    """The branch is so small that no fault of it shows in the sum."""
    return [*ops, (names[0], [ops[-1][2]], small := ops[-1][2] / 64), (names[1], [small, X], small + X)]


def diff(tmp_path, golden, actual):
    for folder, ops in ("golden", golden), ("actual", actual):
        with (hooks := tenport.Hooks()).dump(tmp_path / folder):
            announce(hooks, ops)
    return tenport.diff(tmp_path / "golden", tmp_path / "actual")


GOLDEN = [("input", [], X), ("linear", [X, SQUARE, BIAS], X @ SQUARE.T + BIAS)]


def test_a_result_may_be_turned_into_codes_and_back(tmp_path):
    actual = linear()
    found = diff(tmp_path, GOLDEN, actual + round_trip(actual[-1][2]))
    assert found.passed and found.ops[-1].golden_name == "linear" and found.result_error == found.ops[-1].error


@pytest.mark.parametrize(
    ("options", "culprit", "reason"),
    [
        ({"bias": BIAS * 0}, "Add", "Its bias is 100% off"),
        ({"bias": None}, "MatMul", "It has nothing in place of input2"),
        ({"weight": SQUARE * np.float32(1.15)}, "MatMul", "Its scale is"),
    ],
)
def test_a_fault_near_the_noise_is_named(tmp_path, options, culprit, reason):
    found = diff(tmp_path, GOLDEN, linear(**options))
    assert names(found) == [culprit] and reason in found.culprit.reason


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_square_weight_must_be_the_right_way_round(tmp_path, is_transposed):
    golden = [GOLDEN[0], ("addmm", [BIAS, X, SQUARE.T.copy()], GOLDEN[1][2])]
    found = diff(tmp_path, residual(golden, ("mul", "add")), residual(linear(SQUARE.T if is_transposed else SQUARE)))
    assert names(found) == ["MatMul"] * is_transposed and found.passed != is_transposed


@pytest.mark.parametrize("is_flipped", [False, True])
def test_a_kernel_is_compared_whatever_is_folded_into_it(tmp_path, is_flipped):
    kernel, gain = SQUARE[:32, :9].reshape(32, 1, 3, 3), 1 + np.arange(32, dtype="f4") / 8
    # So smooth an image hardly tells the kernel from its transpose.
    patches = X[:, :1] + X[:, :9] / 100
    golden = [("input", [], patches), ("convolution", [patches, kernel], due := patches @ kernel.reshape(32, 9).T)]
    golden.append(("batch_norm", [due, gain], due * gain))
    codes, step = coded((kernel.swapaxes(2, 3) if is_flipped else kernel).copy() * gain[:, None, None, None])
    actual = [golden[0], ("ConvInteger", [patches, codes], patches @ codes.reshape(32, 9).T * step)]
    found = diff(tmp_path, golden, actual)
    assert "the codes of its weight" in found.culprit.reason if is_flipped else found.passed


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Swish": lambda x: x * sigmoid(x),
    "Mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "Relu": lambda x: np.maximum(x, 0),
    "LeakyRelu": lambda x: np.maximum(x, x / 16),
}
WIDE, ZERO = SQUARE * 2, np.zeros((), "i1")


def two_layers(activation):
    ops = [("input", [], X), ("linear", [X, WIDE], x := X @ WIDE.T)]
    ops.append((activation.lower(), [x], y := ACTIVATIONS[activation](x)))
    return [*ops, ("linear", [y, SQUARE], y @ SQUARE.T)]


def product(ops, weight):
    ops = [*ops, *round_trip(ops[-1][2]), decoded(*coded(weight.T.copy()))]
    return [*ops, ("MatMul", [ops[-2][2], ops[-1][2]], ops[-2][2] @ ops[-1][2])]


@pytest.mark.parametrize("due", ACTIVATIONS)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_between_codes_must_be_the_golden_function(tmp_path, due, name):
    ops = product([("input", [], X)], WIDE)
    ops += round_trip(ops[-1][2])
    ops.append((name, [ops[-1][2]], ACTIVATIONS[name](ops[-1][2])))
    found = diff(tmp_path, two_layers(due), product(ops, SQUARE))
    assert names(found) == [name] * (name != due) and found.passed == (name == due)


@pytest.mark.parametrize("due", ["Swish", "HardSwish"])
def test_an_activation_may_be_several_kernels_that_only_give_codes(tmp_path, due):
    def kernel(name, inputs, compute):
        made = coded(compute(*(codes * step for codes, step in inputs)))
        operands = [operand for each in inputs for operand in (*each, ZERO)]
        ops.append((name, [*operands, made[1], ZERO], made[0]))
        return made

    given = coded(X)
    ops = [("input", [], X), ("QuantizeLinear", [X, given[1]], given[0])]
    x = kernel("QLinearMatMul", [given, coded(WIDE.T.copy())], np.matmul)
    y = kernel("QLinearMul", [x, kernel("QLinearSigmoid", [x], sigmoid)], np.multiply)
    ops.append(decoded(*kernel("QLinearMatMul", [y, coded(SQUARE.T.copy())], np.matmul)))
    found = diff(tmp_path, two_layers(due), ops)
    assert (
        found.passed if due == "Swish" else names(found) == ["QLinearSigmoid"] and "hardswish" in found.culprit.reason
    )


def test_coarse_codes_do_not_pair_with_their_like_in_the_next_layer(tmp_path):
    # One massive value leaves few codes for all the others, and the layer changes them little.
    normed, weight = X.copy(), SQUARE / 4
    normed[0, 0] = 60

    def ending(ops, name):
        return [*ops, ("add", [ops[-1][2], normed], total := 2 * (ops[-1][2] + normed)), (name, [total], total / 2)]

    golden = [("input", [], X), ("layer_norm", [X], normed), ("linear", [normed, weight], normed @ weight.T)]
    actual = product([golden[0], ("LayerNormalization", [X], normed)], weight)
    actual.insert(2, ("Constant", [], actual[2][1][1]))
    found = diff(tmp_path, ending(golden, "layer_norm"), ending(actual, "LayerNormalization"))
    assert found.passed and found.ops[-1].golden_index == 4
