"""Dtypes, devices and descriptions: everything about a tensor but its data."""

import enum
import operator
from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import Any, Literal, NamedTuple, Self, TypedDict, Unpack, cast

from . import _native
from ._dtype_names import DTypeName, ForeignDType
from ._keywords import lists_options
from ._layout_tags import AnyTag, LayoutTag

Layout = Literal["row_major", "strided", "tile", "blocked"]
ResultLayout = Literal["row_major", "tile"] | AnyTag

_parse_dtype = cache(_native.dtype_parse)
_OTHER_NAMES = {"fp8_e4m3": "float8_e4m3fn", "int": "int64", "float": "float64", "complex": "complex128"}


class DType(str):
    """An element type, and its name in NumPy, ml_dtypes, ttnn or ggml. It equals their dtypes of that name."""

    code: int
    """DLPack's type code, or from 128 up one of Tenport's own."""
    bits: int
    """The width of one lane."""
    lanes: int
    """1, except in vector dtypes such as float4_e2m1fn_x2."""

    def __new__(cls, dtype: object) -> "DType":
        """Takes a name, a dtype of NumPy, torch, JAX or ttnn, or one of Python's number types."""
        if not isinstance(dtype, str):
            name = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or str(dtype)
            name = str(name).removeprefix("torch.").lower()
            dtype = _OTHER_NAMES.get(name, name)
        return _parse_dtype(str(dtype))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return str.__eq__(self, other)
        try:
            return str.__eq__(self, DType(other))
        except ValueError:
            return NotImplemented

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return DType, (str(self),)


DTypeLike = DTypeName | DType | ForeignDType


def dtype_coded(code: int, bits: int, lanes: int) -> DType:
    """The extension keeps the result, so that each dtype has one object."""
    dtype = str.__new__(DType, _native.dtype_name(code, bits, lanes))
    dtype.code, dtype.bits, dtype.lanes = code, bits, lanes
    return dtype


# DLPack's DLDeviceType.
_DEVICE_NAMES = {
    1: "cpu", 2: "cuda", 3: "cudahost", 4: "opencl", 7: "vulkan", 8: "metal", 9: "vpi", 10: "rocm", 11: "rocmhost",
    12: "extdev", 13: "cudamanaged", 14: "oneapi", 15: "webgpu", 16: "hexagon", 17: "maia", 18: "trn", 19: "tpu",
    20: "tpuhost", 21: "ascend",
}  # fmt: skip
_PINNED = {number for number, name in _DEVICE_NAMES.items() if name.endswith("host")}


class Device(NamedTuple):
    """Where memory is, as `__dlpack_device__` gives it."""

    type: int
    """DLPack's device type, such as 1 for the CPU and 2 for CUDA."""
    id: int = 0
    """Which device of that type it is."""

    def __str__(self) -> str:
        return f"{_DEVICE_NAMES.get(self.type, self.type)}:{self.id}"

    @property
    def _is_pinned(self) -> bool:
        return self.type in _PINNED

    @property
    def _is_cuda(self) -> bool:
        return self.type in (2, 13)

    @property
    def _is_host(self) -> bool:
        return self.type == CPU.type or self._is_pinned

    @classmethod
    def parse(cls, device: object) -> Self:
        """Takes a (type, id) pair, or anything that prints like "cpu" or "cuda:1"."""
        if isinstance(device, tuple):
            return cls(*(part.value if isinstance(part, enum.Enum) else part for part in device))
        name, _, index = str(device).partition(":")
        for number, known in _DEVICE_NAMES.items():
            if name == known and (index or "0").isdigit():
                return cls(number, int(index or 0))
        raise ValueError(f'device is {device!r}; it must be a DLPack (type, id) pair, or like "cpu" or "cuda:0"')


CPU = Device(1)


