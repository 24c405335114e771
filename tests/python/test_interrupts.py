"""Ctrl-C stops a wait or a long call, and loses nothing wherever it comes."""

import contextlib
import ctypes
import gc
import itertools
import os
import pickle
import signal
import sys
import threading
import weakref

import numpy as np
import pytest

import tenport
from support import LIBRARY


def announce(t, _):
    hooks = tenport.Hooks()
    with hooks.after_op(lambda op: op.outputs[0].fetch()):
        hooks.announce("after_op", "op", outputs=[t])


READS = {
    "wait": lambda t, _: t.ready.wait(),
    "to_numpy": lambda t, _: t.to_numpy(),
    "convert": lambda t, _: t.convert(),
    "convert into": lambda t, _: t.convert(out=np.empty(t.shape)),
    "dlpack": lambda t, _: np.from_dlpack(t),
    "buffer": lambda t, _: memoryview(t),
    "raw": lambda t, _: t.raw(),
    "item": lambda t, _: t[0, 0, 0, 0].item(),
    "pickle": lambda t, _: pickle.dumps(t),
    "compare": lambda t, _: tenport.compare(t, t),
    "prepare": lambda t, _: tenport.prepare_conv_weights(t),
    "save": lambda t, folder: tenport.save(folder / "file", {"mesh": tenport.distribute(t, 2)}),
    "gather": lambda t, _: tenport.distribute(t, 2).gather(),
    "mesh convert": lambda t, _: tenport.distribute(t, 2).convert(),
    "cut tiles": lambda t, _: tenport.distribute(t.context.download(t, layout="tile"), 2, [tenport.Shard(3)]),
    "fetch": announce,
}


@pytest.mark.parametrize("name", READS)
def test_a_read_of_a_pending_tensor_can_be_interrupted(name, tmp_path):
    gate = tenport.Event()
    pending = tenport.Context.host().upload(np.ones((2, 2, 2, 2), np.float32), wait_for=[gate])
    (rescue := threading.Timer(10, gate.complete)).start()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            READS[name](pending, tmp_path)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
        rescue.cancel()
    assert not gate.done
    gate.complete()
    assert pending.to_numpy().sum() == 16


@contextlib.contextmanager
def interrupting(is_due):
    """Signals arrive all the time, and the first that is handled when `is_due()` holds is a Ctrl-C."""

    def handle(*_):
        if is_due():
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, handle)
    tenport.set_num_threads(2)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
        tenport.set_num_threads(0)


def ones(*shape):
    return tenport.from_dlpack(np.ones(shape[-1], np.float32)).broadcast_to(shape)


def is_half_written(out):
    written = out.reshape(-1)[:: 1 << 18] != 0
    return written.any() and not written.all()


@pytest.mark.parametrize(
    "write",
    [
        lambda x, out: x.convert(out=out),
        lambda x, out: tenport.distribute(x, 2, [tenport.Shard(0)]).gather(out=out),
        lambda x, out: tenport.prepare_conv_weights(x, layout="dense", out=out),
    ],
)
def test_a_long_conversion_stops_midway(write):
    out = np.zeros((1 << 10, 1 << 6, 2, 1 << 10), np.float32)
    with pytest.raises(KeyboardInterrupt), interrupting(lambda: is_half_written(out)):
        write(ones(*out.shape), out)
    assert is_half_written(out)
    assert ones(1 << 10, 1 << 10).convert().to_numpy().all()


@pytest.mark.parametrize("compare", [tenport.compare, tenport.assert_close])
def test_a_long_comparison_stops(compare):
    # Signals that come during a call are handled as one, unless the call handles them.
    handled, x = itertools.count(), ones(1 << 22, 1 << 12)
    with pytest.raises(KeyboardInterrupt), interrupting(lambda: next(handled) == 8):
        compare(x, x)


@pytest.mark.parametrize("save", [lambda path, x: tenport.save(path, {"x": x}), tenport.save_tensorbin])
def test_an_interrupted_save_leaves_the_old_file(save, tmp_path):
    def is_writing():
        return any(str(tmp_path) in os.path.realpath(f"/proc/self/fd/{file}") for file in os.listdir("/proc/self/fd"))

    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), interrupting(is_writing):
        save(path, ones(1 << 18, 1 << 10))
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_runtimes_own_calls_are_not_cancelled(tmp_path):
    copy_to = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3)(("tenport_tensor_copy_to", LIBRARY))
    outs = []

    def runtime(_=None):
        outs.append(np.zeros((1 << 15, 1 << 10), np.float32))
        assert copy_to(ones(*outs[-1].shape), None, tenport.from_dlpack(outs[-1])) == 0

    x = np.linspace(1, 2, 64, dtype=np.float32)
    for name, error in ("golden", 0), ("actual", 1e-3):
        with (hooks := tenport.Hooks()).dump(tmp_path / name):
            hooks.announce("after_op", "exp", [x], [y := np.exp(x) + error])
            hooks.announce("after_op", "sin", [y], [np.sin(y)])
    with interrupting(lambda: outs and is_half_written(outs[-1])):
        runtime()
        # Here its call is made inside one of the package's.
        tenport.diff(tmp_path / "golden", tmp_path / "actual", reference=runtime)
    assert len(outs) > 1 and all(out.all() for out in outs)


def test_a_backends_own_calls_are_not_cancelled():
    word, out = ctypes.c_void_p, np.zeros((1 << 17, 1 << 10), np.float32)
    callback = ctypes.CFUNCTYPE(ctypes.c_int32, word, ctypes.POINTER(word), word)
    copy_to = ctypes.CFUNCTYPE(ctypes.c_int32, word, word, word)(("tenport_tensor_copy_to", LIBRARY))

    def finish(_, transfer, buffer):
        return LIBRARY.tenport_event_complete(word(transfer[8]), 0, None)

    def download(*arguments):
        copy_to(ones(*out.shape), None, tenport.from_dlpack(out))
        return finish(*arguments)

    callbacks = callback(finish), callback(download), None, None, callback(lambda *_: 0), None
    # Its size, one device of type CPU, and the callbacks.
    table = (word * 8)(64, 1 | 1 << 32, *(ctypes.cast(each, word).value for each in callbacks))
    tenport.check_status(LIBRARY.tenport_context_create(table, None, None, ctypes.byref(handle := word())))
    uploaded = tenport.Context.from_address(handle).upload(ones(4))
    LIBRARY.tenport_context_release(handle)
    with interrupting(lambda: is_half_written(out)):
        tenport.compare(uploaded, ones(4))
    assert out.all()


def test_an_interrupt_at_any_line_leaks_nothing():
    def work(array):
        shard = tenport.distribute(array, 2).shards[0]
        tenport.from_raw(shard, shape=[4], dtype="int64")
        tenport.Hooks().after_op(lambda _: array)

    alive = []
    for stop in itertools.count():
        lines, array = itertools.count(), np.zeros(4)
        alive.append(weakref.ref(array))

        def trace(frame, event, _, lines=lines, stop=stop):
            if event == "line" and frame.f_code.co_name != "<genexpr>" and next(lines) == stop:
                raise KeyboardInterrupt
            return trace

        sys.settrace(trace)
        try:
            work(array)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
    del array
    gc.collect()
    assert stop > 50 and not any(reference() is not None for reference in alive)
