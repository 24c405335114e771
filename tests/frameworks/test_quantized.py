"""Quantised models, which transformers and compressed-tensors write and read, against `load` and the command."""

import shutil
from functools import partial

import peer
import pytest
import quantizers
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from transformers.integrations.compressed_tensors import quantize_fp8_per_row

import tenport
import tenport.ttnn
from command import command

ttnn = peer.ttnn


def integers(bits, strategy, **more):
    return {"num_bits": bits, "type": "int", "strategy": strategy, **more}


def fp8(folder, dtype=torch.bfloat16, **options):
    quantizers.write_fp8(folder, quantizers.llama(dtype), **options)


def compressed(weights, folder, dtype=torch.bfloat16, **sizes):
    quantizers.write_compressed(folder, quantizers.llama(dtype, **sizes), [weights])


WRITERS = {
    "fp8 blocks": fp8,
    "fp8 blocks, float16": partial(fp8, dtype=torch.float16),
    "fp8 blocks, float32": partial(fp8, dtype=torch.float32),
    "fp8 blocks, powers of two": partial(fp8, weight_block_size=(1, 32), scale_fmt="ue8m0"),
    "fp8 per tensor": partial(fp8, weight_block_size=None),
    "mxfp4": lambda folder: quantizers.write_mxfp4(folder, quantizers.gpt_oss()),
    **{
        preset: partial(compressed, preset)
        for preset in "W8A8 W8A16 W4A16 W4A16_ASYM W4AFP8 FP8 FP8_DYNAMIC NVFP4 NVFP4A16 MXFP4A16 MXFP8A16".split()
    },
    "FP8_BLOCK, ragged": partial(compressed, "FP8_BLOCK", intermediate_size=192),
    "W4A16, float16": partial(compressed, "W4A16", dtype=torch.float16),
    "W8A8, float32": partial(compressed, "W8A8", dtype=torch.float32),
    "NVFP4, float32": partial(compressed, "NVFP4", dtype=torch.float32),
    "int4 channels, odd rows": partial(compressed, integers(4, "channel", symmetric=False), intermediate_size=101),
    "int4 per tensor": partial(compressed, integers(4, "tensor", symmetric=False)),
    "int8 groups": partial(compressed, integers(8, "group", group_size=32, symmetric=False)),
}


def assert_same_bits(ours, theirs):
    assert set(ours) == set(theirs)
    for name, expected in theirs.items():
        actual = ours[name] if isinstance(ours[name], torch.Tensor) else ours[name].convert().to_torch()
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
        assert expected.isfinite().all() and torch.equal(actual.view(torch.uint8), expected.view(torch.uint8)), name


@pytest.mark.parametrize("kind", WRITERS)
def test_values_are_transformers_and_bytes_are_ttnns(kind, tmp_path):
    WRITERS[kind](tmp_path)
    ours, theirs = tenport.load(tmp_path), quantizers.read(tmp_path).state_dict()
    assert_same_bits(ours, theirs)
    quantized = [name for name in ours if ours[name].is_lazy]
    assert len(quantized) == (2 if kind == "mxfp4" else 7)
    for name in quantized:
        assert theirs[name].unique().numel() > 8
        order = (*range(theirs[name].ndim - 2), -1, -2)
        for lazy, weight in (ours[name], theirs[name]), (ours[name].permute(order), theirs[name].mT.contiguous()):
            for dtype in (ttnn.bfloat8_b, ttnn.bfloat4_b, ttnn.bfloat16):
                expected = peer.raw_bytes(ttnn.from_torch(weight, dtype, layout=ttnn.TILE_LAYOUT))
                packed = tenport.ttnn.from_torch(lazy, dtype, layout=ttnn.TILE_LAYOUT)
                assert peer.raw_bytes(packed).tobytes() == expected.tobytes(), name


