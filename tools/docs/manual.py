"""Copies the manual into the site, with the README as its first page and a page for each source that it links to."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from sphinx.application import Sphinx

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
# A link within the repository, without its anchor.
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
# A bold row of a table, and the rows under it.
GROUP = re.compile(r"(?m)^\| \*\*(.*)\*\* \|.*\n((?:\| [^*].*\n)+)")
LANGUAGES = {".c": "c", ".h": "c", ".cpp": "cpp", ".hpp": "cpp", ".py": "python", ".rs": "rust", ".go": "go"}
PICTURES = {".png", ".svg"}


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def toctree(pages: list[str], caption: str = "") -> str:
    """Entries for the sidebar."""
    options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
    return "\n".join(["", "```{toctree}", *options, "", *pages, "```", ""])


def _name_in_site(path: Path) -> Path:
    name = path.relative_to(ROOT)
    return Path("index.md") if path == README else name if name.suffix in {".md", *PICTURES} else Path(f"{name}.md")


def _listing(path: Path) -> str:
    """A page that shows a file, or each file of a folder."""
    names = subprocess.check_output(["git", "ls-files", path], cwd=ROOT, text=True).split()
    page = f"---\norphan: true\nnosearch: true\n---\n# {path.relative_to(ROOT)}\n"
    for name in names:
        heading = f"## {name}\n" if path.is_dir() else ""
        page += f"{heading}`````{LANGUAGES.get(Path(name).suffix, 'text')}\n{(ROOT / name).read_text()}`````\n"
    return page


def _copy(path: Path, site: Path) -> None:
    """Copies a file and, if it is a page, all that it links to. Sphinx reports the links that lead nowhere."""
    copy = site / _name_in_site(path)
    if copy.exists():
        return
    write(copy, "")

    def follow(link: re.Match[str]) -> str:
        target = (path.parent / link[0]).resolve()
        if not target.exists():
            return link[0]
        _copy(target, site)
        return os.path.relpath(site / _name_in_site(target), copy.parent)

    if path.suffix in PICTURES:
        shutil.copy(path, copy)
    else:
        copy.write_text(LINK.sub(follow, path.read_text()) if path.suffix == ".md" else _listing(path))


def _write_pages(app: Sphinx) -> None:
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        _copy(page, app.srcdir)
    # The sidebar follows the groups of the README's table, so Sphinx also reports a page that the table lacks.
    with (app.srcdir / "index.md").open("a") as index:
        index.write(toctree(["c/index", "cpp/index", "python/index"], "Reference"))
        for caption, rows in GROUP.findall(README.read_text()):
            if listed := re.findall(r"(?m)^\| \[(.*?)\]\((.*?\.md)\)", rows):
                index.write(toctree([f"{title} <{page}>".replace("`", "") for title, page in listed], caption))


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", _write_pages)
