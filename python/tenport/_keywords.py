"""Keyword options that several functions share, declared once as a TypedDict."""

import inspect
from collections.abc import Callable
from typing import TypeVar, get_args

_Function = TypeVar("_Function", bound=Callable[..., object])


class _Default:
    def __repr__(self) -> str:
        return "..."


def lists_options(function: _Function) -> _Function:
    """Makes `help()` name and explain each keyword of a function's `**options: Unpack[...]`."""
    signature = inspect.signature(function)
    *named, rest = signature.parameters.values()
    [options] = get_args(rest.annotation)
    keywords = [
        inspect.Parameter(name, rest.KEYWORD_ONLY, default=_Default(), annotation=kind)
        for name, kind in options.__annotations__.items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*named, *keywords])
    function.__doc__ = "\n\n".join(inspect.cleandoc(doc) for doc in (function.__doc__, options.__doc__) if doc)
    return function
