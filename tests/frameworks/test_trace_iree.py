import iree.compiler
import iree.runtime
import ml_dtypes
import numpy as np
import pytest
from traced import recording, unproduced

import tenport

PROGRAM = """
func.func @main(%x: tensor<4x8xf32>, %w: tensor<8x2xf32>) -> (tensor<8xf32>, tensor<4x2xi1>) {
  %zero = arith.constant dense<0.0> : tensor<4x2xf32>
  %product = linalg.matmul ins(%x, %w : tensor<4x8xf32>, tensor<8x2xf32>) outs(%zero : tensor<4x2xf32>)
      -> tensor<4x2xf32>
  %kept = util.optimization_barrier %product : tensor<4x2xf32>
  %flat = tensor.collapse_shape %kept [[0, 1]] : tensor<4x2xf32> into tensor<8xf32>
  %narrow = arith.truncf %flat : tensor<8xf32> to tensor<8xbf16>
  %stored = util.optimization_barrier %narrow : tensor<8xbf16>
  %wide = arith.extf %stored : tensor<8xbf16> to tensor<8xf32>
  %positive = arith.cmpf ogt, %kept, %zero : tensor<4x2xf32>
  return %wide, %positive : tensor<8xf32>, tensor<4x2xi1>
}
"""
X, W = (np.random.default_rng(0).integers(-99, 99, shape).astype(np.float32) for shape in ((4, 8), (8, 2)))


def compiled(*flags, source=PROGRAM):
    flags = ["--iree-llvmcpu-target-cpu=generic", *flags]
    return iree.compiler.compile_str(source, target_backends=["llvm-cpu"], extra_args=flags)


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    (path := tmp_path_factory.mktemp("iree") / "model.vmfb").write_bytes(compiled("--iree-flow-trace-dispatch-tensors"))
    return tenport.trace.iree(path)


def test_each_dispatch_is_announced(module):
    with recording() as ops:
        wide, _ = module.main(X, W)
    flat = (X @ W).reshape(-1)
    narrow = flat.astype(ml_dtypes.bfloat16)
    for op, expected in zip(ops, [X @ W, narrow, narrow.astype(np.float32), flat > 0], strict=True):
        assert op.outputs[0].dtype == expected.dtype and (op.outputs[0].values.to_numpy() == expected).all()
    assert "matmul" in ops[0].name and (ops[0].inputs[1].values.to_numpy() == W).all()
    assert unproduced(ops) == {operand.id for operand in ops[0].inputs} and (wide.to_host() == narrow).all()


def test_a_replacement_is_refused(module):
    with pytest.raises(NotImplementedError, match="no replacements"):
        with tenport.after_op(lambda op: op.outputs[0].replace(X @ W)):
            module.main(X, W)
    assert module.main(X, W)[1].to_host().shape == (4, 2)


def test_a_program_without_traces_is_refused():
    with pytest.raises(ValueError, match="--iree-flow-trace-dispatch-tensors"):
        tenport.trace.iree(compiled())


def test_parameters(tmp_path):
    source = """
    util.global private @w = #stream.parameter.named<"model"::"w"> : tensor<8x2xf32>
    func.func @main(%x: tensor<8x2xf32>) -> tensor<8x2xf32> {
      %w = util.global.load @w : tensor<8x2xf32>
      %y = arith.addf %x, %w : tensor<8x2xf32>
      return %y : tensor<8x2xf32>
    }"""
    program, index = compiled("--iree-flow-trace-dispatch-tensors", source=source), iree.runtime.ParameterIndex()
    index.add_buffer("w", W)
    index.create_archive_file(str(tmp_path / "model.irpa"))
    for weights in index, tmp_path / "model.irpa":
        with recording() as ops:
            y = tenport.trace.iree(program, parameters={"model": weights}).main(2 * W)
        assert (y.to_host() == 3 * W).all() and (ops[0].inputs[1].values.to_numpy().reshape(8, 2) == W).all()
    with pytest.raises(ValueError, match="parameters="):
        tenport.trace.iree(program)
