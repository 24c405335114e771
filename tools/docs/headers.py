"""The C and C++ reference: a page for each section of tenport.h and each C++ header, by Doxygen and Breathe."""

import copy
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.domains import Domain
from sphinx.domains.c import CDomain
from sphinx.domains.cpp import CPPDomain
from sphinx.environment import BuildEnvironment
from sphinx.util import logging

from manual import ROOT, toctree, write

INCLUDE = ROOT / "include"
BANNER = re.compile(r"/\* ==== (.*?) =+\n \* (.*) \*/")
C_NAME = re.compile(r"\b(?:tenport|TENPORT)_\w+\b(?!\.h)")
# What Doxygen reads in place of the headers' own text.
REWRITES = {
    r"(?s)#ifndef DLPACK_DLPACK_H_.*#endif /\* DLPACK_DLPACK_H_ \*/": "",
    r"(?ms)^namespace (detail[\w:]*) \{.*?^\}  // namespace \1$": "",
    r"(?m)^(?=  size_t struct_size;)": "/** The size of the struct, which TENPORT_INIT sets. */",
    r"(?m)^(?=#define TENPORT_(\w+) TENPORT_DTYPE\(TENPORT)": lambda m: f"/** The dtype {m[1].lower()}. */\n",
    r"(?m)^TENPORT_BEGIN_NAMESPACE$": "/** @defgroup FILE FILE\n@{ */",
    r"(?m)^TENPORT_END_NAMESPACE$": "/** @} */",
    r"(?m)^#define TENPORT_\w+_NAMESPACE\b(.*\\\n)*.*$": "",
}
DIRECTIVES = {"define": "doxygendefine", "typedef": "doxygentypedef", "function": "doxygenfunction"}

logger = logging.getLogger(__name__)
c_names: dict[str, Element] = {}


def _run_doxygen(folder: Path) -> dict[Path, ElementTree.ElementTree]:
    for header in [INCLUDE / "tenport.h", INCLUDE / "tenport_dlpack.h", *INCLUDE.glob("tenport/*.hpp")]:
        text = header.read_text()
        for pattern, new in REWRITES.items():
            text = re.sub(pattern, new.replace("FILE", header.stem) if isinstance(new, str) else new, text)
        write(folder / header.name, text)
    subprocess.run([ROOT / "tools/scripts/doxygen", Path(__file__).with_name("Doxyfile")], cwd=folder, check=True)
    return {path: ElementTree.parse(path) for path in sorted(folder.glob("xml/*.xml"))}


def _name(item: Element) -> str:
    return item.findtext("qualifiedname") or item.findtext("name") or item.findtext("compoundname")


def _place(item: Element) -> tuple[str, int]:
    location = item.find("location")
    return location.get("file"), int(location.get("line"))


def _name_c_calls(wrapper: Element, folder: Path) -> None:
    """Says which C functions a C++ one calls. Without a comment of its own, it gets the first one's."""
    body, comment = wrapper.find("location").attrib, wrapper.find("detaileddescription")
    if "bodyfile" not in body:
        return
    start, end = int(body["bodystart"]), int(body["bodyend"])
    code = "".join((folder / body["bodyfile"]).read_text().splitlines()[start - 1 : max(start, end)])
    called = {name: c_names[name] for name in C_NAME.findall(code) if name in c_names}
    if called := {name: item for name, item in called.items() if item.get("kind") == "function"}:
        if wrapper.find("./*/para") is None:
            comment.extend(copy.deepcopy(next(iter(called.values())).findall("./*/para")[:1]))
        ElementTree.SubElement(comment, "para").text = f"Calls {' and '.join(called)}."


def _suit_breathe(member: Element) -> None:
    """Breathe cannot read the way in which Doxygen writes a function pointer, nor a lambda as a value."""
    if (kind := member.find("type")) is not None and "".join(kind.itertext()).endswith("(*)"):
        kind[:], kind.text = [], "".join(kind.itertext()).removesuffix(")")
        member.find("argsstring").text = ")" + member.findtext("argsstring")
    if "[] {" in member.findtext("initializer", ""):
        member.remove(member.find("initializer"))
    # It would also say which C++ classes derive from a C struct.
    member[:] = [part for part in member if part.tag != "derivedcompoundref"]


def _rules(header: str) -> str:
    """The rules in a header's first comment, which look like `Errors.   A call that...`."""
    comment = re.sub(r"(?m)^( \*/?|//) ?", "", (INCLUDE / header).read_text().split("#ifndef")[0])
    rules = re.findall(r"(?m)^(\w+)\. +(.*(?:\n {2,}.*)*)", comment[re.search(r"(?m)^\w+\.  ", comment).start() :])
    return "".join(f"**{title}.** {' '.join(text.split()).replace('<', '&lt;')}\n\n" for title, text in rules)


