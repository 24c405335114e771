"""Models as they are shipped: folders, indexes, and what is found in their place."""

import json
import os
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tenport

INDEX = "model.safetensors.index.json"
SHARDS = [f"model-0000{number}-of-00003.safetensors" for number in (1, 2, 3)]
HOMES = dict(zip(["a", "b", "é"], SHARDS, strict=True))
VALUES = {"a": [0, 1], "b": [1, 2], "é": [2, 3]}


def values(path):
    return {name: tensor.to_numpy().tolist() for name, tensor in tenport.load(path).items()}


def write_index(folder, homes):
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": homes}, indent=2, ensure_ascii=False))


@pytest.fixture
def model(tmp_path):
    (folder := tmp_path / "mon modèle [1]").mkdir()
    for name, shard in HOMES.items():
        tenport.save(folder / shard, {name: np.array(VALUES[name])}, {"format": "pt"})
    write_index(folder, HOMES)
    return folder


def test_a_folder_its_index_and_its_shards_alone(model, monkeypatch):
    tenport.save(model / "consolidated.safetensors", {"a": np.zeros(1)})
    assert values(model) == values(model / INDEX) == VALUES
    assert tenport.load(model).metadata == {"format": "pt"}
    monkeypatch.chdir(model)
    assert values(INDEX) == values(".") == VALUES
    (model / INDEX).unlink()
    with pytest.raises(ValueError, match=r'"a" is in both .*consolidated.* and .*00001'):
        tenport.load(model)
    (model / "consolidated.safetensors").unlink()
    assert values(model) == VALUES


@pytest.mark.parametrize("stem", ["model", "diffusion_pytorch_model", "other"])
def test_a_single_file_and_an_index_of_other_shards_are_not_chosen_between(model, stem):
    index = (model / INDEX).rename(model / f"{stem}.safetensors.index.json")
    tenport.save(single := model / f"{stem}.safetensors", {"whole": np.ones(1)})
    with pytest.raises(ValueError, match=f'both "{single.name}" and the shards of "{index.name}"'):
        tenport.load(model)
    assert values(single) == {"whole": [1]} and values(index) == VALUES


def test_an_index_whose_shards_are_gone_gives_way_to_the_single_file(model):
    tenport.save(model / "model.safetensors", {"whole": np.ones(1)})
    for shard in SHARDS:
        (model / shard).unlink()
    assert values(model) == {"whole": [1]}


@pytest.mark.parametrize("name", ["pytorch_model.bin", "pytorch_model-00001-of-00002.bin", "tf_model.h5"])
def test_a_head_does_not_pass_for_a_model_in_another_format(tmp_path, name):
    tenport.save(head := tmp_path / "value_head.safetensors", {"head": np.ones(1)})
    for other in ("config.json", "training_args.bin"):
        (tmp_path / other).write_text("{}")
    assert values(tmp_path) == {"head": [1]}
    (tmp_path / name).touch()
    with pytest.raises(ValueError, match=f'the model is in "{name}".*value_head'):
        tenport.load(tmp_path)
    assert values(head) == {"head": [1]}
    head.rename(tmp_path / "model.fp16.safetensors")
    assert values(tmp_path) == {"head": [1]}


def test_a_rank_of_torchs_distributed_checkpoint_is_no_model(tmp_path):
    def saved(name, offsets):
        pieces = json.dumps({"fc1": {"saved_offsets": offsets}, "fc2": {"saved_offsets": []}})
        tenport.save(tmp_path / name, {"fc1": np.ones((1, 1))}, {"DCP_SHARDING_INFO": pieces})
        return tmp_path / name

    for name, offsets in [("shard-00001-model.safetensors", [0, 0]), ("model.safetensors", [0, 10])]:
        for path in (file := saved(name, offsets), tmp_path):
            with pytest.raises(ValueError, match=r"one rank's file.*consolidate"):
                tenport.load(path)
        assert list(tenport.load(file, dequantize=False)) == ["fc1"]
    assert values(saved("model.safetensors", [0, 0])) == values(tmp_path) == {"fc1": [[1]]}


def test_the_config_may_name_the_file_or_the_index(model):
    tenport.save(model / "model.safetensors", {"usual": np.ones(1)})
    tenport.save(model / "other.safetensors", {"other": np.ones(1)})

    def naming(name):
        (model / "config.json").write_text(json.dumps({"transformers_weights": name}))
        return values(model)

    assert naming("other.safetensors") == {"other": [1]} and naming(INDEX) == VALUES
    with pytest.raises(ValueError, match="outside it"):
        naming(f"../{model.name}/other.safetensors")
    with pytest.raises(FileNotFoundError, match=r"gone\.safetensors"):
        naming("gone.safetensors")
    (model / INDEX).unlink()
    assert naming(None) == {"usual": [1]}


def test_a_pipeline_is_named_with_its_models(tmp_path):
    for part in ("unet", "vae", "scheduler"):
        (tmp_path / part).mkdir()
    for part in ("unet", "vae"):
        (tmp_path / part / "config.json").write_text("{}")
    tenport.save(tmp_path / "unet/diffusion_pytorch_model.safetensors", {"a": np.ones(1)})
    for name in ("unet/diffusion_pytorch_model.fp16.safetensors", "example_lora.safetensors"):
        tenport.save(tmp_path / name, {"a": np.zeros(1)})
    (tmp_path / "model_index.json").write_text("{}")
    for path in (tmp_path, tmp_path / "model_index.json"):
        with pytest.raises(ValueError, match=r'diffusers pipeline.*\{"unet", "vae"\}'):
            tenport.load(path)
    assert values(tmp_path / "unet") == {"a": [1]}


