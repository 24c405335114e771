"""A runtime's tensor, which is downloaded only if a callback asks for its values."""

import contextlib
from collections.abc import Iterator
from typing import Any

from .._announce import OperandInfo, Shards, Spread, Value, shards_of, write_shards
from ..description import Description
from ..mesh import MeshTensor
from ..sharded import operand
from ..tensor import Tensor


def tensors_in(value: object, kind: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The tensors of an argument or a result, which may be a list, with their names."""
    if isinstance(value, kind):
        yield name, value
    elif isinstance(value, (list, tuple)):
        for index, item in enumerate(value):
            yield from tensors_in(item, kind, name and f"{name}[{index}]")


class RuntimeOperand(OperandInfo):
    value: Any
    # False for memory that nothing has written.
    has_values = True

    def is_on_device(self) -> bool:
        raise NotImplementedError

    def download(self) -> object:
        raise NotImplementedError

    def upload(self, downloaded: Any) -> None:
        raise NotImplementedError

    def outline(self) -> Description | Spread:
        return Description(tuple(self.value.shape), self.value.dtype)

    def _describe(self) -> Value | None:
        """What Tenport cannot hold, such as a sparse or a jagged tensor, must not stop the program."""
        if self.has_values and not self.is_on_device():
            with contextlib.suppress(BufferError, RuntimeError, ValueError):
                return super()._describe()
        with contextlib.suppress(AttributeError, BufferError, RuntimeError, TypeError, ValueError):
            return self.outline()
        return None

    def _fetch(self, described: Value) -> Shards:
        if not (self.has_values and self.is_on_device()):
            return super()._fetch(described)
        return _in_order(operand(self.download()), described)

    def _store(self, described: Value, new: Shards) -> None:
        if not self.is_on_device():
            return super()._store(described, new)
        # A download has just the form that an upload needs.
        write_shards(new, _in_order(operand(host := self.download(), copy=False), described))
        return self.upload(host)


def _in_order(host: Tensor | MeshTensor, described: Value) -> Shards:
    """A download's shards, in the order of the devices that were announced."""
    if isinstance(host, Tensor):
        return [host]
    by_device = dict(zip(host.mesh.device_ids, shards_of(host), strict=True))
    if isinstance(described, Spread):
        return [by_device.get(device) for device in described.mesh.device_ids]
    return [shard for shard in host.shards if shard is not None]
