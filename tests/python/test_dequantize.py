"""Loading quantised models: configs, and what is refused."""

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
    assert set(tenport.load(write_model(tmp_path, tensors))) == set(tensors)


def test_experts_of_4_bit_floats_in_an_fp8_model(tmp_path):
    tensors = {"e.weight": np.array([[0x21, 0xF7]], np.uint8).view(np.int8), "e.scale": np.array([[128, 126]], "u1")}
    model = tenport.load(write_model(tmp_path, tensors, FP8))
    assert floats(model["e.weight"]).tolist() == [[1, 2, 3, -3]]


@pytest.mark.parametrize(
    ("quantization", "tensors", "cause"),
    [
        ({"quant_method": "gptq"}, {}, '"gptq" is not supported'),
        ({"quant_method": "awq"}, {}, '"awq" is not supported'),
        ({"bits": 4}, {}, "without a quant_method"),
        (None, fp8_tensors(), "no config.json with a quantization_config"),
        (None, INT8_TENSORS, "no config.json with a quantization_config"),
        (FP8, {"a.weight": fp8(CODES)}, '"a.weight" is part .* open the folder'),
        (FP8, {"a.weight_scale_inv": SCALES}, "other tensors are missing"),
        (FP8, fp8_tensors() | {"a.weight_scale_inv": np.ones((2, 3), "f4")}, r"do not fit blocks of \[2, 4\]"),
        (FP8, fp8_tensors() | {"a.weight_scale_inv": np.ones((2, 2), "i4")}, "not a float"),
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
