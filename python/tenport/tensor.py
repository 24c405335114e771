"""The tensor: its description, conversions and views."""

import ctypes
import math
import mmap
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast

from . import _native
from ._abi import address_of, c, integer, integers, produce
from ._native import from_dlpack
from .description import (
    CPU,
    LAYOUTS,
    Conversion,
    Description,
    Device,
    DType,
    Storage,
    convert_options,
    dtype_of,
    extents,
)
from .event import Event

if TYPE_CHECKING:
    from .context import Context

_Class = TypeVar("_Class", bound=type)
_BUFFERS = (bytes, bytearray, memoryview, mmap.mmap)
_SHOWN_VALUES = 6


def _extend_native(methods: _Class) -> _Class:
    """Moves a class's methods to its native base, whose instances are quicker to make than a subclass's."""
    native = methods.__mro__[1]
    for name, member in vars(methods).items():
        if name not in ("__dict__", "__weakref__", "__module__"):
            setattr(native, name, member)
    return cast(_Class, native)


@_extend_native
class Tensor(_native.Tensor):
    """One buffer of elements, strided or tiled, on the host or on a device.

    Make one with `from_dlpack`, `from_raw` or `zeros`.
    """

    @staticmethod
    def from_address(address: int) -> "Tensor":
        """The tensor at a `tenport_tensor_t *` that a runtime hands out. It is retained."""
        if not address:
            raise ValueError("the address is NULL")
        return _native.adopt(c.tensor_retain(address))

    @property
    def dtype(self) -> DType:
        """The dtype of the stored elements."""
        return dtype_of(c.tensor_dtype(self))

    @property
    def logical_dtype(self) -> DType:
        """The dtype that reads give: float32 for block floats, and what was uploaded for a device tensor."""
        return dtype_of(c.tensor_logical_dtype(self))

    @property
    def ready(self) -> Event:
        """The event of the transfer that fills the tensor. Reads and exports wait for it by themselves."""
        return Event.from_address(c.tensor_ready(self))

    @property
    def context(self) -> "Context | None":
        """The context whose device holds the tensor."""
        if not (address := c.tensor_context(self)):
            return None
        from .context import Context

        return Context.from_address(address)

    @property
    def is_on_host(self) -> bool:
        """Whether the memory is ordinary host memory. A context's CPU devices do not count."""
        return self.__dlpack_device__()[0] == CPU.type and not c.tensor_context(self)

    @property
    def layout(self) -> str:
        """One of "row_major", "strided" and "tile"."""
        return LAYOUTS.name(c.tensor_layout(self))

    @property
    def device(self) -> Device:
        return Device(*self.__dlpack_device__())

    @property
    def size(self) -> int:
        """The number of logical elements."""
        return math.prod(self.shape)

    @property
    def description(self) -> Description:
        return Description._filled_by(c.tensor_describe, self)

    @property
    def tile(self) -> tuple[int, int] | None:
        return self.description.tile

    @property
    def padded_shape(self) -> tuple[int, ...]:
        return self.description.padded_shape

    @property
    def dim_order(self) -> tuple[int, ...] | None:
        """The dimensions from the slowest-varying to the fastest, as in torch. None unless the strides are dense."""
        order = integers([0] * self.ndim, "order", 32)
        return tuple(order) if c.tensor_dim_order(self, order) else None

    @property
    def minor_to_major(self) -> tuple[int, ...] | None:
        """The reverse of `dim_order`, as in XLA."""
        order = self.dim_order
        return order and order[::-1]

    def convert(
        self, dtype: object = None, layout: str | None = None, *, out: object = None, **options: Unpack[Conversion]
    ) -> "Tensor":
        """A copy in another dtype and layout ("row_major" or "tile"), made in one pass.

        `out` is a tensor of the same shape, whose dtype and layout the result takes, or a uint8 buffer for its bytes.
        """
        fields = convert_options(dtype, layout, **options)
        if out is None:
            return _native.adopt(produce(c.tensor_convert, self, fields))
        destination = writable(out)
        if (dtype is not None or layout or destination.shape != self.shape) and _is_bytes(destination):
            described = Description._filled_by(c.desc_convert, self.description._struct, fields)
            return write_into(destination, described, c.tensor_convert_into, self, fields)
        c.tensor_copy_to(self, fields, destination)
        return destination

    def _view(self, function: Any, *arguments: Any) -> "Tensor":
        return _native.adopt(produce(function, self, *arguments), self._stream)

    def permute(self, *order: int | Sequence[int]) -> "Tensor":
        """A view whose dimension i is this tensor's dimension `order[i]`."""
        dims = [dim + self.ndim if -self.ndim <= dim < 0 else dim for dim in _flatten(order)]
        return self._view(c.tensor_permute, integers(dims, "order", 32), len(dims))

    def reshape(self, *shape: int | Sequence[int]) -> "Tensor":
        """A view with another shape. One extent may be -1."""
        wanted = integers(_flatten(shape), "shape")
        return self._view(c.tensor_reshape, wanted, len(wanted))

    def broadcast_to(self, shape: Sequence[int]) -> "Tensor":
        """A read-only view that repeats size-1 and missing leading dimensions."""
        return self._view(c.tensor_broadcast, integers(shape, "shape"), len(shape))

    def __getitem__(self, index: Any) -> "Tensor":
        """A view, for integers, slices, None and `...`."""
        parts = list(index) if isinstance(index, tuple) else [index]
        rest = self.ndim - sum(part is not None and part is not ... for part in parts)
        if rest < 0 or sum(part is ... for part in parts) > 1:
            raise IndexError(f"the index {index} does not fit the shape {self.shape}")
        view, dim = self, 0
        shape: list[int] = []
        for part in parts if any(part is ... for part in parts) else [*parts, ...]:
            if part is None:
                shape.append(1)
            elif part is ...:
                shape += self.shape[dim : dim + rest]
                dim += rest
            else:
                taken = _positions(part, self.shape[dim])
                if taken != range(self.shape[dim]):
                    step = integer(taken.step, "step", 64) if len(taken) > 1 else 1
                    view = view._view(c.tensor_slice, dim, taken.start if taken else 0, len(taken), step)
                shape += [len(taken)] if isinstance(part, slice) else []
                dim += 1
        if view.shape == tuple(shape):
            return view
        if view.tile and view.is_on_host and len(shape) >= 2 and view.shape[-2:] == tuple(shape[-2:]):
            padded = (*shape[:-2], *view.padded_shape[-2:])
            if math.prod(padded) == math.prod(view.padded_shape):
                return reinterpret(
                    view, Description(shape, view.dtype, layout="tile", tile=view.tile, padded_shape=padded)
                )
        return view.reshape(shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor without dimensions has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[index] for index in range(len(self)))

    def raw(self) -> memoryview:
        """The stored bytes, from the lowest address to the highest, without a copy."""
        return memoryview(self._view(c.tensor_view_bytes))

    def to_numpy(self, *, copy: bool | None = None) -> Any:
        """The logical values, without a copy where NumPy can hold the memory. Block floats become float32."""
        from ._consumers import to_numpy

        return to_numpy(self, copy)

    def to_torch(self, *, copy: bool | None = None) -> Any:
        """As `to_numpy`. torch needs a copy of read-only memory and of negative strides."""
        from ._consumers import to_torch

        return to_torch(self, copy)

    def to_jax(self) -> Any:
        """As `to_numpy`. JAX needs a copy of gapped, broadcast and unaligned memory."""
        from ._consumers import to_jax

        return to_jax(self)

    def to_ttnn(self) -> Any:
        """A host ttnn tensor with the same dtype, and the same tiles if there are any."""
        from ._interop.ttnn import to_ttnn

        return to_ttnn(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        try:
            array = self.to_numpy(copy=copy)
        except BufferError as error:
            raise ValueError(*error.args) from None
        return array if dtype is None else array.__array__(dtype, copy=False if copy is False else None)

    def __reduce__(self) -> tuple[Callable[..., "Tensor"], tuple[object, ...]]:
        as_stored = self.layout == "tile" and self.is_on_host
        dense = self if as_stored else self.convert(subbyte_padded=self.description.subbyte_padded)
        return _unpickle, (bytearray(dense.raw()), dense.description)

    def __repr__(self) -> str:
        values = _first_values(self)
        shown = "" if values is None else f", values=[{', '.join(values)}{', ...' * (self.size > len(values))}]"
        return (
            f"tenport.Tensor(shape={self.shape}, dtype={self.dtype}, layout={self.layout}, device={self.device}{shown})"
        )


def _flatten(values: tuple[Any, ...]) -> tuple[int, ...]:
    return extents(values[0] if len(values) == 1 else values)


def _positions(part: Any, extent: int) -> range:
    if isinstance(part, slice):
        return range(extent)[part]
    if isinstance(part, bool) or not hasattr(part, "__index__"):
        raise TypeError(f"an index is {part!r}; a view takes only integers, slices, None and ...")
    if not -extent <= operator.index(part) < extent:
        raise IndexError(f"index {part} is out of range for a dimension of {extent}")
    return range(part % extent, part % extent + 1)


def _first_values(tensor: Tensor) -> list[str] | None:
    """A few values, at a cost that does not grow with the tensor. None if they cannot be read at once."""
    if not tensor.is_on_host or not tensor.data_ptr:
        return None
    try:
        tensor.description.convert("complex128")
    except NotImplementedError:
        return None
    shape = tensor.shape
    if tile := tensor.tile:
        corner = [min(extent, limit) for extent, limit in zip((1, 1, *shape)[-2:], tile, strict=True)]
        tensor = from_raw(tensor.raw(), shape=corner, dtype=tensor.dtype, layout="tile", tile=tile).convert()
        tensor = tensor if corner[1] == (1, *shape)[-1] else tensor[:1]
    else:
        rows = [max(1, math.prod(shape[dim + 1 :])) for dim in range(len(shape))]
        tensor = tensor[tuple(slice(math.ceil(_SHOWN_VALUES / row)) for row in rows)]
    name = tensor.dtype
    if "complex" in name:
        parts = (ctypes.c_double * (2 * tensor.size)).from_buffer(tensor.convert("complex128").raw())
        return [f"{complex(*parts[at : at + 2]):.6g}" for at in range(0, len(parts), 2)][:_SHOWN_VALUES]
    wide = "float64" if "float" in name else "bool" if name == "bool" else "uint64" if "uint" in name else "int64"
    values = memoryview(tensor.convert(wide).reshape(-1))[:_SHOWN_VALUES]
    return [f"{value:.6g}" if wide == "float64" else str(value) for value in values]


def _unpickle(data: bytearray, description: Description) -> Tensor:
    return reinterpret(_stored_bytes(data), description)


def reinterpret(owner: Tensor, description: Description, offset: int = 0, readonly: bool | None = None) -> Tensor:
    """Another description of a tensor's memory, whose first element is `offset` bytes past the owner's."""
    if not owner.data_ptr:
        owner.ready.wait()
    desc = Description._copy_of(description._struct)._struct
    desc.read_only = owner.readonly if readonly is None else readonly
    desc.device = type(desc.device)(*owner.device)
    reference = c.tensor_retain(owner)
    try:
        release = address_of(c.tensor_release)
        handle = produce(c.tensor_wrap, desc, owner.data_ptr + offset, owner.nbytes, reference, release)
    except Exception:
        c.tensor_release(reference)
        raise
    return _native.adopt(handle, owner._stream)


def _stored_bytes(buffer: Any) -> Tensor:
    if hasattr(buffer, "__dlpack__"):
        tensor = from_dlpack(buffer, copy=False)
        if tensor.layout == "strided":
            raise BufferError(f"the buffer has strides {tensor.strides}; it must be contiguous")
        return _native.from_buffer(tensor.raw())
    view = memoryview(buffer)
    if not view.c_contiguous:
        raise BufferError(f"the buffer has strides {view.strides}; it must be contiguous")
    return _native.from_buffer(view.cast("B") if view.nbytes else memoryview(b""))


def from_raw(buffer: object, *, shape: Sequence[int], dtype: object, **storage: Unpack[Storage]) -> Tensor:
    """A tensor over the stored bytes in any contiguous buffer or host tensor, without a copy. It undoes `raw()`."""
    description = Description(shape, dtype, **storage)
    below = sum(
        (1 - extent) * stride
        for extent, stride in zip(description.shape, description.strides or (), strict=False)
        if stride < 0
    )
    bits = description.dtype.bits * description.dtype.lanes
    if below and bits % 8 and not description.subbyte_padded:
        raise ValueError(f"strides are {description.strides}; those of packed {description.dtype} cannot be negative")
    return reinterpret(_stored_bytes(buffer), description, below * math.ceil(bits / 8) if description.nbytes else 0)


def zeros(shape: Sequence[int] | Description, dtype: object = None, **storage: Unpack[Storage]) -> Tensor:
    """A new host tensor whose every stored bit is zero, from a shape and a dtype (float32) or from a description."""
    if isinstance(shape, Description) and (dtype is not None or storage):
        raise TypeError("zeros takes either a description, or a shape with a dtype and a layout")
    description = shape if isinstance(shape, Description) else Description(shape, dtype or "float32", **storage)
    return _native.adopt(produce(c.tensor_create_zeros, description._struct))


def writable(out: object) -> Tensor:
    """The memory behind an `out` argument."""
    tensor = _stored_bytes(out) if isinstance(out, _BUFFERS) else from_dlpack(out, copy=False)
    if tensor.readonly:
        raise ValueError("out is read-only")
    return tensor


def _is_bytes(tensor: Tensor) -> bool:
    return tensor.dtype == "uint8" and tensor.layout == "row_major"


def write_into(out: Tensor, result: Description, function: Any, *arguments: Any) -> Tensor:
    """Calls a C function that writes a described result into the caller's buffer."""
    fits = out.description == result
    if not fits and not _is_bytes(out):
        raise ValueError(f"out is {out.description}; it must be {result}, or {result.nbytes} contiguous uint8 bytes")
    if not out.is_on_host or (out.nbytes and not out.data_ptr):
        raise ValueError(f"out is on {out.device} or is still being filled; it must be ready in host memory")
    function(*arguments, out.data_ptr, out.nbytes)
    return out if fits else reinterpret(out, result)
