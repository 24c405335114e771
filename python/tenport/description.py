"""Dtypes, devices and descriptions: everything about a tensor but its data."""

import ctypes
import enum
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any, Literal, NamedTuple, Self, TypedDict, TypeVarTuple, Unpack, cast

from . import _native
from ._abi import Choices, c, integer, integers, text
from ._dtype_names import DTypeName, ForeignDType
from ._keywords import check_keywords, lists_options
from ._layout_tags import AnyTag, LayoutTag, tag_of

Layout = Literal["row_major", "strided", "tile", "blocked"]
ResultLayout = Literal["row_major", "tile"] | AnyTag
LAYOUTS = Choices("TENPORT_LAYOUT_", "layout")

_Arguments = TypeVarTuple("_Arguments")
_LONGEST_TAG = 1025
_OTHER_NAMES = {"fp8_e4m3": "float8_e4m3fn", "int": "int64", "float": "float64", "complex": "complex128"}


class DType(str):
    """An element type, which is also its name in NumPy, ml_dtypes or ttnn. It equals their dtypes of that name."""

    code: int
    bits: int
    lanes: int
    _struct: c.dtype_t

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
            return self is DType(other)
        except ValueError:
            return NotImplemented

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return DType, (str(self),)


DTypeLike = DTypeName | DType | ForeignDType


@cache
def _parse_dtype(name: str) -> DType:
    value = c.dtype_t()
    c.dtype_parse(text(name, "dtype"), value)
    return dtype_of(value)


_dtypes: dict[bytes, DType] = {}


def dtype_of(value: c.dtype_t) -> DType:
    """The one object for a dtype."""
    key = bytes(value)
    if key not in _dtypes:
        name = ctypes.create_string_buffer(c.DTYPE_NAME_SIZE)
        c.dtype_name(value, name, len(name))
        dtype = str.__new__(DType, name.value.decode())
        dtype.code, dtype.bits, dtype.lanes = value.code, value.bits, value.lanes
        dtype._struct = c.dtype_t.from_buffer_copy(key)
        _dtypes.setdefault(key, dtype)
    return _dtypes[key]


def dtype_coded(code: int, bits: int, lanes: int) -> DType:
    return dtype_of(c.dtype_t(code, bits, lanes))


def dtype_field(dtype: DTypeLike | None) -> c.dtype_t | None:
    return None if dtype is None else DType(dtype)._struct


_PINNED = {number for number, name in c.DEVICE_NAMES.items() if name.endswith("host")}


class Device(NamedTuple):
    """Where memory is, as `__dlpack_device__` gives it."""

    type: int
    id: int = 0

    def __str__(self) -> str:
        return f"{c.DEVICE_NAMES.get(self.type, self.type)}:{self.id}"

    @property
    def _is_pinned(self) -> bool:
        return self.type in _PINNED

    @property
    def _is_host(self) -> bool:
        return self.type == c.DEVICE_CPU or self._is_pinned

    @classmethod
    def parse(cls, device: object) -> Self:
        """Takes a (type, id) pair, or anything that prints like "cpu" or "cuda:1"."""
        if isinstance(device, tuple):
            return cls(*(part.value if isinstance(part, enum.Enum) else part for part in device))
        name, _, index = str(device).partition(":")
        for number, known in c.DEVICE_NAMES.items():
            if name == known and (index or "0").isdigit():
                return cls(number, int(index or 0))
        raise ValueError(f'device is {device!r}; it must be a DLPack (type, id) pair, or like "cpu" or "cuda:0"')


CPU = Device(c.DEVICE_CPU)


class Storage(TypedDict, total=False):
    """layout: "row_major", "strided", "tile", or a tag such as "nChw16c". By default it follows from dtype and strides.
    strides: in elements. With a tag, they go from block to block.
    tile: the height and width of a tile. Default (32, 32).
    padded_shape: the extents with their padding. Default: the least.
    subbyte_padded: each element of a sub-byte dtype has a byte to itself.
    """

    layout: Layout | AnyTag | None
    strides: Sequence[int] | None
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


def result_tag(layout: object) -> bytes | None:
    return tag_of(layout, LAYOUTS)


def convert_options(
    dtype: DTypeLike | None = None, layout: ResultLayout | None = None, **options: Unpack[Conversion]
) -> c.convert_options_t:
    return c.convert_options_t.from_buffer_copy(_native.convert_options(dtype, layout, **options))


def _fill(field: "ctypes.Array[ctypes.c_int64]", values: Sequence[int], name: str) -> None:
    entries = integers(values, name)[: len(field)]
    field[: len(entries)] = entries


