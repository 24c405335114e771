"""Has GPTQModel and ModelOpt quantise small models, and dequantise them again.

It is a program, because both packages patch torch and transformers. Each model gets a folder in the one that is given,
with the makers' values for each dtype in `expected/`.
"""

# ruff: noqa: E402
import copy
import json
import sys
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file

sys.path.append(f"{sys.prefix}/makers")
torch.jit.script = lambda function: function  # ModelOpt is older than its removal.

import modelopt.torch.quantization as mtq
from gptqmodel import QuantizeConfig
from gptqmodel.nn_modules.qlinear.torch import TorchLinear
from gptqmodel.nn_modules.qlinear.torch_awq import AwqTorchLinear
from gptqmodel.quantization import Quantizer
from gptqmodel.quantization.awq.utils.packing_utils import dequantize_gemm
from gptqmodel.utils.model import convert_gptq_v1_to_v2_format_module, convert_gptq_v2_to_v1_format_module
from gptqmodel.utils.model_dequant import convert_gptq_file
from modelopt.torch.export import export_hf_checkpoint
from modelopt.torch.quantization.qtensor import FP8QTensor, NVFP4QTensor

DTYPES = {"float16": torch.float16, "bfloat16": torch.bfloat16, "float32": torch.float32}
USUAL = {"desc_act": False, "act_group_aware": False, "offload_to_disk": False}
GPTQ = {
    "4 bits": {},
    "4 bits, one group": {"group_size": -1},
    "4 bits, reordered": {"desc_act": True},
    "4 bits, asymmetric": {"sym": False, "group_size": 32},
    "4 bits, second format": {"sym": False, "format": "gptq_v2", "desc_act": True, "group_size": 64},
    "8 bits": {"bits": 8},
    "8 bits, asymmetric": {"bits": 8, "sym": False, "desc_act": True},
    "3 bits": {"bits": 3, "desc_act": True},
    "3 bits, second format": {"bits": 3, "sym": False, "format": "gptq_v2"},
    "2 bits, asymmetric": {"bits": 2, "sym": False, "group_size": 16},
    "mixed": {"dynamic": {r"+:.*mlp.*": {"bits": 8, "group_size": 32}, r"-:.*o_proj": {}}},
}
MODELOPT = ["FP8_DEFAULT", "FP8_PER_CHANNEL_PER_TOKEN", "FP8_2D_BLOCKWISE_WEIGHT_ONLY", "NVFP4_DEFAULT", "W4A16_NVFP4"]


def llama(dtype, intermediate_size):
    torch.manual_seed(0)
    sizes = {"vocab_size": 64, "hidden_size": 256, "num_hidden_layers": 1, "num_attention_heads": 4}
    config = transformers.LlamaConfig(**sizes, intermediate_size=intermediate_size, num_key_value_heads=2)
    config.architectures = ["LlamaForCausalLM"]
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)


def layers(model):
    kinds = torch.nn.Linear, transformers.Conv1D
    return {name: layer for name, layer in model.named_modules() if isinstance(layer, kinds) and name != "lm_head"}


