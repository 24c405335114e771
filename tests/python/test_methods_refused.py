"""Variants of GPTQ, AWQ, ModelOpt and Mistral's fp8 that are refused, and files that contradict their configs."""

import json

import numpy as np
import pytest

import tenport
from shipped import CODES, floats, fp8, write_model


def words(value, *shape):
    return np.full(shape, value, np.uint32).view(np.int32)


def index(*groups):
    return np.repeat(np.array(groups, np.int32), 8)


GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 8, "sym": True, "desc_act": False}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 8, "version": "GEMM", "zero_point": True}
GROUPS = {"a.qzeros": words(0x77777777, 2, 1), "a.scales": np.repeat([[1], [2]], 8, 1).astype("f2")}
GPTQ_TENSORS = GROUPS | {"a.qweight": words(0x99999999, 2, 8), "a.g_idx": index(0, 1)}
AWQ_TENSORS = GROUPS | {"a.qweight": words(0x88888888, 16, 1)}
ONE = np.ones((), "f4")
FP8, FP8_TENSORS = {"quant_method": "modelopt", "quant_algo": "FP8"}, {"a.weight": fp8(CODES), "a.weight_scale": ONE}
NVFP4 = FP8 | {"quant_algo": "NVFP4"}
NVFP4_TENSORS = {"a.weight": np.ones((2, 8), "u1"), "a.weight_scale": fp8(np.ones((2, 1), "f4"))}


def without(tensors, *names):
    return {name: tensor for name, tensor in tensors.items() if name not in names}


@pytest.mark.parametrize(
    ("config", "tensors"), [(GPTQ, GPTQ_TENSORS), (GPTQ, without(GPTQ_TENSORS, "a.g_idx")), (AWQ, AWQ_TENSORS)]
)
def test_the_models_that_are_damaged_below_are_sound(config, tensors, tmp_path):
    model = tenport.load(write_model(tmp_path, tensors, config))
    assert list(model) == ["a.weight"] and floats(model["a.weight"]).tolist() == [[1] * 8 + [2] * 8] * 8


@pytest.mark.parametrize(
    ("config", "tensors", "cause"),
    [
        (GPTQ | {"checkpoint_format": "marlin"}, GPTQ_TENSORS, 'format "marlin"'),
        (GPTQ | {"is_marlin_format": True}, GPTQ_TENSORS, 'format "marlin"'),
        (GPTQ | {"format": "gptq_p"}, GPTQ_TENSORS, 'format "gptq_p"'),
        (GPTQ | {"bits": 5}, GPTQ_TENSORS, "with 5 bits"),
        (GPTQ | {"dynamic": {"+:a": {"bits": 6}}}, GPTQ_TENSORS, "with 6 bits"),
        (GPTQ | {"dynamic": {"+:a": {"group_size": 9}}}, without(GPTQ_TENSORS, "a.g_idx"), "several schemes"),
        (GPTQ | {"rotation": "hadamard"}, GPTQ_TENSORS, '"rotation"'),
        (GPTQ | {"adapter": {"name": "lora"}}, GPTQ_TENSORS, '"adapter"'),
        (GPTQ, GPTQ_TENSORS | {"a.qweight": np.ones((4, 8), "i2")}, "qweight is int16"),
        (GPTQ, {name.replace("a.", "embed_tokens."): x for name, x in GPTQ_TENSORS.items()}, "embedding"),
        (GPTQ | {"sym": False}, GPTQ_TENSORS | {"a.qzeros": words(0xFFF77777, 2, 1)}, "wrapped around"),
        (AWQ | {"version": "gemv"}, AWQ_TENSORS, 'format "gemv"'),
        (AWQ | {"backend": "llm-awq"}, AWQ_TENSORS, 'format "llm-awq"'),
        (AWQ, AWQ_TENSORS | {"mlp.act.scales": np.ones(16, "f2")}, "scaled activations"),
        (AWQ | {"bits": 8}, AWQ_TENSORS, "with 8 bits"),
        (FP8 | {"quant_algo": "W4A16_AWQ"}, FP8_TENSORS, '"W4A16_AWQ"'),
        (FP8 | {"quant_algo": "MIXED_PRECISION", "quantized_layers": {"a": {"quant_algo": "MXFP8"}}}, {}, '"MXFP8"'),
        (NVFP4 | {"group_size": 32}, NVFP4_TENSORS, "groups of 32"),
        (FP8, FP8_TENSORS | {"a.pre_quant_scale": np.ones(5, "f4")}, "scaling of a layer's inputs"),
        (FP8, {"e.down_proj": fp8(CODES[None]), "e.down_proj_weight_scale": ONE}, "fused experts"),
    ],
)
def test_a_variant_is_refused_by_name(config, tensors, cause, tmp_path):
    with pytest.raises(NotImplementedError, match=cause):
        tenport.load(write_model(tmp_path, tensors, config))


