"""Calling a runtime's C functions."""

import ctypes
import sys

import numpy as np
import pytest

import tenport
from support import LIBRARY, assert_same, c_global, sample, with_table, working_table


def test_results_come_back_in_the_callers_type(runtime):
    array = sample("bfloat16")[::-1]
    tensor = tenport.from_dlpack(array)
    identity = tenport.wrap_function(runtime.identity, user_data=42)
    assert_same(identity(array), array)
    assert identity(array).ctypes.data == identity(tensor).data_ptr == array.ctypes.data
    assert c_global(runtime, "seen_user_data") == 42
    assert_same(identity(array, tensor.convert(layout="tile")), array)
    assert tenport.wrap_function(runtime.identity, outputs=0)() is None
    arrays = [np.array([number]) for number in range(20)]
    assert tenport.wrap_function(runtime.identity, outputs=20)(*arrays) == tuple(arrays)


def test_failures_raise_and_leak_nothing(runtime):
    array = sample("float32")
    references = sys.getrefcount(array)
    with pytest.raises(OverflowError, match="the runtime says no"):
        tenport.wrap_function(runtime.fail)(array)
    with pytest.raises(RuntimeError, match=r"TENPORT_DEVICE_ERROR .* no message"):
        tenport.wrap_function(runtime.fail_silently)(array)
    with pytest.raises(RuntimeError, match="left output 0 NULL"):
        tenport.wrap_function(runtime.identity, outputs=2)(array)
    with pytest.raises(TypeError, match="str is not a tensor"):
        tenport.wrap_function(runtime.identity)(array, "text")
    with pytest.raises(ValueError, match="NULL"):
        tenport.wrap_function(0)
    assert sys.getrefcount(array) == references


@pytest.mark.parametrize("name", ["identity", "fail"])
def test_the_environment_is_the_callers_and_is_restored(runtime, name):
    table = working_table(stream=77).set(allocate=lambda *_: -1)
    set_allocator = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(("tenport_env_set_allocator", LIBRARY))
    set_stream = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_uint64, ctypes.c_void_p)(
        ("tenport_env_set_stream", LIBRARY)
    )
    # A tenport_device_t travels in one register.
    cuda = 2
    set_allocator(123), set_stream(cuda, 456)
    try:
        tenport.wrap_function(runtime[name], outputs=0)(with_table(table)(device=(2, 0)))
    except OverflowError:
        assert name == "fail"
    assert (set_allocator(None), set_stream(cuda, None)) == (123, 456)
    assert c_global(runtime, "seen_stream") == 77
    assert c_global(runtime, "seen_allocator") == ctypes.cast(table.allocate, ctypes.c_void_p).value
