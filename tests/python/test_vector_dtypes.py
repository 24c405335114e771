"""Vectors of any width are moved whole, or refused."""

import math

import numpy as np
import pytest

import tenport

WHOLE = ["int2_x3", "float4_e2m1fn_x4", "float32_x4"]
IN_PARTS = ["float4_e2m1fn_x3", "float6_e2m3fn_x2", "int4_x5", "uint8_x3", "bfloat16_x3", "float32_x8"]
FLAT, DEEP = (8, 4, 3, 3), (8, 4, 2, 3, 3)


def width(dtype):
    dtype = tenport.DType(dtype)
    return dtype.bits * dtype.lanes


def random_tensor(dtype, shape):
    stored = np.random.default_rng(0).bytes(math.ceil(math.prod(shape) * width(dtype) / 8))
    return tenport.from_raw(stored, shape=shape, dtype=dtype)


def element_bits(tensor):
    stored = np.frombuffer(tensor.convert(layout="row_major").raw(), np.uint8)
    return np.unpackbits(stored, bitorder="little")[: tensor.size * width(tensor.dtype)].reshape(tensor.size, -1)


def assert_prepared_like_indices(dtype, shape, layout):
    weight = random_tensor(dtype, shape)
    indices = np.arange(1, weight.size + 1, dtype=np.int32).reshape(shape)
    places = tenport.prepare_conv_weights(indices, 2, layout=layout).to_numpy().ravel()
    zero_and_values = np.insert(element_bits(weight), 0, 0, axis=0)
    prepared = tenport.prepare_conv_weights(weight, 2, layout=layout)
    np.testing.assert_array_equal(element_bits(prepared), zero_and_values[places])


@pytest.mark.parametrize("dtype", WHOLE + IN_PARTS)
@pytest.mark.parametrize(("shape", "layout"), [(FLAT, "dense"), (DEEP, "dense"), (FLAT, "OIhw8i8o")])
def test_strided_and_blocked_weights_take_any_vector(dtype, shape, layout):
    assert_prepared_like_indices(dtype, shape, layout)


@pytest.mark.parametrize("dtype", WHOLE)
@pytest.mark.parametrize(("shape", "layout"), [(FLAT, "matrix"), (DEEP, "conv3d")])
def test_matrices_take_vectors_that_move_whole(dtype, shape, layout):
    assert_prepared_like_indices(dtype, shape, layout)


@pytest.mark.parametrize("dtype", IN_PARTS)
@pytest.mark.parametrize(("shape", "layout"), [(FLAT, "matrix"), (DEEP, "conv3d")])
@pytest.mark.parametrize("call", [tenport.describe_conv_weights, tenport.prepare_conv_weights])
def test_matrices_refuse_other_vectors(dtype, shape, layout, call):
    with pytest.raises(NotImplementedError, match=f"{dtype}.* 64 or 128 bits"):
        call(random_tensor(dtype, shape), 2, layout=layout)
