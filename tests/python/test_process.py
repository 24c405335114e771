"""Lifetimes: leaks, foreign threads, the interpreter's exit and fork."""

import threading
import weakref

import numpy as np
import pytest

import tenport
from support import run_python


def test_no_framework_is_imported():
    code = "import sys, tenport; print(tenport.zeros([2]), {'numpy', 'torch', 'jax', 'ml_dtypes'} & sys.modules.keys())"
    assert run_python(code).endswith("values=[0, 0]) set()")


def test_a_million_imports_and_exports_leave_memory_flat(runtime_path):
    code = """
        import ctypes, sys, numpy, tenport
        array = numpy.zeros((4, 4))
        identity = tenport.wrap_function(ctypes.CDLL(sys.argv[1]).identity, outputs=0)

        def measure(count):
            for _ in range(count):
                tensor = tenport.from_dlpack(array)
                numpy.from_dlpack(tensor), tensor.__dlpack__(), memoryview(tensor), identity(array, tensor)
            for _ in range(count // 50):
                tenport.from_raw(tensor.convert("bfloat16").raw(), shape=[16], dtype="int16")
            pages = int(open("/proc/self/statm").read().split()[1])
            return pages * 4096, sys.getrefcount(array), sys.getrefcount(tenport.Tensor)

        before, after = measure(10_000), measure(1_000_000)
        print(*(late - early for early, late in zip(before, after)))
    """
    grown, *references = map(int, run_python(code, runtime_path).split())
    assert grown < 1 << 19 and references == [0, 0]


def test_an_array_is_released_on_a_foreign_thread(runtime):
    array, released_on = np.zeros(3), []
    weakref.finalize(array, lambda: released_on.append(threading.get_ident()))
    tenport.wrap_function(runtime.hold, outputs=0)(array)
    del array
    assert not released_on
    runtime.release_on_thread()
    assert len(released_on) == 1 and released_on != [threading.get_ident()]


@pytest.mark.parametrize(
    "ending",
    [
        "held = tenport.from_dlpack(array), tenport.from_dlpack(array).__dlpack__(), tenport.distribute(array, 2)",
        "call('hold')(array); runtime.release_at_exit()",
        "tenport.after_op(lambda op: time.sleep(0.001)); call('announce_forever')(array); time.sleep(0.05)",
        "ctx = tenport.Context.host(4); [ctx.upload(array + i, i % 4).ready.add_callback(id) for i in range(200)]",
    ],
)
def test_the_interpreter_exits_cleanly(runtime_path, ending):
    code = f"""
        import ctypes, sys, time, numpy, tenport
        runtime, array = ctypes.CDLL(sys.argv[1]), numpy.zeros(100_000)
        call = lambda name: tenport.wrap_function(runtime[name], outputs=0)
        {ending}
        print("done")
    """
    assert run_python(code, runtime_path) == "done"


def test_conversions_work_in_a_forked_child():
    code = """
        import os, numpy, tenport
        tenport.set_num_threads(4)
        tensor = tenport.from_dlpack(numpy.random.default_rng(0).random((2048, 1024), numpy.float32))
        expected = tensor.convert("bfloat8_b")
        if os.fork() == 0:
            os._exit(tensor.convert("bfloat8_b").raw() != expected.raw())
        print(os.wait()[1])
    """
    assert run_python(code) == "0"


def test_long_calls_release_the_gil():
    code = """
        import sys, threading, tenport
        source, started, ran = tenport.zeros([4096, 4096]), threading.Event(), []
        sys.setswitchinterval(1000)
        other = threading.Thread(target=lambda: (started.wait(), ran.append(True)))
        other.start()
        started.set()
        for _ in range(1000):
            if not ran:
                source.convert("bfloat8_b")
        print(ran)
    """
    assert run_python(code) == "[True]"


@pytest.mark.parametrize(
    "inside",
    [
        "tenport.from_dlpack(type('Producer', (), {'__dlpack__': linger})())",
        "tenport.from_dlpack(numpy.zeros(1).view(type('Array', (numpy.ndarray,), {'__del__': linger})))",
        "tenport.from_dlpack(numpy.zeros(1).view(type('Array', (numpy.ndarray,), {'__del__': linger})).__dlpack__())",
        "tenport.zeros(1).ready.add_callback(linger)",
        "tenport.Mesh(map(linger, [2]))",
        "tenport.load(type('Path', (), {'__fspath__': linger})())",
        "tenport.zeros(1, layout=type('Layout', (), {'name': property(linger)})())",
        "tenport.save('unwritten', {}, type('Metadata', (), {'keys': linger})())",
        "(x := tenport.distribute(tenport.zeros(1), 1), setattr(tenport.Replicate, '__init__', linger), x.placements)",
    ],
)
def test_a_daemon_thread_may_be_inside_at_exit(inside):
    code = f"""
        import sys, threading, time, numpy, tenport
        arrived = threading.Event()

        def linger(*_, **__):
            arrived.set()
            while True:
                time.sleep(0.001)

        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)

        sys.slow_exit = SlowExit()
        threading.Thread(target=lambda: {inside} is None, daemon=True).start()
        print(arrived.wait(60))
    """
    assert run_python(code) == "True"


def test_an_exit_handler_from_before_the_import_can_wait():
    code = """
        import atexit, threading

        @atexit.register
        def flush():
            ctx, gate, called = tenport.Context.host(2), tenport.Event(), threading.Event()
            mesh = tenport.MeshTensor([ctx.upload(tenport.zeros(1 << 20), i, wait_for=[gate]) for i in range(2)])
            mesh.ready.add_callback(lambda _: called.set())
            gate.complete()
            print(called.wait(30))

        import tenport
    """
    assert run_python(code) == "True"
