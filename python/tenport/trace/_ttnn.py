"""ttnn's operations, through its hooks."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import ttnn

from .._announce import Spread
from .._interop.ttnn.buffers import as_tuple
from .._interop.ttnn.reading import description_of, topology_of
from ..description import Description
from ..hooks import Hooks
from ..mesh import Mesh, PerDevice, Shard
from ._operand import RuntimeOperand, tensors_in
from ._run import Label, Run, source_line

# Their results hold whatever the memory held.
_ALLOCATORS = ("ttnn.empty", "ttnn.allocate_tensor")


@contextlib.contextmanager
def trace(hooks: Hooks) -> Iterator[None]:
    tracer = _Tracer(run := Run(hooks))
    run.announce("before_program", Label("ttnn"))
    # The fast mode calls no hooks.
    was_fast, ttnn.CONFIG.enable_fast_runtime_mode = ttnn.CONFIG.enable_fast_runtime_mode, False
    try:
        with ttnn.register_pre_operation_hook(tracer.before), ttnn.register_post_operation_hook(tracer.after):
            yield
    except Exception as error:
        tracer.fail(error)
        raise
    finally:
        ttnn.CONFIG.enable_fast_runtime_mode = was_fast
    tracer.fail()
    run.announce("after_program", Label("ttnn"))


class _Operand(RuntimeOperand):
    """ttnn's conversions also take and give torch's tensors."""

    def is_on_device(self) -> bool:
        x = self.value
        return isinstance(x, ttnn.Tensor) and x.storage_type() == ttnn.StorageType.DEVICE and x.is_allocated()

    def download(self) -> object:
        return self.value.cpu()

    def upload(self, downloaded: Any) -> None:
        ttnn.copy_host_to_device_tensor(downloaded, self.value)

    def outline(self) -> Description | Spread:
        if not isinstance(x := self.value, ttnn.Tensor):
            return super().outline()
        shard = description_of(x)
        if not self.is_on_device() or len(coordinates := x.device_coords()) == 1:
            return shard
        devices = Mesh(as_tuple(x.device().shape))
        held = [devices.index(as_tuple(at)) for at in coordinates]
        # An op's result inherits its topology from an input, so that it may not fit.
        with contextlib.suppress(ValueError):
            mesh, placements = topology_of(x, devices.shape, len(shape := list(shard.shape)))
            if sorted(mesh.device_ids) == sorted(held) and PerDevice() not in placements:
                for placement, count in zip(placements, mesh.shape, strict=True):
                    if isinstance(placement, Shard):
                        shape[placement.dim] *= count
                whole = Description(shape, shard.dtype, layout="tile" if shard.tile else None, tile=shard.tile)
                return Spread(whole, mesh, placements)
        return Spread(shard, Mesh(len(held), held), [PerDevice()])


class _Tracer:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._kinds = ttnn.Tensor, getattr(sys.modules.get("torch"), "Tensor", ttnn.Tensor)
        # By ttnn's own ids, which stay the same when an op overwrites a tensor.
        self._ids: dict[int, int] = {}
        self._running: tuple[Label, list[_Operand]] | None = None

    def before(self, operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.fail()
        name, index = operation.python_fully_qualified_name, self._run.next_index()
        if not self._run.is_heard():
            return
        inputs: list[_Operand] = []
        attributes = {}
        for key, value in ({f"arg{place}": value for place, value in enumerate(args)} | kwargs).items():
            tensors = list(tensors_in(value, self._kinds, key))
            if not tensors and value is not None:
                attributes[key] = value
            if key not in operation.output_tensor_kwarg_names:
                inputs += [self._operand(tensor, name=each) for each, tensor in tensors]
        if inputs and name.endswith(("_", "_in_place")):
            inputs[0].direction = "in_place"
        label = Label(name, location=source_line(ttnn), attributes=attributes, index=index)
        self._run.announce("before_op", label, inputs)
        self._running = label, inputs

    def after(self, operation: Any, args: object, kwargs: object, result: object) -> None:
        running, self._running = self._running, None
        if not running:
            return
        label, inputs = running
        outputs = [self._operand(tensor, is_new=True) for _, tensor in tensors_in(result, self._kinds)]
        for each in outputs:
            each.has_values = not label.name.startswith(_ALLOCATORS)
        # An op that returns an input has overwritten it, or had nothing to do.
        returned = [each for each in inputs if self._id(each.value) in {output.id for output in outputs}]
        for each in returned:
            each.direction = "unknown" if each.direction == "plain" else each.direction
        self._run.announce("after_op", label, inputs, outputs)

    def fail(self, error: Exception | None = None) -> None:
        """No hook runs after an op that fails, so it is announced at the next op, or at the end."""
        running, self._running = self._running, None
        if running:
            self._run.announce("after_op", *running, failure=error or RuntimeError("the program caught its error"))

    def _id(self, tensor: Any, is_new: bool = False) -> int:
        if not isinstance(tensor, ttnn.Tensor):
            return self._run.ids.renew(tensor) if is_new else self._run.ids.of(tensor)
        if is_new or tensor.tensor_id not in self._ids:
            self._ids[tensor.tensor_id] = self._run.ids.fresh()
        return self._ids[tensor.tensor_id]

    def _operand(self, tensor: Any, name: str = "", is_new: bool = False) -> _Operand:
        return _Operand(tensor, name=name, id=self._id(tensor, is_new))
