"""Unedited ttnn programs on mock chips, with and without `tenport.ttnn.install()`."""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parents[1]
PEER = ROOT / "tests/frameworks/ttnn_peer"
sys.path.insert(0, str(PEER))

import mock_mesh  # noqa: E402  # isort: skip
import torch  # noqa: E402
import ttnn  # noqa: E402
from huggingface_hub import hf_hub_download  # noqa: E402
from safetensors.torch import load_file  # noqa: E402

import tenport.ttnn  # noqa: E402

Call = Callable[[], object]
MOST_RATIO, MOST_SECONDS = 1.1, 20e-6


def figures(plain: float, ours: float) -> str:
    return f"{plain * 1e3:.0f} ms, installed {ours * 1e3:.0f} ms: {plain / ours:.2f}x"


def first_passes(rounds: int) -> None:
    """Each in a new process, so that the checks at first use count."""
    program = [PEER / "run_on_mock.py", ROOT / "examples/python/ttnn_models.py"]
    for model, target in ("mobilenet_v2", 2.5), ("resnet50", 1.4):
        times: list[list[float]] = [[], []]
        for _, (samples, runner) in itertools.product(
            range(rounds), zip(times, ([], ["-m", "tenport.ttnn"]), strict=True)
        ):
            printed = subprocess.check_output([sys.executable, *runner, *program, model], text=True)
            samples += map(float, re.findall(r"([\d.]+) ms", printed))
        print(f"{model}, first pass: {figures(*(median(each) / 1e3 for each in times))} (at least {target})")


def both_ways(call: Call, rounds: int, repeats: int = 1) -> tuple[float, float]:
    """The median seconds without and with Tenport, which take turns."""
    times: list[list[float]] = [[], []]
    for _, samples in itertools.product(range(rounds), times):
        if samples is times[1]:
            tenport.ttnn.install()
        for _ in range(repeats):
            start = time.perf_counter()
            call()
            samples.append(time.perf_counter() - start)
        tenport.ttnn.uninstall()
    return median(times[0]), median(times[1])


