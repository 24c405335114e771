"""Finding the first wrong op of a run, from its dump or as it happens."""

import ctypes
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from . import _abi
from ._abi import Choices, Handle, c, produce, text
from ._reference import Reference, as_callback, run_aten_op
from .checkpoint import PathLike, c_path
from .hooks import Hooks, Subscription, global_hooks

_VERDICTS = Choices("TENPORT_VERDICT_", "verdict")


@dataclass(frozen=True)
class DiffOp:
    """What was found of one op, as in `tenport_diff_op_t`. What is not known is None."""

    index: int
    name: str
    scope: str
    location: str
    verdict: c.VerdictName
    golden_index: int | None
    golden_name: str | None
    output: int | None
    error: float | None
    carried_error: float | None
    pcc: float | None
    max_abs_error: float | None
    reason: str


class Diff(Handle):
    """A run's ops beside those of a golden run. It prints as the command's table."""

    @property
    def passed(self) -> bool:
        """True only if the results were compared and are close, and no error on the way is unexplained."""
        try:
            c.diff_check(self)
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
        return self._op(c.DIFF_CULPRITS, 0) if c.diff_op_count(self, c.DIFF_CULPRITS) else None

    @property
    def culprits(self) -> list[DiffOp]:
        """There is at most one, unless the run was repaired."""
        return self._list(c.DIFF_CULPRITS)

    @property
    def ops(self) -> list[DiffOp]:
        return self._list(c.DIFF_OPS)

    @property
    def missing(self) -> list[DiffOp]:
        """The golden ops that stayed unpaired."""
        return self._list(c.DIFF_MISSING)

    def to_json(self) -> str:
        return self._report(c.REPORT_JSON)

    def to_html(self) -> str:
        """A page that needs no other file. Save it as UTF-8."""
        return self._report(c.REPORT_HTML)

    def __repr__(self) -> str:
        return self._report(c.REPORT_TEXT).rstrip("\n")

    def __bool__(self) -> bool:
        raise TypeError("a Diff is neither true nor false; ask for its `passed` or its `culprit`")

    def _report(self, form: int) -> str:
        report = ctypes.c_char_p()
        c.diff_report(self, form, ctypes.byref(report))
        return (report.value or b"").decode()

    def _list(self, which: int) -> list[DiffOp]:
        return [self._op(which, index) for index in range(c.diff_op_count(self, which))]

    def _op(self, which: int, index: int) -> DiffOp:
        c.diff_op(self, which, index, op := c.diff_op_t())
        paired = op.verdict != c.VERDICT_UNPAIRED
        fields: dict[str, Any] = {name: getattr(op, name).decode() for name in ("name", "scope", "location", "reason")}
        for name in "output", "error", "carried_error", "pcc", "max_abs_error":
            fields[name] = getattr(op, name) if op.output >= 0 else None
        return DiffOp(
            index=op.index,
            verdict=_VERDICTS.name(op.verdict),
            golden_index=op.golden_index if paired else None,
            golden_name=op.golden_name.decode() if paired else None,
            **fields,
        )


class LiveDiff(Diff):
    """A diff that grows with each op, until `close()` or the end of its `with` block."""

    _subscription: Subscription

    def close(self) -> None:
        self._subscription.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()


def _options(
    tolerance: float, max_error: float | None, ignore: Sequence[str], pairs: Mapping[str, str] | None
) -> c.diff_options_t:
    if max_error == 0:
        raise ValueError("max_error is 0; it must be positive, or None for the default")
    ignored = [ignore] if isinstance(ignore, str) else ignore
    options = c.diff_options_t(tolerance=tolerance, max_error=max_error)
    options.ignore_count, options.pair_count = len(ignored), len(pairs or {})
    for field, patterns in ("ignore", ignored), ("pairs", [each for pair in (pairs or {}).items() for each in pair]):
        listed = (ctypes.c_char_p * len(patterns))(*(text(pattern, field) for pattern in patterns))
        setattr(options, f"kept_{field}", listed)
        setattr(options, field, ctypes.addressof(listed))
    return options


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
    paths = [text(os.fsdecode(path), "path") for path in (golden, actual)]
    options = _options(tolerance, max_error, ignore, pairs)
    if culprit_file is not None:
        options.culprit_file = text(os.fsdecode(culprit_file), "culprit_file")  # type: ignore[assignment]
    with as_callback(reference) as options.reference:
        return Diff._adopt(produce(c.diff_create, paths[0], paths[1], options))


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
    subscription, options = Subscription(hooks), _options(tolerance, max_error, ignore, pairs)
    options.repair = bool(repair)
    with c_path(golden) as path:
        made = _abi.reference("diff")
        c.hooks_subscribe_diff(hooks, path, options, made.slot, ctypes.byref(subscription._id))
    live = LiveDiff._adopt(made)
    live._subscription = subscription
    return live