@pytest.mark.parametrize(
    ("config", "tensors", "cause"),
    [
        (without(GPTQ, "bits"), GPTQ_TENSORS, 'has no "bits"'),
        (GPTQ | {"bits": "4"}, GPTQ_TENSORS, "not an integer"),
        (GPTQ | {"bits": 8}, GPTQ_TENSORS, "do not fit the config's 8 bits"),
        (GPTQ | {"group_size": 4}, GPTQ_TENSORS, "in groups of 4"),
        (GPTQ | {"group_size": 0}, GPTQ_TENSORS, "must be positive"),
        (GPTQ | {"format": "gptq_v2"}, GPTQ_TENSORS, "stores the zero point 7, .* call for 8"),
        (GPTQ | {"format": "gptq_v2", "checkpoint_format": "gptq"}, GPTQ_TENSORS, 'but "format" is "gptq_v2"'),
        (GPTQ, GPTQ_TENSORS | {"a.g_idx": index(1, 0)}, 'no "desc_act"'),
        (GPTQ | {"desc_act": True}, GPTQ_TENSORS | {"a.g_idx": index(0, 2)}, "names group 2"),
        (GPTQ | {"desc_act": True}, GPTQ_TENSORS | {"a.g_idx": index(-1, 0)}, "names group -1"),
        (GPTQ | {"desc_act": True}, without(GPTQ_TENSORS, "a.g_idx"), "g_idx is missing"),
        (GPTQ, without(GPTQ_TENSORS, "a.scales"), '"a.scales" is missing'),
        (GPTQ, without(GPTQ_TENSORS, "a.qweight"), "other tensors are missing"),
        (GPTQ, {"a.scales": GROUPS["a.scales"]}, "other tensors are missing"),
        (GPTQ, GPTQ_TENSORS | {"a.weight": CODES}, "both quantised and plain"),
        (GPTQ, AWQ_TENSORS, "do not fit"),
        (AWQ, GPTQ_TENSORS, "do not fit"),
        (NVFP4, FP8_TENSORS, "the config's NVFP4"),
        (NVFP4, NVFP4_TENSORS, "weight_scale_2 is missing"),
        (FP8, NVFP4_TENSORS, "the config's FP8"),
        (FP8, FP8_TENSORS | {"a.weight_scale": np.ones(3, "f4")}, "the config's one scale"),
    ],
)
def test_a_file_that_contradicts_its_config_is_refused(config, tensors, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        tenport.load(write_model(tmp_path, tensors, config))


@pytest.mark.parametrize(
    ("config", "tensors", "file", "own", "cause"),
    [
        (GPTQ, GPTQ_TENSORS, "quantize_config", GPTQ | {"bits": 8}, "4 in config.json, but .* 8 in quantize_config"),
        (FP8, FP8_TENSORS, "hf_quant_config", {"quantization": {"quant_algo": "NVFP4"}}, '"NVFP4" in hf_quant_config'),
        (
            None,
            FP8_TENSORS,
            "hf_quant_config",
            {"quantization": {"quant_algo": "W8A16"}},
            r"hf_quant_config.json: .*W8A",
        ),
        (None, FP8_TENSORS, "params", {"quantization": {"qformat_weight": "int8"}}, 'params.json: .*"int8"'),
    ],
)
def test_a_methods_own_file_counts_too(config, tensors, file, own, cause, tmp_path):
    (write_model(tmp_path, tensors, config) / f"{file}.json").write_text(json.dumps(own))
    with pytest.raises((ValueError, NotImplementedError), match=cause):
        tenport.load(tmp_path)
    assert list(tenport.load(write_model(tmp_path, {"a.weight": CODES}))) == ["a.weight"]
