"""The sweep's models: how each is loaded, what it is given, and which ports and faults it has."""

import random
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import onnx_faults as in_onnx
import torch
import torch_faults as in_torch
import transformers
from ports import Inputs
from real_models import sample
from torch.nn import functional

TEXT = (
    "The river rose all through the night, and by morning the people of the village had carried their boats "
    "up to the top of the hill, where they waited for the rain to stop."
)
BERT, GPT2, FLAN_T5 = "google-bert/bert-base-uncased", "openai-community/gpt2", "google/flan-t5-small"


class Fault(NamedTuple):
    kind: str
    # A module's path, where # is a number that the seed picks.
    module: str
    inject: Callable[..., Any]
    arguments: tuple[Any, ...] = ()
    # The modules whose own ops may be named, from that one, which is "".
    blamed: tuple[str, ...] = ("",)


class Subject(NamedTuple):
    load: Callable[..., Any]
    inputs: Callable[[], Inputs]
    # Beside those that every model has, and ONNX, which those with ONNX faults have.
    ports: Sequence[str]
    torch_faults: Sequence[Fault]
    onnx_faults: Sequence[Fault] = ()


def tokens(repository: str, padding: int = 0) -> Inputs:
    ids = transformers.AutoTokenizer.from_pretrained(repository)(TEXT, truncation=True, max_length=24 - padding)
    return {name: torch.tensor([ids[name] + [0] * padding]) for name in ("input_ids", "attention_mask")}


def image(size: int) -> Inputs:
    return {"pixel_values": functional.interpolate(sample("resnet18", random.Random(0)), size, mode="area")}


def flan_t5_inputs() -> Inputs:
    inputs = tokens(FLAN_T5, padding=4)
    return inputs | {"decoder_input_ids": functional.pad(inputs["input_ids"][:, :11], (1, 0))}


def mixtral(**options: Any) -> Any:
    # Weights this large make attention and routing depend on the tokens.
    config = transformers.MixtralConfig(
        vocab_size=1000,
        hidden_size=256,
        intermediate_size=512,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=2,
        initializer_range=0.05,
    )
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        transformers.MixtralForCausalLM(config).save_pretrained(folder)
        return transformers.MixtralForCausalLM.from_pretrained(folder, experts_implementation="eager", **options)


def mixtral_inputs() -> Inputs:
    ids = torch.randint(3, 1000, (1, 24), generator=torch.Generator().manual_seed(0))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def swapped(module: str, inject: Callable[..., Any], *children: str) -> Fault:
    return Fault("swapped", module, inject, children, blamed=children)


def changed(kind: str, module: str, name: str, change: Callable[[Any], Any], **options: Any) -> Fault:
    return Fault(kind, module, in_torch.argument, (name, change), **options)


def sees_next_token(mask: torch.Tensor) -> torch.Tensor:
    return mask.triu(2)


