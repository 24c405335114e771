"""Every use of ttnn's private parts. Each checks itself at first use, and otherwise takes the public route.

The public calls take longer than their work on a small tensor, and ttnn's hooks would hear them as the program's ops.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from .buffers import module


@cache
def operation(name: str) -> Any:
    """`ttnn.<name>`, or the native function in it if that is all that it runs."""
    ttnn = module()
    with contextlib.suppress(AttributeError):
        native = getattr(getattr(ttnn._ttnn.operations, "data_movement" if name == "reshape" else "core"), name)
        if getattr(ttnn, name).function is native:
            return native
    return getattr(ttnn, name)


@cache
def _has_file_calls() -> bool:
    ttnn = module()
    with open(os.memfd_create("tenport"), "wb") as file, contextlib.suppress(AttributeError, RuntimeError, TypeError):
        path, probe = f"/proc/self/fd/{file.fileno()}", ttnn.Tensor([1.5], [1], ttnn.float32, ttnn.ROW_MAJOR_LAYOUT)
        ttnn._ttnn.tensor.dump_tensor_flatbuffer(path, probe, ttnn.DumpTensorMode.LOCAL)
        return bool(ttnn._ttnn.tensor.load_tensor_flatbuffer(path, None).to_list() == [1.5])
    return False


@contextlib.contextmanager
def _as_tensorbin(path: str) -> Iterator[str]:
    """The public calls insist on that suffix."""
    with tempfile.TemporaryDirectory() as folder:
        os.symlink(os.path.abspath(path), link := f"{folder}/link.tensorbin")
        yield link


def load_tensor(path: str) -> Any:
    if _has_file_calls():
        return module()._ttnn.tensor.load_tensor_flatbuffer(path, None)
    with _as_tensorbin(path) as link:
        return module().load_tensor(link)


def set_function(undo: contextlib.ExitStack, name: str, wrapper: Any, function: Callable[..., Any]) -> None:
    """Makes an operation run `function` inside ttnn's hooks and logging, so that names which are imported follow."""

    def put(inner: Callable[..., Any]) -> None:
        wrapper.function = inner
        if hasattr(wrapper, "decorated_function"):
            wrapper.__post_init__()
        else:
            wrapper._slow_operation = None

    if hasattr(wrapper, "decorated_function") or hasattr(wrapper, "_slow_operation"):
        undo.callback(put, wrapper.function)
        put(function)
    else:
        undo.callback(setattr, module(), name, getattr(module(), name))
        setattr(module(), name, function)
