import peer
import pytest
import timm
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

import tenport
import tenport.ttnn

ttnn = peer.ttnn


def fold(conv, norm, **options):
    vectors = {"mean": norm.running_mean, "variance": norm.running_var, "scale": norm.weight, "shift": norm.bias}
    return tenport.fold_batch_norm(conv.weight, conv.bias, eps=norm.eps, **vectors, **options)


def test_resnet18_with_folded_batch_norms_gives_torchs_logits():
    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval().requires_grad_(False)
    images = torch.randn(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    expected, layers = model(images), list(model.named_modules())
    pairs = [(layers[at - 1][1], name, norm) for at, (name, norm) in enumerate(layers) if type(norm) is nn.BatchNorm2d]
    for conv, name, norm in pairs:
        theirs = fuse_conv_bn_weights(
            conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        weight, bias = fold(conv, norm)
        packed = (tenport.prepare_conv_weights(each, dtype="bfloat8_b").raw() for each in (weight, theirs[0]))
        assert next(packed) == next(packed)
        conv.weight, conv.bias = (nn.Parameter(each.to_torch(), False) for each in (weight, bias))
        assert torch.equal(conv.weight, theirs[0]) and torch.equal(conv.bias, theirs[1])
        model.set_submodule(name, nn.Identity())
    assert len(pairs) == 20
    torch.testing.assert_close(model(images), expected, atol=1e-4, rtol=0)


@torch.no_grad()
def test_a_grouped_transposed_convolution_folds():
    torch.manual_seed(0)
    conv, norm, x = nn.ConvTranspose2d(6, 9, 3, groups=3), nn.BatchNorm2d(9, affine=False), torch.randn(2, 6, 5, 5)
    norm(conv(x) * 9 + 3)
    weight, bias = (each.to_torch() for each in fold(conv, norm, dim=1, groups=3))
    torch.testing.assert_close(torch.conv_transpose2d(x, weight, bias, groups=3), norm.eval()(conv(x)))


@torch.no_grad()
@pytest.mark.parametrize("dim", [0, 1, 2, None])
def test_weight_norm_on_any_dimension(dim):
    torch.manual_seed(0)
    conv = nn.utils.parametrizations.weight_norm(nn.Conv1d(5, 7, 3), dim=dim)
    stored = conv.parametrizations.weight
    stored.original0.uniform_(1, 2)
    torch.testing.assert_close(tenport.fold_weight_norm(stored.original1, stored.original0).to_torch(), conv.weight)


@pytest.mark.parametrize("target", ["bfloat8_b", "bfloat4_b", "bfloat16"])
@pytest.mark.parametrize("through", [torch.bfloat16, torch.float16, torch.float32])
def test_the_bytes_are_those_of_torch_and_then_ttnn(through, target):
    torch.manual_seed(0)
    codes, scale = (torch.randn(300, 200) * 50).to(torch.float8_e4m3fn), torch.rand(3, 2)
    eager = (codes.float() * scale.repeat_interleave(128, 0).repeat_interleave(128, 1)[:300, :200]).to(through)
    lazy = tenport.scaled(codes, scale, block=(128, 128), dtype=through)
    assert torch.equal(lazy.to_torch(), eager)
    arguments = {"dtype": getattr(ttnn, target), "layout": ttnn.TILE_LAYOUT}
    theirs = ttnn.from_torch(torch.cat([eager, eager[:7]]).T.contiguous(), **arguments)
    ours = tenport.ttnn.from_torch(tenport.concat([lazy, eager[:7]]).T, **arguments)
    assert peer.raw_bytes(ours).tobytes() == peer.raw_bytes(theirs).tobytes()
