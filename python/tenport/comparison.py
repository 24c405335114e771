"""Numerical comparison of two tensors."""

import math
from typing import Any, NamedTuple

from . import _native
from .mesh import MeshTensor
from .sharded import operand, whole
from .tensor import Tensor


class _Fields(NamedTuple):
    pcc: float
    """Pearson's correlation, or 0 if a NaN or an infinity does not match."""
    max_abs_error: float
    """The largest absolute error among the pairs of finite values."""
    max_abs_index: int
    """Where that error is."""
    max_rel_error: float
    """The largest error relative to the expected value, among those pairs."""
    max_rel_index: int
    """Where that error is."""
    element_count: int
    """The number of pairs."""
    mismatch_count: int
    """The pairs that do not match, for whatever reason."""
    nan_mismatch_count: int
    """The pairs with one NaN. Two NaNs match."""
    inf_mismatch_count: int
    """The pairs with an infinity and another number."""


class Comparison(_Fields):
    """How two tensors differ, as in `tenport_comparison_t`. Indices are row-major, and -1 if nothing differs."""

    # Attributes only, since programs unpack the tuple.
    rel_l2_error: float = math.nan
    """The norm of the difference over that of the expected tensor."""
    mean_abs_error: float = math.nan
    """The mean absolute error."""
    sqnr: float = math.nan
    """The ratio of signal to quantisation noise, in decibels."""
    cosine_similarity: float = math.nan
    """The cosine of the angle between the tensors."""

    def _replace(self, /, **changes: Any) -> "Comparison":
        changed = Comparison(**(self._asdict() | changes))
        vars(changed).update(vars(self))
        return changed

    def __repr__(self) -> str:
        return f"Comparison({', '.join(f'{name}={value!r}' for name, value in (self._asdict() | vars(self)).items())})"


def _shard_pairs(actual: MeshTensor, expected: object) -> list[tuple[Tensor, Tensor] | None]:
    """What each device holds, and what it should."""
    parts = _native.expected_shards(actual, operand(expected)).shards
    return [None if a is None or b is None else (a, b) for a, b in zip(actual.shards, parts, strict=True)]


def compare(actual: object, expected: object, *, atol: float = 0.0, rtol: float = 0.0) -> Comparison:
    """Compares two tensors in any dtypes and layouts, in one pass. Mesh tensors are gathered first.

    A pair matches if `abs(actual - expected) <= atol + rtol * abs(expected)`. Shapes may differ by leading 1s.
    """
    found = _native.compare(whole(actual), whole(expected), {"atol": atol, "rtol": rtol})
    comparison = Comparison(*map(found.pop, Comparison._fields))
    vars(comparison).update(found)
    return comparison


def compare_shards(
    actual: object, expected: object, *, atol: float = 0.0, rtol: float = 0.0
) -> list[Comparison | None]:
    """Compares what each device holds, replicas too, with its part of `expected`. An absent shard gives None."""
    tensor = operand(actual)
    pairs = _shard_pairs(tensor, expected) if isinstance(tensor, MeshTensor) else [(tensor, whole(expected))]
    return [pair and compare(*pair, atol=atol, rtol=rtol) for pair in pairs]


def assert_close(
    actual: object,
    expected: object,
    *,
    pcc: float | None = None,
    rel_l2: float | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    equal_nan: bool = False,
) -> None:
    """Raises AssertionError unless every limit that is given holds. With none, the coarser dtype sets one.

    Whatever the limits, an infinity must meet an equal one, and a NaN passes only beside a NaN with `equal_nan`.
    A mesh tensor has to pass on each device. `tenport_close_options_t` has the details.
    """
    __tracebackhide__ = True
    if pcc == 0:
        raise ValueError("pcc is 0; it must be above 0 and at most 1")
    if rel_l2 == 0:
        atol = rtol = 0.0
    options = {"atol": atol, "rtol": rtol, "pcc": pcc, "rel_l2": rel_l2, "equal_nan": equal_nan}
    options["elementwise"] = atol is not None or rtol is not None
    tensor = operand(actual)
    if not isinstance(tensor, MeshTensor):
        return _native.assert_close(tensor, whole(expected), options)
    for index, pair in enumerate(_shard_pairs(tensor, expected)):
        try:
            if pair:
                _native.assert_close(*pair, options)
        except AssertionError as fault:
            raise AssertionError(f"shard {index}: {fault}") from None
