"""Imports that the extension's shortcuts cannot make: each framework's exceptions to DLPack."""

import ctypes
import os
import sys
from functools import cache
from typing import Any, NamedTuple

from . import _native
from ._abi import address_of
from .description import CPU, Description, Device, DType
from .tensor import Tensor, reinterpret

_MAX_VERSION = (1, 4)
_USE_SHORTCUTS = os.environ.get("TENPORT_DLPACK_EXCHANGE", "1") != "0"


class _TorchFunctions(NamedTuple):
    is_neg: int
    is_conj: int
    untyped_storage: int


def is_a(kind: type, module: str, name: str) -> bool:
    """`issubclass`, without importing a framework that the program does not use."""
    base = getattr(sys.modules.get(module), name, None)
    return base is not None and issubclass(kind, base)


def is_jax(x: object) -> bool:
    return "jax" in sys.modules and isinstance(x, sys.modules["jax"].Array)


def shortcuts(kind: type) -> tuple[bool, object, _TorchFunctions | None]:
    """For the extension: whether a type is an array that it can read, its exchange table, and torch's functions."""
    if not _USE_SHORTCUTS:
        return False, None, None
    table = getattr(kind, "__dlpack_c_exchange_api__", None)
    if is_a(kind, "torch", "Tensor"):
        functions = None if _wraps_tensors(kind) else _torch_functions()
        return False, functions and table, functions
    return is_a(kind, "numpy", "ndarray") and sys.modules["numpy"].__version__[:2] in ("1.", "2."), table, None


@cache
def _torch_functions() -> _TorchFunctions | None:
    """libtorch's checks are far quicker than the Python methods. None if torch is not built as expected."""
    torch = sys.modules["torch"]
    probe, library = torch.empty(0, device="cpu"), ctypes.CDLL(torch._C.__file__)
    neg, conj = (getattr(library, f"_ZN2at6native{name}ERKNS_6TensorE", None) for name in ("6is_neg", "7is_conj"))
    tensor_follows_header = ctypes.c_size_t.from_address(id(probe) + object.__basicsize__).value == probe._cdata
    if not (neg and conj and tensor_follows_header):
        return None
    return _TorchFunctions(address_of(neg), address_of(conj), id(torch._C.TensorBase.untyped_storage))


def _wraps_tensors(kind: Any) -> bool:
    """Whether a torch subclass has no memory of its own, like DTensor."""
    return kind.__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__


def import_object(x: Any, device: object, copy: bool | None) -> Tensor:
    wanted = None if device is None else Device.parse(device)
    # A capsule that is refused must stay unconsumed.
    if (copy or wanted) and (pair := _native.capsule_device(x)):
        own = Device(*pair)
        if (_moves(own, wanted, copy) or copy) and own.type != CPU.type and "host" not in str(own):
            raise BufferError(f"the capsule's tensor is on {own}, where only its producer can copy it")
    tensor, copied = _import(x, wanted, copy)
    return _duplicate(tensor) if _moves(tensor.device, wanted, copy) or (copy and not copied) else tensor


def _moves(own: Device, wanted: Device | None, copy: bool | None) -> bool:
    moves = wanted is not None and wanted != own
    if moves and (wanted != CPU or copy is False):
        raise BufferError(f"the tensor is on {own}, not on {wanted}; only a copy to the host can move it")
    return moves


def _duplicate(tensor: Tensor) -> Tensor:
    stored = tensor.description
    try:
        layout = "tile" if stored.tile else "row_major"
        return tensor.convert(layout=layout, tile=stored.tile, subbyte_padded=stored.subbyte_padded)
    except NotImplementedError as error:
        raise BufferError(*error.args) from None


