"""Runs a Python program on mock chips: run_on_mock.py PROGRAM [ARGUMENT...].

With PEER_UPLOADS, it writes that file with a line for each tensor that was uploaded.
"""

import os
import runpy
import sys
import zlib
from pathlib import Path

import mock_chip
import mock_mesh  # noqa: F401

from tenport._interop.ttnn.buffers import buffers


def line(tensor):
    devices, parts = buffers(tensor)
    sums = [None if part is None else zlib.crc32(part.raw()) for part in parts]
    form = tensor.dtype, tensor.layout, tensor.shape, tensor.padded_shape, devices, tensor.tensor_topology()
    return " ".join(map(str, (*form, sums))) + "\n"


if __name__ == "__main__":
    del sys.argv[0]
    if path := os.environ.get("PEER_UPLOADS"):
        with mock_chip.uploads() as uploads:
            runpy.run_path(sys.argv[0], run_name="__main__")
        Path(path).write_text("".join(map(line, uploads)))
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")
