"""`tenport convert`. tests/frameworks has transformers and ttnn read what it writes."""

import json
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest

import tenport
from command import PROGRAM, command, contents, refusal, visible, written
from shipped import FP8, WEIGHT, floats, fp8_tensors, write_model

SHARDED = ["--shard-size", "100kB", "--dtype", "float16"]
BESIDE = ["model.safetensors.index.json", "config.json"]
LAYERS = {f"layer{number}.weight": np.full((100, 100 * number), number, np.float32) for number in range(1, 7)}


@pytest.fixture
def quantized(tmp_path):
    folder = write_model(tmp_path / "modèle 8", fp8_tensors() | {"ids": np.arange(3)}, FP8, dtype="bfloat16", layers=1)
    for name in ("tokenizer.json", "LICENSE", "pytorch_model.bin", "pytorch_model.bin.index.json"):
        (folder / name).write_text(name)
    return folder


@pytest.fixture
def layers(tmp_path):
    return write_model(tmp_path / "layers", LAYERS, model_type="stack")


def test_a_model_is_dequantized_with_its_config_and_tokenizer(quantized, tmp_path):
    out = tmp_path / "new/plain"
    said = command("convert", quantized, out)
    assert "3 tensors in 4 files" in said and "left out: pytorch_model.bin, pytorch_model.bin.index.json" in said
    assert visible(out) == {"LICENSE", "config.json", "tokenizer.json", "model.safetensors"}
    model = tenport.load(out)
    assert {name: model[name].dtype for name in model} == {
        "a.weight": "bfloat16",
        "ids": "int64",
        "norm.weight": "float32",
    }
    assert np.array_equal(floats(model["a.weight"]), WEIGHT) and model.config == {"dtype": "bfloat16", "layers": 1}
    assert command("inspect", out).splitlines()[:4] == command("inspect", "--dequantize", quantized).splitlines()[:4]


def test_only_floats_are_cast_and_only_those_that_match(quantized, tmp_path):
    def result(*options):
        command("convert", quantized, out := tmp_path / str(len(options)), "--dtype", "float16", *options)
        model = tenport.load(out)
        return [tensor.dtype for tensor in model.values()], model.config and model.config["dtype"]

    assert result() == (["float16", "int64", "float16"], "float16")
    assert result("--match", "a.*") == (["float16", "int64", "float32"], "bfloat16")
    assert result("--only", "*.weight", "--match", "n*") == (["bfloat16", "float16"], None)
    assert 'no tensor matches "b.*"' in refusal("convert", quantized, tmp_path / "x", "--only", "b.*")
    assert "must be a float" in refusal("convert", quantized, tmp_path / "x", "--dtype", "int8")
    assert "--match needs" in refusal("convert", quantized, tmp_path / "x", "--match", "a.*")


def test_packing_gives_the_librarys_bytes_in_either_format(quantized, tmp_path):
    expected = tenport.from_dlpack(WEIGHT.T).convert("bfloat8_b").raw()
    packing = ["--only", "a.*", "--transpose", "--dtype", "bfloat8_b"]
    for name in ("folder", "one.safetensors"):
        command("convert", quantized, tmp_path / name, *packing)
        assert tenport.load(tmp_path / name)["a.weight"].raw() == expected
    command("convert", quantized, tmp_path / "one.tensorbin", *packing)
    command("convert", quantized, tmp_path / "cache", *packing, "--format", "tensorbin")
    for name in ("one.tensorbin", "cache/a.weight_dtype_BFLOAT8_B_layout_TILE.tensorbin"):
        assert tenport.load_tensorbin(tmp_path / name).raw() == expected
    assert "holds one tensor, not 3" in refusal("convert", quantized, tmp_path / "all.tensorbin")
    assert 'tensor "ids"' in refusal("convert", quantized, tmp_path / "all", "--format", "tensorbin")
    assert not (tmp_path / "all").exists()


def test_float64_is_packed_through_bfloat16_as_in_ttnn(tmp_path):
    # Just past a tie of bfloat16. Packed directly, or rounded to float32 first, it would become 1 + 2**-6.
    tenport.save(source := tmp_path / "wide.safetensors", {"w": np.full((32, 32), 1 + 2**-6 + 2**-8 + 2**-40)})
    command("convert", source, out := tmp_path / "packed.safetensors", "--dtype", "bfloat8_b")
    assert (tenport.load(out)["w"].to_numpy() == 1 + 2**-5).all()


