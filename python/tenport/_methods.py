"""The methods of `Tensor` that are about frameworks and Python's numbers. Their modules come after the class."""

from collections.abc import Sequence
from functools import partialmethod
from typing import Any

from ._interop import ttnn
from ._interop.jax import to_jax
from ._interop.numpy import as_array, to_numpy
from ._interop.torch import to_torch
from ._values import formatted, item, show, to_number
from .mesh import MeshTensor
from .tensor import Tensor, reduce


def to_ttnn(x: object, *, shape: Sequence[int] | None = None, device: Any = None, memory_config: Any = None) -> Any:
    """A ttnn tensor with the same dtype, tiles, padding and placements. The arguments are `tenport.to_ttnn`'s."""
    return ttnn.to_ttnn(x, shape, device, memory_config)


def add_methods() -> None:
    methods: dict[str, object] = {each.__name__: each for each in (item, to_numpy, to_torch, to_jax, to_ttnn)}
    methods |= {f"__{kind.__name__}__": partialmethod(to_number, kind) for kind in (bool, int, float, complex)}
    methods |= {"__array__": as_array, "__jax_array__": to_jax}
    methods |= {"__format__": formatted, "__repr__": show, "__reduce__": reduce}
    for name, method in methods.items():
        setattr(Tensor, name, method)
    MeshTensor.to_ttnn = to_ttnn
