"""Makes diff.png, the page for a resnet18 in bfloat16 with one zeroed tile, and prints the table for it."""

import random
import sys
import tempfile
from pathlib import Path

import torch

import tenport

DOCS = Path(__file__).resolve().parent
sys.path.append(str(DOCS.parent / "tests/frameworks/faults"))

from browser import open_page  # noqa: E402
from real_models import dump, load, sample, spoiling  # noqa: E402

with tempfile.TemporaryDirectory() as name:
    folder, x = Path(name), sample("resnet18", random.Random(0))
    dump(load("resnet18"), x, folder / "golden")
    with spoiling(18, "tile", random.Random(3)):
        dump(load("resnet18", torch.bfloat16), x, folder / "actual")
    print(found := tenport.diff(folder / "golden", folder / "actual"))
    (folder / "page.html").write_text(found.to_html(), "utf-8")
    open_page(folder / "page.html", DOCS / "diff.png")
