"""Writes the C ABI's declarations in another language: `python3 tools/bindings python|rust|ffi FILE`."""

import sys
from pathlib import Path

import as_ffi
import as_python
import as_rust

language, path = sys.argv[1:]
Path(path).write_text({"python": as_python, "rust": as_rust, "ffi": as_ffi}[language].generate())
