"""tenport/_ffi.py: ctypes declarations with type annotations, named without their `tenport_`."""

import itertools
import keyword
from collections.abc import Iterator
from typing import NamedTuple

from header import Array, Function, Pointer, Type, read

_HEADER = read("tenport.h")
_PRELUDE = '''"""Generated from include/tenport.h by tools/bindings."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Literal

from ._binding import Growable, declare
from ._native import check_status

if TYPE_CHECKING:
    from ._binding import Address
'''


class _Spelling(NamedTuple):
    ctype: str
    # The annotations of what Python passes as an argument, reads back, and stores in a field if that differs.
    given: str
    read: str
    stored: str = ""


def generate() -> str:
    parts = [*_constants(), *itertools.starmap(_struct, _HEADER.structs.items()), *_functions()]
    return "\n".join([_PRELUDE, *parts, ""])


def _short(name: str) -> str:
    return name.removeprefix("tenport_")


def _constants() -> Iterator[str]:
    constants = {name.removeprefix("TENPORT_"): value for name, value in _HEADER.constants.items()}
    yield from (f"{name} = {value}" for name, value in constants.items())
    # The constants LAYOUT_* give the type LayoutName, and so on.
    for word, group in itertools.groupby(sorted(constants), lambda name: name.partition("_")[0]):
        if len(names := [name.partition("_")[2].lower() for name in group]) > 1:
            yield f"{word.title()}Name = Literal{names}"
    devices = read("tenport_dlpack.h").enums["DLDeviceType"]
    device_names = {value: name.removeprefix("kDL").lower() for name, value in devices.items()}
    yield f"DEVICE_NAMES: dict[int, str] = {device_names}"


def _struct(name: str, fields: dict[str, Type]) -> str:
    spelt = {field: _spell(kind) for field, kind in fields.items()}
    named = {field: spelling for field, spelling in spelt.items() if not keyword.iskeyword(field)}
    grows = "struct_size" in fields
    parameters = [
        "*" if field == "struct_size" else f"{field}: {spelling.stored or spelling.read}{' | None' * grows} = ..."
        for field, spelling in named.items()
    ]
    lines = [
        f"\n\nclass {_short(name)}({'Growable' if grows else 'ctypes.Structure'}):",
        f"    _fields_ = [{', '.join(f'({field!r}, {spelling.ctype})' for field, spelling in spelt.items())}]",
        "    if TYPE_CHECKING:",
        *(f"        {field}: {spelling.read}" for field, spelling in named.items()),
        f"        def __init__(self, {', '.join(parameters)}) -> None: ...",
    ]
    return "\n".join(lines)


def _functions() -> Iterator[str]:
    stubs, declarations = [], []
    for name, function in _HEADER.functions.items():
        parameters, result = [_spell(kind) for kind in function.parameters.values()], _result(name, function.result)
        given = [f"{name}_: {spelling.given}" for name, spelling in zip(function.parameters, parameters, strict=True)]
        stubs.append(f"    def {_short(name)}({', '.join([*given, '/'] if given else [])}) -> {result.read}: ...")
        types = ", ".join(spelling.ctype for spelling in parameters)
        declarations.append(f"    {_short(name)} = declare({name!r}, {result.ctype}, [{types}], {_made(function)!r})")
    yield from ["\n\nif TYPE_CHECKING:", *stubs, "else:", *declarations]


def _made(function: Function) -> str | None:
    """The noun of the handle that the last argument receives."""
    match list(function.parameters.values())[-1:]:
        case [Pointer(Pointer(str(name)), False)] if name in _HEADER.handles:
            return _short(name).removesuffix("_t")
    return None


def _result(name: str, kind: Type) -> _Spelling:
    if kind == "tenport_status_t" and name != "tenport_set_last_error":
        return _Spelling("check_status", "", "None")
    if kind == "void":
        return _Spelling("None", "", "None")
    spelling = _spell(kind)
    return _Spelling("ctypes.c_size_t", "", "int") if spelling.given == "Address" else spelling


def _spell(kind: Type) -> _Spelling:
    match kind:
        case Pointer("char", is_const):
            given = "bytes | None" if is_const else "ctypes.Array[ctypes.c_char]"
            return _Spelling("ctypes.c_char_p", given, "bytes", "bytes | None")
        case Pointer(str(name)) if name in _HEADER.structs:
            name, pointer = _short(name), f"ctypes._Pointer[{_short(name)}]"
            stored = f"ctypes.Array[{name}] | {pointer} | None"
            return _Spelling(f"ctypes.POINTER({name})", f"{name} | {stored}", pointer, stored)
        case Pointer() | Function():
            return _Spelling("ctypes.c_void_p", "Address", "int | None")
        case Array(element, length):
            ctype = _spell(element).ctype
            return _Spelling(f"{ctype} * {length.removeprefix('TENPORT_')}", *[f"ctypes.Array[{ctype}]"] * 2)
    if kind in _HEADER.aliases:
        return _spell(_HEADER.aliases[kind])
    if kind in _HEADER.structs:
        return _Spelling(*[_short(kind)] * 3)
    value = {"bool": "bool", "float": "float", "double": "float"}.get(kind, "int")
    return _Spelling(f"ctypes.c_{kind if kind == 'size_t' else kind.removesuffix('_t')}", value, value)
