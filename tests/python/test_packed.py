"""Weights with side data: the peers' recorded bytes, any description against its definition, and the refusals."""

import json
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import tenport
from support import ROOT
from tenport import SideField

RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(-128, 128, (24, 5, 3, 2), np.int8)
BIAS, SCALE = RANDOM.integers(-999, 999, 24, np.int32), RANDOM.random(24, np.float32)
FLOATS = CODES.astype(np.float32)
XNNPACK = {"layout": "xnnpack", "panel": (4, 2), "bias": BIAS, "scale": SCALE, "input_zero_point": 5}
ONEDNN = {"layout": "gOIhw2i8o4i", "compensation": ("s8s8", "zero_point"), "scale_adjust": 0.5}


def packed(weight, groups=1, **options):
    """The bytes, which are the same in new memory and in memory that held others."""
    out = np.full(tenport.describe_conv_weights(weight, groups, **options).nbytes + 1, 0x5A, np.uint8)[1:]
    tenport.prepare_conv_weights(weight, groups, out=out, **options)
    assert bytes(tenport.prepare_conv_weights(weight, groups, **options).raw()) == out.tobytes()
    return out.tobytes()


@pytest.mark.parametrize("peer", ["xnnpack", "xnnpack_zen1", "onednn"])
def test_recorded_bytes(peer):
    arrays = np.load(ROOT / f"tests/data/packed/{peer}.npz")
    cases = json.loads(str(arrays["cases"]))
    assert len(cases) >= 30
    for index, options in enumerate(cases):
        vectors = {name: arrays[f"{index}.{name}"] for name in ("bias", "scale") if f"{index}.{name}" in arrays}
        assert packed(arrays[f"{index}.weight"], **options, **vectors) == arrays[f"{index}.packed"].tobytes(), options


