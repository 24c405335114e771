"""The C ABI through ctypes, which releases the GIL in every call.

`c.mesh_create` is tenport_mesh_create, and raises instead of returning a status. `c.desc_t` is tenport_desc_t.
"""

import ctypes
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, ClassVar, ParamSpec, Self, TypeVar, TypeVarTuple

from . import _ffi
from ._binding import LIBRARY as LIBRARY
from ._binding import MADE_BY
from ._native import Reference

c = _ffi

_Arguments = TypeVarTuple("_Arguments")
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_Struct = TypeVar("_Struct", bound=ctypes.Structure)
_INTEGERS = {32: ctypes.c_int32, 64: ctypes.c_int64}


def struct_type(name: str) -> Any:
    """A struct by its name in C, as release 1.0's tests ask for it."""
    return getattr(c, name.removeprefix("tenport_"))


def memoized(build: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """For functions that build an options struct, which takes longer than a small conversion. C only reads them.

    Not for options that are floats: the cache takes -0.0 for 0.0.
    """
    cached: Callable[..., _Result] = lru_cache(256, typed=True)(build)

    def look_up(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Result:
        try:
            return cached(*arguments, **options)
        except TypeError:  # An option cannot be hashed.
            return build(*arguments, **options)

    return look_up


def integer(value: int, name: str, bits: int = 32) -> int:
    """ctypes would wrap a value that is too large."""
    value = operator.index(value)
    if not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise ValueError(f"{name} is {value}, which does not fit {bits} bits")
    return value


def integers(values: Iterable[int], name: str, bits: int = 64) -> "ctypes.Array[Any]":
    checked = [integer(value, f"an entry of {name}", bits) for value in values]
    return (_INTEGERS[bits] * len(checked))(*checked)


def array(kind: type[_Struct], items: Sequence[_Struct]) -> "ctypes.Array[_Struct]":
    return (kind * len(items))(*items)


def read_integers(address: int, count: int, bits: int = 64) -> tuple[int, ...]:
    return tuple((_INTEGERS[bits] * count).from_address(address)) if count else ()


def text(value: str | None, name: str) -> bytes | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise TypeError(f"{name} is {value!r}; it must be a string")
    if "\0" in value:
        raise ValueError(f"{name} {value!r} holds a NUL")
    return value.encode(errors="surrogateescape")


def check_callable(callback: object) -> None:
    if not callable(callback):
        raise TypeError(f"the callback is {callback!r}, which cannot be called")


class Choices:
    """The constants with one prefix, by their lower-case names."""

    def __init__(self, prefix: str, argument: str, suffix: str = "") -> None:
        prefix, named = prefix.removeprefix("TENPORT_"), vars(c).items()
        self._values: dict[str, int] = {
            name.removeprefix(prefix).removesuffix(suffix).lower(): value
            for name, value in named
            if name.startswith(prefix)
        }
        self._names = {value: name for name, value in self._values.items()}
        self._argument = argument

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def value(self, name: str | None) -> int:
        """Also takes a member of ttnn's enumeration of the same names."""
        try:
            return 0 if name is None else self._values[getattr(name, "name", name).lower()]
        except (KeyError, AttributeError):
            raise ValueError(f"{self._argument} is {name!r}; it must be one of {', '.join(self._values)}") from None

    def name(self, value: int) -> Any:
        return self._names.get(value, str(value))


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def checked_address(pointer: object) -> int:
    """An integer or a ctypes pointer that is not NULL."""
    if not (address := pointer if isinstance(pointer, int) else address_of(pointer)):
        raise ValueError("the address is NULL")
    return address


@cache
def _entry_point(noun: str, verb: str) -> int:
    return address_of(getattr(c, f"{noun}_{verb}"))


def reference(noun: str) -> Reference:
    """An empty reference to a `tenport_<noun>_t`, whose `slot` is an output argument."""
    return Reference(_entry_point(noun, "release"))


def produce(function: Callable[[*_Arguments, int], None], *arguments: *_Arguments) -> Reference:
    """Calls a function whose last argument receives a new handle."""
    out = reference(MADE_BY[function.__name__])
    function(*arguments, out.slot)
    return out


class Handle:
    """Owns one reference to an object of the library. ctypes passes it as its pointer."""

    _noun: ClassVar[str]
    _as_parameter_: int = 0

    def _own(self, owned: Reference) -> Self:
        self._reference, self._as_parameter_ = owned, owned.handle
        return self

    @classmethod
    def _adopt(cls, owned: Reference) -> Self:
        return cls.__new__(cls)._own(owned)

    @classmethod
    def from_address(cls, address: int) -> Self:
        """The object at a C pointer that a runtime hands out. It is retained."""
        owned = reference(cls._noun)
        owned.share(_entry_point(cls._noun, "retain"), checked_address(address))
        return cls._adopt(owned)

    def __eq__(self, other: object) -> bool:
        return self._as_parameter_ == other._as_parameter_ if isinstance(other, Handle) else NotImplemented

    def __hash__(self) -> int:
        return self._as_parameter_

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} belongs to its process, and cannot be copied or pickled")
