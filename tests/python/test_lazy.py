import pickle

import ml_dtypes
import numpy as np
import pytest

import tenport
from support import assert_same, run_python

BFLOAT16 = ml_dtypes.bfloat16


def quantised(shape=(70, 100), seed=0):
    """A lazy fp8 weight in ragged blocks, and its values."""
    rng = np.random.default_rng(seed)
    codes = (rng.normal(size=shape) * 50).astype(ml_dtypes.float8_e4m3fn)
    scale = rng.random([-(-extent // 32) for extent in shape], np.float32)
    spread = scale.repeat(32, 0).repeat(32, 1)[: shape[0], : shape[1]]
    lazy = tenport.scaled(codes, scale, block=(32, 32), dtype="bfloat16")
    return lazy, (codes.astype(np.float32) * spread).astype(BFLOAT16)


def test_fused_sharded_and_packed_values_are_those_of_the_eager_steps():
    parts = [quantised((rows, 100), rows) for rows in (70, 9, 33)]
    lazy, values = tenport.concat([part[0] for part in parts]).T, np.concatenate([part[1] for part in parts]).T
    ours, theirs = (tenport.distribute(x, 4, [tenport.Shard(1)]) for x in (lazy, values))
    assert all(shard.is_lazy for shard in ours.shards)
    for packed, expected in zip(ours.convert("bfloat8_b").shards, theirs.convert("bfloat8_b").shards, strict=True):
        assert packed.raw() == expected.raw()
    assert_same(ours.gather().to_numpy(), values)
    assert_same(
        tenport.stack([lazy, values], -1).reshape(-1)[5::3].to_numpy(), np.stack([values] * 2, -1).ravel()[5::3]
    )


def test_every_reader_takes_a_lazy_value(tmp_path):
    lazy, values = quantised((64, 36))
    assert tenport.compare(lazy, values).mismatch_count == 0 and lazy[3, 5].item() == values[3, 5]
    weights = (tenport.prepare_conv_weights(x.reshape(64, 4, 3, 3), 2, dtype="bfloat8_b") for x in (lazy, values))
    assert next(weights).raw() == next(weights).raw()
    assert tenport.prepare_conv_bias(lazy[:, 0]).raw() == tenport.prepare_conv_bias(values[:, 0]).raw()
    tenport.save(tmp_path / "file", {"w": lazy})
    tenport.save_tensorbin(tmp_path / "bin", lazy)
    copies = [tenport.load(tmp_path / "file")["w"], tenport.load_tensorbin(tmp_path / "bin")]
    copies += [pickle.loads(pickle.dumps(lazy)), tenport.from_dlpack(lazy, copy=True)]
    copies += [tenport.from_dlpack(lazy.__dlpack__(max_version=(1, 0))), tenport.Context.host().upload(lazy)]
    for copy in copies:
        assert not copy.is_lazy
        assert_same(copy.to_numpy(), values)


def test_a_lazy_value_has_no_memory_to_share():
    lazy = tenport.scaled(np.ones(4, np.int8), 2.5, offset=1)
    assert (lazy.data_ptr, lazy.readonly, "lazy" in repr(lazy)) == (0, True, True)
    for share in (lazy.raw, lambda: memoryview(lazy), lambda: lazy.to_numpy(copy=False)):
        with pytest.raises(BufferError, match="lazy"):
            share()
    assert np.asarray(lazy).tolist() == np.from_dlpack(lazy).tolist() == [3.5] * 4


@pytest.mark.parametrize("options", [{"dtype": "bfloat8_b"}, {"dtype": "float32", "layout": "tile", "pad_value": 2.0}])
def test_a_lazy_conversion_has_the_bytes_of_the_eager_one(options, tmp_path):
    lazy = quantised()[0].T
    later, now = tenport.converted(lazy, **options), lazy.convert(**options)
    mesh = tenport.distribute(lazy, 2, [tenport.Shard(0)])
    tenport.save(tmp_path / "later", {"w": later, "mesh": tenport.converted(mesh, **options)})
    tenport.save(tmp_path / "now", {"w": now, "mesh": mesh.convert(**options)})
    assert (tmp_path / "later").read_bytes() == (tmp_path / "now").read_bytes()
    tenport.save_tensorbin(tmp_path / "bin", later)
    assert tenport.load_tensorbin(tmp_path / "bin").raw() == pickle.loads(pickle.dumps(later)).raw() == now.raw()
    assert later.description == now.description
    assert_same(later.to_numpy(), now.to_numpy())


def save_a_written_file(tmp_path):
    """The growth of memory in MiB, and the written element as it was loaded, saved and scaled."""
    codes = tenport.from_dlpack(np.arange(100, dtype=np.int8)).broadcast_to((1_500_000, 100))
    tenport.save(tmp_path / "source", {"w": codes})
    script = """
        import re, sys, tenport
        peak = lambda: int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0]) >> 10
        w = tenport.load(sys.argv[1] + "/source")["w"]
        w.raw()[70_000_000] = 77
        before = peak()
        tenport.save(sys.argv[1] + "/saved", {"plain": w, "lazy": tenport.scaled(w, 1 / 32, dtype="float4_e2m1fn")})
        grown, saved = peak() - before, tenport.load(sys.argv[1] + "/saved")
        print(grown, *(x[700_000, 0].item() for x in (w, saved["plain"], saved["lazy"])))
    """
    grown, *written = run_python(script, tmp_path).split()
    return int(grown), written


def test_a_save_of_a_written_file_has_the_writes(tmp_path):
    assert save_a_written_file(tmp_path)[1] == ["77", "77", "2.0"]


def test_a_save_of_a_written_file_takes_bounded_memory(tmp_path):
    assert save_a_written_file(tmp_path)[0] < 64
    for file in tmp_path.iterdir():
        file.unlink()


def test_mistakes_are_named():
    weight, vector = np.ones((4, 6), np.float32), np.ones(4, np.float32)
    mistakes = {
        r"scale has shape \[4\], but .* need \[4, 6\]": lambda: tenport.scaled(weight, vector),
        r"need \[4, 2\]": lambda: tenport.scaled(weight, weight, block=4),
        "tensor 1 is float64": lambda: tenport.concat([weight, np.ones((4, 6))]),
        "dim is -3": lambda: tenport.concat([weight], -3),
        "longer than": lambda: tenport.concat([tenport.zeros([1], "uint8").broadcast_to([2**62])] * 3),
        "no tensors": lambda: tenport.stack([]),
        r"mean has shape \[4\], but the weight has 6": lambda: tenport.fold_batch_norm(
            weight, mean=vector, variance=vector, dim=1
        ),
        r"variance\[0\] is -1": lambda: tenport.fold_batch_norm(weight, mean=vector, variance=-vector),
        "magnitude has shape": lambda: tenport.fold_weight_norm(weight, weight),
    }
    for message, call in mistakes.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_an_empty_piece_of_a_join_reads_no_memory():
    values, out = np.ones((4, 8), np.float32), np.zeros((4, 8), np.float32)
    nothing = tenport.concat([out, out])[:0]
    tenport.concat([values, nothing]).convert(out=out)
    assert_same(out, values)
