"""Pretrained models with real inputs, and faults of the kinds that kernels have."""

import copy
import functools
from pathlib import Path

import matplotlib
import numpy as np
import PIL.Image
import timm
import torch

import tenport

ROOT = Path(__file__).resolve().parents[3]
KINDS = ["scale", "nan", "swap", "tile", "edge", "epsilon"]
NORMS = (torch.nn.BatchNorm2d, torch.nn.LayerNorm)


@functools.cache
def load(name, dtype=torch.float32):
    if dtype != torch.float32:
        return copy.deepcopy(load(name)).to(dtype)
    if name == "resnet18":
        return timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    import transformers

    return transformers.AutoModelForCausalLM.from_pretrained(f"distilbert/{name}", dtype=dtype).eval()


def sample(name, rng):
    """A crop of a photograph, or 48 tokens of English."""
    if name == "resnet18":
        photo = PIL.Image.open(Path(matplotlib.get_data_path(), "sample_data/grace_hopper.jpg"))
        size = rng.randint(200, 500)
        left, top = (rng.randint(0, extent - size) for extent in photo.size)
        pixels = np.array(photo.crop((left, top, left + size, top + size)).resize((224, 224)))
        return ((torch.tensor(pixels).permute(2, 0, 1)[None] / 255 - 0.45) / 0.225).contiguous()
    import transformers

    words = (ROOT / "LICENSE").read_text().split()
    start = rng.randrange(len(words) - 60)
    tokenizer = transformers.AutoTokenizer.from_pretrained(f"distilbert/{name}")
    return torch.tensor([tokenizer(" ".join(words[start : start + 60])).input_ids[:48]])


def run(model, x):
    x = x.to(next(model.parameters()).dtype) if x.is_floating_point() else x
    with torch.no_grad(), tenport.trace.torch():
        model(x)


def dump(model, x, folder, mode="values"):
    with tenport.global_hooks.dump(folder, mode=mode):
        run(model, x)
    return folder


def spoil(values, kind, rng):
    def somewhere(shape):
        return tuple(map(rng.randrange, shape))

    if kind == "scale":
        values *= 1 + rng.choice([-1, 1]) * rng.uniform(0.1, 0.3)
    elif kind == "nan":
        values[somewhere(values.shape)] = torch.nan
    elif kind == "swap":
        channels = values.movedim(1 if values.ndim == 4 else -1, 0)
        pair = rng.sample(range(len(channels)), 2)
        channels[pair] = channels[pair[::-1]]
    elif kind == "tile":
        row, col = (rng.randrange(0, extent, 32) for extent in values.shape[-2:])
        values[somewhere(values.shape[:-2])][row : row + 32, col : col + 32] = 0
    else:
        values.select(rng.choice([dim for dim in range(values.ndim) if values.shape[dim] > 1][-2:]), -1).zero_()


def spoiling(index, kind, rng):
    """A subscription that spoils the op with this index. It tries until a value changes."""

    def callback(op):
        if op.index == index:
            right = op.outputs[0].fetch().to_torch()
            wrong = right.clone()
            for _ in range(100):
                spoil(wrong, kind, rng)
                if not torch.equal(wrong, right):
                    break
            op.outputs[0].replace(wrong)

    return tenport.after_op(callback)


def computes(op):
    """Whether an op makes a matrix of floats, and not just a view of one."""
    output = op.outputs[0] if op.outputs else None
    is_view = ("Tensor(a)" in op.debug_string or "Tensor(a ->" in op.debug_string) or "view" in op.name
    is_matrix = output and "float" in output.dtype and len(output.shape) > 1 and np.prod(output.shape) > 100
    return bool(is_matrix and not is_view and "empty" not in op.name)


def epsilon_that_matters(model, module, x):
    """The least power of ten that moves the module's output by 5%."""
    seen = []
    with module.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].clone())):
        run(model, x)
    trial = copy.deepcopy(module)
    with torch.no_grad():
        right = trial(seen[0]).float()
        for power in range(-4, 9):
            trial.eps = 10.0**power
            if (trial(seen[0]).float() - right).norm() >= 0.05 * right.norm():
                break
    return trial.eps
