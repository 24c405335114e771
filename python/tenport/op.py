"""What an op callback sees."""

from . import _attributes, _native
from ._abi import Choices, address_of, c, integer, placement_of, produce
from ._announce import DIRECTIONS, LIVE
from .description import DType
from .mesh import Mesh, MeshTensor, PerDevice, Placement
from .sharded import operand
from .tensor import Tensor

POINTS = Choices("TENPORT_HOOK_", "point")


class Loan:
    """A `tenport_op_t *` until its callback returns, and 0 afterwards."""

    def __init__(self, handle: int) -> None:
        self.handle = handle


class Operand:
    """An input or output of an op. Its description stays valid; its data is reachable only during the callback.

    If `unknown_shape` is true, the description is only a placeholder.
    """

    def __init__(self, loan: Loan, fields: c.operand_t) -> None:
        self._loan, self._fields = loan, fields
        self.id = fields.id
        details = c.operand_details_t.from_address(fields.extension) if fields.extension else c.operand_details_t()
        self.name = (details.name or b"").decode(errors="replace")
        self.direction: c.DirectionName = DIRECTIONS.name(details.direction)
        self.unknown_shape = bool(details.unknown_shape)
        self.description = _native.desc_at(address_of(fields.desc))
        self.mesh = Mesh.from_address(fields.mesh) if fields.mesh else None
        axes = range(len(self.mesh.shape) if self.mesh else 0)
        self.placements: tuple[Placement, ...] = tuple(
            placement_of(fields.placements[axis]) if fields.placements else PerDevice() for axis in axes
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.description.shape

    @property
    def dtype(self) -> DType:
        return self.description.dtype

    def _arguments(self) -> tuple[int, c.operand_t]:
        if not self._loan.handle:
            raise RuntimeError("the op's callback has returned; keep the result of fetch() instead of the operand")
        return self._loan.handle, self._fields

    def fetch(self, *, copy: bool = True) -> Tensor:
        """The values as one tensor, gathered if they are sharded. LookupError if the runtime cannot give them.

        With `copy=False` the result may be the runtime's own buffer: never write it, or read it after the callback.
        """
        return _native.adopt(produce(c.op_snapshot if copy else c.op_fetch, *self._arguments()))

    def fetch_mesh(self, *, copy: bool = True) -> MeshTensor:
        """As `fetch`, with every shard as it is."""
        owned = produce(c.op_snapshot_mesh if copy else c.op_fetch_mesh, *self._arguments())
        return MeshTensor.from_address(owned.handle)

    def borrow(self, shard: int = 0) -> Tensor:
        """The runtime's own tensor for one device, without a download. Use it only during the callback."""
        return _native.adopt(produce(c.op_borrow, *self._arguments(), integer(shard, "shard")))

    @property
    def original(self) -> object:
        """The object that Python announced, such as a torch or ttnn tensor on its device. Otherwise None."""
        announced = LIVE.get(self._arguments()[1].runtime_data or 0)
        return announced.value if announced else None

    def replace(self, values: object) -> None:
        """Gives the runtime other values of the same shape, in the operand's dtype, layout and sharding."""
        tensor = operand(values)
        (c.op_replace_mesh if isinstance(tensor, MeshTensor) else c.op_replace)(*self._arguments(), tensor)

    def __repr__(self) -> str:
        return f"Operand(id={self.id}, shape={self.shape}, dtype={self.dtype}, layout={self.description.layout})"


class Op:
    """An op, or a whole program, as its runtime announced it."""

    def __init__(self, loan: Loan) -> None:
        info = c.op_info(loan.handle).contents
        self.point: c.HookName = POINTS.name(c.op_point(loan.handle))
        self.name = info.name.decode(errors="replace")
        self.scope = info.scope.decode(errors="replace")
        self.location = info.location.decode(errors="replace")
        self.debug_string = info.debug_string.decode(errors="replace")
        self.attributes = dict(_attributes.read(info.attributes[index]) for index in range(info.attribute_count))
        self.failure = None if info.failure is None else info.failure.decode(errors="replace")
        self.index = info.index
        self.program_id = info.program_id
        self.run_id = info.run_id
        self.runtime_data = info.runtime_data or 0
        self.inputs = tuple(Operand(loan, info.inputs[index]) for index in range(info.input_count))
        self.outputs = tuple(Operand(loan, info.outputs[index]) for index in range(info.output_count))

    def __repr__(self) -> str:
        return f"Op({self.point}, {self.index}: {self.name!r}, inputs={self.inputs}, outputs={self.outputs})"
