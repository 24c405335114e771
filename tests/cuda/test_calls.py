"""Every call that reads or writes a tensor takes a CUDA one, whose values are still being computed."""

import copy
import ctypes
import pickle
import signal
import threading

import numpy as np
import pytest

import tenport
from cuda_support import LAST_DEVICE, PIECE, Array, TableArray, late_twin, numbers, pinned_like, read_bytes
from support import LIBRARY, assert_same

WEIGHT = np.random.default_rng(0).normal(size=(8, 4, 3, 3)).astype(np.float32)
CHANNELS = numbers(8)
BY_ROWS = [tenport.Shard(0)]


def statistics(x):
    out, tensor = (ctypes.c_size_t * 32)(256), tenport.from_dlpack(x)
    tenport.check_status(LIBRARY.tenport_tensor_statistics(ctypes.c_void_p(tensor._as_parameter_), out))
    return bytes(out)


def saved(save, x, path):
    save(path, x)
    return path.read_bytes()


def announced(x, callback):
    hooks, results = tenport.Hooks(), []
    with hooks.after_op(lambda op: results.append(callback(op.outputs[0]))):
        hooks.announce("after_op", "op", outputs=[x])
    return results[0]


def dumped(x, path, mode):
    hooks, results = tenport.Hooks(), []
    with hooks.dump(path, mode=mode):
        hooks.announce("after_op", "op", outputs=[x])
    with hooks.after_op(lambda op: results.append(op.outputs[0].fetch())):
        hooks.replay(path)
    return results[0]


def filled(x, context):
    result = context.upload(np.zeros(WEIGHT.shape, np.float64), len(context.devices) - 1)
    context.copy_into(x, result).wait()
    return result


def into(out, fill):
    fill(out)
    return out


def save_one(path, x):
    tenport.save(path, {"x": x})


def shards(x):
    return tenport.distribute(x, 2, BY_ROWS)


# Each gets a function that puts an array where it is to be read from, and a path.
READS = {
    "to_numpy": lambda on, _: on(WEIGHT).to_numpy(),
    "asarray": lambda on, _: np.asarray(on(WEIGHT)),
    "item": lambda on, _: float(on(WEIGHT)[1, 2, 0, 1]),
    "pickle": lambda on, _: pickle.loads(pickle.dumps(on(WEIGHT))),
    "deepcopy": lambda on, _: copy.deepcopy(on(WEIGHT)),
    "copying import": lambda on, _: tenport.from_dlpack(on(WEIGHT), device="cpu", copy=True),
    "into an array": lambda on, _: on(WEIGHT).convert(out=np.zeros((3, 3, 4, 8)).T),
    "into pinned memory": lambda on, _: on(WEIGHT).convert(out=pinned_like(WEIGHT * 0)),
    "program": lambda on, _: tenport.Program.convert(WEIGHT, "bfloat8_b")(on(WEIGHT)),
    "compare": lambda on, _: tuple(tenport.compare(on(WEIGHT), on(WEIGHT * 2))),
    "assert_close": lambda on, _: tenport.assert_close(WEIGHT, on(WEIGHT), atol=0, rtol=0),
    "compare_shards": lambda on, _: tenport.compare_shards(shards(on(WEIGHT)), on(WEIGHT + 1)),
    "statistics": lambda on, _: statistics(on(WEIGHT)),
    "weights": lambda on, _: tenport.prepare_conv_weights(on(WEIGHT), 2, dtype="bfloat8_b"),
    "weights' program": lambda on, _: tenport.Program.conv_weights(WEIGHT)(on(WEIGHT)),
    "sharded weights": lambda on, _: tenport.prepare_conv_weights(shards(on(WEIGHT))).shards[1],
    "bias": lambda on, _: tenport.prepare_conv_bias(on(CHANNELS)),
    "packed": lambda on, _: tenport.prepare_conv_weights(on(WEIGHT), layout="xnnpack", bias=on(CHANNELS), panel=(8, 1)),
    "scaled": lambda on, _: tenport.scaled(on(WEIGHT), on(CHANNELS.reshape(8, 1, 1, 1))).convert(),
    "quantize": lambda on, _: tenport.quantize(on(WEIGHT), dim=0)[0].convert(),
    "concat": lambda on, _: tenport.concat([on(WEIGHT), WEIGHT, on(WEIGHT + 1)], 1).convert(),
    "batch norm": lambda on, _: tenport.fold_batch_norm(on(WEIGHT), mean=on(CHANNELS), variance=on(CHANNELS))[0],
    "weight norm": lambda on, _: tenport.fold_weight_norm(on(WEIGHT), on(CHANNELS.reshape(8, 1, 1, 1))),
    "gather": lambda on, _: tenport.MeshTensor([on(WEIGHT), on(WEIGHT + 1)], 2, BY_ROWS).gather("bfloat8_b"),
    "reshard": lambda on, _: tenport.distribute(shards(on(WEIGHT)), 2, [tenport.Shard(1)]).shards[1],
    "convert shards": lambda on, _: shards(on(WEIGHT)).convert("bfloat16").shards[1],
    "save": lambda on, path: saved(save_one, on(WEIGHT).permute(3, 1, 0, 2), path),
    "save converted": lambda on, path: saved(save_one, tenport.converted(on(WEIGHT), "bfloat4_b"), path),
    "save shards": lambda on, path: saved(save_one, shards(on(WEIGHT)), path),
    "tensorbin": lambda on, path: saved(tenport.save_tensorbin, on(WEIGHT), path),
    "fetch": lambda on, _: announced(on(WEIGHT), lambda operand: operand.fetch()),
    "fetch without a copy": lambda on, _: announced(on(WEIGHT), lambda operand: operand.fetch(copy=False).convert()),
    "fetch shards": lambda on, _: announced(shards(on(WEIGHT)), lambda operand: operand.fetch_mesh().shards[1]),
    "dump": lambda on, path: dumped(on(WEIGHT), path, "values"),
    "dump to files": lambda on, path: dumped(on(WEIGHT), path, "files"),
    "fill a host context's": lambda on, _: filled(on(WEIGHT), tenport.Context.host()),
    "fill a CUDA context's": lambda on, _: filled(on(WEIGHT), tenport.Context.cuda()),
}

