"""Which module a thread is in, by its Python stack. torch.compile would compile a module's hooks into its graph."""

import sys
import threading
import traceback
import weakref
from types import FrameType
from typing import Any

import torch

_LOADERS = {"__init__", "_apply", "load_state_dict"}


def _frames() -> list[FrameType]:
    """Without the caller's own, which would keep itself and every frame's tensors alive."""
    return [frame for frame, _ in traceback.walk_stack(sys._getframe(2))]


def _module_of(frame: FrameType) -> Any:
    owner = frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
    return owner if isinstance(owner, torch.nn.Module) else None


def is_loading() -> bool:
    """Whether a model is being built, cast or given its weights, which are often random until then."""
    return any(
        (name := frame.f_code.co_name) == "from_pretrained" or (name in _LOADERS and _module_of(frame) is not None)
        for frame in _frames()
    )


class Modules(threading.local):
    def __init__(self) -> None:
        self._entry: object = None
        self._paths: dict[int, str] = {}

    def path(self) -> str:
        """The innermost module's name in the outermost."""
        frames = _frames()
        calls = [place for place, frame in enumerate(frames) if frame.f_code.co_name == "_call_impl"]
        if not (modules := [module for place in calls if (module := _module_of(frames[place])) is not None]):
            return ""
        outside = frames[calls[-1] :]
        if self._entry != (entry := (weakref.ref(modules[-1]), len(outside))) or id(modules[0]) not in self._paths:
            # A model may be entered by a method, such as `forward` or `generate`.
            root = [owner for owner in map(_module_of, outside) if owner is not None][-1]
            self._entry, self._paths, path = entry, {id(each): name for name, each in root.named_modules()}, ""
            for module in reversed(modules):
                path = self._paths.setdefault(id(module), path)
        return ".".join(part for part in self._paths[id(modules[0])].split(".") if part != "_orig_mod")
