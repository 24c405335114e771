"""Both adapters for TVM's Relax VM: Python's, and the C++ header."""

import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tvm
import tvm_ffi
from traced import named, recording, unproduced
from tvm import relax

import tenport

X, W = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((3, 8), (8, 4)))


@tvm_ffi.register_global_func("tenport_test.double")
def double(x, out):
    if x.numpy().max() > 1e6:
        raise ValueError("too large")
    out.copyfrom(2 * x.numpy())


@tvm_ffi.register_global_func("tenport_test.negate")
def negate(x):
    return tvm.runtime.tensor(-x.numpy())


@pytest.fixture(scope="module")
def executable():
    """With a dynamic batch, a kernel with two destinations, a reshape, and external functions of both kinds."""
    builder, batch = relax.BlockBuilder(), tvm.tirx.Var("batch", "int64")
    x = relax.Var("x", relax.TensorType((batch, 8), "float32"))
    half = relax.TensorType((batch, 2), "float32")
    with builder.function("main", [x]):
        with builder.dataflow():
            parts = builder.emit(relax.op.split(relax.op.matmul(x, relax.const(W)), 2, axis=1))
            twice = builder.emit(relax.call_dps_packed("tenport_test.double", (parts[0],), half))
            negated = builder.emit(relax.call_pure_packed("tenport_test.negate", parts[1], ty_args=half))
            result = builder.emit_output(relax.op.exp(relax.op.reshape(relax.op.add(twice, negated), (batch * 2,))))
        builder.emit_func_output(result)
    return tvm.compile(builder.get(), "llvm")


@pytest.fixture(scope="module")
def header(tmp_path_factory):
    def printed(*command):
        return subprocess.check_output([sys.executable, "-m", *command], text=True).split()

    library = tmp_path_factory.mktemp("tvm") / "instrument.so"
    theirs = [f"-isystem{tvm_ffi.libinfo.find_include_path()}", tvm_ffi.libinfo.find_libtvm_ffi()]
    source, flags = Path(__file__).with_name("tvm_instrument.cpp"), "-std=c++17 -Wall -Wextra -Werror -shared -fPIC"
    ours = printed("tenport", "--cflags", "--libs")
    subprocess.run(["c++", *flags.split(), source, *theirs, *ours, "-o", library], check=True)
    return tvm_ffi.load_module(library)


@pytest.fixture(params=["python", "header"])
def trace(request):
    if request.param == "python":
        return tenport.trace.tvm
    return lambda vm: request.getfixturevalue("header").trace(vm.module)


@pytest.fixture
def run(trace, executable):
    trace(vm := relax.VirtualMachine(executable, tvm.cpu()))
    return lambda x=X: vm["main"](tvm.runtime.tensor(x)).numpy()


def values(operands):
    return [operand.values.to_numpy() for operand in operands]


def test_each_kernel_is_announced(run):
    left, right = np.split(X @ W, 2, axis=1)
    with recording() as ops:
        result = run()
    expected = {
        "matmul": [X @ W],
        "split": [left, right],
        "double": [2 * left],
        "negate": [-right],
        "add": [2 * left - right],
        "reshape": [(2 * left - right).reshape(-1)],
        "exp": [result],
    }
    assert [op.index for op in ops] == list(range(len(expected)))
    for op, (name, outputs) in zip(ops, expected.items(), strict=True):
        assert name in op.name
        np.testing.assert_allclose(values(op.outputs), outputs, atol=1e-5)
    np.testing.assert_allclose(result, np.exp(2 * left - right).reshape(-1), rtol=1e-4)
    assert unproduced(ops) == {operand.id for operand in ops[0].inputs} and (values(ops[0].inputs)[1] == W).all()
    assert [op.name for op in ops if op.inputs[0].direction == "unknown"] == ["tenport_test.negate"]

    with recording("before_op") as before:
        run()
    assert [(each.shape, each.values) for each in named(before, "split").outputs] == [((3, 2), None)] * 2


def test_a_replacement_flows_on(run):
    with tenport.after_op(lambda op: "matmul" in op.name and op.outputs[0].replace(np.zeros((3, 4)))):
        assert (run() == 1).all()


def test_a_kernel_fails_and_a_callback_stops_the_program(run):
    with recording() as ops:
        with pytest.raises(ValueError, match="too large"):
            run(np.abs(X) * 1e9 * np.sign(W[:, 0]))
        run()
    assert [(op.name, op.outputs[0].values) for op in ops if op.failure] == [("tenport_test.double", None)]
    with contextlib.closing(tenport.after_op(lambda op: 1 / 0)), pytest.raises(RuntimeError, match="division by zero"):
        run()


def test_a_block_ends_the_trace(executable):
    vm, x = relax.VirtualMachine(executable, tvm.cpu()), tvm.runtime.tensor(X)
    with recording() as ops:
        with tenport.trace.tvm(vm):
            traced = vm["main"](x).numpy()
        assert (vm["main"](x).numpy() == traced).all() and len(ops) == 7
    with pytest.raises(ZeroDivisionError), tenport.after_op(lambda op: 1 / 0), tenport.trace.tvm(vm):
        vm["main"](x)
    with recording() as ops, pytest.raises(ValueError, match="too large"), tenport.trace.tvm(vm):
        vm["main"](tvm.runtime.tensor(np.abs(X) * 1e9 * np.sign(W[:, 0])))
    assert "too large" in ops[-1].failure


@tvm_ffi.register_global_func("tenport_test.fill")
def fill(x, out):
    return out.copyfrom(x.numpy() + 1)


def filling_vm(name="main", **options):
    builder, x = relax.BlockBuilder(), relax.Var("x", matrix := relax.TensorType(X.shape, "float32"))
    with builder.function(name, [x], pure=False):
        room = builder.emit(relax.op.builtin.alloc_tensor(relax.ShapeExpr(X.shape), "float32", 0))
        builder.emit_func_output(
            builder.emit(relax.Call(relax.ExternFunc("tenport_test.fill"), [x, room], None, [matrix]))
        )
    return relax.VirtualMachine(relax.build(builder.get(), "llvm", **options), tvm.cpu())


def test_a_call_with_a_destination_keeps_its_result(trace):
    trace(vm := filling_vm())
    with recording() as ops:
        result = vm["main"](tvm.runtime.tensor(X)).numpy()
    assert (result == X + 1).all() and np.array_equal(values(ops[0].outputs), [X + 1])


def test_a_compiled_vm_is_refused(trace):
    with pytest.raises(ValueError, match="bytecode"):
        trace(filling_vm(exec_mode="compiled"))


def test_a_compiled_vm_without_a_main_is_refused_at_the_end():
    vm = filling_vm("decode", exec_mode="compiled")
    with pytest.raises(ValueError, match="bytecode"), tenport.trace.tvm(vm):
        vm["decode"](tvm.runtime.tensor(X))
