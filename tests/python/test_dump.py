"""Dumps, written and replayed."""

import gc
import json
import math
import os
import shutil
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

import tenport
from support import ROOT, assert_same, run_python, sample
from tenport import OperandInfo


def replayed(path):
    """Each op, with `values` for each operand."""
    hooks, ops = tenport.Hooks(), []

    @hooks.after_op
    def keep(op):
        for operand in op.inputs + op.outputs:
            try:
                operand.values = operand.fetch_mesh() if operand.mesh else operand.fetch()
            except LookupError:
                operand.values = None
        ops.append(op)

    hooks.replay(path)
    return ops


def write(folder, *outputs, mode="values"):
    hooks = tenport.Hooks()
    with hooks.dump(folder, mode=mode):
        for index, output in enumerate(outputs):
            hooks.announce("after_op", "op", outputs=[output], index=index)


@pytest.mark.parametrize("mode", ["files", "values", "outputs"])
def test_an_op_comes_back_whole(tmp_path, mode):
    hooks, x, weight = tenport.Hooks(), sample("float32"), sample("int8")
    attributes = {"axis": -1, "fill": -math.inf, "eps": 1e-45, "pad": 'a"\n', "k": (3, 3), "s": (0.5,), "t": ("é",)}
    inputs = [OperandInfo(x, name="self", direction="in_place"), OperandInfo(weight, direction="unknown", id=7)]
    label = {"scope": "a.b", "location": "m.py:1", "debug_string": "%1", "index": 3, "program_id": 4, "run_id": 2**63}
    with hooks.dump(tmp_path, mode=mode):
        hooks.announce("after_op", "../add_\n", inputs, [x], attributes=attributes, **label)
        hooks.announce("after_op", "sort", [x], [OperandInfo(None)], failure="out of memory")
    add, sort = replayed(tmp_path)
    assert (add.name, add.attributes, add.failure, sort.failure) == ("../add_\n", attributes, None, "out of memory")
    assert {field: getattr(add, field) for field in label} == label
    assert [(each.name, each.direction, each.shape) for each in add.inputs] == [
        ("self", "in_place", x.shape),
        ("", "unknown", weight.shape),
    ]
    assert add.inputs[1].id == 7 and add.inputs[0].id != add.outputs[0].id == sort.inputs[0].id
    assert sort.outputs[0].unknown_shape and sort.outputs[0].values is None
    assert_same(add.outputs[0].values.to_numpy(), x)
    if mode == "outputs":
        assert add.inputs[1].values is None
    else:
        assert_same(add.inputs[1].values.to_numpy(), weight)


@pytest.mark.parametrize("mode", ["files", "values"])
def test_every_kind_of_tensor_comes_back(tmp_path, mode):
    big = np.random.default_rng(0).standard_normal((6, 100, 70), np.float32)
    arrays = [big, big.transpose(2, 0, 1), big[::-1, 1::3], np.broadcast_to(big[:, :1], big.shape), big[:0]]
    arrays += [np.broadcast_to(big.T, (2, 70, 100, 6)), np.array(2.5), sample("bool"), sample("int4", (3, 5))]
    tensor = tenport.from_dlpack(big)
    packed = tenport.from_dlpack(sample("int8", (3, 5))).convert("int4")
    tensors = [tensor.convert("bfloat8_b"), tensor.convert("bfloat16", "tile"), packed, packed[1:], packed.T]
    tensors += [tensor.convert(layout="aBc8b"), tenport.Context.host(1).upload(tensor)]
    mesh = tenport.distribute(tensor, tenport.Mesh((2, 2), [3, 1, 0, 2]), [tenport.Replicate(), tenport.Shard(2)])
    write(tmp_path, *arrays, *tensors, mesh, mode=mode)
    *singles, spread = (op.outputs[0].values for op in replayed(tmp_path))
    for given, back in zip([*map(tenport.from_dlpack, arrays), *tensors], singles, strict=True):
        assert (back.dtype, back.tile) == (given.dtype, given.tile)
        assert_same(back.to_numpy(), given.to_numpy())
    assert (spread.mesh, spread.placements) == (mesh.mesh, mesh.placements)
    assert_same(spread.gather().to_numpy(), big)


