import numpy as np
import pyarrow as pa
import pytest

import tenport
from support import NUMPY_DTYPES, assert_same, sample

# Arrow packs booleans into bits, and has no complex numbers.
NAMES = [name for name in NUMPY_DTYPES if name != "bool" and "complex" not in name]


@pytest.mark.parametrize("name", NAMES)
def test_round_trip(name):
    array = sample(name)
    for x, expected in (pa.array(array.ravel())[2:], array.ravel()[2:]), (pa.Tensor.from_numpy(array), array):
        t = tenport.from_dlpack(x)
        back = np.asarray(type(x).from_dlpack(t))
        assert t.data_ptr == back.ctypes.data == expected.ctypes.data
        assert_same(t.to_numpy(), expected)
        assert_same(back, expected)


def test_arrow_arrays_are_immutable_and_have_no_nulls():
    assert tenport.from_dlpack(pa.array([1, 2])).readonly
    with pytest.raises(TypeError, match="nulls"):
        tenport.from_dlpack(pa.array([1, None]))


def test_a_runtime_answers_in_arrow(runtime):
    assert tenport.wrap_function(runtime.to_float32)(pa.array([1, 2])) == pa.array([1, 2], pa.float32())
