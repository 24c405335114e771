import subprocess
import sys

from transformers import Wav2Vec2Model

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


def test_a_real_checkpoint_gives_the_weight_that_transformers_uses(tmp_path):
    run_example("prepare_checkpoint.py", tmp_path / "prepared.safetensors")
    prepared = tenport.load(tmp_path / "prepared.safetensors")
    weight = prepared["wav2vec2.encoder.pos_conv_embed.conv.weight"]
    assert (len(prepared), weight.shape) == (8, (1, 1, 98304, 768))
    true = Wav2Vec2Model.from_pretrained("facebook/wav2vec2-base-960h").encoder.pos_conv_embed.conv.weight
    comparison = tenport.compare(weight, tenport.prepare_conv_weights(true, groups=16, dtype="bfloat8_b"))
    # torch sums the norm in float32, so a value that is close to a tie may round the other way.
    assert comparison.pcc > 0.999999 and comparison.mismatch_count < true.numel() / 1000
