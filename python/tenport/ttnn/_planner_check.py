"""`python -m tenport.ttnn --check`: a short sweep in which ttnn's convolutions run, and their weights are read back."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch
import ttnn

from ._convolutions import as_preparation, prepared
from ._hand_over import ORIGINALS, Declined, upload
from ._releases import remember
from ._self_check import facts

# The op, the input's and the output's channels, the image's side, the kernel's, the stride and the groups.
_LAYERS = [
    ("conv2d", 3, 32, 320, 3, 2, 1),
    ("conv2d", 3, 96, 64, 4, 4, 1),
    ("conv2d", 24, 144, 28, 1, 1, 1),
    ("conv2d", 72, 72, 28, 3, 1, 72),
    ("conv2d", 40, 104, 160, 3, 1, 2),
    ("conv2d", 320, 288, 7, 3, 1, 1),
    ("conv1d", 80, 96, 400, 3, 2, 1),
    ("conv1d", 64, 64, 4096, 4, 1, 64),
    ("conv_transpose2d", 72, 40, 24, 2, 2, 1),
]
_CONFIGS = [
    (ttnn.DRAM_MEMORY_CONFIG, ttnn.ROW_MAJOR_LAYOUT, ttnn.bfloat16, None),
    (ttnn.DRAM_MEMORY_CONFIG, ttnn.TILE_LAYOUT, ttnn.bfloat8_b, None),
    (ttnn.L1_MEMORY_CONFIG, ttnn.TILE_LAYOUT, ttnn.bfloat16, None),
    (ttnn.DRAM_MEMORY_CONFIG, ttnn.ROW_MAJOR_LAYOUT, ttnn.bfloat8_b, ttnn.TensorMemoryLayout.BLOCK_SHARDED),
]


def check() -> int:
    """The exit status: 0 if the planner matches, 1 if it does not, and 2 if too little could be compared."""
    device = ttnn.open_device(device_id=0, l1_small_size=32768)
    try:
        probe = ttnn.from_torch(torch.rand(32, 32), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT)
        if facts(ttnn.from_device(upload(probe, device)))[-1] != facts(probe)[-1]:
            print("Nothing was checked: this device does not give back what is written to it.")
            return 2
        verdicts = Counter(_verdicts(device))
        print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
        passed = "different" not in verdicts
        if passed and verdicts["equal"] < 0.8 * verdicts.total():
            print("Too few layers could be compared, so there is no verdict.")
            return 2
        outcome = "Tenport will prepare" if passed else "ttnn will go on preparing"
        print(
            f"{outcome} convolution weights for this build and kind of chip. Remembered in {remember(device, passed)}"
        )
        return int(not passed)
    finally:
        ttnn.close_device(device)


def _verdicts(device: Any) -> Iterator[str]:
    for layer in _LAYERS:
        for config in _CONFIGS:
            try:
                verdict = "equal" if _is_equal(layer[0], _arguments(layer, config, device)) else "different"
            except Declined:
                verdict = "not planned"
            except RuntimeError:
                verdict = "not run by ttnn"
            print(
                f"{layer} {config[0].buffer_type.name}",
                *(each and each.name for each in config[1:]),
                verdict,
                flush=True,
            )
            # Each program keeps its tables in the small L1.
            device.clear_program_cache()
            yield verdict


def _is_equal(name: str, given: dict[str, Any]) -> bool:
    layer, dtype = as_preparation(name, given), given["conv_config"].weights_dtype
    raw = [(given[key], key == "bias_tensor") for key in ("weight_tensor", "bias_tensor") if given[key] is not None]
    hosts = [prepared(tensor, dtype, is_bias, name == "conv_transpose2d", layer) for tensor, is_bias in raw]
    _, own = ORIGINALS[name](**given, return_weights_and_bias=True)
    theirs = [facts(ttnn.from_device(tensor)) for tensor in own if tensor is not None]
    return theirs == [facts(ttnn.from_device(upload(host, given["device"]))) for host in hosts]


def _arguments(layer: tuple[Any, ...], config: tuple[Any, ...], device: Any) -> dict[str, Any]:
    (name, inputs, outputs, side, kernel, stride, groups), (memory, layout, dtype, shard_layout) = layer, config
    is_1d, padding = name == "conv1d", 0 if kernel == stride else kernel // 2
    sizes = {"kernel_size": kernel, "stride": stride, "padding": padding}
    if is_1d:
        sizes["input_length"] = side
    else:
        sizes = {key: (size, size) for key, size in sizes.items()} | {"input_height": side, "input_width": side}
    first, second = (inputs, outputs) if name == "conv_transpose2d" else (outputs, inputs)
    image = torch.zeros(1, 1 if is_1d else side, side, inputs)
    return sizes | {
        "input_tensor": ttnn.from_torch(image, ttnn.bfloat16, layout=layout, device=device, memory_config=memory),
        "weight_tensor": ttnn.from_torch(torch.randn(first, second // groups, 1 if is_1d else kernel, kernel)),
        "bias_tensor": None if is_1d else ttnn.from_torch(torch.randn(1, 1, 1, outputs)),
        "device": device,
        "in_channels": inputs,
        "out_channels": outputs,
        "batch_size": 1,
        "groups": groups,
        "conv_config": ttnn.Conv2dConfig(weights_dtype=dtype, shard_layout=shard_layout),
    }
