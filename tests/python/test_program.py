"""Held programs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenport


def test_threads_share_a_conversion():
    matrices = np.random.default_rng(0).normal(size=(8, 300, 200)).astype(np.float32)
    program = tenport.Program.convert(matrices[0].T, "float64")
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(program, matrices.transpose(0, 2, 1)))
    assert np.array_equal(np.stack(results), matrices.transpose(0, 2, 1))
    assert (program.result.shape, program.result.dtype) == ((200, 300), "float64") and "rows" in repr(program)


def test_a_preparation_takes_any_tensor_of_its_dtype_and_shape(tmp_path):
    weight = np.arange(32 * 9, dtype=np.float32).reshape(32, 1, 3, 3)
    program = tenport.Program.conv_weights(tenport.from_dlpack(weight).description, 32, layout="Goihw16g")
    tenport.save(tmp_path / "w", {"w": weight})
    expected = weight.reshape(2, 16, 9).transpose(0, 2, 1).tobytes()
    for source in weight, np.asfortranarray(weight), tenport.scaled(weight, 1.0), tenport.load(tmp_path / "w")["w"]:
        out = np.zeros(len(expected), np.uint8)
        assert bytes(program(source).raw()) == bytes(program(source, out=out).raw()) == out.tobytes() == expected
    with pytest.raises(ValueError, match=r"compiled for float32 \[32, 1, 3, 3\]"):
        program(weight[:16])


def test_a_value_that_does_not_fit_leaves_out_as_it_was():
    values, out = np.array([1, 2, 300], np.int32), np.full(3, 7, np.int8)
    with pytest.raises(OverflowError, match="300 at index 2"):
        tenport.Program.convert(values, "int8")(values, out=out)
    assert out.tolist() == [7, 7, 7]
    assert tenport.Program.convert(values, "int8", saturate=True)(values, out=out).to_numpy().tolist() == [1, 2, 127]
