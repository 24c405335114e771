"""A file of each format that release 1.1 added. They are never written again, and every later release opens them."""

import pickle

import numpy as np
import pytest

import tenport
from support import ROOT
from tenport import Replicate, Shard

SAVED = ROOT / "tests/data/release1.1"
VALUES = np.arange(8 * 6, dtype=np.float32).reshape(8, 6)
LAYOUTS = ["AB4b2a", "{0,1:T(2,4)(2,1)}"]
ORDERED = (Shard(0, order=1), Shard(0))
CODES = {"a.weight": VALUES.astype(np.int8), "a.weight_scale": np.ones(8, np.float32), "b": np.ones(16, np.float32)}
ATTRIBUTES = {"axis": -1, "epsilon": 0.5, "mode": "same"}


def save_all(folder):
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