def _import(x: Any, wanted: Device | None, copy: bool | None) -> tuple[Tensor, bool]:
    """The tensor, and whether it is a copy."""
    kind = type(x)
    if isinstance(x, Tensor):
        return x, False
    if is_a(kind, "numpy", "ndarray") or is_a(kind, "numpy", "generic"):
        return _from_numpy(x, copy)
    if is_a(kind, "ttnn", "Tensor"):
        from ._interop.ttnn import from_single_ttnn

        return from_single_ttnn(x), False
    if is_jax(x) and x.is_fully_addressable and len(x.devices()) == 1:
        return _from_jax(x, wanted, copy)
    if is_a(kind, "torch", "Tensor"):
        x = _plain_torch(x, copy)
    if hasattr(x, "__dlpack__"):
        return _through_protocol(x, wanted, copy)
    if (tensor := _native.share(x)) is None:
        raise TypeError(f"{kind.__name__} is not a tensor: it is no DLPack capsule, and has no __dlpack__")
    return tensor, False


def _through_protocol(x: Any, wanted: Device | None, copy: bool | None) -> tuple[Tensor, bool]:
    requests: dict[str, object] = {} if copy is not False else {"copy": False}
    # Only its producer can copy another framework's device memory.
    if (copy or wanted) and hasattr(x, "__dlpack_device__") and (own := Device.parse(x.__dlpack_device__())) != CPU:
        requests = {"copy": copy} | ({"dl_device": tuple(wanted)} if wanted and wanted != own else {})
    try:
        capsule = x.__dlpack__(max_version=_MAX_VERSION, **requests)
    except TypeError as error:
        # Subclasses, such as Arrow's, are about the tensor and not about the keywords.
        if type(error) is not TypeError:
            raise
        capsule, requests = x.__dlpack__(), {}
    if type(capsule).__name__ != "PyCapsule" or (tensor := _native.share(capsule)) is None:
        raise TypeError(f"{type(x).__name__}.__dlpack__ returned {type(capsule).__name__}, not a capsule")
    return tensor, bool(requests.get("copy"))


def _from_numpy(array: Any, copy: bool | None) -> tuple[Tensor, bool]:
    array = sys.modules["numpy"].asarray(array)
    dtype = array.dtype
    try:
        name = DType(dtype)
    except ValueError:
        raise BufferError(f"NumPy's dtype {dtype} has no DLPack equivalent") from None
    copied = not dtype.isnative or any(stride % dtype.itemsize for stride in array.strides)
    if copied:
        if copy is False:
            raise BufferError("the array needs a copy: its bytes are swapped, or its strides are not whole elements")
        array = array.astype(dtype.newbyteorder("="), order="C")
    if dtype.type.__module__ != "ml_dtypes":
        return _through_protocol(array, None, None)[0], copied
    bits = _through_protocol(array.view(f"u{dtype.itemsize}"), None, None)[0]
    described = Description(bits.shape, name, strides=bits.strides, subbyte_padded=name.bits < 8)
    return reinterpret(bits, described), copied


def _from_jax(array: Any, wanted: Device | None, copy: bool | None) -> tuple[Tensor, bool]:
    if array.dtype.type.__module__ == "ml_dtypes" and DType(array.dtype).bits < 8:
        # JAX packs these in its buffers, but says that each has a byte.
        if copy is False:
            raise BufferError(f"JAX gives its {array.dtype} arrays only as a copy")
        return _from_numpy(sys.modules["numpy"].array(array), copy)[0], True
    tensor, copied = _through_protocol(array, wanted, copy)
    # JAX's arrays are immutable, which its capsules do not say.
    return (tensor if copied else reinterpret(tensor, tensor.description, readonly=True)), copied


def _plain_torch(tensor: Any, copy: bool | None) -> Any:
    if _wraps_tensors(type(tensor)):
        hint = "; use tenport.from_sharded" if hasattr(tensor, "device_mesh") else ""
        raise BufferError(f"a {type(tensor).__name__} has no memory of its own{hint}")
    if tensor.is_meta:
        raise BufferError("a meta tensor has no data")
    if tensor.is_nested:
        raise BufferError("a nested tensor has no single shape")
    if tensor.is_quantized:
        raise BufferError("a quantized tensor has no DLPack dtype; call dequantize() or int_repr()")
    if tensor.layout != sys.modules["torch"].strided:
        raise BufferError(f"a tensor in the layout {tensor.layout} has no strides; call to_dense()")
    if copy is False and (tensor.is_conj() or tensor.is_neg()):
        raise BufferError("the tensor needs a copy: torch has conjugated or negated it lazily")
    return tensor.detach().resolve_conj().resolve_neg()
