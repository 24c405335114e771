"""Layers of real models and random ones, each with a config in the terms of `tenport.plan_conv_weights`."""

import itertools
import math

import numpy as np

from tenport import ConvLayer


def conv(c, o, size, k, s=1, groups=1, p=None):
    p = k // 2 if p is None else p
    return ConvLayer(c, o, (size, size), (k, k), (s, s), (p, p), groups=groups, has_bias=True)


def conv1d(c, o, length, k, s=1, p=0, groups=1, bias=False):
    return ConvLayer(c, o, (1, length), (1, k), (1, s), (0, p), groups=groups, has_bias=bias)


def upconv(c, size):
    return conv(c, c // 2, size, 2, 2, p=0)._replace(transposed=True)


MODELS = {
    "resnet50": [conv(3, 64, 224, 7, 2), conv(64, 64, 56, 1), conv(64, 64, 56, 3), conv(64, 256, 56, 1),
                 conv(128, 128, 56, 3, 2), conv(256, 512, 56, 1, 2), conv(128, 128, 28, 3), conv(512, 128, 28, 1),
                 conv(256, 256, 28, 3, 2), conv(256, 256, 14, 3), conv(1024, 256, 14, 1), conv(512, 512, 14, 3, 2),
                 conv(1024, 2048, 14, 1, 2), conv(512, 512, 7, 3), conv(512, 2048, 7, 1)],
    "mobilenet_v2": [conv(3, 32, 224, 3, 2), conv(32, 32, 112, 3, 1, 32), conv(32, 16, 112, 1), conv(16, 96, 112, 1),
                     conv(96, 96, 112, 3, 2, 96), conv(24, 144, 56, 1), conv(144, 144, 56, 3, 1, 144),
                     conv(144, 24, 56, 1), conv(192, 192, 28, 3, 1, 192), conv(384, 384, 14, 3, 1, 384),
                     conv(576, 576, 14, 3, 2, 576), conv(960, 960, 7, 3, 1, 960), conv(960, 160, 7, 1),
                     conv(320, 1280, 7, 1)],
    "resnext50": [conv(128, 128, 56, 3, 1, 32), conv(256, 256, 56, 3, 2, 32), conv(256, 256, 28, 3, 1, 32),
                  conv(512, 512, 14, 3, 1, 32), conv(1024, 1024, 14, 3, 2, 32), conv(1024, 1024, 7, 3, 1, 32)],
    "wav2vec2": [conv1d(1, 512, 16000, 10, 5), conv1d(512, 512, 3199, 3, 2), conv1d(512, 512, 399, 3, 2),
                 conv1d(512, 512, 99, 2, 2), conv1d(768, 768, 49, 128, 1, 64, 16, True)],
    "depthwise_1d": [conv1d(512, 512, 256, 31, 1, 15, 512), conv1d(1536, 1536, 128, 4, 1, 3, 1536),
                     conv1d(256, 256, 4096, 7, 1, 3, 256), conv1d(512, 512, 256, 7, 1, 3, 512, True)],
    "patch": [conv(3, 768, 224, 16, 16, p=0), conv(3, 768, 224, 32, 32, p=0), conv(3, 1024, 224, 14, 14, p=0),
              conv(3, 96, 224, 4, 4, p=0), conv(96, 192, 56, 2, 2, p=0)],
    "unet": [conv(3, 64, 256, 3), conv(64, 64, 256, 3), conv(128, 128, 128, 3), conv(512, 256, 64, 3),
             conv(1024, 512, 32, 3), conv(64, 1, 256, 1), conv(4, 320, 64, 3), conv(320, 320, 64, 3),
             upconv(1024, 16), upconv(256, 64), upconv(128, 128)],
}  # fmt: skip
REAL_LAYERS = [layer for layers in MODELS.values() for layer in layers]
SHARD_LAYOUTS = ("height", "block", "width", None)


def real_cases():
    tiled = {"input_tiled": True, "weights_dtype": "bfloat8_b"}
    choices = itertools.product(SHARD_LAYOUTS, (True, False), ({}, tiled))
    configs = [{"shard_layout": shard, "input_in_l1": in_l1, **form} for shard, in_l1, form in choices]
    return [(layer, config) for layer in REAL_LAYERS for config in configs]


def weight_shape(layer):
    first, second = (layer.in_channels, layer.out_channels)[:: 1 if layer.transposed else -1]
    return (first, second // layer.groups, *layer.kernel_size)


def values(shape):
    """float32 values that no library's random generator can change, most of which bfloat16 must round."""
    hashes = np.arange(1, math.prod(shape) + 1, dtype=np.uint32) * np.uint32(2654435761)
    return (hashes.view(np.int32) >> 12).astype(np.float32).reshape(shape) / 2**19


def random_stem(rng):
    """Few channels and a large image, which ttnn slices."""
    side, kernel = rng.choice([224, 320, 384, 512, 640, 1024]), rng.choice([3, 3, 4, 6, 7])
    layer = conv(
        rng.choice([1, 3, 3, 4, 12, 20, 48]), rng.choice([16, 32, 48, 64]), side, kernel, rng.choice([1, 2, 2])
    )
    return layer._replace(input_size=(side, rng.choice([side, side, side // 2, 1280])), has_bias=rng.random() < 0.5)


def random_depthwise_1d(rng):
    """Its weight depends on the number of slices."""
    channels, taps = rng.choice([20, 64, 96, 256, 512, 768, 1536]), rng.choice([2, 3, 4, 7, 9, 15])
    layer = conv1d(channels, channels, rng.randint(64, (8 << 20) // channels // taps), taps, 1, taps // 2, channels)
    return layer._replace(dilation=(1, rng.choice([1, 1, 1, 2])), batch_size=rng.choice([1, 1, 2]))


def random_layer(rng):
    c, o = (rng.choice([1, 3, 8, 16, 24, 32, 40, 64, 96, 144, 160, 256, 320, rng.randint(1, 300)]) for _ in "co")
    groups = rng.choice([g for g in (1, 1, 1, 2, 4, 8) if c % g == o % g == 0])
    if rng.random() < 0.2:
        o = groups = c
    kernel, stride = (rng.randint(1, 4), rng.randint(1, 4)), (rng.randint(1, 2), rng.randint(1, 2))
    kernel, stride = rng.choice([(kernel, stride)] * 2 + [((3, 3), (1, 1)), ((1, 1), (1, 1)), (kernel, kernel)])
    size = tuple(rng.choice([8, 12, 14, 28, 56, 96, 224, rng.randint(8, 300), 720]) for _ in "hw")
    padding = [rng.choice([0, k // 2]) for k in kernel]
    padding = rng.choice([padding, padding, [rng.randrange(k) for k in kernel for _ in "ba"]])
    if rng.random() < 0.25:
        size, kernel, stride = (1, size[1] * rng.choice([1, 20])), (1, kernel[1]), (1, stride[1])
        padding[: len(padding) // 2] = [0] * (len(padding) // 2)
    dilation, batch = (rng.choice([1, 1, 1, 2]), rng.choice([1, 1, 1, 2])), rng.choice([1, 1, 2, 8])
    dilation = (1, dilation[1]) if size[0] == 1 else dilation
    layer = ConvLayer(c, o, size, kernel, stride, tuple(padding), dilation, groups, batch, rng.random() < 0.5)
    if rng.random() < 0.15:
        layer = layer._replace(transposed=True, output_padding=tuple(rng.choice([0, s - 1]) for s in stride))
    return layer


def random_config(rng, layer):
    """Mostly one that ttnn can run."""

    def sometimes(chance, *choices):
        return rng.choice(choices or [True]) if rng.random() < chance else None

    shard, tiled = rng.choice([*SHARD_LAYOUTS, None]), rng.random() < 0.5
    place = rng.choice(["dram", "dram", "dram", "l1", "l1", "sharded"])
    pixels = layer.batch_size * math.prod(layer.input_size)
    # A core cannot count more tiles.
    if shard == "width" and place != "dram" and pixels > 1 << 15:
        shard = "block"
    if shard == "width" and layer.groups == layer.in_channels and layer.input_size[0] == 1 and not layer.has_bias:
        shard = rng.choice(["height", "height", "width"])
    padding = layer.padding if len(layer.padding) == 4 else [side for side in layer.padding for _ in "ba"]
    padded = [size + sum(padding[2 * axis : 2 * axis + 2]) for axis, size in enumerate(layer.input_size)]
    sides = zip(padded, layer.kernel_size, layer.stride, layer.dilation, strict=True)
    can_fold = all(
        size % stride == 0 and stride <= kernel and dilation == 1 for size, kernel, stride, dilation in sides
    )
    can_fold &= not (tiled and any(padding))
    can_reuse = shard == "height" and layer.stride == layer.dilation == (1, 1) and pixels > 2048 * 64
    config = {
        "shard_layout": shard,
        "weights_dtype": rng.choice(["bfloat16", "float32", "bfloat8_b", "bfloat4_b"]),
        "input_dtype": rng.choice(["bfloat16", "bfloat16", "float32"] + ["bfloat8_b"] * tiled),
        "output_dtype": sometimes(0.2, "bfloat16", "float32", "bfloat8_b"),
        "input_tiled": tiled,
        "input_in_l1": place != "dram",
        "act_block_h_override": sometimes(0.5 * (shard != "width" and pixels > 2048), 32, 64, 96, 128),
        "act_block_w_div": sometimes(0.1 * (shard == "width" and layer.kernel_size[1] % 2 == 0), 2),
        "enable_kernel_stride_folding": sometimes(0.3, False, can_fold and (place != "dram" or rng.random() < 0.2)),
        "enable_activation_reuse": sometimes(0.5 * can_reuse),
        "reshard_if_not_optimal": sometimes(0.15 * (place != "sharded" or bool(shard))),
        "slice_type": sometimes(
            0.25 * (place == "dram"), "l1_full", "dram_width", "dram_height" if padded[0] > 3 else None
        ),
    }
    switches = "transpose_shards full_inner_dim enable_act_double_buffer enable_weights_double_buffer"
    switches += " config_tensors_in_dram output_row_major packer_l1_acc fp32_dest_acc_en"
    config |= {name: sometimes(0.2) for name in switches.split()}
    if config["output_row_major"] and (config["output_dtype"] or config["input_dtype"]) == "bfloat8_b":
        config["output_dtype"] = "bfloat16"
    if config["slice_type"] not in (None, "l1_full"):
        is_long = config["slice_type"] == "dram_height" or padded[1] > 128 * layer.stride[1]
        config["num_slices"] = sometimes(0.6, 1, *(2, 3) * is_long)
    if shard == "block" and place == "l1" and pixels > 4096 and rng.random() < 0.15:
        config |= {"output_grid_x": rng.randint(1, 8), "output_grid_y": 8, "transpose_shards": False}
    elif shard and not config["reshard_if_not_optimal"] and rng.random() < 0.1:
        x, y = (rng.randint(1, 8), rng.randint(1, 8)) if shard == "block" else (8, rng.randint(1, 8))
        config |= {"override_sharding_config": shard != "width" or None, "core_grid_x": x, "core_grid_y": y}
    if place != "dram" and not can_fold and rng.random() < 0.15:
        config["input_channels"] = -(-layer.in_channels // 16) * 16
    if place == "sharded":
        config |= random_shards(rng, shard, tiled, pixels, config.get("input_channels", layer.in_channels))
    return {name: value for name, value in config.items() if value or (value is False and "folding" in name)}


def random_shards(rng, shard, tiled, pixels, channels):
    layout = rng.choice([shard or "block", rng.choice(SHARD_LAYOUTS[: 2 + (pixels < 1 << 15)])])
    col_major = rng.random() < (0.3 if layout == "block" else 0.1 * bool(shard))
    unit, rows = 32 if tiled or layout == "width" else rng.choice([8, 16, 32]), 32 if tiled else rng.choice([1, 32, 32])
    rows = 1 if layout == "width" and not tiled else rows
    along_pixels, along_channels = rng.randint(1, 8), rng.randint(1, min(8, -(-channels // unit)))
    x, y = {"height": (8, along_pixels), "width": (along_channels, 1), "block": (along_channels, along_pixels)}[layout]
    splits, (x, y) = 1 if layout == "height" else x, (y, x) if col_major and layout == "block" else (x, y)
    return {
        "input_shard_layout": layout,
        "input_grid_x": x,
        "input_grid_y": y,
        "input_shards_col_major": col_major,
        "input_shard_height": -(-pixels // (x * y // splits * rows)) * rows,
        "input_shard_width": -(-channels // (splits * unit)) * unit,
    }


def random_case(rng):
    layer = rng.choices([random_layer, random_stem, random_depthwise_1d], [16, 3, 1])[0](rng)
    return layer, random_config(rng, layer)
