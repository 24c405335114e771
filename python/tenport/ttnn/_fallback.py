"""Hands a call to ttnn itself."""

import importlib.metadata
import re
import warnings
from functools import cache
from typing import Any

import ttnn

_CHECKED_RELEASE = "0.81.1"
_warned: set[tuple[str, str]] = set()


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
    """Calls ttnn's function of this name, and warns once for each kind of reason.

    `depth` counts our frames below the user's.
    """
    if (kind := (name, re.sub(r"\d+", "", str(reason)))) not in _warned:
        _warned.add(kind)
        warnings.warn(f"tenport.ttnn.{name} is calling ttnn's own, which is slower: {reason}", stacklevel=depth + 2)
    return getattr(ttnn, name)(**arguments)
