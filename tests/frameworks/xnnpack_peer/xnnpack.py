"""XNNPACK's operators: the oracle for its panels, their consumer, and the peer for speed.

The bytes pass through its public weights cache. $XNNPACK_PREFIX is what tools/scripts/xnnpack-prefix prints.
"""

import ctypes
import itertools
import os
import time
from ctypes import CFUNCTYPE, byref, c_bool, c_float, c_int, c_int8, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

import tenport

_LIBRARY = ctypes.CDLL(f"{os.environ['XNNPACK_PREFIX']}/libexecutorch_backend_xnnpack.so")
_KINDS = {"float32": "f32", "float16": "f16", "int8": "qs8_qc8w"}
_NOT_FOUND, _FLOAT32_WEIGHTS = 2**64 - 1, 8
# Its kernels read this far past an array, and it rounds the size of its panels up by less.
_SLACK = 128


def _call(name, *arguments):
    if status := getattr(_LIBRARY, f"xnn_{name}")(*arguments):
        kind = NotImplementedError if status == 5 else RuntimeError
        raise kind(f"xnn_{name} gave status {status}")


def _address(array):
    return c_void_p(None if array is None else array.ctypes.data)


def _aligned(size):
    memory = np.full(size + 2 * _SLACK, 0, np.uint8)
    return memory[-memory.ctypes.data % _SLACK :]


_call("initialize", None)


@dataclass
class Layer:
    """`weight` is OIHW, or [O, I] for a fully connected layer. `dtype` may be float16 for float32 weights."""

    weight: np.ndarray
    groups: int = 1
    bias: np.ndarray | None = None
    scale: np.ndarray | None = None
    zero_point: int = 0
    dtype: str | None = None
    stride: int = 1
    padding: int = 0

    def __post_init__(self):
        self.dtype = self.dtype or self.weight.dtype.name

    @property
    def is_depthwise(self):
        """XNNPACK has depthwise kernels for up to 25 taps."""
        return self.weight.ndim == 4 and self.weight.shape[:2] == (self.groups, 1) and self.weight[0].size <= 25

    def options(self, tiles):
        """Tenport's, for a panel and the shift of the zero point."""
        *panel, shift = tiles
        options = {"layout": "xnnpack_depthwise" if self.is_depthwise else "xnnpack", "panel": panel, "bias": self.bias}
        quantised = {"scale": self.scale, "input_zero_point": self.zero_point + shift}
        return options | (quantised if self.dtype == "int8" else {"dtype": self.dtype})

    def zeroed(self):
        return replace(self, weight=np.zeros_like(self.weight), bias=None)


class Operator:
    """`panels` holds XNNPACK's own bytes, with zeros where it writes none. If they are given, it packs nothing."""

    def __init__(self, layer, panels=None):
        self.layer, self.panels = layer, panels
        if panels is not None:
            self._memory = _aligned(len(panels))
            self._memory[: len(panels)] = panels
        # The time of XNNPACK's packing: from getting the memory to handing it back.
        self.seconds = None
        self._callbacks = [
            CFUNCTYPE(c_size_t, c_void_p, c_void_p)(lambda *_: _NOT_FOUND if panels is None else 0),
            CFUNCTYPE(c_void_p, c_void_p, c_size_t)(self._reserve),
            CFUNCTYPE(c_size_t, c_void_p, c_void_p, c_void_p, c_size_t)(self._insert),
            CFUNCTYPE(c_bool, c_void_p)(lambda _: True),
            CFUNCTYPE(c_void_p, c_void_p, c_size_t)(lambda _, offset: self._memory.ctypes.data + offset),
            CFUNCTYPE(c_int, c_void_p)(lambda _: 0),
            CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)(lambda *_: 0),
        ]
        self._cache = (c_void_p * 8)(1, *(ctypes.cast(each, c_void_p) for each in self._callbacks))
        self._operator = c_void_p()
        self._create()
        assert panels is None or self.seconds is None, "XNNPACK has packed the raw weights after all"

    def _reserve(self, _context, size):
        self._memory = _aligned(size)
        self.seconds = -time.perf_counter()
        return self._memory.ctypes.data

    def _insert(self, _context, _key, _data, size):
        self.seconds += time.perf_counter()
        self.panels = self._memory[:size]
        return 0

    def _create(self):
        layer, (outputs, inputs, *kernel) = self.layer, self.layer.weight.shape
        weight = np.concatenate([np.moveaxis(layer.weight, 1, -1).ravel(), np.zeros(_SLACK, layer.weight.dtype)])
        if kernel:
            window = [layer.padding] * 4 + kernel + [layer.stride] * 2 + [1, 1, layer.groups]
            channels = inputs, outputs // layer.groups, inputs * layer.groups, outputs
            name, shape = "convolution2d_nhwc", [*map(c_uint32, window), *map(c_size_t, channels)]
        else:
            name, shape = "fully_connected_nc", [*map(c_size_t, (inputs, outputs) * 2)]
        values = _address(weight), _address(layer.bias)
        if layer.dtype == "int8":
            one = c_float(1)
            values = (
                c_int8(layer.zero_point),
                one,
                _address(layer.scale),
                *values,
                c_int8(0),
                one,
                c_int8(-128),
                c_int8(127),
            )
        else:
            values = *values, c_float(-np.inf), c_float(np.inf)
        flags = c_uint32(_FLOAT32_WEIGHTS if layer.dtype != layer.weight.dtype else 0)
        self._name = f"{name}_{_KINDS[layer.dtype]}"
        _call(f"create_{self._name}", *shape, *values, flags, self._cache, byref(self._operator))

    def __call__(self, image):
        """Convolves one [H, W, C] image."""
        sizes = [c_size_t(), c_size_t(), c_size_t()]
        _call(f"reshape_{self._name}", self._operator, *map(c_size_t, (1, *image.shape[:2])), *map(byref, sizes), None)
        padded = np.concatenate([image.ravel(), np.zeros(_SLACK, image.dtype)])
        result = np.zeros((sizes[1].value, sizes[2].value, len(self.layer.weight)), image.dtype)
        workspace = _aligned(sizes[0].value)
        _call(f"setup_{self._name}", self._operator, *map(_address, (workspace, padded, result)))
        _call("run_operator", self._operator, None)
        return result

    def __del__(self):
        _LIBRARY.xnn_delete_operator(self._operator)


