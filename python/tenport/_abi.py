"""The C ABI through ctypes, which releases the GIL in every call.

`c.mesh_create` is tenport_mesh_create, and raises instead of returning a status. `c.desc_t` is tenport_desc_t.
"""

import ctypes
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, Self, TypeVar, TypeVarTuple

from . import _ffi, _native
from ._binding import LIBRARY as LIBRARY
from ._binding import MADE_BY
from ._native import Reference
from .description import Description, DType, DTypeLike
from .mesh import Mesh, PerDevice, Placement, Replicate, Shard

c = _ffi

_Arguments = TypeVarTuple("_Arguments")
_Struct = TypeVar("_Struct", bound=ctypes.Structure)
_INTEGERS = {32: ctypes.c_int32, 64: ctypes.c_int64}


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


class Handle(_native.Handle):
    """For the classes that still get their references through ctypes."""

    def _take(self, owned: Reference) -> None:
        self._own(self.from_address(owned.handle))

    @classmethod
    def _adopt(cls, owned: Reference) -> Self:
        return cls.from_address(owned.handle)


def dtype_of(value: c.dtype_t) -> DType:
    return DType(_native.dtype_name(value.code, value.bits, value.lanes))


def dtype_field(dtype: DTypeLike | None) -> c.dtype_t | None:
    return None if dtype is None else c.dtype_t((own := DType(dtype)).code, own.bits, own.lanes)


def convert_options(dtype: object = None, layout: object = None, **options: object) -> c.convert_options_t:
    return c.convert_options_t.from_buffer_copy(_native.convert_options({"dtype": dtype, "layout": layout, **options}))


def desc_struct(description: Description) -> c.desc_t:
    return c.desc_t.from_buffer_copy(description._bytes())


def filled_by(function: Callable[[*_Arguments, c.desc_t], None], *arguments: *_Arguments) -> Description:
    function(*arguments, desc := c.desc_t())
    return _native.desc_at(ctypes.addressof(desc))


def placement_of(fields: c.placement_t) -> Placement:
    if fields.kind == c.PLACEMENT_SHARD or fields.kind >= c.PLACEMENT_ORDERED_SHARD:
        return Shard(fields.dim, max(fields.kind - c.PLACEMENT_ORDERED_SHARD, 0))
    return Replicate() if fields.kind == c.PLACEMENT_REPLICATE else PerDevice()


def placement_array(placements: Sequence[Placement], mesh: Mesh) -> "ctypes.Array[c.placement_t]":
    if len(placements) != len(mesh.shape):
        raise ValueError(f"there are {len(placements)} placements for a mesh of {len(mesh.shape)} axes")

    def fields(each: Placement) -> tuple[int, int]:
        if isinstance(each, Shard):
            return c.PLACEMENT_ORDERED_SHARD + each.order if each.order else c.PLACEMENT_SHARD, each.dim
        return c.PLACEMENT_REPLICATE if isinstance(each, Replicate) else c.PLACEMENT_PER_DEVICE, 0

    return array(c.placement_t, [c.placement_t(*fields(each)) for each in placements])