PLACES = {
    "foreign": lambda array: tenport.from_dlpack(TableArray(array, device=LAST_DEVICE)),
    "managed": lambda array: late_twin(array, managed=True)[0],
    "context": lambda array: tenport.Context.cuda().upload(array),
}


def comparable(result):
    if isinstance(result, (tenport.Tensor, np.ndarray)):
        values = np.asarray(result)
        return str(result.dtype), values.shape, values.tobytes()
    return repr(result)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", READS)
def test_reads(name, place, tmp_path):
    expected = comparable(READS[name](tenport.from_dlpack, tmp_path / "host"))
    assert comparable(READS[name](PLACES[place], tmp_path / "cuda")) == expected


@pytest.mark.parametrize("producer", [Array, TableArray])
def test_calls_take_a_producers_array_as_it_is(producer, tmp_path):
    tenport.save(tmp_path / "file", {"x": producer(WEIGHT)})
    tenport.assert_close(producer(WEIGHT), tenport.load(tmp_path / "file")["x"], atol=0, rtol=0)
    assert_same(announced(producer(WEIGHT), lambda operand: operand.fetch()).to_numpy(), WEIGHT)


def test_a_fetched_operand_keeps_its_values():
    array = TableArray(WEIGHT)
    fetched = announced(array, lambda operand: operand.fetch())
    array.memory.write(bytes(WEIGHT.nbytes))
    assert fetched.is_on_host
    assert_same(fetched.to_numpy(), WEIGHT)


@pytest.mark.parametrize("place", ["foreign", "managed"])
def test_transfers_take_a_foreign_tensor(place):
    on, cuda = PLACES[place], tenport.Context.cuda()
    results = [cuda.download(on(WEIGHT), "float64"), cuda.download(on(WEIGHT), None, "tile")]
    results.append(cuda.download(shards(on(WEIGHT))).gather())
    for context in cuda, tenport.Context.host():
        results += [context.upload(on(WEIGHT)), context.copy(on(WEIGHT), 0, format={"dtype": "float64"})]
    results.append(into(np.zeros(WEIGHT.shape), lambda out: cuda.copy_into(on(WEIGHT), out).wait()))
    for result in results:
        assert_same(np.asarray(result).astype(np.float32), WEIGHT)


