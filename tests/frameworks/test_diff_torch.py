"""Small torch programs whose faults lie in their results, with torch as the reference and without one."""

import pytest
import torch
from torch.nn import functional

import tenport

torch.manual_seed(0)
X, SQUARE = torch.randn(4, 16, 64), torch.randn(64, 64)
TRUNK, HEADS = torch.nn.Linear(64, 64), [torch.nn.Linear(64, 10), torch.nn.Linear(64, 4)]


def heads(first=lambda x: x):
    def program():
        shared = TRUNK(X).relu()
        return first(HEADS[0](shared)), HEADS[1](shared)

    return program


def written(offset):
    return lambda: torch.zeros(4, 32, 64)[:, offset : offset + 16].copy_(TRUNK(X))


def decoded(steps):
    def program():
        x = X
        for _ in range(steps):
            bool((x := TRUNK(x)).argmax(-1).min() < 0)

    return program


class Gate(torch.nn.Module):
    def __init__(self, first, second):
        super().__init__()
        self.gate, self.up = first, second

    def forward(self, x):
        return self.gate(x).sigmoid() * self.up(x)


OTHER, NORM = torch.nn.Linear(64, 64), torch.nn.BatchNorm1d(64).eval()
NORM.running_var.uniform_(0.5, 2)
GATES = Gate(TRUNK, OTHER), Gate(OTHER, TRUNK)
NORMED = torch.nn.Sequential(TRUNK, NORM), torch.nn.Sequential(torch.nn.utils.fuse_linear_bn_eval(TRUNK.eval(), NORM))
FAULTS = {
    "a first result lacks its last op": (heads(torch.sigmoid), heads()),
    "a first result has another op": (heads(), heads(lambda x: x.softmax(-1))),
    "a first result is overwritten": (heads(), heads(lambda x: x.mul_(2))),
    "argmin for argmax": (heads(lambda x: x.argmax(-1)), heads(lambda x: x.argmin(-1))),
    "another token": (lambda: TRUNK(X)[:, 0], lambda: TRUNK(X)[:, -1]),
    "no slice": (lambda: TRUNK(X)[:, -1], lambda: TRUNK(X)),
    "an extra slice": (lambda: TRUNK(X), lambda: TRUNK(X)[:, :-1]),
    "a transposed product": (lambda: TRUNK(SQUARE) @ SQUARE.T, lambda: SQUARE @ TRUNK(SQUARE).T),
    "a last write in another place": (written(0), written(1)),
    "a step too few": (decoded(4), decoded(3)),
}
SOUND = {
    "a folded norm": (lambda: NORMED[0](SQUARE), lambda: NORMED[1](SQUARE)),
    "a view in place": (lambda: TRUNK(X).unsqueeze(0), lambda: TRUNK(X).unsqueeze_(0)),
    "softmax by hand": (lambda: TRUNK(X).softmax(-1), lambda: functional.normalize(TRUNK(X).exp(), 1, -1)),
    "a softmax of large logits": (lambda: (X + 50).softmax(-1), lambda: (X.bfloat16() + 50).softmax(-1)),
    "a ReLU that leaves little": (lambda: (X - 2.5).relu(), lambda: (X.bfloat16() - 2.5).relu()),
}


def diffs(folder, *programs):
    for side, program in zip(["golden", "actual"], programs, strict=True):
        with torch.no_grad(), tenport.global_hooks.dump(folder / side), tenport.trace.torch():
            program()
    return [tenport.diff(folder / "golden", folder / "actual", **options) for options in ({}, {"reference": None})]


@pytest.mark.parametrize("name", FAULTS | SOUND)
def test_the_verdict(name, tmp_path):
    for found in diffs(tmp_path, *(FAULTS | SOUND)[name]):
        assert found.passed == (name in SOUND), found


def test_swapped_weights_are_blamed_on_their_module(tmp_path):
    assert [found.culprit.scope for found in diffs(tmp_path, lambda: GATES[0](X), lambda: GATES[1](X))] == ["gate"] * 2


def norm_by_hand(correction):
    def norm(x, mean, variance, momentum):
        mean.lerp_(x.mean((0, 2)), momentum)
        variance.lerp_(x.var((0, 2), correction=correction), momentum)
        return NORMS["batch"](x, None, None, momentum)

    return norm


