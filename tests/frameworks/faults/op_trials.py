"""Spoils single ops in bfloat16 runs of real models, and asks the diff against float32 for the culprit."""

import random
import tempfile
from typing import NamedTuple
from unittest import mock

import torch
from real_models import NORMS, computes, dump, epsilon_that_matters, load, sample, spoiling

import tenport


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
