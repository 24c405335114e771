"""The kernels of TVM's Relax VM, through its instrument. include/tenport/tvm.hpp does the same for C++."""

import contextlib
from typing import Any

import tvm_ffi

from .._announce import OperandInfo
from ..description import CPU, Description, DType
from ..hooks import Hooks
from ._operand import RuntimeOperand
from ._run import Label, Run

# Calls that handle tensors without computing any.
_BUILTINS = "alloc_ check_ copy invoke_ make_ match_ read_if_cond shape_of tensor_to_shape tuple_"
_BOOKKEEPING = ("shape_func", *(f"vm.builtin.{prefix}" for prefix in _BUILTINS.split()))
_GO_ON, _SKIP = 0, 1


def trace(vm: Any, hooks: Hooks) -> contextlib.ExitStack:
    vm.set_instrument(_Instrument(run := Run(hooks)).on_call)
    ending = contextlib.ExitStack()
    ending.enter_context(run.restoring_exceptions())
    # An instrument cannot be removed. This one takes any arguments, and costs no call of Python.
    ending.callback(vm.set_instrument, tvm_ffi.get_global_func("vm.builtin.make_tuple"))
    return ending


class _Operand(RuntimeOperand):
    def is_on_device(self) -> bool:
        return bool(self.value.device.dlpack_device_type() != CPU.type)

    def outline(self) -> Description:
        return Description(tuple(self.value.shape), DType(str(self.value.dtype)))

    def download(self) -> object:
        return self.value.copyto(tvm_ffi.device("cpu"))

    def upload(self, downloaded: Any) -> None:
        downloaded.copyto(self.value)


def _key(tensor: Any) -> tuple[int, int]:
    """Python's object for a tensor does not last from call to call."""
    return tensor.__chandle__(), tensor.data_ptr()


class _Instrument:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._ids: dict[tuple[int, int], int] = {}
        # A kernel gets its destinations among its arguments. They are the allocations that no kernel has had yet.
        self._unwritten: set[tuple[int, int]] = set()
        self._awaited: tuple[Label, list[_Operand]] | None = None

    def on_call(self, function: Any, name: str, is_before: bool, result: Any, *arguments: Any) -> int:
        if name == "vm.builtin.alloc_tensor" and not is_before:
            self._unwritten.add(_key(result))
        if name.startswith(_BOOKKEEPING) or not isinstance(function, tvm_ffi.Function):
            return _GO_ON
        if is_before:
            return self._before(function, name, arguments)
        awaited, self._awaited = self._awaited, None
        if awaited:
            results = result if isinstance(result, tvm_ffi.Array) else [result]
            outputs = [self._operand(x, is_new=True) for x in results if isinstance(x, tvm_ffi.Tensor)]
            # A write through a reshaped weight would change the model for good.
            self._run.announce("after_op", *awaited, outputs, replaceable=name != "vm.builtin.reshape")
        return _GO_ON

    def _before(self, function: Any, name: str, arguments: tuple[Any, ...]) -> int:
        self._awaited = None
        tensors = [x for x in arguments if isinstance(x, tvm_ffi.Tensor)]
        if not tensors:
            return _GO_ON
        inputs = [self._operand(x) for x in tensors if _key(x) not in self._unwritten]
        outputs = [self._operand(x, is_new=True) for x in tensors if _key(x) in self._unwritten]
        self._unwritten.difference_update(map(_key, tensors))
        for each in () if outputs or name == "vm.builtin.reshape" else inputs:
            each.direction = "unknown"
        numbers = {f"arg{place}": x for place, x in enumerate(arguments) if type(x) is int}
        label = Label(name, attributes=numbers, index=self._run.next_index())
        empty = [OperandInfo(each.outline(), id=each.id) for each in outputs]
        self._run.announce("before_op", label, inputs, empty)
        if not outputs:
            self._awaited = label, inputs
            return _GO_ON
        # The VM would tell nobody of a failure, so the kernel runs here. It has no result but its destinations.
        try:
            function(*arguments)
        except Exception as error:
            self._run.announce("after_op", label, inputs, empty, failure=error)
            raise
        self._run.announce("after_op", label, inputs, outputs)
        return _SKIP

    def _operand(self, tensor: Any, is_new: bool = False) -> _Operand:
        if is_new or _key(tensor) not in self._ids:
            self._ids[_key(tensor)] = self._run.ids.fresh()
        return _Operand(tensor, id=self._ids[_key(tensor)])
