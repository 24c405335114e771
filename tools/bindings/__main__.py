"""Writes the C ABI's declarations in another language: `python3 tools/bindings python|ffi FILE`."""

import sys
from pathlib import Path

import as_ffi
import as_python

language, path = sys.argv[1:]
Path(path).write_text({"python": as_python, "ffi": as_ffi}[language].generate())
