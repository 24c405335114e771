"""Reports each name that the reference shows without a word about it."""

import re

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util import logging

# C++ itself says what these do.
SELF_EVIDENT = re.compile(r"\boperator\b|~\w+\(|= (default|delete)")

logger = logging.getLogger(__name__)


def _check(app: Sphinx, page: nodes.document) -> None:
    for entry in page.findall(addnodes.desc):
        signature, content = " ".join(entry[0].astext().split()), entry[-1]
        if not any(isinstance(part, nodes.paragraph) for part in content) and not SELF_EVIDENT.search(signature):
            logger.warning("undocumented: %s", signature, location=app.env.docname)


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", _check)
