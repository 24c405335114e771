"""TVM's layout strings and ONNX Runtime's NCHWc weights, against the bytes that those packages make."""

from random import Random

import numpy as np
import onnx
import onnxruntime
import pytest
import tvm
from onnx import helper, numpy_helper
from tvm import te, topi

import tenport


def counting(shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def run_tvm(operator, *arrays):
    inputs = [te.placeholder(array.shape) for array in arrays]
    with tvm.target.Target({"kind": "llvm", "opt-level": 0}):
        result = operator(*inputs)
        function = tvm.compile(te.create_prim_func([*inputs, result]))
    out = tvm.runtime.empty([int(extent) for extent in result.shape], "float32")
    function(*map(tvm.runtime.tensor, arrays), out)
    return out.numpy()


def by_tvm(values, logical, layout):
    return run_tvm(lambda x: topi.layout_transform(x, logical, layout), values)


@pytest.mark.parametrize(
    ("shape", "groups", "layout"),
    [
        ((20, 13, 3, 2), 1, "OIHW8i8o"),
        ((24, 5, 3, 2), 4, "OIHW8i8o"),
        ((20, 1, 3, 2), 20, "OIHW1i8o"),
        ((20, 1, 3, 2), 10, "OIHW16o"),
        ((24, 6, 3, 2), 3, "OHWI4o2i"),
        ((24, 6, 3, 2), 3, "HWOI"),
        ((12, 6, 3), 2, "OIW4i8o"),
        ((12, 6, 2, 3, 2), 2, "DHWIO4o"),
    ],
)
def test_weights_have_tvms_bytes(shape, groups, layout):
    weight, logical = counting(shape), ["OIW", "OIHW", "OIDHW"][len(shape) - 3]
    ours = tenport.prepare_conv_weights(weight, groups, layout=layout)
    assert ours.shape == shape and bytes(ours.raw()) == by_tvm(weight, logical, layout).tobytes()


@pytest.mark.parametrize("seed", range(8))
def test_random_layouts_have_tvms_bytes(seed):
    random = Random(seed)
    logical = random.choice(["NC", "NCW", "NCHW", "NCDHW", "OIHW", "GOIHW"])
    blocks = [f"{random.choice([2, 3, 4, 16])}{axis.lower()}" for axis in random.sample(logical, random.randint(1, 2))]
    layout = "".join(random.sample(logical, len(logical)) + blocks)
    values = counting([random.randint(2, 9) for _ in logical])
    ours = tenport.from_dlpack(values).convert(layout=layout)
    assert bytes(ours.raw()) == by_tvm(values, logical, layout).tobytes() and ours.description.tag(logical) == layout


def test_tvms_grouped_convolution_runs_on_our_bytes():
    rng = np.random.default_rng(0)
    image, weight = (rng.integers(-4, 5, shape).astype(np.float32) for shape in [(1, 16, 5, 5), (24, 8, 3, 3)])
    blocked = tenport.from_dlpack(image).convert(layout="NCHW4c")
    packed = tenport.prepare_conv_weights(weight, 2, layout="OIHW4i4o")
    shapes = [(1, 4, 5, 5, 4), (6, 2, 3, 3, 4, 4)]
    arrays = [
        np.frombuffer(x.raw(), np.float32).reshape(shape) for x, shape in zip((blocked, packed), shapes, strict=True)
    ]
    out = run_tvm(lambda x, w: topi.nn.conv2d_NCHWc(x, w, 1, 0, 1, "NCHW4c", "NCHW4c"), *arrays)
    windows = np.lib.stride_tricks.sliding_window_view(image.reshape(2, 8, 5, 5), (3, 3), (2, 3))
    due = np.einsum("gihwrs,goirs->gohw", windows, weight.reshape(2, 12, 8, 3, 3)).reshape(1, 24, 3, 3)
    assert np.array_equal(tenport.from_raw(out, shape=due.shape, dtype="float32", layout="NCHW4c").to_numpy(), due)


def by_onnxruntime(weight, groups, folder):
    """The weight of its NCHWc convolution, or None if it has none for this layer."""
    shape = [1, weight.shape[1] * groups, 8, 8]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, it) for name, it in [("x", shape), ("y", None)])
    node = helper.make_node("Conv", ["x", "w"], ["y"], group=groups)
    graph = helper.make_graph([node], "layer", [x], [y], [numpy_helper.from_array(weight, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(folder / "optimized.onnx"), 3
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    graph = onnx.load(options.optimized_model_filepath).graph
    is_blocked = any(node.domain == "com.microsoft.nchwc" for node in graph.node)
    return numpy_helper.to_array(graph.initializer[0]) if is_blocked else None


@pytest.mark.parametrize(
    ("outputs", "inputs", "groups"),
    [(20, 3, 1), (64, 32, 1), (21, 20, 1), (32, 1, 32), (20, 1, 20), (32, 16, 2), (96, 32, 3)],
)
def test_weights_have_onnxruntimes_bytes(outputs, inputs, groups, tmp_path):
    if (padded := by_onnxruntime(counting((1, 1, 1, 1)), 1, tmp_path)) is None:
        pytest.skip("ONNX Runtime has no NCHWc kernels for this processor")
    block, weight = len(padded), counting((outputs, inputs, 3, 2))
    layout = f"OIHW{block}o" if inputs < block else f"OIHW{block}i{block}o"
    ours, theirs = tenport.prepare_conv_weights(weight, groups, layout=layout), by_onnxruntime(weight, groups, tmp_path)
    assert bytes(ours.raw()) == theirs.tobytes()
