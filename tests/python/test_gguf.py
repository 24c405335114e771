"""GGUF files, which the gguf package writes and reads, against `load` and the command."""

import json
import math
import struct

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from safetensors.numpy import load_file

import tenport
from command import command, peak_mib, refusal, run, visible, written
from shipped import floats

PLAIN = ["float32", "float16", "float64", "int8", "int16", "int32", "int64"]
UNDECODED = [Type.Q8_1, Type.Q8_K, Type.Q1_0]
BLOCKS = [kind for kind in Type if gguf.GGML_QUANT_SIZES[kind][0] > 1 and kind not in UNDECODED]
VALUES = np.random.default_rng(0).standard_normal((3, 64), np.float32)
MODEL = {"a": (gguf.quantize(VALUES, Type.Q8_0), Type.Q8_0), "b": (VALUES[0, :5], None), "c": (VALUES, None)}


def write(path, tensors=MODEL, describe=lambda writer: None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    describe(writer)
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def split(folder, tensors=MODEL, **options):
    folder.mkdir(exist_ok=True)
    write(folder / "m.gguf", tensors, **{"split_max_tensors": 1} | options)
    return sorted(folder.glob("m-*.gguf"))


def assert_is_model(model):
    assert list(model) == ["a", "b", "c"]
    assert np.array_equal(floats(model["a"]), gguf.dequantize(*MODEL["a"]))
    assert np.array_equal(model["b"].to_numpy(), VALUES[0, :5]) and np.array_equal(model["c"].to_numpy(), VALUES)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("alignment", [1, 32, 4096])
def test_every_type_has_the_packages_shape_bytes_and_values(alignment, tmp_path):
    random = np.random.default_rng(alignment)
    tensors = {
        name: (random.integers(-99, 99, (3, 1, 5)[: 1 + at % 3]).astype(name), None) for at, name in enumerate(PLAIN)
    }
    tensors = {"odd": (np.ones(3, "int8"), None), "bfloat16": (gguf.quantize(VALUES, Type.BF16), Type.BF16)} | tensors
    for kind in BLOCKS:
        tensors[kind.name.lower()] = random.integers(0, 256, (2, 3, 2 * gguf.GGML_QUANT_SIZES[kind][1]), "u1"), kind
    path = write(tmp_path / "no extension", tensors, lambda writer: writer.add_custom_alignment(alignment))
    model, lazy = tenport.load(path), tenport.load(path, dequantize=True)
    assert len(BLOCKS) == 23 and set(model) == set(tensors) and model.config is None
    for theirs in gguf.GGUFReader(path).tensors:
        ours = model[theirs.name]
        assert (ours.shape, bytes(ours.raw())) == (tuple(theirs.shape[::-1]), theirs.data.tobytes())
        assert theirs.name in ("odd", ours.dtype) and lazy[theirs.name].is_lazy == (theirs.tensor_type in BLOCKS)
        values = theirs.data if theirs.data.dtype != "u1" else gguf.dequantize(theirs.data, theirs.tensor_type)
        for tensor in ours, lazy[theirs.name]:
            assert np.array_equal(floats(tensor), values, equal_nan=True), theirs.name


def test_a_dtype_is_that_of_the_blocks_alone(tmp_path):
    (tmp_path / "config.json").write_text("{ not read")
    model = tenport.load(write(tmp_path / "m.gguf", describe=lambda writer: writer.add_file_type(7)), dtype="float16")
    assert np.array_equal(model["a"].to_numpy(), gguf.dequantize(*MODEL["a"]).astype("f2"))
    assert model["c"].dtype == "float32" and model.metadata == {"general.architecture": "llama"}


def test_metadata_is_text_or_json(tmp_path):
    numbers = {f"{sign}int{bits}": getattr(np, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)}
    numbers = {name: np.iinfo(kind).min or np.iinfo(kind).max for name, kind in numbers.items()}
    numbers |= {"float32": 1e-5, "float64": -1 / 3, "bool": True}
    arrays = {"texts": ["a", 'é"\\\n\0', " "], "nested": [[1, -2], [3]], "limits": [math.inf, -math.inf, 1.0]}

    def describe(writer):
        for name, value in numbers.items():
            getattr(writer, f"add_{name}")(name, value)
        for name, value in arrays.items():
            writer.add_array(name, value)
        writer.add_array("tokens", [b"\xff\xc3", "é".encode()] * 20000)
        writer.add_string("text", 'a "b"\n')

    path = write(tmp_path / "m.gguf", describe=describe)
    metadata = dict(tenport.load(path).metadata)
    assert json.loads(command("inspect", path, "--json"))["metadata"] == metadata
    assert len(command("inspect", path)) < 2000
    assert (metadata.pop("text"), metadata.pop("general.architecture")) == ('a "b"\n', "llama")
    tokens = [token.encode(errors="surrogateescape") for token in json.loads(metadata.pop("tokens"))]
    assert tokens == [b"\xff\xc3", "é".encode()] * 20000
    assert {key: json.loads(value) for key, value in metadata.items()} == numbers | arrays


def edited(tmp_path, edit):
    """`edit` gets the file's bytes, and the places of the type and the offset of each tensor."""
    path = write(tmp_path / "m.gguf")
    ends = [
        tensor.field.offset + sum(part.nbytes for part in tensor.field.parts)
        for tensor in gguf.GGUFReader(path).tensors
    ]
    data = bytearray(path.read_bytes())
    edit(data, [end - 12 for end in ends], [end - 8 for end in ends])
    path.write_bytes(data)
    return path


def put(code, place, value):
    return lambda data, kinds, offsets: struct.pack_into(f"<{code}", data, place(kinds, offsets), value)


def test_version_2_is_the_same(tmp_path):
    assert_is_model(tenport.load(edited(tmp_path, put("I", lambda *_: 4, 2))))


@pytest.mark.parametrize(
    ("edit", "error", "cause"),
    [
        (put("I", lambda *_: 4, 1), NotImplementedError, "version 1"),
        (put("I", lambda *_: 4, 4), NotImplementedError, "version 4"),
        (put("I", lambda kinds, _: kinds[0], 15), NotImplementedError, '"a": .* Q8_K'),
        (put("I", lambda kinds, _: kinds[0], 144), NotImplementedError, '"a": .* 144 is unknown'),
        (put("I", lambda kinds, _: kinds[1], 8), ValueError, '"b": .*block'),
        (put("I", lambda kinds, _: kinds[0], 2), ValueError, '"b" leaves a gap after "a"'),
        (put("I", lambda kinds, _: kinds[2], 1), ValueError, 'bytes after "c"'),
        (put("Q", lambda _, offsets: offsets[1], 0), ValueError, '"b" overlaps "a"'),
        (put("Q", lambda kinds, _: kinds[2] - 8, 2**63), ValueError, '"c": '),
        (put("Q", lambda *_: 8, 2**60), ValueError, "truncated"),
        (put("Q", lambda *_: 24, 2**64 - 1), ValueError, "truncated"),
        (put("B", lambda _, offsets: offsets[0] + 16, ord("a")), ValueError, 'two tensors are named "a"'),
        (put("B", lambda _, offsets: offsets[0] + 16, 255), ValueError, "not UTF-8"),
        (lambda data, *_: data.pop(), ValueError, 'truncated: tensor "c"'),
    ],
)
def test_a_damaged_or_unknown_file_is_refused_by_name(edit, error, cause, tmp_path):
    with pytest.raises(error, match=f"m.gguf: .*{cause}"):
        tenport.load(edited(tmp_path, edit))


def test_other_files_that_are_refused(tmp_path):
    with pytest.raises(NotImplementedError, match="big-endian"):
        tenport.load(write(tmp_path / "m.gguf", {"c": (VALUES.copy(), None)}, endianess=gguf.GGUFEndian.BIG))
    with pytest.raises(ValueError, match=r"m\.gguf: this is a GGUF file, which is opened by its own name"):
        tenport.load(tmp_path)
    with pytest.raises(ValueError, match="alignment"):
        tenport.load(write(tmp_path / "m.gguf", describe=lambda writer: writer.add_uint32("general.alignment", 0)))
    path = write(tmp_path / "m.gguf", describe=lambda writer: writer.add_uint32("general.architecturE", 0))
    path.write_bytes(whole := path.read_bytes().replace(b"architecturE", b"architecture"))
    with pytest.raises(ValueError, match="twice"):
        tenport.load(path)
    whole = write(path).read_bytes()
    for size in range(4, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated"):
            tenport.load(path)


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_any_part_opens_the_model(small_first_shard, tmp_path):
    parts = split(tmp_path, small_first_shard=small_first_shard)
    assert len(parts) == 3 + small_first_shard
    for part in parts:
        assert_is_model(model := tenport.load(part))
        assert model.metadata == {"general.architecture": "llama"}


def test_a_missing_or_foreign_part_is_refused(tmp_path):
    first, second, third = split(tmp_path / "own")
    for other, cause in [
        (third, "not part 2 of 3"),
        (write(tmp_path / "whole.gguf"), "not part 2 of 3"),
        (
            split(tmp_path / "larger", MODEL | {name * 2: x for name, x in MODEL.items()}, split_max_tensors=2)[1],
            "with 3 tensors",
        ),
        (split(tmp_path / "reordered", {name: MODEL[name] for name in "bac"})[1], '"a" is in an earlier part'),
    ]:
        second.write_bytes(other.read_bytes())
        with pytest.raises(ValueError, match=f'the part "{second.name}": .*{cause}'):
            tenport.load(first)
    second.unlink()
    with pytest.raises(FileNotFoundError, match=f'"{second.name}" is missing'):
        tenport.load(third)
    with pytest.raises(ValueError, match=r'must end in "-00001-of-00003\.gguf"'):
        tenport.load(first.rename(tmp_path / "m.gguf"))


def test_the_command_lists_converts_and_compares(tmp_path):
    parts = split(source := tmp_path / "source")
    whole = write(source / "model.gguf")
    (source / "config.json").write_text('{"model_type": "llama"}')
    rows = json.loads(command("inspect", parts[1], "--json", "--stats"))["tensors"]
    assert (rows[0]["dtype"], rows[0]["shape"], rows[0]["bytes"]) == ("q8_0", [3, 64], 204)
    assert rows[0]["max"] == gguf.dequantize(*MODEL["a"]).max()

    for path, name in (whole, "model-gguf.safetensors"), (parts[1], "m.safetensors"):
        assert "transformers cannot load" in command("convert", path, out := tmp_path / path.stem)
        assert visible(out) == {name} and tenport.load(out).metadata["general.architecture"] == "llama"
        assert np.array_equal(load_file(out / name)["a"], gguf.dequantize(*MODEL["a"]))
        assert "agree in 3 tensors" in command("diff", path, out)
    assert written(parts[1], out) == []
    parts[2].touch()
    assert written(parts[1], out) == [name]

    command("convert", whole, tiles := tmp_path / "t.safetensors", "--only", "a", "--transpose", "--dtype", "bfloat8_b")
    assert bytes(tenport.load(tiles)["a"].raw()) == bytes(tenport.load(whole)["a"].T.convert("bfloat8_b").raw())
    assert "q8_0" in refusal("convert", whole, tmp_path / "q", "--dtype", "q8_0")


def test_any_part_is_the_same_source(tmp_path):
    for number, part in enumerate(split(tmp_path / "source")[:2]):
        command("convert", part, out := tmp_path / "out", "--shard-size", "1", "--part", f"{number}/2")
    assert_is_model(tenport.load(out))


def test_a_part_with_another_alignment_than_it_states_is_refused(tmp_path):
    parts = split(tmp_path / "package", describe=lambda writer: writer.add_custom_alignment(4096))

    def state_only(writer):  # As llama-gguf-split does.
        writer.add_uint32("general.alignment", 4096)

    for part in *parts, split(tmp_path / "tool", describe=state_only)[0]:
        with pytest.raises(ValueError, match="another alignment than its header states"):
            tenport.load(part)


def resaved(path):
    model = tenport.load(path)
    tenport.save(path := path.with_suffix(".safetensors"), dict(model), model.metadata)
    return path


@pytest.mark.parametrize("stored", [lambda path: path, resaved])
@pytest.mark.parametrize("kind", [Type.Q8_0, Type.Q4_0])
def test_the_diff_allows_the_blocks_rounding_and_no_more(kind, stored, tmp_path):
    def blocks(name, values):
        return stored(write(tmp_path / name, {"a": (gguf.quantize(values, kind), kind)}))

    exact, sound = write(tmp_path / "exact.gguf", {"a": (VALUES.astype("f2"), None)}), blocks("sound.gguf", VALUES)
    for pair in (exact, sound), (sound, exact), (tmp_path / "sound.gguf", sound):
        assert "agree" in command("diff", *pair)
    wrong, nearly = (
        blocks("wrong.gguf", VALUES * (1.03 if kind == Type.Q8_0 else 1.4)),
        blocks("near.gguf", VALUES * 1.01),
    )
    for pair in (exact, wrong), (sound, wrong), (sound, nearly):
        done = run("diff", *pair)
        assert done.returncode == 1 and "%" in done.stdout, done.stderr


@pytest.mark.parametrize("kind", [Type.Q8_0, Type.Q4_0, Type.MXFP4])
@pytest.mark.parametrize("shape", [(2304, 512), (1 << 21,)])
def test_the_diff_names_one_wrong_block(kind, shape, tmp_path):
    values = np.random.default_rng(0).standard_t(4, shape).astype("f4")
    exact, data = write(tmp_path / "exact.gguf", {"a": (values, None)}), gguf.quantize(values, kind)
    assert "agree" in command("diff", exact, write(tmp_path / "sound.gguf", {"a": (data, kind)}))
    data.reshape(-1, gguf.GGML_QUANT_SIZES[kind][1])[-2] = 0
    done = run("diff", exact, write(tmp_path / "wrong.gguf", {"a": (data, kind)}))
    assert done.returncode == 1 and f"column {shape[-1] - 64} of row {values.size // shape[-1] - 1} " in done.stdout


def test_the_diff_names_a_scale_below_the_noise(tmp_path):
    values = np.random.default_rng(0).standard_normal((64, 256), "f4")
    exact = write(tmp_path / "exact.gguf", {"a": (values, None)})
    scaled = write(tmp_path / "scaled.gguf", {"a": (gguf.quantize(values * 1.05, Type.Q4_0), Type.Q4_0)})
    done = run("diff", exact, scaled)
    assert done.returncode == 1 and "its scale is 4." in done.stdout


def test_the_diff_compares_the_architectures_settings(tmp_path):
    def model(name, base):
        def describe(writer):
            writer.add_name(name)
            if base:
                writer.add_rope_freq_base(base)

        return write(tmp_path / f"{name}.gguf", describe=describe)

    golden = model("golden", 1e4)
    assert "and 2 settings" in command("diff", golden, model("same", 1e4))
    for base, fault in (1e5, "it is 100000"), (None, "only the golden"):
        done = run("diff", golden, model(f"other-{base}", base))
        assert done.returncode == 1 and "llama.rope.freq_base" in done.stdout and fault in done.stdout


def test_a_part_of_another_quantisation_is_refused(tmp_path):
    def parts(name, kind_of):
        kinds = {f"blk.{layer}.{role}.weight": kind_of(layer, role) for layer in range(4) for role in "qkvou"}
        tensors = {name: (gguf.quantize(VALUES, kind), kind) for name, kind in kinds.items()}
        return split(tmp_path / name, tensors, split_max_tensors=10)

    mixed = parts("mixed", lambda layer, role: Type.Q8_0 if layer == 0 or (layer > 1 and role in "vo") else Type.Q4_0)
    assert len(tenport.load(mixed[0])) == 20
    mixed[1].write_bytes(parts("other", lambda layer, role: Type.Q8_0 if role in "vo" else Type.Q5_0)[1].read_bytes())
    with pytest.raises(ValueError, match=r"3 of its 5 kinds of matrix .* q5_0 for q8_0, so it is from another quanti"):
        tenport.load(mixed[0])


def test_blocks_in_safetensors_behave_as_in_gguf(tmp_path):
    original = write(tmp_path / "m.gguf", describe=lambda writer: writer.add_file_type(7))
    saved = resaved(original)

    def facts(model):
        return model.metadata, {name: (x.dtype, x.shape, floats(x).tolist()) for name, x in model.items()}

    for options, dtype in ({}, "q8_0"), ({"dtype": "bfloat16"}, "bfloat16"), ({"dequantize": True}, "float32"):
        assert facts(model := tenport.load(saved, **options)) == facts(tenport.load(original, **options))
        assert model["a"].dtype == dtype
    assert "q8_0" not in command("inspect", saved, "--dequantize")
    (index := tmp_path / "m.safetensors.index.json").write_text(
        json.dumps({"weight_map": dict.fromkeys("abc", saved.name)})
    )
    for number, options in enumerate(["", "--dtype bfloat16", "--transpose", "--layout tile"]):
        outs = [tmp_path / f"{number}{path.suffix}-out" for path in (original, saved, index)]
        for path, out in zip((original, saved, index), outs, strict=True):
            command("convert", path, out, *options.split())
            assert facts(tenport.load(out)) == facts(tenport.load(outs[0]))

    spread = tenport.distribute(tenport.load(saved)["a"], 4, [tenport.Shard(0)])
    tenport.save(mesh := tmp_path / "mesh.safetensors", {"a": spread})
    spread = tenport.load(mesh, dequantize=True)["a"]
    assert spread.dtype == "float32" and np.array_equal(floats(spread.gather()), gguf.dequantize(*MODEL["a"]))
    assert "agree" in command("diff", mesh, write(tmp_path / "exact.gguf", {"a": (VALUES, None)}))


def test_converting_ten_times_as_much_takes_no_more_memory(tmp_path):
    def peak(rows):
        tensors = dict.fromkeys("ab", (np.zeros((rows, 16 * 144), "u1"), Type.Q4_K))
        return peak_mib(
            "convert", write(tmp_path / f"{rows}.gguf", tensors), tmp_path / f"{rows}", "--dtype", "bfloat16"
        )

    assert peak(10240) < peak(1024) + 8
