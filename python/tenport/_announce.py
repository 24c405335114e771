"""Announcing an op whose operands are Python's tensors."""

import copy
import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from . import _attributes, _native
from ._abi import Choices, Handle, array, c, desc_struct, placement_array, text
from ._ids import Ids
from ._interop.dlpack import framework_of
from .description import Description
from .mesh import Mesh, MeshTensor, Placement
from .sharded import operand
from .tensor import Tensor


class Spread(NamedTuple):
    """A mesh tensor without its data. The description is the whole's, or a shard's if an axis is per-device."""

    description: Description
    mesh: Mesh
    placements: Sequence[Placement]


DIRECTIONS = Choices("TENPORT_DIRECTION_", "direction")
Value = Tensor | MeshTensor | Description | Spread
Shards = Sequence[Tensor | None]
_PROVIDE = _native.operand_callback_address()


@dataclass(eq=False)
class OperandInfo:
    """An operand of `Hooks.announce` with more than its value. None is a value whose shape is not known yet.

    direction: "in_place" for an input that the op overwrites. List it among the outputs too, where it gets a new id.
    "unknown" for an input that the op may write.
    alias_of: the id of a value whose memory it shares, as a view of a KV cache shares the cache's.
    """

    value: object
    _: KW_ONLY
    name: str = ""
    direction: c.DirectionName = "plain"
    id: int | None = None
    alias_of: int | None = None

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
            framework_of(written).mark_written(written)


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


def op_info(label: Mapping[str, Any], attributes: Mapping[str, object], failure: str | None) -> c.op_info_t:
    keep: list[object] = []
    listed = array(c.attribute_t, [_attributes.build(name, value, keep) for name, value in attributes.items()])
    message = None if failure is None else _attributes.c_text(failure or "it failed")
    info = c.op_info_t(attributes=listed, attribute_count=len(listed), failure=message, **label)
    info.keep_alive = keep
    return info


def _declared(given: OperandInfo, value: Value | None, number: int, keep: list[object]) -> c.operand_t:
    declared = c.operand_t(number, runtime_data=id(given))
    if given.name or given.direction != "plain" or value is None or given.alias_of is not None:
        name, direction = text(given.name, "name"), DIRECTIONS.value(given.direction)
        keep.append(details := c.operand_details_t(name=name, direction=direction, unknown_shape=value is None))
        details.is_alias, details.alias_of = given.alias_of is not None, given.alias_of or 0
        declared.extension = ctypes.addressof(details)
    if isinstance(value, MeshTensor):
        described = value if value.shape is not None else next(shard for shard in value.shards if shard is not None)
        value = Spread(described.description, value.mesh, value.placements)
    if isinstance(value, Spread):
        declared.mesh = value.mesh._as_parameter_
        declared.placements = placement_array(value.placements, value.mesh)  # type: ignore[assignment]
    value = Description(0, "uint8") if value is None else value
    declared.desc = ctypes.pointer(desc_struct(value if isinstance(value, Description) else value.description))
    return declared


def _numbers(inputs: list[OperandInfo], outputs: list[OperandInfo], ids: Ids, has_run: bool) -> list[int]:
    def number(given: OperandInfo) -> int:
        return given.id if given.id is not None else ids.fresh() if given.value is None else ids.of(given.value)

    numbers = [number(given) for given in inputs]
    for given in inputs:
        if has_run and given.direction == "in_place" and given.id is None:
            ids.renew(given.value)
    return numbers + [number(given) for given in outputs]


def announce(
    hooks: Handle,
    point: int,
    info: c.op_info_t,
    inputs: Sequence[object],
    outputs: Sequence[object],
    ids: Ids,
    *,
    replaceable: bool = True,
) -> None:
    # Copies, because the caller's may be in another announcement too.
    given = [copy.copy(x) if isinstance(x, OperandInfo) else OperandInfo(x) for x in (*inputs, *outputs)]
    values = {id(each): each._describe() for each in given}
    numbers = _numbers(given[: len(inputs)], given[len(inputs) :], ids, point == c.HOOK_AFTER_OP)
    keep: list[object] = []
    operands = [_declared(each, values[id(each)], number, keep) for each, number in zip(given, numbers, strict=True)]
    own = {id(each): each for each in given}

    # The provider has one `user_data` for both functions, and only a store arrives with shards.
    def provide(pointer: int, shards: int, count: int) -> None:
        key = c.operand_t.from_address(pointer).runtime_data or 0
        handles, value = (ctypes.c_void_p * count).from_address(shards), values[key]
        assert value is not None, "the library asks for nothing of an unknown shape"
        if any(handles):
            own[key]._store(value, [Tensor.from_address(handle) if handle else None for handle in handles])
        else:
            handles[:] = [c.tensor_retain(shard) for shard in own[key]._fetch(value)]

    lists = array(c.operand_t, operands[: len(inputs)]), array(c.operand_t, operands[len(inputs) :])
    info.inputs, info.outputs = lists  # type: ignore[assignment]
    info.input_count, info.output_count = len(inputs), len(outputs)
    provider = c.operand_provider_t(fetch=_PROVIDE, store=_PROVIDE if replaceable else None, user_data=id(provide))
    LIVE.update(own)
    try:
        c.hooks_announce(hooks, point, info, provider)
    finally:
        for key in own:
            del LIVE[key]
