"""ttnn's own functions, for the calls that Tenport leaves to it."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import ttnn

from .._interop.ttnn import private


class Declined(Exception):
    """The call is for ttnn to make. The message says why."""


class NoGain(Declined):
    """Nothing is amiss: ttnn is as quick, or there is no work on the host."""


# What ttnn has its own answer for, or its own error.
REFUSALS = (NotImplementedError, ValueError, TypeError, OverflowError, BufferError)
QUICKER = "ttnn is as quick"

_NAMES = ("from_torch", "to_torch", "as_tensor", "to_dtype", "to_layout", "conv1d", "conv2d", "conv_transpose2d")
PREPARATIONS = tuple(f"prepare_conv{kind}_{noun}" for kind in ("", "_transpose2d") for noun in ("weights", "bias"))

# From ttnn's registry, because a program may have assigned anything to its names, and ours too.
OPERATIONS: dict[str, Any] = {
    name: operation
    for operation in ttnn.decorators.REGISTERED_OPERATIONS
    if (name := operation.python_fully_qualified_name.removeprefix("ttnn.")) in _NAMES
}
ORIGINALS: dict[str, Callable[..., Any]] = {name: operation.function for name, operation in OPERATIONS.items()}
# Copies, because `install` gives these functions other code.
_PLAIN = {name: getattr(ttnn.operations.conv2d, name) for name in PREPARATIONS}
ORIGINALS |= {name: FunctionType(plain.__code__, plain.__globals__) for name, plain in _PLAIN.items()}
ORIGINALS["Tensor.to"] = ttnn.Tensor.to


def upload(host: Any, device: Any, cq_id: int | None = None) -> Any:
    """Unlike `ttnn.to_device`, this is no op of its own to ttnn's hooks."""
    if device is None:
        return host
    return private.operation("to_device")(host, device, host.memory_config(), queue_id=cq_id)
