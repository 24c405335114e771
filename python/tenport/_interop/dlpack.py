"""What holds for any DLPack producer. Each framework's file subclasses `Framework` with its exceptions to it."""

import atexit
import os
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Unpack

from .. import _native
from ..description import CPU, Conversion, Description, Device
from ..tensor import Tensor, computed, reinterpret

# Dtype codes from here on are not DLPack's.
_FIRST_ENCODING = 128
_MAX_VERSION = (1, 4)
_USE_SHORTCUTS = os.environ.get("TENPORT_DLPACK_EXCHANGE", "1") != "0"


class Shortcut(NamedTuple):
    """How the extension imports a type without Python's help."""

    is_numpy_array: bool = False
    table: object = None
    torch_functions: dict[str, object] | None = None


class Sharding(NamedTuple):
    """The arguments that say how a tensor is spread."""

    mesh: Any
    placements: Any
    # The ids of this process's devices, where the mesh tells.
    held: Sequence[int] | None = None


class Framework:
    """How one framework's tensors come in and go out."""

    def owns(self, kind: type) -> bool:
        return True

    def shortcut(self, kind: type) -> Shortcut:
        return Shortcut(table=getattr(kind, "__dlpack_c_exchange_api__", None))

    def to_tensor(self, x: Any, wanted: Device | None, copy: bool | None) -> tuple[Tensor, bool]:
        """The tensor, and whether it is a copy. With `copy=False` it never is."""
        if hasattr(x, "__dlpack__"):
            return through_protocol(x, wanted, copy)
        if (tensor := _native.share(x)) is None:
            raise TypeError(f"{type(x).__name__} is not a tensor: it is no DLPack capsule, and has no __dlpack__")
        return tensor, False

    def is_sharded(self, x: Any) -> bool:
        return False

    def to_mesh(self, x: Any, copy: bool | None) -> Any:
        """A `MeshTensor` of this process's shards."""
        raise TypeError(f"{type(x).__name__} is neither a torch DTensor nor a jax.Array")

    def to_sharding(self, given: Sharding, shape: Sequence[int]) -> Sharding:
        """The same, with Tenport's mesh and placements for any that are this framework's."""
        return given

    def from_mesh(self, tensor: Any, mesh: Any) -> Any:
        """This framework's sharded tensor for a `MeshTensor`, on its own kind of mesh."""
        raise NotImplementedError

    def from_tensor(self, tensor: Tensor, like: Any) -> Any:
        """A result for a caller that passed `like`. It stays a Tensor if that type has no way in."""
        # A subclass, such as TVM's of tvm-ffi's tensor, may live in a package that has no way in.
        packages = [sys.modules.get(kind.__module__.partition(".")[0]) for kind in type(like).__mro__]
        namespaces = [like.__array_namespace__()] if hasattr(like, "__array_namespace__") else packages
        owner: Any = next((each for each in [type(like), *namespaces] if hasattr(each, "from_dlpack")), None)
        return tensor if owner is None else owner.from_dlpack(exportable(tensor))

    def mark_written(self, x: Any) -> None:
        """Tenport has written into `x`."""
        for owner in _native.torch_owners(x) if isinstance(x, Tensor) else ():
            mark_written(owner)


@lru_cache(64)
def _owner_of(kind: type) -> Framework:
    frameworks: list[type[Framework]] = [*Framework.__subclasses__(), Framework]
    return next(framework() for framework in frameworks if framework().owns(kind))


# nanobind reports a type that outlives the interpreter as a leak.
atexit.register(_owner_of.cache_clear)


def framework_of(x: object) -> Framework:
    kind: type = type(x)
    return _owner_of(kind)


def framework_named(name: str) -> Framework:
    return next(framework() for framework in Framework.__subclasses__() if framework.__name__ == name)


def import_sharding(mesh: object, placements: object, shape: Sequence[int]) -> Sharding:
    sharding = Sharding(mesh, placements)
    for framework in Framework.__subclasses__():
        sharding = framework().to_sharding(sharding, shape)
    return sharding


def is_a(kind: type, module: str, name: str) -> bool:
    """`issubclass`, without importing a framework that the program does not use."""
    base = getattr(sys.modules.get(module), name, None)
    return base is not None and issubclass(kind, base)


def shortcuts(kind: type) -> Shortcut:
    return _owner_of(kind).shortcut(kind) if _USE_SHORTCUTS else Shortcut()


def to_type_of(like: object, tensor: Tensor) -> Any:
    return framework_of(like).from_tensor(tensor, like)


def mark_written(x: object) -> None:
    framework_of(x).mark_written(x)


def import_object(x: Any, device: object, copy: bool | None) -> Tensor:
    """`from_dlpack`, for what the extension's shortcuts cannot import."""
    wanted = None if device is None else Device.parse(device)
    # A capsule that is refused must stay unconsumed.
    if (copy or wanted) and (pair := _native.capsule_device(x)):
        own = Device(*pair)
        if (_moves(own, wanted, copy) or copy) and not own._is_host and not (own._is_cuda and wanted == CPU):
            raise BufferError(f"the capsule's tensor is on {own}, where only its producer can copy it")
    tensor, copied = (x, False) if isinstance(x, Tensor) else framework_of(x).to_tensor(x, wanted, copy)
    if _moves(tensor.device, wanted, copy) or (copy and not copied):
        if wanted != CPU:
            check_stays(tensor, "a copy was asked for")
        return _duplicate(tensor)
    return _unpinned(tensor) if wanted == CPU else tensor


