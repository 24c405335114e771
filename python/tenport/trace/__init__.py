"""Adapters that make real runtimes announce their ops. Each imports its runtime only when it is called."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from ..checkpoint import PathLike
from ..hooks import Hooks, global_hooks

__all__ = ["iree", "onnxruntime", "torch", "ttnn", "tvm"]


def torch(*, hooks: Hooks = global_hooks) -> AbstractContextManager[None]:
    """Announces each aten op and compiled graph that this thread runs in the block, with its module and source line."""
    from ._torch import trace

    return trace(hooks)


def ttnn(*, hooks: Hooks = global_hooks) -> AbstractContextManager[None]:
    """Announces every ttnn operation that Python calls in the `with` block."""
    from ._ttnn import trace

    return trace(hooks)


def tvm(vm: Any, *, hooks: Hooks = global_hooks) -> AbstractContextManager[object]:
    """Makes a Relax `VirtualMachine` announce its kernels: from now on, or until the end of a `with` block."""
    from ._tvm import trace

    return trace(vm, hooks)


def iree(
    program: bytes | PathLike,
    driver: str = "local-task",
    *,
    parameters: Mapping[str, Any] | None = None,
    hooks: Hooks = global_hooks,
) -> Any:
    """Loads a .vmfb as a module whose functions announce their dispatches. They take no replacements.

    The program must be compiled with `--iree-flow-trace-dispatch-tensors`. `parameters` has, for each scope, the
    path of an .irpa, .safetensors or .gguf file, or a `ParameterIndex`.
    """
    from ._iree import load

    return load(program, driver, parameters or {}, hooks)


def onnxruntime(model: Any, *arguments: Any, hooks: Hooks = global_hooks, **options: Any) -> Any:
    """An `InferenceSession` whose `run` announces each node, once all have run. They take no replacements.

    `model` is a path, its bytes or an `onnx.ModelProto`. The other arguments are `InferenceSession`'s.
    """
    from ._onnxruntime import Session

    return Session(model, hooks, *arguments, **options)