def test_a_blocked_layout(quantized, tmp_path):
    command("convert", quantized, out := tmp_path / "a.safetensors", "--match", "a.*", "--layout", "Ab2a")
    assert "  Ab2a  " in command("inspect", out) and np.array_equal(floats(tenport.load(out)["a.weight"]), WEIGHT)
    assert 'tensor "ids"' in refusal("convert", quantized, out, "--layout", "Ab2a")


def test_a_name_cannot_leave_the_folder(tmp_path):
    tenport.save(source := tmp_path / "a.safetensors", {"../up": np.ones(1, "f4"), "..%2Fup": np.ones(1, "f4")})
    names = written(source, tmp_path / "cache", "--format", "tensorbin")
    assert len(set(names)) == 2 and set(names) < set(os.listdir(tmp_path / "cache"))


def test_mesh_tensors_are_copied(tmp_path):
    tenport.save(source := tmp_path / "a.safetensors", {"w": tenport.distribute(WEIGHT, 3, [tenport.Shard(0)])})
    command("convert", source, tmp_path / "copy")
    assert np.array_equal(tenport.load(tmp_path / "copy")["w"].gather().to_numpy(), WEIGHT)
    assert "mesh tensor" in refusal("convert", source, tmp_path / "cast", "--dtype", "float16")


@pytest.mark.parametrize("options", [SHARDED, ["--format", "tensorbin", "--dtype", "bfloat4_b"]])
@pytest.mark.parametrize("count", [2, 9])
def test_parts_at_once_give_the_bytes_of_one_run(layers, tmp_path, options, count):
    names = written(layers, tmp_path / "whole", *options)
    start = [PROGRAM, "convert", layers, tmp_path / "parts", "--json", *options]
    parts = [subprocess.Popen([*start, f"--part={k}/{count}"], stdout=subprocess.PIPE) for k in range(count)]
    shares = [[file["name"] for file in json.loads(part.communicate()[0])["files"]] for part in parts]
    assert sorted(name for share in shares for name in share) == sorted(names) and max(map(len, shares)) < len(names)
    assert contents(tmp_path / "parts") == contents(tmp_path / "whole")
    assert "counts from 0" in refusal("convert", layers, tmp_path / "parts", f"--part={count}/{count}")


def stopped_in_a_large_file(*arguments, action):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (90_000, 90_000))
        signal.signal(signal.SIGXFSZ, action)

    return subprocess.run(
        [PROGRAM, "convert", "--jobs=1", *arguments], preexec_fn=limit, capture_output=True, text=True
    )


def test_a_killed_run_leaves_whole_files_and_resumes(layers, tmp_path):
    names, out = written(layers, tmp_path / "whole", *SHARDED), tmp_path / "killed"
    assert stopped_in_a_large_file(layers, out, *SHARDED, action=signal.SIG_DFL).returncode == -signal.SIGXFSZ
    whole, left = contents(tmp_path / "whole"), contents(out)
    assert {name: left[name] for name in visible(out)} == {name: whole[name] for name in names[:3]}
    assert written(layers, out, *SHARDED) == names[3:] and contents(out) == whole
    os.truncate(out / names[1], 1000)
    assert written(layers, out, *SHARDED) == [names[1], *names[-2:]] and contents(out) == whole
    (layers / "notes.txt").write_text("The tensors are as they were.")
    assert written(layers, out, *SHARDED) == ["model.safetensors.index.json", "notes.txt", "config.json"]


def test_a_failed_write_is_reported_and_cleared_away(layers, tmp_path):
    done = stopped_in_a_large_file(layers, tmp_path / "out", *SHARDED, action=signal.SIG_IGN)
    assert done.returncode == 2 and "00004-of-00005" in done.stderr and "too large" in done.stderr
    assert len(contents(tmp_path / "out")) == 5