def test_equal_bytes_are_stored_once_and_a_changed_value_again(tmp_path):
    hooks, x = tenport.Hooks(), np.arange(600 * 600, dtype=np.float32).reshape(600, 600)
    with hooks.dump(tmp_path):
        hooks.announce("after_op", "views", [x], [x.T, x.reshape(-1), x.copy()])
        x[-1, -1] = -1
        hooks.announce("after_op", "reader", [x])
    assert (tmp_path / "run-0.bin").stat().st_size == 2 * x.nbytes
    views, reader = replayed(tmp_path)
    assert views.inputs[0].id == reader.inputs[0].id
    assert [op.inputs[0].values[-1, -1].item() for op in (views, reader)] == [x.size - 1, -1]


def test_a_filter_takes_names_and_scopes(tmp_path):
    hooks = tenport.Hooks()
    with hooks.dump(tmp_path, "conv*", mode="outputs"):
        for name, scope in ("conv2d", ""), ("relu", "conv_block"), ("relu", "head"):
            hooks.announce("after_op", name, scope=scope)
    assert [(op.name, op.scope) for op in replayed(tmp_path)] == [("conv2d", ""), ("relu", "conv_block")]


def test_a_dump_of_release_1_0():
    first, second = replayed(ROOT / "tests/data/dumps/release1.0")
    assert (first.name, second.name, second.location) == ("ttnn.to_layout", "ttnn.mesh/partition", "model.py:3")
    assert (second.debug_string, second.index, second.program_id, second.run_id) == ("%1 = op(%0)", 1, 7, 8)
    assert [each.id for op in (first, second) for each in op.inputs + op.outputs] == [10, 11, 11, 12, 13]
    spread, absent = second.outputs
    assert (first.outputs[0].dtype, spread.mesh.device_ids, absent.values) == ("bfloat8_b", (4, 6), None)
    for values in first.inputs[0].values, first.outputs[0].values, spread.values.gather():
        assert values.to_numpy().tolist() == [[0, 1, 2], [3, 4, 5]]


ANNOUNCE = """
    import itertools, numpy, sys, tenport
    own = tenport.Hooks()
    for index in range(int(sys.argv[1])):
        x = numpy.full(20_000, index)
        (own if index % 2 else tenport.global_hooks).announce("after_op", f"op{index}", [x], [x], index=index)
        print(flush=True)
"""


def test_the_environment_starts_a_dump(tmp_path):
    run_python(ANNOUNCE, 5, TENPORT_DUMP=str(tmp_path), TENPORT_DUMP_FILTER="op[1-4]", TENPORT_DUMP_MODE="outputs")
    ops = replayed(tmp_path)
    assert [(op.index, op.inputs[0].values, op.outputs[0].values[0].item()) for op in ops] == [
        (index, None, index) for index in (1, 2, 3, 4)
    ]
    with pytest.raises(AssertionError, match='TENPORT_DUMP_MODE is "all"'):
        run_python(ANNOUNCE, 1, TENPORT_DUMP=str(tmp_path), TENPORT_DUMP_MODE="all")
    with pytest.raises(AssertionError, match=r"TENPORT_DUMP: .*run-0\.bin"):
        run_python(ANNOUNCE, 1, TENPORT_DUMP=str(tmp_path / "run-0.bin"))


