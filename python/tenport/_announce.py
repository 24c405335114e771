"""Announcing an op whose operands are Python's tensors."""

import ctypes
from collections.abc import Sequence
from typing import Any

from . import _native
from ._abi import Handle, array, c
from ._interop.dlpack import framework_of
from .description import Description
from .mesh import MeshTensor, placement_array
from .sharded import operand
from .tensor import Tensor

_Value = Tensor | MeshTensor | Description
_PROVIDE = _native.operand_callback_address()


def _declared(number: int, value: _Value, id: int) -> c.operand_t:
    if isinstance(value, MeshTensor):
        described = value if value.shape is not None else next(shard for shard in value.shards if shard is not None)
        placements = placement_array(value.placements, value.mesh, 0)
        return c.operand_t(
            id, ctypes.pointer(described.description._struct), value.mesh._as_parameter_, placements, number
        )
    description = value if isinstance(value, Description) else value.description
    return c.operand_t(id, ctypes.pointer(description._struct), runtime_data=number)


def _shards(value: _Value) -> Sequence[Tensor | None]:
    return value.shards if isinstance(value, MeshTensor) else [value if isinstance(value, Tensor) else None]


def _fetch(value: _Value, handles: "ctypes.Array[ctypes.c_void_p]") -> None:
    if not isinstance(value, Description):
        value._wait()
    handles[:] = [c.tensor_retain(shard) for shard in _shards(value)]


def _store(given: object, handles: "ctypes.Array[ctypes.c_void_p]") -> None:
    # The operand that callbacks read may be a copy, where a write would be lost.
    own = _shards(given if isinstance(given, Description) else operand(given, copy=False))
    writes = [(Tensor.from_address(handle), shard) for handle, shard in zip(handles, own, strict=True) if handle]
    if any(shard is None for _, shard in writes):
        raise LookupError("the operand was announced without data, so it cannot be replaced")
    for values, shard in writes:
        values.convert(out=shard)
    framework_of(given).mark_written(given)


def announce(hooks: Handle, point: int, inputs: Sequence[object], outputs: Sequence[object], **label: Any) -> None:
    given = [*inputs, *outputs]
    values = [x if isinstance(x, Description) else operand(x, wait=False) for x in given]
    operands = [_declared(number, value, id(given[number])) for number, value in enumerate(values)]

    # The provider has one `user_data` for both functions, and only a store arrives with shards.
    def provide(pointer: int, shards: int, count: int) -> None:
        number = c.operand_t.from_address(pointer).runtime_data or 0
        handles = (ctypes.c_void_p * count).from_address(shards)
        if any(handles):
            # A capsule can be imported only once, and never as a copy.
            _store(values[number] if type(given[number]).__name__ == "PyCapsule" else given[number], handles)
        else:
            _fetch(values[number], handles)

    info = c.op_info_t(
        inputs=array(c.operand_t, operands[: len(inputs)]),
        input_count=len(inputs),
        outputs=array(c.operand_t, operands[len(inputs) :]),
        output_count=len(outputs),
        **label,
    )
    c.hooks_announce(hooks, point, info, c.operand_provider_t(fetch=_PROVIDE, store=_PROVIDE, user_data=id(provide)))