@pytest.mark.parametrize("kind", ["fp8 blocks", "mxfp4", "W4A16_ASYM", "NVFP4"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_another_dtype_is_from_pretraineds(kind, dtype, tmp_path):
    WRITERS[kind](tmp_path / "source")
    theirs = quantizers.read(tmp_path / "source", dtype=dtype).state_dict()
    ours = tenport.load(tmp_path / "source", dtype=dtype)
    quantized = [name for name in ours if ours[name].is_lazy]
    assert_same_bits({name: ours[name] for name in quantized}, {name: theirs[name] for name in quantized})
    command("convert", tmp_path / "source", tmp_path / "plain", "--dtype", dtype)
    assert_same_bits(quantizers.read(tmp_path / "plain").state_dict(), theirs)


def test_several_schemes_in_one_model(tmp_path):
    """transformers reads all with one scheme, so the package itself is the oracle."""
    model = quantizers.llama()
    groups = [("W4A16", "re:.*[qk]_proj"), ("W8A16", "re:.*[vo]_proj"), ("NVFP4A16", "re:.*(up|gate)_proj")]
    quantizers.write_compressed(tmp_path, model, *groups, ("FP8_DYNAMIC", "re:.*down_proj")).decompress_model(model)
    theirs = {name: value for name, value in model.state_dict().items() if name.endswith(".weight")}
    assert_same_bits(tenport.load(tmp_path), theirs)


@pytest.mark.parametrize(("method", "ending"), [("fp8", "_scale_inv"), ("fbgemm_fp8", "_scale")])
def test_fp8_per_channel(method, ending, tmp_path):
    model = quantizers.llama()
    tensors = model.state_dict()
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        tensors[name], scale = quantize_fp8_per_row(tensors[name])
        tensors[name + "_scale_inv"] = scale[:, None]
    quantizers.write(tmp_path / "theirs", model, tensors, {"quant_method": "fp8", "weight_block_size": None})
    renamed = {name.replace("_scale_inv", ending): value for name, value in tensors.items()}
    quantizers.write(tmp_path / "ours", model, renamed, {"quant_method": method})
    assert_same_bits(tenport.load(tmp_path / "ours"), quantizers.read(tmp_path / "theirs").state_dict())


def test_ragged_fp8_blocks_are_the_configs(tmp_path):
    """transformers would take 192 rows for two blocks of 96. compressed-tensors pads, as DeepSeek's code does."""
    WRITERS["FP8_BLOCK, ragged"](tmp_path / "theirs")
    stored = {name: value for file in tmp_path.glob("theirs/*.safetensors") for name, value in load_file(file).items()}
    renamed = {name.replace("_scale", "_scale_inv"): value for name, value in stored.items()}
    config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    quantizers.write(tmp_path / "ours", quantizers.llama(intermediate_size=192), renamed, config)
    assert_same_bits(tenport.load(tmp_path / "ours"), quantizers.read(tmp_path / "theirs").state_dict())


def test_transformers_fuses_the_experts_of_a_converted_model(tmp_path):
    (model := quantizers.qwen_moe()).save_pretrained(tmp_path / "original")
    plain = load_file(tmp_path / "original/model.safetensors")
    quantizers.write_fp8(tmp_path / "fp8", model, plain)
    assert set(tenport.load(tmp_path / "fp8")) == set(plain) != set(model.state_dict())
    command("convert", tmp_path / "fp8", tmp_path / "plain")
    assert_same_bits(quantizers.read(tmp_path / "plain").state_dict(), quantizers.read(tmp_path / "fp8").state_dict())


def test_a_real_model_goes_through_the_command(tmp_path):
    snapshot = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["[!/]*.json", "*.safetensors"])
    original = quantizers.read(snapshot)
    assert_same_bits(tenport.load(snapshot), dict(original.named_parameters()))
    quantizers.write_fp8(tmp_path / "fp8", original, weight_block_size=(64, 64))
    transformers.AutoTokenizer.from_pretrained(snapshot).save_pretrained(tmp_path / "fp8")

    command("convert", tmp_path / "fp8", tmp_path / "plain", "--shard-size", "100MB")
    ours, theirs = quantizers.read(tmp_path / "plain"), quantizers.read(tmp_path / "fp8")
    assert len(list(tmp_path.glob("plain/*.safetensors"))) == 3 and not hasattr(ours.config, "quantization_config")
    assert_same_bits(ours.state_dict(), theirs.state_dict())
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "plain")
    logits = ours(**tokenizer("The capital of France is", return_tensors="pt")).logits
    assert tokenizer.decode(logits[0, -1].argmax()) == " Paris"
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_ttnn_finds_the_commands_tensorbins_as_its_cache(dtype, tmp_path):
    fp8(tmp_path / "fp8", dtype)
    options = ["--format", "tensorbin", "--only", "*_proj.weight", "--transpose", "--dtype", "bfloat8_b"]
    command("convert", tmp_path / "fp8", tmp_path / "cache", *options)
    weights = {k: v for k, v in quantizers.read(tmp_path / "fp8").state_dict().items() if k.endswith("_proj.weight")}
    assert len(list(tmp_path.glob("cache/*.tensorbin"))) == len(weights) == 7
    for name, weight in weights.items():
        storage = {"dtype": ttnn.bfloat8_b, "layout": ttnn.TILE_LAYOUT}
        cached = ttnn.as_tensor(torch.zeros(1), cache_file_name=str(tmp_path / "cache" / name), **storage)
        expected = ttnn.from_torch(weight.T.contiguous(), **storage)
        assert peer.raw_bytes(cached).tobytes() == peer.raw_bytes(expected).tobytes()
