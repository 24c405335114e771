"""Sphinx's settings for `make docs`. The extensions beside this file write the site's pages, and check them."""

import sys
from pathlib import Path

import tenport

sys.path.insert(0, str(Path(__file__).parent))

project, release = "Tenport", tenport.__version__
extensions = ["myst_parser", "breathe", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
extensions += ["manual", "headers", "package", "undocumented"]

html_theme, html_title = "furo", f"Tenport {release}"
html_static_path, html_css_files = ["wide.css"], ["wide.css"]
html_show_copyright = html_copy_source = False
smartquotes = False
maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"

myst_heading_anchors = 4

breathe_default_project = "tenport"
breathe_domain_by_extension = {"h": "c", "hpp": "cpp"}
breathe_show_define_initializer = True
breathe_show_include = False
breathe_default_members = ("members", "undoc-members")

default_role = "py:obj"
autoclass_content = "both"
autodoc_member_order = "bysource"
autosummary_generate = False
python_use_unqualified_type_names = True
