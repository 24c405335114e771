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
