"""Op callbacks, between Python and C."""

import ctypes
import threading
import traceback
import weakref

import numpy as np
import pytest

import tenport
from support import LIBRARY, assert_same, run_python, sample


def test_decorators_and_context_managers():
    hooks, seen = tenport.Hooks(), []

    @hooks.after_op
    def first(op):
        seen.append(("first", op.name, op.point, op.location, op.index, op.run_id))

    with hooks.subscribe(lambda op: seen.append(op.point), "after_op", "before_program"):
        hooks.announce("before_program", "main")
        hooks.announce("after_op", "relu", location="model.py:3", index=4, run_id=5)
    first.close()
    first.close()
    hooks.announce("after_op", "unheard")
    assert seen == ["before_program", ("first", "relu", "after_op", "model.py:3", 4, 5), "after_op"]
    assert not hooks.is_listening("after_op")


def test_operands_are_fetched_and_replaced():
    hooks, kept, array = tenport.Hooks(), [], sample("float32", (4, 6))
    tiled = tenport.from_dlpack(array).convert("bfloat8_b")
    mesh = tenport.distribute(array.astype(np.int32), (1, 2), [tenport.Replicate(), tenport.Shard(1)])

    def repair(op):
        kept.extend([op, *(output.fetch() for output in op.outputs), op.outputs[1].fetch_mesh()])
        assert op.outputs[0].fetch(copy=False).data_ptr == tiled.data_ptr
        with pytest.raises(LookupError):
            op.inputs[0].fetch()
        for output in op.outputs:
            output.replace(np.ones((4, 6)))

    with hooks.after_op(repair):
        hooks.announce("after_op", "op", [tenport.Description((2,), "int8")], [tiled, mesh])
    op, first, second, shards = kept
    assert tenport.compare(first, array).mismatch_count == tenport.compare(second, array).mismatch_count == 0
    assert [shard.shape for shard in shards.shards] == [(4, 3)] * 2
    assert (tiled.to_numpy() == 1).all() and (mesh.gather().to_numpy() == 1).all()
    assert (op.outputs[0].dtype, op.outputs[1].placements, op.outputs[1].id) == ("bfloat8_b", mesh.placements, id(mesh))
    with pytest.raises(RuntimeError, match="callback has returned"):
        op.outputs[0].fetch()


def test_a_callback_fires_on_a_runtimes_thread(runtime):
    array, seen = sample("int32"), []
    with tenport.after_op(lambda op: seen.append((threading.get_ident(), op.outputs[0].fetch().to_numpy()))):
        tenport.wrap_function(runtime.announce_on_thread, outputs=0)(array)
    [(thread, values)] = seen
    assert thread != threading.get_ident()
    assert_same(values, array)


def test_a_callback_is_dropped_on_a_runtimes_thread(runtime):
    class Callback:
        def __call__(self, op):
            pass

    hooks, callback, dropped_on = tenport.Hooks(), Callback(), []
    weakref.finalize(callback, lambda: dropped_on.append(threading.get_ident()))
    hooks.after_op(callback)
    retain = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(("tenport_hooks_retain", LIBRARY))
    last_reference = ctypes.c_void_p(retain(hooks))
    del hooks, callback
    assert not dropped_on
    runtime.release_hooks_on_thread(last_reference)
    assert len(dropped_on) == 1 and dropped_on != [threading.get_ident()]


@pytest.mark.parametrize("caller", ["python", "runtime", "runtime that ignores it"])
def test_an_exception_reaches_the_caller_with_its_traceback(runtime, caller):
    class Mismatch(Exception):
        pass

    def guilty(op):
        raise Mismatch(op.name)

    array = tenport.zeros([1])
    with pytest.raises(Mismatch) as raised, tenport.after_op(guilty):
        if caller == "python":
            tenport.global_hooks.announce("after_op", "op")
        elif caller == "runtime":
            tenport.wrap_function(runtime.announce_on_thread, outputs=0)(array)
        else:
            runtime.announce_on_thread(None, (ctypes.c_void_p * 1)(array._as_parameter_), 1, None, 0)
    frames = [frame.name for frame in traceback.extract_tb(raised.value.__traceback__)]
    assert frames[-1] == "guilty" and ("__exit__" in frames) == ("ignores" in caller)


def test_dump(tmp_path):
    hooks, array = tenport.Hooks(), sample("float32")
    with hooks.dump(tmp_path, "conv*", mode="files"):
        for name in "conv2d", "relu":
            hooks.announce("after_op", name, outputs=[array])
    [path] = tmp_path.iterdir()
    assert_same(tenport.load(path)["output0"].to_numpy(), array)


@pytest.mark.parametrize("first", ["runtime", "package"])
def test_c_and_python_share_one_registry(runtime_path, tmp_path, first):
    """A runtime that loads first brings its own copy of the library, as an installed one would."""
    code = """
        import ctypes, importlib.util, os, shutil, sys
        path, folder, first = sys.argv[1:]
        if first == "package":
            import tenport
        packaged = os.path.dirname(importlib.util.find_spec("tenport").origin) + "/lib/libtenport.so.1"
        if first == "runtime":
            ctypes.CDLL(shutil.copy(packaged, folder))
        runtime = ctypes.CDLL(path)
        import numpy, tenport

        assert runtime.subscribe() == 0
        tenport.global_hooks.announce("after_op", "python.op", outputs=[numpy.float32([2.5])])
        name = (ctypes.c_char * 64).in_dll(runtime, "subscriber_name").value.decode()
        print(name, ctypes.c_float.in_dll(runtime, "subscriber_value").value)
        with tenport.after_op(lambda op: print(op.name, op.outputs[0].id)):
            tenport.wrap_function(runtime.announce_on_thread, outputs=0)(numpy.float32([1]))
        print(len({line.split()[-1] for line in open("/proc/self/maps") if "libtenport" in line}))
    """
    assert run_python(code, runtime_path, tmp_path, first).splitlines() == ["python.op 2.5", "c.op 7", "1"]


@pytest.mark.parametrize("output", [np.ones(3, "f4, u1")["f0"], np.ones(3, ">f4"), np.float32(1)])
def test_a_replacement_never_goes_to_a_copy(output):
    hooks = tenport.Hooks()
    with (
        pytest.raises((BufferError, ValueError), match=r"needs a copy|read-only"),
        hooks.after_op(lambda op: op.outputs[0].replace(np.zeros(output.shape))),
    ):
        hooks.announce("after_op", "op", outputs=[output])


def test_each_thread_gets_its_own_exception():
    hooks, both, same = tenport.Hooks(), threading.Barrier(2), []
    local = threading.local()

    def fail(op):
        both.wait(30)
        raise local.error

    def announce():
        local.error = KeyError("the same text")
        for _ in range(50):
            try:
                hooks.announce("after_op", "op")
            except KeyError as error:
                same.append(error is local.error)

    with hooks.after_op(fail):
        (other := threading.Thread(target=announce)).start()
        announce()
        other.join()
    assert same == [True] * 100
