"""Writing into the caller's memory: every `out` argument."""

import mmap
from collections.abc import Callable
from typing import TypeVarTuple

from ._abi import c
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
        out = self._out
        tensor = stored_bytes(out) if isinstance(out, _BUFFERS) else from_dlpack(out, copy=False)
        if tensor.readonly:
            raise ValueError("out is read-only")
        return tensor

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # A call that is refused has written nothing, but Ctrl-C is heard after the write.
        if kind is None or not issubclass(kind, Exception):
            mark_written(self._out)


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


def convert_into(source: Tensor, packed_options: bytes, out: object) -> Tensor:
    """`Tensor.convert` with `out`."""
    options = c.convert_options_t.from_buffer_copy(packed_options)
    with Writing(out) as destination:
        if _is_bytes(destination) and (options.dtype.bits or options.layout or destination.shape != source.shape):
            result = Description._filled_by(c.desc_convert, source.description._struct, options)
            return write_into(destination, result, c.tensor_convert_into, source, options)
        destination._wait()
        c.tensor_copy_to(source, options, destination)
        return destination
