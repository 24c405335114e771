"""Writes tenport_ffi.h: `python3 tools/bindings FILE`."""

import sys
from pathlib import Path

import as_ffi

Path(sys.argv[1]).write_text(as_ffi.generate())
