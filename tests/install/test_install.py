"""Each way to install runs the main job and the README's examples in a clean environment outside the checkout."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
WITHOUT_RUST = {"PATH": os.pathsep.join(each for each in os.get_exec_path() if not shutil.which("cargo", path=each))}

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


def tools(environment):
    return Path(run(ROOT, "tools/scripts/python-env", environment)) / "bin"


def new_python(folder, requirement, **environment):
    run(folder, sys.executable, "-m", "venv", "env")
    python = folder / "env/bin/python"
    run(folder, python, "-m", "pip", "install", "--no-cache-dir", requirement, **environment)
    return python


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # The builds share their dependencies. Optimising them would treble the time, and test no more of the packaging.
    CLEAN.update(CARGO_TARGET_DIR=str(folder / "target"), CARGO_PROFILE_RELEASE_OPT_LEVEL="0")
    CLEAN.update(CARGO_PROFILE_RELEASE_CODEGEN_UNITS="4")
    run(ROOT, "make", "wheel", f"DIST={folder}")
    wheels = {arch: next(folder.glob(f"*-cp311-abi3-manylinux_2_28_{arch}.whl")) for arch in ("x86_64", "aarch64")}
    others = {"sdist": next(folder.glob("*.tar.gz")), "git": f"git+file://{ROOT}"}
    yield wheels | others | {"wheel": wheels[platform.machine()]}
    shutil.rmtree(folder)


def readme_blocks(language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / "README.md").read_text())


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_the_main_job_and_the_readme_run(sources, tmp_path, kind):
    python = new_python(tmp_path, sources[kind], **(WITHOUT_RUST if kind == "wheel" else {}))
    assert int(run(tmp_path, python, "-c", MAIN_JOB, ROOT / "tests/data/vectors")) > 30

    (tmp_path / "main.c").write_text(*readme_blocks("c"))
    run(tmp_path, "cc", "main.c", *run(tmp_path, python, "-m", "tenport", "--cflags", "--libs").split())
    assert "bytes of tiles" in run(tmp_path, "./a.out")

    # The frameworks are large, so their environment is lent the package.
    [commands], frameworks = [block for block in readme_blocks("sh") if "tenport convert" in block], tools("frameworks")
    path = os.pathsep.join([str(python.parent), str(frameworks), WITHOUT_RUST["PATH"]])
    assert "bfloat8_b" in run(tmp_path, "sh", "-ec", commands, PATH=path)
    (tmp_path / "lent").mkdir()
    (tmp_path / "lent/tenport").symlink_to(*tmp_path.glob("env/lib/*/site-packages/tenport"))
    said = [run(tmp_path, frameworks / "python", "-c", code, PYTHONPATH="lent") for code in readme_blocks("python")]
    assert "Shape([7168, 2048])" in said[1] and re.search(r"The culprit is op \d+, aten.native_layer_norm", said[2])


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_a_wheel_is_whole_and_fit_for_old_systems(sources, tmp_path, arch):
    verdict = " ".join(run(tmp_path, tools("wheel") / "auditwheel", "show", sources[arch]).split())
    assert int(re.search(rf'consistent with the following platform tag: "manylinux_2_(\d+)_{arch}"', verdict)[1]) <= 28
    run(tmp_path, sys.executable, "-m", "zipfile", "--extract", sources[arch], ".")
    assert {path.name.split("-")[0] for path in tmp_path.iterdir()} == {"tenport"}
    assert all((tmp_path / "tenport" / name).exists() for name in ["py.typed", "_native.pyi", "include/tenport.hpp"])
    (command := tmp_path / "tenport/bin/tenport").chmod(0o755)
    emulator = [] if arch == platform.machine() else [f"qemu-{arch}", "-L", f"/usr/{arch}-linux-gnu"]
    listed = run(tmp_path, *emulator, command, "inspect", ROOT / "tests/data/checkpoints/version1.safetensors")
    assert "tile 32x32" in listed


def test_the_wheel_passes_the_tests_that_end_threads_and_processes(sources, tmp_path):
    """They crash if zig has linked its own unwinder."""
    run(tmp_path, sys.executable, "-m", "pip", "install", "--target", "site", sources["wheel"])
    chosen = [ROOT / f"tests/python/test_{name}.py" for name in ("process", "interrupts")]
    assert " passed" in run(
        ROOT, sys.executable, "-m", "pytest", *chosen, "-k", "not million", PYTHONPATH=str(tmp_path / "site")
    )


def test_c_programs_build_against_the_wheel(sources, tmp_path):
    python = new_python(tmp_path, sources["wheel"])
    version = run(tmp_path, python, "-c", "import importlib.metadata as m; print(m.version('tenport'))")
    cmake_dir, pkgconfig_dir = run(tmp_path, python, "-m", "tenport", "--cmake-dir", "--pkgconfig-dir").splitlines()
    (tmp_path / "client.c").write_text(C_PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_PROJECT)

    cmake, pkgconf = (tools("base") / name for name in ("cmake", "pkgconf-pypi"))
    run(tmp_path, cmake, "-B", "build", f"-Dtenport_DIR={cmake_dir}")
    run(tmp_path, cmake, "--build", "build")
    assert run(tmp_path, "build/client") == version

    flags = run(tmp_path, pkgconf, "--cflags", "--libs", f"tenport = {version}", PKG_CONFIG_PATH=pkgconfig_dir)
    run(tmp_path, "cc", "client.c", *flags.split(), "-o", "client")
    assert run(tmp_path, "./client", LD_LIBRARY_PATH=str(Path(pkgconfig_dir).parent)) == version
