"""Callbacks before and after a runtime's ops and programs."""

import contextlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Self

from . import _native
from ._announce import Point, announce
from ._ids import Ids
from .checkpoint import PathLike, c_path
from .op import Op

Callback = Callable[[Op], object]
DumpMode = Literal["files", "values", "outputs"]


def _warn_of_other_copies(stacklevel: int) -> None:
    """`stacklevel` is as the caller would give it to `warnings.warn`."""
    try:
        _native.check_unique()
    except NotImplementedError as copies:
        warnings.warn(str(copies), RuntimeWarning, stacklevel + 1)


class Subscription:
    """Lasts until `close()`, or until the end of its `with` block. Calling it calls its callback."""

    def __init__(self, hooks: "Hooks", id: int, callback: Callback | None = None, registered: object = None) -> None:
        self._hooks, self._id, self._callback, self._registered = hooks, id, callback, registered
        if hooks is global_hooks:
            # A runtime that was loaded after the import may have brought its own. The warning may be made an error.
            with contextlib.ExitStack() as undo:
                undo.callback(self.close)
                _warn_of_other_copies(stacklevel=3)
                undo.pop_all()

    def close(self) -> None:
        """Ends the subscription. It works from any thread, from inside the callback, and more than once."""
        with contextlib.suppress(LookupError):
            _native.unsubscribe(self._hooks, self._id)

    def __call__(self, op: Op) -> object:
        """Calls the callback, so that a function that subscribed as a decorator can still be called."""
        return self._callback(op) if self._callback else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: Any) -> None:
        """Raises the callback's last exception, if the runtime did not pass it on."""
        self.close()
        _native.raise_unclaimed(self._registered)


class Hooks(_native.Handle):
    """A registry of callbacks. A runtime announces on `tenport.global_hooks`, or on one that it hands out.

    An exception in a callback stops the program, and is raised again by the call that ran it.
    """

    def __init__(self) -> None:
        self._own(_native.hooks_create())

    def subscribe(self, callback: Callback, *points: Point) -> Subscription:
        """Calls `callback` with an `Op` at each point: "before_op", "after_op", "before_program" or "after_program"."""
        if not callable(callback):
            raise TypeError(f"callback is {callback!r}; it must be callable")

        def call(loan: object, point: Point, info: dict[str, Any]) -> None:
            callback(Op(loan, point, info))

        return Subscription(self, _native.subscribe(self, points, call), callback, call)

    def before_op(self, callback: Callback) -> Subscription:
        """Calls `callback` before each op. Like the other three points, it also works as a decorator."""
        return self.subscribe(callback, "before_op")

    def after_op(self, callback: Callback) -> Subscription:
        """Calls `callback` after each op, also one that failed."""
        return self.subscribe(callback, "after_op")

    def before_program(self, callback: Callback) -> Subscription:
        """Calls `callback` before a program's first op. The inputs are the program's arguments."""
        return self.subscribe(callback, "before_program")

    def after_program(self, callback: Callback) -> Subscription:
        """Calls `callback` after a program's last op. The outputs are the program's results."""
        return self.subscribe(callback, "after_program")

    def dump(self, folder: PathLike, filter: str = "*", *, mode: DumpMode = "values") -> Subscription:
        """Saves the operands of each op whose name or scope matches a shell pattern.

        mode: "values" is one log, where equal bytes are stored once. "outputs" is that log without the values of
        inputs. "files" is a safetensors file for each op. The dump is complete once the subscription has ended.
        """
        with c_path(folder):
            return Subscription(self, _native.subscribe_dump(self, folder, filter, mode))

    def replay(self, path: PathLike) -> None:
        """Announces a dump's ops again, at "after_op". `path` is its folder, or one run's .jsonl file."""
        with c_path(path):
            _native.replay(self, path)

    def is_listening(self, *points: Point) -> bool:
        """Whether anyone has subscribed to one of these points."""
        return _native.is_listening(self, points)

    def announce(
        self,
        point: Point,
        name: str,
        inputs: Sequence[object] = (),
        outputs: Sequence[object] = (),
        *,
        location: str = "",
        debug_string: str = "",
        index: int = 0,
        program_id: int = 0,
        run_id: int = 0,
        scope: str = "",
        attributes: Mapping[str, object] | None = None,
        failure: str | None = None,
    ) -> None:
        """Calls the subscribers, as a runtime does. A replacement is written into the operand's own memory.

        An operand is a tensor, a mesh tensor, the `Description` of one without data, or an `OperandInfo`. Its id is
        `id(operand)`, unless another value has had that one. An attribute is a number, a string or a list of these;
        anything else becomes its `str`.
        """
        if self.is_listening(point):
            label: dict[str, Any] = {"name": name, "scope": scope, "location": location, "debug_string": debug_string}
            label |= {"index": index, "program_id": program_id, "run_id": run_id}
            announce(self, point, label | {"attributes": attributes, "failure": failure}, inputs, outputs, self._ids)

    @cached_property
    def _ids(self) -> Ids:
        return Ids(prefer_addresses=True)


global_hooks = Hooks.from_address(_native.hooks_global())
before_op, after_op = global_hooks.before_op, global_hooks.after_op
before_program, after_program = global_hooks.before_program, global_hooks.after_program