class Storage(TypedDict, total=False):
    """layout: "row_major", "strided", "tile", or a tag such as "nChw16c". By default it follows from dtype and strides.
    strides: in elements. With a tag, they go from block to block.
    strides_in_bytes: the strides count bytes, as NumPy's and ggml's do.
    tile: the height and width of a tile. Default (32, 32).
    padded_shape: the extents with their padding. Default: the least.
    subbyte_padded: each element of a sub-byte dtype has a byte to itself.
    """

    layout: Layout | AnyTag | None
    strides: Sequence[int] | None
    strides_in_bytes: bool
    tile: Sequence[int] | None
    padded_shape: Sequence[int] | None
    subbyte_padded: bool


class Conversion(TypedDict, total=False):
    """tile, pad_value, saturate, ties_away, subbyte_padded: as in `Tensor.convert`."""

    tile: Sequence[int] | None
    pad_value: float
    saturate: bool
    ties_away: bool
    subbyte_padded: bool


def extents(given: Any) -> tuple[int, ...]:
    """A shape, or the like, from any sequence or array of integers, or from one integer."""
    return tuple(map(operator.index, given if isinstance(given, Iterable) else [given]))


def tile_sides(tile: Any) -> Any:
    """The height and width of a `ttnn.Tile`. Anything else is left as it is."""
    if getattr(tile, "transpose_of_faces", False):
        raise NotImplementedError("tile is transposed; Tenport reads such tiles, but does not make them")
    return getattr(tile, "tile_shape", tile)


class Description(_native.DescriptionBase):
    """A tensor without its data: what a compiler knows before it runs anything."""

    __slots__ = ("__weakref__",)

    @lists_options
    def __init__(self, shape: int | Sequence[int], dtype: DTypeLike, **storage: Unpack[Storage]) -> None:
        self._own(_native.describe(shape, dtype, storage))

    def tag(self, notation: str | None = None) -> LayoutTag:
        """The layout as oneDNN's tag, such as "aBcd16b".

        `notation` is "xla", or the dimensions' names in their logical order: "nchw", TVM's "NCHW" or cuDNN's "KCRS".
        """
        return LayoutTag(_native.desc_tag(self, notation))

    @property
    def storage(self) -> Storage:
        """The keywords that make another tensor with this layout."""
        padded = self.subbyte_padded
        if self.layout == "tile":
            return Storage(layout="tile", tile=self.tile, padded_shape=self.padded_shape, subbyte_padded=padded)
        if self.layout == "blocked":
            least = _native.desc_least(self)
            storage = Storage(layout=least.tag(), subbyte_padded=padded)
            if least != self:
                storage["strides"], storage["padded_shape"] = self._outer_strides, self.padded_shape
            return storage
        strides = self.strides if self.layout == "strided" else None
        return Storage(layout=self.layout, strides=strides, subbyte_padded=padded)

    @property
    def _copy_layout(self) -> ResultLayout:
        """Tiles and blocks stay, and strides become row-major."""
        return "row_major" if self.strides is not None else cast(ResultLayout, self.storage["layout"])

    @property
    def _copy_dtype(self) -> DType | None:
        """ggml's blocks stay if they lie along the last dimension. None asks for a conversion's default."""
        block, strides = self.encoded_block, self.strides
        return self.dtype if block and strides and strides[-1] == 1 and self.shape[-1] % block[0] == 0 else None

    @lists_options
    def convert(
        self, dtype: DTypeLike | None = None, layout: ResultLayout | None = None, **options: Unpack[Conversion]
    ) -> "Description":
        """Describes the result of `Tensor.convert`."""
        return _native.desc_convert(self, {"dtype": dtype, "layout": layout, **options})

    def __eq__(self, other: object) -> bool:
        """Whether the same bytes would mean the same values, wherever they are."""
        return self._key == other._key if isinstance(other, Description) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Description, **self.storage), (self.shape, self.dtype)

    def __repr__(self) -> str:
        storage = "".join(f", {name}={value!r}" for name, value in self.storage.items() if value)
        return f"Description({self.shape}, {self.dtype!r}{storage})"
