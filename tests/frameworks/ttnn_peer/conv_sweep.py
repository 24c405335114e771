"""Holds tenport.ttnn's weights and biases to those of ttnn's public calls, in bytes and shapes."""

import argparse
import json
import multiprocessing
import os
import random
import signal
import sys
import warnings
import zlib
from collections import Counter

import mock_chip  # isort: skip
import conv_calls
import conv_cases
import peer
import torch
import ttnn

import tenport.ttnn


def facts(tensor):
    return [list(tensor.shape), list(tensor.padded_shape), tensor.dtype.name, zlib.crc32(peer.raw_bytes(tensor))]


def in_a_child(call):
    """The call's result, or None if it raised, crashed or looped."""
    reader, writer = multiprocessing.Pipe(duplex=False)

    def work():
        signal.alarm(10)
        os.close(2)
        writer.send(call())

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    return reader.recv() if reader.poll() else None


def compare(prepare, values, layer, config):
    """A verdict, and ttnn's result if both libraries gave one."""
    source = ttnn.from_torch(values)

    def through(library):
        with mock_chip.uploads_kept_on_host():
            return facts(prepare(library, source, layer, config))

    tenport.ttnn._fallback._warned.clear()
    try:
        with warnings.catch_warnings(action="error"):
            ours = through(tenport.ttnn)
    except UserWarning:
        return "handed to ttnn", None
    except ValueError:
        # ttnn is not asked, because some of these kill it.
        return "refused", None
    try:
        is_sliced = not config.get("input_in_l1") or "slice_type" in config
        may_crash = is_sliced and (layer.transposed or "act_block_w_div" in config)
        theirs = in_a_child(lambda: through(ttnn)) if may_crash else through(ttnn)
    except RuntimeError:
        theirs = None
    if theirs is None:
        return "only ttnn fails", None
    if ours != theirs:
        print(f"{prepare.__name__} differs: {layer} {config}: {ours} against {theirs}")
    return "equal" if ours == theirs else "DIFFERENT", theirs


def tensors(layer, dtype):
    shapes = conv_cases.weight_shape(layer), (1, 1, 1, layer.out_channels)
    return [torch.from_numpy(conv_cases.values(shape)).to(dtype) for shape in shapes]


def check(layer, config, dtype, verdicts):
    (weight, bias), results = tensors(layer, dtype), {}
    for noun, prepare, values in (
        ("weight", conv_calls.prepare_weights, weight),
        ("bias", conv_calls.prepare_bias, bias),
    ):
        if noun == "weight" or layer.has_bias:
            verdict, results[noun] = compare(prepare, values, layer, config)
            verdicts[f"{noun} {verdict}"] += 1
    return results


def check_accepted(layer, config, verdicts):
    """Whether the convolution takes our weight and bias as they are, wherever it can run at all."""
    weight, bias = tensors(layer, torch.bfloat16)
    ours = conv_calls.prepare_weights(tenport.ttnn, weight, layer, config)
    our_bias = conv_calls.prepare_bias(tenport.ttnn, bias, layer, config) if layer.has_bias else None
    try:
        verdict = "DIFFERENT, prepared again" if conv_calls.convolve(ours, our_bias, layer, config) else "took ours"
    except RuntimeError:
        try:
            conv_calls.convolve(
                ttnn.from_torch(weight), ttnn.from_torch(bias) if layer.has_bias else None, layer, config
            )
            verdict = "DIFFERENT, refused ours"
        except RuntimeError:
            verdict = "cannot run the case"
    if "DIFFERENT" in verdict:
        print(f"the convolution {verdict}: {layer} {config}")
    verdicts[f"convolution {verdict}"] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", action="store_true", help="the layers of real models under eight configs")
    parser.add_argument("--cases", type=int, default=0, help="this many random cases")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--record", type=argparse.FileType("w"), help="where to write ttnn's results for those")
    arguments, verdicts = parser.parse_args(), Counter()
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    if arguments.real:
        for layer, config in conv_cases.real_cases():
            check(layer, config, torch.bfloat16, verdicts)
            check_accepted(layer, config, verdicts)
        unplanned = sum(count for verdict, count in verdicts.items() if "handed" in verdict or "refused" in verdict)
        verdicts["DIFFERENT, real but not planned"] = unplanned
        print(f"real, on {mock_chip.ARCH}:", dict(+verdicts))
    totals, verdicts = verdicts, Counter()
    for seed in range(arguments.seed, arguments.seed + arguments.cases):
        layer, config = conv_cases.random_case(random.Random(seed))
        dtype = torch.float32 if arguments.record or seed % 2 else torch.bfloat16
        results = check(layer, config, dtype, verdicts)
        if arguments.record and all(results.values()):
            print(json.dumps({"layer": layer, "config": config, **results}, separators=",:"), file=arguments.record)
    print(f"random, on {mock_chip.ARCH}:", dict(verdicts))
    totals += verdicts
    passed, failed = (sum(n for verdict, n in totals.items() if word in verdict) for word in ("equal", "DIFFERENT"))
    print(f"{passed} passed, {failed} failed")
    return failed > 0 or passed == 0


if __name__ == "__main__":
    sys.exit(main())
