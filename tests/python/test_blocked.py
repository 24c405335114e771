"""A blocked tensor goes wherever a tiled one does."""

import pickle

import numpy as np
import pytest

import tenport

VALUES = np.arange(2 * 11 * 3 * 4, dtype=np.float32).reshape(2, 11, 3, 4)


@pytest.fixture
def blocked():
    return tenport.from_dlpack(VALUES).convert(layout="nChw8c", pad_value=-1)


def test_the_bytes_are_the_padded_and_permuted_array(blocked):
    padded = np.pad(VALUES, [(0, 0), (0, 5), (0, 0), (0, 0)], constant_values=-1)
    assert bytes(blocked.raw()) == padded.reshape(2, 2, 8, 3, 4).transpose(0, 1, 3, 4, 2).tobytes()
    assert (blocked.layout, blocked.strides, blocked.tile, blocked.padded_shape) == (
        "blocked",
        None,
        None,
        padded.shape,
    )
    tags = [blocked.description.tag(notation) for notation in (None, "nchw", "xla")]
    assert tags == ["aBcd8b", "nChw8c", "{3,2,1,0:T(8,1,1)}"]
    assert all(tenport.Description(VALUES.shape, "float32", layout=tag) == blocked.description for tag in tags)
    assert "layout=aBcd8b" in repr(blocked) and "values=[0, 1, 2, 3, 4, 5, ...]" in repr(blocked)


def test_a_conversion_to_the_same_layout_writes_the_padding_and_a_copy_keeps_it(blocked):
    zero_padded = tenport.from_dlpack(VALUES).convert(layout="nChw8c")
    assert blocked.convert(layout="nChw8c").raw() == zero_padded.raw() != blocked.raw()
    assert tenport.from_dlpack(blocked, copy=True).raw() == blocked.raw()


def test_a_tag_without_blocks_gives_strides():
    channels_last = tenport.from_dlpack(VALUES).convert(layout="nhwc")
    assert bytes(channels_last.raw()) == VALUES.transpose(0, 2, 3, 1).tobytes()
    assert channels_last.dim_order == (0, 2, 3, 1) and np.array_equal(channels_last, VALUES)


@pytest.mark.parametrize("shape", [(5,), (2, 11), (2, 11, 12), VALUES.shape])
def test_a_tag_with_x_fits_any_rank(shape):
    values = VALUES.reshape(-1)[: np.prod(shape)].reshape(shape)
    tensor, spelt = tenport.from_dlpack(values), "aBcd"[: len(shape)] + "8b" * (len(shape) > 1)
    due, out = tensor.convert(layout=spelt), tenport.zeros(shape, layout="aBx8b")
    sharded = tenport.distribute(tensor, 2, [tenport.Shard(0)])
    for result in (
        tensor.convert(layout="aBx8b"),
        tensor.convert(layout="aBx8b", out=out),
        sharded.gather(layout="aBx8b"),
        tenport.from_raw(due.raw(), shape=shape, dtype="float32", layout="aBx8b"),
    ):
        assert result.description == due.description and result.raw() == due.raw()


WEIGHT = np.arange(12 * 3 * 2 * 5, dtype=np.float32).reshape(12, 3, 2, 5)


@pytest.mark.parametrize(
    ("layout", "options", "same_as"),
    [
        ("KRSC", {}, {"layout": "ohwi", "target_groups": 4}),
        ("KCRS4c", {}, {"layout": "oIhw4i", "target_groups": 4}),
        ("GKRSC", {}, {"layout": "gohwi"}),
        ("OIHW8i8o", {}, {"layout": "OIhw8i8o", "target_groups": 4}),
        ("OIHW8i8o", {"target_groups": 1}, {"layout": "OIhw8i8o"}),
        ("OIHW2h2w8i8o", {"target_groups": 1}, {"layout": "ABCD2c2d8b8a"}),
        ("aBCx8c8b", {}, {"layout": "gOIhw8i8o"}),
        ("xcab", {}, {"layout": "hwigo"}),
        ("ABx8b8a", {"target_groups": 1}, {"layout": "OIhw8i8o"}),
    ],
)
def test_each_notation_treats_groups_as_its_runtime_does(layout, options, same_as):
    ours = tenport.prepare_conv_weights(WEIGHT, 4, layout=layout, **options)
    due = tenport.prepare_conv_weights(WEIGHT, 4, **same_as)
    assert ours.description == due.description and ours.raw() == due.raw()


@pytest.mark.parametrize(
    ("groups", "layout", "same_as"),
    [(4, "aBCx2c8b4c", "gOIhw2i8o4i"), (1, "ABx2b8a4b", "OIhw2i8o4i"), (1, "OIHW2i8o4i", "OIhw2i8o4i")],
)
def test_side_data_goes_with_any_notation(groups, layout, same_as):
    codes, options = WEIGHT.astype(np.int32).astype(np.int8), {"compensation": "s8s8"}
    ours, due = (tenport.prepare_conv_weights(codes, groups, layout=tag, **options) for tag in (layout, same_as))
    assert ours.raw() == due.raw()


