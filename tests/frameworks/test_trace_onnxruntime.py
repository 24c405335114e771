import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from traced import named, recording, unproduced

import tenport

GRAPH = """
<ir_version: 10, opset_import: ["" : 21]>
main (float[N, 8] x, bool flag) => (float[N, 2] y) {
  [first] product = MatMul(x, w)
  leaky = LeakyRelu<alpha = 0.25>(product)
  left, right = Split<axis = 1, num_outputs = 2>(leaky)
  list = SequenceConstruct(left)
  joined = ConcatFromSequence<axis = 0>(list)
  clipped = Clip(joined)
  y = If(flag) <
    then_branch = yes () => (float[N, 2] sum) { sum = Add(clipped, right) },
    else_branch = no () => (float[N, 2] same) { same = Identity(right) }>
}
"""
X, W = (np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32) for shape in ((3, 8), (8, 4)))
FEED = {"x": X, "flag": np.array(True)}


def model(graph=GRAPH):
    proto = onnx.parser.parse_model(graph)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    return proto


@pytest.mark.parametrize("form", ["proto", "bytes", "external data"])
def test_each_node_is_announced(tmp_path, form):
    given, path = model(), tmp_path / "model.onnx"
    onnx.save(model(), path, save_as_external_data=True, size_threshold=0)
    session = tenport.trace.onnxruntime({"proto": given, "bytes": given.SerializeToString()}.get(form, path))
    with recording() as ops:
        [y] = session.run(None, FEED)
    assert (y == onnxruntime.InferenceSession(path).run(None, FEED)[0]).all() and given == model()
    assert [op.name for op in ops] == [node.op_type for node in given.graph.node] and ops[0].scope == "first"
    leaky = np.where(X @ W > 0, X @ W, X @ W / 4)
    assert (ops[0].inputs[1].values.to_numpy() == W).all() and ops[1].attributes == {"alpha": 0.25}
    assert (np.hstack([each.values.to_numpy() for each in named(ops, "Split").outputs]) == leaky).all()
    assert named(ops, "SequenceConstruct").outputs[0].unknown_shape
    assert {each.name for each in ops[-1].inputs} == {"flag", "clipped", "right"} and len(unproduced(ops)) == 3
    assert [each.name for each in session.get_outputs()] == ["y"] and (session.run(["y"], FEED)[0] == y).all()


def test_a_dtype_that_numpy_lacks():
    graph = """
    <ir_version: 10, opset_import: ["" : 21]>
    main (float[N, 8] x) => (float[N, 8] y) {
      narrow = Cast<to = 16>(x)
      y = Cast<to = 1>(narrow)
    }"""
    with recording() as ops:
        [y] = tenport.trace.onnxruntime(model(graph)).run(None, {"x": X})
    assert ops[0].outputs[0].dtype == "bfloat16" and (ops[0].outputs[0].values.to_numpy() == X).all() and (y == X).all()


def test_a_replacement_is_refused():
    with (
        pytest.raises(NotImplementedError, match="no replacements"),
        tenport.after_op(lambda op: op.outputs[0].replace(X @ W)),
    ):
        tenport.trace.onnxruntime(model()).run(None, FEED)


def test_nodes_that_are_listed_backwards_are_announced_after_their_inputs():
    given = model()
    given.graph.node.reverse()
    with recording() as ops:
        tenport.trace.onnxruntime(given).run(None, FEED)
    assert (ops[0].name, ops[-1].name, len(ops), len(unproduced(ops))) == ("MatMul", "If", 7, 3)


def test_linked_data_are_read_and_the_options_stay_as_they_were(tmp_path):
    blobs, snapshot, other = folders = [tmp_path / name for name in ("blobs", "snapshot", "other")]
    for folder in folders:
        folder.mkdir()
    doubled = model()
    doubled.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(2 * W, "w"))
    for proto, folder in (model(), snapshot), (doubled, other):
        onnx.save(proto, folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    for number, file in enumerate(list(snapshot.iterdir())):
        file.symlink_to(file.rename(blobs / str(number)))
        (tmp_path / file.name).hardlink_to(blobs / str(number))
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    with recording() as ops:
        [y] = tenport.trace.onnxruntime(snapshot / "m.onnx", options).run(None, FEED)
    assert (ops[0].inputs[1].values.to_numpy() == W).all()
    assert len(onnx.load(options.optimized_model_filepath, load_external_data=False).graph.output) == 1
    assert (onnxruntime.InferenceSession(other / "m.onnx", options).run(None, FEED)[0] == 2 * y).all()


def test_narrow_dtypes_beside_a_string_and_a_sequence():
    graph = """
    <ir_version: 10, opset_import: ["" : 21]>
    main (string[2] x) => (seq(float[N]) y) {
      narrow = Cast<to = 16>(x)
      wide = Cast<to = 1>(narrow)
      scale = Constant<value_float = 0.5>()
      codes = QuantizeLinear<output_dtype = 22>(wide, scale)
      back = DequantizeLinear(codes, scale)
      y = SplitToSequence(back)
    }"""
    with recording() as ops:
        tenport.trace.onnxruntime(model(graph)).run(None, {"x": np.array(["1.5", "-4"], object)})
    made = [(str(op.outputs[0].dtype), op.outputs[0].values.to_numpy().tolist()) for op in (ops[0], ops[3])]
    assert made == [("bfloat16", [1.5, -4]), ("int4", [3, -8])]


def test_what_fusions_change_is_returned_and_announced():
    graph = """
    <ir_version: 10, opset_import: ["" : 21]>
    main (float[N, 8] x) => (float[N, 4] y) <float seven = {7}> {
      product = MatMul(x, w)
      y = Div(product, seven)
    }"""
    with recording() as ops:
        [y] = tenport.trace.onnxruntime(model(graph)).run(None, {"x": X})
    assert (y == onnxruntime.InferenceSession(model(graph).SerializeToString()).run(None, {"x": X})[0]).all()
    assert ops[-1].name == "onnxruntime.fusions" and (ops[-1].outputs[0].values.to_numpy() == y).all()
    assert ops[-1].inputs[0].id == ops[-2].outputs[0].id


def test_the_ort_format_is_refused_by_name(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(model().SerializeToString(), options)
    with pytest.raises(ValueError, match=r"\.ort format"):
        tenport.trace.onnxruntime(tmp_path / "m.ort")
