"""Reads Tenport's headers. They are generated, so a small part of C's grammar covers them."""

import re
from dataclasses import dataclass, field
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"

# C's macros have no type. These, by how they start, are not used as int32_t.
_CONSTANT_TYPES = {
    "uint8_t": ("TENPORT_CODE_",),
    "uint32_t": ("TENPORT_HOOK_", "DLPACK_MAJOR_", "DLPACK_MINOR_"),
    "int64_t": ("TENPORT_NO_STRIDE", "TENPORT_WAIT_"),
    "uint64_t": ("DLPACK_FLAG_",),
    "size_t": ("TENPORT_MAX_", "TENPORT_DTYPE_NAME_SIZE"),
}


@dataclass
class Pointer:
    target: "Type"
    is_const: bool


@dataclass
class Array:
    element: "Type"
    length: str


@dataclass
class Function:
    """A function, or as a type a pointer to one."""

    result: "Type"
    parameters: dict[str, "Type"]


Type = str | Pointer | Array | Function


@dataclass
class Header:
    constants: dict[str, int] = field(default_factory=dict)
    # The code, bits and lanes of each dtype macro.
    dtypes: dict[str, list[str]] = field(default_factory=dict)
    enums: dict[str, dict[str, int]] = field(default_factory=dict)
    aliases: dict[str, Type] = field(default_factory=dict)
    handles: list[str] = field(default_factory=list)
    structs: dict[str, dict[str, Type]] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)


def read(*names: str) -> Header:
    text = "".join((INCLUDE / name).read_text(encoding="utf-8") for name in names)
    text = re.sub(r"(?s)/\*.*?\*/|#ifdef __cplusplus.*?#(else|endif)|\\\n|\bTENPORT_API\b", "", text)
    header = Header(
        constants={name: int(value) for name, value in re.findall(r"(?m)^#define (\w+) (-?\d+)$", text)},
        dtypes={name: parts.split(", ") for name, parts in re.findall(r"#define (\w+) TENPORT_DTYPE\((.*)\)", text)},
    )
    for statement in _split(re.sub(r"(?m)^#.*", "", text), ";"):
        _add(header, statement)
    return header


def constant_type(name: str) -> str:
    return next((kind for kind, starts in _CONSTANT_TYPES.items() if name.startswith(starts)), "int32_t")


def _add(header: Header, statement: str) -> None:
    if match := re.fullmatch(r"typedef enum \{(.*)\} (\w+)", statement):
        header.enums[match[2]] = {name: int(value) for name, value in re.findall(r"(\w+) = (\d+)", match[1])}
    elif match := re.fullmatch(r"typedef struct (\w+) \{(.*)\} \1", statement):
        header.structs[match[1]] = dict(map(_declaration, _split(match[2], ";")))
    elif match := re.fullmatch(r"typedef struct (\w+) \1", statement):
        header.handles.append(match[1])
    elif statement.startswith("typedef "):
        header.aliases.update([_declaration(statement.removeprefix("typedef "))])
    elif match := re.fullmatch(r"([\w *]+?)(\w+)\((.*)\)", statement):
        header.functions[match[2]] = _function(match[1], match[3])
    elif not re.fullmatch(r"struct \w+", statement):
        raise ValueError(f"cannot read the declaration {statement!r}")


def _split(text: str, separator: str) -> list[str]:
    """Splits outside brackets, and folds white space."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "({") - (character in ")}")
        if character == separator and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [" ".join(part.split()) for part in parts if part.strip()]


def _function(result: str, parameters: str) -> Function:
    return Function(_type(result), {} if parameters == "void" else dict(map(_declaration, _split(parameters, ","))))


def _declaration(text: str) -> tuple[str, Type]:
    if match := re.fullmatch(r"([\w *]+)\(\*(\w+)\)\((.*)\)", text):
        return match[2], _function(match[1], match[3])
    if match := re.fullmatch(r"([\w *]+[ *])(\w+)(?:\[(\w+)\])?", text):
        return match[2], Array(_type(match[1]), match[3]) if match[3] else _type(match[1])
    raise ValueError(f"cannot read the declaration {text!r}")


def _type(text: str) -> Type:
    target, star, _ = text.rpartition("*")
    if star:
        return Pointer(_type(target), "const" in target.rpartition("*")[2].split())
    [name] = set(text.split()) - {"const", "struct"}
    return name
