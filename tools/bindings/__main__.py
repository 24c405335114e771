"""Writes the C ABI's declarations in another language: `python3 tools/bindings python|rust FILE`."""

import sys
from pathlib import Path

import as_python
import as_rust

language, path = sys.argv[1:]
Path(path).write_text({"python": as_python.generate, "rust": as_rust.generate}[language]())