def _moves(own: Device, wanted: Device | None, copy: bool | None) -> bool:
    moves = wanted not in (None, own) and not (wanted == CPU and own._is_pinned)
    if moves and (wanted != CPU or copy is False):
        raise BufferError(f"the tensor is on {own}, not on {wanted}; only a copy to the host can move it")
    return moves


def check_stays(tensor: Tensor, reason: str) -> None:
    """Copies go to the host. Whoever expects the producer's CUDA memory must not get that unasked."""
    if tensor.device._is_cuda and not tensor.context:
        raise BufferError(
            f"the tensor is on {tensor.device}, and {reason}; a copy goes to the host, so ask for that or convert it"
        )


def as_shared(tensor: Tensor) -> Tensor:
    """A context's tensor on a CUDA device as the library exports it, if that may differ from its logical values.

    The CUDA context shares what it stores, or refuses. Any other context gives a host copy.
    """
    is_plain = tensor.strides is not None and tensor.logical_dtype == tensor.dtype
    if is_plain or not (tensor.context and tensor.device._is_cuda):
        return tensor
    return _native.from_dlpack(tensor.__dlpack__(max_version=_MAX_VERSION))


def _duplicate(tensor: Tensor) -> Tensor:
    if tensor.is_lazy:
        return computed(tensor)
    stored = tensor.description
    try:
        if stored.strides is None and tensor.is_on_host:
            return reinterpret(reinterpret(tensor, Description(stored.nbytes, "uint8")).convert(), stored)
        return tensor.convert(
            stored._copy_dtype, stored._copy_layout, tile=stored.tile, subbyte_padded=stored.subbyte_padded
        )
    except NotImplementedError as error:
        raise BufferError(*error.args) from None


def _unpinned(tensor: Tensor) -> Tensor:
    """Pinned memory as the plain host memory that it also is. Few consumers know its device types."""
    return reinterpret(tensor, tensor.description, device=CPU) if tensor.device._is_pinned else tensor


def through_protocol(x: Any, wanted: Device | None = None, copy: bool | None = None) -> tuple[Tensor, bool]:
    """The tensor that `__dlpack__` gives, and whether it is a copy."""
    requests: dict[str, object] = {} if copy is not False else {"copy": False}
    # Only its producer can copy another framework's device memory.
    if (copy or wanted) and hasattr(x, "__dlpack_device__"):
        own = Device.parse(x.__dlpack_device__())
        if own != CPU and not own._is_pinned:
            requests = {"copy": copy} | ({"dl_device": tuple(wanted)} if wanted and wanted != own else {})
    # None asks the producer to order its work before the default stream. Without it torch orders nothing.
    attempts: list[dict[str, object]] = [
        {"stream": None, "max_version": _MAX_VERSION, **requests},
        {"stream": None},
        {},
    ]
    for keywords in attempts:
        try:
            capsule = x.__dlpack__(**keywords)
            break
        except TypeError as error:
            # Subclasses, such as Arrow's, are about the tensor and not about the keywords.
            if type(error) is not TypeError or not keywords:
                raise
    if type(capsule).__name__ != "PyCapsule" or (tensor := _native.share(capsule)) is None:
        raise TypeError(f"{type(x).__name__}.__dlpack__ returned {type(capsule).__name__}, not a capsule")
    return tensor, bool(keywords.get("copy"))


def exportable(
    tensor: Tensor,
    reason: str | None = None,
    copy: bool | None = None,
    *,
    is_for_host: bool = False,
    **options: Unpack[Conversion],
) -> Tensor:
    """The tensor if it is strided and there is no `reason` to copy it, or else its logical values on the host."""
    if tensor.layout in ("tile", "blocked"):
        reason = "it is tiled" if tensor.tile else "it is blocked"
    elif tensor.is_lazy:
        reason = "it is a lazy value"
    elif tensor.dtype.code >= _FIRST_ENCODING:
        reason = f"it is encoded as {tensor.dtype}"
    elif tensor.context and (tensor.device.type == CPU.type or tensor.logical_dtype != tensor.dtype):
        reason = "it is on a context's device"
    if reason and copy is False:
        raise BufferError(f"the tensor needs a copy, because {reason}")
    if (reason or copy) and not is_for_host:
        check_stays(tensor, reason or "a copy was asked for")
    if tensor.is_lazy and copy is None and tensor.strides is not None and tensor.logical_dtype.bits >= 8:
        # The library notices a write to its own export of a checkpoint's weight.
        return _native.from_dlpack(tensor.__dlpack__(max_version=_MAX_VERSION))
    return tensor.convert(**options) if reason or copy else _unpinned(tensor)
