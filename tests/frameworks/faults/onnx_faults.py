"""Faults in an exported graph. Each edits the nodes of one torch module."""

import copy
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper


def module_of(node: NodeProto) -> str:
    """The exporter names a node like /model/blocks/blocks.0/fc/Add, which is in blocks.0.fc."""
    parts = node.name.split("/")[2:-1]
    pairs = zip(parts, [*parts[1:], ""], strict=False)
    return ".".join(part for part, following in pairs if not following.startswith(f"{part}."))


class Graph:
    """A graph whose weights stay in their file, unless they are changed."""

    def __init__(self, path: Path) -> None:
        self.model, self._folder = onnx.load(path, load_external_data=False), path.parent
        self._graph = self.model.graph
        # The names of the nodes that are the first to read the place of a removed one.
        self.readers: list[str] = []

    def nodes(self, module: str, *types: str) -> list[NodeProto]:
        nodes = [node for node in self._graph.node if module_of(node) == module]
        return [node for node in nodes if not types or node.op_type in types]

    def producer(self, value: str) -> NodeProto | None:
        return next((node for node in self._graph.node if value in node.output), None)

    def constant(self, value: str) -> np.ndarray | None:
        if node := self.producer(value):
            if node.op_type == "Identity":
                return self.constant(node.input[0])
            return numpy_helper.to_array(node.attribute[0].t) if node.op_type == "Constant" else None
        stored = next((each for each in self._graph.initializer if each.name == value), None)
        return stored and numpy_helper.to_array(copy.deepcopy(stored), str(self._folder))

    def change(self, node: NodeProto, index: int, change: Callable[[np.ndarray], np.ndarray]) -> None:
        """Changes a constant for this node alone."""
        values = np.asarray(change(self.constant(node.input[index])), order="C")
        node.input[index] = f"{node.name}_input_{index}"
        self._graph.initializer.append(numpy_helper.from_array(values, node.input[index]))

    def remove(self, node: NodeProto) -> None:
        self._graph.node.remove(node)

    def bypass(self, node: NodeProto, value: str) -> None:
        """Removes a node, whose readers read `value` instead."""
        readers = [each for each in self._graph.node if node.output[0] in each.input]
        for reader in readers:
            reader.input[:] = [value if name == node.output[0] else name for name in reader.input]
        self.readers.append(readers[0].name)
        self.remove(node)


def activation(graph: Graph, module: str) -> None:
    """One ReLU in place of the module's nodes."""
    *others, last = graph.nodes(module)
    x = next(name for node in (*others, last) for name in node.input if module_of(graph.producer(name)) != module)
    last.CopyFrom(helper.make_node("Relu", [x], list(last.output), f"{last.name.rpartition('/')[0]}/Relu"))
    for node in others:
        graph.remove(node)


def scale(graph: Graph, module: str, factor: float) -> None:
    [node] = [each for each in graph.nodes(module, "Mul") if graph.producer(each.input[0]).op_type == "MatMul"]
    graph.change(node, 1, lambda right: right * np.float32(factor))


def missing_addend(graph: Graph, module: str, which: int = -1) -> None:
    """One of the module's sums, such as with a mask or with positions, lacks its second operand."""
    node = graph.nodes(module, "Add")[which]
    graph.bypass(node, node.input[0])


def shifted_positions(graph: Graph, module: str) -> None:
    [node] = graph.nodes(module, "Gather")
    graph.change(node, 0, lambda table: np.roll(table, -1, axis=0))


def _attribute(node: NodeProto, name: str) -> onnx.AttributeProto:
    return next(each for each in node.attribute if each.name == name)


def padding(graph: Graph, module: str) -> None:
    """All of it goes after the image."""
    [node] = graph.nodes(module, "Conv")
    top, left, bottom, right = (pads := _attribute(node, "pads").ints)
    pads[:] = 0, 0, top + bottom, left + right


def groups(graph: Graph, module: str) -> None:
    def diagonal_blocks(weight: np.ndarray) -> np.ndarray:
        return np.concatenate([np.split(rows, 2, axis=1)[index] for index, rows in enumerate(np.split(weight, 2))])

    [node] = graph.nodes(module, "Conv")
    _attribute(node, "group").i = 2
    graph.change(node, 1, diagonal_blocks)


def _bias(graph: Graph, module: str) -> tuple[NodeProto, int]:
    node = graph.nodes(module, "Add", "Conv", "Gemm")[-1]
    return node, max(index for index, name in enumerate(node.input) if graph.constant(name) is not None)


def missing_bias(graph: Graph, module: str) -> None:
    node, index = _bias(graph, module)
    graph.bypass(node, node.input[1 - index])


def zeroed_bias(graph: Graph, module: str) -> None:
    graph.change(*_bias(graph, module), np.zeros_like)


def transposed(graph: Graph, module: str) -> None:
    [node] = graph.nodes(module, "MatMul", "Gemm")
    graph.change(node, 1, np.transpose)


def swapped(graph: Graph, module: str, *children: str) -> None:
    [first], [second] = (graph.nodes(f"{module}.{child}", "MatMul") for child in children)
    first.input[1], second.input[1] = second.input[1], first.input[1]