@pytest.mark.parametrize(("layout", "cause"), [("OIHW2h2w8i8o", "TVM would keep"), ("axb", "benchdnn would take")])
def test_a_tag_with_two_readings_of_the_groups_is_refused(layout, cause):
    with pytest.raises(ValueError, match=cause):
        tenport.prepare_conv_weights(WEIGHT, 4, layout=layout)
    assert np.array_equal(tenport.prepare_conv_weights(WEIGHT, layout=layout), WEIGHT)


@pytest.mark.parametrize("layout", ["NCHW8c", "KTRSC", "abcdx"])
def test_a_tag_for_other_dimensions_is_refused(layout):
    with pytest.raises(ValueError, match="does not fit a weight"):
        tenport.prepare_conv_weights(WEIGHT, layout=layout)


@pytest.mark.parametrize("layout", ["OIHW2i2o", "aBCx2c2b"])
def test_a_sharded_weight_has_the_whole_ones_values(layout):
    sharded = tenport.distribute(WEIGHT, 2, [tenport.Shard(0)])
    prepared = tenport.prepare_conv_weights(sharded, 4, layout=layout, global_groups=True)
    assert np.array_equal(prepared.gather(), tenport.prepare_conv_weights(WEIGHT, 4, layout=layout))


def test_exports_copy(blocked):
    assert np.array_equal(np.from_dlpack(blocked), VALUES) and np.array_equal(blocked.to_numpy(), VALUES)
    for refused in lambda: blocked.to_numpy(copy=False), lambda: memoryview(blocked), lambda: blocked.reshape(-1):
        with pytest.raises(BufferError, match="blocked"):
            refused()


@pytest.mark.parametrize("layout", ["tile", "aBCd4c2b", "{1,3,2,0:T(2,4)(2,1)}"])
def test_one_layout_converts_to_another_and_back(blocked, layout):
    other = blocked.convert("float16", layout)
    assert tenport.compare(other, blocked).mismatch_count == 0
    out = bytearray(blocked.nbytes)
    assert other.convert("float32", "nChw8c", pad_value=-1, out=out).description == blocked.description
    assert out == bytes(blocked.raw())


@pytest.mark.parametrize("storage", [{}, {"strides": (400, 200, 40, 8)}, {"padded_shape": (2, 24, 3, 4)}])
def test_copies_pickles_and_files_keep_the_layout(storage, tmp_path):
    tensor = tenport.zeros(VALUES.shape, layout="nChw8c", **storage)
    tenport.from_dlpack(VALUES).convert(out=tensor)
    tenport.save(tmp_path / "t.safetensors", {"t": tensor})
    loaded = tenport.load(tmp_path / "t.safetensors")["t"]
    assert (loaded.layout, loaded.padded_shape) == ("blocked", tensor.padded_shape) and np.array_equal(loaded, VALUES)
    for twin in pickle.loads(pickle.dumps(tensor)), tenport.from_dlpack(tensor, copy=True):
        assert twin.description == tensor.description and np.array_equal(twin, VALUES)
    with pytest.raises(NotImplementedError, match="ttnn has no layout aBcd8b"):
        tenport.save_tensorbin(tmp_path / "t.tensorbin", tensor)


@pytest.mark.parametrize("dim", [0, 1, 3])
def test_meshes_and_devices(blocked, dim):
    spread = tenport.distribute(blocked, 2, [tenport.Shard(dim)])
    assert [shard.description.tag() for shard in spread.shards] == ["aBcd8b"] * 2
    out = tenport.zeros(blocked.description)
    assert np.array_equal(spread.gather(out=out), VALUES) and np.array_equal(out, VALUES)
    uploaded = tenport.Context.host().upload(blocked)
    assert uploaded.description == blocked.description and np.array_equal(uploaded, VALUES)


def test_a_callback_reads_a_blocked_operand(blocked):
    seen, hooks = [], tenport.Hooks()
    with hooks.subscribe(lambda op: seen.append(op.outputs[0].fetch().to_numpy()), "after_op"):
        hooks.announce("after_op", "relu", outputs=[blocked])
    assert np.array_equal(seen, [VALUES])


def test_weights():
    weight = np.arange(6 * 2 * 3, dtype=np.float32).reshape(6, 2, 3)
    prepared = tenport.prepare_conv_weights(weight.T, 2, layout="gOIw4i4o", order="hwio", dtype="bfloat16")
    assert np.array_equal(prepared.convert("float32"), weight.reshape(2, 3, 2, 3))
    assert tenport.describe_conv_weights(weight, 2, layout="gOIw4i4o", target_groups=1).shape == (1, 6, 4, 3)


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ("tiles", "'t' at character 1.*one of default, row_major"),
        ("nChw16x", "'x' at character 7"),
        ("nCw8c", "has 3 dimensions"),
        ("blocked", "no tag or blocks"),
        ("a" * 100, "limit is 95"),
        (3, "must be a tag, or one of"),
    ],
)
def test_a_bad_layout_is_named(blocked, layout, cause):
    with pytest.raises(ValueError, match=cause):
        blocked.convert(layout=layout)
