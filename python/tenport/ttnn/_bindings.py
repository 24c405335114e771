"""What the extension needs of ttnn and of this package to plan and prepare a layer. It looks these names up."""

import ttnn

from .._interop.ttnn import allocation, private
from . import _placement, _releases, _self_check

Conv2dConfig, Shape, Tensor, TensorSpec = ttnn.Conv2dConfig, ttnn.Shape, ttnn.Tensor, ttnn.TensorSpec
L1, TILE_LAYOUT = ttnn.BufferType.L1, ttnn.TILE_LAYOUT
ONE_DEVICE, FIRST_DEVICE = ttnn.MeshShape(1, 1), ttnn.MeshCoordinate(0, 0)

allocate_tensor_on_host = private.operation("allocate_tensor_on_host")
reshape = private.operation("reshape")
to_device = private.operation("to_device")
get_memory_view = ttnn.get_memory_view

allocate = allocation.allocate
ALLOCATES_ZEROS, LOAD_FROM_ELEMENTS = allocation.ALLOCATES_ZEROS, allocation.LOAD_FROM_ELEMENTS
placement_of = _placement.placement_of
# Each gives a reason to leave the work to ttnn, or None.
doubt, difference = _releases.doubt, _self_check.difference