NORMS = {
    "batch": lambda x, *state: functional.batch_norm(x, *state[:2], training=True, momentum=state[2]),
    "instance": lambda x, *state: functional.instance_norm(x, *state[:2], momentum=state[2]),
    "whole": lambda *arguments: torch.inference_mode()(NORMS["instance"])(*arguments),
    "declared": lambda x, *state: torch._native_batch_norm_legit(x, None, None, *state[:2], True, state[2], 1e-5)[0],
    "statistics alone": lambda x, *state: x - torch.batch_norm_update_stats(x, *state)[0][:, None],
}


def trained(norm, momentum=0.1, dtype=torch.float32, steps=1):
    x, weight, mean, variance = (each.to(dtype) for each in (X, SQUARE / 8, torch.zeros(16), torch.ones(16)))
    return lambda: [norm(x @ weight, mean, variance, momentum).relu() for _ in range(steps)]


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("steps", [1, 2])
def test_running_statistics_are_compared(name, steps, tmp_path):
    for is_sound, change in (True, {"dtype": torch.bfloat16}), (False, {"momentum": 0.2}):
        programs = trained(NORMS[name], steps=steps), trained(NORMS[name], steps=steps, **change)
        for found in diffs(tmp_path / str(is_sound), *programs):
            assert found.passed if is_sound else found.culprit.name.endswith(".update"), found
            assert "golden weight" not in str(found)


@pytest.mark.parametrize("correction", [0, 1])
def test_statistics_by_hand_need_the_unbiased_variance(correction, tmp_path):
    for found in diffs(tmp_path, trained(NORMS["batch"]), trained(norm_by_hand(correction))):
        assert found.passed if correction else found.culprit.name == "aten.var", found


def compiled(function, backend):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=True) if backend else function


def without_mean(x, mean, variance, momentum):
    variance.lerp_(x.var((0, 2)), momentum)
    return NORMS["batch"](x, None, None, momentum)


@pytest.mark.parametrize("golden", [None, "eager", "aot_eager"])
@pytest.mark.parametrize("actual", [None, "eager", "aot_eager"])
def test_a_compiled_norm_has_its_statistics_compared(golden, actual, tmp_path):
    ports = {"sound": (NORMS["batch"], 0.1), "momentum": (NORMS["batch"], 0.2), "mean": (without_mean, 0.1)}
    for name, (norm, momentum) in ports.items():
        programs = trained(compiled(NORMS["batch"], golden)), trained(compiled(norm, actual), momentum)
        for found in diffs(tmp_path / name, *programs):
            assert found.passed == (name == "sound"), found


@pytest.mark.parametrize("offset", [0, 5e-6, 1e-2])
def test_a_running_mean_may_be_all_rounding(offset, tmp_path):
    def centred(dims, offset):
        return lambda x, *state: NORMS["batch"](x - x.mean(dims[0], True).mean(dims[1], True) + offset, *state)

    for found in diffs(tmp_path, trained(centred((0, 2), 0)), trained(compiled(centred((2, 0), offset), "eager"))):
        assert found.passed == (offset < 1e-5), found


def test_a_graph_has_many_updates(tmp_path):
    def deep(backend):
        torch.manual_seed(0)
        layers = [layer for _ in range(20) for layer in (torch.nn.BatchNorm1d(64), torch.nn.Softplus())]
        model = compiled(torch.nn.Sequential(*layers), backend)
        return lambda: model(SQUARE)

    for found in diffs(tmp_path, deep(None), deep("eager")):
        assert found.passed, found


class Remembering(torch.nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        if self.factor:
            self.memory = x.sum(0) * self.factor
        return x.sin()


@pytest.mark.parametrize("backend", [None, "eager"])
@pytest.mark.parametrize("factor", [0, 1, 2])
def test_state_that_a_graph_returns_is_compared(backend, factor, tmp_path):
    golden, actual = compiled(Remembering(2), "eager"), compiled(Remembering(factor), backend)
    for found in diffs(tmp_path, lambda: golden(X).relu(), lambda: actual(X).relu()):
        assert found.passed == (factor == 2), found


@pytest.mark.parametrize("factor", [1.0, 2.0])
def test_each_tensor_that_an_op_writes_is_compared(factor, tmp_path):
    def step(factor):
        state = [X.clone(), SQUARE.clone()]
        return lambda: (torch._foreach_mul_(state, [3.0, factor]), state[0].relu())

    for found in diffs(tmp_path, step(2.0), step(factor)):
        assert found.passed == (factor == 2), found
