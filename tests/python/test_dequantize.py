"""Loading quantised models: configs, and what is refused."""

import json
import math

import numpy as np
import pytest

import tenport
from shipped import CODES, FP8, SCALES, WEIGHT, floats, fp8, fp8_tensors, write_model

INT8 = {"num_bits": 8, "type": "int", "strategy": "channel"}
INT8_TENSORS = {"a.weight": CODES.astype(np.int8), "a.weight_scale": np.full((3, 1), 2, np.float32)}


def compressed(*schemes, **more):
    groups = {f"group_{number}": {"weights": scheme} for number, scheme in enumerate(schemes)}
    return {"quant_method": "compressed-tensors", "format": "int-quantized", "config_groups": groups} | more


def test_scales_are_applied_and_no_longer_listed(tmp_path):
    one, learnt = np.ones(1, np.float32), np.ones(4, np.float32)
    others = {"a.activation_scale": one, "attention.k_scale": one, "b.q_scale": learnt, "b.output_scale": one}
    model = tenport.load(write_model(tmp_path, fp8_tensors() | others, FP8, dtype="bfloat16"))
    assert list(model) == ["a.weight", "b.output_scale", "b.q_scale", "norm.weight"]
    assert (model["a.weight"].dtype, model["norm.weight"].dtype) == ("bfloat16", "float32")
    assert np.array_equal(floats(model["a.weight"]), WEIGHT) and model.config == {"dtype": "bfloat16"}


@pytest.mark.parametrize("export", [tenport.Tensor.to_numpy, np.from_dlpack, np.asarray, lambda x: x.T[1:].to_numpy()])
@pytest.mark.parametrize("is_kept", [False, True])
def test_a_write_to_an_exported_weight_is_not_lost_in_silence(tmp_path, export, is_kept):
    model = tenport.load(write_model(tmp_path, fp8_tensors(), FP8))
    derived, array = tenport.scaled(model["a.weight"], 2), export(model["a.weight"])
    export(model["a.weight"])
    model["a.weight"].to_numpy(copy=True).fill(7)
    tenport.save(tmp_path / "saved", model)
    array[-1, -1] += 1
    if not is_kept:
        del array
    for read in (lambda: tenport.save(tmp_path / "saved", model), model["a.weight"].to_numpy, derived.convert):
        with pytest.raises(ValueError, match=r'"a.weight" has been written to.*copy=True'):
            read()


def test_other_rows_and_read_only_weights_are_read_after_such_a_write(tmp_path):
    weight = tenport.load(write_model(tmp_path, fp8_tensors(), FP8))["a.weight"]
    weight[0].to_numpy().fill(7)
    assert np.array_equal(weight[1:].to_numpy(), WEIGHT[1:])
    weight = tenport.load(tmp_path, read_only=True)["a.weight"]
    weight.to_numpy().fill(7)
    assert np.array_equal(weight.to_numpy(), WEIGHT)


def test_codes_come_only_when_they_are_asked_for(tmp_path):
    write_model(tmp_path, fp8_tensors(), FP8)
    assert tenport.load(tmp_path, dequantize=False).config == {"quantization_config": FP8}
    for path in (tmp_path, tmp_path / "model.safetensors"):
        assert np.array_equal(floats(tenport.load(path, dequantize=False)["a.weight"]), CODES)
        for model in (tenport.load(path), tenport.Checkpoint(path)):
            assert np.array_equal(floats(model["a.weight"]), WEIGHT) and model.config == {}


def test_the_dtype_is_the_callers_the_configs_or_the_plain_weights(tmp_path):
    def dtype(options=None, **config):
        model = tenport.load(write_model(tmp_path, fp8_tensors(), FP8, **config), **options or {})
        return model["a.weight"].dtype, model.config

    assert dtype() == ("float32", {})
    assert dtype(dtype=None, torch_dtype="float16")[0] == dtype(text_config={"dtype": "float16"})[0] == "float16"
    both = {"dtype": "bfloat16", "torch_dtype": "bfloat16"}
    assert dtype({"dtype": "bfloat16"}, torch_dtype="float16") == ("bfloat16", both)
    with pytest.raises(ValueError, match="bfloat16, float16 or float32"):
        dtype({"dtype": "int8"})
    with pytest.raises(ValueError, match="stored codes are asked for"):
        tenport.load(tmp_path, dequantize=False, dtype="float16")


