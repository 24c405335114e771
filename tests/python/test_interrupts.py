"""Ctrl-C stops a wait, and loses nothing wherever it comes."""

import gc
import itertools
import pickle
import signal
import sys
import threading
import weakref

import numpy as np
import pytest

import tenport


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
