"""Every relative link in the manual leads to a file, and to a heading if it names one."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))) if "://" not in link]


def broken_links(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [*broken_links(page)] == []


def test_a_broken_link_is_found(tmp_path):
    (page := tmp_path / "page.md").write_text("# ggml's `types`\n[a](#ggmls-types) [b](page.md#gone) [c](gone.md)")
    assert [*broken_links(page)] == ["page.md#gone", "gone.md"]


def test_the_readme_links_to_every_page():
    assert {f"docs/{page.name}" for page in MANUAL} <= set(links(ROOT / "README.md"))


def test_the_packages_readme_has_no_relative_link():
    """A package index shows it without the files around it."""
    readme = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["readme"]
    assert links(ROOT / readme) == []
