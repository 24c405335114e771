"""Models of the hub as GGUF files without a vocabulary, and faults in such files."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np


def _interleave(weight: np.ndarray, heads: int) -> np.ndarray:
    """llama.cpp rotates neighbouring pairs, and transformers the two halves."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


ARCHITECTURES = {"qwen3_moe": "qwen3moe", "gpt_oss": "gpt-oss"}
_SMALL = {"vocab_size": 512, "hidden_size": 256, "num_hidden_layers": 4, "initializer_range": 0.05}
_GROUPED = _SMALL | {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64, "intermediate_size": 256}
# Small models with random weights, for what the pretrained ones lack: experts, sinks and YaRN, caps, and ALiBi.
RANDOM = {
    "qwen3_moe": _GROUPED
    | {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 256, "norm_topk_prob": True},
    "gpt_oss": _GROUPED | {"num_local_experts": 8, "num_experts_per_tok": 2, "sliding_window": 16},
    "gemma2": _GROUPED | {"sliding_window": 16, "query_pre_attn_scalar": 64, "attn_logit_softcapping": 5.0},
    "bloom": _SMALL | {"n_head": 4},
}


def _tensors(model: Any) -> Iterator[tuple[str, np.ndarray]]:
    """As llama.cpp's converter arranges them."""
    config, kind = model.config, model.config.model_type
    for name, parameter in model.named_parameters():
        values = parameter.detach().numpy()
        if ".experts." in name:
            name = name.replace("_bias", ".bias") if name.endswith("bias") else f"{name}.weight"
            values = values.swapaxes(1, 2) if kind == "gpt_oss" and values.ndim == 3 else values
        if "gate_up_proj" in name:
            halves = (values[:, ::2], values[:, 1::2]) if kind == "gpt_oss" else np.split(values, 2, axis=1)
            yield from zip((name.replace("gate_up", half) for half in ("gate", "up")), halves, strict=True)
            continue
        if kind == "llama" and re.search("[qk]_proj", name):
            values = _interleave(values, config.num_attention_heads if "q_proj" in name else config.num_key_value_heads)
        elif re.search(r"\.c_\w+\.weight", name):
            values = values.T
        elif kind == "gemma2" and "norm" in name:
            values = values + 1
        elif "query_key_value" in name:
            values = values.reshape(config.n_head, 3, -1).swapaxes(0, 1).reshape(values.shape)
        name = f"{name}.weight" if name.endswith("sinks") else name
        yield name.removeprefix("transformer.") if kind == "bloom" else name, values


def write(model: Any, path: Path) -> None:
    """A Llama, a GPT-2 or one of `RANDOM`, in float32."""
    config, architecture = model.config, ARCHITECTURES.get(model.config.model_type, model.config.model_type)
    heads, width = config.num_attention_heads, config.hidden_size
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(getattr(config, "max_position_embeddings", 2048))
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(getattr(config, "intermediate_size", 4 * width))
    writer.add_head_count(heads)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    if rope := getattr(config, "rope_parameters", None):
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_rope_freq_base(float(rope["rope_theta"]))
        writer.add_rope_dimension_count(width // heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        if rope["rope_type"] == "yarn":
            writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
            writer.add_rope_scaling_factor(rope["factor"])
            writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    else:
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    if getattr(config, "sliding_window", None):
        writer.add_sliding_window(config.sliding_window)
    if hasattr(config, "num_experts_per_tok"):
        writer.add_expert_count(config.num_local_experts)
        writer.add_expert_used_count(config.num_experts_per_tok)
        writer.add_expert_feed_forward_length(config.intermediate_size)
    if architecture == "gemma2":
        writer.add_attn_logit_softcapping(config.attn_logit_softcapping)
        writer.add_final_logit_softcapping(config.final_logit_softcapping)
    number = next(number for number, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(number, config.num_hidden_layers)
    for name, values in _tensors(model):
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), np.ascontiguousarray(values))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


Fault = Callable[[gguf.GGUFReader], None]


def setting(key: str, value: float) -> Fault:
    def plant(file: gguf.GGUFReader) -> None:
        field = file.fields[key]
        field.parts[field.data[0]][0] = value

    return plant


def other_weight(name: str, other: str) -> Fault:
    def plant(file: gguf.GGUFReader) -> None:
        tensors = {tensor.name: tensor.data for tensor in file.tensors}
        tensors[name][:] = tensors[other]

    return plant


def moved_rows(name: str, distance: int) -> Fault:
    def plant(file: gguf.GGUFReader) -> None:
        rows = next(tensor for tensor in file.tensors if tensor.name == name).data
        rows[:] = np.roll(rows, distance, axis=0)

    return plant


def scaled_rows(name: str, rows: slice | tuple[int, int], factor: float) -> Fault:
    """Blocks whose bytes are all 0 hold zeros, so the factor 0 suits a quantised weight too."""

    def plant(file: gguf.GGUFReader) -> None:
        next(tensor for tensor in file.tensors if tensor.name == name).data[rows] *= factor

    return plant
