"""torch's aten ops, through a dispatch mode."""

import contextlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from .._announce import OperandInfo
from ..hooks import Hooks
from ._operand import RuntimeOperand, tensors_in
from ._run import Label, Run, source_line
from ._torch_compile import RegionMode, show_regions
from ._torch_modules import Modules, is_loading
from ._torch_snapshot import Snapshot

# Their results hold whatever the memory held.
_ALLOCATORS = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided", "resize_"}
# The diff holds an op's first output to a relative bound, which a mean of about zero would miss.
_STATISTICS = "running_var", "running_mean"


@contextlib.contextmanager
def trace(hooks: Hooks, *, skips_loading: bool = False) -> Iterator[None]:
    show_regions()
    run = Run(hooks)
    run.announce("before_program", Label("torch"))
    with _Mode(run, skips_loading):
        yield
    run.announce("after_program", Label("torch"))


class _Schema(NamedTuple):
    name: str
    text: str
    arguments: list[str]
    defaults: dict[str, object]
    written: set[str]
    destinations: set[str]
    statistics: list[str]
    # None if only the call can tell.
    result_count: int | None
    is_view: bool
    allocates: bool


@cache
def _schema(func: Any) -> _Schema:
    arguments, results = func._schema.arguments, [str(result.type) for result in func._schema.returns]
    return _Schema(
        name=func._schema.name.replace("::", "."),
        text=str(func._schema),
        arguments=[each.name for each in arguments],
        defaults={each.name: each.default_value for each in arguments if each.has_default_value()},
        written={each.name for each in arguments if each.alias_info and each.alias_info.is_write},
        destinations={each.name for each in arguments if each.is_out},
        statistics=[name for name in _STATISTICS if _may_update(func, name)],
        result_count=len(results) if set(results) <= {"Tensor"} else None,
        is_view=func.is_view,
        allocates=func._opname in _ALLOCATORS,
    )


def _may_update(func: Any, name: str) -> bool:
    """Most norms' schemas hide the write. torch knows of it, but not in the `*_stats` ops of SyncBatchNorm."""
    is_norm = func.namespace == "aten" and any(each.name == name for each in func._schema.arguments)
    return is_norm and ("_stats" in func._opname or torch._C._SchemaInfo(func._schema).is_mutable(name))


class _Operand(RuntimeOperand):
    def is_on_device(self) -> bool:
        x = self.value
        is_plain = type(x) in (torch.Tensor, torch.nn.Parameter) and x.layout == torch.strided
        return is_plain and not (x.is_cpu or x.is_meta)

    def download(self) -> object:
        return self.value.detach().cpu()

    def upload(self, downloaded: Any) -> None:
        self.value.detach().copy_(downloaded)


