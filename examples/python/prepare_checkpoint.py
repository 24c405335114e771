"""Prepares every convolution weight of a wav2vec2 checkpoint as a tiled matrix, and saves them to be mapped back."""

import argparse
import json
from pathlib import Path

from huggingface_hub import hf_hub_download
from tqdm import tqdm

import tenport


def model_file(model: str, name: str) -> Path:
    return Path(model, name) if Path(model).is_dir() else Path(hf_hub_download(model, name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the safetensors file to write")
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h", help="a Hugging Face model, or its folder")
    parser.add_argument("--dtype", default="bfloat8_b")
    arguments = parser.parse_args()

    config = json.loads(model_file(arguments.model, "config.json").read_text())
    checkpoint = tenport.load(model_file(arguments.model, "model.safetensors"))
    weights = {name: checkpoint[name] for name in checkpoint if name.endswith("conv.weight")}
    # Weight normalisation keeps a weight as its direction, weight_v, and its magnitude, weight_g.
    for name in (name.removesuffix("_v") for name in checkpoint if name.endswith("conv.weight_v")):
        weights[name] = tenport.fold_weight_norm(checkpoint[f"{name}_v"], checkpoint[f"{name}_g"])

    prepared = {}
    for name, weight in tqdm(weights.items(), unit="weight"):
        groups = config["num_conv_pos_embedding_groups"] if "pos_conv" in name else 1
        prepared[name] = tenport.prepare_conv_weights(weight, groups=groups, dtype=arguments.dtype)
    tenport.save(arguments.output, prepared)
    for name, weight in prepared.items():
        print(f"{name:56}{weights[name].shape!s:16} -> {weight.shape!s:20}{weight.nbytes:12,} bytes")


if __name__ == "__main__":
    main()
