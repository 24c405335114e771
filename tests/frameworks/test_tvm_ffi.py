import pytest
import tvm
import tvm_ffi
import tvm_ffi.testing

import tenport
from support import ML_DTYPES, NUMPY_DTYPES, assert_same, sample


@pytest.mark.parametrize("name", NUMPY_DTYPES + ML_DTYPES)
def test_round_trip(name):
    array = sample(name)
    t = tenport.from_dlpack(array).convert()
    x = tvm_ffi.from_dlpack(t)
    back = tenport.from_dlpack(x)
    assert (x.shape, x.data_ptr(), back.data_ptr) == (array.shape, t.data_ptr, t.data_ptr)
    assert_same(back.to_numpy(), array)


def test_tvm_ffi_consumes_the_exchange_table(monkeypatch):
    array, echo = sample("float32"), tvm_ffi.get_global_func("testing.echo")
    t = tenport.from_dlpack(array)
    monkeypatch.delattr(tenport.Tensor, "__dlpack__")
    # Only the table can bring the result back as a tenport.Tensor.
    back = echo(t)
    assert type(back) is tenport.Tensor and back is not t and back.data_ptr == array.ctypes.data
    assert tvm_ffi.from_dlpack(t).data_ptr() == t.data_ptr


def test_a_runtime_answers_in_tvm_ffi(runtime):
    result = tenport.wrap_function(runtime.to_float32)(tvm_ffi.from_dlpack(sample("int32")))
    # Importing TVM makes every tensor one of its own subclass.
    assert type(result) is tvm.runtime.Tensor
    assert_same(tenport.from_dlpack(result).to_numpy(), sample("float32"))
