import hashlib
import subprocess
import sys

import tenport
from support import ROOT


def run_example(name, *arguments):
    return subprocess.check_output([sys.executable, ROOT / "examples/python" / name, *arguments], text=True)


def test_the_table_singles_out_the_faulty_op():
    _, *rows, _ = map(str.split, run_example("compare_ops.py", "depthwise_conv").splitlines())
    assert [(row[0], float(row[-2]) > 0.9999) for row in rows] == [
        ("grouped_conv", True),
        ("depthwise_conv", False),
        ("relu", True),
        ("max_with_index", True),
        ("max_with_index", True),
    ]


def test_a_real_checkpoint_gives_ttnns_bytes(tmp_path):
    run_example("prepare_checkpoint.py", tmp_path / "prepared.safetensors")
    prepared = tenport.load(tmp_path / "prepared.safetensors")
    weight = prepared["wav2vec2.encoder.pos_conv_embed.conv.weight_v"]
    assert (len(prepared), weight.shape) == (8, (1, 1, 98304, 768))
    digest = "fce98d95f0c8a5d94c001bb6dc2a220cba6fd62afceca1711c5cb54a3dfe8ace"
    assert hashlib.sha256(weight.raw()).hexdigest() == digest
