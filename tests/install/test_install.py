"""Each way to install runs the main job in a clean environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support import ROOT

CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

MAIN_JOB = """
import json, sys, tenport
assert tenport.__file__.startswith(sys.prefix)
stored = tenport.load(sys.argv[1] + "/ttnn.safetensors")
cases = [case for case in json.load(open(sys.argv[1] + "/cases.json")) if case.pop("op") == "conv_weights"]
for case in cases:
    source, expected, _ = (case.pop(key) for key in ("input", "bytes", "shape"))
    assert tenport.prepare_conv_weights(stored[source], **case).raw() == stored[expected].raw()
print(len(cases))
"""

C_PROGRAM = """#include <stdio.h>
#include <tenport.h>
int main(void) { return puts(tenport_version()) < 0; }
"""

CMAKE_PROJECT = """cmake_minimum_required(VERSION 3.16)
project(client C)
find_package(tenport 1.0 REQUIRED)
add_executable(client client.c)
target_link_libraries(client tenport::tenport)
"""


def run(folder, *command, **environment):
    return subprocess.check_output(command, cwd=folder, env=CLEAN | environment, text=True).strip()


def new_python(folder, *requirements):
    run(folder, sys.executable, "-m", "venv", "env")
    python = folder / "env/bin/python"
    run(folder, python, "-m", "pip", "install", "--no-cache-dir", *requirements)
    return python


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # The builds share their dependencies. The first is of the sdist, and starts from nothing.
    CLEAN["CARGO_TARGET_DIR"] = str(folder / "target")
    run(folder, new_python(folder, "build"), "-m", "build", "--outdir", folder, ROOT)
    yield {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz")), "git": f"git+file://{ROOT}"}
    shutil.rmtree(folder)


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_the_main_job_runs(sources, tmp_path, kind):
    python = new_python(tmp_path, sources[kind])
    assert int(run(tmp_path, python, "-c", MAIN_JOB, ROOT / "tests/data/vectors")) > 30
    listed = run(tmp_path, python.with_name("tenport"), "inspect", ROOT / "tests/data/checkpoints/version1.safetensors")
    assert "tile 32x32" in listed


def test_the_wheel_is_one_library_for_every_cpython(sources):
    names = zipfile.ZipFile(sources["wheel"]).namelist()
    assert "-cp311-abi3-" in sources["wheel"].name
    assert {"tenport/py.typed", "tenport/_native.pyi", "tenport/include/tenport.hpp"} <= set(names)


def test_c_programs_build_against_the_wheel(sources, tmp_path):
    python = new_python(tmp_path, sources["wheel"])
    version = run(tmp_path, python, "-c", "import importlib.metadata as m; print(m.version('tenport'))")
    cmake_dir, pkgconfig_dir = run(tmp_path, python, "-m", "tenport", "--cmake-dir", "--pkgconfig-dir").splitlines()
    (tmp_path / "client.c").write_text(C_PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_PROJECT)

    run(tmp_path, "cmake", "-B", "build", f"-Dtenport_DIR={cmake_dir}")
    run(tmp_path, "cmake", "--build", "build")
    assert run(tmp_path, "build/client") == version

    flags = run(tmp_path, "pkg-config", "--cflags", "--libs", f"tenport = {version}", PKG_CONFIG_PATH=pkgconfig_dir)
    run(tmp_path, "cc", "client.c", *flags.split(), "-o", "client")
    assert run(tmp_path, "./client", LD_LIBRARY_PATH=str(Path(pkgconfig_dir).parent)) == version
