"""Builds the library, the extension and the command, and lays out a package: `stage.py FOLDER [PROFILE]`."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GLIBC = "2.28"


@dataclass
class System:
    """How a target's files are called and linked."""

    wheel_platform: str
    # Each of Cargo's files with its place in the package.
    files: dict[str, str]
    extension: tuple[str, str]
    extension_flags: list[str]


def system_of(rust_target: str) -> System:
    arch = rust_target.partition("-")[0]
    if "-windows-" in rust_target:
        imports = "tenport.dll.lib" if rust_target.endswith("msvc") else "libtenport.dll.a"
        files = {"tenport.dll": "bin/tenport.dll", "tenport.exe": "bin/tenport.exe", imports: f"lib/{imports}"}
        platform = "win_arm64" if arch == "aarch64" else "win_amd64"
        return System(platform, files, ("tenport_native.dll", "_native.pyd"), [])
    if rust_target.endswith("-darwin"):
        files = {"libtenport.dylib": "lib/libtenport.dylib", "tenport": "bin/tenport"}
        release = os.environ.get("MACOSX_DEPLOYMENT_TARGET", "11").partition(".")[0]
        platform = f"macosx_{max(int(release), 11)}_0_{'arm64' if arch == 'aarch64' else arch}"
        # The interpreter supplies Python's functions.
        flags = ["-Wl,-rpath,@loader_path/lib", "-undefined", "dynamic_lookup"]
        return System(platform, files, ("libtenport_native.dylib", "_native.abi3.so"), flags)
    files = {"libtenport.so": "lib/libtenport.so.1", "tenport": "bin/tenport"}
    return System(f"linux_{arch}", files, ("libtenport_native.so", "_native.abi3.so"), ["-Wl,-rpath,$ORIGIN/lib"])


def target_system() -> System:
    """This machine's, unless CARGO_BUILD_TARGET names another."""
    host = [os.environ.get("RUSTC", "rustc"), "--print", "host-tuple"]
    return system_of(os.environ.get("CARGO_BUILD_TARGET") or subprocess.check_output(host, text=True).strip())


def _write_metadata(lib: Path) -> None:
    """As install-metadata does, since Windows has no shell. A wheel has no static library."""
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    for name in (
        "pkgconfig/tenport.pc",
        "cmake/tenport/tenport-config.cmake",
        "cmake/tenport/tenport-config-version.cmake",
    ):
        template = (ROOT / "tools/packaging" / f"{Path(name).name}.in").read_text()
        (lib / name).parent.mkdir(parents=True, exist_ok=True)
        (lib / name).write_text(template.replace("@VERSION@", version).replace("@STATIC_FLAGS@", ""))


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
    else:
        target /= os.environ.get("CARGO_BUILD_TARGET", "")
    system = target_system()
    built = target / ("debug" if profile == "dev" else profile)

    def cargo(*arguments: str, **environment: str) -> None:
        command = [program, "rustc", *common, *arguments, "--", *linking]
        subprocess.run(command, cwd=ROOT, env=os.environ | environment, check=True)

    cargo("--lib", "--profile", profile)
    cargo("-p", "tenport-cli", "--profile", profile, TENPORT_LIB_DIR=str(built))
    linking += [f"-Clink-arg={flag}" for flag in system.extension_flags]
    # The extension uses CPython's stable ABI, so one build serves every interpreter.
    cargo(
        "--lib", "-p", "tenport-python", "--profile", "python-extension", PYO3_NO_PYTHON="1", TENPORT_LIB_DIR=str(built)
    )

    package = folder / "tenport"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "python/tenport", package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(target / "python-extension" / system.extension[0], package / system.extension[1])
    shutil.copytree(ROOT / "include", package / "include")
    _write_metadata(package / "lib")
    (package / "bin").mkdir()
    for name, place in system.files.items():
        shutil.copy(built / name, package / place)
    if "libtenport.so" in system.files:
        # A wheel holds no links, and a second copy could be loaded beside the first.
        (package / "lib/libtenport.so").write_text("INPUT(libtenport.so.1)\n")
    return package


if __name__ == "__main__":
    stage(Path(sys.argv[1]), *sys.argv[2:])
