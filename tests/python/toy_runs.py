"""A small NumPy runtime that announces its ops, in any dtype and with any fault."""

import ml_dtypes
import numpy as np

import tenport

BFLOAT16 = ml_dtypes.bfloat16
_rng = np.random.default_rng(0)
X, WEIGHTS = _rng.standard_normal((96, 64), "f4"), _rng.standard_normal((4, 64, 64), "f4") / 6
BIASES = _rng.standard_normal((4, 64), "f4") / 4


class Runtime:
    """`faults` maps an op's index to a function that spoils its result in place."""

    def __init__(self, hooks, dtype="f4", faults=None):
        self.hooks, self.dtype, self.faults, self.kept = hooks, dtype, faults or {}, []

    def op(self, name, function, *inputs, **label):
        index = len(self.kept)
        inputs = [each if each.dtype.kind in "ib" or each.dtype == self.dtype else self.cast(each) for each in inputs]
        result = np.array(function(*[each if each.dtype.kind in "ib" else each.astype("f4") for each in inputs]))
        if index in self.faults:
            self.faults[index](result)
        result = result if result.dtype.kind in "ib" else self.cast(result)
        self.kept.append((inputs, result))
        self.hooks.announce("after_op", name, inputs, [result], index=index, **label)
        return result

    def cast(self, values):
        return values.astype(self.dtype)


def layers(runtime, weights=WEIGHTS):
    """Ops 0 to 11: a matmul, an add and a relu in each of four layers."""
    x = X
    for layer, (weight, bias) in enumerate(zip(weights, BIASES, strict=True)):
        label = {"scope": f"layer{layer}", "location": f"model.py:{10 + layer}"}
        x = runtime.op("matmul", np.matmul, x, weight, **label)
        x = runtime.op("add", np.add, x, bias, **label)
        x = runtime.op("relu", lambda x: x.clip(0), x, **label)
    return x


def fused(runtime, weights=WEIGHTS):
    """The same as four kernels, which hold their matrices transposed."""
    x = X.T
    for layer, (weight, bias) in enumerate(zip(weights, BIASES, strict=True)):
        x = runtime.op(f"fused_{layer}", lambda x, w, b: (w @ x + b[:, None]).clip(0), x, weight.T, bias)
    return x


def record(folder, program=layers, dtype="f4", faults=None, mode="values", filter="*", **arguments):
    hooks = tenport.Hooks()
    with hooks.dump(folder, filter, mode=mode):
        program(Runtime(hooks, dtype, faults), **arguments)
    return folder


def scale(values):
    values *= 1.2


def zero_tile(values):
    values[32:64, 32:64] = 0


def one_nan(values):
    values[5, 7] = np.nan
