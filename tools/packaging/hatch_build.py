"""Puts the staged package into the wheel."""

import os
import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StageHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError(
                "Tenport has no editable install: run `make python-dev` and put build/python on PYTHONPATH"
            )
        self.folder = tempfile.TemporaryDirectory()
        staging = runpy.run_path(str(Path(self.root) / "tools/packaging/stage.py"))
        arch = os.environ.get("TENPORT_MANYLINUX_ARCH", "")  # `make wheel` sets it.
        build_data["force_include"][str(staging["stage"](Path(self.folder.name), manylinux_arch=arch))] = "tenport"
        platform = f"manylinux_{staging['GLIBC']}_{arch}" if arch else staging["target_system"]().wheel_platform
        build_data["pure_python"] = False
        build_data["tag"] = "cp311-abi3-" + platform.replace("-", "_").replace(".", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