def test_a_config_that_was_saved_again(tmp_path):
    plain = {"limit": [0.1, math.inf, -math.inf], "name": 'é "NaN" \\', "epsilon": 1e-05, "text_config": {"a": 1}}
    write_model(tmp_path, fp8_tensors(), **plain | {"text_config": {"a": 1, "quantization_config": FP8}})
    text = (config := tmp_path / "config.json").read_text()
    for same in (text, text.replace("\n", "\r\n"), "\ufeff" + text):
        config.write_bytes(same.encode())
        model = tenport.load(tmp_path)
        assert model.config == plain and np.array_equal(floats(model["a.weight"]), WEIGHT)
    for contents, cause in {text.encode("utf-16"): "not UTF-8", text[:-1].encode(): "EOF", b"[]": "a map"}.items():
        config.write_bytes(contents)
        with pytest.raises(ValueError, match=f"config.json: .*{cause}"):
            tenport.load(tmp_path)
        assert tenport.load(tmp_path, dequantize=False).config is None


def test_a_plain_model_is_left_as_it_is(tmp_path):
    tensors = {"a.weight": CODES, "a.weight_scale": SCALES, "b.k_scale": np.ones(1), "codes": fp8(CODES)}
    for config in ({}, {"quantization_config": None}, {"quantization_config": {}}):
        assert set(tenport.load(write_model(tmp_path, tensors, **config))) == set(tensors)


def test_experts_of_4_bit_floats_in_an_fp8_model(tmp_path):
    tensors = {"e.weight": np.array([[0x21, 0xF7]], np.uint8).view(np.int8), "e.scale": np.array([[128, 126]], "u1")}
    model = tenport.load(write_model(tmp_path, tensors, FP8))
    assert floats(model["e.weight"]).tolist() == [[1, 2, 3, -3]]


@pytest.mark.parametrize("scale", [np.full((), 2, "f4"), np.array([1, 2, 4], "f4"), np.array([[1], [2], [4]], "f4")])
def test_a_scale_for_the_tensor_or_each_row_needs_no_block(scale, tmp_path):
    model = tenport.load(write_model(tmp_path, {"a.weight": fp8(CODES), "a.weight_scale_inv": scale}, FP8))
    assert np.array_equal(floats(model["a.weight"]), CODES * scale.reshape(-1, 1))


@pytest.mark.parametrize(("method", "side"), [("fp8", 128), ("mxfp8", 32)])
def test_a_config_without_a_block_has_its_methods(method, side, tmp_path):
    tensors = {"a.weight": fp8(np.ones((1, side + 2), "f4")), "a.weight_scale_inv": np.array([[1, 2]], "f4")}
    model = tenport.load(write_model(tmp_path, tensors, {"quant_method": method}))
    assert floats(model["a.weight"]).tolist() == [[1] * side + [2, 2]]


@pytest.mark.parametrize("inputs", [3, 4, 6])
def test_llama4s_experts_have_a_scale_for_each_output(inputs, tmp_path):
    codes, scale = np.ones((2, inputs, 3), "f4"), np.arange(1, 7, dtype="f4").reshape(2, 1, 3)
    tensors = {"e.down_proj": fp8(codes), "e.down_proj_scale": scale.reshape(2, 3, 1)}
    tensors |= {"e.gate_up_proj": fp8(codes), "e.gate_up_proj_scale": scale}
    model = tenport.load(write_model(tmp_path, tensors, {"quant_method": "fbgemm_fp8"}))
    assert len(model) == 2 and all(np.array_equal(floats(weight), codes * scale) for weight in model.values())


def test_the_parts_of_an_embedding_share_its_scale(tmp_path):
    parts = {f"table.shard_{number}.weight": fp8(CODES) for number in range(2)}
    model = tenport.load(write_model(tmp_path, parts | {"table.weight_scale": np.array([0.5], "f4")}, FP8))
    assert list(model) == list(parts) and all(np.array_equal(floats(part), CODES / 2) for part in model.values())


