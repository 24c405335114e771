"""tenport.ttnn beside ttnn's public preparation call, whole calls on a mock chip, for 60 layers of real models."""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/frameworks/ttnn_peer"))

import mock_chip  # isort: skip
import conv_calls
import conv_cases
import numpy as np
import peer
import torch
import ttnn

import tenport.ttnn

# ttnn's call refuses block floats for an input in DRAM. Models hand it float32 for those.
JOBS = {
    "bfloat16": (torch.bfloat16, {"weights_dtype": "bfloat16"}, 10),
    "bfloat8_b": (torch.float32, {"weights_dtype": "bfloat8_b", "input_in_l1": True}, 25),
}


def measure(source: torch.dtype, config: dict[str, object], rounds: int) -> list[list[float]]:
    """Tenport's median time for each layer, and ttnn's: from the same ttnn tensor to the one that is uploaded.

    As when a model starts, a pass prepares each layer once. The libraries take turns.
    """
    passes: list[list[Callable[[], ttnn.Tensor]]] = [[], []]
    for layer in conv_cases.REAL_LAYERS:
        weight = ttnn.from_torch(torch.randn(conv_cases.weight_shape(layer)).to(source))
        arguments = conv_calls.weight_arguments(layer, config) | {"weight_tensor": weight}
        for calls, library in zip(passes, (tenport.ttnn, ttnn), strict=True):
            calls.append(partial(conv_calls.weight_call(library, layer), **arguments))
        if not np.array_equal(*(peer.raw_bytes(calls[-1]()) for calls in passes)):
            raise AssertionError(f"{layer}: ttnn gives other bytes")
    samples = np.array([[[seconds(call) for call in calls] for calls in passes] for _ in range(rounds)])
    return np.median(samples, axis=0).tolist()


def seconds(call: Callable[[], ttnn.Tensor]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dtypes", nargs="*", default=list(JOBS), help=f"any of {', '.join(JOBS)}; by default both")
    parser.add_argument("--rounds", type=int, default=5, help="passes of each library")
    arguments = parser.parse_args()
    for dtype in arguments.dtypes:
        source, config, target = JOBS[dtype]
        print(f"\n## {dtype} (median ms)\n\n| model | weight | Tenport | ttnn | speed-up |\n{'| --- ' * 5}|")
        with mock_chip.uploads_kept_on_host():
            ours, theirs = measure(source, config, arguments.rounds)
        layers = [(model, layer) for model, layers in conv_cases.MODELS.items() for layer in layers]
        ratios = [slow / fast for fast, slow in zip(ours, theirs, strict=True)]
        for (model, layer), fast, slow, ratio in zip(layers, ours, theirs, ratios, strict=True):
            shape = list(conv_cases.weight_shape(layer))
            print(f"| {model} | {shape} | {fast * 1e3:.3g} | {slow * 1e3:.4g} | {ratio:.1f} |")
        print(f"\n- geometric mean: {geometric_mean(ratios):.1f}, target at least {target}")
        print(f"- slowest layer: {min(ratios):.1f}, target at least 1; {sum(ratio < 1 for ratio in ratios)} are below")
        print(f"- all layers together: {sum(ours) * 1e3:.0f} ms against {sum(theirs) * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
