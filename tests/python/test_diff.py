"""Finding the culprit in dumps and live, on a toy runtime. tests/frameworks has the real ones."""

import json

import ml_dtypes
import numpy as np
import pytest

import tenport
from command import command, refusal, run
from support import ROOT
from toy_runs import BFLOAT16, WEIGHTS, Runtime, X, fused, layers, one_nan, record, scale, zero_tile

SETTINGS = ("tolerance", "max_error", "ignore", "pairs", "reference", "culprit_file")


@pytest.fixture
def golden(tmp_path):
    return record(tmp_path / "golden")


@pytest.fixture
def diff(tmp_path):
    """Of two programs, the second in bfloat16 unless it says otherwise."""

    def compare(program=layers, other=None, dtype=BFLOAT16, golden_dtype="f4", **options):
        settings = {name: options.pop(name) for name in SETTINGS if name in options}
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        shared = {name: options[name] for name in ("mode", "filter") if name in options}
        golden = record(folder / "golden", program, golden_dtype, **shared)
        return tenport.diff(golden, record(folder / "actual", other or program, dtype, **options), **settings)

    return compare


def swap_channels(values):
    values[:, [3, 40]] = values[:, [40, 3]]


def zero_edge(values):
    values[-1] = 0


def corrupted(layer, change):
    weights = WEIGHTS.copy()
    change(weights[layer])
    return weights


def nudge(weight):
    weight[3, 5] += 0.05


def scramble(weight):
    weight[:] = weight[::-1] * 3


@pytest.mark.parametrize("mode", ["files", "values", "outputs"])
def test_rounding_alone_names_no_culprit(diff, mode):
    found = diff(mode=mode)
    assert found.passed and found.culprit is None and not found.missing
    assert [op.verdict for op in found.ops] == ["sound"] * 12
    assert all(0 < op.error < 0.02 for op in found.ops)


@pytest.mark.parametrize("fault", [scale, zero_tile, one_nan, swap_channels, zero_edge])
@pytest.mark.parametrize("index", [0, 4, 8, 11])
def test_the_culprit_is_where_the_error_jumps(diff, fault, index):
    found = diff(faults={index: fault})
    assert (found.passed, found.culprit.index, found.culprit.location) == (False, index, f"model.py:{10 + index // 3}")
    assert [op.verdict for op in found.ops] == ["sound"] * index + ["culprit"] + ["unjudged"] * (11 - index)


def test_the_figures_are_numpys(diff):
    right, wrong = layers(Runtime(tenport.Hooks())), layers(Runtime(tenport.Hooks(), BFLOAT16, {11: zero_tile}))
    *_, before, op = diff(faults={11: zero_tile}).ops
    error = wrong.astype("f8") - right
    assert op.error == pytest.approx(np.linalg.norm(error) / np.linalg.norm(right), rel=1e-5)
    assert op.pcc == pytest.approx(np.corrcoef(wrong.astype("f8").ravel(), right.ravel())[0, 1], abs=1e-6)
    assert (op.max_abs_error, op.carried_error) == (abs(error).max(), before.error)


@pytest.mark.parametrize(
    ("fault", "words"),
    [(scale, "scale is 2"), (one_nan, "in 1 of 6144 values"), (zero_edge, "index 95 of dimension 0")],
)
def test_the_reason_tells_the_kind_of_fault(diff, fault, words):
    assert words in diff(faults={6: fault}).culprit.reason


