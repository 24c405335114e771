"""oneDNN's reorder: the oracle for blocked layouts, and the fastest peer for permuted copies.

Its OpenMP threads spin after a call, so pause before timing anything else.
Without AVX-512, bfloat16 takes a scalar path that is no peer for speed, and that turns -0 into +0.
"""

import ctypes
import struct

import numpy as np

DTYPES = {"float16": 1, "bfloat16": 2, "float32": 3, "int32": 4, "int8": 5, "uint8": 6}

_LIBRARY = ctypes.CDLL("libdnnl.so.3")
_LIBRARY.dnnl_memory_desc_get_size.restype = ctypes.c_size_t
_CPU, _IN_ORDER, _SOURCE, _DESTINATION = 1, 1, 1, 17
_UNIMPLEMENTED = 3


class _Argument(ctypes.Structure):
    _fields_ = [("role", ctypes.c_int), ("memory", ctypes.c_void_p)]


def _create(name, *arguments):
    handle = ctypes.c_void_p()
    if status := getattr(_LIBRARY, f"dnnl_{name}")(ctypes.byref(handle), *arguments):
        kind = NotImplementedError if status == _UNIMPLEMENTED else RuntimeError
        raise kind(f"dnnl_{name} gave status {status}")
    return handle


_ENGINE = _create("engine_create", _CPU, ctypes.c_size_t(0))
_STREAM = _create("stream_create", _ENGINE, _IN_ORDER)


def _describe(shape, dtype, tag):
    dims = (ctypes.c_int64 * 12)(*shape)
    return _create("memory_desc_create_with_string_tag", len(shape), dims, DTYPES[dtype], tag.encode())


def compensated(shape, tag, has_groups, kinds, scale_adjust):
    """The descriptor of int8 weights with compensation, which only a convolution can ask for in the public API.

    So this edits a descriptor's blob, where oneDNN 3.13 keeps the flags, a mask, the scale and the zero point's mask.
    """
    desc, size = _describe(shape, "int8", tag), ctypes.c_size_t()
    _LIBRARY.dnnl_memory_desc_get_blob(None, ctypes.byref(size), desc)
    assert size.value == 768, "this oneDNN's descriptors are laid out otherwise"
    _LIBRARY.dnnl_memory_desc_get_blob(blob := ctypes.create_string_buffer(size.value), ctypes.byref(size), desc)
    signed, shifted, mask = "s8s8" in kinds, "zero_point" in kinds, 3 if has_groups else 1
    extra = 3 * signed | 8 * shifted, mask * signed, scale_adjust * signed, mask * shifted
    struct.pack_into("Qifi", blob, 640, *extra)
    return _create("memory_desc_create_with_blob", blob)


class Reorder:
    """A planned copy between two (dtype, tag) forms of one shape. The tags are in plain letters.

    The result may also be a descriptor.
    """

    def __init__(self, shape, source, result):
        self._descs = _describe(shape, *source), _describe(shape, *result) if isinstance(result, tuple) else result
        self.nbytes = _LIBRARY.dnnl_memory_desc_get_size(self._descs[1])
        plan = _create("reorder_primitive_desc_create", self._descs[0], _ENGINE, self._descs[1], _ENGINE, None)
        self._primitive = _create("primitive_create", plan)

    def between(self, source, out):
        """A call that reorders one contiguous array's bytes into another's, and returns that."""
        places = [ctypes.c_void_p(array.ctypes.data) for array in (source, out)]
        memories = [_create("memory_create", desc, _ENGINE, at) for desc, at in zip(self._descs, places, strict=True)]
        arguments = (_Argument * 2)(*zip((_SOURCE, _DESTINATION), memories, strict=True))
        execute, arrays = _LIBRARY.dnnl_primitive_execute, (source, out)

        # On the CPU it has finished when it returns.
        def call():
            if status := execute(self._primitive, _STREAM, 2, arguments):
                raise RuntimeError(f"the reorder gave status {status}")
            return arrays[1]

        return call

    def __call__(self, source):
        # Some of its copies between equal layouts leave the padding unwritten.
        return self.between(source, np.zeros(self.nbytes, np.uint8))()
