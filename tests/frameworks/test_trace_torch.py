"""tenport.trace.torch(), with torch's own results as the oracle."""

import contextlib
import math
import sys

import pytest
import torch
from torch import nn
from traced import named, recording, unproduced

import tenport


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, stride=2), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        x, self.line = self.stem(x).mean((2, 3)), sys._getframe().f_lineno
        return self.head(x)


@pytest.fixture
def model():
    torch.manual_seed(0)
    return Block().eval()


@contextlib.contextmanager
def traced(*points):
    with recording(*points) as ops, tenport.trace.torch():
        yield ops


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("entry", ["__call__", "forward"])
def test_a_model(model, mode, entry):
    x = torch.randn(2, 3, 9, 9)
    with mode(), traced() as ops:
        y = getattr(model, entry)(x)
    assert torch.equal(y, model(x)) and torch.equal(ops[-1].outputs[0].values.to_torch(), y)
    conv, relu, mean = (named(ops, part) for part in ("conv", "relu_", "mean"))
    assert torch.equal(conv.outputs[0].values.to_torch(), model.stem[0](x))
    assert [op.scope for op in (conv, relu, mean, ops[-1])] == ["stem.0", "stem.2", "", "head"]
    assert conv.location == mean.location == f"{__file__}:{model.line}"
    assert [each.name for each in conv.inputs] == ["input", "weight", "bias"] and conv.attributes["stride"] == (2, 2)
    assert named(ops, "batch_norm").attributes["eps"] == 1e-5 and relu.inputs[0].direction == "in_place"
    assert [op.index for op in ops] == list(range(len(ops)))
    assert mean.inputs[0].id == relu.outputs[0].id
    # The input, the parameters and the norm's two statistics.
    assert len(unproduced(ops)) == 1 + len(list(model.parameters())) + 2


def test_a_backward_pass(model):
    x = torch.randn(2, 3, 9, 9)
    expected = torch.autograd.grad(model(x).sum(), model.stem[0].weight)[0]
    with traced() as ops:
        model(x).sum().backward()
    assert torch.equal(named(ops, "convolution_backward").outputs[0].values.to_torch(), expected)


def test_lists_destinations_and_scalars():
    a, b, out = torch.ones(2), torch.zeros(3), torch.zeros(5)
    with traced() as ops:
        torch.cat([a, b], out=out).split(2)
        torch._foreach_add_([a, b], 1)
        a.masked_fill(a > 0, -math.inf).sum().item()
    cat, split, add = ops[:3]
    assert [each.name for each in cat.inputs] == ["tensors[0]", "tensors[1]"]
    assert [output.values.to_torch().tolist() for output in split.outputs] == [[1, 1], [0, 0], [0]]
    assert [output.values.to_torch().tolist() for output in add.outputs] == [[2, 2], [1, 1, 1]]
    assert named(ops, "masked_fill").attributes == {"value": -math.inf} and ops[-1].outputs == ()


def test_before_an_op_and_after_one_that_fails():
    x = torch.ones(2, 3)
    with traced("before_op", "after_op") as ops:
        x.nonzero()
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            x @ x
    before, after, _, failed = ops
    assert before.outputs[0].unknown_shape and before.outputs[0].id == after.outputs[0].id
    assert (after.outputs[0].shape, after.failure) == ((6, 2), None)
    assert "cannot be multiplied" in failed.failure and failed.outputs[0].values is None


def test_what_has_no_values_is_announced_without():
    with traced() as ops:
        fresh = torch.empty(4)
        fresh[:2].fill_(1)
        fresh.resize_(100)
        torch.ones(2, device="meta")
        torch.ones(2).to_sparse()
    has_values = [op.outputs[0].values is not None for op in ops]
    assert has_values == [False, False, True, False, False, True, False] and ops[-1].outputs[0].shape == (2,)


