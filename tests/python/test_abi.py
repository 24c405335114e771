"""The generated declarations agree with the header as a C compiler reads it, and a process holds one library."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import tenport
from support import ROOT
from tenport import _ffi

PREFIX = Path(tenport.__file__).parent
HEADER = re.sub(r"(?s)/\*.*?\*/", "", (PREFIX / "include/tenport.h").read_text())


def test_every_function_is_declared():
    functions = re.findall(r"\btenport_(\w+)\(([^;]*)\);", HEADER)
    assert len(functions) > 100
    for name, parameters in functions:
        assert len(getattr(_ffi, name).argtypes) == (0 if parameters == "void" else parameters.count(",") + 1), name


def test_structs_and_constants_are_the_compilers():
    checks = []
    for name in re.findall(r"typedef struct tenport_(\w+) \{", HEADER):
        struct = getattr(_ffi, name)
        checks.append(f"sizeof(tenport_{name}) == {ctypes.sizeof(struct)}")
        checks += [f"offsetof(tenport_{name}, {at}) == {getattr(struct, at).offset}" for at, _ in struct._fields_]
    checks += [f"TENPORT_{name} == {getattr(_ffi, name)}" for name in re.findall(r"#define TENPORT_(\w+) -?\d", HEADER)]
    assert len(checks) > 200
    source = "#include <tenport.h>\n" + "\n".join(f'_Static_assert({check}, "");' for check in checks)
    subprocess.run(["cc", "-fsyntax-only", f"-I{PREFIX}/include", "-xc", "-"], input=source, text=True, check=True)


def test_the_rust_declarations_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/bindings", "rust", tmp_path / "bindings.rs"], check=True)
    assert (tmp_path / "bindings.rs").read_text() == (ROOT / "sys/src/bindings.rs").read_text(), "run `make header`"


def test_the_extension_holds_no_second_core():
    extension = PREFIX / "_native.abi3.so"
    dynamic = subprocess.check_output(["readelf", "-d", extension], text=True)
    assert "[libtenport.so.1]" in dynamic and "SONAME" not in dynamic
    defined = subprocess.check_output(["nm", "-D", "--defined-only", extension], text=True)
    assert defined.split()[2::3] == ["PyInit__native"]


def test_python_hears_a_rust_runtime(tmp_path):
    build = ["cargo", "build", "--quiet", "--locked", "-p", "example-rust-runtime", "--target-dir", tmp_path]
    subprocess.run(build, cwd=ROOT, env=os.environ | {"TENPORT_LIB_DIR": str(PREFIX / "lib")}, check=True)
    run = tenport.wrap_function(ctypes.CDLL(tmp_path / "debug/libexample_rust_runtime.so").runtime_run)
    heard = []
    with tenport.after_op(lambda op: heard.append((op.name, op.outputs[0].fetch().to_numpy()))):
        result = run(np.array([1.0, 257.0]))
    [(name, values)] = heard
    assert (name, values.dtype.name, values.tolist(), result.tolist()) == ("rust.cast", "bfloat16", [1, 256], [1, 256])
