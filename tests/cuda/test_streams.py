"""Each way in which Python hands a CUDA tensor on: the consumer's work must come after the producer's."""

import ctypes
import gc
import itertools
import threading

import numpy as np
import pytest
import tvm_ffi
from cuda.bindings import driver as cu

import tenport
from cuda_support import (
    LAST_DEVICE,
    LEGACY,
    PER_THREAD,
    Array,
    TableArray,
    call,
    counted,
    counting,
    delay,
    env_stream,
    eventually,
    new_stream,
    numbers,
    on_stream,
    read_bytes,
    stuck,
)
from support import LIBRARY, DLTensor, Managed, Table, assert_same, capsule_pointer

VALUES = numbers(3, 4)
KINDS = ["free", "blocking", 0, LEGACY, PER_THREAD]


def stream_of(kind, device=0):
    return kind if isinstance(kind, int) else new_stream(device, blocking=kind == "blocking")


def contents(capsule):
    return Managed.from_address(capsule_pointer(capsule, b"dltensor_versioned")).tensor


def test_a_table_names_the_stream_and_views_keep_it():
    array = TableArray(VALUES)
    t = tenport.from_dlpack(array)
    as_bytes = tenport.tensor.reinterpret(t, tenport.Description(48, "uint8"))
    views = t, t.T, t[1:, ::-1], t.reshape(12), t.broadcast_to((2, 3, 4)), tenport.from_dlpack(t), as_bytes
    assert {view.stream for view in views} == {array.stream} and not array.streams_asked
    assert [shard.stream for shard in tenport.distribute(t, 2, [tenport.Shard(1)]).shards] == [array.stream] * 2


def test_a_producer_without_a_table_orders_the_default_stream():
    array = Array(VALUES)
    with on_stream(new_stream()):
        t = tenport.from_dlpack(array)
    assert array.streams_asked == [None]
    assert_same(t.to_numpy(), VALUES)


@pytest.mark.parametrize("producer", [Array, TableArray])
@pytest.mark.parametrize("own", KINDS)
def test_dlpack_makes_the_consumers_stream_wait(producer, own):
    for kind, version in itertools.product(["free", "blocking", None, 0, LEGACY, PER_THREAD], [None, (1, 0)]):
        array = producer(VALUES, stream_of(own, LAST_DEVICE), LAST_DEVICE)
        consumer = kind and stream_of(kind, LAST_DEVICE)
        with counting() as added:
            capsule = tenport.from_dlpack(array).T.__dlpack__(stream=consumer, max_version=version)
        assert added.waits == added.copies == 0
        assert not version or contents(capsule).data == array.memory.address
        assert_same(array.seen_on(consumer or LEGACY), VALUES)
        del capsule
        assert array.exports == 0


@pytest.mark.standin
def test_minus_one_and_the_tensors_own_stream_call_no_driver():
    t = tenport.from_dlpack(array := TableArray(VALUES))
    with counting() as added, on_stream(0x5000):
        t.__dlpack__(stream=-1), t.__dlpack__(stream=array.stream)
    assert added.calls == 0


def test_dlpack_copies_to_the_host_only_when_it_is_asked_to():
    t = tenport.from_dlpack(TableArray(VALUES))
    assert_same(np.from_dlpack(t, device="cpu"), VALUES)
    for keywords in {"copy": True}, {"dl_device": (1, 0), "copy": False}:
        with pytest.raises(BufferError):
            t.__dlpack__(max_version=(1, 0), **keywords)


def test_a_contexts_tensor_is_ready_on_any_stream():
    consumer = new_stream()
    capsule = tenport.Context.cuda().upload(VALUES).__dlpack__(stream=consumer, max_version=(1, 0))
    assert read_bytes(contents(capsule).data, VALUES.nbytes, consumer).tobytes() == VALUES.tobytes()


def through_tvm_ffi(kernel, *arguments):
    device = tvm_ffi.device("cuda:0")
    tvm_ffi.convert(lambda *_: kernel(tvm_ffi.get_raw_stream(device)) and None)(*arguments)


