"""Announcing an op whose operands are Python's tensors."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, cast

from . import _native
from ._ids import Ids
from ._interop.dlpack import mark_written
from .description import Description
from .mesh import Mesh, MeshTensor, Placement
from .sharded import operand
from .tensor import Tensor


class Spread(NamedTuple):
    """A mesh tensor without its data. The description is the whole's, or a shard's if an axis is per-device."""

    description: Description
    mesh: Mesh
    placements: Sequence[Placement]


Point = Literal["before_op", "after_op", "before_program", "after_program"]
Direction = Literal["plain", "in_place", "unknown"]
Attribute = int | float | str | tuple[int, ...] | tuple[float, ...] | tuple[str, ...]
Value = Tensor | MeshTensor | Description | Spread
Shards = Sequence[Tensor | None]


@dataclass(eq=False)
class OperandInfo:
    """An operand of `Hooks.announce` with more than its value. None is a value whose shape is not known yet.

    direction: "in_place" for an input that the op overwrites. List it among the outputs too, where it gets a new id.
    "unknown" for an input that the op may write.
    alias_of: the id of a value whose memory it shares, as a view of a KV cache shares the cache's.
    """

    value: object
    """A tensor, a mesh tensor, a `Description` or None."""
    _: KW_ONLY
    name: str = ""
    """Its role, such as "weight"."""
    direction: Direction = "plain"
    """Whether the op also overwrites it."""
    id: int | None = None
    """The runtime's own id for the value. By default Tenport gives it one."""
    alias_of: int | None = None
    """The id of a value whose memory it shares."""

    # An adapter overrides these three for what must be downloaded.
    def _describe(self) -> Value | None:
        if self.value is None or isinstance(self.value, Description):
            return self.value
        return operand(self.value, wait=False)

    def _fetch(self, described: Value) -> Shards:
        if isinstance(described, (Tensor, MeshTensor)):
            described._wait()
        return shards_of(described)

    def _store(self, described: Value, new: Shards) -> None:
        # The operand that callbacks read may be a copy, where a write would be lost. A capsule never is one, and can
        # be imported only once.
        if isinstance(described, (Tensor, MeshTensor)) and type(self.value).__name__ != "PyCapsule":
            described = operand(self.value, copy=False)
        write_shards(new, shards_of(described))
        for written in self.value.shards if isinstance(self.value, MeshTensor) else [self.value]:
            mark_written(written)


# The operands of the announcements under way, by their `runtime_data`.
LIVE: dict[int, OperandInfo] = {}


def shards_of(value: Value) -> Shards:
    if isinstance(value, Spread):
        return [None] * len(value.mesh.device_ids)
    return value.shards if isinstance(value, MeshTensor) else [value if isinstance(value, Tensor) else None]


def write_shards(new: Shards, own: Shards) -> None:
    writes = [(values, shard) for values, shard in zip(new, own, strict=True) if values is not None]
    if any(shard is None for _, shard in writes):
        raise LookupError("the operand was announced without data, so it cannot be replaced")
    for values, shard in writes:
        values.convert(out=shard)


def shown(value: object) -> str:
    """For text that is only shown, where a NUL or a surrogate should not stop the program."""
    return str(value).replace("\0", "\u2400").encode(errors="replace").decode()


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral) and -(1 << 63) <= int(value) < 1 << 63


def _is_number(value: object) -> bool:
    return _is_integer(value) if isinstance(value, Integral) else isinstance(value, Real)


def _attribute(name: str, value: Any) -> tuple[str, bool, list[object]]:
    items = value if (is_list := isinstance(value, (list, tuple))) else [value]
    kind: Any = int if all(map(_is_integer, items)) else float if all(map(_is_number, items)) else shown
    return name, is_list, list(map(kind, items))


def _declared(given: OperandInfo, value: Value | None, number: int) -> dict[str, object]:
    declared: dict[str, object] = {"id": number, "runtime_data": id(given), "unknown_shape": value is None}
    declared |= {"name": given.name, "direction": given.direction, "alias_of": given.alias_of}
    if isinstance(value, MeshTensor):
        described = value if value.shape is not None else next(shard for shard in value.shards if shard is not None)
        value = Spread(described.description, value.mesh, value.placements)
    if isinstance(value, Spread):
        declared |= {"mesh": value.mesh, "placements": value.placements}
    value = Description(0, "uint8") if value is None else value
    return declared | {"description": value if isinstance(value, Description) else value.description}


def _numbers(inputs: list[OperandInfo], outputs: list[OperandInfo], ids: Ids, has_run: bool) -> list[int]:
    def number(given: OperandInfo) -> int:
        return given.id if given.id is not None else ids.fresh() if given.value is None else ids.of(given.value)

    numbers = [number(given) for given in inputs]
    for given in inputs:
        if has_run and given.direction == "in_place" and given.id is None:
            ids.renew(given.value)
    return numbers + [number(given) for given in outputs]


def announce(
    hooks: _native.Handle,
    point: Point,
    label: Mapping[str, Any],
    inputs: Sequence[object],
    outputs: Sequence[object],
    ids: Ids,
    *,
    replaceable: bool = True,
) -> None:
    """`label` has the keywords of `Hooks.announce`."""
    # Copies, because the caller's may be in another announcement too.
    given = [copy.copy(x) if isinstance(x, OperandInfo) else OperandInfo(x) for x in (*inputs, *outputs)]
    own, values = {id(each): each for each in given}, {id(each): each._describe() for each in given}
    numbers = _numbers(given[: len(inputs)], given[len(inputs) :], ids, point == "after_op")
    operands = [_declared(each, values[id(each)], number) for each, number in zip(given, numbers, strict=True)]
    op = {**label, "inputs": operands[: len(inputs)], "outputs": operands[len(inputs) :]}
    op["attributes"] = [_attribute(*named) for named in (label["attributes"] or {}).items()]
    op["failure"] = None if label["failure"] is None else shown(label["failure"] or "it failed")

    # The library asks for nothing of an unknown shape.
    def fetch(key: int) -> Shards:
        return own[key]._fetch(cast(Value, values[key]))

    def store(key: int, shards: Shards) -> None:
        own[key]._store(cast(Value, values[key]), shards)

    LIVE.update(own)
    try:
        _native.announce(hooks, point, op, fetch, store if replaceable else None)
    finally:
        for key in own:
            del LIVE[key]
