"""torch's float4_e2m1fn_x2: two values an element, so a cast doubles or halves the last dimension."""

from . import _native
from ._abi import c, produce
from ._output import convert_into
from .tensor import Tensor, with_lanes


def cast_pairs(source: Tensor, packed_options: bytes, out: object) -> Tensor:
    """`Tensor.convert` from pairs to another dtype, or the other way round."""
    options = c.convert_options_t.from_buffer_copy(packed_options)
    if source.dtype == "float4_e2m1fn_x2":
        source = with_lanes(source, 1)
    else:
        source = with_lanes(source.convert("float4_e2m1fn", saturate=bool(options.saturate)), 2)
    if out is None:
        return _native.adopt(produce(c.tensor_convert, source, options))
    return convert_into(source, packed_options, out)