class _Mode(RegionMode):
    def __init__(self, run: Run, skips_loading: bool) -> None:
        super().__init__()
        self._run, self._modules, self._skips_loading = run, Modules(), skips_loading
        # The ids of what the run did not make, such as weights, and of what holds no values yet. Views of them too.
        self._foreign: set[int] = set()
        self._unwritten: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        run, kwargs = self._run, kwargs or {}
        if isinstance(func, torch._ops.HigherOrderOperator):
            return self.run_region(f"higher_order.{func.name()}", lambda: func(*args, **kwargs), (args, kwargs))
        if (index := self._next_index()) is None:
            return func(*args, **kwargs)
        schema = _schema(func)
        given = schema.defaults | dict(zip(schema.arguments, args, strict=False)) | kwargs
        is_training = given.get("training", given.get("use_input_stats", True))
        state = {name: given.pop(name) for name in schema.statistics if is_training and given[name] is not None}
        inputs, written, attributes = self._sort(schema, given)
        label = Label(schema.name, self._modules.path(), source_line(torch), schema.text, attributes, index)
        awaited = [OperandInfo(None, id=run.ids.fresh()) for _ in range(schema.result_count or 0)]

        run.announce("before_op", label, inputs, awaited)
        try:
            result = func(*args, **kwargs)
        except Exception as error:
            run.announce("after_op", label, inputs, awaited, failure=error)
            raise
        made = [tensor for _, tensor in tensors_in(result, torch.Tensor)]
        reserved = [each.id for each in awaited] if len(made) == len(awaited) else []
        made += [tensor for tensor in written if not any(tensor is other for other in made)]
        outputs = [_Operand(x, id=run.ids.renew(x, reserved.pop(0) if reserved else None)) for x in made]

        base = inputs[0].id if schema.is_view and inputs else None
        for output in outputs:
            assert output.id
            if base in self._foreign:
                self._foreign.add(output.id)
            if base in self._unwritten or schema.allocates:
                self._unwritten.add(output.id)
                output.has_values = False
        for each in inputs:
            each.has_values |= each.direction == "in_place" and not schema.allocates
        # A write through a view of a weight would change the model for good.
        is_shared = base in self._foreign or (schema.is_view and any(map(_repeats, made)))
        run.announce("after_op", label, inputs, outputs, replaceable=not is_shared)
        if state:
            self._announce_update(label, inputs[0], state)
        return result

    def _announce_update(self, cause: Label, source: OperandInfo, state: dict[str, Any]) -> None:
        """It is an op of its own, so that the diff can name it, pair it or ignore it."""
        if (index := self._next_index()) is None:
            return
        label = Label(f"{cause.name}.update", cause.scope, cause.location, "", cause.attributes, index)
        inputs = [source, *(_Operand(x, name=name, direction="in_place", id=self._id(x)) for name, x in state.items())]
        outputs = [_Operand(x, name=name, id=self._run.ids.renew(x)) for name, x in state.items()]
        self._run.announce("before_op", label, inputs)
        self._run.announce("after_op", label, inputs, outputs)

    def run_region(self, name: str, call: Callable[[], object], arguments: Any) -> object:
        if (index := self._next_index()) is None:
            return call()
        run, label = self._run, Label(name, self._modules.path(), source_line(torch), index=index)
        inputs = [_Operand(x, id=self._id(x)) for x in _tensors(arguments)]
        self._unwritten.difference_update(each.id for each in inputs)
        run.announce("before_op", label, inputs)
        snapshots = [Snapshot(each.value) for each in inputs]
        try:
            made = _tensors(result := call())
        except Exception as error:
            run.announce("after_op", label, inputs, failure=error)
            raise
        state = {}
        for each in (each for each, snapshot in zip(inputs, snapshots, strict=True) if snapshot.is_outdated()):
            if any(each.value is x for x in made):
                each.direction = "in_place"
            else:
                # The values that the graph read are gone.
                each.has_values, state[each.id] = False, each.value
        foreign = [each.value for each in inputs if each.id in self._foreign]
        is_shared = any(_repeats(x) or any(torch._C._is_alias_of(x, base) for base in foreign) for x in made)
        outputs = [_Operand(x, id=run.ids.renew(x)) for x in made]
        token = [OperandInfo(None, name="token", id=run.ids.fresh())] if state else []
        run.announce("after_op", label, inputs, [*outputs, *token], replaceable=not is_shared)
        for x in state.values():
            self._announce_update(label, token[0], {"state": x})
        return result

    def _next_index(self) -> int | None:
        """None for an op that is not announced."""
        if self._skips_loading and is_loading():
            return None
        index = self._run.next_index()
        return index if self._run.is_heard() else None

    def _id(self, tensor: Any) -> int:
        if (number := self._run.ids.find(tensor)) is None:
            self._foreign.add(number := self._run.ids.renew(tensor))
        return number

    def _sort(self, schema: _Schema, given: dict[str, Any]) -> tuple[list[_Operand], list[Any], dict[str, object]]:
        """An op's arguments as its inputs, the tensors that it writes, and its attributes."""
        inputs, written, attributes = [], [], {}
        for argument in schema.arguments:
            tensors = list(tensors_in(value := given.get(argument), torch.Tensor, argument))
            if not tensors and value is not None:
                attributes[argument] = value
            if argument in schema.written:
                written += [tensor for _, tensor in tensors]
            for name, tensor in () if argument in schema.destinations else tensors:
                number, is_written = self._id(tensor), argument in schema.written
                inputs.append(_Operand(tensor, name=name, direction="in_place" if is_written else "plain", id=number))
                # What an op computes with has been filled, if only through views.
                if not (schema.is_view or schema.allocates or is_written or schema.name.endswith("_like")):
                    self._unwritten.discard(number)
                inputs[-1].has_values = number not in self._unwritten
        return inputs, written, attributes


def _tensors(nested: object) -> list[Any]:
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


def _repeats(x: Any) -> bool:
    """Whether a view shows one element in several places."""
    is_strided = x.layout == torch.strided and not x.is_nested
    return is_strided and any(extent > 1 and not stride for extent, stride in zip(x.shape, x.stride(), strict=True))
