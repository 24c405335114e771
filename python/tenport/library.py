"""The library's settings."""

from ._abi import c, integer


def get_num_threads() -> int:
    """How many threads, the caller's included, a large conversion uses."""
    return c.threads_count()


def set_num_threads(count: int) -> None:
    """Sets the thread count of the whole process. 0 restores the default. Results do not depend on it."""
    c.threads_set_count(integer(count, "count"))


def isa() -> str:
    """The kernel set in use: "avx2" or "portable"."""
    return c.isa().decode()


def version() -> str:
    """The version of the shared library in use."""
    return c.version().decode()