WRITES = {
    "out": lambda values, out: tenport.from_dlpack(values).convert(out=out),
    "lazy": lambda values, out: tenport.scaled(values, 1).convert(out=out),
    "program": lambda values, out: tenport.Program.convert(values, "float32")(values, out=out),
    "gather": lambda values, out: shards(values).gather(out=out),
    "replace": lambda values, out: announced(out, lambda operand: operand.replace(values)),
    "copy_into": lambda values, out: tenport.Context.cuda().copy_into(values, out).wait(),
}
SOURCES = {"host": lambda array: array, "pinned": pinned_like, "host context": tenport.Context.host().upload, **PLACES}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", WRITES)
def test_writes_follow_the_work_on_the_destination_and_are_over_when_they_return(name, source):
    for producer, dtype in (Array, np.float32), (TableArray, np.float32), (TableArray, np.float64):
        array = producer(WEIGHT * 2)
        WRITES[name](SOURCES[source](WEIGHT.astype(dtype)), array)
        assert array.memory.read() == array.memory.read(array.stream) == WEIGHT.tobytes()


def test_prepared_weights_go_into_cuda_memory():
    expected = tenport.prepare_conv_weights(WEIGHT, dtype="bfloat8_b")
    tensor, memory = late_twin(tenport.zeros(expected.description))
    tenport.prepare_conv_weights(WEIGHT, dtype="bfloat8_b", out=tensor)
    assert memory.read() == expected.raw().tobytes()


@pytest.mark.parametrize("source", ["host", "foreign"])
@pytest.mark.parametrize("step", [1, 2])
def test_a_value_out_of_range_in_the_last_piece_leaves_the_destination_untouched(source, step):
    values, old = np.ones(PIECE // 2 + 9, np.int64), np.full((PIECE // 2 + 9, step), 5, np.int32)
    values[-2] = 1 << 40
    array, host = TableArray(old), old.copy()
    for destination in array, host:
        wide, narrow = tenport.from_dlpack(SOURCES[source](values)), tenport.from_dlpack(destination)[:, 0]
        with pytest.raises(OverflowError, match=rf"index {values.size - 2} "):
            wide.convert(out=narrow)
    assert array.memory.read(array.stream) == host.tobytes() == old.tobytes()


def test_the_bits_after_the_last_block_are_kept_by_a_write_and_cleared_by_an_upload():
    ones, form = np.ones((3, 3), np.int8), {"dtype": "int4", "layout": "aB3b"}
    tensor, memory = late_twin(tenport.from_raw(b"\x77" * 5, shape=(3, 3), **form))
    tenport.from_dlpack(ones).convert(out=tensor)
    (uploaded := tenport.Context.cuda().upload(ones, format=form)).ready.wait()
    assert (memory.read().hex(), read_bytes(uploaded.data_ptr, 5, 0).tobytes().hex()) == ("1111111171", "1111111101")


@pytest.mark.parametrize("name", ["out", "program"])
def test_ctrl_c_ends_the_wait_for_a_destination(name):
    out = tenport.Context.cuda().upload(WEIGHT, wait_for=[gate := tenport.Event()])
    timers = [threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]), threading.Timer(20, gate.complete)]
    with pytest.raises(KeyboardInterrupt):
        [timer.start() for timer in timers], WRITES[name](WEIGHT * 2, out)
    timers[1].cancel()
    assert not out.ready.done
    gate.complete()
    assert_same(out.to_numpy(), WEIGHT)


def test_a_tensor_is_not_written_over_itself():
    t = tenport.from_dlpack(array := TableArray(numbers(4, 4)))
    with pytest.raises(ValueError, match="overlap"):
        t.T.convert(out=t)
    assert_same(array.seen_on(array.stream), numbers(4, 4))


def test_a_full_device_is_a_memory_error():
    huge = tenport.from_dlpack(np.ones(1, np.uint8)).broadcast_to([1 << 42])
    with pytest.raises(MemoryError, match="CUDA_ERROR_OUT_OF_MEMORY"):
        tenport.Context.cuda().upload(huge).ready.wait()
