"""Turns the patches on and off, each when its module is imported. It imports nothing of ttnn itself."""

import atexit
import contextlib
import sys

from .._imports import after_import
from ._report import Report


class _Installation:
    def __init__(self, report: Report | None) -> None:
        self.report, self.undo = report, contextlib.ExitStack()

    def patch_ttnn(self) -> None:
        from ._patches import patch_ttnn

        patch_ttnn(self.undo, self.report)

    def patch_preprocessing(self) -> None:
        from ._patches import patch_preprocessing

        patch_preprocessing(self.undo, sys.modules["ttnn.model_preprocessing"])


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
    atexit.register(uninstall)
    _active.undo.callback(after_import("ttnn", _active.patch_ttnn))
    _active.undo.callback(after_import("ttnn.model_preprocessing", _active.patch_preprocessing))


def uninstall() -> None:
    """Gives ttnn its own functions back."""
    global _active
    installed, _active = _active, None
    if installed is not None:
        atexit.unregister(uninstall)
        installed.undo.close()
        if installed.report is not None:
            print(installed.report, file=sys.stderr)
