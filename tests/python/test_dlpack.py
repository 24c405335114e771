"""The DLPack protocol and the exchange table, both ways."""

import ctypes
import gc
import weakref

import numpy as np
import pytest

import tenport
from support import (
    ML_DTYPES,
    NUMPY_DTYPES,
    PINNED_DEVICE_TYPES,
    ROOT,
    DLTensor,
    HandMade,
    Managed,
    Table,
    assert_same,
    capsule_name,
    capsule_pointer,
    flags_of,
    pinned,
    run_python,
    sample,
    with_table,
    working_table,
)

READ_ONLY, IS_COPIED = 1, 2
VERSIONED = {"max_version": (1, 0)}


@pytest.mark.parametrize("name", NUMPY_DTYPES + ML_DTYPES)
@pytest.mark.parametrize("view", [np.s_[...], np.s_[::-1, 1::2], np.s_[1, 2, ...]])
def test_numpy_round_trip(name, view):
    array = sample(name)[view]
    tensor = tenport.from_dlpack(array, copy=False)
    assert (str(tensor.dtype), tensor.shape, tensor.data_ptr) == (name, array.shape, array.ctypes.data)
    for back in tensor.to_numpy(), np.asarray(tensor):
        assert_same(back, array)
        assert back.ctypes.data == array.ctypes.data
    wide = "complex64" if "complex" in name else "float64"
    wide = array.dtype if name in ("bcomplex32", "int1", "int2", "uint1", "uint2") else wide  # These have no casts.
    assert_same(tensor.convert(wide).to_numpy(), array.astype(wide))
    assert name in repr(tensor)


@pytest.mark.parametrize("name", NUMPY_DTYPES)
def test_numpy_consumes_capsules_and_buffers(name):
    array = sample(name).T
    tensor = tenport.from_dlpack(array)
    for back in np.from_dlpack(tensor), np.asarray(memoryview(tensor)):
        assert_same(back, array)
        assert (back.ctypes.data, back.strides) == (array.ctypes.data, array.strides)


@pytest.mark.parametrize("code", "?bBhHiIlLqQefdFD")
def test_the_shortcut_agrees_with_numpys_export(code):
    for array in np.zeros((3, 4, 5), code)[::-1, :, ::2].T, np.broadcast_to(np.zeros((), code), [2] + [1] * 63):
        direct, exported = tenport.from_dlpack(array), tenport.from_dlpack(array.__dlpack__(**VERSIONED))
        assert (direct.description, direct.data_ptr) == (exported.description, exported.data_ptr)
        assert direct.readonly == exported.readonly


def test_arrays_that_dlpack_cannot_describe():
    record = np.array([(1, 2.5), (3, 4.5)], "u1, f4")
    for array in np.array([1, 2], ">i4"), record["f1"]:
        assert tenport.from_dlpack(array).to_numpy().tolist() == array.tolist()
        with pytest.raises(BufferError, match="needs a copy"):
            tenport.from_dlpack(array, copy=False)
    assert tenport.from_dlpack(np.float32(3)).to_numpy() == 3
    with pytest.raises(BufferError, match="no DLPack equivalent"):
        tenport.from_dlpack(np.array(["text"]))
    with pytest.raises(TypeError, match="list is not a tensor"):
        tenport.from_dlpack([1, 2])


@pytest.mark.parametrize("keywords", [{}, VERSIONED])
def test_a_capsule_is_consumed_once(keywords):
    array = sample("float32")
    capsule = array.__dlpack__(**keywords)
    assert tenport.from_dlpack(capsule).data_ptr == array.ctypes.data
    for refused in capsule, HandMade().capsule(b"other"):
        with pytest.raises(ValueError, match="a DLPack capsule can be consumed once"):
            tenport.from_dlpack(refused)


@pytest.mark.parametrize(
    ("fault", "keywords", "error", "message"),
    [
        ({"version": (2, 0)}, {}, BufferError, "major version 2"),
        ({"ndim": -1}, {}, ValueError, "ndim is -1"),
        ({}, {"device": "cuda:0"}, BufferError, "not on cuda:0"),
        ({"device": (2, 0)}, {"copy": True}, BufferError, "on cuda:0"),
    ],
)
def test_a_refused_capsule_stays_unconsumed(fault, keywords, error, message):
    source = HandMade(**fault)
    capsule = source.capsule()
    with pytest.raises(error, match=message):
        tenport.from_dlpack(capsule, **keywords)
    gc.collect()
    assert (capsule_name(capsule), source.deletions) == (b"dltensor_versioned", 0)


