"""Finding the first wrong op of a run, from its dump or as it happens."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

from . import _native
from ._reference import Reference, run_aten_op, run_reference
from .checkpoint import PathLike, c_path
from .hooks import Hooks, Subscription, global_hooks


@dataclass(frozen=True)
class DiffOp:
    """What was found of one op, as in `tenport_diff_op_t`. What is not known is None."""

    index: int
    """The op's position in its program."""
    name: str
    """The op's name."""
    scope: str
    """The part of the model that it belongs to."""
    location: str
    """Where it came from in the frontend's source."""
    verdict: Literal["sound", "culprit", "unjudged", "unpaired", "missing"]
    """"sound" if its inputs and dtypes explain its error. The others are as in `tenport_verdict_t`."""
    golden_index: int | None
    """The position of its counterpart in the golden run."""
    golden_name: str | None
    """The name of that counterpart."""
    output: int | None
    """The output that the figures are about."""
    error: float | None
    """The relative L2 error of that output."""
    carried_error: float | None
    """The largest such error among its inputs."""
    pcc: float | None
    """Pearson's correlation with the golden output."""
    max_abs_error: float | None
    """The largest difference from the golden output."""
    reason: str
    """Why it is a culprit, or ""."""


class Diff(_native.Handle):
    """A run's ops beside those of a golden run. It prints as the command's table."""

    @property
    def passed(self) -> bool:
        """True only if the results were compared and are close, and no error on the way is unexplained."""
        try:
            _native.diff_check(self)
        except AssertionError:
            return False
        return True

    @property
    def result_error(self) -> float | None:
        """The relative error of the worst result. None if they were not compared, or it is not finite."""
        error: float | None = json.loads(self.to_json())["result_error"]
        return error

    @property
    def culprit(self) -> DiffOp | None:
        """The first wrong op, or None."""
        return next(iter(self.culprits), None)

    @property
    def culprits(self) -> list[DiffOp]:
        """Every wrong op. There is at most one, unless the run was repaired."""
        return self._list("culprits")

    @property
    def ops(self) -> list[DiffOp]:
        """The actual run's ops, in order."""
        return self._list("ops")

    @property
    def missing(self) -> list[DiffOp]:
        """The golden ops that stayed unpaired."""
        return self._list("missing")

    def to_json(self) -> str:
        """The report as one line of JSON, with every op."""
        return _native.diff_report(self, "json")

    def to_html(self) -> str:
        """The report as a page that needs no other file. Save it as UTF-8."""
        return _native.diff_report(self, "html")

    def __repr__(self) -> str:
        return _native.diff_report(self, "text").rstrip("\n")

    def __bool__(self) -> bool:
        raise TypeError("a Diff is neither true nor false; ask for its `passed` or its `culprit`")

    def _list(self, which: str) -> list[DiffOp]:
        ops = _native.diff_ops(self, which)
        for op in ops:
            if op["verdict"] == "unpaired" or (op["verdict"] == "culprit" and not op["golden_name"]):
                op.update(golden_index=None, golden_name=None)
            if op["output"] < 0:
                op.update(output=None, error=None, carried_error=None, pcc=None, max_abs_error=None)
        return [DiffOp(**op) for op in ops]


class LiveDiff(Diff):
    """A diff that grows with each op, until `close()` or the end of its `with` block."""

    _subscription: Subscription

    def close(self) -> None:
        """Stops checking ops. The diff keeps what it has found."""
        self._subscription.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()


def _options(
    tolerance: float, max_error: float | None, ignore: Sequence[str], pairs: Mapping[str, str] | None
) -> dict[str, object]:
    if max_error == 0:
        raise ValueError("max_error is 0; it must be positive, or None for the default")
    patterns = [each for pair in (pairs or {}).items() for each in pair]
    return {"tolerance": tolerance, "max_error": max_error, "ignore": ignore, "pairs": patterns}


def diff(
    golden: PathLike,
    actual: PathLike,
    *,
    tolerance: float = 0.0,
    max_error: float | None = None,
    ignore: Sequence[str] = (),
    pairs: Mapping[str, str] | None = None,
    reference: Reference | None = run_aten_op,
    culprit_file: PathLike | None = None,
) -> Diff:
    """Compares two dumps. The run passes if its results are close and its inputs and dtypes explain every error.

    tolerance: the relative error that one op or weight may add, where that is more than its dtypes explain.
    max_error: the most that the results may be off. By default it follows from the dtypes.
    ignore: shell patterns for the names or scopes of ops that are neither judged nor results.
    pairs: patterns for actual ops, each with one for the golden ops that they pair with in order.
    reference: runs a golden op on other inputs, or returns None. By default torch does, if the op is one of its own.
    culprit_file: a safetensors file to write with the culprit's operands, golden outputs and attributes.
    """
    run = partial(run_reference, reference) if reference else None
    options = {"culprit_file": culprit_file, "reference": run}
    return _native.diff_create(golden, actual, _options(tolerance, max_error, ignore, pairs) | options)


def diff_live(
    golden: PathLike,
    *,
    repair: bool = False,
    tolerance: float = 0.0,
    max_error: float | None = None,
    ignore: Sequence[str] = (),
    pairs: Mapping[str, str] | None = None,
    hooks: Hooks = global_hooks,
) -> LiveDiff:
    """Compares each op that is announced with a dump, as `diff` would, and raises AssertionError at the culprit.

    repair: put the golden values in after each op and go on, so that one run finds every fault.
    """
    options = _options(tolerance, max_error, ignore, pairs) | {"repair": repair}
    with c_path(golden):
        made, id = _native.subscribe_diff(hooks, golden, options)
    live = LiveDiff._of(made)
    live._subscription = Subscription(hooks, id)
    return live
