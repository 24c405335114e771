"""The library's settings."""

import warnings

from ._abi import c, integer


def get_num_threads() -> int:
    """How many threads, the caller's included, a large conversion uses."""
    return c.threads_count()


def set_num_threads(count: int) -> None:
    """Sets the thread count of the whole process. 0 restores the default. Results do not depend on it."""
    c.threads_set_count(integer(count, "count"))


def _warn_of_other_copies(stacklevel: int) -> None:
    """`stacklevel` is as the caller would give it to `warnings.warn`."""
    try:
        c.library_check_unique()
    except NotImplementedError as copies:
        warnings.warn(str(copies), RuntimeWarning, stacklevel + 1)


def isa() -> str:
    """The kernel set in use: "avx2", "neon" or "portable"."""
    return c.isa().decode()


def version() -> str:
    """The version of the shared library in use."""
    return c.version().decode()
