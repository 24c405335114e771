"""Living with read-only mappings. `ttnn.load_tensor` makes them, and nothing in ttnn tells them from other memory."""

import contextlib
import ctypes
import mmap
import os
import sys
import weakref
from typing import Any

# ttnn runs only on Linux, but the package imports this file everywhere.
if sys.platform == "linux":
    _LIBC = ctypes.CDLL(None, use_errno=True)
    _LIBC.mmap.restype = ctypes.c_ssize_t
    _LIBC.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
    _LIBC.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    _LIBC.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    _LIBC.syscall.argtypes = [ctypes.c_size_t] * 7
    _SYS_FUTEX = 202 if os.uname().machine == "x86_64" else 98

_FUTEX_WAKE_OP_PRIVATE = 133
_FUTEX_OR_ZERO = 2 << 28
_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000
_HUGE_PAGES_FROM = 4 << 20
# Below this, a copy is quicker than finding the file.
_MAP_AGAIN_FROM = 1 << 20


def is_writable(address: int) -> bool:
    """The kernel ORs zero into the word, atomically, and reports a fault where we would get a signal."""
    word = address & ~3
    return bool(_LIBC.syscall(_SYS_FUTEX, word, _FUTEX_WAKE_OP_PRIVATE, 0, 0, word, _FUTEX_OR_ZERO) >= 0)


def _map(address: int | None, size: int, flags: int, file: int = -1, offset: int = 0) -> int:
    start: int = _LIBC.mmap(address, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | flags, file, offset)
    if start == -1:
        raise MemoryError(f"cannot map {size} bytes: {os.strerror(ctypes.get_errno())}")
    return start


def replace_with_zeros(address: int, size: int) -> None:
    """Puts ordinary memory in place of the end of a mapping. Its owner unmaps it as before."""
    start = address - address % mmap.PAGESIZE
    before, size = ctypes.string_at(start, address - start), address + size - start
    if size < _HUGE_PAGES_FROM:
        _map(start, size, _MAP_FIXED | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE)
    else:
        _LIBC.madvise(_map(start, size, _MAP_FIXED | mmap.MAP_ANONYMOUS), size, mmap.MADV_HUGEPAGE)
    ctypes.memmove(start, before, len(before))


def private_twin(address: int, size: int) -> Any:
    """A buffer with the same bytes that survives writes: the file mapped again, or else a copy."""
    if size >= _MAP_AGAIN_FROM:
        with contextlib.suppress(OSError):
            return _map_again(address, size)
    return bytearray((ctypes.c_char * size).from_address(address))


def _map_again(address: int, size: int) -> Any:
    with open("/proc/self/maps", "rb") as mappings:
        for line in mappings:
            start, end = (int(bound, 16) for bound in line[: line.index(b" ")].split(b"-"))
            if start <= address and address + size <= end:
                break
        else:
            raise OSError("the bytes are not in one mapping")
    _, _, offset, _, inode, path = line.split(b" ", 5)
    with open(path.strip(), "rb") as file:
        if os.fstat(file.fileno()).st_ino != int(inode):
            raise OSError("the file was replaced")
        # Python's own mmap would hold a file descriptor for every tensor.
        twin = _map(None, end - start, _MAP_NORESERVE, file.fileno(), int(offset, 16))
    buffer = (ctypes.c_char * size).from_address(twin + address - start)
    weakref.finalize(buffer, _LIBC.munmap, twin, end - start).atexit = False
    return buffer
