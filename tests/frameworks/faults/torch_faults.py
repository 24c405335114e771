"""Faults in a torch module's code or weights. Each lasts for a `with` block."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager as Patch
from typing import Any

import torch
from torch.nn import Module, Parameter


@contextlib.contextmanager
def replaced(module: Module, **attributes: Any) -> Iterator[None]:
    before = {name: getattr(module, name) for name in attributes}
    for name, value in attributes.items():
        setattr(module, name, value)
    yield
    for name, value in before.items():
        setattr(module, name, value)


def argument(module: Module, name: str, change: Callable[[Any], Any]) -> Patch:
    """The module changes one of its arguments before it uses it."""
    right = module.forward

    def forward(*arguments: Any, **keywords: Any) -> Any:
        bound = inspect.signature(right).bind(*arguments, **keywords)
        bound.arguments[name] = change(bound.arguments[name])
        return right(*bound.args, **bound.kwargs)

    return replaced(module, forward=forward)


def activation(module: Module, wrong: Callable[[torch.Tensor], torch.Tensor]) -> Patch:
    return replaced(module, forward=wrong)


def scale(module: Module, factor: float) -> Patch:
    return replaced(module, scaling=module.scaling * factor)


def padding(module: Module) -> Patch:
    return replaced(module, padding_mode="replicate")


def groups(module: Module) -> Patch:
    """Two groups, so that each half of the outputs sees only its half of the inputs."""
    blocks = [rows.chunk(2, dim=1)[index] for index, rows in enumerate(module.weight.chunk(2))]
    return replaced(module, groups=2, weight=Parameter(torch.cat(blocks)))


def missing_bias(module: Module) -> Patch:
    return replaced(module, bias=None)


def zeroed_bias(module: Module) -> Patch:
    return replaced(module, bias=Parameter(torch.zeros_like(module.bias)))


def transposed(module: Module) -> Patch:
    return replaced(module, weight=Parameter(module.weight.mT.contiguous()))


@contextlib.contextmanager
def swapped(module: Module, *children: str) -> Iterator[None]:
    first, second = map(module.get_submodule, children)
    weights = first.weight, second.weight
    with replaced(first, weight=weights[1]), replaced(second, weight=weights[0]):
        yield


def swapped_experts(module: Module) -> Patch:
    """Each expert's gate and up projections change places."""
    return replaced(module, gate_up_proj=Parameter(module.gate_up_proj.roll(module.intermediate_dim, dims=1)))
