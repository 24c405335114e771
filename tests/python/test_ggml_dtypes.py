"""ggml's block types, against the `gguf` package."""

import copy
import json
import os
import pickle
import subprocess
import sys
import typing
from pathlib import Path

import gguf
import numpy as np
import pytest
import safetensors

import tenport
from ggml_blocks import KINDS, assert_same_bits, sample
from tenport import Shard
from test_context import cpu_plugin
from test_dump import replayed, write

SOME = ["q8_0", "q4_k", "nvfp4"]


@pytest.mark.parametrize("kernel_set", ["portable", "avx2", ""])
def test_random_blocks_have_the_packages_values(kernel_set):
    command = [sys.executable, "-c", "import ggml_blocks; ggml_blocks.check_random_blocks()"]
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    subprocess.run(command, env=os.environ | {"TENPORT_ISA": kernel_set, "PYTHONPATH": path}, check=True)


def test_every_type_that_the_package_decodes_is_a_dtype():
    assert len(KINDS) == 23 and set(KINDS) < set(typing.get_args(tenport._dtype_names.DTypeName))
    for name, kind in KINDS.items():
        description = tenport.Description((3, 512), kind)
        assert (description.dtype, description.dtype.code, tenport.DType(kind.name)) == (name, 160 + kind, name)
        assert description.encoded_block == gguf.GGML_QUANT_SIZES[kind]
        assert description.nbytes == np.prod(gguf.quant_shape_to_byte_shape((3, 512), kind))
    assert tenport.Description(3, "bfloat4_b").encoded_block == (16, 9)
    assert tenport.Description(3, "int4").encoded_block is None
    with pytest.raises(ValueError, match="cuts the blocks of q4_k; rows must be whole blocks of 256"):
        tenport.Description((4, 576), "q4_k")


@pytest.mark.parametrize("name", SOME)
def test_views_keep_the_dtype_unless_they_cut_a_block(name):
    w, data, values = sample(name)
    assert (w.nbytes, w.logical_dtype, bytes(w.raw())) == (data.size, "float32", data.tobytes())
    for view in [lambda x: x.T, lambda x: x[::-2, 256:], lambda x: x[3], lambda x: x.reshape(3, 2, 2, 256)]:
        assert (view(w).dtype, view(w).is_lazy) == (name, False)
        assert_same_bits(view(w), view(values))
    for view in [lambda x: x[:, 5:300], lambda x: x[:, ::-1], lambda x: x.T[7], lambda x: x.reshape(-1, 16)]:
        assert (view(w).dtype, view(w).is_lazy) == ("float32", True)
        assert_same_bits(view(w), view(values))
    assert w[1, 2].item() == values[1, 2] and name in repr(w)


@pytest.mark.parametrize("name", SOME)
def test_memory_is_wrapped_with_byte_strides(name):
    w, data, values = sample(name)
    size, row = w.description.encoded_block[1], data.shape[1]
    left = tenport.from_raw(data, shape=(3, 256), dtype=name, strides=(2 * row, size), strides_in_bytes=True)
    assert left.strides == (1024, 1)
    assert_same_bits(left, values[::2, :256])
    flipped = w[::-1]
    assert_same_bits(tenport.from_raw(flipped.raw(), shape=w.shape, dtype=name, strides=flipped.strides), values[::-1])
    with pytest.raises(ValueError, match=f"multiples of {size}, the bytes of one block of {name}"):
        tenport.Description((3, 256), name, strides=(row + 2, size), strides_in_bytes=True)
    with pytest.raises(ValueError, match=f"must end in {size}"):
        tenport.Description((512, 256), name, strides=(size, row), strides_in_bytes=True)
    assert tenport.Description((2, 3), "float16", strides=(-8, 2), strides_in_bytes=True).strides == (-4, 1)


