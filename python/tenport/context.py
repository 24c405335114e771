"""Device contexts and their asynchronous transfers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypedDict, Unpack, overload

from . import _native
from ._keywords import lists_options
from .checkpoint import PathLike, c_path
from .description import Description, Device, DTypeLike, ResultLayout
from .event import Event
from .mesh import MeshTensor
from .sharded import operand
from .tensor import Tensor

# The arguments of `Tensor.convert`.
Format = Mapping[str, Any]
PjrtOption = bool | int | float | str | Sequence[int]


class Transfer(TypedDict, total=False):
    """name: the tensor's name in error messages.
    wait_for: events that must complete before the transfer starts. If one fails, so does the transfer.
    stream: a hint for which of the backend's streams to use.
    after_queued_work: also waits for the transfers that were started earlier on the device.
    """

    name: str
    wait_for: Sequence[Event]
    stream: int
    after_queued_work: bool


class Context(_native.Handle):
    """The devices of one backend. Every transfer returns at once, and its result's `ready` is its event."""

    def __init__(self) -> None:
        raise TypeError("make a context with Context.host, Context.cuda or Context.pjrt")

    @classmethod
    def host(cls, devices: int = 1, capacity: int | None = None) -> Self:
        """Devices in host memory, each with its own queue, that hold `capacity` bytes each."""
        return cls._of(_native.context_host(devices, capacity))

    @classmethod
    def cuda(cls) -> Self:
        """Every CUDA device, by its ordinal, in the contexts that torch and JAX use too."""
        return cls._of(_native.context_cuda())

    @classmethod
    def pjrt(cls, path: PathLike, **options: PjrtOption) -> Self:
        """A new client of a PJRT plugin, with the plugin's own options."""
        with c_path(path):
            return cls._of(_native.context_pjrt(path, options.items()))

    @property
    def devices(self) -> list[Device]:
        """The context's devices. Transfers and meshes name each by its `id`."""
        return [device for device, _ in _native.context_devices(self)]

    @property
    def device_names(self) -> list[str]:
        """A name for people for each of `devices`."""
        return [name for _, name in _native.context_devices(self)]

    def set_pjrt_dtypes(self, dtypes: Iterable[DTypeLike]) -> None:
        """Says which dtypes the plugin takes, before the context's first tensor. The others travel as bytes."""
        if isinstance(dtypes, str):
            raise TypeError(f"dtypes is {dtypes!r}; it must be a list of dtypes")
        _native.set_pjrt_dtypes(self, dtypes)

    @overload
    def set_layout_policy(self, policy: Callable[[Description], Format | None] | None) -> None: ...
    @overload
    def set_layout_policy(
        self, policy: Callable[[Description, str], Format | None], *, named: Literal[True]
    ) -> None: ...
    def set_layout_policy(self, policy: Callable[..., Format | None] | None, *, named: bool = False) -> None:
        """`policy` gives the arguments of `Tensor.convert` for how a tensor is stored, or None to store it as it is.

        It gets the tensor's description and, if `named`, also the transfer's `name`, or "".
        """
        if not callable(policy):
            return _native.set_layout_policy(self, policy)
        _native.set_layout_policy(self, lambda x, name: (policy(x, name) if named else policy(x)) or None)

    @overload
    def upload(self, x: MeshTensor, *, format: Format | None = None, **options: Unpack[Transfer]) -> MeshTensor: ...
    @overload
    def upload(
        self,
        x: object,
        device: int | Device = 0,
        *,
        format: Format | None = None,
        on_host_done: Callable[[], object] | None = None,
        **options: Unpack[Transfer],
    ) -> Any: ...
    @lists_options
    def upload(
        self,
        x: object,
        device: int | Device | None = None,
        *,
        format: Format | None = None,
        on_host_done: Callable[[], object] | None = None,
        **options: Unpack[Transfer],
    ) -> Tensor | MeshTensor:
        """Copies a host tensor to a device, or each shard of a mesh tensor to the device with its id.

        `format` has the arguments of `Tensor.convert` for how it is stored, in place of the layout policy's choice.
        On PJRT, `{"layout": "{0,1}"}` asks for that device layout.
        `on_host_done` is called when the memory of `x` may be written again.
        """
        source, request = operand(x, wait=False), {"format": format or None, **options}
        result: Tensor | MeshTensor
        if on_host_done is not None and not callable(on_host_done):
            raise TypeError(f"on_host_done is {on_host_done!r}; it must be callable")
        if isinstance(source, MeshTensor):
            if device is not None:
                raise TypeError("a mesh tensor goes to the devices of its mesh, so it takes no device")
            result, host_done = _native.upload_mesh(self, source, request)
            result._ready = host_done
        else:
            result, host_done = _native.upload(self, source, _device_id(device or 0), request)
        if on_host_done:
            host_done.add_callback(lambda _: on_host_done())
        return result

    @lists_options
    def copy(
        self, tensor: Tensor, device: int | Device, *, format: Format | None = None, **options: Unpack[Transfer]
    ) -> Tensor:
        """Copies a device tensor, of this context or another, to a new buffer on one of this context's devices."""
        return _native.copy(self, tensor, _device_id(device), {"format": format or None, **options})

    @overload
    def download(
        self,
        tensor: MeshTensor,
        dtype: DTypeLike | None = None,
        layout: ResultLayout | None = None,
        **options: Unpack[Transfer],
    ) -> MeshTensor: ...
    @overload
    def download(
        self,
        tensor: Tensor,
        dtype: DTypeLike | None = None,
        layout: ResultLayout | None = None,
        **options: Unpack[Transfer],
    ) -> Tensor: ...
    @lists_options
    def download(
        self,
        tensor: Tensor | MeshTensor,
        dtype: DTypeLike | None = None,
        layout: ResultLayout | None = None,
        **options: Unpack[Transfer],
    ) -> Tensor | MeshTensor:
        """Copies to the host: by default row-major, in the dtype that was uploaded."""
        source, format = operand(tensor, wait=False), {"dtype": dtype, "layout": layout}
        if isinstance(source, Tensor):
            return _native.download(source, format, options)
        result, ready = _native.download_mesh(source, format, options)
        result._ready = ready
        return result

    @lists_options
    def copy_into(self, source: object, destination: object, **options: Unpack[Transfer]) -> Event:
        """Fills an existing tensor of the same shape. One of the two, or both, are device tensors."""
        return _native.transfer_to(source, options, destination)

    def view(self, x: object) -> Tensor:
        """A tensor on a PJRT device that shares the memory of `x`."""
        return _native.context_view(self, _native.from_dlpack(x, copy=False))

    def __repr__(self) -> str:
        return f"<tenport.Context of {', '.join(self.device_names)}>"


def _device_id(device: int | Device) -> int:
    return device.id if isinstance(device, Device) else device
