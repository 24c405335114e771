"""The declarations of the crate tenport-sys."""

import re
from collections.abc import Iterator

from header import Array, Function, Header, Pointer, Type, constant_type, read

_PRIMITIVES = {"size_t": "usize", "float": "f32", "double": "f64", "int": "c_int", "char": "c_char", "void": "c_void"}
_KEYWORDS = {"as", "box", "fn", "gen", "impl", "in", "loop", "match", "mod", "move", "ref", "type", "use", "where"}


def generate() -> str:
    return "".join(f"{line}\n" for line in _lines(read("tenport.h", "tenport_dlpack.h")))


def _lines(header: Header) -> Iterator[str]:
    yield "// Generated from include/ by `make header`.\n"
    for name, value in header.constants.items():
        yield f"pub const {name}: {_type(constant_type(name))} = {value};"
    for name, (code, bits, lanes) in header.dtypes.items():
        yield f"pub const {name}: tenport_dtype_t = tenport_dtype_t {{ code: {code}, bits: {bits}, lanes: {lanes} }};"
    for name, members in header.enums.items():
        yield f"\npub type {name} = i32;"
        yield from (f"pub const {member}: {name} = {value};" for member, value in members.items())
    yield ""
    yield from (f"pub type {name} = {_type(meaning)};" for name, meaning in header.aliases.items())
    yield ""
    yield from (f"opaque!({name});" for name in header.handles)
    for name, fields in header.structs.items():
        more = ", Default, PartialEq, Eq, Hash" * (name.split("_")[1:2] in (["dtype"], ["device"], ["placement"]))
        yield f"\n#[repr(C)]\n#[derive(Clone, Copy, Debug{more})]\npub struct {name} {{"
        yield from (f"    pub {variable}," for variable in _variables(fields))
        yield f"}}\ngrowable!({name});" if "struct_size" in fields else "}"
    yield '\nunsafe extern "C" {'
    yield from (f"    pub fn {name}{_signature(function)};" for name, function in header.functions.items())
    yield "}"


def _variables(variables: dict[str, Type]) -> list[str]:
    return [f"{'r#' * (name in _KEYWORDS)}{name}: {_type(kind)}" for name, kind in variables.items()]


def _signature(function: Function) -> str:
    result = "" if function.result == "void" else f" -> {_type(function.result)}"
    return f"({', '.join(_variables(function.parameters))}){result}"


def _type(kind: Type) -> str:
    match kind:
        case Pointer(target, is_const):
            return f"*{'const' if is_const else 'mut'} {_type(target)}"
        case Array(element, length):
            return f"[{_type(element)}; {length}]"
        case Function():
            return f'Option<unsafe extern "C" fn{_signature(kind)}>'
    if match := re.fullmatch(r"(u?)int(\d+)_t", kind):
        return (match[1] or "i") + match[2]
    return _PRIMITIVES.get(kind, kind)
