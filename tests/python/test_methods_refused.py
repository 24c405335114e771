"""Variants of GPTQ, AWQ, ModelOpt and Mistral's fp8: which are read, and which are refused or contradict themselves."""

import json

import numpy as np
import pytest

import tenport
from command import command, visible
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
CACHE_ONLY = {"quant_method": "modelopt", "kv_cache_scheme": {"num_bits": 8, "type": "float"}}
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
        (GPTQ, GPTQ_TENSORS | {"a.g_idx": index(1, 0)}, '"desc_act" is false'),
        (GPTQ | {"desc_act": True}, GPTQ_TENSORS | {"a.g_idx": index(0, 2)}, "names group 2"),
        (GPTQ | {"desc_act": True}, GPTQ_TENSORS | {"a.g_idx": index(-1, 0)}, "names group -1"),
        (GPTQ | {"desc_act": True}, without(GPTQ_TENSORS, "a.g_idx"), "g_idx is missing"),
        (GPTQ, without(GPTQ_TENSORS, "a.scales"), '"a.scales" is missing'),
        (GPTQ, without(GPTQ_TENSORS, "a.qweight"), "other tensors are missing"),
        (GPTQ, {"a.scales": GROUPS["a.scales"]}, "other tensors are missing"),
        (GPTQ, GPTQ_TENSORS | {"a.weight": CODES}, "both quantised and plain"),
        (GPTQ, AWQ_TENSORS, "do not fit"),
        (AWQ, GPTQ_TENSORS, "do not fit"),
        (AWQ, AWQ_TENSORS | {"a.g_idx": index(1, 0)}, "AWQ never does"),
        (CACHE_ONLY, FP8_TENSORS, 'has no "quant_algo"'),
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


def layer(name, tensors=GPTQ_TENSORS):
    return {name + key.removeprefix("a"): tensor for key, tensor in tensors.items()}


def pair(encoder, decoder):
    return {"model_type": "encoder-decoder", "encoder": {"model_type": encoder}, "decoder": {"model_type": decoder}}


@pytest.mark.parametrize(("method", "tensors"), [(GPTQ, GPTQ_TENSORS), (AWQ, AWQ_TENSORS)])
@pytest.mark.parametrize(
    ("config", "name", "is_conv1d"),
    [
        ({"model_type": "gpt2"}, "h.0.c_attn", True),
        ({"model_type": "gpt2"}, "lm_head", False),
        ({"model_type": "gpt-sw3"}, "h.0.c_fc", True),
        *[({"model_type": kind}, "h.0.c_proj", False) for kind in ["gpt_bigcode", "gpt_neo", "qwen", "starcoder2"]],
        (pair("gpt_neo", "gpt2"), "decoder.h.0.c_fc", True),
        (pair("gpt_neo", "gpt2"), "encoder.h.0.c_fc", False),
        ({"model_type": "llava", "text_config": {"model_type": "gpt2"}}, "model.language_model.h.0.c_fc", True),
        ({"model_type": "llava", "text_config": {"model_type": "gpt2"}}, "visual.0.c_fc", None),
        ({"model_type": "new"}, "h.0.c_attn", None),
        (None, "h.0.c_attn", None),
    ],
)
def test_the_models_type_says_which_layers_are_conv1d(method, tensors, config, name, is_conv1d, tmp_path):
    write_model(tmp_path, layer(name, tensors), method, **config or {})
    if config is None:
        (tmp_path / "config.json").unlink()
        (tmp_path / "quantize_config.json").write_text(json.dumps(method))
    if is_conv1d is None:
        with pytest.raises(NotImplementedError, match=r"is Conv1D in some models.*model_type"):
            tenport.load(tmp_path, dequantize=True)
    else:
        weight = floats(tenport.load(tmp_path)[f"{name}.weight"])
        assert (weight.T if is_conv1d else weight).tolist() == [[1] * 8 + [2] * 8] * 8


def test_modelopt_may_quantise_only_the_cache(tmp_path):
    model = tenport.load(write_model(tmp_path, {"k_proj.weight": CODES, "k_proj.k_scale": ONE}, CACHE_ONLY))
    assert list(model) == ["k_proj.weight"] and "quantization_config" not in model.config
    assert np.array_equal(floats(model["k_proj.weight"]), CODES)


@pytest.mark.parametrize("form", ["file", "shards", "index"])
@pytest.mark.parametrize("by_name", [False, True])
def test_a_model_under_autogptqs_name_gets_the_usual_one(form, by_name, tmp_path):
    source, stem = write_model(tmp_path / "source", {}, GPTQ), "gptq_model-4bit-128g"
    (source / "model.safetensors").unlink()
    (source / "tokenizer.json").write_text("{}")
    given, due = source / f"{stem}.safetensors", {"model.safetensors"}
    if form == "file":
        tenport.save(given, layer("a") | layer("b"))
    else:
        files = {name: f"{stem}-0000{number}-of-00002.safetensors" for number, name in enumerate("ab", 1)}
        for name, file in files.items():
            tenport.save(source / file, layer(name))
        given = source / f"{stem}.safetensors.index.json" if form == "index" else source
        due = {file.replace(stem, "model") for file in files.values()} | {"model.safetensors.index.json"}
        if form == "index":
            given.write_text(json.dumps({"weight_map": {key: files[name] for name in files for key in layer(name)}}))
    command("convert", given if by_name else source, out := tmp_path / "out")
    assert visible(out) == due | {"config.json", "tokenizer.json"}
    assert list(tenport.load(out)) == ["a.weight", "b.weight"]


@pytest.mark.parametrize("has_both", [False, True])
def test_mistrals_file_brings_its_own_config(has_both, tmp_path):
    (source := tmp_path / "source").mkdir()
    if has_both:
        write_model(source, {"other.weight": CODES}, {"quant_method": "fp8"})
    tenport.save(source / "consolidated.safetensors", {"a.weight": fp8(CODES), "a.qscale_weight": ONE})
    (source / "params.json").write_text(json.dumps({"dim": 5, "quantization": {"qformat_weight": "fp8_e4m3"}}))
    (source / "tekken.json").write_text("{}")
    command("convert", source / "consolidated.safetensors", out := tmp_path / "out")
    assert visible(out) == {"consolidated.safetensors", "params.json", "tekken.json"}
    assert json.loads((out / "params.json").read_text()) == {"dim": 5}
    assert np.array_equal(floats(tenport.load(out)["a.weight"]), CODES)