def test_nothing_is_resumed_from_another_job(layers, tmp_path):
    written(layers, out := tmp_path / "out", *SHARDED)
    before = contents(out)
    assert "differs in its options" in refusal("convert", layers, out, "--shard-size", "100kB")
    # A fine-tuned model may differ in one value.
    change_a_value(shutil.copytree(layers, tuned := tmp_path / "tuned"))
    for part in ("0/1", "1/2"):
        assert "differs in its source" in refusal("convert", tuned, out, *SHARDED, "--part", part)
    assert contents(out) == before


def test_a_link_to_the_source_is_the_same_job(layers, tmp_path):
    written(layers, out := tmp_path / "out", *SHARDED)
    before = contents(out)
    (tmp_path / "link").symlink_to(layers)
    assert written(tmp_path / "link", out, *SHARDED) == BESIDE and contents(out) == before


def change_a_value(folder):
    """The file keeps its size and its time, as after `cp -p`."""
    old = (path := folder / "model.safetensors").stat()
    with open(path, "r+b") as file:
        file.seek(20_000)
        file.write(bytes(4))
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))


def test_a_source_that_has_changed_is_converted_again(layers, tmp_path):
    names = written(layers, out := tmp_path / "out", *SHARDED)
    change_a_value(layers)
    assert "since been changed" in refusal("convert", layers, out, *SHARDED, "--part", "0/2")
    assert written(layers, out, *SHARDED) == names and floats(tenport.load(out)["layer1.weight"]).min() == 0


def test_a_config_that_has_changed_counts(quantized, tmp_path):
    written(quantized, out := tmp_path / "out")
    (config := quantized / "config.json").write_text(config.read_text().replace("bfloat16", "float16"))
    assert "model.safetensors" in written(quantized, out) and tenport.load(out)["a.weight"].dtype == "float16"


def test_a_result_that_was_saved_over_is_not_kept(layers, tmp_path):
    written(layers, out := tmp_path / "out")
    before = contents(out)
    tenport.save(out / "model.safetensors", {name: -value for name, value in LAYERS.items()}, {"format": "pt"})
    assert "model.safetensors" in written(layers, out) and contents(out) == before


def test_equal_runs_take_turns(layers, tmp_path):
    names = written(layers, tmp_path / "alone", *SHARDED)
    start = [PROGRAM, "convert", layers, tmp_path / "out", "--json", *SHARDED]
    runs = [subprocess.Popen([*start, f"--part={part}"], stdout=subprocess.PIPE) for part in ("0/1", "0/1", "1/2")]
    files = [file for run in runs for file in json.loads(run.communicate()[0])["files"]]
    assert sorted(file["name"] for file in files if file["tensors"] and not file["resumed"]) == names[:-2]
    assert contents(tmp_path / "out") == contents(tmp_path / "alone")


def test_any_number_of_jobs_fits_under_a_memory_cap(tmp_path):
    import resource

    source = write_model(tmp_path / "source", {f"w{number}": np.ones((64, 64), "f4") for number in range(300)})
    start = [PROGRAM, "convert", source, tmp_path / "out", "--jobs=1000", "--format=tensorbin", "--dtype=bfloat8_b"]
    subprocess.run(start, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (400 << 20,) * 2), check=True)
    assert len(visible(tmp_path / "out")) == 300


def test_the_source_and_other_files_are_never_overwritten(layers, tmp_path):
    before, file = contents(layers), layers / "model.safetensors"
    (tmp_path / "link").symlink_to(layers)
    (tmp_path / "hard.safetensors").hardlink_to(file)
    for source in (layers, file):
        for destination in (layers, layers / ".", tmp_path / "link", file, tmp_path / "hard.safetensors"):
            assert "is the source" in refusal("convert", source, destination, *SHARDED)
    assert "already holds" in refusal("convert", file, write_model(tmp_path / "another", {}))
    assert contents(layers) == before


def test_progress_is_shown_on_a_terminal_only(layers, tmp_path):
    import pty

    start, (screen, terminal) = [PROGRAM, "convert", layers], pty.openpty()
    subprocess.run([*start, tmp_path / "a"], stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    os.close(terminal)
    assert b"of 840.00 kB" in os.read(screen, 1 << 16)
    os.close(screen)
    assert subprocess.run([*start, tmp_path / "b"], capture_output=True, check=True).stderr == b""
