"""Has llama-quantize give each of ggml's types to a weight, and holds our values to the `gguf` package's.

Its argument is the prefix of llama.cpp.
"""

import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "python"))

import gguf
import numpy as np

import tenport
from ggml_blocks import KINDS, assert_same_bits, values_of

WIDTH, LAYERS = 256, 4
PARTS = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
NAMES = dict(zip(KINDS, (f"blk.{layer}.{part}.weight" for layer in range(LAYERS) for part in PARTS), strict=False))
WEIGHTS = {
    name: np.random.default_rng(seed).standard_t(8, (WIDTH, WIDTH)).astype(np.float32) / 50
    for seed, name in enumerate(NAMES.values())
}


def write_model(path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(LAYERS)
    writer.add_context_length(WIDTH)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    for name, weight in WEIGHTS.items():
        writer.add_tensor(name, weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_importance(path: Path) -> None:
    """The smallest types need each column's importance. Here all are alike."""
    columns = struct.pack("<2i", 1, WIDTH) + np.ones(WIDTH, np.float32).tobytes()
    entries = (struct.pack("<i", len(name)) + name.encode() + columns for name in WEIGHTS)
    path.write_bytes(struct.pack("<i", len(WEIGHTS)) + b"".join(entries))


def quantize(prefix: Path, folder: Path) -> Path:
    model, importance, result = folder / "f32.gguf", folder / "importance.dat", folder / "each.gguf"
    write_model(model)
    write_importance(importance)
    types = [word for dtype, name in NAMES.items() for word in ("--tensor-type", f"{name}={dtype}")]
    command = [prefix / "bin/llama-quantize", "--imatrix", importance, *types, model, result, "Q8_0"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return result


def check(path: Path) -> None:
    theirs, ours = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}, tenport.load(path)
    for dtype, name in NAMES.items():
        assert theirs[name].tensor_type == KINDS[dtype] and ours[name].dtype == dtype, name
        assert_same_bits(ours[name], values_of(theirs[name].data, dtype))
        # The ternary types are for weights that are ternary already.
        if not dtype.startswith("tq"):
            tenport.assert_close(ours[name], WEIGHTS[name])
    print(f"{len(NAMES)} types have the package's values, with TENPORT_ISA={os.environ['TENPORT_ISA']}")


if __name__ == "__main__":
    if sys.argv[1].endswith(".gguf"):
        check(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            path = quantize(Path(sys.argv[1]), Path(folder))
            for kernel_set in ["portable", "avx2", ""]:
                subprocess.run(
                    [sys.executable, __file__, path], env=os.environ | {"TENPORT_ISA": kernel_set}, check=True
                )
