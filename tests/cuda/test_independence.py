"""A long kernel holds up only what depends on it, and Ctrl-C ends a wait for one."""

import ctypes
import os
import signal
import threading

import numpy as np
import pytest
from cuda.bindings import driver as cu

import tenport
from cuda_support import (
    DRIVER,
    LAST_DEVICE,
    PIECE,
    Memory,
    TableArray,
    call,
    counted,
    eventually,
    new_stream,
    numbers,
    pinned_like,
    stuck,
)
from support import LIBRARY

pytestmark = pytest.mark.standin
OUT_OF_MEMORY = 2


def record_stream(tensor, stream):
    tenport.check_status(LIBRARY.tenport_tensor_record_stream(*map(ctypes.c_void_p, [tensor._as_parameter_, stream])))


def test_a_buffer_outlives_the_kernel_that_uses_it():
    values, side, copy = numbers(8, 8), new_stream(), Memory(256)
    used = tenport.Context.cuda().upload(values, 0)
    used.ready.wait()
    call(0, cu.cuMemcpyDtoDAsync, copy.address, used.data_ptr, copy.size, side)
    record_stream(used, side)
    allocations = counted().allocations
    del used
    assert eventually(lambda: counted().allocations == allocations - 1) and copy.read() == values.tobytes()


def test_releasing_a_buffer_waits_for_no_kernel():
    context, values = tenport.Context.cuda(), numbers(8, 8)
    kept, dropped = context.upload(values, 0), context.upload(values, 0)
    kept.ready.wait(), dropped.ready.wait()
    with stuck(new_stream()):
        del dropped
        assert eventually(lambda: counted().waiters == 1)
        assert (context.download(kept).to_numpy() == values).all()


def test_memory_that_waits_to_be_freed_is_not_missed_when_the_device_is_full():
    context, values = tenport.Context.cuda(), numbers(8, 8)
    dropped = context.upload(values, 0)
    dropped.ready.wait()
    allocations, opener = counted().allocations, threading.Timer(0.05, DRIVER.standin_open_gates)
    with stuck(new_stream()):
        del dropped
        DRIVER.standin_fail(b"cuMemAlloc_v2", 0, OUT_OF_MEMORY)
        opener.start()
        uploaded = context.upload(values, 0)
        assert counted().allocations == allocations
    assert DRIVER.standin_recover() and (uploaded.to_numpy() == values).all()


def test_many_transfers_at_once_wait_for_no_kernel():
    context, values = tenport.Context.cuda(), np.ones(PIECE + 1, np.uint8)
    with stuck(new_stream()):
        uploads = [context.upload(values, device, stream=n) for device in range(LAST_DEVICE + 1) for n in range(4)]
        assert eventually(lambda: all(upload.ready.done for upload in uploads))


def test_a_tensor_that_a_kernel_uses_holds_up_no_other():
    context, values, side = tenport.Context.cuda(), numbers(8, 8), new_stream()
    used, other = context.upload(values, 0), context.upload(values, 0)
    used.ready.wait()
    with stuck(side):
        record_stream(used, side)
        held_up = context.download(used)
        assert eventually(lambda: counted().waiters == 1)
        assert (other.to_numpy() == values).all() and (context.download(other).to_numpy() == values).all()
        assert not held_up.ready.done
    assert (held_up.to_numpy() == values).all()


WAITS = {
    "read": lambda t: t.convert("float16"),
    "read into pinned memory": lambda t: t.convert(out=pinned_like(numbers(8, 8))),
    "write": lambda t: tenport.from_dlpack(numbers(8, 8)).convert(out=t),
    "write from pinned memory": lambda t: tenport.from_dlpack(pinned_like(numbers(8, 8))).convert(out=t),
    "copy on the device": lambda t: t.convert(out=TableArray(numbers(8, 8))),
}


@pytest.mark.parametrize("name", WAITS)
def test_ctrl_c_ends_a_wait_for_a_stream(name):
    array = TableArray(numbers(8, 8))
    tensor = tenport.from_dlpack(array)

    def interrupt():
        eventually(lambda: counted().waiters == 1)
        os.kill(os.getpid(), signal.SIGINT)

    with stuck(array.stream), pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt).start()
        WAITS[name](tensor)


def test_transfers_leave_a_graph_capture_alone():
    is_capturing, values = ctypes.c_int.in_dll(DRIVER, "standin_is_capturing"), numbers(8, 8)
    allocations, is_capturing.value = counted().allocations, 1
    try:
        assert (tenport.Context.cuda().upload(values, 0).to_numpy() == values).all()
        assert eventually(lambda: counted().allocations == allocations)
    finally:
        is_capturing.value = 0
