"""tenport_ffi.h goes through cffi and bindgen as it is, and what they make of it is the ABI of tenport.h."""

import os
import re
import subprocess
from pathlib import Path

import cffi
import pytest

import tenport

PREFIX = Path(tenport.__file__).parent
DECLARATIONS = PREFIX / "include/tenport_ffi.h"


@pytest.fixture(scope="module")
def ffi():
    ffi = cffi.FFI()
    ffi.cdef(DECLARATIONS.read_text())
    return ffi


@pytest.fixture(scope="module")
def lib(ffi):
    return ffi.dlopen(str(PREFIX / "lib/libtenport.so.1"))


def test_every_struct_and_constant_is_as_in_the_real_header(ffi, lib, tmp_path):
    text, checks = DECLARATIONS.read_text(), []
    for name in re.findall(r"(?m)^struct (\w+) \{", text):
        checks += [f"sizeof({name}) == {ffi.sizeof(name)}", f"_Alignof({name}) == {ffi.alignof(name)}"]
        checks += [f"offsetof({name}, {field}) == {place.offset}" for field, place in ffi.typeof(name).fields]
    for kind, name in re.findall(r"static const (\w+) (\w+)", text):
        value = f"&(uint32_t){{{getattr(lib, name)}}}"
        checks += [f"!memcmp(&{name}, {value}, 4)" if kind == "tenport_dtype_t" else f"{name} == {getattr(lib, name)}"]
    assert len(checks) > 500
    headers = "".join(f"#include <{name}.h>\n" for name in ("assert", "string", "tenport_dlpack"))
    source = headers + "int main(void) {\n" + "".join(f"assert(({check}));\n" for check in checks) + "}\n"
    subprocess.run(["cc", f"-I{PREFIX}/include", "-xc", "-", "-o", tmp_path / "a"], input=source, text=True, check=True)
    subprocess.run([tmp_path / "a"], check=True)


def test_cffi_has_every_function(lib):
    exported = subprocess.check_output(["nm", "-D", "--defined-only", PREFIX / "lib/libtenport.so.1"], text=True)
    assert all(callable(getattr(lib, name)) for name in exported.split()[2::3]) and "tenport_version" in exported


def test_cffi_converts_a_tensor_and_is_called_back(ffi, lib):
    desc = ffi.new("tenport_desc_t *", {"dtype": lib.TENPORT_FLOAT32, "rank": 1, "shape": [2]})
    desc.struct_size = ffi.sizeof(desc[0])
    values, out, read, freed = ffi.new("float[]", [1, -2]), ffi.new("tenport_tensor_t **"), ffi.new("int8_t[2]"), []
    destructor = ffi.callback("tenport_destructor_t", freed.append)
    assert lib.tenport_tensor_wrap(desc, values, 8, values, destructor, out) == lib.TENPORT_OK
    assert lib.tenport_tensor_dtype(out[0]) == lib.TENPORT_FLOAT32 and lib.tenport_tensor_is_contiguous(out[0]) is True
    assert lib.tenport_tensor_read(out[0], lib.TENPORT_INT8, read, 2) == lib.TENPORT_OK and list(read) == [1, -2]
    assert lib.tenport_tensor_read(out[0], lib.TENPORT_UINT8, read, 2) == lib.TENPORT_OUT_OF_RANGE
    assert b"-2" in ffi.string(lib.tenport_last_error())
    lib.tenport_tensor_release(out[0])
    assert freed == [values]


def test_the_sys_crate_is_what_bindgen_makes():
    crate = Path(__file__).parents[2] / "sys"
    fresh = subprocess.check_output([crate / "generate"], text=True)
    assert fresh == (crate / "src/bindings.rs").read_text(), "run `make header`"


def test_a_rust_program_runs_on_what_bindgen_makes(tmp_path):
    bindgen = Path(__file__).parents[2] / "tools/scripts/bindgen"
    subprocess.run([bindgen, DECLARATIONS, "-o", tmp_path / "bindings.rs"], check=True)
    link = [f"-L{PREFIX}/lib", "-ltenport", f"-Clink-arg=-Wl,-rpath,{PREFIX}/lib"]
    compile_it = ["rustc", "--edition=2021", Path(__file__).with_name("client.rs"), *link, "-o", tmp_path / "client"]
    subprocess.run(compile_it, env=os.environ | {"BINDINGS": str(tmp_path / "bindings.rs")}, check=True)
    assert subprocess.check_output([tmp_path / "client"], text=True) == "[1, -2]\n"
