"""Writing into the caller's memory: every `out` argument."""

import mmap
from collections.abc import Callable
from typing import TypeVarTuple

from ._interop.dlpack import framework_of
from ._native import from_dlpack
from .description import Description
from .tensor import Tensor, reinterpret, stored_bytes

_Arguments = TypeVarTuple("_Arguments")
_BUFFERS = (bytes, bytearray, memoryview, mmap.mmap)


class Writing:
    """`with Writing(out) as tensor` gives the memory behind `out`, and then tells its framework of the write."""

    def __init__(self, out: object) -> None:
        self._out = out

    def __enter__(self) -> Tensor:
        tensor = memory_of(self._out)
        if tensor.readonly:
            raise ValueError("out is read-only")
        return tensor

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # A call that is refused has written nothing, but Ctrl-C is heard after the write.
        if kind is None or not issubclass(kind, Exception):
            mark_written(self._out)


def memory_of(out: object) -> Tensor:
    return stored_bytes(out) if isinstance(out, _BUFFERS) else from_dlpack(out, copy=False)


def mark_written(out: object) -> None:
    framework_of(out).mark_written(out)


def _is_bytes(tensor: Tensor) -> bool:
    return tensor.dtype == "uint8" and tensor.layout == "row_major"


def write_into(
    out: object, result: Description, function: Callable[[*_Arguments, int, int], None], *arguments: *_Arguments
) -> Tensor:
    """Calls a C function that writes a described result into a tensor like it, or into a buffer of bytes."""
    with Writing(out) as tensor:
        fits = tensor.description == result
        if not fits and not _is_bytes(tensor):
            wanted = f"{result}, or {result.nbytes} contiguous uint8 bytes"
            raise ValueError(f"out is {tensor.description}; it must be {wanted}")
        if not tensor.is_on_host or (tensor.nbytes and not tensor.data_ptr):
            raise ValueError(f"out is on {tensor.device} or is still being filled; it must be ready in host memory")
        function(*arguments, tensor.data_ptr, tensor.nbytes)
    return tensor if fits else reinterpret(tensor, result)
