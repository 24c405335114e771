"""Models of the hub as GGUF files without a vocabulary, and faults in such files."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np


def _interleave(weight: np.ndarray, heads: int) -> np.ndarray:
    """llama.cpp rotates neighbouring pairs, and transformers the two halves."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def write(model: Any, path: Path) -> None:
    """A Llama or a GPT-2, in float32."""
    config, is_llama = model.config, model.config.model_type == "llama"
    heads, width = config.num_attention_heads, config.hidden_size
    writer = gguf.GGUFWriter(path, config.model_type)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(config.intermediate_size if is_llama else 4 * width)
    writer.add_head_count(heads)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    if is_llama:
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_rope_freq_base(float(config.rope_parameters["rope_theta"]))
        writer.add_rope_dimension_count(width // heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    else:
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[config.model_type.upper()], config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.detach().numpy()
        if re.search("[qk]_proj", name):
            values = _interleave(values, heads if "q_proj" in name else config.num_key_value_heads)
        elif re.search(r"\.c_\w+\.weight", name):
            values = values.T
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


def scaled_rows(name: str, rows: slice, factor: float) -> Fault:
    """Blocks whose bytes are all 0 hold zeros, so the factor 0 suits a quantised weight too."""

    def plant(file: gguf.GGUFReader) -> None:
        next(tensor for tensor in file.tensors if tensor.name == name).data[rows] *= factor

    return plant