SUBJECTS = {
    "bert": Subject(
        partial(transformers.BertForMaskedLM.from_pretrained, BERT),
        lambda: tokens(BERT, padding=4) | {"position_ids": torch.arange(24)[None]},
        ["sdpa", "onnx-int8"],
        [
            Fault(
                "activation",
                "bert.encoder.layer.#.intermediate.intermediate_act_fn",
                in_torch.activation,
                (torch.relu,),
            ),
            Fault("scale", "bert.encoder.layer.#.attention.self", in_torch.scale, (12**-0.5,)),
            changed("mask", "bert.encoder.layer.#.attention.self", "attention_mask", lambda _: None),
            changed("position", "bert.embeddings.position_embeddings", "input", lambda ids: ids + 1),
            Fault("missing-bias", "bert.encoder.layer.#.output.dense", in_torch.missing_bias),
            swapped("bert.encoder.layer.#.attention.self", in_torch.swapped, "query", "key"),
        ],
        [
            Fault("scale", "bert.encoder.layer.#.attention.self", in_onnx.scale, (2**-0.5,)),
            Fault("position", "bert.embeddings.position_embeddings", in_onnx.shifted_positions),
            Fault("missing-bias", "bert.encoder.layer.#.attention.output.dense", in_onnx.missing_bias),
            swapped("bert.encoder.layer.#.attention.self", in_onnx.swapped, "key", "value"),
        ],
    ),
    "gpt2": Subject(
        partial(transformers.GPT2LMHeadModel.from_pretrained, GPT2),
        partial(tokens, GPT2),
        ["sdpa", "generate-sdpa"],
        [
            Fault("activation", "transformer.h.#.mlp.act", in_torch.activation, (functional.silu,)),
            Fault("scale", "transformer.h.#.attn", in_torch.scale, (0.5,)),
            changed("mask", "transformer.h.#.attn", "attention_mask", sees_next_token),
            changed("position", "transformer.wpe", "input", lambda ids: ids + 1),
            Fault("zeroed-bias", "transformer.h.#.mlp.c_proj", in_torch.zeroed_bias),
            Fault("transposed", "transformer.h.#.attn.c_proj", in_torch.transposed),
        ],
        [
            Fault("activation", "transformer.h.#.mlp.act", in_onnx.activation),
            Fault("mask", "transformer.h.#.attn", in_onnx.missing_addend),
            Fault("transposed", "transformer.h.#.attn.c_proj", in_onnx.transposed),
        ],
    ),
    "resnet": Subject(
        partial(transformers.ResNetForImageClassification.from_pretrained, "microsoft/resnet-50"),
        partial(image, 160),
        [],
        [
            Fault(
                "activation",
                "resnet.encoder.stages.#.layers.#.layer.0.activation",
                in_torch.activation,
                (functional.gelu,),
            ),
            Fault("padding", "resnet.encoder.stages.#.layers.#.layer.1.convolution", in_torch.padding),
            Fault("groups", "resnet.encoder.stages.#.layers.#.layer.1.convolution", in_torch.groups),
            Fault("missing-bias", "resnet.encoder.stages.#.layers.#.layer.#.normalization", in_torch.missing_bias),
            Fault("zeroed-bias", "resnet.encoder.stages.#.layers.#.layer.#.normalization", in_torch.zeroed_bias),
            Fault("transposed", "resnet.encoder.stages.#.layers.#.layer.1.convolution", in_torch.transposed),
        ],
        [
            Fault("padding", "resnet.encoder.stages.#.layers.#.layer.1.convolution", in_onnx.padding),
            Fault("groups", "resnet.encoder.stages.#.layers.#.layer.1.convolution", in_onnx.groups),
            Fault("zeroed-bias", "resnet.encoder.stages.#.layers.#.layer.#.convolution", in_onnx.zeroed_bias),
        ],
    ),
    "flan-t5": Subject(
        partial(transformers.T5ForConditionalGeneration.from_pretrained, FLAN_T5),
        flan_t5_inputs,
        ["sdpa", "generate-sdpa", "generate-bfloat16"],
        [
            Fault("activation", "encoder.block.#.layer.1.DenseReluDense.act", in_torch.activation, (torch.relu,)),
            Fault("scale", "decoder.block.#.layer.1.EncDecAttention", in_torch.scale, (1 / 8,)),
            changed("mask", "encoder.block.#.layer.0.SelfAttention", "mask", lambda _: None),
            changed(
                "position",
                "encoder.block.0.layer.0.SelfAttention.relative_attention_bias",
                "input",
                lambda buckets: buckets.mT.contiguous(),
            ),
            swapped("decoder.block.#.layer.2.DenseReluDense", in_torch.swapped, "wi_0", "wi_1"),
        ],
        [
            Fault("activation", "decoder.block.#.layer.2.DenseReluDense.act", in_onnx.activation),
            Fault("mask", "decoder.block.#.layer.0.SelfAttention", in_onnx.missing_addend),
            swapped("encoder.block.#.layer.1.DenseReluDense", in_onnx.swapped, "wi_0", "wi_1"),
        ],
    ),
    "vit": Subject(
        partial(transformers.ViTForImageClassification.from_pretrained, "google/vit-base-patch16-224"),
        partial(image, 224),
        ["sdpa", "onnx-int8"],
        [
            Fault("activation", "vit.layers.#.mlp.activation_fn", in_torch.activation, (functional.silu,)),
            Fault("scale", "vit.layers.#.attention", in_torch.scale, (2**-0.5,)),
            Fault("missing-bias", "vit.layers.#.mlp.fc2", in_torch.missing_bias),
            Fault("zeroed-bias", "vit.layers.#.attention.q_proj", in_torch.zeroed_bias),
            swapped("vit.layers.#.attention", in_torch.swapped, "q_proj", "k_proj"),
            Fault("transposed", "vit.layers.#.attention.o_proj", in_torch.transposed),
        ],
        [
            Fault("scale", "vit.layers.#.attention", in_onnx.scale, (12**-0.5,)),
            Fault("position", "vit.embeddings", in_onnx.missing_addend),
            Fault("missing-bias", "vit.layers.#.mlp.fc1", in_onnx.missing_bias),
            Fault("transposed", "vit.layers.#.attention.v_proj", in_onnx.transposed),
        ],
    ),
    "detr": Subject(
        partial(transformers.DetrForObjectDetection.from_pretrained, "facebook/detr-resnet-50"),
        partial(image, 160),
        ["sdpa"],
        [
            Fault("activation", "model.decoder.layers.#.mlp.activation_fn", in_torch.activation, (functional.gelu,)),
            changed(
                "position",
                "model.encoder.layers.#.self_attn",
                "position_embeddings",
                lambda _: None,
                blamed=("", "q_proj"),
            ),
            Fault("padding", "model.backbone.model.layer#.#.conv2", in_torch.padding),
            Fault("groups", "model.backbone.model.layer#.#.conv2", in_torch.groups),
            Fault("missing-bias", "model.encoder.layers.#.mlp.fc1", in_torch.missing_bias),
            Fault("transposed", "model.decoder.layers.#.encoder_attn.o_proj", in_torch.transposed),
        ],
        [
            Fault("padding", "model.backbone.model.layer#.#.conv2", in_onnx.padding),
            Fault("groups", "model.backbone.model.layer#.#.conv2", in_onnx.groups),
            Fault("zeroed-bias", "model.decoder.layers.#.mlp.fc2", in_onnx.zeroed_bias),
        ],
    ),
    # Its loop over the chosen experts depends on the data, so it has no ONNX graph.
    "mixtral": Subject(
        mixtral,
        mixtral_inputs,
        ["sdpa", "generate-sdpa", "generate-bfloat16"],
        [
            Fault("activation", "model.layers.#.mlp.experts.act_fn", in_torch.activation, (functional.gelu,)),
            Fault("scale", "model.layers.#.self_attn", in_torch.scale, (8**-0.5,)),
            changed("mask", "model.layers.#.self_attn", "attention_mask", sees_next_token),
            changed("position", "model.layers.#.self_attn", "position_embeddings", lambda pair: (pair[0], -pair[1])),
            Fault("swapped", "model.layers.#.mlp.experts", in_torch.swapped_experts),
            Fault("transposed", "model.layers.#.self_attn.o_proj", in_torch.transposed),
        ],
    ),
}
