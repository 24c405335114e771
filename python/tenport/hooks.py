"""Callbacks before and after a runtime's ops and programs."""

import contextlib
import ctypes
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from . import _announce, _native
from ._abi import Choices, Handle, c, produce, text
from ._ids import Ids
from .checkpoint import PathLike, c_path
from .library import _warn_of_other_copies
from .op import POINTS, Loan, Op

Callback = Callable[[Op], object]
_DUMP_MODES = Choices("TENPORT_DUMP_", "mode")


class Subscription:
    """Lasts until `close()`, or until the end of its `with` block. Calling it calls its callback."""

    def __init__(self, hooks: "Hooks", callback: Callback | None = None, registered: object = None) -> None:
        self._hooks, self._callback, self._registered = hooks, callback, registered
        self._id = ctypes.c_uint64()
        if hooks is global_hooks:
            # A runtime that was loaded after the import may have brought its own.
            _warn_of_other_copies(stacklevel=3)

    def close(self) -> None:
        """Works from any thread, from inside the callback, and more than once."""
        with contextlib.suppress(LookupError):
            c.hooks_unsubscribe(self._hooks, self._id.value)

    def __call__(self, op: Op) -> object:
        return self._callback(op) if self._callback else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: Any) -> None:
        """Raises the callback's last exception, if the runtime did not pass it on."""
        self.close()
        _native.raise_unclaimed(self._registered)


class Hooks(Handle):
    """A registry of callbacks. A runtime announces on `tenport.global_hooks`, or on one that it hands out.

    An exception in a callback stops the program, and is raised again by the call that ran it.
    """

    def __init__(self) -> None:
        self._take(produce(c.hooks_create))

    def subscribe(self, callback: Callback, *points: c.HookName) -> Subscription:
        """Points are "before_op", "after_op", "before_program" and "after_program"."""
        if not callable(callback):
            raise TypeError(f"callback is {callback!r}; it must be callable")

        def call(handle: int) -> None:
            loan = Loan(handle)
            try:
                callback(Op(loan))
            finally:
                loan.handle = 0

        subscription = Subscription(self, callback, call)
        _native.subscribe(self._as_parameter_, _bits(points), call, ctypes.addressof(subscription._id))
        return subscription

    def before_op(self, callback: Callback) -> Subscription:
        return self.subscribe(callback, "before_op")

    def after_op(self, callback: Callback) -> Subscription:
        return self.subscribe(callback, "after_op")

    def before_program(self, callback: Callback) -> Subscription:
        return self.subscribe(callback, "before_program")

    def after_program(self, callback: Callback) -> Subscription:
        return self.subscribe(callback, "after_program")

    def dump(self, folder: PathLike, filter: str = "*", *, mode: c.DumpName = "values") -> Subscription:
        """Saves the operands of each op whose name or scope matches a shell pattern.

        mode: "values" is one log, where equal bytes are stored once. "outputs" is that log without the values of
        inputs. "files" is a safetensors file for each op. The dump is complete once the subscription has ended.
        """
        subscription = Subscription(self)
        options = c.dump_options_t(mode=_DUMP_MODES.value(mode))
        options.filter = text(filter, "filter")  # type: ignore[assignment]
        with c_path(folder) as encoded:
            c.hooks_subscribe_dump_with(self, encoded, options, ctypes.byref(subscription._id))
        return subscription

    def replay(self, path: PathLike) -> None:
        """Announces a dump's ops again, at "after_op". `path` is its folder, or one run's .jsonl file."""
        with c_path(path) as encoded:
            c.hooks_replay(self, encoded)

    def is_listening(self, *points: c.HookName) -> bool:
        return c.hooks_is_listening(self, _bits(points))

    def announce(
        self,
        point: c.HookName,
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
            strings = {"name": name, "scope": scope, "location": location, "debug_string": debug_string}
            label: dict[str, Any] = {field: text(value, field) for field, value in strings.items()}
            label |= {"index": index, "program_id": program_id, "run_id": run_id}
            info = _announce.op_info(label, attributes or {}, failure)
            _announce.announce(self, _bits([point]), info, inputs, outputs, self._ids)

    @cached_property
    def _ids(self) -> Ids:
        return Ids(prefer_addresses=True)


def _bits(points: Sequence[str]) -> int:
    if not points:
        raise TypeError('give at least one point, such as "after_op"')
    return sum({POINTS.value(point) for point in points})


global_hooks = Hooks.from_address(c.hooks_global())
before_op, after_op = global_hooks.before_op, global_hooks.after_op
before_program, after_program = global_hooks.before_program, global_hooks.after_program
