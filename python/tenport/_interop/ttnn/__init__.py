"""Host ttnn tensors, both ways. The stored bytes are the same, so nothing is decoded."""

from typing import Any

from ...description import Device
from ...mesh import MeshTensor
from ...tensor import Tensor
from ..dlpack import Framework, is_a
from .allocation import allocate, allocates_zeros
from .reading import from_ttnn, has_transposed_tiles
from .writing import to_ttnn

__all__ = ["allocate", "allocates_zeros", "from_ttnn", "to_ttnn"]


class Ttnn(Framework):
    def owns(self, kind: type) -> bool:
        return is_a(kind, "ttnn", "Tensor")

    def to_tensor(self, x: Any, wanted: Device | None, copy: bool | None) -> tuple[Tensor, bool]:
        tensor = self.to_mesh(x, copy)
        if not isinstance(tensor, Tensor):
            raise BufferError("the ttnn tensor has several shards; use tenport.from_ttnn")
        return tensor, False

    def is_sharded(self, x: Any) -> bool:
        # Only the import tells, and it gives a plain tensor for one shard.
        return True

    def to_mesh(self, x: Any, copy: bool | None) -> Tensor | MeshTensor:
        if copy is False and has_transposed_tiles(x):
            raise BufferError("the ttnn tensor needs a copy: its tiles are transposed")
        return from_ttnn(x)

    def from_tensor(self, tensor: Tensor, like: Any) -> Any:
        return to_ttnn(tensor)
