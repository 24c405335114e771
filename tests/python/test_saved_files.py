"""A file of each format that 1.1 and 1.2 added. They are never written again, and every later release opens them."""

import pickle

import numpy as np
import pytest

import tenport
from support import ROOT
from tenport import Replicate, Shard

SAVED, SAVED_BY_1_2 = ROOT / "tests/data/release1.1", ROOT / "tests/data/release1.2"
VALUES = np.arange(8 * 6, dtype=np.float32).reshape(8, 6)
LAYOUTS = ["AB4b2a", "{0,1:T(2,4)(2,1)}"]
ORDERED = (Shard(0, order=1), Shard(0))
CODES = {"a.weight": VALUES.astype(np.int8), "a.weight_scale": np.ones(8, np.float32), "b": np.ones(16, np.float32)}
CODED = np.arange(-32, 32, dtype=np.float32).reshape(2, 32) / 2
ATTRIBUTES = {"axis": -1, "epsilon": 0.5, "mode": "same"}


def save_with_1_1(folder):
    """How the files were made."""
    tensor, ordered = tenport.from_dlpack(VALUES), tenport.distribute(VALUES, (2, 2), ORDERED)
    blocked = {layout: tensor.convert("bfloat16", layout) for layout in LAYOUTS}
    tenport.save(folder / "version2.safetensors", blocked | {"ordered": ordered})
    (folder / "blocked.pickle").write_bytes(pickle.dumps(blocked))
    tenport.save(folder / "codes.safetensors", CODES)
    (folder / "ranks").mkdir()
    for rank in range(2):
        own = tenport.distribute(VALUES, 2, [Shard(1)], devices=[rank])
        tenport.save(folder / f"ranks/rank{rank}.safetensors", {"weight": own})
    spread = tenport.distribute(VALUES, (2, 2), [Shard(1), Replicate()])
    tenport.save_tensorbin(folder / "spread.tensorbin", spread.convert("bfloat8_b"))
    for mode in ("values", "files"):
        hooks, inputs = tenport.Hooks(), [tensor.T, blocked[LAYOUTS[0]]]
        with hooks.dump(folder / mode, mode=mode):
            hooks.announce("after_op", "first", inputs, [ordered], scope="layer.0", attributes=ATTRIBUTES)
            hooks.announce("after_op", "second", [ordered], [], index=1, failure="out of memory")


def quantised():
    """Two rows of `CODED`, as ggml's blocks: a float16 scale and then 32 codes."""
    blocks = np.hstack([np.full((2, 1), 0.5, np.float16).view(np.uint8), (CODED * 2).astype(np.int8).view(np.uint8)])
    return tenport.from_raw(blocks, shape=CODED.shape, dtype="q8_0")


def save_with_1_2(folder):
    tenport.save(folder / "version4.safetensors", {"weight": quantised()})
    (folder / "quantised.pickle").write_bytes(pickle.dumps(quantised()))
    for mode in ("values", "files"):
        hooks = tenport.Hooks()
        with hooks.dump(folder / mode, mode=mode):
            hooks.announce("after_op", "decode", [quantised()], [CODED])
        with hooks.dump(folder / f"unfinished-{mode}", mode=mode):
            hooks.announce("before_program", "model")
            hooks.announce("after_op", "decode", [quantised()], [CODED])


def holds_values(tensor):
    whole = tensor.gather() if isinstance(tensor, tenport.MeshTensor) else tensor
    return np.array_equal(whole.convert("float32").to_numpy(), VALUES)


def assert_blocked(tensors):
    for layout in LAYOUTS:
        assert tensors[layout].description == tenport.Description((8, 6), "bfloat16", layout=layout)
        assert holds_values(tensors[layout])


def test_a_checkpoint_with_blocks_and_ordered_shards():
    assert_blocked(saved := tenport.load(SAVED / "version2.safetensors"))
    assert saved["ordered"].placements == ORDERED and holds_values(saved["ordered"])


def test_a_pickle_with_blocks():
    assert_blocked(pickle.loads((SAVED / "blocked.pickle").read_bytes()))


def test_a_file_for_each_rank():
    weight = tenport.load(SAVED / "ranks")["weight"]
    assert weight.placements == (Shard(1),) and holds_values(weight)


def test_codes_and_scales_without_a_config():
    assert list(saved := tenport.load(SAVED / "codes.safetensors")) == list(CODES) and holds_values(saved["a.weight"])


def test_a_tensorbin():
    spread = tenport.load_tensorbin(SAVED / "spread.tensorbin")
    assert spread.placements == (Shard(1), Replicate()) and str(spread.dtype) == "bfloat8_b" and holds_values(spread)


@pytest.mark.parametrize("mode", ["values", "files"])
def test_a_dump(mode):
    hooks, heard = tenport.Hooks(), []

    def hear(op):
        if op.name == "first":
            assert holds_values(op.inputs[0].fetch().T) and holds_values(op.inputs[1].fetch())
            assert op.outputs[0].fetch_mesh().placements == ORDERED and holds_values(op.outputs[0].fetch_mesh())
        heard.append((op.name, op.scope, op.attributes, op.failure))

    with hooks.after_op(hear):
        hooks.replay(SAVED / mode)
    assert heard == [("first", "layer.0", ATTRIBUTES, None), ("second", "", {}, "out of memory")]


def assert_quantised(tensor):
    assert str(tensor.dtype) == "q8_0" and np.array_equal(tensor.convert("float32").to_numpy(), CODED)


def test_a_checkpoint_and_a_pickle_with_ggmls_blocks():
    assert_quantised(tenport.load(SAVED_BY_1_2 / "version4.safetensors")["weight"])
    assert_quantised(pickle.loads((SAVED_BY_1_2 / "quantised.pickle").read_bytes()))


@pytest.mark.parametrize("mode", ["values", "files"])
def test_a_dump_that_records_its_end(mode):
    finished, unfinished = SAVED_BY_1_2 / mode, SAVED_BY_1_2 / f"unfinished-{mode}"
    hooks, heard = tenport.Hooks(), []
    with hooks.after_op(lambda op: heard.append(op.inputs[0].fetch())):
        hooks.replay(finished), hooks.replay(unfinished)
    assert len(heard) == 2
    for tensor in heard:
        assert_quantised(tensor)
    assert tenport.diff(finished, finished).passed and not tenport.diff(finished, unfinished).passed
