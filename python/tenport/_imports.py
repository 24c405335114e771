"""Acting on a module once the program has imported it. An earlier import would miss what the program sets first."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Finder:
    def __init__(self, name: str, action: Callable[[], object]) -> None:
        self._name, self._action, self._is_finding = name, action, False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._name or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_finding = False
        if spec is not None and spec.loader is not None:
            loader: Any = spec.loader
            run = loader.exec_module

            def run_and_act(module: ModuleType) -> None:
                run(module)
                if module.__name__ == name and self in sys.meta_path:
                    self._action()

            loader.exec_module = run_and_act
        return spec

    def cancel(self) -> None:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]


def after_import(name: str, action: Callable[[], object]) -> Callable[[], None]:
    """Calls `action` when that module has been run, or at once if it was before. The result cancels this."""
    if name in sys.modules:
        action()
    sys.meta_path.insert(0, finder := _Finder(name, action))
    return finder.cancel
