"""Eight mock Wormholes as a 2x4 mesh. A process has one cluster, so import this before any other use of ttnn."""

import functools
import os
import tempfile

from mock_chip import ttnn

_CHIPS = range(8)
_LINKS = [(chip, 0, chip + 1, 1) for chip in _CHIPS if chip % 4 < 3] + [(chip, 6, chip + 4, 7) for chip in range(4)]
_CLUSTER = {
    "arch": {chip: "Wormhole" for chip in _CHIPS},
    "chips": {chip: [chip % 4, chip // 4, 0, 0] for chip in _CHIPS},
    "ethernet_connections": [[{"chip": a, "chan": out}, {"chip": b, "chan": back}] for a, out, b, back in _LINKS],
    "chips_with_mmio": [{chip: chip} for chip in _CHIPS],
    "harvesting": {chip: {"noc_translation": "true", "harvest_mask": 1} for chip in _CHIPS},
    "boards": [[{"board_id": (0x18 << 36) + chip}, {"board_type": "n150"}, {"chips": [chip]}] for chip in _CHIPS],
}

_description = tempfile.NamedTemporaryFile("w", suffix=".yaml")
print(_CLUSTER, file=_description, flush=True)
os.environ["TT_METAL_MOCK_CLUSTER_DESC_PATH"] = _description.name


@functools.cache
def __getattr__(name):
    """`device` is the whole mesh. It is opened at first use, so that a program can open a part instead."""
    if name != "device":
        raise AttributeError(name)
    return ttnn.open_mesh_device(ttnn.MeshShape(2, 4), l1_small_size=16384)
