"""ttnn's calls with ttnn's results, made in one pass. What cannot be done exactly goes to ttnn, with a warning."""

from .conv import (
    prepare_conv_bias,
    prepare_conv_transpose2d_bias,
    prepare_conv_transpose2d_weights,
    prepare_conv_weights,
)
from .tensors import as_tensor, from_torch, to_torch

__all__ = [
    "as_tensor",
    "from_torch",
    "prepare_conv_bias",
    "prepare_conv_transpose2d_bias",
    "prepare_conv_transpose2d_weights",
    "prepare_conv_weights",
    "to_torch",
]
