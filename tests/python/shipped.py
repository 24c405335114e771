"""Small quantised models, written without their packages. tests/frameworks holds them to the real ones."""

import json

import numpy as np

import tenport

FP8 = {"quant_method": "fp8", "weight_block_size": [2, 4]}
# All exact in float8_e4m3fn, and in bfloat16 once they are scaled.
CODES = np.arange(-7, 8, dtype=np.float32).reshape(3, 5)
SCALES = np.array([[1, 2], [0.5, 3]], np.float32)
WEIGHT = CODES * SCALES.repeat(2, 0).repeat(4, 1)[:3, :5]


def fp8(values):
    return tenport.from_dlpack(values).convert("float8_e4m3fn")


def fp8_tensors():
    return {"a.weight": fp8(CODES), "a.weight_scale_inv": SCALES, "norm.weight": np.ones(3, np.float32)}


def write_model(folder, tensors, quantization=None, **config):
    folder.mkdir(exist_ok=True)
    tenport.save(folder / "model.safetensors", tensors)
    config |= {"quantization_config": quantization} if quantization else {}
    (folder / "config.json").write_text(json.dumps(config, indent=2, ensure_ascii=False))
    return folder


def floats(tensor):
    return tensor.convert("float32").to_numpy()
