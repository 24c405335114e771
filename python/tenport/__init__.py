"""Tenport: any framework's tensors in and out of a compiler's runtime, with no copy where none is needed."""

import atexit

from . import _library  # noqa: F401

# isort: split
from . import _bridge, _methods, _native, hooks, trace
from ._announce import OperandInfo
from ._interop.ttnn import from_ttnn, to_ttnn
from ._layout_tags import LayoutTag
from ._native import check_status, from_dlpack, get_num_threads, isa, set_num_threads, version
from .checkpoint import Checkpoint, load, save
from .comparison import Comparison, assert_close, compare, compare_shards
from .context import Context
from .conv import (
    SideField,
    describe_conv_bias,
    describe_conv_weights,
    pick_target_groups,
    prepare_conv_bias,
    prepare_conv_weights,
)
from .conv_plan import ConvLayer, plan_conv_bias, plan_conv_weights
from .culprit import Diff, DiffOp, LiveDiff, diff, diff_live
from .description import Description, Device, DType
from .event import Event
from .function import wrap_function
from .hooks import Hooks, Subscription, after_op, after_program, before_op, before_program, global_hooks
from .lazy import concat, converted, fold_batch_norm, fold_weight_norm, quantize, scaled, stack
from .mesh import Mesh, MeshTensor, PerDevice, Replicate, Shard, distribute
from .op import Op, Operand
from .program import Program
from .sharded import from_sharded
from .tensor import Tensor, from_raw, zeros
from .tensorbin import load_tensorbin, save_tensorbin

__version__ = version()
__all__ = [
    "Checkpoint",
    "Comparison",
    "Context",
    "ConvLayer",
    "DType",
    "Description",
    "Device",
    "Diff",
    "DiffOp",
    "Event",
    "Hooks",
    "LayoutTag",
    "LiveDiff",
    "Mesh",
    "MeshTensor",
    "Op",
    "Operand",
    "OperandInfo",
    "PerDevice",
    "Program",
    "Replicate",
    "Shard",
    "SideField",
    "Subscription",
    "Tensor",
    "after_op",
    "after_program",
    "assert_close",
    "before_op",
    "before_program",
    "check_status",
    "compare",
    "compare_shards",
    "concat",
    "converted",
    "describe_conv_bias",
    "describe_conv_weights",
    "diff",
    "diff_live",
    "distribute",
    "fold_batch_norm",
    "fold_weight_norm",
    "from_dlpack",
    "from_raw",
    "from_sharded",
    "from_ttnn",
    "get_num_threads",
    "global_hooks",
    "isa",
    "load",
    "load_tensorbin",
    "pick_target_groups",
    "plan_conv_bias",
    "plan_conv_weights",
    "prepare_conv_bias",
    "prepare_conv_weights",
    "quantize",
    "save",
    "save_tensorbin",
    "scaled",
    "set_num_threads",
    "stack",
    "to_ttnn",
    "trace",
    "wrap_function",
    "zeros",
]

_native.bind(_bridge)
_methods.add_methods()
atexit.register(_native.Closer())
hooks._warn_of_other_copies(stacklevel=2)
