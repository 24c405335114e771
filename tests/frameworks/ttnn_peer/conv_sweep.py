"""Holds Tenport's weights and biases to those that ttnn's convolutions prepare for themselves, in bytes and shapes."""

import argparse
import json
import multiprocessing
import os
import random
import re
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

import tenport
import tenport.ttnn
from tenport.ttnn import _convolutions, _releases, _self_check

MOST_UNCHECKED = 0.1
SECONDS_FOR_A_STEP = 30


def facts(tensor):
    return [list(tensor.shape), list(tensor.padded_shape), tensor.dtype.name, zlib.crc32(peer.raw_bytes(tensor))]


def tensors(layer, dtype):
    """The weight, and the bias or None."""
    shapes = conv_cases.weight_shape(layer), (1, 1, 1, layer.out_channels)
    weight, bias = (ttnn.from_torch(torch.from_numpy(conv_cases.values(shape)).to(dtype)) for shape in shapes)
    return weight, bias if layer.has_bias else None


def convolved(layer, config, dtype, as_1d):
    return [facts(each) for each in conv_calls.convolve(*tensors(layer, dtype), layer, config, as_1d)]


def planned(layer, config, dtype):
    """Through the C planner's own arguments."""
    weight, bias = tensors(layer, dtype)
    options, shape = tenport.plan_conv_weights(layer, mock_chip.ARCH, **config)
    results = [(shape, tenport.prepare_conv_weights(weight, layer.groups, **options))]
    if bias is not None:
        options, shape = tenport.plan_conv_bias(layer, mock_chip.ARCH, **config)
        results.append((shape, tenport.prepare_conv_bias(bias, **options)))
    return [[list(shape), list(each.shape), each.dtype.upper(), zlib.crc32(each.raw())] for shape, each in results]


def dropped_in(layer, config, dtype):
    """None if the calls refuse. What they hand to ttnn must be right too."""
    weight, bias = tensors(layer, dtype)
    try:
        with mock_chip.uploads_kept_on_host(), warnings.catch_warnings(action="ignore"):
            results = [conv_calls.prepare_weights(tenport.ttnn, weight, layer, config)]
            results += [] if bias is None else [conv_calls.prepare_bias(tenport.ttnn, bias, layer, config)]
    except (ValueError, NotImplementedError, RuntimeError):
        return None
    return [facts(each) for each in results]


def installed(*case):
    tenport.ttnn.install()
    try:
        return convolved(*case)
    except RuntimeError as error:
        return repr(error)[:300]
    finally:
        tenport.ttnn.uninstall()


def judge(theirs, layer, config, dtype, as_1d):
    """A verdict, and what there is to say about it."""
    _self_check.require_same_conversions(True)
    try:
        results, refusal = {"the plan": planned(layer, config, dtype)}, None
    except (ValueError, NotImplementedError) as error:
        results, refusal = {}, str(error)
    results["the installed op"] = installed(layer, config, dtype, as_1d)
    # ttnn's preparation calls have no argument for the input's own channels, nor for a bias's output padding.
    if "input_channels" not in config and not (layer.has_bias and any(layer.output_padding)):
        if (ours := dropped_in(layer, config, dtype)) or not refusal:
            results["the drop-in"] = ours
    if wrong := [f"{name} gives {ours}" for name, ours in results.items() if ours != theirs]:
        return "DIFFERENT", f"{layer} {config}: ttnn gives {theirs}, but {wrong[0]}"
    return ("refused", refusal) if refusal else ("equal", "")


def work(cases, pipe):
    """Sends ttnn's result and then the verdict, so that a crash can be laid at the right door."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    for case in cases:
        try:
            theirs = convolved(*case)
        except RuntimeError as error:
            pipe.send(next((line for line in str(error).split("info:\n")[1:]), str(error)).splitlines()[0][:90])
            continue
        pipe.send(theirs)
        try:
            pipe.send(judge(theirs, *case))
        except Exception as error:
            pipe.send(("DIFFERENT", f"{case}: {error!r}"))


def verdicts_of(cases):
    """Some cases crash ttnn or make it loop, so a worker runs them, and another takes over when it dies."""
    worker = None

    def receive(seconds):
        nonlocal worker
        if ours.poll(seconds):
            try:
                return ours.recv()
            except EOFError:
                pass
        worker.kill()
        worker.join()
        worker = None

    for index, case in enumerate(cases):
        if worker is None:
            ours, its = multiprocessing.Pipe(duplex=False)
            worker = multiprocessing.get_context("fork").Process(target=work, args=(cases[index:], its), daemon=True)
            worker.start()
            its.close()
        if not isinstance(theirs := receive(SECONDS_FOR_A_STEP), list):
            yield "could not run", theirs or "ttnn crashes or loops", None
        else:
            # The verdict takes another run of ttnn's op.
            yield *(receive(4 * SECONDS_FOR_A_STEP) or ("DIFFERENT", f"{case}: Tenport crashes or loops")), theirs


def sweep(name, cases, record=None):
    """The number of equal cases, and of failures."""
    verdicts, causes = Counter(), Counter()
    for (layer, config, *_), (verdict, detail, theirs) in zip(cases, verdicts_of(cases), strict=True):
        verdicts[verdict] += 1
        if verdict == "DIFFERENT":
            print(verdict, detail, flush=True)
        elif verdict != "equal":
            causes[verdict, re.sub(r"\d+", "N", detail)] += 1
        elif record:
            results = dict(zip(("weight", "bias"), theirs, strict=False))
            print(json.dumps({"layer": layer, "config": config, **results}, separators=",:"), file=record)
    for (verdict, cause), count in sorted(causes.items()):
        print(f"{count:5} {verdict}: {cause}")
    unchecked = verdicts["refused"] + verdicts["could not run"]
    print(f"{name}, ttnn {_releases.release()} on {mock_chip.ARCH}: {dict(verdicts)}, {unchecked} unchecked")
    return verdicts["equal"], verdicts["DIFFERENT"] + (unchecked > MOST_UNCHECKED * len(cases))


def random_case(seed, is_recorded):
    layer, config = conv_cases.random_case(random.Random(seed))
    is_1d = layer.input_size[0] == layer.kernel_size[0] == 1
    return layer, config, torch.float32 if is_recorded or seed % 2 else torch.bfloat16, is_1d and seed % 3 > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", action="store_true", help="the layers of real models under every config")
    parser.add_argument("--cases", type=int, default=0, help="this many random cases")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--record", type=argparse.FileType("w"), help="where to write ttnn's results for those")
    arguments, totals = parser.parse_args(), []
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    torch.set_num_threads(1)
    # Otherwise ttnn would be compared with itself: on small layers, and in a release that is yet to pass.
    _convolutions.SMALL = dict.fromkeys(_convolutions.SMALL, 0)
    _releases.SWEPT += (_releases.release(),)
    if arguments.real:
        cases = [(layer, config, torch.bfloat16, layer.input_size[0] == 1) for layer, config in conv_cases.real_cases()]
        totals.append(sweep("real", cases))
    if arguments.cases:
        seeds = range(arguments.seed, arguments.seed + arguments.cases)
        totals.append(sweep("random", [random_case(seed, arguments.record) for seed in seeds], arguments.record))
    passed, failed = (sum(total[column] for total in totals) for column in (0, 1))
    print(f"{passed} passed, {failed} failed")
    return failed > 0 or passed == 0


if __name__ == "__main__":
    sys.exit(main())
