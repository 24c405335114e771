"""What the sweep knows of each run that it recorded. A model's folder holds its manifest and its dumps."""

import json
from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    # The names of its dump and of the golden one.
    name: str
    golden: str
    # How far the results that the model returned are from the golden ones, relative to their norm.
    error: float
    # Only for a fault: the scopes of the ops that may be named, and the error of the same port without it.
    scopes: list[str] | None = None
    sound_error: float | None = None


class Manifest:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "manifest.json"
        saved = json.loads(self._path.read_text()) if self._path.exists() else {"complete": False, "cases": []}
        self.complete: bool = saved["complete"]
        self.cases = [Case(**each) for each in saved["cases"]]

    def save(self) -> None:
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps({"complete": self.complete, "cases": [each._asdict() for each in self.cases]}))
        draft.replace(self._path)
