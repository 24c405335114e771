"""Device contexts and their asynchronous transfers."""

import ctypes
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypedDict, TypeVarTuple, Unpack, overload

from . import _native
from ._abi import Choices, Handle, address_of, array, c, check_callable, integer, integers, produce, reference, text
from ._keywords import check_keywords, lists_options
from ._native import Reference, from_dlpack
from ._output import Writing
from .checkpoint import PathLike, c_path
from .description import Description, Device, DType, DTypeLike, ResultLayout, convert_options
from .event import Event
from .mesh import MeshTensor
from .sharded import operand
from .tensor import Tensor

_Arguments = TypeVarTuple("_Arguments")
_OPTION_KINDS = Choices("TENPORT_PJRT_OPTION_", "kind")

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


def _transfer_options(options: Transfer, format: Format | None = None) -> c.transfer_options_t:
    check_keywords(options, Transfer)
    events = list(options.get("wait_for", ()))
    if not all(isinstance(event, Event) for event in events):
        raise TypeError(f"wait_for is {events}; it must hold only events")
    handles = (ctypes.c_size_t * len(events))(*[event._as_parameter_ for event in events])
    stored = ctypes.pointer(convert_options(**format)) if format else None
    value = c.transfer_options_t(
        name=text(options.get("name"), "name"),
        wait_for=ctypes.addressof(handles),
        wait_count=len(events),
        stream=options.get("stream"),
        after_queued_work=options.get("after_queued_work"),
        format=stored,
    )
    value.keep_alive = events, handles, stored
    return value


def _pjrt_option(name: str, value: PjrtOption, keep_alive: list[object]) -> c.pjrt_option_t:
    option = c.pjrt_option_t(text(name, "an option's name"))
    if isinstance(value, int):
        kind, option.int_value = "bool" if isinstance(value, bool) else "int64", integer(value, name, 64)
    elif isinstance(value, float):
        kind, option.float_value = "float", value
    elif isinstance(value, str):
        kind, option.string_value = "string", text(value, name) or b""
    else:
        keep_alive.append(values := integers(value, name))
        kind, option.list_values, option.list_count = "int64_list", address_of(values), len(values)
    option.kind = _OPTION_KINDS.value(kind)
    return option


def _with_event(
    noun: str, function: Callable[[*_Arguments, int, int], None], *arguments: *_Arguments
) -> tuple[Reference, Event]:
    """Calls a function whose last two arguments receive a handle and an event."""
    out, event = reference(noun), reference("event")
    function(*arguments, out.slot, event.slot)
    return out, Event._adopt(event)


def _moved_mesh(function: Callable[[*_Arguments, int, int], None], *arguments: *_Arguments) -> MeshTensor:
    handle, ready = _with_event("mesh_tensor", function, *arguments)
    tensor = MeshTensor._adopt(handle)
    tensor._ready = ready
    return tensor


