"""`tenport inspect`, as the package ships it."""

import json
import re
import subprocess

import numpy as np
import pytest

import tenport
from command import PROGRAM, command, peak_mib, refusal
from support import ROOT


def rows(*arguments):
    return {row.pop("name"): row for row in json.loads(command("inspect", "--json", *arguments))["tensors"]}


@pytest.fixture
def mixed(tmp_path):
    values = np.arange(40 * 64, dtype=np.float32).reshape(40, 64)
    tensors = {
        "plain": values,
        "packed": tenport.from_dlpack(values).convert("bfloat8_b"),
        "spread": tenport.distribute(values, (2, 2), [tenport.Shard(0), tenport.Replicate()]),
    }
    tenport.save(tmp_path / "mixed.safetensors", tensors, {"format": "pt"})
    return tmp_path / "mixed.safetensors"


def test_the_table(mixed):
    assert command("inspect", mixed).splitlines() == [
        "name    dtype      shape     layout      shards                                     size",
        "packed  bfloat8_b  [40, 64]  tile 32x32                                          4.35 kB",
        "plain   float32    [40, 64]  row_major                                          10.24 kB",
        "spread  float32    [40, 64]  row_major   4 of 4 on [2, 2]: shard(0), replicate  10.24 kB",
        "3 tensors, 24.83 kB",
        "metadata format: pt",
    ]


def test_json_and_patterns(mixed):
    mesh = {"shape": [2, 2], "placements": ["shard(0)", "replicate"], "present_shards": 4}
    row = {"dtype": "float32", "shape": [40, 64], "layout": "row_major", "mesh": mesh, "bytes": 10240}
    assert rows(mixed, "--only", "s*") == {"spread": row}
    assert list(rows(mixed, "--only", "*ed", "--only", "p?ain")) == ["packed", "plain"]


def test_statistics_are_numpys(tmp_path):
    large = np.random.default_rng(0).standard_normal((3, 701, 211), dtype=np.float32)
    large[0, 0, 0], large[1, 350, :5], large[2, -1, -2:] = np.inf, np.nan, (-np.inf, 77)
    arrays = {"large": large, "i64": np.array([2**62 + 1, -5]), "u64": np.array([2**64 - 1], np.uint64)}
    arrays |= {"f64": np.array([1e300, 1e-300]), "nans": np.full(3, np.nan), "empty": np.zeros((0, 2))}
    tenport.save(tmp_path / "a.safetensors", arrays | {"complex": np.ones(2, np.complex64)})
    seen = rows(tmp_path / "a.safetensors", "--stats")
    assert "min" not in seen["complex"]
    for name, array in arrays.items():
        finite = array[np.isfinite(array)].tolist()
        expected = [min(finite, default=None), max(finite, default=None), np.isnan(array).sum(), np.isinf(array).sum()]
        assert [seen[name][key] for key in ("min", "max", "nan_count", "inf_count")] == expected, name


@pytest.mark.parametrize("shape", [(2, 3, 70, 4200), (140_001,), (5000, 33)])
def test_statistics_of_tiles_and_blocks_see_every_value_and_no_padding(tmp_path, shape):
    values = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    values[values > 1] = np.nan
    tensor = tenport.from_dlpack(values)
    laid_out = {"tiles": tensor.convert(layout="tile", pad_value=np.inf)}
    laid_out["blocks"] = tensor.convert(layout="Abcd"[: len(shape)] + "4a", pad_value=np.inf)
    tenport.save(tmp_path / "a.safetensors", laid_out)
    for row in rows(tmp_path / "a.safetensors", "--stats").values():
        seen = [row[key] for key in ("min", "max", "nan_count", "inf_count")]
        assert seen == [np.nanmin(values), np.nanmax(values), np.isnan(values).sum(), 0]


@pytest.mark.parametrize("dtype", ["float32", "bfloat8_b"])
def test_values_are_read_in_bounded_memory(tmp_path, dtype):
    """One matrix of 96 MiB as float32, so neither a whole file nor a whole tensor may be held."""
    matrix = tenport.from_dlpack(np.ones(1, "f4")).broadcast_to((6144, 4096)).convert(dtype)
    tenport.save(file := tmp_path / "a.safetensors", {"w": matrix})
    assert peak_mib("inspect", "--stats", file) < 20
    assert peak_mib("convert", file, tmp_path / "out", "--dtype", "float16") < 60


def test_tensorbins_alone_and_by_the_folder():
    folder = ROOT / "tests/data/tensorbins"
    seen = rows(folder, "--stats")
    assert set(seen) == {file.stem for file in folder.glob("*.tensorbin")}
    assert rows(folder / "bfloat8_b.tensorbin", "--stats") == {"bfloat8_b": seen["bfloat8_b"]}
    assert seen["bfloat8_b"]["max"] == tenport.load_tensorbin(folder / "bfloat8_b.tensorbin").to_numpy().max()


def test_a_name_cannot_steer_the_terminal(tmp_path):
    name = "\x1b[2J\r\x7f\x9b2J\u202e"
    tenport.save(
        file := tmp_path / f"{name}.safetensors", {name: np.zeros(1, "f4"), name * 40: np.zeros(1)}, {name: name}
    )
    said = [
        command("inspect", file, file),
        listing := command("inspect", "--json", file),
        command("convert", file, tmp_path / name),
        command("convert", "--json", file, tmp_path / name),
        refusal("convert", file, tmp_path / "cache", "--format", "tensorbin"),
        refusal("inspect", tmp_path / f"{name}.absent"),
        refusal("inspect", f"--{name}"),
        command("diff", file, file),
    ]
    assert all(text.replace("\n", "").isprintable() for text in said), said
    assert json.loads(listing)["metadata"] == {name: name}


def test_failures_name_the_file(tmp_path):
    assert re.search(r"absent\.safetensors: .*os error 2\)", refusal("inspect", tmp_path / "absent.safetensors"))
    assert "--stats" in refusal("inspect", tmp_path, "--stat")


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    tenport.save(tmp_path / "a.safetensors", {f"t{index}": np.zeros(1) for index in range(3000)})
    start = [PROGRAM, "inspect", tmp_path / "a.safetensors"]
    with subprocess.Popen(start, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stdout.readline()
        child.stdout.close()
        assert child.stderr.read() == b""
