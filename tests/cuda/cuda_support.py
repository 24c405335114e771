"""Another library's CUDA arrays, made with NVIDIA's `cuda-bindings` on the stand-in driver or on a real one.

Between these calls no context is current, so Tenport has to bring its own.
"""

import contextlib
import ctypes
import functools
import time

import numpy as np
from cuda.bindings import driver as cu

import tenport
from support import LIBRARY, Deleter, DLTensor, Managed, Table, new_capsule

DRIVER = ctypes.CDLL("libcuda.so.1")
ON_STANDIN = hasattr(DRIVER, "standin_count")
CUDA, CUDA_MANAGED = 2, 13
LEGACY, PER_THREAD = 1, 2
PIECE = 4 << 20

# Releases what the running test has made.
cleanup = contextlib.ExitStack()


class DriverError(Exception):
    pass


def checked(result):
    status, *values = result
    if status:
        raise DriverError(cu.CUresult(status).name)
    return values[0] if values else None


checked(cu.cuInit(0))
LAST_DEVICE = checked(cu.cuDeviceGetCount()) - 1


@functools.cache
def primary_context(device):
    return checked(cu.cuDevicePrimaryCtxRetain(checked(cu.cuDeviceGet(device))))


def call(device, function, *arguments):
    checked(cu.cuCtxPushCurrent(primary_context(device)))
    try:
        return checked(function(*arguments))
    finally:
        cu.cuCtxPopCurrent()


class Counts(ctypes.Structure):
    """`standin_counts_t`."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in """allocations streams events registered_bytes pushed_contexts queued_copies waiters calls misuses
        retains copies bytes_to_host bytes_to_device bytes_on_device pageable_bytes waits overlapped_waits""".split()
    )


def counted():
    counts = Counts()
    if ON_STANDIN:
        DRIVER.standin_count(ctypes.byref(counts))
    return counts


@contextlib.contextmanager
def counting():
    """Gives what the block adds to each count, once it has ended."""
    before, added = counted(), Counts()
    yield added
    after = counted()
    for name, _ in Counts._fields_:
        setattr(added, name, getattr(after, name) - getattr(before, name))


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.0005)
    return condition()


def new_stream(device=0, blocking=False):
    stream = int(call(device, cu.cuStreamCreate, int(not blocking)))
    cleanup.callback(call, device, cu.cuStreamDestroy, stream)
    return stream


@functools.cache
def _private_stream(device):
    return call(device, cu.cuStreamCreate, 1)


@functools.cache
def _scratch(device):
    return call(device, cu.cuMemAlloc, 256 << 20)


def delay(stream, device=0):
    """Keeps a real stream busy for some milliseconds. The stand-in's streams are always late."""
    for value in range(0 if ON_STANDIN else 200):
        call(device, cu.cuMemsetD32Async, _scratch(device), value, 64 << 20, stream)


@contextlib.contextmanager
def stuck(stream, device=0):
    call(device, lambda: [DRIVER.standin_close_gate(ctypes.c_void_p(stream))])
    try:
        yield
    finally:
        DRIVER.standin_open_gates()


def pinned_like(array):
    address = int(call(0, cu.cuMemAllocHost, array.nbytes))
    cleanup.callback(call, 0, cu.cuMemFreeHost, address)
    pinned = np.ndarray(array.shape, array.dtype, (ctypes.c_char * array.nbytes).from_address(address))
    pinned[...] = array
    return pinned


def read_bytes(address, size, stream, device=0):
    """What work that is queued on `stream` now sees."""
    data = np.empty(size, np.uint8)
    call(device, cu.cuMemcpyDtoHAsync, data.ctypes.data, address, size, stream)
    call(device, cu.cuStreamSynchronize, stream)
    return data


class Memory:
    def __init__(self, size, device=0, managed=False):
        self.size, self.device, self.location = size, device, (CUDA_MANAGED if managed else CUDA, device)
        allocate = [cu.cuMemAllocManaged, max(size, 1), 1] if managed else [cu.cuMemAlloc, max(size, 1)]
        self.address = int(call(device, *allocate))
        cleanup.callback(self._free)

    def _free(self):
        call(self.device, cu.cuCtxSynchronize)
        call(self.device, cu.cuMemFree, self.address)

    def write(self, data, offset=0):
        """At once, and without waiting for any other stream."""
        data, stream = np.frombuffer(data, np.uint8), _private_stream(self.device)
        call(self.device, cu.cuMemcpyHtoDAsync, self.address + offset, data.ctypes.data, data.size, stream)
        call(self.device, cu.cuStreamSynchronize, stream)
        return self

    def read(self, stream=None):
        """By default at once, as `write`."""
        stream = _private_stream(self.device) if stream is None else stream
        return read_bytes(self.address, self.size, stream, self.device).tobytes()

    def copy_late(self, source, stream):
        """Stands for a kernel that is still running."""
        delay(stream, self.device)
        call(self.device, cu.cuMemcpyDtoDAsync, self.address, source.address, self.size, stream)
        return self

    def write_late(self, data, stream):
        return self.copy_late(Memory(self.size, self.device).write(data), stream)


