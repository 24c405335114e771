"""Other frameworks' sharded tensors as mesh tensors that hold this process's shards."""

from ._interop.dlpack import framework_of
from ._native import from_dlpack
from .mesh import MeshTensor, Replicate
from .tensor import Tensor


def from_sharded(x: object) -> MeshTensor:
    """A torch `DTensor` or a `jax.Array`, without a copy. Other processes' shards are absent."""
    tensor = framework_of(x).to_mesh(x, None)
    return tensor if isinstance(tensor, MeshTensor) else MeshTensor([tensor], 1, [Replicate()])


def operand(x: object, *, wait: bool = True, copy: bool | None = None) -> Tensor | MeshTensor:
    """An argument of a function that takes both single and mesh tensors.

    Unless `wait` is false it is filled by then, since the library's own wait would not heed Ctrl-C.
    """
    if isinstance(x, (Tensor, MeshTensor)):
        if wait:
            x._wait()
        return x
    framework = framework_of(x)
    tensor: Tensor | MeshTensor = framework.to_mesh(x, copy) if framework.is_sharded(x) else from_dlpack(x, copy=copy)
    return tensor


def whole(x: object) -> Tensor:
    """Shards are gathered."""
    tensor = operand(x)
    return tensor.gather() if isinstance(tensor, MeshTensor) else tensor
