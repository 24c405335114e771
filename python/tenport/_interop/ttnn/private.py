"""Every use of ttnn's private parts. Each checks itself at first use, and otherwise takes the public route.

The public calls take longer than their work on a small tensor, and ttnn's hooks would hear them as the program's ops.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable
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
def _file_call(name: str) -> Any:
    """The native function with which `ttnn.<name>` ends, or None. That one also takes files with other suffixes."""
    ttnn, native = module(), f"{name}_flatbuffer"
    with contextlib.suppress(AttributeError):
        if native in getattr(ttnn, name).function.__code__.co_names:
            return getattr(ttnn._ttnn.tensor, native)
    return None


def load_tensor(path: str) -> Any:
    if load := _file_call("load_tensor"):
        return load(path, None)
    with tempfile.TemporaryDirectory() as folder:
        os.symlink(os.path.abspath(path), link := f"{folder}/link.tensorbin")
        return module().load_tensor(link)


def dump_tensor(path: str, host: Any, mode: Any) -> None:
    if dump := _file_call("dump_tensor"):
        dump(path, host, mode)
    elif path.endswith(".tensorbin"):
        module().dump_tensor(path, host, mode=mode)
    else:
        module().dump_tensor(f"{path}.tensorbin", host, mode=mode)
        os.replace(f"{path}.tensorbin", path)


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
