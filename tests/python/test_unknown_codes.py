"""Codes that no config explains are refused, whatever their names, and other integers and narrow floats are not."""

import json
import math

import pytest

import tenport

BITS = {"BOOL": 8, "U8": 8, "I8": 8, "F8_E4M3": 8, "I16": 16, "F16": 16, "BF16": 16, "I64": 64}
NORM = {"norm.weight": "F32 64"}
SCHEMES = {
    "Mistral": {"wq.weight": "F8_E4M3 32 64", "wq.qscale_weight": "BF16", "wq.qscale_act": "BF16"},
    "GPT-OSS original": {"mlp.w1_weight.blocks": "U8 2 8 2 16", "mlp.w1_weight.scales": "U8 2 8 2"},
    "GPT-OSS": {"e.down_proj_blocks": "U8 2 8 2 16", "e.down_proj_scales": "U8 2 8 2", "e.gate.weight": "F32 2 8"},
    "fused experts": {"e.w2_weight": "F8_E4M3 1 32 64", "e.w2_weight_scale": "U8 1 32 2"},
    "ModelOpt": {"a.weight": "U8 32 32", "a.weight_scale": "F8_E4M3 32 4", "a.weight_scale_2": "F32"},
    "MLX": {"a.weight": "U32 32 8", "a.scales": "F16 32 1", "a.biases": "F16 32 1"},
    "bitsandbytes int8": {"a.weight": "I8 32 64", "a.SCB": "F32 32", "a.lora_A.weight": "F32 2 64"},
    "bitsandbytes nf4": {"a.weight": "U8 1024 1", "a.weight.absmax": "F32 32"},
    "bitsandbytes for FSDP": {"a.weight": "BF16 512 1", "a.weight.quant_state.bitsandbytes__nf4": "U8 80"},
    "GPTQ": {"a.qweight": "I32 8 32", "a.qzeros": "I32 1 4", "a.scales": "F16 1 32"},
    "HQQ": {"a.W_q": "U8 16 64", "a.scale": "F16 32 1", "a.zero": "F16 32 1"},
    "quanto int4": {"a.weight._data._data": "U8 16 64", "a.weight._scale": "F16 32 1"},
    "quanto int8": {"a.weight._data": "I8 32 64", "a.weight._scale": "F16 32 1"},
    "EXL3": {"a.trellis": "I16 4 2 48", "a.suh": "F16 64", "a.svh": "F16 32"} | NORM,
    "QuIP": {"a.Qidxs": "I64 32 2", "a.Wscale": "F32"} | NORM,
    "made-up floats": {"a.q": "F8_E4M3 32 64", "a.k": "F32 32"},
    "made-up integers": {"a.u": "I8 32 64", "a.v": "F32 32 2"} | NORM,
    "in a child": {"a.weight": "F8_E4M3 32 64", "a.quantizer.scale": "F32"},
    "integers in a child": {"a.weight": "I8 32 64", "a.fake_quant.delta": "F32 32"},
    "in a table": {"a.weight": "F8_E4M3 32 64", "scales.a": "F32 1"},
    "without layers": {"codes": "I8 32 64", "scales": "F32 32"},
}
PLAIN = {
    "batch norm": {"bn.weight": "F32 8", "bn.running_var": "F32 8", "bn.num_batches_tracked": "I64"},
    "CLIP": {"e.position_ids": "I32 1 257", "e.class_embedding": "F32 64"},
    "GPT-J": {"attn.bias": "U8 1 1 8 8", "attn.masked_bias": "F32", "attn.scale": "F32"},
    "a mask": {"attn.mask": "U8 8 8", "attn.causal": "BOOL 8 8", "attn.scale": "F32", "attn.q.weight": "F32 8 8"},
    "Swin": {"attn.relative_position_index": "I64 49 49", "attn.logit_scale": "F32 3", "attn.q.weight": "F32 8 8"},
    "BEiT": {"b.relative_position_index": "I32 49 49", "b.relative_position_bias_table": "F32 169 3"},
    "hashed routing": {"gate.tid2eid": "I32 1000 6", "gate.weight": "F32 8 64", "gate.temperature": "F32"},
    "an optimiser": {"a.weight": "F32 8 1", "a.weight.exp_avg": "F32 8 1", "a.weight.step": "I32"},
    "a graph": {"g.edge_index": "I64 2 90", "g.edge_weight": "F32 90"},
    "a graph of int32": {"edge_index": "I32 2 90", "edge_attr": "F32 90"},
    "images": {"images": "U8 8 3 4 4", "scale": "F32 8"},
    "tokens": {"input_ids": "I32 8 16", "input_scale": "F32 8"},
    "fp8 with a norm": {"conv.weight": "F8_E4M3 32 64", "conv.norm.running_var": "F32 32"},
    "fp8 without scales": {"a.weight": "F8_E4M3 32 64", "a.bias": "F32 32", "pos": "F8_E4M3 9 64", "cls": "F32 64"},
}
DATA = {"images": "U8 4 8 8 3", "images_mean": "F32 3", "input_ids": "I32 4 9", "rewards": "F32 4"}


