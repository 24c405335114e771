"""What the tests share: DLPack by hand, dtype lists and child processes."""

import ctypes
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np

import tenport

ROOT = Path(__file__).parents[2]
# The C ABI, in the library that the extension uses.
LIBRARY = ctypes.CDLL(str(tenport._library.LIBRARY))

NUMPY_DTYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128".split()
)
FLOAT8_DTYPES = [f"float8_{name}" for name in "e3m4 e4m3 e4m3b11fnuz e4m3fn e4m3fnuz e5m2 e5m2fnuz e8m0fnu".split()]
SUBBYTE_DTYPES = "float4_e2m1fn float6_e2m3fn float6_e3m2fn int1 int2 int4 uint1 uint2 uint4".split()
ML_DTYPES = ["bfloat16", "complex32", "bcomplex32", *FLOAT8_DTYPES, *SUBBYTE_DTYPES]
PINNED_DEVICE_TYPES = [3, 11, 20]


def sample(name, shape=(3, 4)):
    """An array of varied values, 64-byte aligned as JAX needs."""
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    values = np.random.default_rng(0).choice([1, 2, 4] if "e8m0" in name else [0, 1, 2, 3, 4], shape)
    values = (values * (1 + 2j)).astype(np.complex64) if "complex" in name else values
    memory = np.empty(values.size * dtype.itemsize + 64, np.uint8)
    array = memory[-memory.ctypes.data % 64 :][: memory.size - 64].view(dtype).reshape(shape)
    array[...] = values.astype(dtype)
    return array


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def run_python(code, *arguments, **environment):
    """Runs a program that must end cleanly, and returns what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def c_global(library, name):
    return ctypes.c_void_p.in_dll(library, name).value


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Managed(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


class Table(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("previous", ctypes.c_void_p),
        ("allocate", ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)),
        ("export", ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(ctypes.POINTER(Managed)))),
        ("to_object", ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.POINTER(Managed), ctypes.POINTER(ctypes.py_object))),
        ("fill", ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(DLTensor))),
        ("stream", ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p))),
    )

    def set(self, **functions):
        for name, function in functions.items():
            setattr(self, name, dict(self._fields_)[name](function))
        return self

    def capsule(self):
        return new_capsule(ctypes.addressof(self), b"dlpack_exchange_api", None)


def _python_function(name, *types):
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


new_capsule = _python_function("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
capsule_name = _python_function("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
capsule_pointer = _python_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)


def flags_of(capsule):
    return Managed.from_address(capsule_pointer(capsule, b"dltensor_versioned")).flags


class HandMade:
    """A float32 vector of four elements that counts its deletions. On a device its pointer is a wild one."""

    everlasting = []  # noqa: RUF012

    def __init__(self, device=(1, 0), version=(1, 4), ndim=1):
        self.values, self.deletions = np.arange(4, dtype=np.float32), 0
        data = self.values.ctypes.data if device[0] == 1 else 0x1000
        tensor = DLTensor(data, device, ndim, 2, 32, 1, (ctypes.c_int64 * 1)(4))
        self.managed = Managed(version, None, Deleter(self._delete), 0, tensor)
        self.everlasting.append(self)

    def _delete(self, _):
        self.deletions += 1

    def capsule(self, name=b"dltensor_versioned"):
        return new_capsule(ctypes.addressof(self.managed), name, None)


def pinned(device_type):
    """A capsule that says it is in pinned memory, and the array behind it."""
    source = HandMade()
    source.managed.tensor.device[0] = device_type
    return source.capsule(), source.values


def with_table(table):
    """A producer type that publishes `table`, and whose `__dlpack__` counts its calls."""

    class Producer(HandMade):
        __dlpack_c_exchange_api__ = table.capsule()
        protocol_calls = 0

        def __dlpack__(self, **_):
            self.protocol_calls += 1
            return self.capsule()

    HandMade.everlasting.append(table)
    return Producer


def working_table(stream=None):
    def export(producer, out):
        out[0] = ctypes.pointer(producer.managed)
        return 0

    def current_stream(device_type, device_id, out):
        out[0] = stream
        return 0

    return Table((1, 4)).set(export=export, stream=current_stream)
