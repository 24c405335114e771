"""Has transformers and compressed-tensors write quantised models, and read them back."""

import json
from types import SimpleNamespace

import torch
import transformers
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.compressors.mxfp4 import MXFP4PackedCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config, preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import save_file
from transformers.integrations.finegrained_fp8 import Fp8Quantize

SIZES = {"vocab_size": 64, "hidden_size": 256, "num_hidden_layers": 1, "num_attention_heads": 4}


def llama(dtype=torch.bfloat16, **sizes):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**SIZES | {"intermediate_size": 384, "num_key_value_heads": 2} | sizes)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)


def qwen_moe():
    torch.manual_seed(0)
    experts = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 128, "num_key_value_heads": 2}
    config = transformers.Qwen3MoeConfig(**SIZES, **experts)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def gpt_oss():
    torch.manual_seed(0)
    experts = {"num_local_experts": 3, "num_experts_per_tok": 2, "num_key_value_heads": 2}
    config = transformers.GptOssConfig(**SIZES, **experts, intermediate_size=96)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def write(folder, model, tensors, quantization):
    """In two shards that part many weights from their scales, as DeepSeek's do."""
    model.config.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text()) | {"quantization_config": quantization}
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    homes = {name: f"model-0000{1 + index % 2}-of-00002.safetensors" for index, name in enumerate(tensors)}
    for file in set(homes.values()):
        shard = {name: tensors[name].detach().contiguous() for name in homes if homes[name] == file}
        save_file(shard, folder / file, {"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": homes}))


def write_fp8(folder, model, plain=None, **options):
    config = transformers.FineGrainedFP8Config(**options)
    quantize, tensors = Fp8Quantize(SimpleNamespace(quantization_config=config)), {}
    for name, value in (plain or dict(model.named_parameters())).items():
        tensors |= quantize.convert({name: value}) if name.endswith("_proj.weight") else {name: value}
    write(folder, model, tensors, config.to_dict())


def write_mxfp4(folder, model):
    """transformers' own quantiser needs a GPU, so compressed-tensors' makes the same codes and scales."""
    scheme, tensors = preset_name_to_scheme("MXFP4A16", ["Linear"]), {}
    for name, value in model.named_parameters():
        if not name.endswith(("experts.gate_up_proj", "experts.down_proj")):
            tensors[name] = value
            continue
        rows = value.detach().mT.flatten(0, 1)
        scale, _ = calculate_qparams(*extremes(rows, scheme.weights), scheme.weights)
        packed = MXFP4PackedCompressor.compress({"weight": rows, "weight_scale": scale}, scheme)
        tensors[f"{name}_blocks"] = packed["weight_packed"].reshape(len(value), value.shape[2], -1, 16)
        tensors[f"{name}_scales"] = packed["weight_scale"].reshape(len(value), value.shape[2], -1)
    write(folder, model, tensors, {"quant_method": "mxfp4", "modules_to_not_convert": ["lm_head"]})


def extremes(weight, arguments):
    sides = {"tensor": weight.shape, "channel": (1, weight.shape[1]), "block": arguments.block_structure}
    block = tuple(sides.get(arguments.strategy, (1, arguments.group_size)))
    low, high = (torch.nn.functional.max_pool2d(x[None], block, ceil_mode=True)[0] for x in (-weight, weight))
    return -low, high


def write_compressed(folder, model, *groups):
    """Each group is a preset's name or a scheme's weights, and optionally its targets."""
    schemes = {}
    for number, (weights, *targets) in enumerate(groups):
        targets = targets or ["Linear"]
        is_preset = isinstance(weights, str)
        scheme = preset_name_to_scheme(weights, targets) if is_preset else {"targets": targets, "weights": weights}
        schemes[f"group_{number}"] = scheme
    apply_quantization_config(model, QuantizationConfig(config_groups=schemes, ignore=["lm_head"]))
    for module in model.modules():
        if not hasattr(module, "weight_scale"):
            continue
        weight, arguments, overall = module.weight.detach(), module.quantization_scheme.weights, None
        if hasattr(module, "weight_global_scale"):
            module.weight_global_scale.data = overall = generate_gparam(weight.min().float(), weight.max().float())
        scale, zero_point = calculate_qparams(*extremes(weight, arguments), arguments, overall)
        module.weight_scale.data.copy_(scale.reshape(module.weight_scale.shape))
        if not arguments.symmetric:
            module.weight_zero_point.data.copy_(zero_point.reshape(module.weight_zero_point.shape))
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder, max_shard_size="100KB")
    compressor.update_config(folder)
    return compressor


def read(folder, **options):
    """The model with plain weights that transformers makes of a folder."""
    config = transformers.AutoConfig.from_pretrained(folder)
    if quantization := getattr(config, "quantization_config", None):
        quantization["dequantize"] = True
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, config=config, output_loading_info=True, **options
    )
    assert not report["missing_keys"] and (quantization or not report["unexpected_keys"]), report
    return model
