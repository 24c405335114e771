"""A run passes only if its results were compared and are close, and a fault is blamed where it lies."""

import json

import numpy as np
import pytest

import tenport
from command import refusal, run
from toy_runs import BFLOAT16, BIASES, WEIGHTS, X, layers, record, scale


@pytest.fixture
def diff(tmp_path):
    def compare(golden, actual=None, dtype=BFLOAT16, faults=None, **settings):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        dumps = record(folder / "golden", golden), record(folder / "actual", actual or golden, dtype, faults)
        return tenport.diff(*dumps, **settings)

    return compare


def numpy_reference(op):
    functions = {"matmul": np.matmul, "add": np.add, "relu": lambda x: x.clip(0), "floor": np.floor}
    return [functions[op.name](*(each.to_numpy() for each in op.inputs))] if op.name in functions else None


def changed(layer, **steps):
    """`layers`, with other steps in one layer. Each is a list of names and functions."""

    def program(runtime):
        x = X
        for at, (weight, bias) in enumerate(zip(WEIGHTS, BIASES, strict=True)):
            usual = {"matmul": [("matmul", np.matmul, weight)], "add": [("add", np.add, bias)]}
            usual["relu"] = [("relu", lambda x: x.clip(0))]
            for step in (usual | steps if at == layer else usual).values():
                for name, function, *given in step:
                    x = runtime.op(name, function, x, *given, scope=f"layer{at}")

    return program


def test_a_tolerance_never_lifts_the_bound_on_the_results(diff):
    found = diff(layers, dtype="f4", faults={4: scale}, tolerance=0.3)
    assert (found.passed, found.culprit) == (False, None) and found.result_error > 0.05
    assert diff(layers, dtype="f4", faults={4: scale}, tolerance=0.3, max_error=0.3).passed
    assert not diff(layers, max_error=1e-3).passed
    for name in "tolerance", "max_error":
        with pytest.raises(ValueError, match="share under 1"):
            diff(layers, **{name: 5})


def test_every_report_has_the_results_error_and_what_was_checked(diff):
    for found in diff(layers), diff(layers, faults={4: scale}):
        assert "The results are" in str(found) and "of the 12 ops that compute were checked" in found.to_html()
        assert json.loads(found.to_json())["result_error"] == found.result_error == found.ops[-1].error


def test_an_error_that_drifts_fails_without_a_culprit(diff):
    def deep(runtime):
        x = X
        for layer in range(200):
            x = runtime.op("add", np.add, x, X / 100, scope=f"layer{layer // 20}")

    found = diff(deep, faults=dict.fromkeys(range(200), lambda x: np.multiply(x, 1.004, out=x)))
    assert (found.passed, found.culprit) == (False, None) and "drifts" in str(found) and "layer9" in str(found)


@pytest.mark.parametrize("layer", range(4))
@pytest.mark.parametrize(
    ("steps", "name"),
    [
        ({"relu": [("tanh", np.tanh)]}, "tanh"),
        ({"add": []}, "relu"),
        ({"add": [("add", np.add, np.zeros(64, "f4"))]}, "add"),
        ({"matmul": [("matmul", np.matmul, WEIGHTS[0].T)]}, "matmul"),
        ({"relu": [("mul", lambda x: x * 2), ("relu", lambda x: x.clip(0))]}, "mul"),
    ],
)
def test_a_replaced_missing_or_extra_op_is_blamed_where_it_lies(diff, layer, steps, name):
    culprit = diff(layers, changed(layer, **steps)).culprit
    assert (culprit.scope, culprit.name) == (f"layer{layer}", name)


def test_views_are_transparent(diff):
    views = [("reshape", lambda x: x.reshape(-1)), ("reshape", lambda x: x.reshape(96, 64))]
    assert diff(layers, changed(1, relu=[*views, ("relu", lambda x: x.clip(0))])).passed
    assert diff(layers, changed(1, relu=[*views, ("tanh", np.tanh)])).culprit.name == "tanh"
    assert diff(layers, changed(1, relu=[("clone", lambda x: x * 2), ("relu", lambda x: x.clip(0))])).culprit.index == 5