@pytest.mark.parametrize("name", SOME)
def test_conversions_read_the_values_and_never_encode(name):
    w, data, values = sample(name, (64, 512))
    plain = tenport.from_dlpack(values)
    assert (w.convert().dtype, w.convert(layout="tile").dtype) == ("float32", "float32")
    for options in [{"dtype": "bfloat8_b"}, {"dtype": "bfloat16"}, {"layout": "AB8a8b"}]:
        assert w.T.convert(**options).raw() == plain.T.convert(**options).raw()
    filters = [tenport.prepare_conv_weights(x.reshape(64, 2, 1, 256), dtype="bfloat8_b").raw() for x in (w, plain)]
    assert filters[0] == filters[1]
    assert_same_bits(tenport.concat([w, plain], 1), np.hstack([values, values]))
    assert_same_bits(tenport.scaled(w, np.float32(0.5)), values * np.float32(0.5))
    assert bytes(w[::2].convert(name).raw()) == data[::2].tobytes()
    for source in [plain, w.reshape(2, 32, 512)[:, :, 1:257], w.T, w.reshape(128, 256)[:1].broadcast_to((256, 256)).T]:
        with pytest.raises(NotImplementedError, match=f"{name} cannot be encoded"):
            source.convert(name)
    with pytest.raises(NotImplementedError, match=f"{name} cannot be tiled"):
        w.convert(name, "tile")


@pytest.mark.parametrize("name", ["q8_0", "q4_k", "iq1_s"])
def test_a_comparison_allows_the_types_noise_and_no_more(name):
    w, _, values = sample(name)
    tenport.assert_close(w, values * np.float32(1.01))
    for actual, expected in [(values * 0, w), (w, values[::-1])]:
        with pytest.raises(AssertionError):
            tenport.assert_close(actual, expected)


def test_real_rounding_is_within_a_types_precision():
    values = np.random.default_rng(0).normal(size=(64, 256)).astype(np.float32)
    for name in ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "mxfp4"]:
        tenport.assert_close(tenport.from_raw(gguf.quantize(values, KINDS[name]), shape=(64, 256), dtype=name), values)


@pytest.mark.parametrize("name", SOME)
def test_exports_are_float32_copies(name):
    w, _, values = sample(name)
    np.testing.assert_array_equal(np.from_dlpack(w.T), values.T, strict=True)
    np.testing.assert_array_equal(np.asarray(tenport.converted(w, name)), values, strict=True)
    for refused in [lambda: w.__dlpack__(copy=False), lambda: w.to_numpy(copy=False), lambda: memoryview(w)]:
        with pytest.raises(BufferError):
            refused()


@pytest.mark.parametrize("name", SOME)
def test_copies_keep_the_blocks_that_lie_along_rows(name, tmp_path):
    w, _, values = sample(name)
    views = {"whole": (w, values, name), "gaps": (w[::-2, 256:], values[::-2, 256:], name)}
    views |= {"turned": (w.T, values.T, "float32"), "empty": (w[:0], values[:0], name)}
    tenport.save(tmp_path / "w.safetensors", {key: view[0] for key, view in views.items()})
    loaded = tenport.load(tmp_path / "w.safetensors")
    for key, (view, due, dtype) in views.items():
        for copied in [
            loaded[key],
            pickle.loads(pickle.dumps(view)),
            copy.deepcopy(view),
            tenport.from_dlpack(view, copy=True),
        ]:
            assert (copied.dtype, copied.layout) == (dtype, "row_major")
            assert_same_bits(copied, due)
    with safetensors.safe_open(tmp_path / "w.safetensors", "numpy") as file:
        assert json.loads(file.metadata()["tenport"])["version"] == 4 and file.get_tensor("whole").size == w.nbytes


