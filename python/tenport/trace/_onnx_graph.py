"""An ONNX model's nodes in the order of their data, and a session that returns every value between them."""

import contextlib
import heapq
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_BEYOND_NUMPY = re.compile(r"bfloat16|float[468]\w*|u?int[24]\b")


def inputs_of(node: Any) -> Iterator[str]:
    """Also what the bodies of an If or a Loop take from outside."""
    yield from filter(None, node.input)
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {each.name for each in (*body.input, *body.initializer)}
        own.update(name for inner in body.node for name in inner.output)
        yield from dict.fromkeys(name for inner in body.node for name in inputs_of(inner) if name not in own)


def _in_order(nodes: list[Any]) -> Iterator[Any]:
    """As they are listed, except that a node waits for those that make its inputs."""
    made = {name for node in nodes for name in node.output}
    awaited, readers = [made.intersection(inputs_of(node)) for node in nodes], defaultdict(list)
    for place, names in enumerate(awaited):
        for name in names:
            readers[name].append(place)
    ready = [place for place, names in enumerate(awaited) if not names]
    while ready:
        yield (node := nodes[heapq.heappop(ready)])
        for name in node.output:
            for place in readers.pop(name, ()):
                awaited[place].remove(name)
                if not awaited[place]:
                    heapq.heappush(ready, place)


def _resolve_external_data(model: Any, folder: str) -> str | None:
    """Names the data's files from a folder that really holds them, as a hub cache's folder of links does not."""
    tensors = filter(onnx.external_data_helper.uses_external_data, onnx.external_data_helper._get_all_tensors(model))
    entries = [entry for tensor in tensors for entry in tensor.external_data if entry.key == "location"]
    if not entries:
        return None
    paths = [os.path.realpath(os.path.join(folder, entry.value)) for entry in entries]
    common = os.path.commonpath([os.path.dirname(path) for path in paths])
    for entry, path in zip(entries, paths, strict=True):
        entry.value = os.path.relpath(path, common)
    return common


@contextlib.contextmanager
def _borrowed(options: Any, data_folder: str | None) -> Iterator[Any]:
    """The caller's options, set for a session that writes no files. A copy would lose their custom ops."""
    with contextlib.ExitStack() as undo:
        for name, value in ("optimized_model_filepath", ""), ("enable_profiling", False):
            undo.callback(setattr, options, name, getattr(options, name))
            setattr(options, name, value)
        if data_folder:
            earlier = ""
            with contextlib.suppress(RuntimeError):
                earlier = options.get_session_config_entry(_DATA_FOLDER)
            options.add_session_config_entry(_DATA_FOLDER, data_folder)
            undo.callback(options.add_session_config_entry, _DATA_FOLDER, earlier)
        yield options


class OpenGraph:
    """`source` is a model that ONNX Runtime has accepted, so its external data lie where they may."""

    def __init__(self, source: Any, sess_options: Any, *arguments: Any, **options: Any) -> None:
        contents = source if isinstance(source, bytes) else Path(source).read_bytes()
        if contents[4:8] == b"ORTM":
            raise ValueError("a model in the .ort format cannot be traced; give the .onnx file that it was made from")
        model = onnx.load_model_from_string(contents)
        folder = None if isinstance(source, bytes) else _resolve_external_data(model, os.path.dirname(source))
        graph = model.graph
        self.name, self.nodes = graph.name, list(_in_order(list(graph.node)))
        known = {"", *(each.name for each in graph.output)}
        known |= {each.name for each in graph.input} - {each.name for each in graph.initializer}
        names = dict.fromkeys(name for node in self.nodes for name in (*inputs_of(node), *node.output))
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in known)

        def start() -> Any:
            with _borrowed(sess_options or onnxruntime.SessionOptions(), folder) as borrowed:
                return onnxruntime.InferenceSession(model.SerializeToString(), borrowed, *arguments, **options)

        self._session = start()
        # For each output to fetch, the value's name, and its dtype if it was widened on the way.
        self._fetched: dict[str, tuple[str, Any]] = {}
        for output in self._session.get_outputs():
            if not (narrow := _BEYOND_NUMPY.search(output.type)):
                self._fetched[output.name] = output.name, None
            elif output.type.startswith("tensor"):
                kind, wide = getattr(onnx.TensorProto, narrow[0].upper()), f"{output.name}/tenport.widened"
                to = onnx.TensorProto.INT8 if "int" in narrow[0] else onnx.TensorProto.FLOAT
                graph.node.append(onnx.helper.make_node("Cast", [output.name], [wide], to=to))
                graph.output.append(onnx.ValueInfoProto(name=wide))
                self._fetched[wide] = output.name, onnx.helper.tensor_dtype_to_np_dtype(kind)
        if len(graph.node) > len(self.nodes):
            del self._session
            self._session = start()

    def run(self, feed: Mapping[str, Any], run_options: Any) -> dict[str, Any]:
        results = zip(self._fetched.values(), self._session.run(list(self._fetched), feed, run_options), strict=True)
        return {name: value if dtype is None else value.astype(dtype) for (name, dtype), value in results}