@pytest.mark.parametrize("mode", ["files", "values"])
def test_a_killed_run_leaves_its_ops(tmp_path, mode):
    environment = os.environ | {"TENPORT_DUMP": str(tmp_path), "TENPORT_DUMP_MODE": mode}
    command = [sys.executable, "-c", textwrap.dedent(ANNOUNCE), "2000"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as child:
        assert all(child.stdout.readline() for _ in range(20))
        child.kill()
    ops = replayed(tmp_path)
    assert child.returncode != 0 and len(ops) >= 20
    assert all((op.outputs[0].values.to_numpy() == index).all() for index, op in enumerate(ops))
    shutil.rmtree(tmp_path)


ENDINGS = {
    "pass": True,
    "hooks.announce('after_program', 'main'); os.kill(os.getpid(), 9)": False,
    "hooks.announce('before_program', 'inner'); raise KeyError": False,
}


@pytest.mark.parametrize("mode", ["files", "values"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_only_a_run_that_ended_is_complete(tmp_path, mode, ending):
    code = f"""
        import os, numpy, tenport
        hooks = tenport.global_hooks
        hooks.announce("before_program", "main")
        hooks.announce("after_op", "op", outputs=[numpy.arange(9.0)])
        {ending}
        hooks.announce("after_program", "main")
    """
    environment = os.environ | {"TENPORT_DUMP": str(tmp_path / "actual"), "TENPORT_DUMP_MODE": mode}
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)], env=environment, capture_output=True, check=False)
    write(tmp_path / "golden", np.arange(9.0))
    assert tenport.diff(tmp_path / "golden", tmp_path / "actual").passed == ENDINGS[ending]


def test_a_log_that_lost_lines_is_incomplete_and_one_of_release_1_1_is_not(tmp_path):
    write(tmp_path / "golden", np.arange(9.0))
    write(tmp_path / "actual", np.arange(9.0), np.arange(3.0))
    header, first, _ = (log := tmp_path / "actual/run-0.jsonl").read_text().splitlines(keepends=True)
    assert json.loads(header) == {"tenport_dump": 1, "complete": True, "ops": 2}
    for line, passes in (header, False), ('{"tenport_dump":1}\n', True):
        log.write_text(line + first)
        assert tenport.diff(tmp_path / "golden", log).passed == passes


@pytest.mark.parametrize("first", ["files", "values", "release 1.0"])
@pytest.mark.parametrize("second", ["files", "values"])
@pytest.mark.parametrize("op_count", [0, 1])
def test_a_second_run_never_passes_for_the_first(tmp_path, first, second, op_count):
    if first == "release 1.0":
        shutil.copytree(ROOT / "tests/data/dumps/release1.0", tmp_path, dirs_exist_ok=True)
    else:
        write(tmp_path, sample("int8"), mode=first)
    write(tmp_path, *[sample("int8")] * op_count, mode=second)
    with pytest.raises(ValueError, match="holds 2 runs"):
        replayed(tmp_path)


@pytest.mark.parametrize("mode", ["files", "values"])
def test_a_silent_process_is_a_run_only_after_another_has_ended(tmp_path, mode):
    hooks = tenport.Hooks()
    with hooks.dump(tmp_path, mode=mode):
        hooks.announce("after_op", "op")
        run_python("import tenport", TENPORT_DUMP=str(tmp_path))
    assert len(replayed(tmp_path)) == 1
    run_python("import tenport", TENPORT_DUMP=str(tmp_path))
    with pytest.raises(ValueError, match="holds 2 runs"):
        replayed(tmp_path)


@pytest.mark.parametrize("file", ["run-0.jsonl", "run-0.bin"])
def test_a_log_is_read_up_to_any_cut(tmp_path, file):
    write(tmp_path, *(np.full(16, index, np.float32) for index in range(3)))
    whole = (tmp_path / file).read_bytes()
    ends = [at for at, byte in enumerate(whole) if byte == ord("\n")][1:] if "json" in file else [64, 128, 192]
    for size in range(ends[0], len(whole)):
        (tmp_path / file).write_bytes(whole[:size])
        firsts = [op.outputs[0].values[-1].item() for op in replayed(tmp_path)]
        assert firsts == list(range(sum(end <= size for end in ends)))


def test_a_second_run_and_a_forked_child_get_logs_of_their_own(tmp_path):
    code = """
        import os, tenport
        tenport.global_hooks.announce("after_op", "parent")
        if not os.fork():
            tenport.global_hooks.announce("after_op", "child")
            os._exit(0)
        os.wait()
        tenport.global_hooks.announce("after_op", "parent")
    """
    run_python(code, TENPORT_DUMP=str(tmp_path))
    write(tmp_path, sample("int8"))
    names = [[op.name for op in replayed(tmp_path / f"run-{run}.jsonl")] for run in range(3)]
    assert names == [["parent", "parent"], ["child"], ["op"]]
    with pytest.raises(ValueError, match=r"holds 3 runs; name one, such as .*run-2\.jsonl"):
        replayed(tmp_path)


