"""Sound ways to run a model. Each run announces its ops, and returns the model's results."""

import copy
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from transformers.pytorch_utils import Conv1D

import tenport

Inputs = dict[str, torch.Tensor]
Results = list[torch.Tensor]


def _results(output: Any) -> Results:
    return [output[name] for name in ("logits", "pred_boxes") if name in output]


def forward(model: Any, inputs: Inputs) -> Results:
    inputs = {name: x.to(model.dtype) if x.is_floating_point() else x for name, x in inputs.items()}
    with torch.no_grad(), tenport.trace.torch():
        return _results(model(**inputs))


def generate(model: Any, inputs: Inputs) -> Results:
    """The logits of three greedy steps with a cache, and the tokens."""
    prompt = {name: inputs[name] for name in ("input_ids", "attention_mask")}
    options = {"max_new_tokens": 3, "do_sample": False, "use_cache": True, "pad_token_id": 0}
    with tenport.trace.torch():
        output = model.generate(**prompt, **options, output_logits=True, return_dict_in_generate=True)
    return [torch.stack(output.logits), output.sequences]


def with_int8_weights(model: Any) -> Any:
    """A copy whose layers keep int8 codes with a scale for each output channel, and multiply them out as they run."""

    def quantize(module: torch.nn.Module, name: str, input_dims: tuple[int, ...]) -> None:
        weight = getattr(module, name).detach()
        scales = weight.abs().amax(input_dims, keepdim=True).clamp(min=1e-12) / 127
        codes = (weight / scales).round().to(torch.int8)
        delattr(module, name)
        setattr(module, name, codes * scales)
        module.register_forward_pre_hook(lambda *_: setattr(module, name, codes.float() * scales))

    input_dims = {torch.nn.Linear: (1,), torch.nn.Conv2d: (1, 2, 3), Conv1D: (0,)}
    for module in (model := copy.deepcopy(model)).modules():
        if type(module) in input_dims:
            quantize(module, "weight", input_dims[type(module)])
        elif hasattr(module, "gate_up_proj"):
            quantize(module, "gate_up_proj", (2,))
            quantize(module, "down_proj", (2,))
    return model


class _Positional(torch.nn.Module):
    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(_results(self.model(**dict(zip(self.names, inputs, strict=True)))))


def export(model: Any, inputs: Inputs, path: Path) -> None:
    """Uses the TorchScript exporter, which is quick and names each node after its module."""
    module, names = _Positional(model, list(inputs)).eval(), list(inputs)
    with torch.no_grad():
        torch.onnx.export(module, tuple(inputs.values()), path, input_names=names, opset_version=20, dynamo=False)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")


def quantize_onnx(path: Path) -> Path:
    quantized = path.with_stem("int8")
    # With the full range, the kernels overflow on processors that lack VNNI.
    quantize_dynamic(path, quantized, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    return quantized


def run_onnx(path: Path, inputs: Inputs) -> Results:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = tenport.trace.onnxruntime(path, options)
    feed = {each.name: inputs[each.name].numpy() for each in session.get_inputs()}
    return [torch.tensor(result) for result in session.run(None, feed)]
