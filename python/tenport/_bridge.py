"""Everything that the extension calls in Python, under the names that it looks up."""

# ruff: noqa: F401
from builtins import getattr
from os import fsdecode

from ._interop.dlpack import import_object, mark_written, shortcuts, to_type_of
from .checkpoint import Checkpoint
from .context import Context
from .culprit import Diff
from .description import Description, Device, DType, dtype_coded, tile_sides
from .event import Event
from .function import address_of
from .hooks import Hooks
from .mesh import Mesh, MeshTensor, PerDevice, Replicate, Shard
from .program import Program
from .tensor import memory_of, regroup_pairs
