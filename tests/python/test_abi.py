"""Both halves of the package agree with the header, as a C compiler reads it."""

import ctypes
import re
import subprocess
from pathlib import Path

from tenport import _abi, _header

RUST = re.sub(r"//.*", "", (Path(__file__).parents[2] / "python/native/src/c.rs").read_text())
HEADER = _header.read("tenport.h", "tenport_dlpack.h")
RUST_TO_C = {"i32": "int32_t", "i64": "int64_t", "u32": "uint32_t", "u64": "uint64_t", "usize": "size_t"}


def as_c(rust):
    base = re.sub(r"\*(const|mut) ", "", rust).strip().removeprefix("c_") or "void"
    return RUST_TO_C.get(base, base) + "*" * rust.count("*")


def resolved(name):
    return HEADER.aliases.get(name, name)


def test_every_declaration_is_read_and_exported():
    text = re.sub(r"(?s)/\*.*?\*/", "", (_header.PREFIX / "include/tenport.h").read_text())
    assert set(re.findall(r"\b(tenport_\w+)\(", text)) == set(_abi.HEADER.functions)
    for name, (_, parameters) in _abi.HEADER.functions.items():
        function = getattr(_abi.c, name.removeprefix("tenport_"))
        assert len(function.argtypes) == (0 if parameters == "void" else parameters.count(",") + 1), name


def test_ctypes_structs_have_the_compilers_layout():
    checks = ["#include <tenport.h>"]
    for name in _abi.HEADER.structs:
        struct = _abi.struct_type(name)
        checks.append(f'_Static_assert(sizeof({name}) == {ctypes.sizeof(struct)}, "");')
        for field, _ in struct._fields_:
            checks.append(f'_Static_assert(offsetof({name}, {field}) == {getattr(struct, field).offset}, "");')
    assert len(checks) > 100
    command = ["cc", "-fsyntax-only", f"-I{_header.PREFIX}/include", "-xc", "-"]
    subprocess.run(command, input="\n".join(checks), text=True, check=True)


def test_the_extension_declares_functions_as_the_header_does():
    declared = re.findall(r"fn (tenport_\w+)\(([^)]*)\)(?: -> ([^;]+))?;", RUST)
    assert len(declared) == RUST.count("fn tenport_") > 10
    for name, parameters, result in declared:
        c_result, c_parameters = HEADER.functions[name]
        assert as_c(result) == resolved(c_result), name
        expected = [resolved(parameter.type) for parameter in _header.variables(c_parameters)]
        assert [as_c(kind) for kind in re.findall(r": ([^,]+)", parameters)] == expected, name


def test_the_extension_has_the_headers_constants_and_description():
    constants = {name: int(value) for name, value in re.findall(r"const (TENPORT_\w+): \w+ = (\d+);", RUST)}
    assert constants and constants.items() <= HEADER.constants.items()
    body = re.search(r"struct tenport_desc_t \{([^}]*)\}", RUST)[1]
    fields = [(name, as_c(kind)) for name, kind in re.findall(r"pub (\w+): \[?(\w+)", body)]
    expected = [(field.name, resolved(field.type)) for field in _header.variables(HEADER.structs["tenport_desc_t"])]
    assert fields[-1][0] == "shape" and fields == expected[: len(fields)]


def test_the_extension_holds_no_second_core():
    extension = _header.PREFIX / "_native.abi3.so"
    dynamic = subprocess.check_output(["readelf", "-d", extension], text=True)
    assert "[libtenport.so.1]" in dynamic and "SONAME" not in dynamic
    defined = subprocess.check_output(["nm", "-D", "--defined-only", extension], text=True)
    assert defined.split()[2::3] == ["PyInit__native"]
