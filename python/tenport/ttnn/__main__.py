"""Runs an unedited ttnn program with Tenport installed, or checks the planner on this build of ttnn."""

import argparse
import sys

from .. import _script
from . import install


def main() -> None:
    usage = f"%(prog)s [--report] {_script.USAGE}\n       %(prog)s --check"
    parser = argparse.ArgumentParser("python -m tenport.ttnn", usage, __doc__, allow_abbrev=False)
    parser.add_argument("--report", action="store_true", help="at the end, print what Tenport did and what ttnn did")
    parser.add_argument(
        "--check", action="store_true", help="hold the planner to ttnn on a chip, and remember the verdict"
    )
    _script.add_arguments(parser)
    options = parser.parse_args()
    if options.check == bool(options.program):
        parser.error("give either a program or --check")
    if options.check:
        from ._planner_check import check

        sys.exit(check())
    program = _script.prepare(parser, options)
    install(report=options.report)
    program()


if __name__ == "__main__":
    main()
