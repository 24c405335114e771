"""Builds the library, the extension and the command, and lays out a package: `stage.py FOLDER [PROFILE]`."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GLIBC = "2.28"


def _system_unwinder(arch: str, folder: Path) -> str:
    """The option that makes rustc link libgcc_s."""
    folder.mkdir(parents=True, exist_ok=True)
    zig = [sys.executable, "-m", "ziglang", "cc", "-target", f"{arch}-linux-gnu.{GLIBC}", "-shared", "-nostdlib"]
    source, library = ROOT / "tools/packaging/unwinder.c", folder / "unwinder.so"
    subprocess.run([*zig, "-Wl,-soname,libgcc_s.so.1", source, "-o", library], check=True)
    return f"-Clink-arg={library}"


def stage(folder: Path, profile: str = "release", manylinux_arch: str = "") -> Path:
    """Replaces `folder`/tenport, which is also an installation prefix with bin/, include/ and lib/.

    With `manylinux_arch`, zig links for that processor and for an old glibc, whatever this machine has.
    """
    program = "cargo-zigbuild" if manylinux_arch else os.environ.get("CARGO", "cargo")
    if not shutil.which(program):
        sys.exit(f"Building Tenport needs Rust's {program}, which is not on the PATH.")
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        sys.exit("Tenport does not run on free-threaded CPython, which lacks the stable ABI. Use a build with the GIL.")
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
    common: list[str | Path] = ["--locked", "--target-dir", target]
    linking = []
    if manylinux_arch:
        common += ["--target", f"{manylinux_arch}-unknown-linux-gnu.{GLIBC}"]
        target /= f"{manylinux_arch}-unknown-linux-gnu"
        linking.append(_system_unwinder(manylinux_arch, target))
    built = target / ("debug" if profile == "dev" else profile)

    def cargo(*arguments: str, **environment: str) -> None:
        command = [program, "rustc", *common, *arguments, "--", *linking]
        subprocess.run(command, cwd=ROOT, env=os.environ | environment, check=True)

    cargo("--lib", "--profile", profile)
    cargo("-p", "tenport-cli", "--profile", profile, TENPORT_LIB_DIR=str(built))
    linking.append("-Clink-arg=-Wl,-rpath,$ORIGIN/lib")
    # The extension uses CPython's stable ABI, so one build serves every interpreter.
    cargo(
        "--lib", "-p", "tenport-python", "--profile", "python-extension", PYO3_NO_PYTHON="1", TENPORT_LIB_DIR=str(built)
    )

    package = folder / "tenport"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "python/tenport", package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(target / "python-extension/libtenport_native.so", package / "_native.abi3.so")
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
