"""The library's settings."""

import warnings

from . import _native


def get_num_threads() -> int:
    """How many threads, the caller's included, a large conversion uses."""
    return _native.thread_count()


def set_num_threads(count: int) -> None:
    """Sets the thread count of the whole process. 0 restores the default. Results do not depend on it."""
    _native.set_thread_count(count)


def _warn_of_other_copies(stacklevel: int) -> None:
    """`stacklevel` is as the caller would give it to `warnings.warn`."""
    try:
        _native.check_unique()
    except NotImplementedError as copies:
        warnings.warn(str(copies), RuntimeWarning, stacklevel + 1)


def isa() -> str:
    """The kernel set in use: "avx2", "neon" or "portable"."""
    return _native.isa()


def version() -> str:
    """The version of the shared library in use."""
    return _native.version()