def random_layer(random, shape, groups, dtype):
    if dtype != "int8":
        return Layer(
            random.standard_normal(shape).astype(dtype), groups, random.standard_normal(shape[0]).astype(dtype)
        )
    bias, scale = random.integers(-9999, 9999, shape[0], np.int32), random.random(shape[0], np.float32) / 999 + 1e-4
    return Layer(random.integers(-128, 128, shape, np.int8), groups, bias, scale, int(random.integers(-128, 128)))


def packed(layer, tiles):
    return np.frombuffer(
        tenport.prepare_conv_weights(layer.weight, layer.groups, **layer.options(tiles)).raw(), np.uint8
    )


def tiles_of(layer):
    """The panel, and the shift of the zero point, at which this processor's XNNPACK packs such a layer."""
    outputs, _, *kernel = layer.weight.shape
    if layer.is_depthwise:
        return _search((128, 1, *kernel), 128, layer.dtype)
    # It picks a narrower kernel for a few float32 outputs.
    outputs = min(outputs // layer.groups, 128) if layer.dtype == "float32" else 128
    return _search((outputs, 32, *(kernel and (1, 2))), 1, layer.dtype)


@cache
def _search(shape, groups, dtype):
    """Packs another layer of that kind both ways."""
    probe = replace(random_layer(np.random.default_rng(0), shape, groups, dtype), zero_point=0)
    theirs, widths = Operator(probe).panels, (1, 2, 4, 8, 16, 32, 64)
    if probe.is_depthwise:
        panels = itertools.product(widths, [taps for taps in (3, 4, 9, 25) if taps >= probe.weight[0].size])
    else:
        panels = (each for each in itertools.product(widths, (1, 2, 4, 8, 16), (1, 2, 4)) if each[2] <= each[0])
    for panel, shift in itertools.product(panels, (0, 128)):
        if agree(probe, (*panel, shift), packed(probe, (*panel, shift)), theirs):
            return *panel, shift
    raise LookupError(f"no tile sizes give XNNPACK's bytes for {dtype} {shape}")


def agree(layer, tiles, ours, theirs):
    return 0 <= len(theirs) - len(ours) < _SLACK and np.array_equal(
        ours, significant(layer, tiles, theirs[: len(ours)])
    )


def significant(layer, tiles, theirs):
    """For one tap, XNNPACK's vector packers repeat the last output where its others, and Tenport, pad with zeros.

    No result depends on those outputs, so this clears them.
    """
    outputs, size = len(layer.weight) // layer.groups, np.dtype(layer.dtype).itemsize
    if layer.is_depthwise or layer.weight[0, 0].size > 1 or outputs % tiles[0] == 0:
        return theirs
    (nr, kr, *_), is_int8 = tiles, layer.dtype == "int8"
    last = (theirs := theirs.copy()).reshape(layer.groups, -(-outputs // nr), -1)[:, -1]
    head, tail = nr * (4 if is_int8 else size), last.shape[1] - 4 * nr * is_int8
    for panel in last:
        panel[:head].reshape(nr, -1)[outputs % nr :] = 0
        panel[head:tail].reshape(-1, nr, kr * size)[:, outputs % nr :] = 0
    return theirs