@pytest.mark.parametrize("keywords", [{}, VERSIONED])
def test_an_export_that_nobody_consumes_deletes_once(keywords):
    source = HandMade()
    capsule = tenport.from_dlpack(source.capsule()).__dlpack__(**keywords)
    assert capsule_name(capsule) == (b"dltensor_versioned" if keywords else b"dltensor")
    assert source.deletions == 0
    del capsule
    assert source.deletions == 1


def test_a_producer_that_rejects_max_version():
    array = sample("int32")

    class Legacy:
        def __dlpack__(self, stream=None):
            return array.__dlpack__()

    assert tenport.from_dlpack(Legacy()).data_ptr == array.ctypes.data
    assert tenport.from_dlpack(Legacy(), copy=True).data_ptr != array.ctypes.data


def test_copies():
    array = sample("float32")
    tensor = tenport.from_dlpack(array)
    assert flags_of(tensor.__dlpack__(**VERSIONED)) == 0
    assert flags_of(tensor.__dlpack__(copy=True, **VERSIONED)) == IS_COPIED
    for copy in np.from_dlpack(tensor, copy=True), tenport.from_dlpack(array, copy=True).to_numpy():
        assert_same(copy, array)
        assert not np.shares_memory(copy, array)
    tiled = tensor.convert(layout="tile")
    assert flags_of(tiled.__dlpack__(**VERSIONED)) == IS_COPIED
    assert_same(np.from_dlpack(tiled), array)
    with pytest.raises(BufferError, match="tiles"):
        tiled.__dlpack__(copy=False)
    with pytest.raises(BufferError, match="dl_device"):
        tensor.__dlpack__(dl_device=(2, 0))
    assert tenport.from_dlpack(array, device="cpu").data_ptr == array.ctypes.data


def test_read_only_is_kept():
    array = sample("float32")
    array.flags.writeable = False
    tensor = tenport.from_dlpack(array)[1:]
    assert tensor.readonly and tensor.raw().readonly and not tensor.to_numpy().flags.writeable
    assert flags_of(tensor.__dlpack__(**VERSIONED)) == READ_ONLY
    assert tenport.from_dlpack(tensor.__dlpack__()).data_ptr != tensor.data_ptr
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__(copy=False)


@pytest.mark.parametrize(
    ("own", "accepted", "refused"), [(None, [None, 1, -1], [2, 77]), (77, [77, -1], [None, 1, 78])]
)
def test_cuda_streams_without_a_gpu(own, accepted, refused):
    tensor = tenport.from_dlpack(with_table(working_table(own))(device=(2, 0)))[1:]
    assert "cuda:0" in repr(tensor) and tensor.__dlpack_device__() == (2, 0)
    for stream in accepted:
        assert tenport.from_dlpack(tensor.__dlpack__(stream=stream)).data_ptr == 0x1004
    for stream in refused:
        with pytest.raises(BufferError, match="the tensor's stream is"):
            tensor.__dlpack__(stream=stream)
    with pytest.raises(BufferError):
        memoryview(tensor)
    with pytest.raises(NotImplementedError, match="cannot use cuda:0"):
        tensor.convert()


def test_a_table_is_used_if_its_version_is_ours():
    older = working_table()
    for table, protocol_calls in (older, 0), (Table((2, 0)), 1), (Table((2, 0), ctypes.addressof(older)), 0):
        producer = with_table(table)()
        assert tenport.from_dlpack(producer).to_numpy().tolist() == [0, 1, 2, 3]
        assert (producer.protocol_calls, producer.deletions) == (protocol_calls, 1)


def test_a_table_is_looked_up_once_per_type():
    lookups, table = [], working_table()

    class Counting(type):
        @property
        def __dlpack_c_exchange_api__(cls):
            lookups.append(cls)
            return table.capsule()

    kind = Counting("Producer", (HandMade,), {})
    assert [tenport.from_dlpack(kind()).shape for _ in range(3)] == [(4,)] * 3
    assert lookups == [kind]


def test_the_environment_turns_tables_off():
    code = """
        import sys
        sys.path.append(sys.argv[1])
        import support, tenport
        producer = support.with_table(support.working_table())()
        tenport.from_dlpack(producer)
        print(producer.protocol_calls)
    """
    folder = ROOT / "tests/python"
    assert [run_python(code, folder, TENPORT_DLPACK_EXCHANGE=value) for value in "10"] == ["0", "1"]


