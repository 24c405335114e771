"""torch's device meshes and placements, both ways.

torch applies placements from the first axis to the last. For an axis that is to cut after later ones, `_StridedShard`
takes its chunk from each of the `split_factor` parts that those will make.
"""

import importlib
import math
import sys
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ..mesh import Mesh, MeshTensor, Placement, Replicate, Shard
from .meshes import axes_in, cutting_axes
from .torch_private import strided_shard


class _Known(NamedTuple):
    # The DeviceMesh that was last given for each of ours. Making one is a collective call.
    theirs: dict[Mesh, Any]
    # torch works out a mesh's ranks each time, which costs more than resharding most weights.
    ours: dict[Any, Mesh]


@lru_cache(1)
def _known_in(world: object) -> _Known:
    return _Known({}, {})


def _known() -> _Known:
    """Meshes do not outlast their process group."""
    return _known_in(sys.modules["torch.distributed"].group.WORLD)


def read_mesh(theirs: Any) -> Mesh:
    known = _known()
    if (ours := known.ours.get(theirs)) is None:
        ours = known.ours[theirs] = Mesh(tuple(theirs.shape), theirs.mesh.flatten().tolist())
    known.theirs[ours] = theirs
    return ours


def own_rank(theirs: Any) -> int:
    if (coordinate := theirs.get_coordinate()) is None:
        raise ValueError("this process is not in the DeviceMesh")
    ours = read_mesh(theirs)
    return ours.device_ids[ours.index(coordinate)]


def mesh_for(ours: Mesh, given: Any) -> Any:
    kind = importlib.import_module("torch.distributed.tensor").DeviceMesh
    if (theirs := _known().theirs.get(ours) if given is None else given) is not None:
        if not isinstance(theirs, kind):
            raise TypeError(f"device_mesh is {theirs!r}; it must be a DeviceMesh")
        return theirs
    distributed = sys.modules["torch.distributed"]
    if not distributed.is_initialized():
        raise ValueError("a DTensor needs a process group: call init_process_group, or gather() the tensor first")
    if ours != Mesh(distributed.get_world_size()):
        raise ValueError(f"give the device_mesh for {ours}, which is not all ranks in a row")
    return kind.from_group(distributed.group.WORLD, "cpu")


def read_placements(theirs: Sequence[Any], grid: Sequence[int], shape: Sequence[int]) -> list[Placement]:
    if len(theirs) != len(grid):
        raise ValueError(f"there are {len(theirs)} placements for a mesh of {len(grid)} axes")
    types = importlib.import_module("torch.distributed.tensor.placement_types")
    cuts: dict[int, list[int]] = {}
    for axis, placement in reversed(list(enumerate(theirs))):
        if not isinstance(placement, types.Placement):
            raise TypeError(f"the placements {theirs} are only partly torch's")
        if type(placement) in (types.Shard, strided_shard()):
            if not -len(shape) <= placement.dim < len(shape):
                raise ValueError(f"mesh axis {axis} shards dimension {placement.dim}, but the rank is {len(shape)}")
            later = cuts.setdefault(placement.dim % len(shape), [])
            parts = [math.prod(grid[other] for other in later[:count]) for count in range(len(later) + 1)]
            if (factor := getattr(placement, "split_factor", 1)) not in parts:
                raise ValueError(
                    f"{placement!r} in {tuple(theirs)} leaves gaps in a shard; redistribute the DTensor first"
                )
            later.insert(parts.index(factor), axis)
        elif not placement.is_replicate():
            raise ValueError(
                f"the placement {placement!r} is neither Shard nor Replicate; redistribute the DTensor first"
            )
    ours: list[Placement] = [Replicate()] * len(grid)
    for dim, axes in cuts.items():
        _check_unambiguous(shape[dim], axes, grid)
        for order, axis in enumerate(axes):
            ours[axis] = Shard(dim, order)
    return ours


def placements_on(theirs: Any, tensor: MeshTensor) -> list[Any]:
    types = sys.modules["torch.distributed.tensor.placement_types"]
    mesh = read_mesh(theirs)
    their_axes, grid = axes_in(mesh, tensor.mesh), mesh.shape
    placements = [types.Replicate()] * len(grid)
    for dim, ours in cutting_axes(tensor.placements).items():
        axes = [their_axes[axis] for axis in ours]
        _check_unambiguous(tensor.description.shape[dim], axes, grid)
        for axis, factor in _split_factors(axes, grid).items():
            if factor > 1 and strided_shard() is None:
                raise NotImplementedError(f"this torch cuts dimension {dim} only in the axes' order; distribute it so")
            placements[axis] = types.Shard(dim) if factor == 1 else strided_shard()(dim, split_factor=factor)
    return placements


def _split_factors(axes: Sequence[int], grid: Sequence[int]) -> dict[int, int]:
    return {axis: math.prod(grid[other] for other in axes[:at] if other > axis) for at, axis in enumerate(axes)}


def _check_unambiguous(extent: int, axes: Sequence[int], grid: Sequence[int]) -> None:
    """`distribute_tensor` cuts in strides, and `redistribute` in the order that they mean. Uneven parts can differ."""
    if list(axes) == sorted(axes) or extent % math.prod(grid[axis] for axis in axes) == 0:
        return
    if _held(extent, sorted(_split_factors(axes, grid).items()), grid) != _held(extent, [(at, 1) for at in axes], grid):
        raise ValueError(
            f"torch has two meanings for a _StridedShard of {extent} elements over {[grid[axis] for axis in axes]} "
            "devices; pad the dimension to a multiple of their product"
        )


def _held(extent: int, cuts: Iterable[tuple[int, int]], grid: Sequence[int]) -> dict[frozenset[object], list[int]]:
    """The indices at each mesh coordinate, after each (axis, split factor) has cut."""

    def chunk(indices: list[int], count: int, at: int) -> list[int]:
        size = -(-len(indices) // count)
        return indices[at * size : (at + 1) * size]

    held = {frozenset[object](): list(range(extent))}
    for axis, factor in cuts:
        held = {
            place | {(axis, at)}: [i for part in range(factor) for i in chunk(chunk(own, factor, part), grid[axis], at)]
            for place, own in held.items()
            for at in range(grid[axis])
        }
    return held
