"""Turns the patches on and off, each when its module is imported. It imports nothing of ttnn itself."""

import atexit
import contextlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ._report import Report

_MODULES = ("ttnn", "ttnn.model_preprocessing")


class _Installation:
    """It is also a finder on `sys.meta_path`, which patches a module once that has been run."""

    def __init__(self, report: Report | None) -> None:
        self.report, self.undo = report, contextlib.ExitStack()
        self._finding: set[str] = set()

    def patch(self, name: str) -> None:
        from . import _patches

        if name == "ttnn":
            _patches.patch_ttnn(self.undo, self.report)
        else:
            _patches.patch_preprocessing(self.undo, sys.modules[name])

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _MODULES or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.remove(name)
        if spec is not None and spec.loader is not None:
            loader: Any = spec.loader
            run = loader.exec_module

            def run_and_patch(module: ModuleType) -> None:
                run(module)
                if module.__name__ == name and self is _active:
                    self.patch(name)

            loader.exec_module = run_and_patch
        return spec


_active: _Installation | None = None


def install(*, report: bool = False) -> None:
    """Puts Tenport behind ttnn's own names, for code that is imported before or after. Results stay ttnn's.

    With `report`, `uninstall` or the program's end prints to stderr what Tenport took, and what it left and why.
    """
    global _active
    if _active is not None and (_active.report is not None or not report):
        return
    uninstall()
    _active = _Installation(Report() if report else None)
    sys.meta_path.insert(0, _active)
    atexit.register(uninstall)
    for name in _MODULES:
        if name in sys.modules:
            _active.patch(name)


def uninstall() -> None:
    """Gives ttnn its own functions back."""
    global _active
    installed, _active = _active, None
    if installed is not None:
        atexit.unregister(uninstall)
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not installed]
        installed.undo.close()
        if installed.report is not None:
            print(installed.report, file=sys.stderr)
