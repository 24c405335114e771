"""What an op callback sees."""

from typing import Any

from . import _native
from ._announce import LIVE, Attribute, Direction, Point
from .description import Description, DType
from .mesh import Mesh, MeshTensor, Placement
from .sharded import operand
from .tensor import Tensor


class Operand:
    """An input or output of an op. Its description stays valid; its data is reachable only during the callback.

    If `unknown_shape` is true, the description is only a placeholder.
    """

    id: int
    name: str
    direction: Direction
    unknown_shape: bool
    description: Description
    mesh: Mesh | None
    placements: tuple[Placement, ...]

    def __init__(self, loan: object, number: int, fields: dict[str, Any]) -> None:
        self._loan, self._number, self._key = loan, number, fields.pop("runtime_data")
        vars(self).update(fields)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.description.shape

    @property
    def dtype(self) -> DType:
        return self.description.dtype

    def fetch(self, *, copy: bool = True) -> Tensor:
        """The values as one tensor, gathered if they are sharded. LookupError if the runtime cannot give them.

        With `copy=False` the result may be the runtime's own buffer: never write it, or read it after the callback.
        """
        return _native.op_fetch(self._loan, self._number, copy)

    def fetch_mesh(self, *, copy: bool = True) -> MeshTensor:
        """As `fetch`, with every shard as it is."""
        return _native.op_fetch_mesh(self._loan, self._number, copy)

    def borrow(self, shard: int = 0) -> Tensor:
        """The runtime's own tensor for one device, without a download. Use it only during the callback."""
        return _native.op_borrow(self._loan, self._number, shard)

    @property
    def original(self) -> object:
        """The object that Python announced, such as a torch or ttnn tensor on its device. Otherwise None."""
        _native.op_check(self._loan)
        return announced.value if (announced := LIVE.get(self._key)) else None

    def replace(self, values: object) -> None:
        """Gives the runtime other values of the same shape, in the operand's dtype, layout and sharding."""
        _native.op_replace(self._loan, self._number, operand(values))

    def __repr__(self) -> str:
        return f"Operand(id={self.id}, shape={self.shape}, dtype={self.dtype}, layout={self.description.layout})"


class Op:
    """An op, or a whole program, as its runtime announced it."""

    name: str
    scope: str
    location: str
    debug_string: str
    failure: str | None
    index: int
    program_id: int
    run_id: int
    runtime_data: int

    def __init__(self, loan: object, point: Point, info: dict[str, Any]) -> None:
        vars(self).update(info)
        self.point, count = point, len(info["inputs"])
        self.attributes: dict[str, Attribute] = dict(info["attributes"])
        operands = tuple(Operand(loan, *numbered) for numbered in enumerate(info["inputs"] + info["outputs"]))
        self.inputs, self.outputs = operands[:count], operands[count:]

    def __repr__(self) -> str:
        return f"Op({self.point}, {self.index}: {self.name!r}, inputs={self.inputs}, outputs={self.outputs})"