def save(folder, model, packed, config):
    model.config.quantization_config = config.to_dict()
    model.config.save_pretrained(folder)
    config.save_pretrained(folder)
    tensors = {name: value.clone() for name, value in model.state_dict().items()}
    for name, layer in packed.items():
        del tensors[f"{name}.weight"]
        tensors |= {f"{name}.{part}": value.contiguous() for part, value in layer.state_dict().items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def expect(folder, weights_in):
    (folder / "expected").mkdir()
    for name, dtype in DTYPES.items():
        weights = {f"{layer}.weight": weight.contiguous() for layer, weight in weights_in(dtype).items()}
        save_file(weights, folder / "expected" / name)


def parameters(weight, groups, config):
    """The scales and zero points, with a column for each group."""
    quantizer, found = Quantizer(config), []
    quantizer.configure(perchannel=True)
    for group in groups.unique():
        quantizer.find_params(weight[:, groups == group].float(), weight=True)
        found.append((quantizer.scale, quantizer.zero))
    return [torch.cat(columns, 1) for columns in zip(*found, strict=True)]


def gptq(folder, model, **options):
    config, packed = QuantizeConfig(**USUAL | options), {}
    config.meta_set_versionable("quantizer", ["gptqmodel:7.7.0"])
    for name, layer in layers(model).items():
        if (changes := config.dynamic_get(name)) is False:
            continue
        own = QuantizeConfig(**USUAL | options | {"dynamic": None} | (changes or {}))
        weight = layer.weight.data.T if isinstance(layer, transformers.Conv1D) else layer.weight.data
        weight[3].abs_()  # Its zero points are 0 if they are free, which the first format cannot store as it is.
        outputs, inputs = weight.shape
        groups = torch.arange(inputs, dtype=torch.int32) // (inputs if own.group_size == -1 else own.group_size)
        groups = groups[torch.randperm(inputs)] if config.desc_act else groups
        has_bias = layer.bias is not None
        packed[name] = TorchLinear(own.bits, own.group_size, own.sym, config.desc_act, inputs, outputs, has_bias)
        packed[name].pack_original(layer, *parameters(weight, groups, own), groups)
        if config.format == "gptq":
            convert_gptq_v2_to_v1_format_module(packed[name], own)
    save(folder, model, packed, config)

    def as_loaded(name, dtype):
        layer = copy.deepcopy(packed[name])
        if config.format == "gptq":
            convert_gptq_v1_to_v2_format_module(layer, layer.bits, torch.int32)
        layer.scales = layer.scales.float()
        weight = layer.dequantize_weight().to(dtype)
        return weight if isinstance(model.get_submodule(name), transformers.Conv1D) else weight.T

    expect(folder, lambda dtype: {name: as_loaded(name, dtype) for name in packed})
    if options == {}:
        # The package's own converter also computes in float32.
        settings = json.loads((folder / "quantize_config.json").read_text())
        theirs = convert_gptq_file(folder / "model.safetensors", torch.bfloat16, settings, "cpu")
        assert all(torch.equal(theirs[f"{name}.weight"], as_loaded(name, torch.bfloat16)) for name in packed)


def awq(folder, dtype, group_size):
    model, packed = llama(dtype, 384), {}
    config = QuantizeConfig(method="awq", format="gemm", group_size=group_size, sym=False, offload_to_disk=False)
    for name, layer in layers(model).items():
        outputs, inputs = layer.weight.shape
        scales, zeros = parameters(layer.weight.data, torch.arange(inputs) // group_size, config)
        sizes = {"in_features": inputs, "out_features": outputs, "group_size": group_size}
        packed[name] = AwqTorchLinear(bits=4, sym=False, desc_act=False, **sizes)
        packed[name].pack(layer, scales.to(dtype), zeros)
    save(folder, model, packed, config)
    weights = {name: dequantize_gemm(x.qweight, x.qzeros, x.scales, 4, group_size).T for name, x in packed.items()}
    expect(folder, lambda dtype: {name: weight.to(dtype) for name, weight in weights.items()})


def modelopt(folder, config):
    model = llama(torch.bfloat16, 384).eval()
    shapes = {name: layer.weight.shape for name, layer in layers(model).items()}
    # Without a GPU it cannot simulate every format, so the inputs' ranges are given.
    mtq.quantize(model, config, lambda model: None)
    for name in shapes:
        quantizer = model.get_submodule(name).input_quantizer
        if quantizer.is_enabled and not quantizer._dynamic:
            quantizer.amax = torch.tensor(3.0)
    export_hf_checkpoint(model, export_dir=folder)
    stored = load_file(folder / "model.safetensors")

    def weight(name, dtype):
        codes, scale = stored[f"{name}.weight"], stored[f"{name}.weight_scale"]
        if codes.dtype == torch.uint8:
            scales = {"scale": scale, "double_scale": stored[f"{name}.weight_scale_2"], "block_sizes": {-1: 16}}
            return NVFP4QTensor(shapes[name], dtype, codes).dequantize(**scales)
        blocks = {-1: 128, -2: 128} if scale.ndim == 4 else None
        scale = scale[:, 0, :, 0] if blocks else scale.reshape(-1, 1)
        return FP8QTensor(shapes[name], dtype, codes).dequantize(scale=scale, block_sizes=blocks)

    expect(folder, lambda dtype: {name: weight(name, dtype) for name in shapes})


def main(root):
    for name, options in GPTQ.items():
        gptq(root / f"GPTQ {name}", llama(torch.float16, 352), **options)
    gpt2 = transformers.GPT2Config(vocab_size=64, n_embd=128, n_layer=1, n_head=2, tie_word_embeddings=False)
    gptq(root / "GPTQ Conv1D", transformers.AutoModelForCausalLM.from_config(gpt2, dtype=torch.float16), group_size=32)
    awq(root / "AWQ", torch.float16, 128)
    awq(root / "AWQ bfloat16", torch.bfloat16, 32)
    for name in MODELOPT:
        modelopt(root / f"ModelOpt {name}", getattr(mtq, f"{name}_CFG"))
    mixed = copy.deepcopy(mtq.NVFP4_MLP_ONLY_CFG)
    fp8 = {"num_bits": (4, 3), "axis": None}
    mixed["quant_cfg"] += [
        {"quantizer_name": f"*self_attn.?_proj.{of}_quantizer", "cfg": fp8} for of in ("weight", "input")
    ]
    modelopt(root / "ModelOpt mixed", mixed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
