"""What `tenport convert` refuses to do to a tensor, unless it is allowed by name."""

import numpy as np
import pytest

import tenport
from command import command, refusal
from shipped import FP8, SCALES, floats, fp8_tensors, write_model

NORMAL = np.random.default_rng(0).normal(0, 0.02, (600, 300)).astype(np.float32)


def refused(source, loss, *options):
    """The message, and the result once the loss is allowed."""
    out = source.parent / "out"
    said = refusal("convert", source, out, *options)
    assert f"--allow {loss}" in said and not out.exists()
    command("convert", source, out, *options, "--allow", loss)
    return said, tenport.load(out)


def ending_in(value, dtype=np.float32):
    (values := NORMAL.astype(dtype) * 50)[-1, -1] = value
    return values


@pytest.mark.parametrize(
    ("dtype", "value", "result"),
    [
        ("float16", -65520, -np.inf),
        ("bfloat16", float(np.finfo(np.float32).max), np.inf),
        ("float32", 1e39, np.inf),
        ("float8_e4m3fn", 500, np.nan),
        ("float8_e5m2", 1e5, np.inf),
        ("float4_e2m1fn", 100, 6),
    ],
)
def test_overflow(tmp_path, dtype, value, result):
    source = write_model(tmp_path / "source", {"w": ending_in(value, "f8" if dtype == "float32" else "f4")})
    said, model = refused(source, "overflow", "--dtype", dtype)
    assert f'tensor "w": {dtype} cannot hold 1 of' in said
    np.testing.assert_equal(floats(model["w"])[-1, -1], result)


@pytest.mark.parametrize(("config", "options"), [("bfloat16", ["--dtype", "float16"]), ("float16", [])])
def test_overflow_while_dequantising(tmp_path, config, options):
    source = write_model(tmp_path / "source", fp8_tensors() | {"a.weight_scale_inv": SCALES * 1e4}, FP8, dtype=config)
    assert np.isinf(floats(refused(source, "overflow", *options)[1]["a.weight"])).any()


@pytest.mark.parametrize(("dtype", "scale"), [("float4_e2m1fn", 1), ("float8_e4m3fn", 1e-3), ("float16", 1e-8)])
def test_underflow_is_refused_even_if_an_outlier_is_left(tmp_path, dtype, scale):
    (values := NORMAL * scale)[0, 0] = 100 * scale * 0.02
    said, model = refused(write_model(tmp_path / "source", {"w": values}), "underflow", "--dtype", dtype)
    assert f"too small for {dtype}" in said and np.count_nonzero(floats(model["w"])) <= 1


def test_an_outlier_that_makes_up_the_norm_hides_nothing(tmp_path):
    (values := NORMAL[:64, :64].copy())[0, 0] = 3
    model = refused(write_model(tmp_path / "source", {"w": values}), "underflow", "--dtype", "float4_e2m1fn")[1]
    assert np.count_nonzero(floats(model["w"])) == 1


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("bfloat8_b", -np.inf), ("bfloat4_b", np.nan), ("float8_e4m3fn", -np.inf), ("float4_e2m1fn", -np.inf)],
)
def test_values_that_are_not_finite(tmp_path, dtype, value):
    source = write_model(tmp_path / "source", {"w": ending_in(value)})
    command("convert", source, tmp_path / "held", "--dtype", "float8_e5m2")
    result = floats(refused(source, "non-finite", "--dtype", dtype)[1]["w"])
    assert result[-1, -2] == 0 if dtype.endswith("_b") else result[-1, -1] != value


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "bfloat8_b", "bfloat4_b"])
def test_ordinary_values_pass(tmp_path, dtype):
    mostly_dead = np.where(np.arange(600)[:, None] < 500, 1e-30, NORMAL).astype("f4")
    tensors = {"w": NORMAL, "dead": mostly_dead, "zeros": np.zeros(768, "f4")}
    tensors |= {"token": NORMAL[None, :1], "empty": np.zeros((0, 3), "f4"), "scalar": np.array(2, "f4")}
    if "16" in dtype:
        tensors |= {"key.bias": np.full(8, 1e-10, "f4"), "edge": ending_in(65519), "mask": ending_in(-np.inf)}
    command("convert", write_model(tmp_path / "source", tensors), tmp_path / "out", "--dtype", dtype)
    assert {tensor.dtype for tensor in tenport.load(tmp_path / "out").values()} == {dtype}


@pytest.mark.parametrize("options", [["--dtype", "bfloat8_b"], ["--layout", "tile"]])
@pytest.mark.parametrize("shape", [(16, 16, 3, 3), (16, 16, 1, 1), (16, 80, 3)])
def test_tiles_that_are_mostly_padding(tmp_path, options, shape):
    source = write_model(tmp_path / "source", {"conv": np.ones(shape, "f4"), "linear": NORMAL})
    command("convert", source, tmp_path / "linear", *options, "--match", "linear")
    said, model = refused(source, "growth", *options)
    assert 'tensor "conv"' in said and model["conv"].layout == "tile"


def test_a_prepared_weight_keeps_its_rows(tmp_path):
    weight, layer = np.ones((128, 64, 3, 3), "f4"), tenport.ConvLayer(64, 128, (56, 56), (3, 3), padding=(1, 1))
    options, shape = tenport.plan_conv_weights(layer, "wormhole", shard_layout="block", weights_dtype="bfloat16")
    prepared = tenport.prepare_conv_weights(weight, **options)
    tenport.save_tensorbin(source := tmp_path / "w.tensorbin", prepared, shape=shape)
    command("convert", source, tmp_path / "copy.safetensors")
    assert tenport.load(tmp_path / "copy.safetensors")["w"].raw() == prepared.raw()
    said, model = refused(source, "dropped-padding", "--dtype", "float32", "--layout", "tile")
    assert f"{weight.size - np.count_nonzero(floats(model['w']))} values lie beyond" in said


def save_ranks(folder, values, mesh, placements, ranks):
    folder.mkdir(exist_ok=True)
    for rank in ranks:
        shard = tenport.distribute(values, mesh, placements, devices=[rank])
        tenport.save(folder / f"rank{rank}.safetensors", {"w": shard})
    return folder


def test_a_missing_rank(tmp_path):
    source = save_ranks(tmp_path / "source", NORMAL, (2, 2), [tenport.Replicate(), tenport.Shard(0)], [0, 2])
    assert "shard 1 on the mesh [2, 2] is missing" in refused(source, "missing-shards")[0]
    assert "is missing" in refusal("convert", source, tmp_path / "one.safetensors")
    # A replica will do.
    save_ranks(source, NORMAL, (2, 2), [tenport.Replicate(), tenport.Shard(0)], [3])
    command("convert", source, tmp_path / "whole")
    assert np.array_equal(tenport.load(tmp_path / "whole/model.safetensors")["w"].gather().to_numpy(), NORMAL)


def test_a_rank_without_values_is_not_missed(tmp_path):
    source = save_ranks(tmp_path / "source", NORMAL[:2], 3, [tenport.Shard(0)], [0, 1])
    command("convert", source, tmp_path / "whole")
    assert np.array_equal(tenport.load(tmp_path / "whole")["w"].gather().to_numpy(), NORMAL[:2])
