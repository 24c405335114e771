"""Prepares every convolution of ResNet-50 for ttnn through tenport.ttnn, and through ttnn itself to compare.

It needs a Tenstorrent device. `make demo-ttnn` runs it on a mock one.
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import torch
import ttnn
from huggingface_hub import hf_hub_download

import tenport
import tenport.ttnn


def convolutions(checkpoint: tenport.Checkpoint) -> Iterator[tuple[str, int, int]]:
    """Each weight's name, with its input's side and its stride, for an image of 224 x 224."""
    yield "conv1.weight", 224, 2
    side = 56
    for stage in range(1, 5):
        for block in range(sum(name.startswith(f"layer{stage}.") and "conv1" in name for name in checkpoint)):
            prefix, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            if block == 0:
                yield f"{prefix}.downsample.0.weight", side, stride
            yield f"{prefix}.conv1.weight", side, 1
            yield f"{prefix}.conv2.weight", side, stride
            side //= stride
            yield f"{prefix}.conv3.weight", side, 1


def prepare(library: Any, weight: ttnn.Tensor, side: int, stride: int, device: ttnn.MeshDevice) -> ttnn.Tensor:
    """`library` is ttnn or tenport.ttnn: the call is the same."""
    out_channels, in_channels, kernel, _ = weight.shape
    return library.prepare_conv_weights(
        weight_tensor=weight,
        weights_format="OIHW",
        input_memory_config=ttnn.L1_MEMORY_CONFIG,
        input_layout=ttnn.ROW_MAJOR_LAYOUT,
        input_dtype=ttnn.bfloat16,
        in_channels=in_channels,
        out_channels=out_channels,
        batch_size=1,
        input_height=side,
        input_width=side,
        kernel_size=(kernel, kernel),
        stride=(stride, stride),
        padding=(kernel // 2, kernel // 2),
        dilation=(1, 1),
        groups=1,
        has_bias=True,
        device=device,
        conv_config=ttnn.Conv2dConfig(weights_dtype=ttnn.bfloat8_b),
    )


def stored(prepared: ttnn.Tensor) -> tuple[object, ...]:
    return prepared.shape, prepared.padded_shape, bytes(tenport.from_dlpack(prepared.cpu()).raw())


def main(device: ttnn.MeshDevice, model: str) -> bool:
    checkpoint = tenport.load(hf_hub_download(model, "model.safetensors"))
    seconds, equal, layers = {tenport.ttnn: 0.0, ttnn: 0.0}, 0, list(convolutions(checkpoint))
    for name, side, stride in layers:
        weight, results = ttnn.from_torch(torch.from_dlpack(checkpoint[name])), []
        for library in seconds:
            start = time.perf_counter()
            results.append(prepare(library, weight, side, stride, device))
            seconds[library] += time.perf_counter() - start
        equal += stored(results[0]) == stored(results[1])
    for library, elapsed in seconds.items():
        print(f"{library.__name__:13}{elapsed * 1e3:7.1f} ms")
    print(f"{equal} of {len(layers)} weights equal ttnn's, in bytes and shapes")
    return equal == len(layers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="timm/resnet50.a1_in1k", help="a timm ResNet with bottleneck blocks")
    raise SystemExit(not main(ttnn.open_device(device_id=0, l1_small_size=16384), parser.parse_args().model))
