"""ttnn's conversions on the host, each in one pass and straight into its result."""

import struct
from typing import Any

import ttnn

from .._interop.ttnn.buffers import as_tuple, buffers, describe
from .._interop.ttnn.reading import description_of, has_transposed_tiles
from .._interop.ttnn.writing import convert_to_ttnn
from .._native import round_as_ttnn
from ..description import Description, DType
from ..mesh import MeshTensor
from ..tensor import Tensor, reinterpret
from ..tensorbin import Settings
from ._meshes import compose, spread

BLOCK_FLOATS = ("bfloat8_b", "bfloat4_b")
# The dtypes that ttnn reads as they are.
NATIVE = ("float32", "bfloat16", "int32", "uint32", "uint16", "uint8", "int8")
_DEFAULTS = {"float16": "bfloat16", "int64": "uint32", "int16": "uint16", "bool": "uint8"}


def default_dtype(source: str) -> str | None:
    return source if source in NATIVE + BLOCK_FLOATS else _DEFAULTS.get(source)


def torch_values(tensor: Any, composer: Any) -> Any:
    """A host tensor's logical values, as a torch tensor in new memory."""
    if has_transposed_tiles(tensor) or tensor.dtype == ttnn.DataType.FP8_E4M3:
        raise NotImplementedError("the tensor is FP8_E4M3, or its tiles are transposed")
    devices, shards = _shards(tensor, description_of(tensor))
    if composer is not None:
        return compose(shards, devices, composer).to_torch()
    held = [shard for shard in shards if shard is not None]
    if len(held) != 1:
        raise ValueError(f"the tensor has {len(held)} shards, and there is no mesh_composer")
    return held[0].convert().to_torch()


def reformatted(tensor: Any, dtype: str, is_tiled: bool) -> Any:
    """A host tensor in another dtype or layout. From tiles to tiles, the padding's values are converted too."""
    stored, config, settings = description_of(tensor), tensor.memory_config(), Settings()
    shape, padded = stored.shape, as_tuple(tensor.padded_shape)
    least = (*shape[:-2], *(side + -side % 32 for side in shape[-2:])) if stored.tile else shape
    if len(shape) < 2 or padded != least or stored.tile not in (None, (32, 32)) or has_transposed_tiles(tensor):
        raise NotImplementedError("the tensor is a vector, or has unusual tiles or padding")
    if dtype in BLOCK_FLOATS and not stored.tile and any(side % 32 for side in shape[-2:]):
        raise NotImplementedError("the rows are not whole tiles")
    if config.is_sharded():
        raise NotImplementedError("the memory config is sharded")
    if config != ttnn.DRAM_MEMORY_CONFIG:
        settings.set_memory_config(config)
    if stored.tile and is_tiled and padded != shape:
        settings.label = shape
        stored = describe(stored.dtype, stored.tile, padded, padded)
    devices, shards = _shards(tensor, stored)
    source = shards[0] if len(shards) == 1 and shards[0] is not None else MeshTensor(shards, devices)
    if isinstance(source, MeshTensor):
        settings.device_mesh = devices
    result = Description(stored.shape, DType(dtype), layout="tile" if is_tiled else "row_major")
    host = convert_to_ttnn(source, result, settings, None)
    host.update_tensor_topology(tensor.tensor_topology())
    return host


def _shards(tensor: Any, description: Description) -> tuple[tuple[int, ...], list[Tensor | None]]:
    """Devices that share a buffer share a tensor, which is then converted once."""
    devices, parts = buffers(tensor)
    views = {part.data_ptr: reinterpret(part, description) for part in parts if part is not None}
    return devices, [None if part is None else views[part.data_ptr] for part in parts]


def host_tensor(
    whole: Tensor,
    device: Any,
    dtype: Any = None,
    layout: Any = None,
    memory_config: Any = None,
    mesh_mapper: Any = None,
    spec: Any = None,
    tile: Any = None,
    pad_value: float | None = None,
    col_tilize: bool = False,
) -> Any:
    """`from_torch` with these arguments, as far as the tensor that is to be uploaded to `device`."""
    if spec is not None:
        if col_tilize or (dtype, layout, memory_config, tile) != (None,) * 4 or tuple(spec.shape) != whole.shape:
            raise ValueError("spec contradicts the other arguments")
        dtype, layout, memory_config, tile = spec.dtype, spec.layout, spec.memory_config, spec.tile
    target = DType(dtype or default_dtype(whole.dtype))
    is_block = target in BLOCK_FLOATS
    if target not in NATIVE + BLOCK_FLOATS or (tile is not None and tile.transpose_of_faces):
        raise NotImplementedError(f"the result is {target}, or its tiles are transposed")
    if col_tilize:
        if not is_block or whole.ndim < 2:
            raise ValueError("col_tilize needs a block float and two dimensions")
        whole = whole.convert() if whole.tile else whole
        whole = whole.permute(*range(whole.ndim - 2), -1, -2)

    settings = Settings()
    if memory_config is not None and memory_config != ttnn.DRAM_MEMORY_CONFIG:
        settings.set_memory_config(memory_config)
    # ttnn takes the pad value as a float32, and so also a source that it transposes.
    (padding,) = struct.unpack("f", struct.pack("f", 0.0 if pad_value is None else pad_value))
    if not col_tilize:
        whole, padding = round_as_ttnn(whole, target, settings.is_sharded, padding)
    is_tiled = is_block if layout is None else layout == ttnn.TILE_LAYOUT
    sides = None if tile is None else tuple(tile.tile_shape)
    if not is_tiled and (sides not in (None, (32, 32)) or (pad_value and settings.is_sharded)):
        raise NotImplementedError("a row-major tensor is given a tile or a pad_value")
    storage: dict[str, Any] = {"layout": "tile", "tile": sides} if is_tiled else {"layout": "row_major"}
    if mesh_mapper is None:
        return convert_to_ttnn(whole, Description(whole.shape, target, **storage), settings, device, padding)
    shards, shape, topology = spread(whole, mesh_mapper, settings)
    host = convert_to_ttnn(shards, Description(shape, target, **storage), settings, device, padding)
    # It keeps a negative dimension as it was given.
    host.update_tensor_topology(topology)
    return host
