"""Writing into the caller's memory: every `out` argument."""

import mmap

from ._interop.dlpack import framework_of
from ._native import from_dlpack
from .tensor import Tensor, stored_bytes

_BUFFERS = (bytes, bytearray, memoryview, mmap.mmap)


def memory_of(out: object) -> Tensor:
    return stored_bytes(out) if isinstance(out, _BUFFERS) else from_dlpack(out, copy=False)


def mark_written(out: object) -> None:
    framework_of(out).mark_written(out)
