"""IREE's dispatches, through the tensors that it traces into a debug sink."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import iree.runtime
import numpy

from .._announce import OperandInfo
from ..checkpoint import PathLike
from ..description import DType
from ..hooks import Hooks
from ..tensor import from_raw
from ._run import Label, Run


class Module:
    """Its functions are attributes and items, as those of IREE's `BoundModule` are."""

    def __init__(self, bound: Any, run: Run) -> None:
        self._bound, self._run = bound, run

    def __getitem__(self, name: str) -> Any:
        return self._run.restoring_exceptions()(self._bound[name])

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._bound, name)
        return self._run.restoring_exceptions()(found) if callable(found) else found


def load(program: bytes | PathLike, driver: str, parameters: Mapping[str, Any], hooks: Hooks) -> Module:
    contents = program if isinstance(program, bytes) else Path(program).read_bytes()
    config, sink = iree.runtime.Config(driver), iree.runtime.HalModuleDebugSink(_Sink(run := Run(hooks)).on_trace)
    module = iree.runtime.VmModule.copy_buffer(config.vm_instance, contents)
    if b"hal.buffer_view.trace" not in contents:
        raise ValueError("the program traces no tensors; compile it with --iree-flow-trace-dispatch-tensors")
    config.default_vm_modules = (iree.runtime.create_hal_module(config.vm_instance, config.device, debug_sink=sink),)
    if providers := [_index(source).create_provider(scope=scope) for scope, source in parameters.items()]:
        config.default_vm_modules += (iree.runtime.create_io_parameters_module(config.vm_instance, *providers),)
    elif b"io_parameters." in contents:
        raise ValueError('the program needs parameters; give them by scope, as in parameters={"model": "model.irpa"}')
    return Module(iree.runtime.load_vm_module(module, config), run)


def _index(source: Any) -> Any:
    if isinstance(source, iree.runtime.ParameterIndex):
        return source
    (index := iree.runtime.ParameterIndex()).load(os.fspath(source))
    return index


def _dtype(element_type: int) -> DType:
    """IREE's names, such as SINT_8 and FLOAT_8_E4M3_FN, differ little from ours."""
    name = iree.runtime.HalElementType(element_type).name.lower()
    return DType("bool" if name == "bool_8" else re.sub(r"^s(?=int)|_(?=\d|fn)", "", name))


class _Sink:
    """It gets copies without identities, so an input is taken for the latest value that had its bytes."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._ids: dict[bytes, int] = {}
        self._inputs: list[OperandInfo] = []
        self._label = Label("")

    def on_trace(self, key: str, views: list[Any]) -> None:
        if not self._run.is_heard():
            return
        dispatch, _, side = key.rpartition(" ")
        operands = [self._operand(view, is_new=side != "inputs") for view in views]
        if side == "inputs":
            self._inputs, self._label = operands, self._next_label(dispatch)
            self._run.announce("before_op", self._label, operands, replaceable=False)
            return
        inputs, self._inputs = self._inputs, []
        # A program may also trace tensors under keys of its own.
        is_awaited = side == "outputs" and dispatch == self._label.debug_string
        label = self._label if is_awaited else self._next_label(dispatch if side == "outputs" else key)
        self._label = Label("")
        self._run.announce("after_op", label, inputs if is_awaited else (), operands, replaceable=False)

    def _next_label(self, dispatch: str) -> Label:
        return Label(dispatch.rpartition("::")[2], debug_string=dispatch, index=self._run.next_index())

    def _operand(self, view: Any, is_new: bool) -> OperandInfo:
        # IREE reuses the view's memory once the callback returns, and inputs must last until their outputs come.
        stored = view.map().asarray([view.byte_length], numpy.dtype("uint8")).copy() if view.byte_length else b""
        digest = hashlib.sha256(stored).digest()
        if is_new or digest not in self._ids:
            self._ids[digest] = self._run.ids.fresh()
        try:
            values = from_raw(stored, shape=view.shape, dtype=_dtype(view.element_type))
        except ValueError:  # An opaque element type.
            values = None
        return OperandInfo(values, id=self._ids[digest])
