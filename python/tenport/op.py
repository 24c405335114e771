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
    """The runtime's id for the value, the same in every op that names it."""
    name: str
    """Its role, such as "weight", if the runtime gives one."""
    direction: Direction
    """"in_place" for an input that the op overwrites, "unknown" if it may, and otherwise "plain"."""
    unknown_shape: bool
    """Whether the dtype and shape are not known yet."""
    description: Description
    """On a mesh it describes the global tensor, or the first shard if an axis is per-device."""
    mesh: Mesh | None
    """The mesh that it is spread over, or None for a single tensor."""
    placements: tuple[Placement, ...]
    """One for each axis of the mesh."""

    def __init__(self, loan: object, number: int, fields: dict[str, Any]) -> None:
        self._loan, self._number, self._key = loan, number, fields.pop("runtime_data")
        vars(self).update(fields)

    @property
    def shape(self) -> tuple[int, ...]:
        """The description's extents."""
        return self.description.shape

    @property
    def dtype(self) -> DType:
        """The description's dtype."""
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
    """Such as "ttnn.conv2d"."""
    scope: str
    """The part of the model that it belongs to, such as "layer1.0.conv1"."""
    location: str
    """Where it came from in the frontend's source."""
    debug_string: str
    """Any longer text, such as its line in the compiler's IR."""
    failure: str | None
    """The runtime's message after an op that failed, and otherwise None."""
    index: int
    """Its position in its program."""
    program_id: int
    """The runtime's id for the program."""
    run_id: int
    """Tells runs of one program apart."""
    runtime_data: int
    """The address of the runtime's own data, such as its op object."""
    point: Point
    """The point at which the callback was called."""
    attributes: dict[str, Attribute]
    """Its settings, by name."""
    inputs: tuple[Operand, ...]
    """What it reads, or a program's arguments."""
    outputs: tuple[Operand, ...]
    """What it writes, or a program's results."""

    def __init__(self, loan: object, point: Point, info: dict[str, Any]) -> None:
        vars(self).update(info)
        self.point, count = point, len(info["inputs"])
        self.attributes = dict(info["attributes"])
        operands = tuple(Operand(loan, *numbered) for numbered in enumerate(info["inputs"] + info["outputs"]))
        self.inputs, self.outputs = operands[:count], operands[count:]

    def __repr__(self) -> str:
        return f"Op({self.point}, {self.index}: {self.name!r}, inputs={self.inputs}, outputs={self.outputs})"