def through_wrap_function(kernel, *arguments):
    function = ctypes.CFUNCTYPE(ctypes.c_int32)(lambda: (kernel(env_stream()), 0)[1])
    tenport.wrap_function(function, outputs=0)(*arguments)


CALLS = pytest.mark.parametrize("launch", [through_tvm_ffi, through_wrap_function])


@CALLS
def test_a_kernel_gets_the_stream_that_its_tensor_came_on(launch):
    for array in TableArray(VALUES), TableArray(VALUES), TableArray(VALUES, 0):
        seen = []
        launch(seen.append, array)
        launch(seen.append, tenport.from_dlpack(array))
        launch(seen.append, np.ones(1), tenport.from_dlpack(array))
        assert seen == [array.stream] * 3 and env_stream() == 0


def test_a_tvm_ffi_kernel_runs_on_the_runtimes_stream_or_else_the_frontends():
    array, runtimes, frontends, seen = TableArray(VALUES), new_stream(), new_stream(), []
    t = tenport.from_dlpack(array)
    TableArray.current_streams[0] = frontends
    through_tvm_ffi(seen.append, t)
    with on_stream(runtimes):
        through_tvm_ffi(seen.append, t)
    assert seen == [frontends, runtimes]


@CALLS
@pytest.mark.parametrize("kinds", list(itertools.product(["free", 0, PER_THREAD], repeat=2)), ids=str)
def test_a_kernel_comes_after_the_work_on_all_its_arguments(launch, kinds):
    arrays = [TableArray(VALUES * 2, stream_of(kinds[0])), TableArray(VALUES), TableArray(VALUES, stream_of(kinds[1]))]
    seen = []
    launch(lambda stream: seen.extend(a.seen_on(stream) for a in arrays[::-1]), *map(tenport.from_dlpack, arrays))
    assert_same(np.stack(seen), np.stack([VALUES, VALUES, VALUES * 2]))


@CALLS
@pytest.mark.parametrize("own", ["free", 0, PER_THREAD])
def test_later_work_on_another_argument_comes_after_the_kernel(launch, own):
    source, result = TableArray(VALUES * 2), TableArray(VALUES, stream_of(own))
    tensors = [tenport.from_dlpack(result), tenport.from_dlpack(source)][::-1]
    launch(lambda stream: result.memory.copy_late(source.memory, stream), *tensors)
    assert_same(result.seen_on(result.stream), VALUES * 2)


@CALLS
@pytest.mark.parametrize("is_first", [False, True])
def test_a_contexts_tensor_is_written_and_read_by_kernels(launch, is_first):
    source, result = TableArray(VALUES * 2), tenport.Context.cuda().upload(VALUES)
    result.ready.wait()

    def write(stream):
        delay(stream)
        call(0, cu.cuMemcpyDtoDAsync, result.data_ptr, source.memory.address, VALUES.nbytes, stream)

    arguments = [tenport.from_dlpack(source), result][:: -1 if is_first else 1]
    launch(write, *arguments)
    assert_same(result.to_numpy(), VALUES * 2)
    source.memory.write(VALUES.tobytes())
    launch(write, *arguments)
    seen, other = [], tenport.from_dlpack(TableArray(VALUES))
    launch(lambda stream: seen.append(read_bytes(result.data_ptr, VALUES.nbytes, stream).tobytes()), other, result)
    assert seen == [VALUES.tobytes()]


def test_a_deleter_does_not_swallow_an_exception():
    array = TableArray(VALUES)
    with pytest.raises(BufferError, match="stream is -2"):
        tenport.from_dlpack(array).__dlpack__(stream=-2)
    assert array.exports == 0


def test_the_tables_fill_delivers_the_stream_too():
    table = Table.from_address(capsule_pointer(tenport.Tensor.__dlpack_c_exchange_api__, b"dlpack_exchange_api"))
    arrays, plain, stream = [TableArray(VALUES), TableArray(VALUES)], DLTensor(), ctypes.c_void_p()
    for array, t in [(array, tenport.from_dlpack(array)) for array in arrays]:
        assert table.fill(t, plain) == table.stream(2, 0, stream) == 0
        assert_same(array.seen_on(stream.value), VALUES)


