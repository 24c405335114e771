"""Conversions and weight preparations that are planned once."""

from operator import index
from typing import Self, Unpack

from . import _native
from ._keywords import lists_options
from .conv import WeightOptions, described
from .description import Conversion, Description, DTypeLike, ResultLayout
from .tensor import Tensor


class Program(_native.Handle):
    """Planned for one `Description`, or for that of a tensor. It keeps no data, and threads may share it."""

    def __init__(self) -> None:
        raise TypeError("make a Program with Program.convert or Program.conv_weights")

    @classmethod
    @lists_options
    def convert(
        cls,
        source: object,
        dtype: DTypeLike | None = None,
        layout: ResultLayout | None = None,
        **options: Unpack[Conversion],
    ) -> Self:
        """Plans `Tensor.convert`."""
        return cls._of(_native.program_convert(described(source), {"dtype": dtype, "layout": layout, **options}))

    @classmethod
    @lists_options
    def conv_weights(cls, weight: object, groups: int = 1, **options: Unpack[WeightOptions]) -> Self:
        """Plans `prepare_conv_weights`. The program keeps a copy of `bias`, `scale` and the fields' values."""
        return cls._of(_native.program_conv_weights(described(weight), (index(groups), options)))

    @property
    def result(self) -> Description:
        """The description of what a run gives."""
        return _native.program_describe(self)

    def explain(self) -> str:
        """Which loops it runs, and why."""
        return _native.program_explain(self)

    def __call__(self, x: object, *, out: object = None) -> Tensor:
        """Runs on any tensor of the planned dtype and shape. `out` is like the result, or a uint8 buffer."""
        source = _native.from_dlpack(x)
        source._wait()
        return _native.program_run(self, source) if out is None else _native.program_run_into(self, source, out)

    def __repr__(self) -> str:
        return f"<tenport.Program: {self.explain()}>"
