"""GPTQ, AWQ and ModelOpt models against the packages that made them, and Mistral's against transformers."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import quantizers
import torch
from safetensors.torch import load_file, save_file
from test_quantized import assert_same_bits

import tenport
from command import command, visible

VIEWS = [
    lambda w: w.T,
    lambda w: w[5:77, 3:101],
    lambda w: w.T[33:, 9::3],
    lambda w: w[7],
    lambda w: w[:, 100],
    lambda w: w.reshape(-1, 16)[3:],
    lambda w: w.T.reshape(-1)[1001:9001],
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("makers")
    done = subprocess.run([sys.executable, Path(__file__).with_name("makers.py"), root], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(list(root.iterdir())) == 20
    return root


def weights(model):
    return {name: weight for name, weight in model.items() if weight.is_lazy}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_values_are_the_makers(models, dtype, subtests):
    for folder in models.iterdir():
        with subtests.test(folder.name):
            ours, theirs = weights(tenport.load(folder, dtype=dtype)), load_file(folder / "expected" / dtype)
            assert len(theirs) >= 4 and all(weight.unique().numel() > 8 for weight in theirs.values())
            assert_same_bits(ours, theirs)
            name = min(theirs)
            for view in VIEWS:
                assert_same_bits(
                    {name: view(ours[name])}, {name: view(theirs[name]).flatten().clone().view_as(view(theirs[name]))}
                )
            tiles = [tenport.from_dlpack(theirs[name]).T.convert("bfloat8_b"), ours[name].T.convert("bfloat8_b")]
            assert bytes(tiles[0].raw()) == bytes(tiles[1].raw())


def test_transformers_loads_what_the_command_writes(models, tmp_path, subtests):
    for name in "GPTQ 4 bits, reordered", "GPTQ Conv1D", "AWQ", "ModelOpt FP8_DEFAULT", "ModelOpt mixed":
        with subtests.test(name):
            command("convert", models / name, tmp_path / name)
            assert not any("quant" in file for file in visible(tmp_path / name))
            model = quantizers.read(tmp_path / name)
            theirs = load_file(models / name / "expected" / str(model.dtype).removeprefix("torch."))
            assert_same_bits({name: model.state_dict()[name] for name in theirs}, theirs)


@pytest.mark.parametrize("name", ["GPTQ 3 bits", "GPTQ mixed", "GPTQ 2 bits, asymmetric", "AWQ"])
def test_the_portable_kernels_agree(models, name, tmp_path, monkeypatch):
    monkeypatch.setenv("TENPORT_ISA", "portable")
    command("convert", models / name, tmp_path / "plain.safetensors")
    ours, theirs = load_file(tmp_path / "plain.safetensors"), load_file(models / name / "expected/float16")
    assert_same_bits({name: ours[name] for name in theirs}, theirs)


@pytest.mark.parametrize("name", ["GPTQ 4 bits, second format", "AWQ", "ModelOpt NVFP4_DEFAULT", "ModelOpt mixed"])
def test_the_methods_own_file_is_enough(models, name, tmp_path):
    folder = shutil.copytree(models / name, tmp_path / "source")
    config = json.loads((folder / "config.json").read_text())
    del config["quantization_config"]
    (folder / "config.json").write_text(json.dumps(config))
    theirs = load_file(folder / "expected" / config["dtype"])
    assert_same_bits(weights(tenport.load(folder)), theirs)
    command("convert", folder, tmp_path / "plain")
    assert not any("quant" in file for file in visible(tmp_path / "plain"))


@pytest.mark.parametrize("block", [None, (128, 128)])
def test_mistrals_own_files_have_the_values_that_transformers_finds(block, tmp_path):
    quantizers.write_fp8(tmp_path / "theirs", quantizers.llama(), weight_block_size=block)
    theirs = quantizers.read(tmp_path / "theirs").state_dict()
    stored = {name: value for file in tmp_path.glob("theirs/*.safetensors") for name, value in load_file(file).items()}
    stored = {name.replace("weight_scale_inv", "qscale_weight"): value for name, value in stored.items()}
    stored |= {name.replace("_weight", "_act"): torch.ones(()) for name in stored if name.endswith("qscale_weight")}
    stored["layers.0.attention.kv_fake_quantizer.qscale_act"] = torch.ones(())
    (folder := tmp_path / "ours").mkdir()
    save_file(stored, folder / "consolidated.safetensors")
    blocks = {"qscheme_weight": "BLOCK", "block_size_out": 128, "block_size_in": 128} if block else {}
    params = {"dim": 256, "quantization": {"qformat_weight": "fp8_e4m3", "qscheme_act": "TENSOR"} | blocks}
    (folder / "params.json").write_text(json.dumps(params))

    assert_same_bits(tenport.load(folder), theirs)
    command("convert", folder, tmp_path / "plain")
    assert_same_bits(load_file(tmp_path / "plain/consolidated.safetensors"), theirs)
    assert json.loads((tmp_path / "plain/params.json").read_text()) == {"dim": 256}
