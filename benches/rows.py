"""What is measured: the headline rows, and a sweep that looks for cliffs."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import peers
import torch
from harness import Row

import tenport

WEIGHTS = [
    ((1024, 32, 3, 3), 32),
    ((960, 1, 3, 3), 960),
    ((768, 1, 7, 7), 768),
    ((768, 48, 1, 128), 16),
    ((512, 512, 3, 3), 1),
]


def _random(shape: tuple[int, ...], dtype: str, offset: int = 0) -> torch.Tensor:
    """Seeded values that start `offset` elements into their allocation."""
    count, seed = math.prod(shape) + offset, torch.randn(1 << 20 | 1, generator=torch.Generator().manual_seed(0))
    seed = (seed if "float" in dtype else seed.abs() * 20).to(getattr(torch, dtype))
    return seed.repeat(-(-count // len(seed)))[offset:count].view(shape)


def _label(shape: tuple[int, ...], source: str, dtype: str, offset: int = 0) -> str:
    return (
        f"{list(shape)} {source}".replace(", ", ",") + f" → {dtype}" * (dtype != source) + ", unaligned" * bool(offset)
    )


def conv(shape: tuple[int, ...], groups: int, dtype: str = "bfloat16", **options: Any) -> Row:
    source = "float32" if dtype.endswith("_b") else dtype
    weight = _random(shape, source)
    call = partial(tenport.prepare_conv_weights, tenport.from_dlpack(weight), groups, dtype=dtype, **options)
    job = "transposed " * ("transposed" in options) + options.get("layout", "matrix")
    name = f"{job} {_label(shape, source, dtype)}, groups {groups}"
    return Row(name, call, weight.nbytes, peers.conv(weight, groups, dtype, options))


def pack_transposed(shape: tuple[int, int]) -> Row:
    """As every linear weight is prepared."""
    x, name = _random(shape, "bfloat16"), f"transpose and tilize {_label(shape, 'bfloat16', 'bfloat8_b')}"
    return Row(name, partial(tenport.from_dlpack(x).T.convert, "bfloat8_b"), x.nbytes, peers.pack_transposed(x))


def tilize(
    shape: tuple[int, ...], source: str, dtype: str = "", tile: tuple[int, int] = (32, 32), offset: int = 0
) -> Row:
    x, dtype = _random(shape, source, offset), dtype or source
    name = f"tilize {_label(shape, source, dtype, offset)}" + f", {tile[0]}x{tile[1]} tiles" * (tile != (32, 32))
    return Row(
        name, partial(tenport.from_dlpack(x).convert, dtype, "tile", tile=tile), x.nbytes, peers.tilize(x, dtype, tile)
    )


def untilize(shape: tuple[int, int], source: str) -> Row:
    dtype = "float32" if source.endswith("_b") else source
    x = _random(shape, dtype)
    tiled = tenport.from_dlpack(x).convert(source, "tile")
    name = f"untilize {_label(shape, source, dtype)}"
    return Row(name, partial(tiled.convert, dtype, "row_major"), tiled.nbytes, peers.untilize(x, source))


def copy(
    shape: tuple[int, ...], source: str, dtype: str = "", order: tuple[int, ...] = (), offset: int = 0, step: int = 1
) -> Row:
    x, dtype = _random(shape, source, offset), dtype or source
    view = (x.permute(order) if order else x)[..., ::step]
    job = f"permute {order}".replace(", ", ",") if order else f"every {step}" if step > 1 else "cast"
    call = partial(tenport.from_dlpack(view).convert, dtype, "row_major")
    return Row(
        f"{job} {_label(shape, source, dtype, offset)}", call, x.nbytes, peers.contiguous(view, getattr(torch, dtype))
    )


def compare(shape: tuple[int, ...]) -> Row:
    expected = _random(shape, "float32")
    actual = expected.bfloat16().float()
    call = partial(tenport.compare, tenport.from_dlpack(actual), tenport.from_dlpack(expected), rtol=1e-3)
    name = f"compare {_label(shape, 'float32', 'float32')}"
    return Row(name, call, 2 * actual.nbytes, peers.compare(actual, expected), peers.same_statistics)


def weights(dtype: str) -> Iterator[Row]:
    return (conv(shape, groups, dtype) for shape, groups in WEIGHTS)


def _both_sides(row: Callable[[Any], Row], result_size: int) -> Iterator[Row]:
    """From 32 MiB on glibc gives the peers fresh pages for every result, which flatters Tenport. At 28 it does not."""
    return (row((mib * 256 // result_size, 4096)) for mib in (28, 32))


# Each with its targets: the speed-up over the fastest peer, and the most that "into" may take over the limit.
CONVERSIONS: list[tuple[Callable[[], Iterable[Row]], float, float]] = [
    (partial(_both_sides, partial(tilize, source="bfloat16"), 2), 4, 1.5),
    (partial(_both_sides, partial(untilize, source="bfloat16"), 2), 4, 1.5),
    (partial(_both_sides, partial(tilize, source="float32", dtype="bfloat16"), 2), 4, 1.5),
    (partial(_both_sides, partial(tilize, source="float32", dtype="bfloat8_b"), 4), 25, 2.5),
    (partial(_both_sides, partial(tilize, source="float32", dtype="bfloat4_b"), 4), 25, 2.5),
    (partial(_both_sides, partial(untilize, source="bfloat8_b"), 4), 10, 1.5),
    (lambda: [tilize((2048, 7168), "bfloat16", "bfloat8_b")], 30, 1.5),
    (lambda: [pack_transposed((2048, 7168))], 30, 1.5),
    (partial(_both_sides, partial(copy, source="float32", order=(1, 0)), 4), 3, 2.5),
    (lambda: [copy((32, 64, 56, 56), "float32", order=(0, 2, 3, 1))], 1.3, 2.5),
    (partial(_both_sides, partial(copy, source="float32", dtype="bfloat16"), 2), 1.5, 1.5),
    (partial(_both_sides, compare, 4), 5, 1.5),
]


def conversions() -> Iterator[Row]:
    return (row for sizes, _, _ in CONVERSIONS for row in sizes())


def sweep() -> Iterator[Row]:
    for dtype in ("uint8", "bfloat16", "float32", "float64"):
        yield tilize((1001, 1003), dtype, offset=1)
        yield copy((2047, 2049), dtype, order=(1, 0), offset=1)
        yield copy((16, 3, 224, 224), dtype, order=(0, 2, 3, 1))
    for side in (128, 512, 1536):
        yield tilize((side, side), "float32", "bfloat16")
        yield untilize((side, side), "float32")
        yield copy((side, side), "float32", "bfloat16")
        yield copy((side, side), "float32", order=(1, 0))
    for tile in ((1, 32), (2, 32), (4, 32), (8, 32), (16, 16), (32, 16)):
        yield tilize((2048, 2048), "bfloat16", tile=tile)
    yield tilize((2048, 2048), "float32", "bfloat8_b", tile=(1, 32))
    yield tilize((128, 128), "float32", "bfloat8_b")
    yield tilize((999, 1001), "float32", "bfloat4_b", offset=3)
    yield tilize((4096, 7, 7), "bfloat16")
    yield untilize((1001, 1003), "bfloat16")
    yield untilize((1001, 1003), "bfloat4_b")
    yield copy((16, 224, 224, 3), "uint8", "float32", order=(0, 3, 1, 2))
    yield copy((8, 512, 16, 64), "bfloat16", order=(0, 2, 1, 3))
    yield copy((512, 512, 3, 3), "float32", order=(2, 3, 1, 0))
    yield copy((2001, 2002), "float32", step=2)
    for source, dtype in (
        ("int64", "int32"),
        ("float16", "float32"),
        ("float64", "float32"),
        ("float32", "int32"),
        ("float16", "bfloat16"),
    ):
        yield copy((2001, 2003), source, dtype, offset=1)
    for side in range(1, 8):
        yield conv((256, 16, side, side), 8, ("bfloat16", "float32", "bfloat8_b")[side % 3])
    yield conv((1000, 333, 1, 1), 1)
    yield conv((64, 3, 7, 7), 1)
    yield conv((512, 16, 3, 3), 32, layout="dense")
    yield conv((384, 1, 7, 7), 384, layout="dense")
    yield conv((256, 32, 3, 3), 4, layout="row_padded", block_h=12)
    yield conv((320, 80, 3, 3), 4, "bfloat8_b", layout="block_sharded", in_splits=8, out_splits=8)
    yield conv((2048, 1, 1, 4), 2048, layout="depthwise_broadcast", block_h=4)
    yield conv((512, 32, 4, 4), 8, transposed=True)


def scales() -> Iterator[Row]:
    """Pairs of rows, both far larger than the cache. The second has ten times the data, about 1 GiB."""
    for row in (
        lambda n: copy((1600 * n, 16384), "float32", "bfloat16"),
        lambda n: tilize((3200 * n, 16384), "bfloat16"),
        lambda n: tilize((1600 * n, 16384), "float32", "bfloat8_b"),
        lambda n: copy((1600 * n, 16384), "float32", order=(1, 0)),
        lambda n: conv((2400 * n, 80, 3, 3), 30),
    ):
        yield row(1)
        yield row(10)
