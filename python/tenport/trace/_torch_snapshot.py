"""Whether a graph wrote a tensor. Its version misses a norm's write, one through `.data`, and all in inference mode."""

import contextlib
from typing import Any

import torch

# Of a larger tensor only the rows' sums are kept, so that no model is held twice.
_MAX_COPIED = 1 << 16


class Snapshot:
    def __init__(self, tensor: Any) -> None:
        self._tensor, self._version, self._digest = tensor, _version(tensor), _digest(tensor)

    def is_outdated(self) -> bool:
        if _version(self._tensor) != self._version:
            return True
        with torch._C._DisableTorchDispatch():
            return self._digest is not None and not torch.equal(self._digest, _digest(self._tensor))


def _version(x: Any) -> int | None:
    return None if x.is_inference() else x._version


def _digest(x: Any) -> Any:
    """As bytes, in which a NaN equals itself. None for a tensor that is not plain memory."""
    if type(x) in (torch.Tensor, torch.nn.Parameter) and not (x.is_meta or x.is_quantized):
        with contextlib.suppress(RuntimeError), torch._C._DisableTorchDispatch(), torch.no_grad():
            # float8 has no sum.
            x = x.view(torch.uint8) if x.itemsize == 1 else x
            kept = x.sum(-1, dtype=x.dtype) if x.numel() > _MAX_COPIED else x
            return kept.clone(memory_format=torch.contiguous_format).view(-1).view(torch.uint8)
    return None
