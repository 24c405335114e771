"""An op's attributes, between Python's values and C's."""

import ctypes
import numbers
from typing import Any

from ._abi import c, text

Attribute = int | float | str | tuple[int, ...] | tuple[float, ...] | tuple[str, ...]

_LIST = c.ATTRIBUTE_INTS - c.ATTRIBUTE_INT
_CTYPES: dict[int, Any] = {
    c.ATTRIBUTE_INT: ctypes.c_int64,
    c.ATTRIBUTE_FLOAT: ctypes.c_double,
    c.ATTRIBUTE_STRING: ctypes.c_char_p,
}


def c_text(value: object) -> bytes:
    """For text that is only shown, where a NUL should not stop the program."""
    return str(value).replace("\0", "\u2400").encode(errors="replace")


def _is_integer(value: object) -> bool:
    return isinstance(value, numbers.Integral) and -(1 << 63) <= int(value) < 1 << 63


def _is_float(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral)


def build(name: str, value: object, keep: list[object]) -> c.attribute_t:
    """`keep` receives what the result points at."""
    items: list[Any] = list(value) if isinstance(value, (list, tuple)) else [value]
    if all(map(_is_integer, items)):
        kind = c.ATTRIBUTE_INT
    elif all(_is_float(item) or _is_integer(item) for item in items):
        kind = c.ATTRIBUTE_FLOAT
    else:
        kind, items = c.ATTRIBUTE_STRING, [c_text(item) for item in items]
    keep.append(values := (_CTYPES[kind] * len(items))(*items))
    kind += _LIST * isinstance(value, (list, tuple))
    return c.attribute_t(text(name, "an attribute's name"), kind, len(items), ctypes.addressof(values))


def read(attribute: c.attribute_t) -> tuple[str, Attribute]:
    is_list = attribute.kind >= c.ATTRIBUTE_INTS
    items = (_CTYPES[attribute.kind - _LIST * is_list] * attribute.count).from_address(attribute.values or 0)
    values = tuple(item.decode(errors="replace") if isinstance(item, bytes) else item for item in items)
    return attribute.name.decode(errors="replace"), values if is_list else values[0]