def test_threads_share_a_log(tmp_path):
    hooks = tenport.Hooks()

    def announce(first):
        for index in range(first, 200, 4):
            hooks.announce("after_op", "op", outputs=[np.full(999, index)], index=index)

    with hooks.dump(tmp_path, mode="values"):
        threads = [threading.Thread(target=announce, args=(first,)) for first in range(4)]
        for step in "start", "join":
            for thread in threads:
                getattr(thread, step)()
    ops = replayed(tmp_path)
    assert len({op.outputs[0].id for op in ops}) == 200
    assert all((op.outputs[0].values.to_numpy() == op.index).all() for op in ops)


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        (lambda text: text.replace('"tenport_dump":1', '"tenport_dump":2'), NotImplementedError, "newer Tenport"),
        (lambda text: json.dumps({"loss": 1}), ValueError, "no dump"),
        (lambda text: text.replace("float32", "float33"), ValueError, "line 2 is damaged.*float33"),
        (lambda text: text.splitlines()[0], ValueError, "holds no op"),
    ],
)
def test_a_bad_log_is_named(tmp_path, edit, error, message):
    write(tmp_path, sample("float32"))
    log = tmp_path / "run-0.jsonl"
    log.write_text(edit(log.read_text()))
    with pytest.raises(error, match=message):
        replayed(tmp_path)


def test_ids_are_never_reused_and_keep_nothing_alive():
    hooks, ids, addresses, kept = tenport.Hooks(), [], set(), np.zeros(1)
    gc.disable()
    try:
        with hooks.after_op(lambda op: ids.append((op.inputs[0].id, op.outputs[0].id))):
            for _ in range(43):
                addresses.add(id(output := np.zeros(1)))
                hooks.announce("after_op", "op", [kept], [output])
    finally:
        gc.enable()
    inputs, outputs = map(set, zip(*ids, strict=True))
    assert len(addresses) < len(outputs) == 43 and inputs == {id(kept)}


def test_a_device_tensor_is_lent_without_a_download():
    hooks, uploaded, seen = tenport.Hooks(), tenport.Context.host(1).upload(sample("float32")), []
    with hooks.after_op(lambda op: seen.extend([op.outputs[0].borrow().context, op.outputs[0].original])):
        hooks.announce("after_op", "op", outputs=[uploaded])
    assert seen[0] == uploaded.context and seen[1] is uploaded


@pytest.mark.parametrize("mode", ["files", "values"])
def test_a_lazy_operand_is_fetched_into_memory(tmp_path, mode):
    hooks, x, seen = tenport.Hooks(), sample("float32"), []

    def read(op):
        seen.extend([op.outputs[0].fetch(copy=False).data_ptr, op.outputs[0].borrow().is_lazy])

    with hooks.after_op(read), hooks.dump(tmp_path, mode=mode):
        hooks.announce("after_op", "op", outputs=[tenport.concat([x, x])])
    assert seen[0] and seen[1]
    assert_same(replayed(tmp_path)[0].outputs[0].values.to_numpy(), np.concatenate([x, x]))


def test_replacing_an_overwritten_input_shows_in_the_output():
    class Copied(OperandInfo):
        """As a download is."""

        def _fetch(self, described):
            return [described.convert()]

    def replace(op):
        seen.append(op.outputs[0].fetch().item())
        op.inputs[0].replace(np.ones(1))
        seen.append(op.outputs[0].fetch().item())

    hooks, x, seen = tenport.Hooks(), np.zeros(1), []
    with hooks.after_op(replace):
        hooks.announce("after_op", "op_", [Copied(x, direction="in_place")], [Copied(x)])
    assert seen == [0, 1]
