"""tenport_ffi.h: the declarations in the plainest C, for other languages' generators."""

from collections.abc import Iterator

from header import Array, Function, Header, Pointer, Type, constant_type, read

_PREAMBLE = """\
/* Tenport's ABI for cffi, bindgen and other generators of bindings. C and C++ include tenport.h, the reference.
 * SPDX-License-Identifier: Apache-2.0
 * Generated from tenport.h and tenport_dlpack.h by `make header`.
 *
 * It needs no preprocessor, and its constants have their types. No generator carries over a constant struct, so
 * tenport_dtype_t is here the integer with the same bytes, code | bits << 8 | lanes << 16, which is passed alike.
 */
"""
_WIDTHS = {8: "char", 16: "short", 32: "int", 64: "long"}


def generate() -> str:
    return "".join(f"{line}\n" for line in _lines(read("tenport.h", "tenport_dlpack.h")))


def _lines(header: Header) -> Iterator[str]:
    del header.structs["tenport_dtype_t"]
    yield _PREAMBLE
    for bits, name in _WIDTHS.items():
        yield f"typedef signed {name} int{bits}_t;\ntypedef unsigned {name} uint{bits}_t;"
    yield "typedef unsigned long size_t;\n\ntypedef uint32_t tenport_dtype_t;"
    yield from (f"typedef int32_t {name};" for name in header.enums)
    yield from (f"typedef struct {name} {name};" for name in [*header.handles, *header.structs])
    yield from (f"typedef {_declared(name, meaning)};" for name, meaning in header.aliases.items())
    yield ""
    yield from (f"static const {constant_type(name)} {name} = {value};" for name, value in header.constants.items())
    for name, (code, width, lanes) in header.dtypes.items():
        terms = (int(term) if term.isdigit() else header.constants[term] for term in code.split(" + "))
        value = sum(terms) | int(width) << 8 | int(lanes) << 16
        yield f"static const tenport_dtype_t {name} = {value:#x};"
    for name, members in header.enums.items():
        yield from (f"static const {name} {member} = {value};" for member, value in members.items())
    for name, fields in header.structs.items():
        yield f"\nstruct {name} {{"
        for field, kind in fields.items():
            sized = Array(kind.element, str(header.constants[kind.length])) if isinstance(kind, Array) else kind
            yield f"  {_declared(field, sized)};"
        yield "};"
    yield ""
    yield from (f"{_called(name, function)};" for name, function in header.functions.items())


def _called(name: str, function: Function) -> str:
    parameters = ", ".join(_declared(*parameter) for parameter in function.parameters.items())
    return _declared(f"{name}({parameters or 'void'})", function.result)


def _declared(name: str, kind: Type) -> str:
    match kind:
        case Pointer(target, is_const):
            return _declared(f"{'const ' * is_const}*{name}", target)
        case Array(element, length):
            return _declared(f"{name}[{length}]", element)
        case Function():
            return _called(f"(*{name})", kind)
    return f"{'_Bool' if kind == 'bool' else kind} {name}"