def language_model(rounds: int) -> None:
    """Every linear weight goes to one chip as bfloat8_b, transposed as `ttnn.linear` wants it."""
    stored = load_file(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors"))
    weights = {name: weight.clone() for name, weight in stored.items() if name.endswith("proj.weight")}
    device = mock_mesh.device.create_submesh(ttnn.MeshShape(1, 1))
    place = {"layout": ttnn.TILE_LAYOUT, "device": device, "memory_config": ttnn.DRAM_MEMORY_CONFIG}

    def load(folder: str) -> object:
        return [
            ttnn.as_tensor(w.T, ttnn.bfloat8_b, cache_file_name=f"{folder}/{n}", **place) for n, w in weights.items()
        ]

    with tempfile.TemporaryDirectory() as root:
        folders = (f"{root}/{number}" for number in itertools.count())
        plain, ours = both_ways(lambda: load(next(folders)), rounds)
        print(f"SmolLM2-135M, cold cache: {figures(plain, ours)} (at least 7)")
        plain, ours = both_ways(partial(load, f"{root}/0"), 3 * rounds)
        print(f"SmolLM2-135M, warm cache: {figures(plain, ours)}")


def tensor_calls(side: int, folder: str) -> Iterator[tuple[str, Call]]:
    mesh, tile, rows = mock_mesh.device, ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT
    mappers = {"": None, "replicas": ttnn.ReplicateTensorToMesh(mesh), "shards": ttnn.ShardTensorToMesh(mesh, 1)}
    wide = torch.randn(side, side)
    sources = {"float32": wide, "bfloat16": wide.bfloat16(), "bfloat16.T": wide.bfloat16().T, "float16": wide.half()}
    forms = [(ttnn.bfloat16, rows), (ttnn.bfloat16, tile), (ttnn.float32, tile), (ttnn.bfloat8_b, tile)]
    for (dtype, layout), (spread, mapper) in itertools.product(forms, mappers.items()):
        form, options = (
            f"[{side},{side}] {dtype.name} {layout.name} {spread}",
            {"layout": layout, "mesh_mapper": mapper},
        )
        for name, x in sources.items():
            yield f"from_torch {name} to {form}", partial(ttnn.from_torch, x, dtype, **options)
        placed = options | {"device": mesh, "memory_config": ttnn.DRAM_MEMORY_CONFIG}
        yield f"from_torch to {form} on the device", partial(ttnn.from_torch, sources["bfloat16"], dtype, **placed)
        cache = {"cache_file_name": f"{folder}/{side}{spread}"}
        yield f"as_tensor hit of {form}", partial(ttnn.as_tensor, wide, dtype, **placed, **cache)
        host = ttnn.from_torch(wide, dtype, **options)
        composer = mapper and ttnn.ConcatMeshToTensor(mesh, 1)
        yield f"to_torch of {form}", partial(ttnn.to_torch, host, mesh_composer=composer)
        for target in {ttnn.bfloat16, ttnn.float32, ttnn.bfloat8_b} - {dtype}:
            if target != ttnn.bfloat8_b or layout == tile or host.shape[-1] % 32 == 0:
                yield f"to_dtype {form} to {target.name}", partial(ttnn.to_dtype, host, target)
        if dtype != ttnn.bfloat8_b:
            yield f"to_layout from {form}", partial(ttnn.to_layout, host, rows if layout == tile else tile)
        yield f"Tensor.to the device, {form}", lambda host=host: host.to(mesh)


def convolution_calls(device: ttnn.MeshDevice) -> Iterator[tuple[str, Call]]:
    image = {
        "batch_size": 1,
        "input_height": 16,
        "input_width": 16,
        "stride": (1, 1),
        "padding": (0, 0),
        "dilation": (1, 1),
    }
    sizes = [
        (16, 1, 1),
        (96, 1, 1),
        (192, 1, 1),
        (512, 1, 1),
        (16, 3, 1),
        (32, 3, 1),
        (64, 3, 1),
        (32, 3, 32),
        (256, 3, 1),
    ]
    for (channels, kernel, groups), dtype in itertools.product(sizes, (ttnn.bfloat16, ttnn.bfloat8_b)):
        weight = ttnn.from_torch(torch.randn(channels, channels // groups, kernel, kernel), ttnn.bfloat16)
        bias = ttnn.from_torch(torch.randn(1, 1, 1, channels), ttnn.bfloat16)
        x = ttnn.from_torch(
            torch.randn(1, 16, 16, channels), ttnn.bfloat16, device=device, memory_config=ttnn.L1_MEMORY_CONFIG
        )
        layer = image | {
            "in_channels": channels,
            "out_channels": channels,
            "kernel_size": (kernel, kernel),
            "groups": groups,
        }
        layer |= {"device": device, "conv_config": ttnn.Conv2dConfig(weights_dtype=dtype)}
        name = f"{list(weight.shape)} to {dtype.name} on {device.get_num_devices()}"
        convolve = partial(ttnn.conv2d, input_tensor=x, return_weights_and_bias=True, **layer)
        yield f"conv2d {name}", partial(convolve, weight_tensor=weight, bias_tensor=bias)
        _, (ready, ready_bias) = convolve(weight_tensor=weight, bias_tensor=bias)
        yield f"conv2d, prepared, {name}", partial(convolve, weight_tensor=ready, bias_tensor=ready_bias)
        layer |= {"input_memory_config": x.memory_config(), "input_layout": x.layout, "input_dtype": x.dtype}
        yield f"prepare_conv_bias {name}", partial(ttnn.prepare_conv_bias, bias_tensor=bias, **layer)
        layer |= {"weights_format": "OIHW", "has_bias": True}
        yield f"prepare_conv_weights {name}", partial(ttnn.prepare_conv_weights, weight_tensor=weight, **layer)


def kinds_of_call(rounds: int) -> None:
    def is_slower(plain: float, ours: float) -> bool:
        return ours > max(plain * MOST_RATIO, plain + MOST_SECONDS)

    with tempfile.TemporaryDirectory() as folder:
        sized = [tensor_calls(side, folder) for side in SIDES]
        devices = mock_mesh.device, mock_mesh.device.create_submesh(ttnn.MeshShape(1, 1))
        ratios, slower = [], 0
        for name, call in itertools.chain(*sized, *map(convolution_calls, devices)):
            plain, ours = both_ways(call, rounds, 2)
            if is_slower(plain, ours):
                # Among so many rows, noise alone makes some slow.
                plain, ours = both_ways(call, 4 * rounds, 3)
            ratios.append(plain / ours)
            if is_slower(plain, ours):
                slower += 1
                print(f"slower: {name}: {plain * 1e6:.0f} us, installed {ours * 1e6:.0f} us", flush=True)
    print(f"{slower} of {len(ratios)} calls are both 10% and 20 us slower (none may be); speed-up {max(ratios):.0f}x")


SIDES = (32, 192, 384, 768, 1536)
PARTS = {"models": first_passes, "cache": language_model, "calls": kinds_of_call}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments.rounds)
