"""The Python reference: a page for each public module, by autodoc."""

import ast
import importlib
import inspect
import re
import textwrap

from sphinx.application import Sphinx
from sphinx.pycode import ModuleAnalyzer

from manual import ROOT, toctree, write

MODULES = ["tenport", "tenport.trace", "tenport.ttnn"]
# A docstring explains an argument in a line such as `tile, pad_value: as in...`.
ARGUMENTS = re.compile(r"([a-z_0-9]+(?:, [a-z_0-9]+)*): (.*)")
# A union of every dtype or layout name would bury a signature.
LONG_LITERAL = re.compile(r"(Literal\[(?:'[^']*', ){3})(?:'[^']*', ){5,}'[^']*'\]")


def _drop_in(name: str) -> str:
    """These are read from their source, because importing them needs ttnn."""
    source = ast.parse((ROOT / "python/tenport/ttnn/_drop_ins.py").read_text())
    [function] = [each for each in source.body if isinstance(each, ast.FunctionDef) and each.name == name]
    docstring = textwrap.indent(ast.get_docstring(function) or "", "   ")
    return f".. py:function:: {name}({ast.unparse(function.args)})\n\n{docstring}\n"


def _entry(name: str, member: object) -> str:
    if member is None:
        return _drop_in(name)
    if inspect.isclass(member):
        options = ["members:", "undoc-members:", "special-members: __call__", "inherited-members: str, tuple, Mapping"]
        return f".. autoclass:: {name}\n" + "".join(f"   :{option}\n" for option in options)
    if inspect.isfunction(member):
        # Unlike its overloads, a function's own signature lists every keyword.
        source = ModuleAnalyzer.for_module(member.__module__)
        source.analyze()
        source.overloads.clear()
    return f".. autofunction:: {name}\n" if inspect.isroutine(member) else f".. autodata:: {name}\n   :no-value:\n"


def _write_pages(app: Sphinx) -> None:
    introduction = "# Python\n\n[The manual](../docs/python.md) shows how these calls work together.\n\n"
    introduction += "".join(f"- {{py:mod}}`{name}`\n" for name in MODULES)
    write(app.srcdir / "python/index.md", introduction + toctree(MODULES))
    for name in MODULES:
        module = importlib.import_module(name)
        members = {each: vars(module).get(each) for each in module.__all__ if f"{name}.{each}" not in MODULES}
        page = f"{name}\n{'=' * len(name)}\n\n.. automodule:: {name}\n\n"
        if None not in members.values():
            page += ".. autosummary::\n   :signatures: none\n\n" + "".join(f"   {each}\n" for each in members)
        write(app.srcdir / f"python/{name}.rst", "\n".join([page, *(_entry(*each) for each in members.items())]))


def _drop_stock_text(app: Sphinx, kind: str, name: str, value: object, options: object, lines: list[str]) -> None:
    """A named tuple's fields and constructor have docstrings that say nothing."""
    lines[:] = [line for line in lines if not line.startswith(("Alias for field number", "Create new instance of"))]


def _list_arguments(app: Sphinx, kind: str, name: str, value: object, options: object, lines: list[str]) -> None:
    indent = ""
    for at, line in enumerate(lines):
        argument = ARGUMENTS.fullmatch(line)
        if argument and (indent or not at or not lines[at - 1]):
            lines[at], indent = f"- **{argument[1]}**: {argument[2]}", "  "
        else:
            indent = indent if line else ""
            lines[at] = indent + line


def _shorten_signature(app: Sphinx, *details: object) -> tuple[str | None, ...]:
    return tuple(part and LONG_LITERAL.sub(r"\1...]", part) for part in details[-2:])


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", _write_pages)
    app.connect("autodoc-process-docstring", _drop_stock_text)
    app.connect("autodoc-process-docstring", _list_arguments)
    app.connect("autodoc-process-signature", _shorten_signature)