class Description:
    """A tensor without its data: what a compiler knows before it runs anything."""

    __slots__ = ("__weakref__", "_struct")

    @lists_options
    def __init__(self, shape: int | Sequence[int], dtype: DTypeLike, **storage: Unpack[Storage]) -> None:
        check_keywords(storage, Storage)
        shape = extents(shape)
        strides, padded_shape = (
            None if given is None else extents(given) for given in (storage.get("strides"), storage.get("padded_shape"))
        )
        if strides is not None and len(strides) != len(shape):
            raise ValueError(f"strides are {strides}, but the shape {shape} has {len(shape)} dimensions")
        tile = tile_sides(storage.get("tile"))
        if tile is not None and (len(tile) != 2 or min(tile) < 1):
            raise ValueError(f"tile is {tile}; it must be a positive height and width")
        tile_height, tile_width = (0, 0) if tile is None else tile
        self._struct = desc = c.desc_t(
            dtype=DType(dtype)._struct,
            subbyte_padded=storage.get("subbyte_padded"),
            rank=integer(len(shape), "the rank"),
        )
        _fill(desc.shape, shape, "shape")
        if tag := result_tag(layout := storage.get("layout")):
            c.desc_parse_layout(desc, tag)
            if strides and not desc.block_count:
                raise ValueError(f"strides are {strides}, but the layout {layout!r} has no blocks and gives its own")
        else:
            desc.layout = LAYOUTS.value(layout or ("strided" if strides else None))
        desc.tile_height, desc.tile_width = integers((tile_height, tile_width), "tile", 32)
        _fill(desc.outer_strides if tag else desc.strides, strides or (0,) * len(shape), "strides")
        if padded_shape:
            desc.padded_rank = len(padded_shape)
            _fill(desc.padded_shape, padded_shape, "padded_shape")
        c.desc_complete(desc)

    @classmethod
    def _filled_by(cls, function: Callable[[*_Arguments, c.desc_t], None], *arguments: *_Arguments) -> Self:
        description = cls.__new__(cls)
        description._struct = c.desc_t()
        function(*arguments, description._struct)
        return description

    @classmethod
    def _copy_of(cls, desc: c.desc_t) -> Self:
        description = cls.__new__(cls)
        description._struct = c.desc_t.from_buffer_copy(desc)
        description._struct.struct_size = ctypes.sizeof(desc)
        return description

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._struct.shape[: self._struct.rank])

    @property
    def dtype(self) -> DType:
        return dtype_of(self._struct.dtype)

    @property
    def layout(self) -> Layout:
        """One of "row_major", "strided", "tile" and "blocked"."""
        layout: Layout = LAYOUTS.name(self._struct.layout)
        return layout

    @property
    def strides(self) -> tuple[int, ...] | None:
        """In elements. None for tiles and blocks."""
        return None if self.layout in ("tile", "blocked") else tuple(self._struct.strides[: self._struct.rank])

    @property
    def tile(self) -> tuple[int, int] | None:
        return (self._struct.tile_height, self._struct.tile_width) if self.layout == "tile" else None

    @property
    def padded_shape(self) -> tuple[int, ...]:
        return tuple(self._struct.padded_shape[: self._struct.padded_rank])

    @property
    def subbyte_padded(self) -> bool:
        """Whether each element of a sub-byte dtype has a byte to itself."""
        return bool(self._struct.subbyte_padded)

    @property
    def nbytes(self) -> int:
        return self._struct.byte_size

    @property
    def device(self) -> Device:
        return Device(self._struct.device.device_type, self._struct.device.device_id)

    def tag(self, notation: str | None = None) -> LayoutTag:
        """The layout as oneDNN's tag, such as "aBcd16b". `notation` is "xla", or the dimensions' names, like "nchw"."""
        tag = ctypes.create_string_buffer(_LONGEST_TAG)
        c.desc_print_layout(self._struct, text(notation, "notation"), tag, len(tag))
        return LayoutTag(tag.value.decode())

    @property
    def storage(self) -> Storage:
        """The keywords that make another tensor with this layout."""
        padded = self.subbyte_padded
        if self.layout == "tile":
            return Storage(layout="tile", tile=self.tile, padded_shape=self.padded_shape, subbyte_padded=padded)
        if self.layout == "blocked":
            least = Description._copy_of(self._struct)
            least._struct.padded_rank = least._struct.padded_shape[0] = 0
            _fill(least._struct.outer_strides, (0,) * len(self.shape), "strides")
            c.desc_complete(least._struct)
            storage = Storage(layout=least.tag(), subbyte_padded=padded)
            if least != self:
                storage["strides"] = tuple(self._struct.outer_strides[: len(self.shape)])
                storage["padded_shape"] = self.padded_shape
            return storage
        strides = self.strides if self.layout == "strided" else None
        return Storage(layout=self.layout, strides=strides, subbyte_padded=padded)

    @property
    def _copy_layout(self) -> ResultLayout:
        """Tiles and blocks stay, and strides become row-major."""
        return "row_major" if self.strides is not None else cast(ResultLayout, self.storage["layout"])

    @lists_options
    def convert(
        self, dtype: DTypeLike | None = None, layout: ResultLayout | None = None, **options: Unpack[Conversion]
    ) -> "Description":
        """Describes the result of `Tensor.convert`."""
        return Description._filled_by(c.desc_convert, self._struct, convert_options(dtype, layout, **options))

    def _key(self) -> tuple[object, ...]:
        desc = self._struct
        stored = desc.layout, desc.tile_height, desc.tile_width, desc.subbyte_padded, bytes(desc.dtype)
        if desc.block_count:
            return stored, self.shape, self.padded_shape, bytes(desc.blocks), bytes(desc.outer_strides)
        return stored, self.shape, self.strides if self.layout == "strided" else self.padded_shape

    def __eq__(self, other: object) -> bool:
        """Whether the same bytes would mean the same values, wherever they are."""
        if not isinstance(other, Description):
            return NotImplemented
        return bytes(self._struct) == bytes(other._struct) or self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Description, **self.storage), (self.shape, self.dtype)

    def __repr__(self) -> str:
        storage = "".join(f", {name}={value!r}" for name, value in self.storage.items() if value)
        return f"Description({self.shape}, {self.dtype!r}{storage})"
