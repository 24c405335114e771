"""Everything that the extension calls in Python, under the names that it looks up."""

from ._abi import c, checked_address, memoized
from ._float4 import cast_pairs
from ._interop.dlpack import import_object, shortcuts, to_type_of
from ._interop.jax import to_jax
from ._interop.numpy import as_array, to_numpy
from ._interop.torch import to_torch
from ._interop.ttnn import to_ttnn
from ._output import convert_into, mark_written
from ._values import formatted, item, show, to_number
from .context import Context
from .description import Description, Device, DType, dtype_coded, result_tag, tile_sides
from .event import Event
from .tensor import reduce

__all__ = [
    "Device",
    "as_array",
    "cast_pairs",
    "checked_address",
    "context_at",
    "convert_into",
    "description_at",
    "dtype_coded",
    "dtype_for",
    "event_at",
    "formatted",
    "import_object",
    "item",
    "mark_written",
    "reduce",
    "result_tag",
    "shortcuts",
    "show",
    "tile_sides",
    "to_jax",
    "to_number",
    "to_numpy",
    "to_torch",
    "to_ttnn",
    "to_type_of",
]

context_at, event_at, dtype_for = Context.from_address, Event.from_address, memoized(DType)


def description_at(tensor: int) -> Description:
    return Description._filled_by(c.tensor_describe, tensor)
