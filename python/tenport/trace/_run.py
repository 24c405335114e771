"""What the adapters share: numbering a run's ops and values, and finding the user's line."""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import FrameType, ModuleType
from typing import Any

from .._announce import Point, announce, shown
from .._ids import Ids
from ..hooks import Hooks

_RUN_IDS = itertools.count()
_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


@dataclass
class Label:
    name: str
    scope: str = ""
    location: str = ""
    debug_string: str = ""
    attributes: Mapping[str, object] = field(default_factory=dict)
    index: int = 0


class Run:
    def __init__(self, hooks: Hooks) -> None:
        self.hooks, self.ids = hooks, Ids()
        self._run_id, self._indices = next(_RUN_IDS), itertools.count()
        self._restores_exceptions = False
        self._stopped_by: BaseException | None = None

    def next_index(self) -> int:
        return next(self._indices)

    def is_heard(self) -> bool:
        return self.hooks.is_listening("before_op", "after_op")

    def announce(
        self,
        point: Point,
        label: Label,
        inputs: Sequence[object] = (),
        outputs: Sequence[object] = (),
        *,
        failure: BaseException | None = None,
        replaceable: bool = True,
    ) -> None:
        if not self.hooks.is_listening(point):
            return
        fields: dict[str, Any] = {"index": label.index, "run_id": self._run_id, "attributes": label.attributes}
        fields |= {name: shown(getattr(label, name)) for name in ("name", "scope", "location", "debug_string")}
        fields["failure"] = f"{type(failure).__name__}: {failure}" if failure else None
        try:
            announce(self.hooks, point, fields, inputs, outputs, self.ids, replaceable=replaceable)
        except BaseException as error:
            if self._restores_exceptions:
                self._stopped_by = error
            raise

    @contextlib.contextmanager
    def restoring_exceptions(self) -> Iterator[None]:
        """For a runtime that keeps only the text of a callback's exception."""
        self._restores_exceptions = True
        try:
            yield
        except Exception as error:
            if self._stopped_by is not None and str(self._stopped_by) in str(error):
                raise self._stopped_by from None
            raise
        finally:
            self._restores_exceptions, self._stopped_by = False, None


def source_line(runtime: ModuleType) -> str:
    """The innermost caller that is neither in the runtime's package nor in this one."""
    skipped = _OWN_FOLDER, os.path.dirname(runtime.__file__ or "") + os.sep
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(skipped):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""
