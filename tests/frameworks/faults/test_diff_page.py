"""The page of `tenport diff --html`, in a real browser."""

from html.parser import HTMLParser

import numpy as np
import PIL.Image
from browser import open_page

from command import run
from toy_runs import BFLOAT16, X, record, zero_tile

MARKUP = "</td></h1></svg><script>document.title='run'</script><img src=x onerror=alert(1)>\"'&amp; größe 層"
HOT = [(0xF5, 0x8A, 0x3C), (0xE4, 0x57, 0x2B), (0xBD, 0x2A, 0x24), (0x7D, 0x10, 0x20)]
COLD = (0xF7, 0xF8, 0xFA)


class Document(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {f"{name}={value}" if name == "href" else name for name, value in attributes}

    def handle_data(self, data):
        self.texts.append(data)


def program(runtime):
    x = runtime.op("copy", np.copy, X)
    runtime.op(MARKUP, np.sin, x, scope=MARKUP, location=MARKUP, attributes={MARKUP: str(runtime.dtype)})
    runtime.op(f"{MARKUP}{runtime.dtype}", lambda: np.ones(3 if runtime.dtype == "f4" else 5))


def box(pixels, colours):
    """The top, left, bottom and right of what has these colours."""
    rows, cols = np.nonzero((pixels[:, :, None] == colours).all(-1).any(-1))
    return np.array([rows.min(), cols.min(), rows.max(), cols.max()])


def test_the_page_shows_the_bad_tile_and_names_stay_text(tmp_path):
    dumps = record(tmp_path / "golden", program), record(tmp_path / "actual", program, BFLOAT16, {1: zero_tile})
    page, screenshot = tmp_path / "page.html", tmp_path / "page.png"
    assert run("diff", *dumps, "--html", page).returncode == 1
    document = Document(open_page(page, screenshot, 1400))

    assert f"The culprit is op 1, {MARKUP} in {MARKUP} at {MARKUP}." in document.texts
    assert document.texts.count(MARKUP) == 3 and "tenport diff" in document.texts
    assert not {"script", "img", "link"} & set(document.tags) and document.tags.count("figure") == 2
    assert {each for each in document.attributes if each.startswith(("src", "href", "on"))} == {"href=#op1"}

    # Rows 32 to 64 of 96, and the second half of the columns.
    pixels = np.array(PIL.Image.open(screenshot).convert("RGB"))
    hot = box(pixels, HOT)
    line, column = pixels[(hot[0] + hot[2]) // 2][None], pixels[:, (hot[1] + hot[3]) // 2][:, None]
    cold_rows = np.nonzero((column[:, 0] == COLD).all(-1))[0]
    top, bottom, left = cold_rows.min(), cold_rows.max(), box(line, [COLD])[1]
    shares = [(hot[0] - top) / (bottom - top), (hot[2] - top) / (bottom - top), (hot[1] - left) / (hot[3] - left)]
    np.testing.assert_allclose(shares, [1 / 3, 2 / 3, 1 / 2], atol=0.03)
