"""ttnn's calls with ttnn's results, made in one pass. What cannot be done exactly goes to ttnn, with a warning."""

from .conv import (
    prepare_conv_bias,
    prepare_conv_transpose2d_bias,
    prepare_conv_transpose2d_weights,
    prepare_conv_weights,
)

__all__ = [
    "prepare_conv_bias",
    "prepare_conv_transpose2d_bias",
    "prepare_conv_transpose2d_weights",
    "prepare_conv_weights",
]
