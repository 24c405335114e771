"""ttnn's public calls on a mock chip, with the bytes that they upload. Import this before `peer` and `ttnn`.

PEER_ARCH=blackhole picks a 13x10 Blackhole. The default is an 8x8 Wormhole.
"""

import atexit
import contextlib
import ctypes
import functools
import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
import types
from pathlib import Path

ARCH = os.environ.get("PEER_ARCH", "wormhole")

_WORK = Path(tempfile.mkdtemp(prefix="ttnn-mock-chip-"))
atexit.register(shutil.rmtree, _WORK, ignore_errors=True)
_PACKAGE = Path(importlib.util.find_spec("ttnn").origin).parent


def _make_runtime_root():
    """The wheel's files, and a stand-in for the RISC-V compiler, which opening a device asks for its version."""
    root = _WORK / "root"
    compiler = root / "runtime/sfpi/compiler/bin/riscv-tt-elf-g++"
    compiler.parent.mkdir(parents=True)
    compiler.write_text('#!/bin/sh\necho none\n[ "$1" = --version ]\n')
    compiler.chmod(0o755)
    for part in ("tt_metal", "ttnn", "runtime/hw"):
        (root / part).symlink_to(_PACKAGE / part)
    return root


def _load_tap():
    source, library = Path(__file__).with_name("tap.cpp"), _WORK / "tap.so"
    subprocess.run(["g++", "-std=c++20", "-O1", "-shared", "-fPIC", source, "-o", library], check=True)
    return ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)


_TAP = _load_tap()
os.environ.update(
    TT_METAL_RUNTIME_ROOT=str(_make_runtime_root()), TT_METAL_CACHE=str(_WORK), TT_METAL_LOGS_PATH=str(_WORK)
)

import peer  # noqa: E402
from peer import ttnn  # noqa: E402

ctypes.c_void_p.in_dll(_TAP, "tap_library").value = ctypes.CDLL(str(_PACKAGE / "build/lib/_ttnncpp.so"))._handle
_KEEP_ON_HOST = ctypes.c_int.in_dll(_TAP, "tap_keep_on_host")
_NEXT_UPLOAD = ctypes.c_void_p.in_dll(_TAP, "tap_next_upload")

if ARCH == "blackhole":
    (_WORK / "cluster.yaml").write_text(
        "arch: {0: Blackhole}\n"
        "chips: {}\n"
        "chip_unique_ids: {0: 1}\n"
        "ethernet_connections: []\n"
        "chips_with_mmio: [0: 0]\n"
        "harvesting: {0: {noc_translation: true, harvest_mask: 0, dram_harvesting_mask: 0,"
        " eth_harvesting_mask: 288, pcie_harvesting_mask: 2}}\n"
        f"boards: [[{{board_id: {0x40 << 36}}}, {{board_type: p150}}, {{chips: [0]}}]]\n"
    )
    os.environ["TT_METAL_MOCK_CLUSTER_DESC_PATH"] = str(_WORK / "cluster.yaml")


@functools.cache
def device():
    return ttnn.open_device(device_id=0, l1_small_size=16384)


@contextlib.contextmanager
def uploads_kept_on_host():
    """A mock chip stores nothing, so within this `ttnn.to_device` returns what it was to upload."""
    _KEEP_ON_HOST.value = 1
    try:
        yield
    finally:
        _KEEP_ON_HOST.value = 0


@contextlib.contextmanager
def uploads():
    """A list that gets each host tensor as it is uploaded, by the program or from inside an op."""
    found, outer = [], _NEXT_UPLOAD.value

    @ctypes.CFUNCTYPE(ctypes.c_void_p)
    def next_upload():
        found.append(peer.placeholder())
        return peer.address(found[-1]).value

    _NEXT_UPLOAD.value = ctypes.cast(next_upload, ctypes.c_void_p).value
    try:
        yield found
    finally:
        _NEXT_UPLOAD.value = outer


@contextlib.contextmanager
def dry_run():
    """Ops make all their checks but run no kernel. The result gets the `shapes` of the tensors that they made."""
    run, kept = types.SimpleNamespace(), _KEEP_ON_HOST.value
    _KEEP_ON_HOST.value = 0
    ttnn.graph.begin_graph_capture(ttnn.graph.RunMode.NO_DISPATCH)
    try:
        yield run
    finally:
        tensors = (node["params"] for node in ttnn.graph.end_graph_capture() or () if node["node_type"] == "tensor")
        run.shapes = [tuple(map(int, re.findall(r"\d+", tensor["shape"]))) for tensor in tensors]
        _KEEP_ON_HOST.value = kept
