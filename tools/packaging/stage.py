"""Builds the library, the extension and the command, and lays out a package: `stage.py FOLDER [PROFILE]`."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def cargo(*arguments: str | Path, **environment: str) -> None:
    program = os.environ.get("CARGO", "cargo")
    if not shutil.which(program):
        sys.exit("Building Tenport needs Rust's cargo, which is not on the PATH.")
    subprocess.run([program, *arguments], cwd=ROOT, env=os.environ | environment, check=True)


def stage(folder: Path, profile: str = "release") -> Path:
    """Replaces `folder`/tenport, which is also an installation prefix with bin/, include/ and lib/."""
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        sys.exit("Tenport does not run on free-threaded CPython, which lacks the stable ABI. Use a build with the GIL.")
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
    common: list[str | Path] = ["--locked", "--target-dir", target]
    built = target / ("debug" if profile == "dev" else profile)
    cargo("build", "--lib", *common, "--profile", profile)
    cargo("build", "-p", "tenport-cli", *common, "--profile", profile, TENPORT_LIB_DIR=str(built))
    extension = ["-p", "tenport-python", "--profile", "python-extension", "--", "-Clink-arg=-Wl,-rpath,$ORIGIN/lib"]
    # The extension uses CPython's stable ABI, so one build serves every interpreter.
    cargo("rustc", "--lib", *common, *extension, PYO3_NO_PYTHON="1", TENPORT_LIB_DIR=str(built))

    package = folder / "tenport"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "python/tenport", package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(target / "python-extension/libtenport_native.so", package / "_native.abi3.so")
    subprocess.run([sys.executable, ROOT / "tools/bindings", "python", package / "_ffi.py"], check=True)
    shutil.copytree(ROOT / "include", package / "include")
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    subprocess.run(["sh", ROOT / "tools/packaging/install-metadata", package, version], check=True)
    shutil.copy(built / "libtenport.so", package / "lib/libtenport.so.1")
    # A wheel holds no links, and a second copy could be loaded beside the first.
    (package / "lib/libtenport.so").write_text("INPUT(libtenport.so.1)\n")
    (package / "bin").mkdir()
    shutil.copy(built / "tenport", package / "bin")
    return package


if __name__ == "__main__":
    stage(Path(sys.argv[1]), *sys.argv[2:])