def test_a_replacement_flows_on_but_never_into_a_weight(model):
    hooks, x, weight = tenport.Hooks(), torch.randn(2, 3, 9, 9), model.head.weight.clone()

    @hooks.after_op
    def zero(op):
        if op.name == "aten.relu_":
            op.outputs[0].replace(torch.zeros(op.outputs[0].shape))
        if op.name == "aten.t":
            with pytest.raises(NotImplementedError, match="no replacements"):
                op.outputs[0].replace(torch.zeros(op.outputs[0].shape))

    with tenport.trace.torch(hooks=hooks):
        y = model(x)
    assert torch.equal(y, model.head.bias.expand(2, 2)) and torch.equal(model.head.weight, weight)


def test_a_callback_stops_the_model_and_the_trace_ends(model):
    hooks = tenport.Hooks()
    with pytest.raises(ZeroDivisionError), hooks.after_op(lambda op: 1 / 0), tenport.trace.torch(hooks=hooks):
        model(torch.randn(2, 3, 9, 9))
    assert not torch._C._len_torch_dispatch_stack()


@pytest.mark.parametrize("is_warm", [False, True])
def test_compiled_code_stays_compiled_and_is_one_op(model, is_warm):
    def doubling(graph, _):
        graphs.append(graph)
        return lambda *arguments: [2 * y for y in graph(*arguments)]

    torch.compiler.reset()
    x, graphs = torch.randn(2, 3, 9, 9), []
    expected = model.head(2 * model.stem(x).mean((2, 3)))
    model.stem = torch.compile(model.stem, backend=doubling, fullgraph=True)
    if is_warm:
        model(x)
    with traced() as ops:
        y = model(x)
    region, mean = ops[:2]
    assert torch.equal(y, expected) and torch.equal(model(x), expected) and len(graphs) == 1
    assert (region.name, region.scope, mean.name) == ("torch.compile", "stem", "aten.mean")
    assert torch.equal(region.outputs[0].values.to_torch(), model.stem(x)) and mean.inputs[0].id == region.outputs[0].id


def test_a_compiled_graph_writes_an_input_and_has_a_backward_pass():
    @torch.compile(backend="aot_eager", fullgraph=True)
    def step(x, count):
        count.add_(1)
        return x.sin()

    x, count = torch.arange(3.0, requires_grad=True), torch.zeros(1)
    with traced() as ops:
        step(x, count).sum().backward()
    graph, update = ops[:2]
    assert update.name == "torch.compile.update" and update.inputs[0].id == graph.outputs[-1].id
    assert update.inputs[1].direction == "in_place" and update.outputs[0].values.item() == count.item() == 1
    assert torch.equal(named(ops, "compile.backward").outputs[0].values.to_torch(), x.cos())


@pytest.mark.parametrize("rows", [1, 512])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_write_that_leaves_no_version_is_announced(rows, dtype, mode):
    def backend(graph, _):
        return lambda *arguments: (cache.data[0, :1].fill_(2), graph(*arguments))[1]

    torch.compiler.reset()
    with mode():
        cache, unchanged = torch.zeros(rows, 512, dtype=dtype), torch.full((rows, 512), math.nan)
        with traced() as ops:
            torch.compile(lambda: cache.float() + unchanged, backend=backend)()
    assert [op.name for op in ops] == ["torch.compile", "torch.compile.update"]
    assert ops[1].outputs[0].values.to_torch().float().sum() == 2


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_higher_order_ops():
    from torch.nn.attention.flex_attention import flex_attention

    q = torch.randn(1, 2, 8, 16)
    with traced() as ops:
        y = flex_attention(q, q, q)
        torch.ops.higher_order.cond(q.sum() > 1e9, lambda x: (x.sin(),), lambda x: (x.cos(),), (q,))
    torch.testing.assert_close(y, nn.functional.scaled_dot_product_attention(q, q, q))
    assert torch.equal(named(ops, "compile").outputs[0].values.to_torch(), y)
    assert torch.equal(named(ops, "cond").outputs[0].values.to_torch(), q.cos())


def test_odd_operands_do_not_stop_the_program():
    x = torch.randn(2, 8)
    with traced() as ops:
        jagged = torch.nested.nested_tensor([x, x[:1]], layout=torch.jagged).sin()
        torch.zeros(4, dtype=torch.uint8).view(torch.bits8)
    assert torch.equal(jagged[0], x.sin())
    assert named(ops, "sin").outputs[0].values is None and ops[-1].outputs[0].values is None