def test_a_result_is_on_the_kernels_stream():
    array, echo = TableArray(VALUES), tvm_ffi.get_global_func("testing.echo")
    t = tenport.from_dlpack(array)
    TableArray.current_streams[0] = stream = new_stream()
    back = echo(t)
    assert type(back) is tenport.Tensor and back.stream == stream
    assert_same(back.to_numpy(), VALUES)


def test_tvm_ffi_imports_a_tensor_for_the_frontends_stream():
    t = tenport.from_dlpack(array := TableArray(VALUES))
    TableArray.current_streams[0] = consumer = new_stream()
    x = tvm_ffi.from_dlpack(t)
    assert x.data_ptr() == array.memory.address
    assert_same(array.seen_on(consumer), VALUES)


def test_a_result_that_a_function_had_kept_is_ready_on_the_callers_stream():
    kept = tenport.from_dlpack(array := TableArray(VALUES))

    @ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3, ctypes.POINTER(ctypes.c_void_p))
    def function(_, __, ___, outputs):
        LIBRARY.tenport_tensor_retain(ctypes.c_void_p(kept._as_parameter_))
        outputs[0] = kept._as_parameter_
        return 0

    result = tenport.wrap_function(function)(tenport.from_dlpack(caller := TableArray(VALUES)))
    assert result.stream == caller.stream
    assert_same(array.seen_on(caller.stream), VALUES)


@pytest.mark.standin
def test_a_read_waits_without_the_gil_and_keeps_the_producers_memory():
    array, results = TableArray(VALUES), []
    with stuck(array.stream):
        (thread := threading.Thread(target=lambda: results.append(tenport.from_dlpack(array).to_numpy()))).start()
        pending = tenport.Context.cuda().download(tenport.from_dlpack(array))
        assert eventually(lambda: counted().waiters == 2)
        gc.collect()
        assert array.exports == 2 and not pending.ready.done
    thread.join()
    assert_same(np.stack([results[0], pending.to_numpy()]), np.stack([VALUES, VALUES]))
    assert eventually(lambda: array.exports == 0)


def test_a_callee_that_lets_go_under_another_stream_is_still_waited_for():
    array, new, side, kept = TableArray(numbers(8, 8)), numbers(8, 8, start=500), new_stream(), []
    tensor = tenport.from_dlpack(array)
    TableArray.current_streams[0] = side
    tvm_ffi.convert(kept.append)(tensor)
    array.memory.write_late(new.tobytes(), side)
    TableArray.current_streams[0] = array.stream
    kept.clear()
    assert (tensor.to_numpy() == new).all()


@pytest.mark.parametrize("transfer", ["download", "copy"])
def test_a_transfer_can_follow_the_queued_work_on_another_librarys_tensor(transfer):
    context, new, gate = tenport.Context.cuda(), numbers(8, 8, start=500), tenport.Event()
    tensor = tenport.from_dlpack(TableArray(numbers(8, 8)))
    context.copy_into(new, tensor, wait_for=[gate])
    later = getattr(context, transfer)(tensor, *[0] * (transfer == "copy"), after_queued_work=True)
    with pytest.raises(TimeoutError):
        later.ready.wait(0.05)
    gate.complete()
    assert (later.to_numpy() == new).all()


def test_a_contexts_tensor_is_exported_as_it_is_stored_or_not_at_all():
    context, values = tenport.Context.cuda(), numbers(8, 8)
    narrowed = context.upload(values, 0, format={"dtype": "bfloat16"})
    exported = tvm_ffi.from_dlpack(narrowed)
    assert (str(exported.dtype), str(exported.device), exported.data_ptr()) == ("bfloat16", "cuda:0", narrowed.data_ptr)
    tenport.from_dlpack(values + 1).convert(out=narrowed)
    assert (narrowed.to_numpy() == values + 1).all()
    with pytest.raises(BufferError, match="from cuda:0 to the host"):
        context.upload(values, 0, format={"layout": "tile"}).__dlpack__(stream=1)
