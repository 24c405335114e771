"""Which builds of ttnn the planner is known to match: the swept releases, and those that a user has checked."""

import hashlib
import importlib.metadata
import os
from functools import cache
from pathlib import Path
from typing import Any

import ttnn

from .._native import version
from ._hand_over import Declined

# `make sweep-ttnn-releases` holds the planner to each.
SWEPT = ("0.79.0", "0.80.0", "0.81.1")


def require_known_planner(device: Any) -> None:
    if reason := doubt(device.arch()._name_):
        raise Declined(reason)


def remember(device: Any, passed: bool) -> Path:
    path = _verdict_file(device.arch()._name_)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("passed" if passed else "failed")
    doubt.cache_clear()
    return path


def release() -> str | None:
    """None unless the imported ttnn is an installed release, and no source tree in front of one."""
    for installed in importlib.metadata.distributions(name="ttnn"):
        if Path(str(installed.locate_file("ttnn/__init__.py"))).resolve() == Path(ttnn.__file__).resolve():
            return installed.version
    return None


@cache
def doubt(arch: str) -> str | None:
    if (verdict := _verdict_file(arch)).is_file():
        return None if verdict.read_bytes() == b"passed" else "`python -m tenport.ttnn --check` failed on this ttnn"
    if (installed := release()) in SWEPT and arch in ("WORMHOLE_B0", "BLACKHOLE"):
        return None
    build = f"ttnn {installed or 'from source'} on {arch}"
    return f"the planner is not known to match {build}; run `python -m tenport.ttnn --check`"


def _verdict_file(arch: str) -> Path:
    """A verdict lasts until either library is built or installed again."""
    with open("/proc/self/maps", "rb") as mappings:
        libraries = {line.split(None, 5)[5].strip() for line in mappings if b"/_ttnn" in line}
    builds = [(path, os.stat(path).st_mtime_ns) for path in sorted(libraries) if os.path.exists(path)]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "tenport/ttnn-checks"
    return folder / hashlib.sha256(repr((version(), arch, builds)).encode()).hexdigest()[:32]
