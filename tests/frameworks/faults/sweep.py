"""Puts seeded faults into bfloat16 runs of real models, and counts how often the diff against float32 names the op."""

import argparse
import itertools
import random
import sys
import tempfile
from typing import NamedTuple
from unittest import mock

import torch
from real_models import KINDS, NORMS, computes, dump, epsilon_that_matters, load, sample, spoiling

import tenport

MODELS = ["resnet18", "distilgpt2"]


class Trial(NamedTuple):
    kind: str
    # The op at fault and the one that was named, by index. None for a sound run.
    faulty: int | None
    named: int | None
    note: str


def trials(name, seed, kinds, mode="values"):
    """A sound run on the seed's input, and then one with each kind of fault in an op that the seed picks."""
    rng, model, ops = random.Random(seed), load(name, torch.bfloat16), []
    x = sample(name, rng)
    with tempfile.TemporaryDirectory() as golden:
        dump(load(name), x, golden, mode)

        def trial(kind, faulty, fault):
            with tempfile.TemporaryDirectory() as actual, fault:
                found = tenport.diff(golden, dump(model, x, actual, mode))
            assert found.culprit or found.passed, found
            op = found.ops[faulty] if faulty is not None else found.culprit
            note = f"{op.name} in {op.scope}: {op.error:.2%} off, after {op.carried_error:.2%}" if op else ""
            return Trial(kind, faulty, found.culprit and found.culprit.index, note)

        yield trial("sound", None, tenport.after_op(lambda op: computes(op) and ops.append((op.index, op.scope))))
        for kind in kinds:
            if kind == "epsilon":
                scope, module = rng.choice([each for each in model.named_modules() if isinstance(each[1], NORMS)])
                fault = mock.patch.object(module, "eps", epsilon_that_matters(model, module, x))
                yield trial(kind, next(index for index, each in ops if each == scope), fault)
            else:
                index, _ = rng.choice(ops)
                yield trial(kind, index, spoiling(index, kind, rng))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first; the rule was chosen on those from 1000")
    parser.add_argument("--inputs", type=int, default=5, help="for each model, each with a sound run")
    parser.add_argument("--faults", type=int, default=4, help="for each input")
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--mode", default="values", choices=["values", "outputs", "files"])
    arguments, kinds, results = parser.parse_args(), itertools.cycle(KINDS), []
    for name, seed in itertools.product(arguments.models, range(arguments.seed, arguments.seed + arguments.inputs)):
        for each in trials(name, seed, list(itertools.islice(kinds, arguments.faults)), arguments.mode):
            results.append(each)
            verdict = "right" if each.named == each.faulty else f"WRONG: named {each.named}"
            print(f"{name} seed {seed} {each.kind:8} op {each.faulty} {verdict}  {each.note}", flush=True)
    faults, sound = ([each for each in results if (each.kind == "sound") == which] for which in (False, True))
    right, alarms = sum(each.named == each.faulty for each in faults), sum(each.named is not None for each in sound)
    print(f"The culprit is right for {right} of {len(faults)} faults. {alarms} of {len(sound)} sound runs name one.")
    return right < 0.95 * len(faults) or alarms > 0


if __name__ == "__main__":
    sys.exit(main())