def test_a_scale_that_the_index_leaves_out_is_not_applied(tmp_path):
    (write_model(tmp_path, fp8_tensors(), FP8) / "model.safetensors").rename(tmp_path / "old.safetensors")
    tenport.save(tmp_path / "patch.safetensors", {"a.weight": CODES})
    homes = {"a.weight": "patch.safetensors", "norm.weight": "old.safetensors"}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    assert np.array_equal(floats(tenport.load(tmp_path)["a.weight"]), CODES)


@pytest.mark.parametrize("config", ["{,}", json.dumps({"quantization_config": {"quant_method": "hqq"}})])
def test_only_a_file_without_codes_that_is_not_the_models_needs_no_config(config, tmp_path):
    cache = {"a.weight": tenport.from_dlpack(CODES).convert("bfloat8_b")}
    for name, tensors in {"model": cache, "cache": cache, "codes": fp8_tensors()}.items():
        tenport.save(tmp_path / f"{name}.safetensors", tensors)
    (tmp_path / "config.json").write_text(config)
    assert np.array_equal(floats(tenport.load(tmp_path / "cache.safetensors")["a.weight"]), CODES)
    for name, options in ("", {}), ("model", {}), ("codes", {}), ("cache", {"dequantize": True}):
        with pytest.raises((ValueError, NotImplementedError), match=r"config\.json: .*dequantize=False"):
            tenport.load(tmp_path / (name and f"{name}.safetensors"), **options)


@pytest.mark.parametrize(
    ("quantization", "tensors", "cause"),
    [
        ({"quant_method": "bitsandbytes"}, {}, '"bitsandbytes" is not supported'),
        ({"bits": 4}, {}, "without a quant_method"),
        (None, fp8_tensors(), "no config.json with a quantization_config"),
        (None, INT8_TENSORS, "no config.json with a quantization_config"),
        (FP8, {"a.weight": fp8(CODES)}, '"a.weight" is part .* open the folder'),
        (FP8, {"a.weight_scale_inv": SCALES}, "other tensors are missing"),
        (FP8, fp8_tensors() | {"a.weight_scale_inv": np.ones((2, 3), "f4")}, r"do not fit blocks of \[2, 4\]"),
        (FP8, {"a.weight": fp8(np.ones((12, 4), "f4")), "a.weight_scale_inv": np.ones((4, 1), "f4")}, "do not fit"),
        (FP8, fp8_tensors() | {"a.weight_scale_2": np.ones(1, "f4")}, '"a.weight_scale_2", which its method'),
        (FP8, fp8_tensors() | {"b.W_q": np.ones((4, 4), "u1"), "b.s": np.ones(4, "f4")}, "method does not read"),
        (FP8, fp8_tensors() | {"a.weight_scale_inv": np.ones((2, 2), "i4")}, "not a float"),
        (
            {"quant_method": "fbgemm_fp8"},
            {"down_proj": fp8(CODES[0]), "down_proj_scale": np.ones((2, 1, 1))},
            "not fit",
        ),
        ({"quant_method": "mxfp4"}, {"e_blocks": np.zeros((1, 1, 1, 16), "u1")}, '"e_scales" is missing'),
        (compressed(INT8, format="marlin-24"), INT8_TENSORS, "marlin-24"),
        (compressed(INT8, sparsity_config={"format": "sparse-bitmask"}), INT8_TENSORS, "sparse-bitmask"),
        (compressed(INT8, transform_config={"config_groups": {}}), INT8_TENSORS, "transform_config"),
        (compressed(INT8 | {"num_bits": 3}), INT8_TENSORS, "3-bit int"),
        (compressed(INT8 | {"symmetric": False}), INT8_TENSORS, "weight_zero_point is missing"),
        (compressed(INT8), INT8_TENSORS | {"a.weight_g_idx": np.arange(5)}, "activation order"),
        (compressed(INT8 | {"strategy": "tensor"}), INT8_TENSORS, "tensor strategy"),
        (
            compressed(*({**INT8, "strategy": "group", "group_size": size} for size in (3, 4))),
            INT8_TENSORS | {"a.weight_scale": np.ones((3, 2), "f4")},
            "several of the config's groups",
        ),
    ],
)
def test_what_cannot_be_read_exactly_is_refused(quantization, tensors, cause, tmp_path):
    with pytest.raises((ValueError, NotImplementedError), match=cause):
        tenport.load(write_model(tmp_path, tensors, quantization))
