"""Numerical comparison of two tensors."""

from typing import NamedTuple

from ._abi import c
from .mesh import MeshTensor
from .sharded import operand
from .tensor import Tensor


class Comparison(NamedTuple):
    """How two tensors differ, as in `tenport_comparison_t`. Indices are row-major, and -1 if nothing differs."""

    pcc: float
    max_abs_error: float
    max_abs_index: int
    max_rel_error: float
    max_rel_index: int
    element_count: int
    mismatch_count: int
    nan_mismatch_count: int
    inf_mismatch_count: int


def _whole(x: object) -> Tensor:
    tensor = operand(x)
    return tensor.gather() if isinstance(tensor, MeshTensor) else tensor


def compare(actual: object, expected: object, *, atol: float = 0.0, rtol: float = 0.0) -> Comparison:
    """Compares two tensors of one shape, in any dtypes and layouts, in one pass. Mesh tensors are gathered first.

    A pair matches if |actual - expected| <= atol + rtol * |expected|.
    """
    result = c.comparison_t()
    c.tensor_compare(_whole(actual), _whole(expected), c.compare_options_t(atol=atol, rtol=rtol), result)
    return Comparison(*[getattr(result, name) for name in Comparison._fields])
