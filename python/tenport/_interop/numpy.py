"""NumPy's arrays and scalars, with the dtypes of ml_dtypes."""

import importlib
import sys
from typing import Any

from ..description import Description, Device, DType
from ..tensor import Tensor, reinterpret
from .dlpack import Framework, Shortcut, exportable, is_a, through_protocol

_OWN_KINDS = ("bool", "int", "uint", "float", "complex")


class NumPy(Framework):
    def owns(self, kind: type) -> bool:
        return is_a(kind, "numpy", "ndarray") or is_a(kind, "numpy", "generic")

    def shortcut(self, kind: type) -> Shortcut:
        is_known = is_a(kind, "numpy", "ndarray") and sys.modules["numpy"].__version__[:2] in ("1.", "2.")
        return super().shortcut(kind)._replace(is_numpy_array=is_known)

    def to_tensor(self, x: Any, wanted: Device | None, copy: bool | None) -> tuple[Tensor, bool]:
        numpy = sys.modules["numpy"]
        array, is_scalar = numpy.asarray(x), isinstance(x, numpy.generic)
        dtype = array.dtype
        try:
            name = DType(dtype)
        except ValueError:
            raise BufferError(f"NumPy's dtype {dtype} has no DLPack equivalent") from None
        copied = not dtype.isnative or any(stride % dtype.itemsize for stride in array.strides)
        if copied:
            if copy is False:
                raise BufferError(
                    "the array needs a copy: its bytes are swapped, or its strides are not whole elements"
                )
            array = array.astype(dtype.newbyteorder("="), order="C")
        elif is_scalar and copy is False:
            # A scalar never changes, so a copy that cannot be written is as good as its own memory.
            array.flags.writeable = False
        if dtype.type.__module__ != "ml_dtypes":
            return through_protocol(array)[0], copied
        bits = through_protocol(array.view(f"u{dtype.itemsize}"))[0]
        return reinterpret(
            bits, Description(bits.shape, name, strides=bits.strides, subbyte_padded=name.bits < 8)
        ), copied

    def from_tensor(self, tensor: Tensor, like: Any) -> Any:
        return to_numpy(tensor)


def to_numpy(tensor: Tensor, *, copy: bool | None = None) -> Any:
    """The logical values, without a copy where NumPy can hold the memory. Block floats become float32."""
    numpy = importlib.import_module("numpy")
    is_subbyte = tensor.logical_dtype.bits < 8
    reason = None
    if tensor.context or tensor.device._is_cuda:
        reason = f"it is on {tensor.device}"
    elif is_subbyte and not tensor.description.subbyte_padded:
        reason = "its elements are packed"
    tensor = exportable(tensor, reason, copy, is_for_host=True, subbyte_padded=is_subbyte)
    name = tensor.dtype
    if hasattr(numpy, name) and name.startswith(_OWN_KINDS):
        return numpy.from_dlpack(tensor)
    scalar = getattr(importlib.import_module("ml_dtypes"), name, None)
    if scalar is None:
        raise BufferError(f"neither NumPy nor ml_dtypes has the dtype {name}")
    unsigned = Description(tensor.shape, DType(f"uint{max(name.bits, 8)}"), strides=tensor.strides)
    return numpy.from_dlpack(reinterpret(tensor, unsigned)).view(scalar)


def as_array(tensor: Tensor, dtype: object = None, copy: bool | None = None) -> Any:
    """`Tensor.__array__`."""
    try:
        array = to_numpy(tensor, copy=copy)
    except BufferError as error:
        raise ValueError(*error.args) from None
    return array if dtype is None else array.__array__(dtype, copy=False if copy is False else None)
