"""What the generated declarations in _ffi.py are made of."""

import ctypes
from typing import TYPE_CHECKING, Any, Protocol

from . import _native

# Symbols are looked up through the extension, so both halves use the library that the loader gave it.
LIBRARY = ctypes.CDLL(_native.__file__)

# The noun of the handle that each function's last argument receives.
MADE_BY: dict[str, str] = {}


class _HasAddress(Protocol):
    @property
    def _as_parameter_(self) -> int: ...


if TYPE_CHECKING:
    Address = _HasAddress | int | ctypes.Array[Any] | ctypes._CArgObject | bytes | None


class Growable(ctypes.Structure):
    """A struct that starts with `struct_size`. None and zero leave a field at its default."""

    # Whatever its pointers point at.
    keep_alive: object

    def __init__(self, **fields: object) -> None:
        self.struct_size = ctypes.sizeof(self)
        for field, given in fields.items():
            # -0.0 is false, but it is not the default.
            if given or isinstance(given, float):
                setattr(self, field, given)
                if isinstance(stored := getattr(self, field), int) and stored != given:
                    raise ValueError(f"{field} is {given}, which is out of range")


def declare(name: str, result: Any, parameters: list[Any], makes: str | None) -> Any:
    function = LIBRARY[name]
    function.restype, function.argtypes = result, parameters
    if makes:
        MADE_BY[name] = makes
    return function