def env_stream(device=0):
    # A tenport_device_t travels in one register.
    function = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_uint64)(("tenport_env_stream", LIBRARY))
    return function(CUDA | device << 32) or 0


@contextlib.contextmanager
def on_stream(stream, location=(CUDA, 0)):
    """Tenport's current stream."""
    swap = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_uint64, ctypes.c_void_p)(("tenport_env_set_stream", LIBRARY))
    before = swap(location[0] | location[1] << 32, stream)
    try:
        yield
    finally:
        swap(location[0] | location[1] << 32, before)


def wrap(memory, like, stream):
    """A tensor over device memory, of any layout: that of the host tensor `like`."""
    pointer, desc, made = ctypes.c_void_p, (ctypes.c_int32 * 1024)(4096), ctypes.c_void_p()
    tenport.check_status(LIBRARY.tenport_tensor_describe(pointer(like._as_parameter_), desc))
    desc[4:7] = *memory.location, False  # `device` and `read_only`
    with on_stream(stream, memory.location):
        size = ctypes.c_size_t(memory.size)
        tenport.check_status(
            LIBRARY.tenport_tensor_wrap(desc, pointer(memory.address), size, 0, None, ctypes.byref(made))
        )
    tensor = tenport.Tensor.from_address(made.value)
    LIBRARY.tenport_tensor_release(made)
    return tensor


def late_twin(host, device=0, managed=False):
    """A CUDA tensor that gets a dense host tensor's bytes on a new stream, and its memory."""
    host, stream = tenport.from_dlpack(host), new_stream(device)
    memory = Memory(host.nbytes, device, managed).write_late(host.raw(), stream)
    return wrap(memory, host, stream), memory


class Array:
    """A row-major array that is still being computed on its stream, and follows the array API as CuPy's does."""

    # The memory of a DLPack struct must outlive every consumer.
    _structs = []  # noqa: RUF012

    def __init__(self, values, stream=None, device=0):
        self.values, self.device, self.stream = values, device, new_stream(device) if stream is None else stream
        self.memory = Memory(values.nbytes, device).write_late(values.tobytes(), self.stream)
        self.streams_asked, self.exports = [], 0

    def seen_on(self, stream):
        return np.frombuffer(self.memory.read(stream), self.values.dtype).reshape(self.values.shape)

    def _delete(self, _):
        self.exports -= 1

    def export(self):
        dtype, shape = tenport.DType(self.values.dtype), (ctypes.c_int64 * self.values.ndim)(*self.values.shape)
        tensor = DLTensor(self.memory.address, self.memory.location, len(shape), dtype.code, dtype.bits, 1, shape)
        self._structs.append(Managed((1, 2), None, Deleter(self._delete), 0, tensor))
        self.exports += 1
        return self._structs[-1]

    def __dlpack_device__(self):
        return self.memory.location

    def __dlpack__(self, *, stream=None, **_):
        self.streams_asked.append(stream)
        if stream != -1:
            event = call(self.device, cu.cuEventCreate, 0)
            call(self.device, cu.cuEventRecord, event, self.stream)
            call(self.device, cu.cuStreamWaitEvent, stream or LEGACY, event, 0)
            call(self.device, cu.cuEventDestroy, event)
        return new_capsule(ctypes.addressof(self.export()), b"dltensor_versioned", None)


def _export(array, out):
    TableArray.current_streams[array.device], out[0] = array.stream, ctypes.pointer(array.export())
    cleanup.callback(TableArray.current_streams.clear)
    return 0


def _current_stream(_, device, out):
    out[0] = TableArray.current_streams.get(device)
    return 0


_TABLE = Table((1, 2)).set(export=_export, stream=_current_stream)


class TableArray(Array):
    """The same with an exchange table, as torch has: it orders nothing, and its stream becomes the current one."""

    __dlpack_c_exchange_api__ = _TABLE.capsule()
    current_streams = {}  # noqa: RUF012


def numbers(*shape, start=1, dtype=np.float32):
    return np.arange(start, start + np.prod(shape, dtype=int)).astype(dtype).reshape(shape)
