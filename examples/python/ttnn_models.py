"""ResNet-50, MobileNetV2 and a grouped layer on two chips, in plain ttnn. The convolutions get host weights.

Each chip takes one image. `make demo-ttnn` runs this on mock chips, which compute nothing.
"""

import argparse
import time
from typing import NamedTuple

import timm
import torch
import ttnn
from torch import nn
from ttnn.model_preprocessing import fold_batch_norm2d_into_conv2d, preprocess_linear_bias, preprocess_linear_weight

RELU, RELU6 = (ttnn.UnaryWithParam(kind) for kind in (ttnn.UnaryOpType.RELU, ttnn.UnaryOpType.RELU6))


class Image(NamedTuple):
    values: ttnn.Tensor
    side: int


class Conv:
    """Keeps the prepared weight and bias that its first call returns."""

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d, activation: ttnn.UnaryWithParam | None = None) -> None:
        weight, bias = fold_batch_norm2d_into_conv2d(conv, norm)
        self.weight, self.bias = ttnn.from_torch(weight), ttnn.from_torch(bias.reshape(1, 1, 1, -1))
        self.conv, self.activation = conv, activation

    def __call__(self, x: Image) -> Image:
        names = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "groups")
        layout = ttnn.TensorMemoryLayout.HEIGHT_SHARDED if x.side > 28 else ttnn.TensorMemoryLayout.BLOCK_SHARDED
        config = ttnn.Conv2dConfig(
            weights_dtype=ttnn.bfloat8_b, activation=self.activation, shard_layout=layout, reshard_if_not_optimal=True
        )
        y, (side, _), (self.weight, self.bias) = ttnn.conv2d(
            input_tensor=x.values,
            weight_tensor=self.weight,
            bias_tensor=self.bias,
            device=x.values.device(),
            batch_size=1,
            input_height=x.side,
            input_width=x.side,
            conv_config=config,
            return_output_dim=True,
            return_weights_and_bias=True,
            **{name: getattr(self.conv, name) for name in names},
        )
        return Image(y, side)


class Classifier:
    def __init__(self, linear: nn.Linear, device: ttnn.MeshDevice) -> None:
        self.weight = preprocess_linear_weight(linear.weight, dtype=ttnn.bfloat8_b).to(device)
        self.bias = preprocess_linear_bias(linear.bias, dtype=ttnn.bfloat8_b).to(device)

    def __call__(self, x: Image) -> ttnn.Tensor:
        pixels = ttnn.to_memory_config(x.values, ttnn.L1_MEMORY_CONFIG)
        return ttnn.linear(ttnn.mean(pixels, dim=2, keepdim=True), self.weight, bias=self.bias)


def add(x: Image, skip: Image, *activations: ttnn.UnaryWithParam) -> Image:
    beside = ttnn.to_memory_config(skip.values, x.values.memory_config())
    return Image(ttnn.add(x.values, beside, activations=list(activations)), x.side)


def resnet50(model: nn.Module, x: Image) -> ttnn.Tensor:
    x = Conv(model.conv1, model.bn1, RELU)(x)
    window = {"kernel_size": (3, 3), "stride": (2, 2), "padding": (1, 1), "dilation": (1, 1)}
    x = Image(ttnn.max_pool2d(x.values, 1, x.side, x.side, 64, **window), x.side // 2)
    for block in (*model.layer1, *model.layer2, *model.layer3, *model.layer4):
        skip = Conv(*block.downsample)(x) if block.downsample else x
        x = Conv(block.conv1, block.bn1, RELU)(x)
        x = Conv(block.conv2, block.bn2, RELU)(x)
        x = add(Conv(block.conv3, block.bn3)(x), skip, RELU)
    return Classifier(model.fc, x.values.device())(x)


def mobilenet_v2(model: nn.Module, x: Image) -> ttnn.Tensor:
    first, *blocks = (block for stage in model.blocks for block in stage)
    x = Conv(model.conv_stem, model.bn1, RELU6)(x)
    x = Conv(first.conv_pw, first.bn2)(Conv(first.conv_dw, first.bn1, RELU6)(x))
    for block in blocks:
        y = Conv(block.conv_pw, block.bn1, RELU6)(x)
        y = Conv(block.conv_dw, block.bn2, RELU6)(y)
        y = Conv(block.conv_pwl, block.bn3)(y)
        x = add(y, x) if block.has_skip else y
    return Classifier(model.classifier, x.values.device())(Conv(model.conv_head, model.bn2, RELU6)(x))


def grouped(model: nn.Module, x: Image) -> ttnn.Tensor:
    """Each chip has its own half of the output channels."""
    device = x.values.device()
    weight = ttnn.from_torch(model.weight, mesh_mapper=ttnn.ShardTensorToMesh(device, 0))
    return ttnn.conv2d(
        input_tensor=x.values,
        weight_tensor=weight,
        device=device,
        in_channels=model.in_channels,
        out_channels=model.out_channels // device.get_num_devices(),
        batch_size=1,
        input_height=x.side,
        input_width=x.side,
        kernel_size=model.kernel_size,
        groups=model.groups,
        conv_config=ttnn.Conv2dConfig(weights_dtype=ttnn.bfloat8_b),
    )


# Each with what loads its weights, and its input's channels and side.
MODELS = {
    "resnet50": (resnet50, lambda: timm.create_model("resnet50.a1_in1k", pretrained=True), 3, 224),
    "mobilenet_v2": (mobilenet_v2, lambda: timm.create_model("mobilenetv2_100.ra_in1k", pretrained=True), 3, 224),
    "grouped": (grouped, lambda: nn.Conv2d(512, 1024, 3, groups=32), 512, 14),
}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=f"any of {', '.join(MODELS)}; by default all")
    names = parser.parse_args().models
    torch.manual_seed(0)
    device = ttnn.open_mesh_device(ttnn.MeshShape(1, 2), l1_small_size=32768)
    for name in names:
        run, load, channels, side = MODELS[name]
        model, images = load().eval(), torch.rand(2, side, side, channels)
        start = time.perf_counter()
        x = ttnn.from_torch(images, ttnn.bfloat16, device=device, mesh_mapper=ttnn.ShardTensorToMesh(device, 0))
        y = ttnn.to_torch(run(model, Image(x, side)), mesh_composer=ttnn.ConcatMeshToTensor(device, 0))
        print(f"{name}: {list(y.shape)} after a first pass of {(time.perf_counter() - start) * 1e3:.1f} ms")
        device.clear_program_cache()
    ttnn.close_mesh_device(device)


if __name__ == "__main__":
    main()
