"""Changes what ttnn's functions do and keeps the objects, so that names which are imported already follow."""

import functools
import inspect
import time
import types
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import ttnn

from .._interop.ttnn import private
from . import _cache, _convolutions, _tensors
from ._hand_over import OPERATIONS, ORIGINALS, PREPARATIONS, Declined, NoGain
from ._report import Report

_Function = Callable[..., Any]
_AS_TENSOR_KEYWORDS = frozenset(inspect.signature(_cache.as_tensor).parameters)


def patch_ttnn(undo: ExitStack, report: Report | None) -> None:
    calls = {name: getattr(_tensors, name) for name in ("from_torch", "to_torch", "to_dtype", "to_layout")}
    calls |= {name: _by_keywords(_convolutions.convolve, name) for name in ("conv1d", "conv2d", "conv_transpose2d")}
    for name, take in (calls | {"as_tensor": _as_tensor}).items():
        private.set_function(undo, name, OPERATIONS[name], _or_else_ttnn(name, take, report))
    for name in PREPARATIONS:
        prepare = _convolutions.usual_first(name, _by_keywords(_convolutions.prepare, name))
        _redirect(undo, getattr(ttnn.operations.conv2d, name), _or_else_ttnn(name, prepare, report))
    ttnn.Tensor.to = _or_else_ttnn("Tensor.to", _tensors.to_layout, report)
    undo.callback(setattr, ttnn.Tensor, "to", ORIGINALS["Tensor.to"])


def patch_preprocessing(undo: ExitStack, module: types.ModuleType) -> None:
    """The other helpers only call `ttnn.from_torch`. This one would first copy the transposed weight."""
    helper = module.preprocess_linear_weight
    if list(inspect.signature(helper).parameters) == list(inspect.signature(_linear_weight).parameters):
        _redirect(undo, helper, _linear_weight)


def _linear_weight(weight: Any, *, dtype: Any, layout: Any = ttnn.TILE_LAYOUT, weights_mesh_mapper: Any = None) -> Any:
    return ttnn.from_torch(weight.T, dtype=dtype, layout=layout, mesh_mapper=weights_mesh_mapper)


def _as_tensor(*args: Any, **given: Any) -> Any:
    if given.get("cache_file_name") is None:
        raise NoGain("without a cache it only calls from_torch")
    if unknown := given.keys() - _AS_TENSOR_KEYWORDS:
        raise Declined(f"Tenport does not know the arguments {sorted(unknown)}")
    return _cache.as_tensor(*args, **given, from_torch=ttnn.from_torch)


def _by_keywords(take: Callable[[str, dict[str, Any]], Any], name: str) -> _Function:
    def call(*args: Any, **given: Any) -> Any:
        if args:
            raise Declined("the arguments are not keywords")
        try:
            return take(name, given)
        except (KeyError, AttributeError) as error:
            raise Declined(f"the arguments are not as Tenport knows them: {error!r}") from None

    return call


def _or_else_ttnn(name: str, take: _Function, report: Report | None) -> _Function:
    original = ORIGINALS[name]

    def call(*args: Any, **given: Any) -> Any:
        start, reason = time.perf_counter(), None
        try:
            try:
                return take(*args, **given)
            except Declined as declined:
                reason = str(declined)
            return original(*args, **given)
        finally:
            if report is not None:
                report.add(name, reason, time.perf_counter() - start)

    return functools.update_wrapper(call, original)


def _redirect(undo: ExitStack, function: Any, target: _Function) -> None:
    """A plain function has no inner one to replace, so it gets other code."""

    def forward(*args: Any, _target: _Function = target, **given: Any) -> Any:
        return _target(*args, **given)

    for name in ("__code__", "__kwdefaults__"):
        undo.callback(setattr, function, name, getattr(function, name))
        setattr(function, name, getattr(forward, name))
