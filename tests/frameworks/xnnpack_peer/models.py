"""Every convolution of two pretrained models runs in XNNPACK on Tenport's panels, and on its own, on its real input.

Tenport folds each norm, quantises and packs in one pass. XNNPACK's own weights are folded and quantised by torch.
"""

import sys
import warnings

import numpy as np
import timm
import torch
from xnnpack import Layer, Operator, tiles_of

import tenport

MODELS = "mobilenetv2_100.ra_in1k", "resnext50_32x4d.a1h_in1k"


def convolutions(model):
    """Each with its norm, and its input as [H, W, C]."""
    inputs, modules = {}, [each for each in model.modules() if isinstance(each, torch.nn.Conv2d | torch.nn.BatchNorm2d)]
    for conv in modules[::2]:
        conv.register_forward_pre_hook(lambda conv, given: inputs.update({conv: given[0][0].permute(1, 2, 0).clone()}))
    model(torch.randn(1, 3, 96, 96, generator=torch.Generator().manual_seed(0)))
    return [(conv, norm, inputs[conv].numpy()) for conv, norm in zip(modules[::2], modules[1::2], strict=True)]


def agrees(layer, weight, image):
    """`weight` is the lazy value that stands for the layer's."""
    panels = tenport.prepare_conv_weights(weight, layer.groups, **layer.options(tiles_of(layer)))
    theirs = Operator(layer)(image)
    ours = Operator(layer.zeroed(), np.frombuffer(panels.raw(), np.uint8))(image)
    return theirs.any() and np.array_equal(ours, theirs)


def check(conv, norm, image):
    """Whether each dtype agrees."""
    statistics = {"mean": norm.running_mean, "variance": norm.running_var, "scale": norm.weight, "shift": norm.bias}
    statistics = {name: vector.detach() for name, vector in statistics.items()}
    lazy, bias = tenport.fold_batch_norm(conv.weight.detach(), **statistics, eps=norm.eps)
    folded, bias = torch.nn.utils.fuse_conv_bn_eval(conv, norm).weight.detach(), bias.to_numpy()
    window = {"stride": conv.stride[0], "padding": conv.padding[0]}
    for dtype in "float32", "float16":
        layer = Layer(folded.numpy(), conv.groups, bias, dtype=dtype, **window)
        yield dtype, agrees(layer, lazy, image.astype(dtype))

    codes, scale = tenport.quantize(lazy, "int8", dim=0)
    scale, zero_point = scale.to_numpy(), -5
    own = torch.quantize_per_channel(
        folded, torch.tensor(scale), torch.zeros(len(scale), dtype=torch.long), 0, torch.qint8
    )
    input_scale = abs(image).max() / 120
    output_scale = abs(Operator(Layer(folded.numpy(), conv.groups, bias, **window))(image)).max() / 127
    bias = np.clip(np.rint(bias / (input_scale * scale.astype(float))), -(2**30), 2**30).astype(np.int32)
    layer = Layer(own.int_repr().numpy(), conv.groups, bias, input_scale * scale / output_scale, zero_point, **window)
    yield "int8", agrees(layer, codes, (np.rint(image / input_scale) + zero_point).astype(np.int8))


def main():
    warnings.simplefilter("ignore", UserWarning)  # torch deprecates its quantised tensors.
    torch.set_grad_enabled(False)
    failed = False
    for name in MODELS:
        layers = convolutions(timm.create_model(name, pretrained=True).eval())
        wrong = [f"{dtype} {layer[0]}" for layer in layers for dtype, is_equal in check(*layer) if not is_equal]
        print(*wrong, f"{name}: {len(layers)} convolutions in float32, float16 and int8, {len(wrong)} differ", sep="\n")
        failed |= bool(wrong)
    sys.exit(failed)


if __name__ == "__main__":
    main()
