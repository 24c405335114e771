"""ONNX Runtime has no hook. So every node's results become the graph's, and are announced after the run."""

import contextlib
import ctypes
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnx
import onnxruntime

from .._announce import OperandInfo
from .._native import from_dlpack
from ..description import DType
from ..hooks import Hooks
from ..tensor import Tensor, from_raw
from ._run import Label, Run

_EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_BEYOND_NUMPY = re.compile(r"bfloat16|float[48]|int[24]")


class Session:
    def __init__(self, model: Any, hooks: Hooks, sess_options: Any = None, *arguments: Any, **options: Any) -> None:
        sess_options, folder = sess_options or onnxruntime.SessionOptions(), ""
        if isinstance(model, onnx.ModelProto):
            model = model.SerializeToString()
        if isinstance(model, bytes):
            model = onnx.load_model_from_string(model)
        else:
            # With its external data, a large model could not be serialised.
            model, folder = onnx.load(model, load_external_data=False), os.path.dirname(os.path.abspath(model))
            sess_options.add_session_config_entry(_EXTERNAL_DATA_FOLDER, folder)
        graph = model.graph
        self._hooks, self._graph, self._folder = hooks, graph, folder
        self._initializers = {each.name: each for each in graph.initializer}
        self._results = [each.name for each in graph.output]
        made = [name for node in graph.node for name in node.output if name]
        self._exposed = list(dict.fromkeys([*self._results, *made]))
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in self._exposed[len(set(self._results)) :])
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), sess_options, *arguments, **options)

    def get_inputs(self) -> Any:
        return self._session.get_inputs()

    def get_outputs(self) -> Any:
        return self._session.get_outputs()[: len(self._results)]

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None) -> Any:
        run, wanted = Run(self._hooks), output_names or self._results
        if not run.is_heard():
            return self._session.run(wanted, input_feed, run_options)
        if unknown := [name for name in wanted if name not in self._exposed]:
            raise ValueError(f"the model has no output {unknown[0]!r}")
        values = {**input_feed, **dict(zip(self._exposed, self._compute(input_feed, run_options), strict=True))}
        operands: dict[str, OperandInfo] = {}

        def operand(name: str) -> OperandInfo:
            if name not in operands:
                operands[name] = OperandInfo(self._tensor(name, values), name=name, id=run.ids.fresh())
            return operands[name]

        inputs = [operand(name) for name in input_feed]
        run.announce("before_program", Label(self._graph.name), inputs, replaceable=False)
        for node in self._graph.node:
            label = _label(node, run.next_index())
            read, made = ([operand(name) for name in names if name] for names in (_inputs(node), node.output))
            run.announce("before_op", label, read, made, replaceable=False)
            run.announce("after_op", label, read, made, replaceable=False)
        run.announce("after_program", Label(self._graph.name), inputs, [*map(operand, wanted)], replaceable=False)
        return [x.numpy() if isinstance(x, onnxruntime.OrtValue) else x for x in map(values.get, wanted)]

    def _compute(self, feed: Mapping[str, Any], run_options: Any) -> Any:
        """Only `run` takes strings and sequences, and only the other call gives the dtypes that NumPy lacks."""
        if not any(_BEYOND_NUMPY.search(output.type) for output in self._session.get_outputs()):
            return self._session.run(self._exposed, feed, run_options)
        kind = onnxruntime.OrtValue
        wrapped = {name: x if isinstance(x, kind) else kind.ortvalue_from_numpy(x) for name, x in feed.items()}
        return self._session.run_with_ort_values(self._exposed, wrapped, run_options)

    def _tensor(self, name: str, values: Mapping[str, Any]) -> Tensor | None:
        """None for a string, a sequence and the like."""
        value = values.get(name)
        if value is None and name in self._initializers:
            # Reading external data would put it into the initializer, for good.
            (initializer := onnx.TensorProto()).CopyFrom(self._initializers[name])
            value = onnx.numpy_helper.to_array(initializer, self._folder)
        with contextlib.suppress(BufferError, TypeError, ValueError):
            if isinstance(value, onnxruntime.OrtValue) and value.is_tensor() and value.device_name() == "cpu":
                dtype = DType(onnx.helper.tensor_dtype_to_np_dtype(value.element_type()))
                stored = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
                return from_raw(stored, shape=value.shape(), dtype=dtype)
            return from_dlpack(value)
        return None


def _inputs(node: Any) -> Iterator[str]:
    """Also what the bodies of an If or a Loop take from outside."""
    yield from node.input
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {each.name for each in (*body.input, *body.initializer)}
        own.update(name for inner in body.node for name in inner.output)
        yield from dict.fromkeys(name for inner in body.node for name in _inputs(inner) if name not in own)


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
