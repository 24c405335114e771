"""tenport.ttnn beside ttnn's public preparation call, whole calls on a mock chip, for 60 layers of real models."""

import argparse
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/frameworks/ttnn_peer"))

import mock_chip  # isort: skip
import conv_calls
import conv_cases
import peer
import torch
import ttnn
from harness import interleave

import tenport.ttnn

# ttnn's call refuses block floats for an input in DRAM. Models hand it float32 for those.
JOBS = {
    "bfloat16": (torch.bfloat16, {"weights_dtype": "bfloat16"}, 8),
    "bfloat8_b": (torch.float32, {"weights_dtype": "bfloat8_b", "input_in_l1": True}, 20),
}


def seconds(layer: tenport.ConvLayer, source: torch.dtype, config: dict[str, object], rounds: int) -> list[float]:
    """Tenport's median time and ttnn's, from the same ttnn tensor to the one that is uploaded."""
    weight = ttnn.from_torch(torch.randn(conv_cases.weight_shape(layer)).to(source))
    arguments = conv_calls.weight_arguments(layer, config) | {"weight_tensor": weight}
    calls = {lib.__name__: partial(conv_calls.weight_call(lib, layer), **arguments) for lib in (tenport.ttnn, ttnn)}
    ours, theirs = (peer.raw_bytes(call()) for call in calls.values())
    if ours.tobytes() != theirs.tobytes():
        raise AssertionError(f"{layer}: ttnn gives other bytes")
    # Layers are prepared one after another, so a sample is a few calls in a row.
    repeats = min(20, max(1, (4 << 20) // ours.nbytes))
    return [timing.median for timing in interleave(calls, rounds, repeats).values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dtypes", nargs="*", default=list(JOBS), help=f"any of {', '.join(JOBS)}; by default both")
    parser.add_argument("--rounds", type=int, default=9, help="samples of each contender")
    arguments = parser.parse_args()
    for dtype in arguments.dtypes:
        source, config, target = JOBS[dtype]
        print(f"\n## {dtype} (median ms)\n\n| model | weight | Tenport | ttnn | speed-up |\n{'| --- ' * 5}|")
        times = []
        for model, layers in conv_cases.MODELS.items():
            for layer in layers:
                with mock_chip.uploads_kept_on_host():
                    ours, theirs = seconds(layer, source, config, arguments.rounds)
                times.append((ours, theirs))
                shape = list(conv_cases.weight_shape(layer))
                print(
                    f"| {model} | {shape} | {ours * 1e3:.3g} | {theirs * 1e3:.3g} | {theirs / ours:.1f} |", flush=True
                )
        ratios = [theirs / ours for ours, theirs in times]
        print(f"\n- geometric mean: {geometric_mean(ratios):.1f}, target at least {target}")
        print(f"- slowest layer: {min(ratios):.1f}, target at least 1")
        print(
            "- all layers together: {:.3g} ms against {:.4g} ms".format(
                *(sum(t) * 1e3 for t in zip(*times, strict=True))
            )
        )


if __name__ == "__main__":
    main()