def test_a_message_has_no_control_characters(tmp_path):
    text = "\x1b[2J\x07\n\x9b\u202e"
    header = json.dumps({"a": {"dtype": text, "shape": [], "data_offsets": [0, 0]}}).encode()
    (path := tmp_path / f"é{text}").write_bytes(len(header).to_bytes(8, "little") + header)
    with pytest.raises(ValueError, match=r"é\\u\{1b\}\[2J.*damaged.*\\u\{1b\}\[2J") as caught:
        tenport.load(path)
    assert str(caught.value).isprintable()


def test_a_safetensors_file_may_have_any_name(tmp_path):
    tenport.save(tmp_path / INDEX, {"a": np.ones(1)})
    assert values(tmp_path / INDEX) == {"a": [1]}


def test_a_hub_cache(model, tmp_path):
    cache = tmp_path / "models--a--b"
    snapshot = cache / "snapshots/123"
    for folder in (snapshot, cache / "blobs", cache / "refs"):
        folder.mkdir(parents=True)
    (cache / "refs/main").write_text("123")
    for number, file in enumerate(sorted(model.iterdir())):
        file.rename(cache / f"blobs/{number}")
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
    assert values(snapshot) == values(snapshot / INDEX) == VALUES
    with pytest.raises(ValueError, match=r"hub cache.*snapshots/123"):
        tenport.load(cache)
    (cache / "blobs/1").unlink()
    with pytest.raises(FileNotFoundError, match=r"00002-of-00003.*blobs/1.*missing"):
        tenport.load(snapshot)


@pytest.mark.parametrize("gone", SHARDS)
def test_a_missing_shard_is_named_with_or_without_the_index(model, gone):
    for name in (gone, INDEX):
        (model / name).unlink()
        with pytest.raises(FileNotFoundError, match=f'the shard "{gone}" is missing'):
            tenport.load(model)


def test_the_index_decides_between_copies(model):
    tenport.save(model / SHARDS[0], {"a": np.array([0, 1]), "b": np.zeros(1), "unlisted": np.ones(1)})
    assert values(model) == VALUES
    write_index(model, HOMES | {"a": SHARDS[1], "unlisted": SHARDS[0]})
    with pytest.raises(ValueError, match=r'00002.*the index puts "a" here'):
        tenport.load(model)


def test_an_index_stays_in_its_folder(model, tmp_path):
    tenport.save(tmp_path / "other.safetensors", {"a": np.zeros(1)})
    for outside in ("../other.safetensors", str(tmp_path / "other.safetensors"), "x/../../other.safetensors"):
        write_index(model, HOMES | {"a": outside})
        with pytest.raises(ValueError, match="outside the index's folder"):
            tenport.load(model)


def test_an_index_that_was_saved_again(model):
    text = (model / INDEX).read_text()
    for same in (text.replace("\n", "\r\n"), text.replace("\n", "\r"), "\ufeff" + text):
        (model / INDEX).write_bytes(same.encode())
        assert values(model) == VALUES
    damaged = {text.encode("utf-16"): "not UTF-8", text.encode("cp1252"): "not UTF-8", b"{}": "weight_map"}
    for contents, cause in (damaged | {text.replace('"\n', '",\n').encode(): "trailing comma at line 7"}).items():
        (model / INDEX).write_bytes(contents)
        with pytest.raises(ValueError, match=f"{INDEX}: .*{cause}"):
            tenport.load(model)


def test_other_files_are_named_as_what_they_are(model, tmp_path):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
    with zipfile.ZipFile(tmp_path / "zipped", "w") as archive:
        archive.writestr("archive/data.pkl", b"")
    np.savez(tmp_path / "arrays.npz", **{"layer" * 20: np.ones(2)})
    files = [
        ("weights.npz", (tmp_path / "arrays.npz").read_bytes(), "NumPy .npz"),
        ("model.onnx", b"\x08\x0a\x12\x07pytorch\x1a\x032.9", "ONNX"),
        ("model.safetensors", pointer, "Git LFS pointer"),
        (INDEX, pointer, "Git LFS pointer"),
        ("pytorch_model.bin", (tmp_path / "zipped").read_bytes(), "pickle"),
        ("pytorch_model.bin", pickle.dumps(0x1950A86A20F9469CFC6C, 2), "pickle"),
        ("model.pt", pickle.dumps({"weight": [1.0] * 9}), "pickle"),
    ]
    for number, (name, contents, kind) in enumerate(files):
        (folder := tmp_path / str(number)).mkdir()
        (folder / name).write_bytes(contents)
        for path in (folder, folder / name):
            with pytest.raises(ValueError, match=f"{name}: this is .*{kind}"):
                tenport.load(path)


def test_saving_a_model_leaves_only_its_first_page_resident(tmp_path):
    arrays = {f"t{number}": np.full(3000 + number, number, np.float32) for number in range(500)}
    tenport.save(source := tmp_path / "a.safetensors", arrays)
    model = tenport.load(source, read_only=True)
    assert model["t1"].readonly and not tenport.load(source)["t1"].readonly
    tenport.save(tmp_path / "b.safetensors", model)
    resident = re.search(
        rf"{re.escape(str(source))}\n.*?Rss: +(\d+) kB", Path("/proc/self/smaps").read_text(), re.DOTALL
    )
    assert int(resident[1]) << 10 == os.sysconf("SC_PAGESIZE")
    assert source.read_bytes() == (tmp_path / "b.safetensors").read_bytes()
    assert model["t499"].to_numpy().min() == 499
