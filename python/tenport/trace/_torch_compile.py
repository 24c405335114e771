"""Shows a dispatch mode each graph that torch.compile runs. By itself it sees few of a graph's kernels, or none."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode, _pop_mode_temporarily

from .._imports import after_import


class RegionMode(TorchDispatchMode):  # type: ignore[misc]
    # Such as torch.cond, which torch would otherwise refuse.
    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise torch.compile gives up, and runs the model eagerly."""
        return True

    def run_region(self, name: str, call: Callable[[], object], arguments: Any) -> object:
        raise NotImplementedError


def _shown(name: str, function: Callable[..., object]) -> Callable[..., object]:
    def run(*arguments: object) -> object:
        if not isinstance(mode := _get_current_dispatch_mode(), RegionMode):
            return function(*arguments)
        with _pop_mode_temporarily():
            return mode.run_region(name, lambda: run(*arguments), arguments)

    return torch.compiler.disable(run)  # type: ignore[no-any-return]


def _show_graph(hook: Any) -> Any:
    """Dynamo keeps each graph in a global of the function that calls it, and has a hook for each such global."""
    if hook.name.startswith("__compiled_fn") and hook.name in hook.scope:
        # torch compiles this one for itself, with side outputs that are not the program's.
        kind = ".flex_attention" if hook.scope.get("__name__") == "torch.nn.attention.flex_attention" else ""
        hook.scope[hook.name] = _shown(f"torch.compile{kind}", hook.scope[hook.name])
    return hook


def _patch() -> None:
    from torch._dynamo.utils import CleanupHook, CleanupManager

    create, node = CleanupHook.create, torch.autograd.function.BackwardCFunction
    CleanupHook.create = staticmethod(lambda *arguments: _show_graph(create(*arguments)))
    for hooks in list(CleanupManager.instance.values.values()):
        for hook in hooks:
            _show_graph(hook)

    def backward_of(self: Any, find: Any = node._get_user_fn) -> Any:
        is_compiled = hasattr(self._forward_cls, "_aot_id")
        return _shown("torch.compile.backward", find(self)) if is_compiled else find(self)

    node._get_user_fn = backward_of


@functools.cache
def show_regions() -> None:
    """For good, since a graph outlives the block in which it was compiled."""
    after_import("torch._dynamo", _patch)
