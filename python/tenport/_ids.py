"""Operand ids for Python's objects. `id()` alone will not do: a freed object's goes to the next."""

import itertools
import weakref
from collections.abc import Callable


class Ids:
    """It keeps no object alive, and never gives one id to two values."""

    def __init__(self, *, prefer_addresses: bool = False) -> None:
        self._prefer_addresses = prefer_addresses
        # Addresses are even.
        self._unused = itertools.count(1, 2 if prefer_addresses else 1)
        self._at: dict[int, tuple[Callable[[], object], int]] = {}

    def fresh(self) -> int:
        return next(self._unused)

    def find(self, x: object) -> int | None:
        known = self._at.get(id(x))
        return known[1] if known and known[0]() is x else None

    def of(self, x: object) -> int:
        return self.find(x) or self.renew(x)

    def renew(self, x: object, reserved: int | None = None) -> int:
        """The object holds a new value from now on."""
        number = reserved or (id(x) if self._prefer_addresses and id(x) not in self._at else self.fresh())
        try:
            self._at[id(x)] = weakref.ref(x), number
        except TypeError:  # It could not be told from a later object at its address.
            self._at[id(x)] = lambda: None, number
        return number
