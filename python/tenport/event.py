"""Completion events."""

import itertools
from collections.abc import Callable, Sequence

from . import _native
from ._abi import Handle, c, check_callable, produce


class Event(Handle):
    """Work that completes once. `Event()` makes one for you to complete, which transfers can wait for."""

    _noun = "event"

    def __init__(self) -> None:
        self._own(produce(c.event_create))

    @classmethod
    def all(cls, events: Sequence["Event"]) -> "Event":
        """Completes when all of `events` have, with the error of the first that failed."""
        joined, errors, arrivals = cls(), [], itertools.count(1)

        def arrive(error: BaseException | None) -> None:
            if error:
                errors.append(error)
            if next(arrivals) > len(events):
                joined.complete(errors[0] if errors else None)

        for event in events:
            event.add_callback(arrive)
        arrive(None)
        return joined

    @property
    def done(self) -> bool:
        """Whether it has completed, with success or not."""
        return c.event_is_complete(self)

    def wait(self, timeout: float | None = None) -> None:
        """Raises the work's error, or TimeoutError after `timeout` seconds."""
        if not _native.wait_for_event(self._as_parameter_, timeout):
            raise TimeoutError(f"the event is still pending after {timeout} seconds")
        c.event_wait(self, 0)

    def complete(self, error: BaseException | None = None) -> None:
        """An `error` fails whatever waits for the event."""
        _native.complete_event(self._as_parameter_, error)

    def add_callback(self, callback: Callable[[BaseException | None], object]) -> None:
        """Calls `callback` once, with the error or None, on the thread that completes the event, or at once."""
        check_callable(callback)
        _native.add_event_callback(self._as_parameter_, callback)

    def __repr__(self) -> str:
        return f"<tenport.Event {'done' if self.done else 'pending'}>"