def by_definition(weight, groups, tag, fields, halves):
    """The plain blocked layout, cut into panels, with each field's entries put between them."""
    weight = np.rint(weight / 2).astype(np.int8) if halves else weight
    blocked = tenport.prepare_conv_weights(weight, groups, layout=tag)
    padded, outer = blocked.padded_shape[:2], tag.lower()
    leads = outer[0] == "g", outer.removeprefix("g")[0] == "o"
    one = tenport.Description((1,) * 5, "int8", layout=tag).padded_shape
    lanes = [one[dim] if leads[dim] else padded[dim] for dim in (0, 1)]
    count = padded[0] * padded[1] // (lanes[0] * lanes[1])
    parts = {"head": [], "weights": [np.frombuffer(blocked.raw(), np.uint8).reshape(count, -1)], "tail": [], "end": []}
    for place, dtype, values, factor in fields:
        entries = (0 if values is None else values) + factor * weight.sum((1, 2, 3), np.int64)
        entries = entries.astype(dtype).reshape(groups, -1)
        entries = np.pad(entries, [(0, whole - own) for whole, own in zip(padded, entries.shape, strict=True)])
        if place != "end":
            entries = entries.reshape(padded[0] // lanes[0], lanes[0], -1, lanes[1]).swapaxes(1, 2).reshape(count, -1)
        parts[place].append(np.ascontiguousarray(entries).view(np.uint8))
    result = np.hstack(parts["head"] + parts["weights"] + parts["tail"]).tobytes()
    for field, entries in zip([each for each in fields if each.place == "end"], parts["end"], strict=True):
        result += bytes(-len(result) % np.dtype(field.dtype).itemsize) + entries.tobytes()
    return result


@pytest.mark.parametrize("seed", range(120))
def test_any_description(seed):
    random = np.random.default_rng(seed)
    blocks = [(int(random.choice([2, 3, 4, 8, 16])), str(random.choice(list("gooii")))) for _ in range(seed % 4)]
    order = random.permutation(list("goihw")) if seed % 3 == 0 else [*"go", *random.permutation(list("ihw"))]
    tag = "".join(dim.upper() if any(dim == cut for _, cut in blocks) else dim for dim in order)
    tag += "".join(f"{length}{dim}" for length, dim in blocks)
    # Every tenth is cut into several tasks.
    groups, outputs, inputs = random.integers(1, (30, 150, 90) if seed % 10 == 1 else (7, 20, 20))
    weight = random.integers(-128, 128, (groups * outputs, inputs, *random.integers(1, 4, 2)), np.int8)
    fields = []
    for place in random.choice(["head", "tail", "end"], random.integers(0, 5)):
        dtype = str(random.choice(["int32", "int32", "float32", "float16", "uint8", "int64"]))
        values = random.integers(0, 100, len(weight)).astype(dtype) if random.random() < 0.7 else None
        factor = int(random.choice([0, -128, 2**31 - 1])) if dtype == "int32" else 0
        fields.append(SideField(str(place), dtype, values, factor))
    options = {"layout": tag, "fields": fields, "scale_adjust": 0.5 if seed % 5 == 0 else 1}
    assert packed(weight, int(groups), **options) == by_definition(weight, int(groups), tag, fields, seed % 5 == 0)


def test_long_sums_do_not_saturate():
    for value in -128, 127:
        result = packed(np.full((8, 70_000), value, np.int8), layout="OI8o4i", compensation="zero_point")
        assert np.frombuffer(result[-32:], np.int32).tolist() == [-70_000 * value] * 8


def test_saturate_reaches_the_fields():
    large, fp8 = np.full(2, 1e6, np.float32), "float8_e4m3fn"
    options = {"layout": "oi", "dtype": fp8, "saturate": True, "fields": [SideField("head", fp8, large)]}
    assert packed(large.reshape(2, 1), **options) == b"\x7e" * 4


def test_the_formats_are_descriptions():
    fields = [SideField("head", "int32", BIAS, -5), SideField("tail", "float32", SCALE)]
    assert packed(CODES, 2, **XNNPACK) == packed(CODES, 2, layout="gOhwI4o2i", fields=fields)
    rotated = packed(CODES, 2, layout="gOhwI2i4o2i", panel_rotation=2, fields=fields)
    assert packed(CODES, 2, **XNNPACK | {"panel": (4, 2, 2)}) == rotated
    depthwise = packed(CODES[:, :1], 24, **XNNPACK | {"layout": "xnnpack_depthwise", "panel": (16, 9)})
    assert depthwise == packed(CODES[:, :1], 24, layout="Goiwh16g", panel_taps=9, fields=fields)
    fields = [SideField("end", "int32", sum_factor=factor) for factor in (-128, -1)]
    assert packed(CODES, 2, **ONEDNN) == packed(CODES, 2, layout="gOIhw2i8o4i", fields=fields, scale_adjust=0.5)


@pytest.mark.parametrize("options", [XNNPACK, ONEDNN], ids=["xnnpack", "onednn"])
def test_every_source(options, tmp_path):
    expected = packed(CODES, 2, **options)
    assert packed(CODES.transpose(2, 3, 1, 0).copy(), 2, order="hwio", **options) == expected
    assert packed(CODES.astype(np.int32), 2, dtype="int8", **options) == expected
    assert packed(tenport.concat([CODES[:7], CODES[7:]]), 2, **options) == expected
    assert packed(tenport.from_dlpack(CODES).convert(layout="tile"), 2, **options) == expected
    transposed = CODES.reshape(2, 12, 5, 3, 2).swapaxes(1, 2).reshape(10, 12, 3, 2)
    assert packed(transposed, 2, transposed=True, mirror=False, **options) == expected
    assert packed(transposed[..., ::-1, ::-1].copy(), 2, transposed=True, **options) == expected

    program = tenport.Program.conv_weights(tenport.Description(CODES.shape, "int8"), 2, **options)
    assert bytes(program(CODES).raw()) == bytes(program(np.asfortranarray(CODES)).raw()) == expected
    tenport.save(tmp_path / "both.safetensors", {"raw": CODES, "packed": program(CODES)})
    loaded = tenport.load(tmp_path / "both.safetensors")
    assert bytes(loaded["packed"].raw()) == packed(loaded["raw"], 2, **options) == expected


def test_layers_of_one_shape_keep_their_own_vectors():
    first, second = (packed(CODES, **XNNPACK | {"bias": bias, "input_zero_point": 0}) for bias in (BIAS, -BIAS))
    assert (first[:16], second[:16]) == (BIAS[:4].tobytes(), (-BIAS[:4]).tobytes())


def test_weights_without_values():
    assert packed(FLOATS[:0], layout="xnnpack", panel=(4, 1)) == b""
    assert packed(FLOATS[:, :0], layout="xnnpack", panel=(4, 1), bias=SCALE) == SCALE.tobytes()
    assert packed(CODES[:, :0], layout="OIhw4o4i", compensation="s8s8") == bytes(96)


@pytest.mark.parametrize(
    ("devices", "groups", "is_global", "own_groups"), [(2, 3, False, 3), (3, 6, True, 2), (5, 1, True, 1)]
)
def test_each_shard_gets_its_channels(devices, groups, is_global, own_groups):
    weight = tenport.distribute(CODES, (2, devices), [tenport.Replicate(), tenport.Shard(0)])
    options = XNNPACK | {"bias": tenport.distribute(BIAS, (2, devices), [tenport.Replicate(), tenport.Shard(0)])}
    result, size = tenport.prepare_conv_weights(weight, groups, global_groups=is_global, **options), -(-24 // devices)
    for index, shard in enumerate(result.shards):
        own = slice(index % devices * size, (index % devices + 1) * size)
        assert bytes(shard.raw()) == packed(
            CODES[own], own_groups, **XNNPACK | {"bias": BIAS[own], "scale": SCALE[own]}
        )


def test_shards_that_no_panels_suit():
    with pytest.raises(NotImplementedError, match="sharded over a dimension that lists all its output"):
        tenport.prepare_conv_weights(tenport.distribute(CODES, 2, [tenport.Shard(1)]), **XNNPACK)
    with pytest.raises(NotImplementedError, match="whole groups of 8"):
        tenport.prepare_conv_weights(tenport.distribute(CODES, 2, [tenport.Shard(0)]), 3, global_groups=True, **XNNPACK)


def test_a_folded_and_quantised_weight_needs_no_temporary():
    program = """
        import resource
        import numpy as np
        import tenport

        weight = np.random.default_rng(0).random((2048, 1024, 3, 3), np.float32)
        norm = np.linspace(1, 2, 2048, dtype="f4")
        out = np.ones(weight.size + 8 * 2048, np.uint8)
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
        before = peak()
        codes, scale = tenport.quantize(tenport.fold_batch_norm(weight, mean=norm, variance=norm)[0], "int8", dim=0)
        options = {"layout": "xnnpack", "panel": (8, 8), "scale": scale, "input_zero_point": 3}
        tenport.set_num_threads(2)
        tenport.prepare_conv_weights(codes, out=out, **options)
        assert peak() - before < len(out) / 3, peak() - before
        assert tenport.prepare_conv_weights(codes.convert(), **options).raw() == memoryview(out)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True)


@pytest.mark.parametrize(
    ("weight", "options", "cause"),
    [
        (CODES, XNNPACK | {"bias": BIAS[:23]}, r"bias has shape \[23\].*24 output channels"),
        (CODES, XNNPACK | {"scale": SCALE.reshape(2, 12)}, r"scale has shape \[2, 12\]"),
        (CODES, XNNPACK | {"bias": SCALE}, "bias is float32; it must be int32"),
        (CODES, XNNPACK | {"scale": BIAS}, "scale is int32; it must be float32"),
        (CODES, XNNPACK | {"scale": None}, "scale is missing"),
        (CODES, XNNPACK | {"input_zero_point": 256}, "input_zero_point is 256"),
        (CODES, XNNPACK | {"panel": None}, "need panel_outputs"),
        (CODES, XNNPACK | {"panel": (8,)}, r"panel is \(8,\)"),
        (CODES, XNNPACK | {"panel": (8, 3)}, "panel_inputs is 3"),
        (CODES, XNNPACK | {"panel": (2, 1, 4)}, "panel_rotation is 4"),
        (CODES, XNNPACK | {"panel": (1 << 40, 1)}, "panel_outputs is"),
        (CODES, XNNPACK | {"compensation": "s8s8"}, "compensation is set, but the xnnpack layout"),
        (CODES, XNNPACK | {"target_groups": 1}, "target_groups is set"),
        (CODES, XNNPACK | {"out_channels_multiple": 8}, "out_channels_multiple is 8"),
        (CODES, XNNPACK | {"layout": "xnnpack_depthwise"}, "needs 1 input and 1 output"),
        (CODES[:2, :1], {"layout": "xnnpack_depthwise", "panel": (8, 4)}, "panel_taps is 4, but the kernel has 6"),
        (FLOATS, XNNPACK | {"bias": None}, "scale is set, which needs int8"),
        (FLOATS, XNNPACK | {"dtype": "int8"}, "would truncate"),
        (FLOATS, {"layout": "gOIhw4i16o4i", "dtype": "int8"}, "would truncate"),
        (FLOATS, {"dtype": "int8"}, "would truncate"),
        (FLOATS, {"layout": "dense", "dtype": "int32"}, "would truncate"),
        (CODES.view("u1"), XNNPACK, "would be uint8"),
        (CODES, XNNPACK | {"scale": 0.5}, "scale.*for each output channel"),
        (FLOATS, {"layout": "xnnpack", "panel": (8, 1), "dtype": "bfloat16"}, "would be bfloat16"),
        (FLOATS, ONEDNN, "compensation is set, which needs int8"),
        (FLOATS, {"bias": SCALE}, "bias is set, but the matrix layout"),
        (CODES, ONEDNN | {"bias": BIAS}, "bias is set, but the blocked layout"),
        (CODES, ONEDNN | {"panel": (8, 1)}, "other layouts have no use"),
        (CODES, ONEDNN | {"compensation": "u8s8"}, "one of s8s8, zero_point"),
        (CODES, ONEDNN | {"scale_adjust": 0.25}, "scale_adjust is 0.25"),
        (CODES, ONEDNN | {"layout": "OIhw8i8o"}, "a dimension for the groups"),
        (CODES, ONEDNN | {"panel_rotation": 4}, "panel_rotation is 4"),
        (FLOATS, {"layout": "goihw", "fields": [SideField("head", "int32", None, 1)]}, r"fields\[0\] has a sum_factor"),
        (FLOATS, {"layout": "goihw", "fields": [SideField("head", "int8")]}, "whole elements of float32"),
        (CODES, {"layout": "goihw", "fields": [SideField("end", "int8", BIAS)]}, r"fields\[0\].values is int32"),
        (CODES.astype("i4") * 2, XNNPACK | {"dtype": "int8"}, "does not fit int8"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(weight, options, cause):
    out = np.zeros(1 << 14, np.uint8)
    with pytest.raises((ValueError, TypeError, NotImplementedError, OverflowError), match=cause):
        tenport.prepare_conv_weights(weight, 2, out=out, **options)
    assert not out.any()


@pytest.mark.parametrize("layout", ["ohwi", "hwio", "{1,3,2,0}"])
def test_a_plain_order_keeps_the_groups(layout):
    kept = tenport.prepare_conv_weights(FLOATS, 4, layout=layout)
    assert kept.raw() == tenport.from_dlpack(FLOATS).convert(layout=layout).raw()
    merged = tenport.prepare_conv_weights(FLOATS, 4, layout=layout, target_groups=1)
    assert np.array_equal(merged, tenport.prepare_conv_weights(FLOATS, 4, layout="dense"))
    spread = tenport.distribute(FLOATS, 5, [tenport.Shard(0)])
    assert np.array_equal(tenport.prepare_conv_weights(spread, 4, layout=layout, global_groups=True).gather(), FLOATS)
