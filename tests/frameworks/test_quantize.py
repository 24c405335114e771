"""`tenport.quantize` against torch's observers and quantisers."""

import pytest
import timm
import torch
from torch import nn
from torch.ao.quantization import MinMaxObserver, PerChannelMinMaxObserver
from torch.nn.utils.fusion import fuse_conv_bn_weights

import tenport

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


def torch_scale(values, dim):
    limits = {"dtype": torch.qint8, "quant_min": -127, "quant_max": 127}
    if dim is None:
        observer = MinMaxObserver(qscheme=torch.per_tensor_symmetric, **limits)
    else:
        observer = PerChannelMinMaxObserver(dim % values.ndim, qscheme=torch.per_channel_symmetric, **limits)
    observer(values)
    return observer.calculate_qparams()[0].squeeze(0 if dim is None else ())


def torch_codes(values, scale, dim):
    if dim is None:
        return torch.quantize_per_tensor(values, float(scale), 0, torch.qint8).int_repr()
    zeros = torch.zeros(len(scale), dtype=torch.int64)
    return torch.quantize_per_channel(values, scale, zeros, dim % values.ndim, torch.qint8).int_repr()


def assert_as_torch(source, values, dim):
    codes, scale = (each.to_torch() for each in tenport.quantize(source, torch.int8, dim=dim))
    assert torch.equal(scale, torch_scale(values, dim)) and torch.equal(codes, torch_codes(values, scale, dim))


@pytest.mark.parametrize("dim", [None, 0, 1, -1])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
def test_scales_and_codes_are_torchs(dtype, dim):
    torch.manual_seed(0)
    values = torch.randn(130, 67, 5, 7, dtype=torch.float64) * torch.logspace(-9, 3, 130).view(-1, 1, 1, 1)
    values[3] = values[:, 5] = 0
    assert_as_torch(values.to(dtype), values.to(dtype).float(), dim)


def test_values_at_and_next_to_ties_round_as_in_torch():
    torch.manual_seed(0)
    scale = torch.cat([torch.tensor([1, 0.25]), torch.rand(198) + 1e-3]).double() / 3
    ties = ((torch.arange(-135, 135) + 0.5) * scale[:, None]).float()
    values = torch.cat([(ties.view(torch.int32) + ulps).view(torch.float32) for ulps in range(-2, 3)], 1)
    values[:, :4] = torch.tensor([3e38, -3e38, 3e9, -3e9])
    codes, used = (each.to_torch() for each in tenport.quantize(values, dim=0, scale=scale))
    assert torch.equal(codes, torch_codes(values, scale, 0)) and torch.equal(used, scale.float())
    assert not torch.equal(codes, (values / used[:, None]).round().clamp(-128, 127)), (
        "these values tell the rules apart"
    )
    for row, own in zip(values, scale.tolist(), strict=True):
        assert torch.equal(tenport.quantize(row, scale=own)[0].to_torch(), torch_codes(row, own, None))


def test_every_folded_weight_of_resnet18():
    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval().requires_grad_(False)
    layers = list(model.modules())
    pairs = [(layers[at - 1], norm) for at, norm in enumerate(layers) if type(norm) is nn.BatchNorm2d]
    assert len(pairs) == 20
    for conv, norm in pairs:
        mean, variance = norm.running_mean, norm.running_var
        ours = tenport.fold_batch_norm(conv.weight, mean=mean, variance=variance, scale=norm.weight, eps=norm.eps)
        theirs = fuse_conv_bn_weights(conv.weight, None, mean, variance, norm.eps, norm.weight, norm.bias)
        assert_as_torch(ours[0], theirs[0], 0)
