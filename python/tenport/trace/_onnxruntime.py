"""ONNX Runtime has no hook. So a second session returns every node's results, which are announced after the run."""

import contextlib
import ctypes
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy
import onnx
import onnxruntime

from .._announce import OperandInfo
from .._native import from_dlpack
from ..description import DType
from ..hooks import Hooks
from ..tensor import Tensor, from_raw
from ._onnx_graph import OpenGraph, inputs_of
from ._run import Label, Run


class Session:
    def __init__(self, model: Any, hooks: Hooks, sess_options: Any = None, *arguments: Any, **options: Any) -> None:
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        self._hooks = hooks
        self._session = onnxruntime.InferenceSession(source, sess_options, *arguments, **options)
        self._graph = OpenGraph(source, sess_options, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith(("get_", "end_profiling")):
            raise AttributeError(f"a traced session has `run` and InferenceSession's getters, but no {name!r}")
        return getattr(self._session, name)

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None) -> Any:
        results, run = self._session.run(output_names, input_feed, run_options), Run(self._hooks)
        if not run.is_heard():
            return results
        values = {**input_feed, **self._graph.run(input_feed, run_options)}
        operands: dict[str, OperandInfo] = {}

        def operand(name: str) -> OperandInfo:
            if name not in operands:
                operands[name] = OperandInfo(_tensor(values.get(name)), name=name, id=run.ids.fresh())
            return operands[name]

        def announce(label: Label, read: list[OperandInfo], made: list[OperandInfo]) -> None:
            run.announce("before_op", label, read, made, replaceable=False)
            run.announce("after_op", label, read, made, replaceable=False)

        program, inputs = Label(self._graph.name), [*map(operand, input_feed)]
        run.announce("before_program", program, inputs, replaceable=False)
        for node in self._graph.nodes:
            read, made = [*map(operand, inputs_of(node))], [operand(name) for name in node.output if name]
            announce(_label(node, run.next_index()), read, made)
        # Returning every value keeps nodes from being fused. What the fusions change must not go unchecked.
        wanted = dict(zip(output_names or [each.name for each in self.get_outputs()], results, strict=True))
        for name, result in wanted.items():
            if _differ(result, values[name]):
                unfused, values[name] = operands.pop(name), result
                announce(Label("onnxruntime.fusions", index=run.next_index()), [unfused], [operand(name)])
        run.announce("after_program", program, inputs, [*map(operand, wanted)], replaceable=False)
        return results


def _differ(a: Any, b: Any) -> bool:
    is_numeric = isinstance(a, numpy.ndarray) and a.dtype.kind in "biuf"
    return is_numeric and not numpy.array_equal(a, b, equal_nan=True)


def _tensor(value: Any) -> Tensor | None:
    """None for a string, a sequence and the like."""
    with contextlib.suppress(BufferError, TypeError, ValueError):
        if isinstance(value, onnxruntime.OrtValue) and value.is_tensor() and value.device_name() == "cpu":
            dtype = DType(onnx.helper.tensor_dtype_to_np_dtype(value.element_type()))
            stored = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
            return from_raw(stored, shape=value.shape(), dtype=dtype)
        return from_dlpack(value)
    return None


def _label(node: Any, index: int) -> Label:
    attributes = {}
    for attribute in node.attribute:
        kind = onnx.AttributeProto.AttributeType.Name(attribute.type)
        if kind.removesuffix("S") in ("INT", "FLOAT", "STRING"):
            attributes[attribute.name] = _decoded(onnx.helper.get_attribute_value(attribute))
    # Exporters leave a Python traceback in one of these.
    notes = "".join([node.doc_string, *(each.value for each in node.metadata_props)])
    lines = [f"{file}:{line}" for file, line in re.findall(r'File "(.+?)", line (\d+)', notes) if "/torch/" not in file]
    name = f"{node.domain}.{node.op_type}".removeprefix(".")
    return Label(name, node.name, lines[-1] if lines else "", attributes=attributes, index=index)


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value
