"""Every C, C++, Rust and Python block in the READMEs and docs/ is a whole program that exits 0."""

import functools
import os
import re
import subprocess
import sysconfig
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PREFIX = ROOT / "build/python/tenport"
PACKAGES = Path(sysconfig.get_path("purelib"))

COMPILERS = {"c": [os.environ.get("CC", "cc"), "-std=c99"], "cpp": [os.environ.get("CXX", "c++"), "-std=c++17"]}
NOT_PROGRAMS = {"text", "sh", "bash", "console", "cmake", "json", "toml", "mermaid"}
FENCE = re.compile(r"^( *)(```+|~~~+) *(\S*).*\n((?s:.*?))^\1\2 *$", re.MULTILINE)
NEEDS_FRAMEWORKS = re.compile(r"\b(torch|jax|ttnn|pyarrow|to_torch|to_jax)\b")


def blocks():
    for page in [ROOT / "README.md", ROOT / "python/README.md", *sorted(ROOT.glob("docs/**/*.md"))]:
        text = page.read_text()
        for match in FENCE.finditer(text):
            line = text.count("\n", 0, match.start()) + 1
            if match[3] not in NOT_PROGRAMS:
                marks = [pytest.mark.frameworks] if match[3] == "python" and NEEDS_FRAMEWORKS.search(match[4]) else []
                name = f"{page.relative_to(ROOT)}:{line}"
                yield pytest.param(match[3], textwrap.dedent(match[4]), id=name, marks=marks)


@functools.cache
def python(environment):
    folder = subprocess.check_output([ROOT / "tools/scripts/python-env", environment], text=True).strip()
    return Path(folder) / "bin/python"


@functools.cache
def rust_wrapper():
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "doc-blocks"
    subprocess.run(
        ["cargo", "build", "--quiet", "--locked", "-ptenport-rs", "--target-dir", target], cwd=ROOT, check=True
    )
    return target / "debug/libtenport_rs.rlib"


def run(language, code, folder):
    assert language in [*COMPILERS, "python", "rust"], f"mark the block's language, or as one of {sorted(NOT_PROGRAMS)}"
    source = folder / f"block.{language}"
    source.write_text(code)
    if language == "python":
        commands = [[python("frameworks" if NEEDS_FRAMEWORKS.search(code) else "base"), source]]
    elif language == "rust":
        wrapper = [f"--extern=tenport_rs={rust_wrapper()}", f"-L{rust_wrapper().parent}/deps"]
        link = [f"-L{PREFIX}/lib", f"-Clink-arg=-Wl,-rpath,{PREFIX}/lib"]
        commands = [["rustc", "--edition=2024", "-Dwarnings", source, *wrapper, *link], [folder / "block"]]
    else:
        flags = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-pthread", f"-I{PREFIX}/include"]
        flags += [f"-isystem{PACKAGES}/{path}/include" for path in ["tvm_ffi", "xla_plugins/xla_cpu_pjrt"]]
        link = [f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib", "-ltenport", "-lm", "-ldl"]
        commands = [[*COMPILERS[language], *flags, source, *link, "-o", "block"], [folder / "block"]]
    plugin = {"TENPORT_TEST_CPU_PLUGIN": str(PACKAGES / "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so")}
    for command in commands:
        subprocess.run(command, cwd=folder, env=os.environ | plugin, check=True, timeout=300)


@pytest.mark.parametrize(("language", "code"), list(blocks()))
def test_block(language, code, tmp_path):
    run(language, code, tmp_path)


@pytest.mark.parametrize(
    ("language", "code"), [("c", "int main(void) { return 1; }\n"), ("cpp", "int main() {\n"), ("python", "1 / 0")]
)
def test_a_wrong_block_fails(language, code, tmp_path):
    with pytest.raises(subprocess.CalledProcessError):
        run(language, code, tmp_path)


def test_blocks_are_found():
    assert {block.values[0] for block in blocks()} >= {"c", "python", "rust"}
