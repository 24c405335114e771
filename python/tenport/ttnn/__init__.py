"""ttnn's calls with ttnn's results, made in one pass. `install` puts them behind ttnn's own names."""

import importlib
from typing import TYPE_CHECKING, Any

from ._install import install, uninstall

if TYPE_CHECKING:
    from ._drop_ins import (
        as_tensor,
        from_torch,
        prepare_conv_bias,
        prepare_conv_transpose2d_bias,
        prepare_conv_transpose2d_weights,
        prepare_conv_weights,
        to_torch,
    )

__all__ = [
    "as_tensor",
    "from_torch",
    "install",
    "prepare_conv_bias",
    "prepare_conv_transpose2d_bias",
    "prepare_conv_transpose2d_weights",
    "prepare_conv_weights",
    "to_torch",
    "uninstall",
]


def __getattr__(name: str) -> Any:
    """ttnn reads its environment when it is imported, so a program must get to set that first."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module("._drop_ins", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
