"""The stand-in keeps the driver's rules, as `cuda-bindings` sees them. Those that are not marked also run on a GPU."""

import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from cuda.bindings import driver as cu

from cuda_support import (
    DRIVER,
    LEGACY,
    PER_THREAD,
    DriverError,
    Memory,
    call,
    checked,
    cleanup,
    counted,
    delay,
    eventually,
    new_stream,
    pinned_like,
    primary_context,
    stuck,
)

OLD, NEW = b"old.", b"new."


def written_late(stream):
    return Memory(4).write(OLD).write_late(NEW, stream)


def new_event(device=0):
    event = call(device, cu.cuEventCreate, 0)
    cleanup.callback(call, device, cu.cuEventDestroy, event)
    return event


def refused(name):
    return pytest.raises(DriverError, match=f"^CUDA_ERROR_{name}$")


def stream_of(kind):
    return kind if isinstance(kind, int) else new_stream(blocking=kind == "blocking")


@pytest.mark.parametrize("other", ["blocking", PER_THREAD, 0])
def test_the_legacy_stream_and_blocking_ones_wait_for_each_other(other):
    assert written_late(stream_of(other)).read(LEGACY) == NEW
    assert written_late(LEGACY).read(stream_of(other)) == NEW


@pytest.mark.standin
@pytest.mark.parametrize(
    "kinds", [("free", "free"), ("free", LEGACY), (LEGACY, "free"), ("blocking", "blocking"), (PER_THREAD, "blocking")]
)
def test_other_streams_do_not(kinds):
    writer, reader = map(stream_of, kinds)
    memory = written_late(writer)
    assert (memory.read(reader), memory.read(writer)) == (OLD, NEW)


@pytest.mark.standin
def test_each_thread_has_a_default_stream():
    memory, seen = written_late(PER_THREAD), []
    (thread := threading.Thread(target=lambda: seen.append(memory.read(PER_THREAD)))).start()
    thread.join()
    assert seen == [OLD]


@pytest.mark.standin
def test_a_wait_runs_only_what_its_event_had_captured():
    writer, reader, event = new_stream(), new_stream(), new_event()
    early = written_late(writer)
    call(0, cu.cuEventRecord, event, writer)
    late = written_late(writer)
    call(0, cu.cuStreamWaitEvent, reader, event, 0)
    call(0, cu.cuEventRecord, event, writer)
    assert (early.read(), early.read(reader), late.read(reader)) == (OLD, NEW, OLD)
    call(0, cu.cuEventSynchronize, event)
    assert late.read() == NEW


def test_pinned_memory_is_used_late_and_pageable_memory_at_once():
    stream, pageable = new_stream(), np.zeros(4, np.uint8)
    source, result, memories = pinned_like(pageable), pinned_like(pageable), [Memory(4), Memory(4)]
    call(0, cu.cuMemcpyHtoDAsync, memories[0].address, pageable.ctypes.data, 4, stream)
    for _ in range(10):
        delay(stream)
    call(0, cu.cuMemcpyHtoDAsync, memories[1].address, source.ctypes.data, 4, stream)
    call(0, cu.cuMemcpyDtoHAsync, result.ctypes.data, memories[1].address, 4, stream)
    source[:] = pageable[:] = 1
    assert not (result == 1).any()
    call(0, cu.cuMemcpyDtoHAsync, pageable.ctypes.data, memories[0].address, 4, stream)
    assert (list(pageable), list(result)) == ([0] * 4, [1] * 4)


@pytest.mark.standin
def test_the_host_faults_on_device_memory():
    code = "import ctypes, sys; ctypes.string_at(int(sys.argv[1]), 1)"
    assert subprocess.run([sys.executable, "-c", code, str(Memory(4).address)]).returncode == -signal.SIGSEGV


def copy_rows(memory, width, pitch):
    host, copy = np.zeros(64, np.uint8), cu.CUDA_MEMCPY2D()
    copy.srcMemoryType, copy.srcDevice, copy.srcPitch = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE, memory.address, pitch
    copy.dstMemoryType, copy.dstHost, copy.dstPitch = cu.CUmemorytype.CU_MEMORYTYPE_HOST, host.ctypes.data, width
    copy.WidthInBytes, copy.Height = width, 2
    call(0, cu.cuMemcpy2DAsync, copy, 0)
    call(0, cu.cuStreamSynchronize, 0)
    return host[: 2 * width].tobytes()


@pytest.mark.misuses
def test_calls_that_any_driver_refuses():
    memory, seen = Memory(6).write(b"abcdef"), []
    assert copy_rows(memory, 2, 4) == b"abef"
    (thread := threading.Thread(target=lambda: seen.append(cu.cuMemAlloc(4)[0].name))).start()
    thread.join()
    assert seen == ["CUDA_ERROR_INVALID_CONTEXT"]
    with refused("INVALID_VALUE"):
        copy_rows(memory, 3, 2)
    with refused("INVALID_VALUE"):
        call(0, cu.cuMemAlloc, 0)
    with refused("INVALID_VALUE"):
        call(0, cu.cuMemFree, memory.address + 1)
    with refused("OUT_OF_MEMORY"):
        call(0, cu.cuMemAlloc, 1 << 42)


@pytest.mark.standin
@pytest.mark.misuses
def test_calls_that_a_real_driver_might_let_pass():
    memory, stream, misuses = Memory(6), new_stream(), counted().misuses
    with refused("INVALID_VALUE"):
        copy_rows(memory, 2, 5)
    with refused("INVALID_VALUE"):
        memory.write(b"seven..")
    with refused("INVALID_VALUE"):
        memory.read(new_stream(device=1))
    with refused("INVALID_HANDLE"):
        call(0, cu.cuEventRecord, new_event(device=1), stream)
    with refused("INVALID_HANDLE"):
        call(0, cu.cuStreamSynchronize, 0x5000)
    with refused("INVALID_VALUE"):
        call(0, cu.cuMemFree, written_late(stream).address)
    with refused("HOST_MEMORY_ALREADY_REGISTERED"):
        call(0, cu.cuMemHostRegister, pinned_like(np.zeros(1)).ctypes.data + 8, 8, 1)
    assert counted().misuses == misuses + 7


def test_contexts_are_a_stack():
    before = checked(cu.cuCtxGetCurrent())
    assert int(call(0, cu.cuCtxGetCurrent)) == int(primary_context(0))
    assert int(checked(cu.cuCtxGetCurrent())) == int(before)


@pytest.mark.standin
@pytest.mark.parametrize("frees", [False, True])
def test_a_gate_holds_up_a_wait_and_any_release_of_memory(frees):
    stream, address = new_stream(), call(0, cu.cuMemAlloc, 4)
    job = (0, cu.cuMemFree, address) if frees else (0, cu.cuStreamSynchronize, stream)
    with stuck(stream):
        (thread := threading.Thread(target=call, args=job)).start()
        assert eventually(lambda: counted().waiters == 1)
    thread.join()
    if not frees:
        call(0, cu.cuMemFree, address)


@pytest.mark.standin
def test_a_crash_shows_at_the_next_wait_and_stays():
    stream = new_stream()
    DRIVER.standin_fail(None, 0, 0)
    memory = Memory(4).copy_late(Memory(4), stream)
    for attempt in (lambda: memory.read(stream), new_stream):
        with refused("ILLEGAL_ADDRESS"):
            attempt()
    DRIVER.standin_recover()
