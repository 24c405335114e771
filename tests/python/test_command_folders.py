"""The names and the other files of a converted folder. tests/frameworks has the libraries load such folders."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import tenport
from command import command, contents, refusal, visible, written
from shipped import FP8, WEIGHT, floats, fp8_tensors, write_model
from support import ROOT


def folder_of(root, *names, **texts):
    """Each safetensors file holds "w", filled with its place among the names. Any other holds its name."""
    for number, name in enumerate(names):
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".safetensors"):
            tenport.save(path, {"w": np.full(4, number, "f4")}, {"from": name})
        else:
            path.write_text('{"name": 1}' if name.endswith(".json") else name)
    for name, text in texts.items():
        (root / f"{name}.json").write_text(text)
    return root


def write_index(path, homes):
    path.write_text(json.dumps({"weight_map": homes}))


@pytest.mark.parametrize(
    "names",
    [
        "config.json model.safetensors 1_Pooling/config.json 2_Dense/config.json 2_Dense/model.safetensors",
        "config.json model.safetensors spiece.vocab source.spm bpe.codes sparse_linear.pt onnx/model.onnx",
        "config.json model.safetensors consolidated.safetensors 2_Dense/pytorch_model.bin",
        "adapter_config.json adapter_model.safetensors training_args.bin",
        "model_index.json unet/config.json unet/diffusion_pytorch_model.safetensors "
        "unet/diffusion_pytorch_model.fp16.safetensors scheduler/scheduler_config.json",
        "model_index.json all-in-one.safetensors vae/diffusion_pytorch_model.safetensors",
        "config.json model.fp16.safetensors pytorch_model.bin",
        "epoch1.safetensors epoch2.safetensors README.md",
    ],
)
def test_every_file_keeps_its_name(tmp_path, names):
    source, out = folder_of(tmp_path / "source", *names.split()), tmp_path / "out"
    said = command("convert", source, out, "--dtype", "float16")
    assert visible(out) == set(names.split())
    for number, name in enumerate(names.split()):
        assert (str(Path(name)) in said.partition("copied as they are:")[2]) == name.endswith((".bin", ".pt", ".onnx"))
        if name.endswith(".safetensors"):
            result = tenport.load(out / name)
            assert (result["w"].dtype, floats(result["w"])[0], result.metadata["from"]) == ("float16", number, name)
        else:
            assert (out / name).read_bytes() == (source / name).read_bytes()


def test_other_forms_of_the_weights_and_hidden_files_stay_behind(tmp_path):
    twins = ["flax_model.msgpack", "model.pt", "pytorch_model-00001-of-00001.bin", "tf_model.h5"]
    source = folder_of(tmp_path / "source", "config.json", "model.safetensors", ".git/lfs/blob", ".env", *twins)
    write_index(source / "model.safetensors.index.fp16.json", {"w": "model.fp16-00001-of-00001.safetensors"})
    left_out = json.loads(command("convert", source, out := tmp_path / "out", "--json"))["left_out"]
    assert set(left_out) == {*twins, "model.safetensors.index.fp16.json"}
    assert {name for name in contents(out) if ".tenport" not in name} == {"config.json", "model.safetensors"}


def test_shards_keep_their_names_and_weights_go_where_their_codes_were(tmp_path):
    source, out = write_model(tmp_path / "source", {}, FP8, dtype="bfloat16"), tmp_path / "out"
    (source / "model.safetensors").unlink()
    homes = {"a.weight": "b.safetensors", "a.weight_scale_inv": "a.safetensors", "norm.weight": "a.safetensors"}
    for file in set(homes.values()):
        tenport.save(source / file, {name: value for name, value in fp8_tensors().items() if homes[name] == file})
    write_index(source / (index := "diffusion_pytorch_model.safetensors.index.json"), homes)
    command("convert", source, out)
    del homes["a.weight_scale_inv"]
    assert visible(out) == visible(source) and np.array_equal(floats(tenport.load(out)["a.weight"]), WEIGHT)
    assert json.loads((out / index).read_text()) == {"metadata": {"total_size": 30 + 12}, "weight_map": homes}
    shards = [f"diffusion_pytorch_model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    assert written(source, tmp_path / "cut", "--shard-size", "32") == [*shards, index, "config.json"]


def test_a_file_and_shards_of_one_stem_are_not_chosen_between(tmp_path):
    names = ["diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.safetensors.index.json"]
    source = folder_of(tmp_path / "source", names[0], shard := "diffusion_pytorch_model-00001-of-00001.safetensors")
    write_index(source / names[1], {"w": shard})
    said = refusal("convert", source, tmp_path / "out")
    for number, name in enumerate(names):
        command("convert", source / name, out := tmp_path / str(number))
        assert f'"{name}"' in said and floats(tenport.load(out)["w"])[0] == number
    (source / shard).unlink()
    assert written(source, tmp_path / "out") == names[:1]


@pytest.mark.parametrize("is_resumed", [False, True])
def test_only_our_own_unchanged_files_are_cleared_away(tmp_path, is_resumed):
    old = ["chat_template.jinja", "adapter_config.json", "adapter_model.bin", "1_Pooling/config.json", "README.md"]
    source, out = folder_of(tmp_path / "source", "model.safetensors", *old), tmp_path / "out"
    command("convert", source, out)
    folder_of(out, "README.md", "results.json")
    os.utime(out / "README.md", (1, 1))
    if is_resumed:
        for name in old:
            (source / name).unlink()
    else:
        shutil.rmtree(source)
        folder_of(source, "model.safetensors")
    assert (written(source, out) == []) == is_resumed
    assert visible(out) == {"model.safetensors", "README.md", "results.json"} and not (out / "1_Pooling").exists()
    assert "results.json" in refusal("convert", folder_of(source, "results.json"), out)


@pytest.mark.parametrize("name", ["adapter_config.json", "additional_chat_templates/a.jinja", "pytorch_model.bin"])
def test_a_foreign_file_that_a_loader_would_read(tmp_path, name):
    source = folder_of(tmp_path / "source", "config.json", "model.safetensors")
    command("convert", source, tmp_path / "used")
    for out in (tmp_path / "new", tmp_path / "used"):
        before = contents(folder_of(out, name))
        assert json.dumps(str(Path(name))) in refusal("convert", source, out) and contents(out) == before


@pytest.mark.parametrize(
    ("name", "config", "is_cut"),
    [
        ("model", {"model_type": "llama"}, True),
        ("diffusion_pytorch_model.fp16", {"_class_name": "UNet2DModel"}, True),
        ("model", None, True),
        ("adapter_model", None, False),
        ("adapter_model", {"model_type": "llama"}, False),
        ("model", {"architecture": "resnet18", "pretrained_cfg": {}}, False),
        ("model", {"in_features": 4}, False),
    ],
)
def test_files_are_cut_only_for_libraries_that_read_an_index(tmp_path, name, config, is_cut):
    (source := tmp_path / "source").mkdir()
    tenport.save(source / f"{name}.safetensors", {"w": np.ones(4), "v": np.ones(4)})
    if config:
        (source / "config.json").write_text(json.dumps(config))
    said = command("convert", source, out := tmp_path / "out", "--shard-size", "32")
    assert (visible(out) == visible(source)) == ("not cut" in said) == (not is_cut)


def test_a_sub_folder_of_unknown_codes_does_not_block_the_model(tmp_path):
    source = write_model(tmp_path / "source", fp8_tensors(), FP8)
    original = write_model(source / "original", fp8_tensors(), {"quant_method": "new"})
    (original / "quant.json").write_text("{}")
    said = command("convert", source, out := tmp_path / "out")
    assert f"copied as they are: original{os.sep}model.safetensors" in said
    assert "cannot be dequantised: original" in said
    assert contents(out / "original") == contents(original)
    assert np.array_equal(floats(tenport.load(out)["a.weight"]), WEIGHT)
    for arguments in (["only", "--only=a.*"], ["cache", "--format=tensorbin"], ["one.safetensors"]):
        assert f"left out: original{os.sep}model.safetensors" in command(
            "convert", source, tmp_path / arguments[0], *arguments[1:]
        )
    said = refusal("convert", original, tmp_path / "alone")
    assert "tenport inspect" in said and "as_stored" not in said
    # In a pipeline, no model is an extra.
    (source / "model.safetensors").unlink()
    (source / "config.json").unlink()
    assert "original" in refusal("convert", source, tmp_path / "pipeline")


def test_every_part_of_a_config_is_brought_up_to_date(tmp_path):
    def parts(dtype, **more):
        return {
            "thinker_config": {"vision_config": {"torch_dtype": dtype, **more}, "dtype": dtype},
            "ids": {"dtype": "int8"},
        }

    source = write_model(tmp_path / "source", fp8_tensors(), FP8, **parts("bfloat16", quantization_config=FP8))
    command("convert", source, out := tmp_path / "out", "--dtype", "float16")
    assert json.loads((out / "config.json").read_text()) == {"dtype": "float16", **parts("float16")}


def test_shards_and_their_index_keep_their_metadata(tmp_path):
    (source := tmp_path / "source").mkdir()
    homes = {name: f"{name}.safetensors" for name in "ab"}
    for name, file in homes.items():
        tenport.save(source / file, {name: np.ones(1)}, {"shard": name, "step": "7"})
    index = {"metadata": {"total_size": 16, "tied": "a"}, "weight_map": homes}
    (source / "model.safetensors.index.json").write_text(json.dumps(index))
    command("convert", source, out := tmp_path / "out")
    assert json.loads((out / "model.safetensors.index.json").read_text()) == index
    assert [tenport.load(out / file).metadata["shard"] for file in homes.values()] == ["a", "b"]
    command("convert", source, out := tmp_path / "joined", "--shard-size", "1GB")
    assert tenport.load(out).metadata == {"format": "pt", "step": "7"}


def test_a_variant_can_be_written_beside_its_model_again(tmp_path):
    source = folder_of(tmp_path / "source", "config.json", "model.safetensors")
    for dtype in ("bfloat16", "float16"):
        command("convert", source, out := source / "model.fp16.safetensors", "--dtype", dtype)
        assert tenport.load(out)["w"].dtype == dtype


def test_the_few_float32_tensors_of_a_narrower_model_are_kept(tmp_path):
    source = write_model(tmp_path / "source", {"w": np.ones(99, "f2"), "bias": np.ones(2, "f4")}, dtype="float16")
    for options, dtype in (([], "float32"), (["--match=*"], "bfloat16")):
        said = command("convert", source, out := tmp_path / dtype, "--dtype=bfloat16", *options)
        model = tenport.load(out)
        assert (model["w"].dtype, model.config["dtype"], model["bias"].dtype) == ("bfloat16", "bfloat16", dtype)
        assert ("kept in float32" in said) == (dtype == "float32")


def test_no_note_calls_the_result_quantised(tmp_path):
    source = folder_of(tmp_path / "source", "hf_quant_config.json", params='{"dim": 5, "quantization": {}}')
    command("convert", write_model(source, fp8_tensors(), FP8), out := tmp_path / "out")
    assert visible(out) == {"config.json", "model.safetensors", "params.json"}
    assert json.loads((out / "params.json").read_text()) == {"dim": 5}


def test_shards_without_an_index_must_all_be_there(tmp_path):
    source = folder_of(tmp_path / "source", "model-00001-of-00002.safetensors")
    assert "model-00002-of-00002" in refusal("convert", source, tmp_path / "out")
    tenport.save(source / "model-00002-of-00002.safetensors", {"v": np.ones(1)})
    assert written(source, tmp_path / "out") == [*sorted(visible(source)), "model.safetensors.index.json"]


@pytest.mark.parametrize(("size", "name"), [("1GB", "hf.safetensors"), ("1", "hf.safetensors.index.json")])
def test_a_config_names_the_file_that_was_written(tmp_path, size, name):
    config = '{"limit": Infinity, "transformers_weights": "hf.safetensors"}'
    source, out = folder_of(tmp_path / "source", "model.safetensors", config=config), tmp_path / "out"
    tenport.save(source / "hf.safetensors", {"w": np.ones(4, "f4"), "v": np.ones(4, "f4")})
    command("convert", source, out, "--shard-size", size)
    assert json.loads((out / "config.json").read_text()) == {"limit": np.inf, "transformers_weights": name}
    assert floats(tenport.load(out / name)["w"])[0] == 1


def test_a_file_brings_its_folder_only_if_it_is_the_folders_model(tmp_path):
    source = folder_of(tmp_path / "source", "config.json", "model.safetensors", "x.safetensors", "diary.txt")
    assert written(source / "x.safetensors", tmp_path / "x") == ["x.safetensors", "config.json"]
    assert written(source / "model.safetensors", tmp_path / "m") == ["model.safetensors", "diary.txt", "config.json"]


def test_one_file_holds_one_model_and_the_others_are_named(tmp_path):
    others = ["2_Dense/model.safetensors", "model.fp16.safetensors"]
    source = folder_of(tmp_path / "source", "model.safetensors", *others)
    for _ in range(2):
        summary = json.loads(command("convert", source, out := source / "new/one.safetensors", "--json"))
        assert summary["left_out"] == [str(Path(name)) for name in others]
        assert floats(tenport.load(out)["w"])[0] == 0


def test_results_within_the_source_are_not_converted_again(tmp_path):
    source = folder_of(tmp_path / "source", "config.json", "model.safetensors")
    for name in ("first", "second", "first"):
        command("convert", source, source / name)
        assert visible(source / name) == {"config.json", "model.safetensors"}


def test_links_are_followed_but_not_in_a_circle(tmp_path):
    blobs, source = folder_of(tmp_path / "blobs", "a.safetensors", "b"), folder_of(tmp_path / "source", "sub/c")
    (source / "model.safetensors").symlink_to(blobs / "a.safetensors")
    (source / "sub/vocab").symlink_to(blobs / "b")
    command("convert", source, out := tmp_path / "out")
    assert (out / "sub/vocab").read_text() == "b" and not (out / "sub/vocab").is_symlink()
    (source / "sub/up").symlink_to(source)
    assert "up is a link to a folder that holds it" in refusal("convert", source, tmp_path / "again")


def test_a_model_in_another_format_is_not_passed_off_as_converted(tmp_path):
    source = folder_of(tmp_path / "source", "config.json", "pytorch_model.bin", "2_Dense/model.safetensors")
    assert str(source) in refusal("convert", source, tmp_path / "out")


def test_a_destination_that_names_another_format(tmp_path):
    source = folder_of(tmp_path / "source", "model.safetensors")
    for name in ("model.gguf", "model.ONNX", "pytorch_model.bin"):
        assert "writes .safetensors and .tensorbin" in refusal("convert", source, tmp_path / name)
    assert os.listdir(tmp_path) == ["source"]
    for name in ("Llama-3.1", "model.gguf/"):
        assert written(source, f"{tmp_path}/{name}") == ["model.safetensors"]


def test_tensorbins_keep_one_suffix(tmp_path):
    tenport.save(source := tmp_path / "a.safetensors", {"a/b": np.ones((32, 32), "f4")})
    names = written(source, cache := tmp_path / "cache", "--format=tensorbin")
    assert names == ["a%2Fb_dtype_FLOAT32_layout_ROW_MAJOR.tensorbin"]
    tenport.save_tensorbin(cache / "plain.tensorbin", np.ones((32, 32), "f4"))
    packing = ["--format=tensorbin", "--dtype=bfloat8_b"]
    names = written(cache, tmp_path / "packed", *packing)
    assert names == ["a%2Fb_dtype_BFLOAT8_B_layout_TILE.tensorbin", "plain.tensorbin"]
    (cache / names[0]).write_bytes((tmp_path / "packed" / names[0]).read_bytes())
    assert "two files would be named" in refusal("convert", cache, tmp_path / "both", *packing)


def test_a_tensorbin_keeps_its_memory_config_and_devices(tmp_path):
    source = ROOT / "tests/data/tensorbins"
    command("convert", source, tmp_path / "out", "--format=tensorbin")
    for file in source.glob("*.tensorbin"):
        assert (tmp_path / "out" / file.name).read_bytes() == file.read_bytes()


def test_more_tensorbins_than_a_process_can_map(tmp_path):
    count = min(int(Path("/proc/sys/vm/max_map_count").read_text()), 65_530) + 100
    (cache := tmp_path / "cache").mkdir()
    for number in range(count):
        if number % 50_000 == 0:  # A file has a limited number of links.
            tenport.save_tensorbin(original := tmp_path / f"{number}.tensorbin", np.ones(4, "f4"))
        os.link(original, cache / f"{number}.tensorbin")
    assert command("inspect", cache).splitlines()[-1].startswith(f"{count} tensors")
    assert json.loads(command("convert", cache, tmp_path / "out", "--json"))["tensors"] == count
    assert "give a folder" in refusal("convert", cache, tmp_path / "one.safetensors")
