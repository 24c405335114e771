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
_GO_ON = 0
_COMPILED = 'a VM that was built with exec_mode="compiled" cannot be traced; build it with exec_mode="bytecode"'


def trace(vm: Any, hooks: Hooks) -> contextlib.ExitStack:
    if vm.module.implements_function("__vmtir__main", query_imports=True):
        raise ValueError(_COMPILED)
    vm.set_instrument((instrument := _Instrument(run := Run(hooks))).on_call)
    ending = contextlib.ExitStack()
    ending.enter_context(run.restoring_exceptions())
    ending.push(lambda _, error, __: instrument.end(error))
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


def _without_values(operands: list[_Operand]) -> list[OperandInfo]:
    return [OperandInfo(each.outline(), id=each.id) for each in operands]


class _Instrument:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._ids: dict[tuple[int, int], int] = {}
        # A kernel gets its destinations among its arguments. They are the allocations that no kernel has had yet.
        self._unwritten: set[tuple[int, int]] = set()
        self._running: tuple[Label, list[_Operand], list[_Operand]] | None = None
        self._was_called = False

    def on_call(self, function: Any, name: str, is_before: bool, result: Any, *arguments: Any) -> int:
        self._was_called = True
        if is_before:
            self._fail(RuntimeError("the call did not return"))
        elif name == "vm.builtin.alloc_tensor":
            self._unwritten.add(_key(result))
        if isinstance(function, tvm_ffi.Function) and not name.startswith(_BOOKKEEPING):
            if is_before:
                self._before(name, arguments)
            else:
                self._after(result)
        return _GO_ON

    def end(self, error: BaseException | None) -> None:
        self._fail(error or RuntimeError("the program caught its error"))
        if not (error or self._was_called):
            raise ValueError(f"the VM reported no call in the block. If it ran, then {_COMPILED}")

    def _fail(self, error: BaseException) -> None:
        """The VM tells nobody of a failure, so it is announced at the next call, or at the end."""
        running, self._running = self._running, None
        if running:
            label, inputs, outputs = running
            self._run.announce("after_op", label, inputs, _without_values(outputs), failure=error)

    def _before(self, name: str, arguments: tuple[Any, ...]) -> None:
        if not (tensors := [x for x in arguments if isinstance(x, tvm_ffi.Tensor)]):
            return
        inputs = [self._operand(x) for x in tensors if _key(x) not in self._unwritten]
        outputs = [self._operand(x, is_new=True) for x in tensors if _key(x) in self._unwritten]
        self._unwritten.difference_update(map(_key, tensors))
        for each in () if outputs or name == "vm.builtin.reshape" else inputs:
            each.direction = "unknown"
        numbers = {f"arg{place}": x for place, x in enumerate(arguments) if type(x) is int}
        label = Label(name, attributes=numbers, index=self._run.next_index())
        self._run.announce("before_op", label, inputs, _without_values(outputs))
        self._running = label, inputs, outputs

    def _after(self, result: Any) -> None:
        running, self._running = self._running, None
        if running:
            label, inputs, outputs = running
            listed = {_key(each.value) for each in outputs}
            results = [
                x for x in (result if isinstance(result, tvm_ffi.Array) else [result]) if isinstance(x, tvm_ffi.Tensor)
            ]
            outputs += [self._operand(x, is_new=True) for x in results if _key(x) not in listed]
            # A write through a reshaped weight would change the model for good.
            self._run.announce("after_op", label, inputs, outputs, replaceable=label.name != "vm.builtin.reshape")

    def _operand(self, tensor: Any, is_new: bool = False) -> _Operand:
        if is_new or _key(tensor) not in self._ids:
            self._ids[_key(tensor)] = self._run.ids.fresh()
        return _Operand(tensor, id=self._ids[_key(tensor)])
