"""The diff on pretrained models: faults in bfloat16 against float32, and torch against other runtimes."""

import copy
import random

import pytest
import torch
import tvm
from op_trials import trials
from real_models import KINDS, computes, dump, load, run, sample, spoiling
from tvm.relax.frontend.torch import from_exported_program

import tenport

SCOPE = "layer2.1.conv1"


@pytest.mark.parametrize(("name", "kinds"), [("resnet18", KINDS), ("distilgpt2", ["edge", "epsilon"])])
def test_seeded_faults_are_found(name, kinds):
    results = list(trials(name, 0, kinds, "outputs"))
    assert [each.named for each in results] == [each.faulty for each in results], results


def test_one_repaired_run_finds_three_faults(tmp_path):
    rng, ops = random.Random(0), []
    x, model = sample("resnet18", rng), load("resnet18", torch.bfloat16)
    with tenport.after_op(lambda op: computes(op) and ops.append(op.index)):
        golden = dump(load("resnet18"), x, tmp_path)
    with spoiling(ops[5], "nan", rng), spoiling(ops[30], "tile", rng), spoiling(ops[50], "scale", rng):
        with tenport.diff_live(golden, repair=True) as found:
            run(model, x)
        with pytest.raises(AssertionError, match=f"The culprit is op {ops[5]},"), tenport.diff_live(golden):
            run(model, x)
    assert [op.index for op in found.culprits] == [ops[5], ops[30], ops[50]]


@pytest.fixture(scope="module")
def image():
    return sample("resnet18", random.Random(0))[..., :64, :64].contiguous()


@pytest.fixture(scope="module")
def golden(image, tmp_path_factory):
    return dump(load("resnet18"), image, tmp_path_factory.mktemp("golden"))


@pytest.fixture(scope="module")
def exported(image):
    return torch.export.export(copy.deepcopy(load("resnet18")), (image,))


def corrupted(weight):
    """One of its 147,456 values has the other sign."""
    weight = weight.copy()
    weight.flat[abs(weight).argmax()] *= -1
    return weight


def readers(folder, weight):
    """The indices of the ops that have this input."""
    hooks, found = tenport.Hooks(), []

    @hooks.after_op
    def note(op):
        if any(each.shape == weight.shape and (each.fetch().to_numpy() == weight).all() for each in op.inputs):
            found.append(op.index)

    hooks.replay(folder)
    return found


def check(golden, folder, run_with):
    weight = load("resnet18").get_submodule(SCOPE).weight.detach().numpy()
    for name, values in {"sound": weight, "faulty": corrupted(weight)}.items():
        with tenport.global_hooks.dump(folder / name, mode="values"):
            run_with(values)
    sound, faulty = (tenport.diff(golden, folder / name) for name in ("sound", "faulty"))
    print(sound, faulty, sep="\n\n")
    assert sound.passed and sum(op.verdict == "sound" for op in sound.ops) >= 30, sound
    assert faulty.culprit.index in readers(folder / "faulty", corrupted(weight)), faulty
    assert "conv" in faulty.culprit.name.lower()


def test_a_corrupted_weight_is_found_in_tvm(golden, image, exported, tmp_path):
    module, parameters = tvm.relax.frontend.detach_params(from_exported_program(exported, keep_params_as_input=True))
    vm = tvm.relax.VirtualMachine(tvm.compile(tvm.relax.get_pipeline("zero")(module), "llvm"), tvm.cpu())
    right = load("resnet18").get_submodule(SCOPE).weight.detach().numpy()

    def run_with(weight):
        arrays = [each.numpy() for each in parameters["main"]]
        arrays = [weight if each.shape == right.shape and (each == right).all() else each for each in arrays]
        with tenport.trace.tvm(vm):
            vm["main"](*map(tvm.runtime.tensor, [image.numpy(), *arrays]))

    check(golden, tmp_path, run_with)


def test_a_corrupted_weight_is_found_in_onnx_runtime(golden, image, exported, tmp_path):
    model = torch.onnx.export(exported, optimize=False, verbose=False).model_proto
    [stored] = [each for each in model.graph.initializer if each.name == f"{SCOPE}.weight"]

    def run_with(weight):
        stored.raw_data = weight.tobytes()
        tenport.trace.onnxruntime(model).run(None, {model.graph.input[0].name: image.numpy()})

    check(golden, tmp_path, run_with)
