"""`tenport diff` of two checkpoints."""

import json

import numpy as np
import pytest

import tenport
from command import command, refusal, run

W = np.random.default_rng(0).standard_normal((64, 64), np.float32)
GOLDEN = {"w": W, "tiny": W * 1e-7, "ids": np.arange(1000, 1009), "mask": np.array([0, -np.inf, np.nan], np.float32)}


@pytest.fixture
def pair(tmp_path):
    def save(**changed):
        (tmp_path / "golden").mkdir(exist_ok=True)
        (tmp_path / "golden/config.json").write_text('{"dtype": "bfloat16"}')
        tenport.save(tmp_path / "golden/model.safetensors", GOLDEN)
        tenport.save(tmp_path / "actual.safetensors", {k: v for k, v in (GOLDEN | changed).items() if v is not None})
        return tmp_path / "golden", tmp_path / "actual.safetensors"

    return save


def faults(*arguments):
    done = run("diff", *arguments, "--json")
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["passed"] else 1)
    return {row["name"]: row["fault"] for row in report["tensors"] if row["fault"]}


@pytest.mark.parametrize(
    "dtype", ["float32", "float64", "float16", "bfloat16", "float8_e4m3fn", "bfloat8_b", "bfloat4_b"]
)
def test_rounding_and_sharding_pass(pair, dtype):
    cast = tenport.from_dlpack(W).convert(dtype)
    for w in cast, tenport.distribute(cast, 2, [tenport.Shard(0)]):
        assert command("diff", *pair(w=w)).startswith("The checkpoints agree in 4 tensors.")


def test_each_kind_of_fault_is_named(pair):
    one_off = W.copy()
    one_off[3, 5] *= 1.5
    for name, value, fault in [
        ("w", None, "only the golden"),
        ("extra", W, "only the actual"),
        ("w", W[None], "shape is [1, 64, 64], and not [64, 64]"),
        ("w", W.T, "not close"),
        ("w", W * np.float32(1.001), "not close"),
        ("w", tenport.from_dlpack(one_off).convert("bfloat16"), "at [3, 5]"),
        ("tiny", W * 2e-7, "dtypes explain"),
        ("mask", np.zeros(3, np.float32), "NaN or an infinity"),
    ]:
        found = faults(*pair(**{name: value}))
        assert list(found) == [name] and fault in found[name]


def test_one_wrong_block_of_block_floats_is_named(tmp_path):
    values = np.tile(W, (32, 16))
    tenport.save(golden := tmp_path / "golden.safetensors", {"w": values})
    values[2000, 32:48] = 0
    tenport.save(actual := tmp_path / "actual.safetensors", {"w": tenport.from_dlpack(values).convert("bfloat8_b")})
    assert "column 32 of row 2000" in faults(golden, actual)["w"]


def test_a_tolerance_is_for_floats(pair):
    paths = pair(w=W * 1.03, ids=GOLDEN["ids"] + 1)
    assert list(faults(*paths, "--tolerance", "5%")) == ["ids"]
    assert list(faults(*paths, "--tolerance", "2%")) == ["ids", "w"]
    done = run("diff", *paths)
    assert " 3%  " in done.stdout and done.stdout.endswith("The checkpoints differ in 2 of 4 tensors.\n")


def test_a_dump_is_no_checkpoint(pair, tmp_path):
    with (hooks := tenport.Hooks()).dump(tmp_path / "dump", mode="files"):
        hooks.announce("after_op", "op", outputs=[W])
    assert "two dumps or two checkpoints" in refusal("diff", pair()[0], tmp_path / "dump")
    assert "options are for dumps" in refusal("diff", *pair(), "--html", tmp_path / "page.html")