@pytest.mark.parametrize("name", SOME)
def test_a_dump_keeps_the_blocks_of_any_view(name, tmp_path):
    w, _, values = sample(name)
    views = [lambda x: x, lambda x: x.T, lambda x: x[::-2, 256:], lambda x: x[1:4, :256].T, lambda x: x[:0].T]
    write(tmp_path / "log", *[view(w) for view in views])
    for op, view in zip(replayed(tmp_path / "log"), views, strict=True):
        assert op.outputs[0].values.dtype == name
        assert_same_bits(op.outputs[0].values, view(values))
    hooks = tenport.Hooks()
    with hooks.dump(tmp_path / "outputs", mode="outputs"):
        hooks.announce("after_op", "mul_mat", [w, w.T], [values])
    assert [each.shape for each in replayed(tmp_path / "outputs")[0].inputs] == [(6, 512), (512, 6)]


def test_an_operand_is_replaced_only_by_blocks():
    hooks, (w, _, values) = tenport.Hooks(), sample("q4_k")
    own = tenport.zeros(w.shape, "q4_k")

    @hooks.after_op
    def replace(op):
        [output] = op.outputs
        assert (output.dtype, output.fetch().dtype) == ("q4_k", "q4_k")
        with pytest.raises(NotImplementedError, match="q4_k cannot be encoded"):
            output.replace(values.T)
        output.replace(w.T)

    hooks.announce("after_op", "cpy", outputs=[own.T])
    assert_same_bits(own, values)


@pytest.mark.parametrize("name", SOME)
@pytest.mark.parametrize("is_turned", [False, True])
def test_a_seam_through_a_block_gives_float32_shards(name, is_turned, tmp_path):
    w, _, values = sample(name)
    w, values = (w.T, values.T) if is_turned else (w, values)
    across, along = [Shard(int(is_turned))], [Shard(int(not is_turned))]
    for devices, placements, dtype in [(4, across, name), (2, along, name), (3, along, "float32")]:
        spread = tenport.distribute(w, devices, placements)
        assert spread.dtype == dtype
        tenport.save(tmp_path / "w.safetensors", {"w": spread})
        moved = [tenport.distribute(spread, count, other) for count, other in [(2, across), (2, along), (5, along)]]
        for each in [spread, tenport.load(tmp_path / "w.safetensors")["w"], pickle.loads(pickle.dumps(spread)), *moved]:
            assert_same_bits(each.gather(), values)
    if not is_turned:
        assert tenport.distribute(w, 2, along).gather(dtype=name).raw() == w.raw()


@pytest.mark.parametrize("backend", ["host", "pjrt"])
def test_a_device_holds_the_blocks_or_what_a_format_asks_for(backend):
    ctx = (
        tenport.Context.host(devices=2) if backend == "host" else tenport.Context.pjrt(cpu_plugin(), cpu_device_count=2)
    )
    w, data, values = sample("q4_k")
    held, turned, wide = ctx.upload(w), ctx.upload(w.T), ctx.upload(w, format={"dtype": "float64"})
    assert (held.dtype, held.nbytes, turned.dtype, wide.dtype) == ("q4_k", data.size, "float32", "float64")
    assert bytes(ctx.download(held, dtype="q4_k").raw()) == data.tobytes()
    pairs = [(held, values), (turned, values.T), (wide, values), (held[2:4, 256:].T, values[2:4, 256:].T)]
    for tensor, due in pairs:
        for each in [tensor, ctx.copy(tensor, device=1), tenport.concat([tensor]), pickle.loads(pickle.dumps(tensor))]:
            assert_same_bits(each, due)
    with pytest.raises(BufferError, match="cuts q4_k's blocks of 256"):
        held[:, 1:]
    with pytest.raises(NotImplementedError, match="q4_k cannot be encoded"):
        ctx.upload(values, format={"dtype": "q4_k"})


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("dim", [0, 1])
def test_shards_of_a_transposed_tensor_may_be_empty(rows, dim, tmp_path):
    w, _, values = sample("q8_0", (rows, 64))
    spread = tenport.distribute(w.T, 4, [Shard(dim)])
    tenport.save(tmp_path / "w.safetensors", {"w": spread})
    for each in spread, tenport.load(tmp_path / "w.safetensors")["w"], tenport.distribute(spread, 5, [Shard(1)]):
        assert_same_bits(each.gather(), values.T)
