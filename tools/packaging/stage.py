"""Builds the library and the extension, and lays out an importable package: `stage.py FOLDER [PROFILE]`."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def cargo(*arguments: str | Path) -> None:
    program = os.environ.get("CARGO", "cargo")
    if not shutil.which(program):
        sys.exit("Building Tenport needs Rust's cargo, which is not on the PATH.")
    # The extension uses CPython's stable ABI, so one build serves every interpreter.
    subprocess.run([program, *arguments], cwd=ROOT, env=os.environ | {"PYO3_NO_PYTHON": "1"}, check=True)


def stage(folder: Path, profile: str = "release") -> Path:
    """Replaces `folder`/tenport, which is also an installation prefix with include/ and lib/."""
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
    common: list[str | Path] = ["--lib", "--locked", "--target-dir", target]
    built = target / ("debug" if profile == "dev" else profile)
    cargo("build", *common, "--profile", profile)
    link = ["-L", str(built), "-C", "link-arg=-Wl,-rpath,$ORIGIN/lib"]
    cargo("rustc", *common, "--release", "--manifest-path", "python/native/Cargo.toml", "--", *link)

    package = folder / "tenport"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "python/tenport", package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(target / "release/libtenport_native.so", package / "_native.abi3.so")
    shutil.copytree(ROOT / "include", package / "include")
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    subprocess.run(["sh", ROOT / "tools/packaging/install-metadata", package, version], check=True)
    shutil.copy(built / "libtenport.so", package / "lib/libtenport.so.1")
    # A wheel holds no links, and a second copy could be loaded beside the first.
    (package / "lib/libtenport.so").write_text("INPUT(libtenport.so.1)\n")
    return package


if __name__ == "__main__":
    stage(Path(sys.argv[1]), *sys.argv[2:])