@pytest.mark.parametrize("seed", range(12))
def test_a_wrong_slice_is_located_in_any_shape_and_layout(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    shape = rng.permutation([[88, 1, 1104, 3], [40, 7, 45, 32], [1, 50, 9000, 1]][seed % 3])
    right = (rng.standard_normal(shape) + seed % 2 * 1000).astype("f4")
    wrong, order, dim = right.astype(BFLOAT16), rng.permutation(4), shape.argmax()
    np.moveaxis(wrong, dim, 0)[37] = 0
    stored = wrong.transpose(order).copy().transpose(np.argsort(order))
    if layout := {1: "tile", 3: "nChw16c", 4: "tile", 7: "nChw16c"}.get(seed):
        stored = tenport.from_dlpack(stored).convert(layout=layout)
    for name, output in {"golden": right, "actual": stored}.items():
        with (hooks := tenport.Hooks()).dump(tmp_path / name, mode="values"):
            hooks.announce("after_op", "op", [], [output])
    found, error = tenport.diff(tmp_path / "golden", tmp_path / "actual"), abs(wrong.astype("f8") - right)
    assert found.culprit.error == pytest.approx(np.linalg.norm(error) / np.linalg.norm(right.astype("f8")), rel=1e-4)
    assert found.culprit.pcc == pytest.approx(np.corrcoef(wrong.astype("f8").ravel(), right.ravel())[0, 1], abs=1e-5)
    assert f"index 37 of dimension {dim}" in found.culprit.reason
    assert f"at {np.array(np.unravel_index(error.argmax(), shape)).tolist()}" in found.culprit.reason
    monkeypatch.setenv("TENPORT_ISA", "portable")
    monkeypatch.setenv("TENPORT_NUM_THREADS", "3")
    assert run("diff", tmp_path / "golden", tmp_path / "actual", "--json").stdout == found.to_json()


def test_a_finer_dtype_explains_less_and_a_tolerance_more(diff):
    faults = {4: lambda values: np.multiply(values, 1.002, out=values)}
    assert diff(faults=faults).passed
    assert diff(faults=faults, dtype="f4").culprit.index == 4
    assert diff(faults=faults, dtype="f4", tolerance=0.002).passed
    with pytest.raises(ValueError, match="tolerance is -1"):
        diff(tolerance=-1)


def test_a_wrong_weight_is_blamed_on_its_reader(diff):
    culprit = diff(dtype="f4", weights=corrupted(2, nudge)).culprit
    assert culprit.index == 6 and "input1 was" in culprit.reason


@pytest.mark.parametrize("dtype", ["f4", BFLOAT16])
def test_fused_and_transposed_kernels_pair_by_values(diff, dtype):
    found = diff(layers, fused, dtype)
    assert found.passed and [op.golden_index for op in found.ops] == [2, 5, 8, 11]
    assert "Unpaired in the golden run: 4 add, 4 matmul." in str(found)
    assert [op.index for op in found.missing] == [0, 1, 3, 4, 6, 7, 9, 10]
    assert [op.golden_index for op in diff(fused, layers, dtype).ops if op.verdict != "unpaired"] == [0, 1, 2, 3]


@pytest.mark.parametrize("layer", range(4))
@pytest.mark.parametrize("change", [nudge, scale, scramble, one_nan])
def test_across_runtimes_the_kernel_with_the_weight_is_named(diff, layer, change):
    weights = corrupted(layer, change)
    assert diff(layers, fused, "f4", weights=weights).culprit.name == f"fused_{layer}"
    assert diff(fused, layers, "f4", weights=weights).culprit.index == 3 * layer


def test_steps_that_only_look_alike_are_no_fault(diff):
    def in_two_steps(share):
        def program(runtime):
            x = runtime.op(f"first {share}", lambda x: x * share, X)
            runtime.op(f"second {share}", lambda x: x * (2 / share), x)

        return program

    found = diff(in_two_steps(1.0), in_two_steps(1.1), "f4")
    assert found.passed and [op.verdict for op in found.ops] == ["unpaired", "sound"]


def test_an_extra_op_with_a_common_name_shifts_nothing(diff):
    def chain(factors):
        def program(runtime):
            x = X
            for factor in factors:
                x = runtime.op("mul", lambda x, factor=factor: x * factor, x)

        return program

    assert diff(chain([2, 3, 5]), chain([2, 1.5, 2, 5])).passed


def test_ops_that_a_filter_left_out_still_carry_error(diff):
    assert diff(filter="matmul").passed
    culprit = diff(filter="matmul", faults={4: scale}).culprit
    assert culprit.index == 6 and "input0 was" in culprit.reason


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16])
def test_a_masks_least_value_is_no_error_and_hides_none(diff, dtype):
    def attend(runtime):
        least = float(ml_dtypes.finfo(runtime.dtype).min)
        scores = runtime.op("scores", lambda x: x @ x.T / 8, X)
        runtime.op("mask", lambda x: np.where(np.tri(96), x, least), scores)

    assert diff(attend, dtype=dtype).passed
    assert diff(attend, dtype=dtype, faults={1: lambda x: x[:, 0].fill(0)}).culprit.name == "mask"


