"""Running a user's script or module from a command line, as `python` would."""

import argparse
import os
import runpy
import sys
from collections.abc import Callable

USAGE = "(SCRIPT | -m MODULE) [ARGUMENT ...]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the script or module, and its arguments")


def prepare(parser: argparse.ArgumentParser, options: argparse.Namespace) -> Callable[[], object]:
    """Gives the program its arguments and its path. The result runs it."""
    if not options.program:
        parser.error("give a script, or -m and a module")
    sys.argv[:] = name, *_ = options.program
    if options.is_module:
        return lambda: runpy.run_module(name, run_name="__main__", alter_sys=True)
    if not os.path.exists(name):
        parser.error(f"there is no file {name!r}")
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(name))
    return lambda: runpy.run_path(name, run_name="__main__")