class Context(Handle):
    """The devices of one backend. Every transfer returns at once, and its result's `ready` is its event."""

    _noun = "context"

    def __init__(self) -> None:
        raise TypeError("make a context with Context.host or Context.pjrt")

    @classmethod
    def host(cls, devices: int = 1, capacity: int | None = None) -> Self:
        """Devices in host memory, each with its own queue, that hold `capacity` bytes each."""
        for name, value in ("devices", devices), ("capacity", capacity):
            if value is not None and integer(value, name, 64) < 1:
                raise ValueError(f"{name} is {value}; it must be at least 1")
        options = c.host_options_t(device_count=devices, capacity=capacity)
        return cls._adopt(produce(c.context_create_host, options))

    @classmethod
    def pjrt(cls, path: PathLike, **options: PjrtOption) -> Self:
        """A new client of a PJRT plugin, with the plugin's own options."""
        lists: list[object] = []
        entries = array(c.pjrt_option_t, [_pjrt_option(name, value, lists) for name, value in options.items()])
        with c_path(path) as encoded:
            return cls._adopt(produce(c.context_create_pjrt, encoded, entries, len(entries)))

    @property
    def devices(self) -> list[Device]:
        """Transfers and meshes name each by its `id`."""
        found = (c.context_device(self, index) for index in range(c.context_device_count(self)))
        return [Device(device.device_type, device.device_id) for device in found]

    @property
    def device_names(self) -> list[str]:
        return [c.context_device_name(self, index).decode() for index in range(c.context_device_count(self))]

    def set_pjrt_dtypes(self, dtypes: Iterable[DTypeLike]) -> None:
        """Says which dtypes the plugin takes, before the context's first tensor. The others travel as bytes."""
        if isinstance(dtypes, str):
            raise TypeError(f"dtypes is {dtypes!r}; it must be a list of dtypes")
        entries = array(c.dtype_t, [DType(dtype)._struct for dtype in dtypes])
        c.context_set_pjrt_dtypes(self, entries, len(entries))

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
        if policy is None:
            c.context_set_layout_policy(self, None, None, None)
            return
        check_callable(policy)

        def call(name: int, logical: int, stored: int) -> None:
            names = [ctypes.string_at(name).decode(errors="surrogateescape")] if named else []
            if choice := policy(Description._copy_of(c.desc_t.from_address(logical)), *names):
                options = convert_options(**choice)
                ctypes.memmove(stored, ctypes.byref(options), ctypes.sizeof(options))

        _native.set_layout_policy(self._as_parameter_, call)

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
        source, request = operand(x, wait=False), _transfer_options(options, format)
        result: Tensor | MeshTensor
        if on_host_done is not None:
            check_callable(on_host_done)
        if isinstance(source, MeshTensor):
            if device is not None:
                raise TypeError("a mesh tensor goes to the devices of its mesh, so it takes no device")
            result = _moved_mesh(c.context_upload_mesh, self, source, request)
            host_done = result.ready
        else:
            handle, host_done = _with_event("tensor", c.context_upload, self, source, _device_id(device or 0), request)
            result = _native.adopt(handle)
        if on_host_done:
            host_done.add_callback(lambda _: on_host_done())
        return result

    @lists_options
    def copy(
        self, tensor: Tensor, device: int | Device, *, format: Format | None = None, **options: Unpack[Transfer]
    ) -> Tensor:
        """Copies a device tensor, of this context or another, to a new buffer on one of this context's devices."""
        arguments = from_dlpack(tensor), _device_id(device), _transfer_options(options, format)
        return _native.adopt(produce(c.context_copy, self, *arguments))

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
        source = operand(tensor, wait=False)
        arguments = source, convert_options(dtype, layout), _transfer_options(options)
        if isinstance(source, MeshTensor):
            return _moved_mesh(c.mesh_tensor_download, *arguments)
        return _native.adopt(produce(c.tensor_download, *arguments))

    @lists_options
    def copy_into(self, source: object, destination: object, **options: Unpack[Transfer]) -> Event:
        """Fills an existing tensor of the same shape. One of the two, or both, are device tensors."""
        tensor, request = from_dlpack(source), _transfer_options(options)
        with Writing(destination) as target:
            return Event._adopt(produce(c.tensor_transfer_to, tensor, request, target))

    def view(self, x: object) -> Tensor:
        """A tensor on a PJRT device that shares the memory of `x`."""
        tensor = from_dlpack(x, copy=False)
        tensor._wait()
        device = c.device_t(*tensor.device)
        previous = c.env_set_stream(device, tensor._stream)
        try:
            return _native.adopt(produce(c.context_pjrt_view, self, tensor))
        finally:
            c.env_set_stream(device, previous)

    def __repr__(self) -> str:
        return f"<tenport.Context of {', '.join(self.device_names)}>"


def _device_id(device: int | Device) -> int:
    return integer(device.id if isinstance(device, Device) else device, "device")