def test_a_product_is_not_taken_for_its_sum_with_a_small_bias(diff):
    def linear(runtime):
        runtime.op("relu", lambda x: x.clip(0), runtime.op("addmm", lambda x, w: x @ w + 1e-3, X, WEIGHTS[0]))

    def in_two(runtime):
        x = runtime.op("bias", lambda x: x + 1e-3, runtime.op("product", np.matmul, X, WEIGHTS[0]))
        runtime.op("relu", lambda x: x.clip(0), x)

    assert [op.golden_name for op in diff(linear, in_two).ops] == [None, "addmm", "relu"]


def test_padding_to_a_static_shape_is_no_fault(diff):
    def of(x):
        return lambda runtime: runtime.op("relu", lambda x: x.clip(0), runtime.op("matmul", np.matmul, x, WEIGHTS[0]))

    assert diff(of(X[:70]), of(X)).passed
    assert diff(of(X[:70]), of(X), faults={1: scale}).culprit.name == "relu"


def test_indices_from_equal_floats_must_be_equal(diff):
    def program(runtime):
        runtime.op("argmax", lambda x: x.argmax(1), X)

    assert "1 of the 96 values" in diff(program, dtype="f4", faults={0: lambda x: np.add.at(x, 7, 1)}).culprit.reason


@pytest.mark.filterwarnings("ignore:overflow")
def test_an_overflow_of_float16_is_a_fault_only_if_it_matters(diff):
    def ending_in(function):
        return lambda runtime: runtime.op("last", function, runtime.op("cube", lambda x: (20 * x) ** 3, X))

    assert diff(ending_in(np.tanh), dtype="f2").passed
    found = diff(ending_in(lambda x: x / 1000), dtype="f2")
    assert not found.passed and "overflow in op 0, cube" in str(found)


def test_a_reference_clears_an_ill_conditioned_op_and_finds_a_small_fault(diff):
    def floored(runtime):
        runtime.op("floor", np.floor, runtime.op("add", np.add, X / 4, X / 4))

    assert diff(floored).culprit.name == "floor" and diff(floored, reference=numpy_reference).passed
    noise = {9: lambda x: np.add(x, np.resize([0.03, -0.03], x.shape), out=x)}
    assert diff(layers, faults=noise).passed
    assert diff(layers, faults=noise, reference=numpy_reference).culprit.index == 9
    assert diff(layers, reference=numpy_reference).passed
    with pytest.raises(ZeroDivisionError):
        diff(layers, reference=lambda op: 1 / 0)


def test_a_write_through_a_declared_alias_is_followed(tmp_path):
    for name, factor in {"golden": 1, "actual": 1.5}.items():
        cache, operand = np.zeros((4, 64), "f4"), tenport.OperandInfo
        with (hooks := tenport.Hooks()).dump(tmp_path / name, mode="outputs"):
            cache[:2] = X[:2] * factor
            hooks.announce("after_op", "store", [operand(X[:2], id=1)], [operand(cache[:2], id=2, alias_of=9)], index=0)
            hooks.announce("after_op", "attend", [operand(cache, id=9)], [operand(cache.sum(0), id=3)], index=1)
    found = tenport.diff(tmp_path / "golden", tmp_path / "actual")
    assert found.culprit.name == "store" and found.ops[1].carried_error == pytest.approx(0.5)


def test_the_command_pairs_and_ignores_by_pattern_and_saves_the_culprit(tmp_path):
    def noisy(name, seed):
        values = np.random.default_rng(seed).standard_normal(X.shape, "f4")
        return lambda runtime: (runtime.op(name, lambda x: values, X, attributes={"p": 2}), layers(runtime))

    dumps = record(tmp_path / "golden", noisy("draw", 1)), record(tmp_path / "actual", noisy("kernel7", 2))
    done = run("diff", *dumps, "--pair", "kernel*=draw", "--save-culprit", tmp_path / "op.safetensors")
    assert done.stdout.startswith("The culprit is op 0, kernel7.")
    saved = tenport.load(tmp_path / "op.safetensors")
    assert sorted(saved) == ["golden.output0", "input0", "output0"] and (saved["input0"].to_numpy() == X).all()
    assert (saved.metadata["name"], saved.metadata["attribute.p"]) == ("kernel7", "2")
    assert run("diff", *dumps, "--ignore", "draw", "--ignore", "kernel*").returncode == 0
    assert "two patterns" in run("diff", *dumps, "--pair", "kernel7").stderr


def test_a_golden_run_that_did_not_finish_is_refused(tmp_path):
    log = record(tmp_path / "golden") / "run-0.jsonl"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:6]))
    assert "did not finish" in refusal("diff", log, log)
