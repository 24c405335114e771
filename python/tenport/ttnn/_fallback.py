"""Hands a call to ttnn itself."""

import importlib.metadata
import warnings
from functools import cache
from typing import Any

import ttnn

_CHECKED_RELEASE = "0.81.1"
_warned: set[str] = set()


@cache
def unchecked_release() -> str | None:
    """Why ttnn's rules may differ from ours, unless this is the release that they were checked against."""
    try:
        release = importlib.metadata.version("ttnn")
    except importlib.metadata.PackageNotFoundError:
        release = "of an unknown release"
    return (
        None if release == _CHECKED_RELEASE else f"the rules are those of ttnn {_CHECKED_RELEASE}, not ttnn {release}"
    )


def hand_over(name: str, reason: object, arguments: dict[str, Any], depth: int = 1) -> Any:
    """Calls ttnn's function of this name, and warns the first time. `depth` counts our frames below the user's."""
    if name not in _warned:
        _warned.add(name)
        warnings.warn(f"tenport.ttnn.{name} is calling ttnn's own, which is slower: {reason}", stacklevel=depth + 2)
    return getattr(ttnn, name)(**arguments)
