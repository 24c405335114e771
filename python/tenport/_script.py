"""Running a user's script or module from a command line, as `python` would."""

import argparse
import os
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

USAGE = "(SCRIPT | -m MODULE) [ARGUMENT ...]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the script or module, and its arguments")


def prepare(parser: argparse.ArgumentParser, options: argparse.Namespace) -> Callable[[], object]:
    """Gives the program its arguments and its path. The result runs it."""
    if not options.program:
        parser.error("give a script, or -m and a module")
    sys.argv[:] = name, *_ = options.program
    # runpy's public calls take the program's module away at its end, before its exit handlers have run.
    main = sys.modules["__main__"] = ModuleType("__main__")
    if options.is_module:
        return lambda: runpy._run_module_as_main(name)  # type: ignore[attr-defined]
    if not os.path.isfile(name):
        parser.error(f"there is no file {name!r}")
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(name))
    main.__file__ = path = os.path.abspath(name)
    return lambda: exec(compile(Path(path).read_bytes(), path, "exec"), vars(main))