def test_all_five_functions_of_the_published_table():
    table = Table.from_address(capsule_pointer(tenport.Tensor.__dlpack_c_exchange_api__, b"dlpack_exchange_api"))
    array = sample("float32")
    tensor, plain, managed, back = tenport.from_dlpack(array), DLTensor(), ctypes.POINTER(Managed)(), ctypes.py_object()
    assert table.version[0] == 1
    assert table.fill(tensor, plain) == 0 and (plain.data, plain.strides[:2]) == (array.ctypes.data, [4, 1])
    assert table.export(tensor, managed) == 0 == table.to_object(managed, back)
    assert back.value.data_ptr == array.ctypes.data

    errors = []
    set_error = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)(lambda *e: errors.append(e))
    assert table.allocate(ctypes.byref(plain), ctypes.byref(managed), None, set_error) == 0
    assert table.to_object(managed, back) == 0 and back.value.description == tensor.description
    plain.device[0] = 2
    assert table.allocate(ctypes.byref(plain), ctypes.byref(managed), None, set_error) == -1 and len(errors) == 1

    stream = ctypes.c_void_p(5)
    assert table.stream(1, 0, stream) == 0 and stream.value is None
    with pytest.raises(BufferError, match="tiles"):
        table.export(tensor.convert(layout="tile"), managed)
    refused = HandMade(ndim=-1)
    with pytest.raises(ValueError, match="ndim"):
        table.to_object(refused.managed, back)
    assert refused.deletions == 1


def test_the_producer_lives_as_long_as_any_view():
    array = np.arange(6.0)
    alive, view = weakref.ref(array), memoryview(tenport.from_dlpack(array)[2:])
    del array
    assert alive() is not None and view.tolist() == [2, 3, 4, 5]
    del view
    assert alive() is None


def test_a_producer_is_asked_to_synchronise():
    array, asked = sample("int32"), []

    class Modern:
        def __dlpack__(self, *, stream=-1, **_):
            asked.append(stream)
            return array.__dlpack__()

    class Legacy(Modern):
        def __dlpack__(self, stream=-1):
            return super().__dlpack__(stream=stream)

    class Bare:
        def __dlpack__(self):
            return array.__dlpack__()

    assert [tenport.from_dlpack(kind()).data_ptr for kind in (Modern, Legacy, Bare)] == [array.ctypes.data] * 3
    assert asked == [None, None]


def test_dl_device_is_honoured_or_refused():
    on_second = tenport.Context.host(2).upload(sample("float32"), device=1)
    for wanted in (1, 0), (1, 1):
        assert tenport.from_dlpack(on_second.__dlpack__(dl_device=wanted, **VERSIONED)).device == wanted
    with pytest.raises(BufferError, match=r"dl_device is \(1, 1\)"):
        on_second.__dlpack__(dl_device=(1, 1), copy=True, **VERSIONED)


@pytest.mark.parametrize("kind", PINNED_DEVICE_TYPES)
def test_pinned_memory_is_host_memory(kind):
    capsule, values = pinned(kind)
    t = tenport.from_dlpack(capsule)
    assert t.device == (kind, 0) and t.is_on_host and "values=[0, 1, 2, 3]" in repr(t)
    on_cpu = tenport.from_dlpack(t, device="cpu", copy=False)
    for array in t.to_numpy(copy=False), np.asarray(memoryview(t)), np.from_dlpack(t, device="cpu"), on_cpu.to_numpy():
        assert array.ctypes.data == values.ctypes.data
    tenport.distribute(np.ones(4), 2).gather(out=t)
    assert on_cpu.device == (1, 0) and values.tolist() == [1] * 4


def test_the_buffer_of_a_scalar_has_no_shape():
    view, shape_and_strides = (ctypes.c_size_t * 10)(), slice(6, 8)
    assert ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(tenport.zeros([])), view, 0x11C) == 0
    assert view[shape_and_strides] == [0, 0]
    ctypes.pythonapi.PyBuffer_Release(view)


def test_a_finished_transfer_is_ready_on_every_stream(runtime):
    tenport.check_status(runtime.create_cuda_context(ctypes.byref(handle := ctypes.c_void_p())))
    uploaded = tenport.Context.from_address(handle).upload(sample("float32"))
    for stream in None, 1, 2, 77:
        assert tenport.from_dlpack(uploaded.__dlpack__(stream=stream)).device == (2, 0)
