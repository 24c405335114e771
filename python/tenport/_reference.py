"""The diff's reference, which runs a golden op again on the actual run's values."""

import importlib.util
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from ._announce import Attribute
from .tensor import Tensor


class GoldenOp(NamedTuple):
    """An op as its runtime announced it, with other values for its inputs. They must not be changed."""

    name: str
    debug_string: str
    attributes: dict[str, Attribute]
    input_names: list[str]
    inputs: list[Tensor]


Reference = Callable[[GoldenOp], Sequence[object] | None]


def run_reference(reference: Reference, info: dict[str, Any], inputs: Sequence[Tensor]) -> Sequence[object]:
    names = [each["name"] for each in info["inputs"]]
    return reference(GoldenOp(info["name"], info["debug_string"], dict(info["attributes"]), names, list(inputs))) or ()


@cache
def _has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None


def run_aten_op(op: GoldenOp) -> list[Any] | None:
    """Calls the op that `tenport.trace.torch` recorded, on the CPU. None for any other, or if torch refuses."""
    schema = re.match(r"aten::(\w+)(?:\.(\w+))?\(", op.debug_string)
    if not (schema and _has_torch()):
        return None
    import torch

    try:
        function = getattr(getattr(torch.ops.aten, schema[1]), schema[2] or "default")
        tensors = {name: tensor.to_torch() for name, tensor in zip(op.input_names, op.inputs, strict=True)}
        given = {each.name: _argument(each, op, tensors, function.is_view) for each in function._schema.arguments}
        keywords = {each.name: given.pop(each.name) for each in function._schema.arguments if each.kwarg_only}
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            result = function(*given.values(), **keywords)
    except (AttributeError, BufferError, IndexError, RuntimeError, TypeError, ValueError):
        return None
    return [
        each for each in (result if isinstance(result, tuple | list) else [result]) if isinstance(each, torch.Tensor)
    ]


def _argument(argument: Any, op: GoldenOp, tensors: dict[str, Any], is_view: bool) -> Any:
    """A record holds flags as integers, and torch's dtypes and the like as their names."""
    import torch

    name, kind = argument.name, str(argument.real_type)
    if name in tensors:
        is_written = argument.alias_info is not None and argument.alias_info.is_write
        return tensors[name].clone() if is_written else tensors[name].contiguous() if is_view else tensors[name]
    if places := {int(at[1]): x for key, x in tensors.items() if (at := re.fullmatch(rf"{name}\W(\d+)\W?", key))}:
        return [places.get(place) for place in range(max(places) + 1)]
    value = op.attributes.get(name)
    if value is None or "Device" in kind:
        return value and "cpu"
    if "bool" in kind:
        return list(map(bool, value)) if isinstance(value, tuple) else bool(value)
    if isinstance(value, str) and value.startswith("torch.") and "str" not in kind:
        return getattr(torch, value.removeprefix("torch."))
    return value