def _write_part(folder: Path, introduction: str, pages: dict[str, tuple[str, str]]) -> None:
    """`pages` has a summary and Breathe's directives for each title."""
    names = {title: re.sub(r"\W+", "-", title.lower()) for title in pages}
    rows = "".join(f"| [{title}]({names[title]}.rst) | {summary} |\n" for title, (summary, _) in pages.items())
    table = f"| page | what it holds |\n| --- | --- |\n{rows}"
    write(folder / "index.md", introduction + table + toctree([*names.values()]))
    for title, (summary, directives) in pages.items():
        write(folder / f"{names[title]}.rst", f"{title}\n{'=' * len(title)}\n\n{summary}\n\n{directives}")


def _c_pages(folder: Path) -> dict[str, tuple[str, str]]:
    text = (folder / "tenport.h").read_text()
    starts = {("tenport.h", text.count("\n", 0, at.start())): at.groups() for at in BANNER.finditer(text)}
    starts["tenport_dlpack.h", 0] = "tenport_dlpack.h", "The calls that need DLTensor or DLPack's allocator."
    directives = dict.fromkeys(starts, "")
    for name, item in sorted(c_names.items(), key=lambda named: _place(named[1])):
        section = max(start for start in starts if start < _place(item))
        directives[section] += f".. {DIRECTIVES.get(item.get('kind'), 'doxygenstruct')}:: {name}\n"
    return {title: (summary, directives[start]) for start, (title, summary) in starts.items()}


def _cpp_pages() -> dict[str, tuple[str, str]]:
    pages = {}
    for header in sorted(INCLUDE.glob("tenport/*.hpp")):
        summary = " ".join(header.read_text().split("// SPDX")[0].replace("//", "").split())
        pages[header.name] = (
            summary,
            f".. cpp:namespace:: tenport\n.. doxygengroup:: {header.stem}\n   :content-only:\n",
        )
    return pages


def _write_pages(app: Sphinx, config: Config) -> None:
    folder = app.srcdir.parent / "doxygen"
    trees = _run_doxygen(folder)
    compounds = [item for tree in trees.values() for item in tree.iter("compounddef")]
    structs = {_name(item): item for item in compounds if item.get("kind") in ("struct", "class")}
    members = [member for item in compounds if item.get("prot") != "private" for member in item.iter("memberdef")]
    # A C struct is also a typedef of the same name.
    items = [*structs.values(), *(member for member in members if _name(member) not in structs)]
    c_names.update({_name(item): item for item in items if _place(item)[0].endswith(".h") and "::" not in _name(item)})
    for name in set(re.findall(r"(tenport_\w+)\((?!\*)", (INCLUDE / "tenport_ffi.h").read_text())) - c_names.keys():
        logger.warning("Doxygen did not find %s", name)
    for item in items:
        if item.get("kind") == "function" and _place(item)[0].endswith(".hpp"):
            _name_c_calls(item, folder)
        _suit_breathe(item)
    for path, tree in trees.items():
        tree.write(path)
    config.breathe_projects = {"tenport": str(folder / "xml")}

    introduction = "# C\n\nInclude `tenport.h`. These rules hold unless a function's own comment says otherwise.\n\n"
    _write_part(app.srcdir / "c", introduction + _rules("tenport.h"), _c_pages(folder))
    introduction = "# C++\n\n`tenport.hpp` wraps [the C ABI](../c/index.md) for C++17, in the namespace `tenport`. "
    introduction += "It includes all these headers but `dlpack.hpp`, `ggml.hpp` and `tvm.hpp`.\n\n"
    _write_part(app.srcdir / "cpp", introduction + _rules("tenport.hpp"), _cpp_pages())


def _link_c_names(app: Sphinx, page: nodes.document) -> None:
    """Makes a link of each C name in the text of a page, the manual's too."""
    plain = (nodes.literal_block, nodes.reference, nodes.title, addnodes.desc_signature, addnodes.pending_xref)
    for text in list(page.findall(nodes.Text)):
        parts, around = re.split(f"({C_NAME.pattern})", text), text.parent
        while around and not isinstance(around, plain):
            around = around.parent
        if around is None and any(part in c_names for part in parts):
            new = [nodes.Text(part) for part in parts]
            for at, part in enumerate(parts):
                if part in c_names:
                    new[at] = addnodes.pending_xref("", new[at], refdomain="c", reftype="identifier", reftarget=part)
            text.parent.replace(text, new)


def _find_in_c(
    app: Sphinx, env: BuildEnvironment, link: addnodes.pending_xref, content: nodes.Element
) -> nodes.reference | None:
    """Resolves a C name in a C++ signature or a docstring."""
    if (name := link["reftarget"]) not in c_names:
        return None
    return env.domains["c"].resolve_xref(env, link.get("refdoc"), app.builder, "identifier", name, link, content)


def _without_parameters(domain: type[Domain]) -> type[Domain]:
    """Keeps each function's parameters out of the search's results."""

    class Searched(domain):
        def get_objects(self) -> Iterator[tuple[str, str, str, str, str, int]]:
            return (entry for entry in super().get_objects() if not entry[2].endswith("Param"))

    return Searched


def setup(app: Sphinx) -> None:
    for domain in CDomain, CPPDomain:
        app.add_domain(_without_parameters(domain), override=True)
    app.connect("config-inited", _write_pages)
    app.connect("doctree-read", _link_c_names)
    app.connect("missing-reference", _find_in_c)
