"""The package as its readers and their tools see it: imports, types, help and installation."""

import ast
import graphlib
import inspect
import pydoc
import re
import runpy
import subprocess
import sys
import sysconfig
import textwrap
import typing

import pytest

import tenport
from support import ROOT
from tenport._dtype_names import DTypeName
from tenport.checkpoint import Loading
from tenport.context import Transfer
from tenport.conv import ConvOptions, WeightOptions
from tenport.description import Conversion, Storage


def python_imports(package):
    """Every import, wherever it stands. Stubs never run, so they do not count."""
    files = {path.relative_to(package.parent).with_suffix("").parts: path for path in package.rglob("*.py")}
    known = {parts[:-1] if parts[-1] == "__init__" else parts: parts for parts in files}
    known[package.name, "_native"] = "_native"
    graph = {parts: set() for parts in files}
    for parts, path in files.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                base = (*(parts[: -node.level] if node.level else ()), *(node.module.split(".") if node.module else ()))
                graph[parts] |= {known.get((*base, alias.name), known.get(base)) for alias in node.names}
            elif isinstance(node, ast.Import):
                graph[parts] |= {known.get(tuple(alias.name.split("."))) for alias in node.names}
    return graph


def rust_imports(folder):
    graph = {}
    for path in folder.glob("*.rs"):
        code = re.sub(r"//.*", "", path.read_text())
        assert ".import(" not in code, f"{path.name} imports from Python; go through package.rs"
        paths = " ".join(re.findall(r"(?:crate|super)::(\w+|\{[^;]*)", code))
        graph[path.stem] = set(re.findall(r"(?<![\w:])\w+", paths)) - {path.stem}
    return graph


def test_no_files_import_each_other():
    for graph in python_imports(ROOT / "python/tenport"), rust_imports(ROOT / "python/native/src"):
        assert sum(map(len, graph.values())) > 40
        graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    ("read", "files"),
    [
        (python_imports, {"a.py": "from .b import x", "b.py": "def late():\n    from . import a"}),
        (python_imports, {"__init__.py": "from .a import x", "a.py": "import package"}),
        (rust_imports, {"a.rs": "use crate::{c, b::X};", "b.rs": "fn late() { crate::a::f() }"}),
    ],
)
def test_a_cycle_is_found(tmp_path, read, files):
    (folder := tmp_path / "package").mkdir()
    for name, code in files.items():
        (folder / name).write_text(code)
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(read(folder)).prepare()


def test_a_type_checker_catches_mistakes(tmp_path):
    program = """
        from typing import assert_type
        import numpy as np
        import tenport

        t = tenport.zeros([2, 2], np.float32).convert("bfloat8_b", "tile").convert(np.dtype("f2"))
        assert_type(t.T[0, ::2].convert(t.dtype), tenport.Tensor)
        assert_type(tenport.load("path")["key"], tenport.Tensor | tenport.MeshTensor)
        tenport.prepare_conv_weights(t, layout="matrix", order="HWIO")
        t.convert(layout="nChw16c").convert(layout=tenport.LayoutTag("aB3b")).convert(layout=t.description.tag())
        t.convert("flaot32")  # type: ignore[arg-type]
        t.convert(layout="tiles")  # type: ignore[arg-type]
        t.convert(saturated=True)  # type: ignore[call-arg]
        tenport.prepare_conv_weights(t, layout="matrx")  # type: ignore[call-overload]
        tenport.describe_conv_weights(t, order="iohw")  # type: ignore[arg-type]
        tenport.global_hooks.subscribe(print, "after")  # type: ignore[arg-type]
    """
    command = [sys.executable, "-m", "mypy", "--strict", "-c", textwrap.dedent(program)]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_the_typed_names_are_real():
    assert all(tenport.DType(name) == name for name in typing.get_args(DTypeName))
    stub = (ROOT / "python/tenport/_native.pyi").read_text().partition("@final")[0]
    assert set(re.findall(r"(?m)^    (?:def )?([a-zA-Z]\w*)(?:\(|: Final)", stub)) == {
        name for name in dir(tenport.Tensor) if name[0] != "_"
    }


def test_the_stub_declares_the_extensions_functions():
    stub = ast.parse((ROOT / "python/tenport/_native.pyi").read_text())
    functions = [node for node in stub.body if isinstance(node, ast.FunctionDef)]
    declared = {f.name: len(f.args.posonlyargs + f.args.args + f.args.kwonlyargs) for f in functions}
    real = inspect.getmembers(tenport._native, inspect.isbuiltin)
    assert declared == {name: len(inspect.signature(function).parameters) for name, function in real}


@pytest.mark.parametrize(
    ("options", "functions"),
    [
        (Conversion, "Tensor.convert Description.convert MeshTensor.convert MeshTensor.gather"),
        (Loading, "load Checkpoint"),
        (Storage, "Description from_raw zeros"),
        (Transfer, "Context.upload Context.copy Context.download Context.copy_into"),
        (ConvOptions, "prepare_conv_bias describe_conv_bias"),
        (WeightOptions, "prepare_conv_weights describe_conv_weights"),
    ],
)
def test_help_shows_every_option(options, functions):
    for name in functions.split():
        function = pydoc.locate(f"tenport.{name}")
        assert inspect.signature(function).parameters.keys() >= options.__annotations__.keys(), name


def test_free_threaded_cpython_is_refused_before_the_build(monkeypatch, tmp_path):
    stage = runpy.run_path(ROOT / "tools/packaging/stage.py")["stage"]
    monkeypatch.setattr(sysconfig, "get_config_var", {"Py_GIL_DISABLED": 1}.get)
    with pytest.raises(SystemExit, match="free-threaded"):
        stage(tmp_path)
