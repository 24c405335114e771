"""Runs an unedited ttnn program with Tenport installed, or checks the planner on this build of ttnn."""

import argparse
import os
import runpy
import sys

from . import install


def main() -> None:
    usage = "%(prog)s [--report] (SCRIPT | -m MODULE) [ARGUMENT ...]\n       %(prog)s --check"
    parser = argparse.ArgumentParser("python -m tenport.ttnn", usage, __doc__, allow_abbrev=False)
    parser.add_argument("--report", action="store_true", help="at the end, print what Tenport did and what ttnn did")
    parser.add_argument(
        "--check", action="store_true", help="hold the planner to ttnn on a chip, and remember the verdict"
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the script or module, and its arguments")
    options = parser.parse_args()
    if options.check == bool(options.program):
        parser.error("give either a program or --check")
    if options.check:
        from ._planner_check import check

        sys.exit(check())
    sys.argv[:] = options.program
    if not options.is_module and not os.path.exists(sys.argv[0]):
        parser.error(f"there is no file {sys.argv[0]!r}")
    install(report=options.report)
    if options.is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        if not sys.flags.safe_path:
            sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
