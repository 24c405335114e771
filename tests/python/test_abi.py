"""The declarations agree with the header, and a process holds one library."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import tenport
from support import ROOT, run_python

PREFIX = Path(tenport.__file__).parent


def test_devices_have_dlpacks_names():
    devices = re.search(r"(?s)kDLCPU =.*?DLDeviceType;", (PREFIX / "include/tenport_dlpack.h").read_text())[0]
    numbers = re.findall(r"kDL(\w+) = (\d+)", devices)
    assert len(numbers) > 18
    assert all(str(tenport.Device(int(number))) == f"{name.lower()}:0" for name, number in numbers)


def test_the_generated_declarations_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/bindings", tmp_path / "fresh"], check=True)
    assert (tmp_path / "fresh").read_text() == (ROOT / "include/tenport_ffi.h").read_text(), "run `make header`"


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


def test_a_second_copy_is_named_at_the_import_and_by_a_subscription(tmp_path):
    # The loader takes a library with the same SONAME for the one that the extension needs.
    other, library = tmp_path / "other.so", (PREFIX / "lib/libtenport.so.1").read_bytes()
    other.write_bytes(library.replace(b"libtenport.so.1\0", b"libtenpork.so.1\0"))
    code = """
        import ctypes, sys, warnings
        with warnings.catch_warnings(record=True) as heard:
            for step in sys.argv[2:]:
                exec(step)
        print(*[f"{warning.filename}: {warning.message}" for warning in heard])
    """
    load, listen = "ctypes.CDLL(sys.argv[1])", "tenport.after_op(print)"
    assert run_python(code, other, "import tenport", listen) == ""
    for steps in [load, "import tenport"], ["import tenport", load, listen]:
        said = run_python(code, other, *steps)
        assert "2 copies" in said and str(other) in said and str(PREFIX) in said
