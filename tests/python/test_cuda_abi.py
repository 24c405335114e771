"""The library's declarations of the CUDA driver agree with NVIDIA's `cuda.h`: the C compiler checks each."""

import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from support import ROOT

DECLARATIONS = (ROOT / "src/cuda/abi.rs").read_text()
INCLUDE = Path(sysconfig.get_path("purelib"), "nvidia/cu13/include")
C_TYPES = {"c_char": "char", "c_int": "int", "c_uint": "unsigned", "c_void": "void", "usize": "size_t"}
C_TYPES["u64"] = "unsigned long long"


def in_c(rust):
    if pointer := re.fullmatch(r"\*(mut|const) (.+)", rust):
        return in_c(pointer[2]) + (" const *" if pointer[1] == "const" else " *")
    return C_TYPES.get(rust, rust)


def same_type(c, rust):
    return f"__builtin_types_compatible_p({c}, {rust})"


def check(declarations):
    """Gives the compiler's complaints."""
    source, facts = ["#include <stddef.h>", "#include <cuda.h>"], []
    aliases = re.findall(r"(?m)^pub type (\w+) = (.+);", declarations)
    for name, rust in aliases:
        # A handle points to a struct that the header only names.
        is_handle = rust == "*mut c_void"
        facts.append(f"sizeof(&*({name})0) == sizeof(void *)" if is_handle else same_type(name, in_c(rust)))
    constants = re.findall(r"(?m)^pub const (\w+): \w+ = (\w+);", declarations)
    facts += [f"(size_t)({name}) == {value}" for name, value in constants]
    structs = re.findall(r"(?m)^#\[repr\(C\)\]\n(?:#.*\n)*pub struct (\w+) \{([^}]*)\}", declarations)
    for name, body in structs:
        fields = re.findall(r"pub (\w+): (.+),", body)
        source.append(f"struct our_{name} {{ {' '.join(f'{in_c(rust)} {field};' for field, rust in fields)} }};")
        facts.append(f"sizeof({name}) == sizeof(struct our_{name})")
        for field, rust in fields:
            facts.append(f"offsetof({name}, {field}) == offsetof(struct our_{name}, {field})")
            facts.append(same_type(f"__typeof__((({name} *)0)->{field})", in_c(rust)))
    functions = re.findall(r"(?m)^    (cu\w+)\((.*)\);", declarations)
    for name, parameters in functions:
        source.append(f"#ifdef {name}\n#error the header has a newer {name}\n#endif")
        facts.append(same_type(f"__typeof__({name})", f"CUresult ({', '.join(map(in_c, parameters.split(', ')))})"))

    assert len(aliases + constants + structs) == len(re.findall(r"(?m)^pub ", declarations))
    assert len(functions) == declarations.partition("\nfunctions! {")[2].count(";") > 20
    source += [f'_Static_assert({fact}, "{fact}");' for fact in facts]
    command = ["cc", "-Werror", "-fsyntax-only", "-isystem", INCLUDE, "-xc", "-"]
    return subprocess.run(command, input="\n".join(source), capture_output=True, text=True).stderr


def test_types_constants_structs_and_functions_match_the_header():
    assert check(DECLARATIONS) == ""


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("CUdevice = c_int", "CUdevice = u64", "CUdevice"),
        ("CUdevice = c_int", "CUdevice = *mut c_void", "error"),
        ("NON_BLOCKING: c_uint = 1", "NON_BLOCKING: c_uint = 0", "NON_BLOCKING"),
        ("    pub srcY: usize,\n", "", "sizeof(CUDA_MEMCPY2D)"),
        ("cuMemFree_v2(", "cuMemFree(", "newer cuMemFree"),
        ("cuEventRecord(CUevent, CUstream)", "cuEventRecord(CUstream, CUevent)", "cuEventRecord"),
    ],
)
def test_a_mistake_is_found(right, wrong, complaint):
    assert complaint in check(DECLARATIONS.replace(right, wrong))
