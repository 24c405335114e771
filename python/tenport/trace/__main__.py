"""Dumps the ops of an unedited torch or ttnn program."""

import argparse
import contextlib
import sys
from collections.abc import Callable
from typing import get_args

from .. import _script
from .._imports import after_import
from ..hooks import DumpMode, Hooks, global_hooks
from . import ttnn


def _parser() -> argparse.ArgumentParser:
    usage = f"%(prog)s --dump DIR [OPTION ...] {_script.USAGE}"
    parser = argparse.ArgumentParser("python -m tenport.trace", usage, __doc__, allow_abbrev=False)
    parser.add_argument("--dump", required=True, metavar="DIR", help="the folder to write to")
    parser.add_argument("--filter", default="*", metavar="PATTERN", help="a shell pattern for an op's name or scope")
    parser.add_argument("--mode", default="values", choices=get_args(DumpMode), help="default: values")
    parser.add_argument(
        "--runtime", choices=["torch", "ttnn"], help="default: ttnn if the program imports it, and otherwise torch"
    )
    _script.add_arguments(parser)
    return parser


def _run_traced(program: Callable[[], object], runtime: str | None, hooks: Hooks) -> None:
    """One runtime at a time: a port's torch ops are its reference, and would pass for the port."""
    with contextlib.ExitStack() as watching, contextlib.ExitStack() as tracing:

        def trace_torch() -> None:
            from ._torch import trace

            if runtime or "ttnn" not in sys.modules:
                tracing.enter_context(trace(hooks, skips_loading=True))

        def trace_ttnn() -> None:
            tracing.close()
            tracing.enter_context(ttnn(hooks=hooks))

        for name, start in ("torch", trace_torch), ("ttnn", trace_ttnn):
            if runtime in (name, None):
                watching.callback(after_import(name, start))
        try:
            program()
        except SystemExit as ending:
            if ending.code:
                raise


def main() -> None:
    options = (parser := _parser()).parse_args()
    program, names = _script.prepare(parser, options), set()
    try:
        dump = global_hooks.dump(options.dump, options.filter, mode=options.mode)
    except OSError as error:
        parser.error(str(error))
    with dump, global_hooks.after_op(lambda op: names.add(op.name)):
        _run_traced(program, options.runtime, global_hooks)
    if not names:
        sys.exit(f"{parser.prog}: the program's main thread ran no op of the traced runtime; see --runtime")


if __name__ == "__main__":
    main()