def test_cancellation_and_flipped_indices_are_no_fault(diff):
    def program(runtime):
        x = runtime.op("centre", lambda x: x - x.mean(1, keepdims=True) + 1e-4, X)
        runtime.op("mean", lambda x: x.mean(1), x)
        order = runtime.op("argsort", lambda x: x.ravel().argsort(), x)
        runtime.op("gather", lambda order: np.sin(order), order)

    found = diff(program)
    assert found.culprit is None and [op.verdict for op in found.ops] == ["sound", "sound", "unjudged", "unjudged"]
    assert not found.passed and "Rounding has changed an index" in str(found)
    assert diff(program, faults={3: lambda x: x[:1].fill(np.nan)}).culprit.name == "gather"


@pytest.mark.parametrize("dtype", ["i8", "i4", "i1"])
def test_integers_from_integers_must_be_equal(diff, dtype):
    def program(runtime):
        runtime.op("add", lambda x: x + np.iinfo(dtype).max // 2, np.ones(5000, dtype))

    assert diff(program, faults={0: lambda x: np.subtract.at(x, 7, 1)}).culprit.max_abs_error == 1


def test_float64_is_judged_in_its_own_precision(tmp_path):
    for name, factor in {"golden": 1, "near": 1 + 1e-14, "far": 1 + 1e-9}.items():
        with (hooks := tenport.Hooks()).dump(tmp_path / name):
            hooks.announce("after_op", "solve", [], [X.astype("f8") * factor])
    assert [tenport.diff(tmp_path / "golden", tmp_path / name).passed for name in ("near", "far")] == [True, False]


def test_a_wrong_shape_attribute_or_failure_is_told(diff):
    def pooling(step, failure=None):
        def program(runtime):
            x = runtime.op("copy", np.copy, X)
            runtime.op("pool", lambda x: x[::step], x, attributes={"stride": step}, failure=failure)

        return program

    reason = diff(pooling(2), pooling(3)).culprit.reason
    assert "shape [32, 64], where the golden one has [48, 64]" in reason and "stride is 3" in reason
    assert "It failed: no memory" in diff(pooling(2), pooling(2, "no memory")).culprit.reason
    assert diff(pooling(2, "no memory")).passed


def test_a_wrong_replica_is_found_in_tiles_on_a_mesh(tmp_path):
    wrong = X.copy()
    zero_tile(wrong)
    tiled = [tenport.from_dlpack(each).convert("bfloat8_b", "tile") for each in (X, wrong)]
    spread = [tenport.MeshTensor([tiled[0], each], 2, [tenport.Replicate()]) for each in tiled]
    for name, output in zip(["golden", "right", "wrong"], [X, *spread], strict=True):
        with (hooks := tenport.Hooks()).dump(tmp_path / name, mode="values"):
            hooks.announce("after_op", "all_gather", [], [output])
    assert tenport.diff(tmp_path / "golden", tmp_path / "right").passed
    assert "in shard 1" in tenport.diff(tmp_path / "golden", tmp_path / "wrong").culprit.reason


def test_a_run_that_was_killed_does_not_pass(golden, tmp_path):
    log = record(tmp_path / "actual") / "run-0.jsonl"
    lines = log.read_text().splitlines(keepends=True)
    for kept in "".join(lines[:6]), "".join(lines[:6]) + lines[6][:30]:
        log.write_text(kept)
        found = tenport.diff(golden, log)
        assert (found.passed, found.culprit, len(found.missing)) == (False, None, 7)
        assert "ends with op 4, add in layer1" in str(found)


def test_what_follows_the_last_pair_is_not_passed_in_silence(diff):
    def summed(runtime):
        runtime.op("sum", lambda x: x.sum(0), layers(runtime))

    found = diff(other=summed)
    assert not found.passed and "goes on unchecked from op 12, sum" in str(found)
    assert diff(other=summed, ignore=["sum"]).passed
    found = diff(other=lambda runtime: (layers(runtime), layers(runtime, WEIGHTS[::-1])))
    assert not found.passed and "goes on unchecked from op 12" in str(found)


def test_the_command_takes_a_tolerance_as_a_share_or_a_percentage(golden, tmp_path):
    faulty = record(tmp_path / "faulty", faults={4: scale})
    lenient = ["diff", golden, faulty, "--max-error", "25%", "--tolerance"]
    assert [run(*lenient, each).returncode for each in ("0.3", "30%", "0.3%")] == [0, 0, 1]
    assert "write 30% for a percentage" in run("diff", golden, faulty, "--tolerance", "30").stderr


def test_dumps_of_release_1_0_diff():
    old = ROOT / "tests/data/dumps/release1.0"
    found = tenport.diff(old, old)
    assert found.passed and len(found.ops) == len(list(old.glob("*.safetensors")))


def test_the_command_exits_as_diff_does(golden, tmp_path):
    assert command("diff", golden, record(tmp_path / "sound", dtype=BFLOAT16)).startswith("No culprit")
    faulty = record(tmp_path / "faulty", dtype=BFLOAT16, faults={7: one_nan})
    done = run("diff", golden, faulty, "--html", tmp_path / "page.html")
    found = tenport.diff(golden, faulty)
    assert (done.returncode, done.stdout) == (1, f"{found}\n")
    assert done.stdout.startswith("The culprit is op 7, add in layer2 at model.py:12.") and done.stdout.count("\n") < 15
    assert (tmp_path / "page.html").read_text() == found.to_html()

    done = run("diff", golden, faulty, "--json")
    report = json.loads(done.stdout, parse_constant=pytest.fail)
    assert (done.returncode, report["passed"], len(report["ops"]), done.stdout) == (1, False, 12, found.to_json())
    assert (report["culprit"]["index"], report["culprit"]["error"], report["culprit"]["non_finite_mismatches"]) == (
        7,
        None,
        1,
    )


def test_what_cannot_be_compared_is_refused(golden, tmp_path):
    assert "absent" in refusal("diff", golden, tmp_path / "absent")
    assert "holds no op" in refusal("diff", tmp_path, golden)
    assert "no-folder" in refusal("diff", golden, golden, "--html", tmp_path / "no-folder/page.html")
    other = record(tmp_path / "other", lambda runtime: runtime.op("ones", lambda: np.ones(3)))
    assert "no outputs in common" in refusal("diff", golden, other)
    with pytest.raises(FileNotFoundError, match="absent"):
        tenport.diff(tmp_path / "absent", golden)
    with pytest.raises(TypeError, match="passed"):
        bool(tenport.diff(golden, golden))


def test_a_name_cannot_steer_the_terminal(diff):
    name = "\x1b[2Jclear\nme"
    found = diff(lambda runtime: runtime.op(name, np.copy, X), faults={0: scale})
    assert found.culprit.name == json.loads(found.to_json())["culprit"]["name"] == name
    assert "\x1b" not in str(found) and "[2Jclear\\nme" in str(found)


def test_live_checking_stops_at_the_culprit(golden):
    hooks = tenport.Hooks()
    runtime = Runtime(hooks, BFLOAT16, {4: scale})
    with pytest.raises(AssertionError, match="culprit is op 4, add"), tenport.diff_live(golden, hooks=hooks) as found:
        layers(runtime)
    assert (len(runtime.kept), found.culprit.index, hooks.is_listening("after_op")) == (5, 4, False)


def test_a_live_run_passes_only_once_it_is_complete(golden):
    hooks, verdicts = tenport.Hooks(), []
    with tenport.diff_live(golden, hooks=hooks) as found:
        assert not found.passed and "No op could be compared" in str(found)
        runtime = Runtime(hooks, BFLOAT16)
        hooks.after_op(lambda op: verdicts.append(found.passed))
        layers(runtime)
    assert verdicts == [False] * 11 + [True] and not found.missing


def test_live_checking_pairs_other_kernels_too(golden):
    for weights, is_sound in (WEIGHTS, True), (corrupted(1, scramble), False):
        with tenport.diff_live(golden, hooks=(hooks := tenport.Hooks())) as found:
            fused(Runtime(hooks), weights)
        assert found.passed == is_sound


def test_repairing_finds_every_fault_and_gives_the_right_result(golden):
    hooks, faults = tenport.Hooks(), {1: one_nan, 3: zero_tile, 4: scale, 11: zero_edge}
    with tenport.diff_live(golden, repair=True, hooks=hooks) as found:
        result = layers(Runtime(hooks, BFLOAT16, faults))
    assert [op.index for op in found.culprits] == list(faults)
    tenport.assert_close(result, layers(Runtime(hooks)))
    assert found.to_html().count('class="histogram"') == 4
