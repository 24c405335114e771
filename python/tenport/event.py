"""Completion events."""

import itertools
from collections.abc import Callable, Sequence

from . import _native


class Event(_native.Handle):
    """Work that completes once. `Event()` makes one for you to complete, which transfers can wait for."""

    def __init__(self) -> None:
        self._own(_native.event_create())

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
        return _native.event_is_complete(self)

    def wait(self, timeout: float | None = None) -> None:
        """Waits for the work. Raises its error, or TimeoutError after `timeout` seconds."""
        if not _native.event_wait(self, timeout):
            raise TimeoutError(f"the event is still pending after {timeout} seconds")
        _native.event_check(self)

    def complete(self, error: BaseException | None = None) -> None:
        """Completes an event that you made. An `error` fails whatever waits for it."""
        _native.event_complete(self, error)

    def add_callback(self, callback: Callable[[BaseException | None], object]) -> None:
        """Calls `callback` once, with the error or None, on the thread that completes the event, or at once."""
        _native.event_add_callback(self, callback)

    def __repr__(self) -> str:
        return f"<tenport.Event {'done' if self.done else 'pending'}>"
