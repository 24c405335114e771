"""Weights with their side data, beside XNNPACK's own packing and oneDNN's reorder with compensation.

Tenport's time is one call of tenport_conv_prepare_weights_into. XNNPACK's is its packing alone, from OHWI, and oneDNN
has planned its reorder beforehand. All write into touched memory. A first call for a shape also plans.
"""

import argparse
import statistics
import sys
from functools import partial
from pathlib import Path
from typing import Any

sys.path.extend(str(Path(__file__).parents[1] / f"tests/frameworks/{peer}_peer") for peer in ("onednn", "xnnpack"))

import cffi
import numpy as np
from compensation import reorder
from timing import Call, garbage, interleave
from xnnpack import Operator, agree, packed, random_layer, tiles_of

import tenport

LAYERS = [((1024, 32, 3, 3), 32), ((512, 512, 3, 3), 1), ((1152, 1, 5, 5), 1152)]
TAGS = ["aBCde2c8b4c", "ABcd2b8a4b", "Abcde8a"]
# oneDNN's threads spin for some milliseconds after a call.
PAUSE = 0.03

FFI = cffi.FFI()
FFI.cdef((Path(__file__).parents[1] / "include/tenport_ffi.h").read_text())
C = FFI.dlopen(str(Path(tenport.__file__).parent / "lib/libtenport.so.1"))


def struct(name: str, **fields: object) -> Any:
    return FFI.new(f"tenport_{name}_t *", {"struct_size": FFI.sizeof(f"tenport_{name}_t"), **fields})


def desc(array: np.ndarray) -> Any:
    return struct("desc", dtype=getattr(C, f"TENPORT_{array.dtype.name.upper()}"), rank=array.ndim, shape=array.shape)


def tensor(array: np.ndarray) -> Any:
    made = FFI.new("tenport_tensor_t **")
    if C.tenport_tensor_create(desc(array), FFI.from_buffer(array), array.nbytes, made):
        raise RuntimeError(FFI.string(C.tenport_last_error()))
    return made[0]


def preparing(weight: np.ndarray, groups: int, options: Any, out: np.ndarray) -> Call:
    call = partial(C.tenport_conv_prepare_weights_into, tensor(weight), groups, options, FFI.from_buffer(out), len(out))
    if call():
        raise RuntimeError(FFI.string(C.tenport_last_error()))
    return call


def planning(weight: np.ndarray, groups: int, options: Any) -> Call:
    source, made = desc(weight), FFI.new("tenport_program_t **")
    return lambda: (
        C.tenport_program_compile_conv_weights(source, groups, options, made) or C.tenport_program_release(made[0])
    )


def repeats(weight: np.ndarray) -> int:
    return max(4, min(200, (32 << 20) // weight.nbytes))


def beside_xnnpack(shape: tuple[int, ...], groups: int, dtype: str, rounds: int) -> str:
    layer = random_layer(np.random.default_rng(0), shape, groups, dtype)
    *panel, shift = tiles = tiles_of(layer)
    names = (
        ["panel_outputs", "panel_taps"] if layer.is_depthwise else ["panel_outputs", "panel_inputs", "panel_rotation"]
    )
    packing = struct("packing", bias=tensor(layer.bias), **dict(zip(names, panel, strict=True)))
    if dtype == "int8":
        packing.scale, packing.input_zero_point = tensor(layer.scale), layer.zero_point + shift
    layout = C.TENPORT_WEIGHT_XNNPACK_DEPTHWISE if layer.is_depthwise else C.TENPORT_WEIGHT_XNNPACK
    out, calls = garbage(len(packed(layer, tiles))), []
    for order, weight in (C.TENPORT_ORDER_OHWI, np.moveaxis(layer.weight, 1, -1).copy()), (0, layer.weight):
        options = struct("conv_options", layout=layout, order=order, packing=packing)
        calls.append(preparing(weight, groups, options, out))
        if not agree(layer, tiles, out, Operator(layer).panels):
            raise AssertionError(f"{shape}: XNNPACK gives other bytes")
    peer = statistics.median(Operator(layer).seconds for _ in range(2 * rounds))
    contenders = {"ohwi": calls[0], "oihw": calls[1], "plan": planning(layer.weight, groups, options)}
    *ours, plan = (timing.median for timing in interleave(contenders, rounds, repeats(layer.weight)).values())
    cells = [f"{time * 1e6:.1f} | {peer / time:.1f}x" for time in ours]
    return f"| {dtype} {list(shape)} in {groups} | {peer * 1e6:.1f} | {' | '.join(cells)} | {plan * 1e6:.1f} |"


def beside_onednn(shape: tuple[int, ...], groups: int, tag: str, scale_adjust: float, rounds: int) -> str:
    weight = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    planned = reorder(weight, groups, {"layout": tag, "compensation": ["s8s8"], "scale_adjust": scale_adjust})
    packing = struct("packing", compensation=C.TENPORT_COMPENSATION_S8S8, scale_adjust=scale_adjust)
    options, out = struct("conv_options", layout_tag=tag.encode(), packing=packing), garbage(planned.nbytes)
    calls = {"Tenport": preparing(weight, groups, options, out), "oneDNN": planned.between(weight, garbage(len(out)))}
    if not np.array_equal(out, calls["oneDNN"]()):
        raise AssertionError(f"{tag}: oneDNN gives other bytes")
    ours, peer = (timing.median for timing in interleave(calls, rounds, repeats(weight), PAUSE).values())
    return (
        f"| {tag} {list(shape)}, scaled by {scale_adjust} | {peer * 1e6:.1f} | {ours * 1e6:.1f} | {peer / ours:.1f}x |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="samples of each contender")
    rounds = parser.parse_args().rounds
    print(f"| µs | XNNPACK | Tenport from OHWI | speed-up | from OIHW | speed-up | planning |\n{'| --- ' * 7}|")
    for shape, groups in LAYERS:
        for dtype in "float32", "float16", "int8":
            print(beside_xnnpack(shape, groups, dtype, rounds))
    print(f"\n| µs | oneDNN | Tenport | speed-up |\n{'| --- ' * 4}|")
    for (shape, groups), tag in zip(LAYERS, TAGS, strict=True):
        for scale_adjust in 0.5, 1.0:
            print(beside_onednn(shape, groups, tag, scale_adjust, rounds))


if __name__ == "__main__":
    main()
