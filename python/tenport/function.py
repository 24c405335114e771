"""Calling a runtime's C functions with any frameworks' tensors."""

import ctypes
import operator
from collections.abc import Callable
from typing import Any

from . import _native

_MAX_OUTPUTS = 65536


def address_of(pointer: Any) -> int:
    if pointer is None or isinstance(pointer, int):
        return pointer or 0
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


def wrap_function(function: object, *, outputs: int = 1, user_data: object = None) -> Callable[..., Any]:
    """A `tenport_function_t`, given as an address or a ctypes function, as a Python callable.

    It takes any frameworks' tensors, and returns None, one tensor or a tuple of `outputs` tensors, in the type of
    its first argument that is no `Tensor`. `user_data` is an address or a ctypes pointer, which is kept alive.
    """
    if not address_of(function):
        raise ValueError("function is NULL")
    if not 0 <= operator.index(outputs) <= _MAX_OUTPUTS:
        raise ValueError(f"outputs is {outputs}; it must be 0 to {_MAX_OUTPUTS}")
    return _native.wrap_function(address_of(function), address_of(user_data), outputs, (function, user_data))
