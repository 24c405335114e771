"""Times `as_tensor` to bfloat8_b on a mock chip, for all linear weights of a real model, with and without a cache."""

import argparse
import filecmp
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/frameworks/ttnn_peer"))

import mock_chip  # isort: skip
import ttnn
from huggingface_hub import hf_hub_download

import tenport
import tenport.ttnn

LEAST_COLD_SPEEDUP, MOST_WARM_RATIO = 5.0, 1.2
WARM_PASSES = 5


def load_model(as_tensor: Callable[..., Any], weights: dict[str, Any], cache: Path) -> float:
    """The seconds that it takes to put every weight on the device, transposed as `ttnn.linear` wants it."""
    place = {"layout": ttnn.TILE_LAYOUT, "device": mock_chip.device(), "memory_config": ttnn.DRAM_MEMORY_CONFIG}
    start = time.perf_counter()
    uploaded = [as_tensor(w.T, ttnn.bfloat8_b, cache_file_name=cache / name, **place) for name, w in weights.items()]
    seconds = time.perf_counter() - start
    del uploaded
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    checkpoint = tenport.load(hf_hub_download(arguments.model, "model.safetensors"))
    weights = {
        name: tensor.to_torch(copy=True)
        for name, tensor in checkpoint.items()
        if isinstance(tensor, tenport.Tensor) and tensor.ndim == 2 and "embed" not in name
    }

    calls = {"ttnn": ttnn.as_tensor, "Tenport": tenport.ttnn.as_tensor}
    times: dict[tuple[str, str], list[float]] = {}
    for _ in range(arguments.rounds):
        with tempfile.TemporaryDirectory() as folder:
            for state in ["cold"] + ["warm"] * WARM_PASSES:
                for name, call in calls.items():
                    times.setdefault((state, name), []).append(load_model(call, weights, Path(folder, name)))
            theirs, ours = (Path(folder, name) for name in calls)
            equal = filecmp.cmpfiles(theirs, ours, [file.name for file in theirs.iterdir()], shallow=False)[0]
            if len(equal) != len(weights):
                sys.exit(f"Only {len(equal)} of {len(weights)} cache files are equal.")

    values = sum(weight.numel() for weight in weights.values())
    print(f"{arguments.model}: {len(weights)} weights, {values / 1e6:.0f} million values, equal cache files")
    cold, warm = ([statistics.median(times[state, name]) for name in calls] for state in ("cold", "warm"))
    speedup, ratio = cold[0] / cold[1], warm[1] / warm[0]
    print(f"cold: ttnn {cold[0]:.3f} s, Tenport {cold[1]:.3f} s: {speedup:.1f}x faster (at least {LEAST_COLD_SPEEDUP})")
    print(f"warm: ttnn {warm[0]:.3f} s, Tenport {warm[1]:.3f} s: {ratio:.2f}x the time (at most {MOST_WARM_RATIO})")


if __name__ == "__main__":
    main()
