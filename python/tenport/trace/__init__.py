"""Adapters that make real runtimes announce their ops. Each imports its runtime only when it is called."""

from contextlib import AbstractContextManager

from ..hooks import Hooks, global_hooks

__all__ = ["torch"]


def torch(*, hooks: Hooks = global_hooks) -> AbstractContextManager[None]:
    """Announces every aten op that this thread runs in the `with` block, with its module's path and source line."""
    from ._torch import trace

    return trace(hooks)
