"""ttnn's `as_tensor`, with the same cache files. A file that does not fit the request is not a hit."""

import contextlib
import copy
import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ttnn

from .._interop.ttnn import private
from .._interop.ttnn.buffers import as_tuple
from ..comparison import assert_close
from ._hand_over import REFUSALS, upload
from ._meshes import Distribution, distribution_of, mapped_distribution

_Preprocess = Callable[[Any], Any] | None
_FITTING: set[object] = set()


def as_tensor(
    tensor: Any,
    dtype: Any = None,
    *,
    layout: Any = ttnn.ROW_MAJOR_LAYOUT,
    device: Any = None,
    memory_config: Any = None,
    cache_file_name: str | os.PathLike[str] | None = None,
    preprocess: _Preprocess = None,
    mesh_mapper: Any = None,
    cache_dump_mode: Any = ttnn.DumpTensorMode.DISTRIBUTED_GATHER,
    from_torch: Callable[..., Any],
) -> Any:
    if device is not None and memory_config is None:
        raise RuntimeError("memory_config must be specified when device is specified")
    form = {"dtype": dtype, "layout": layout, "memory_config": memory_config}
    if cache_file_name is None:
        return from_torch(preprocess(tensor) if preprocess else tensor, **form, mesh_mapper=mesh_mapper, device=device)

    names = ("None" if choice is None else choice.name for choice in (dtype, layout))
    path = "{}_dtype_{}_layout_{}.tensorbin".format(cache_file_name, *names)
    # Replicas are cached as one tensor, which any mesh can load.
    mapper = None if isinstance(mesh_mapper, ttnn.ReplicateTensorToMeshWrapper) else mesh_mapper
    host = _load(path)
    fault = (
        "is missing or damaged" if host is None else _misfit(host, tensor, preprocess, mapper, memory_config, device)
    )
    if fault:
        source = preprocess(tensor) if preprocess else tensor
        if source is None or getattr(source, "is_meta", False):
            raise ValueError(f"the cache {path} {fault}, and tensor is a placeholder; give the values")
        if host is not None and not _is_made_from(host, source):
            raise ValueError(
                f"the cache {path} {fault}, and tensor has other values; if it is a placeholder, pass None and the "
                "arguments that made the cache; if it is the weight, delete the file or give another cache_file_name"
            )
        host = from_torch(source, **form, mesh_mapper=mapper)
        _store(Path(path), host, cache_dump_mode)
    return upload(host, device)


def _misfit(cached: Any, tensor: Any, preprocess: _Preprocess, mapper: Any, config: Any, device: Any) -> str | None:
    """How the cached tensor is not what this call would make, apart from its values."""
    config = ttnn.DRAM_MEMORY_CONFIG if config is None else config
    if cached.memory_config() != config and cached.memory_config() != _as_stored(config, cached):
        return f"has the memory config {cached.memory_config()}, not {config}"
    shard_shape = as_tuple(cached.shape)
    shape = _source_shape(tensor, preprocess)
    # Trying a mapper takes longer than a hit, and a model's layers are alike. Only a device says which mesh it is for.
    request = None
    if mapper is not None and device is not None:
        request = shard_shape, shape, repr((cached.tensor_topology(), mapper.config(), device.shape))
        if request in _FITTING:
            return None
    found = distribution_of(cached, shard_shape)
    shape = found.whole_shape() if shape is None else shape
    if found != (due := Distribution(shape) if mapper is None else mapped_distribution(shape, mapper)):
        return f"holds {found}, not {due}"
    _FITTING.add(request)
    return None


def _as_stored(config: Any, cached: Any) -> Any:
    """ttnn adds the plain shard spec that an N-dimensional one amounts to."""
    if config.shard_spec is None and config.nd_shard_spec is not None:
        form = cached.shape, cached.dtype, cached.layout
        with contextlib.suppress(RuntimeError):
            return ttnn.TensorSpec(*form, config.nd_shard_spec, config.buffer_type, cached.tile).memory_config
    return config


def _source_shape(tensor: Any, preprocess: _Preprocess) -> tuple[int, ...] | None:
    """None for a placeholder. ttnn does not call `preprocess` on a hit, so here it must leave no trace."""
    if tensor is None or 0 in getattr(tensor, "shape", ()):
        return None
    if preprocess is None:
        return tuple(tensor.shape) if hasattr(tensor, "shape") else None
    import torch
    from torch.utils._pytree import tree_map

    # Most functions work on zeros that take no memory. The others write into their argument, or look at its values.
    for stand_in in (
        lambda x: x.new_zeros(()).expand(x.shape),
        lambda x: x.detach().clone() if isinstance(x, torch.Tensor) else copy.copy(x),
    ):
        with contextlib.suppress(Exception), torch.random.fork_rng(devices=[]):
            return tuple(preprocess(tree_map(stand_in, tensor)).shape)
    return None


def _is_made_from(cached: Any, source: Any) -> bool:
    """Only the cached values can tell a weight from `torch.empty`, which holds whatever its memory held."""
    with contextlib.suppress(AssertionError, *REFUSALS):
        assert_close(cached, source, equal_nan=True)
        return True
    return False


def _load(path: str) -> Any:
    """None if the file is missing or damaged."""
    try:
        return private.load_tensor(path) if os.path.isfile(path) else None
    except RuntimeError:
        return None


def _store(path: Path, host: Any, mode: Any) -> None:
    """Others see the whole file or none. A cache can be made again, so nothing waits for the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if mode != ttnn.DumpTensorMode.LOCAL and ttnn.using_distributed_env():
        # The ranks gather, and only the first one writes.
        private.dump_tensor(str(path), host, mode)
        return
    unfinished = path.with_name(f".tenport-{uuid.uuid4().hex}.tmp")
    try:
        private.dump_tensor(str(unfinished), host, ttnn.DumpTensorMode.LOCAL)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