def write(folder, tensors, metadata=None, file="weights"):
    """Zeros, as other programs than Tenport save them. Each tensor is given as its dtype and extents."""
    header, end = {"__metadata__": metadata or {}}, 0
    for name, text in tensors.items():
        dtype, *extents = text.split()
        shape = [int(extent) for extent in extents]
        start, end = end, end + math.prod(shape) * BITS.get(dtype, 32) // 8
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    (path := folder / f"{file}.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + bytes(end))
    return path


@pytest.mark.parametrize("scheme", SCHEMES)
def test_codes_are_refused_unless_they_are_asked_for_or_were_saved_here(scheme, tmp_path):
    for path in write(tmp_path, SCHEMES[scheme]), tmp_path:
        with pytest.raises(ValueError, match=r"look like codes and their scales.*dequantize=False"):
            tenport.load(path)
    tenport.save(saved := tmp_path / "saved", tenport.load(tmp_path, dequantize=False))
    assert set(tenport.load(saved)) == set(SCHEMES[scheme])
    with pytest.raises(ValueError, match="look like codes"):
        tenport.load(saved, dequantize=True)
    (tmp_path / "params.json").write_text("{}")
    with pytest.raises(ValueError, match="look like codes"):
        tenport.load(saved)


def test_bare_names_that_were_saved_here_are_no_codes(tmp_path):
    tensors = {"input0": "F8_E4M3 4 8", "output0": "F32 4 2"}
    tenport.save(saved := tmp_path / "saved", tenport.load(write(tmp_path, tensors), dequantize=False))
    assert set(tenport.load(saved, dequantize=True)) == set(tensors)


@pytest.mark.parametrize("tensors", [tensors | NORM for tensors in PLAIN.values()] + [DATA], ids=[*PLAIN, "data"])
def test_other_integers_and_narrow_floats_open(tensors, tmp_path):
    (tmp_path / "config.json").write_text('{"num_quantizers": 8}')
    assert set(tenport.load(write(tmp_path, tensors), dequantize=True)) == set(tensors)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("params.json", '{"quantization": {"bits": 8}}'),
        ("config.json", '{"quant": {"bits": 8}}'),
        ("hf_quant_config.json", "{}"),
    ],
)
def test_a_file_beside_them_shows_codes_whose_scales_are_elsewhere(name, text, tmp_path):
    path = write(tmp_path, {"a.weight": "F8_E4M3 32 64"})
    assert len(tenport.load(path)) == 1
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=f'{name} suggests that "a.weight" holds codes'):
        tenport.load(path)


def test_scales_in_another_file_count_unless_they_are_another_models(tmp_path):
    codes, scales = {"a.weight": "F8_E4M3 32 64"}, {"a.weight_scale": "F32"}
    path = write(tmp_path, codes, file="model")
    write(tmp_path, codes | scales, file="scaled")
    write(tmp_path, {"a.lora_A.weight": "F32 2 64", "a.alpha": "F32"}, file="adapter")
    assert len(tenport.load(path)) == len(tenport.load(tmp_path)) == 1
    write(tmp_path, scales, file="scales")
    for model in (path, tmp_path):
        with pytest.raises(ValueError, match=r'"a.weight_scale" in "scales.safetensors" look like codes'):
            tenport.load(model)


def test_so_does_their_metadata(tmp_path):
    with pytest.raises(ValueError, match='"_quantization_metadata" suggests'):
        tenport.load(write(tmp_path, {"a.weight": "F8_E4M3 32 64"}, {"_quantization_metadata": "{}"}))


def test_a_models_weight_is_no_integer(tmp_path):
    path = write(tmp_path, {"a.weight": "I8 32 64"})
    assert len(tenport.load(path)) == 1
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(ValueError, match="looks like part of a quantised weight"):
        tenport.load(path)
