"""Device contexts and events, on the host backend and on XLA's CPU plugin."""

import importlib.util
import itertools
import threading
from pathlib import Path

import numpy as np
import pytest

import tenport
from support import assert_same, run_python, sample


def cpu_plugin():
    [folder] = importlib.util.find_spec("xla_plugins").submodule_search_locations
    return next(Path(folder).rglob("*.so"))


@pytest.fixture(scope="module", params=["host", "pjrt"])
def ctx(request):
    if request.param == "host":
        return tenport.Context.host(devices=4)
    return tenport.Context.pjrt(cpu_plugin(), cpu_device_count=4)


@pytest.mark.parametrize("name", ["float32", "bfloat16", "int4"])
def test_upload_copy_download(ctx, name):
    array, host_done = sample(name).T, threading.Event()
    d = ctx.upload(array, device=0, on_host_done=host_done.set)
    moved = ctx.copy(d, device=3)
    moved.ready.wait()
    assert host_done.wait(30) and d.ready.done
    assert (moved.device, moved.context, moved.is_on_host, len(ctx.devices)) == (ctx.devices[3], ctx, False, 4)
    assert_same(ctx.download(moved).to_numpy(), array)
    assert_same(moved.to_numpy(), array)
    out = np.zeros(array.shape)
    ctx.copy_into(moved, out).wait()
    assert_same(out, array.astype(float))
    with pytest.raises(LookupError, match="9"):
        ctx.upload(array, device=9)


@pytest.mark.parametrize("name", ["float32", "bfloat16", "bool", "complex64", "int4"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (1, 3, 1), (2, 0, 3), (70, 50, 41)], ids=str)
def test_an_upload_takes_any_order_of_dimensions(ctx, name, shape):
    array = sample(name, shape)
    for order in itertools.permutations(range(3)):
        format = {"layout": "{" + ",".join(map(str, order)) + "}"}
        lying = tenport.from_dlpack(array).convert(**format)
        for source in array, lying:
            d = ctx.upload(source, format=format)
            assert d.strides == lying.strides
            assert_same(d.to_numpy(), array)
            assert_same(d[-1:, 1:].to_numpy(), array[-1:, 1:])
            assert_same(ctx.copy(d, 1).to_numpy(), array)
            assert_same(ctx.download(d, **format).to_numpy(), array)


def test_a_policy_learns_the_name_and_a_format_overrules_it(ctx):
    array, names = sample("float32", (8, 3)), []
    ctx.set_layout_policy(lambda _, name: names.append(name) or {"layout": "Ab4a" if name else "ba"}, named=True)
    try:
        blocked, columns = ctx.upload(array, name="größe"), ctx.upload(array)
        shards = ctx.upload(tenport.distribute(array, 4, [tenport.Shard(0)]), format={"dtype": "float64"})
    finally:
        ctx.set_layout_policy(None)
    assert (names, blocked.layout, columns.strides, shards.dtype) == (["größe", ""], "blocked", (1, 8), "float64")
    for tensor in blocked, columns, shards.gather():
        assert_same(tensor.to_numpy(), array)


def test_mesh_transfers(ctx):
    array = sample("float32", (8, 3))
    on_devices = ctx.upload(tenport.distribute(array, 4, [tenport.Shard(0)]))
    on_devices.ready.wait()
    assert [shard.device.id for shard in on_devices.shards] == [0, 1, 2, 3]
    rebuilt = tenport.MeshTensor(ctx.download(on_devices).shards, 4, [tenport.Shard(0)])
    rebuilt.ready.wait(30)
    assert_same(rebuilt.gather().to_numpy(), array)


def test_a_layout_policy(ctx):
    def policy(logical):
        if logical.dtype == "bool":
            raise KeyError("no booleans")
        return {"int64": {"dtype": "int32"}, "float32": {"dtype": "bfloat8_b"}}.get(logical.dtype)

    ctx.set_layout_policy(policy)
    for name, stored in ("int64", "int32"), ("float32", "bfloat8_b"), ("int8", "int8"):
        d = ctx.upload(sample(name))
        assert (d.dtype, d.logical_dtype) == (stored, name)
        assert_same(d.to_numpy(), sample(name))
    with pytest.raises(OverflowError, match=r"ids.*index \[?1"):
        ctx.upload(np.array([1, 2**40]), name="ids").ready.wait()
    with pytest.raises(KeyError, match="no booleans"):
        ctx.upload(sample("bool"))
    ctx.set_layout_policy(None)


@pytest.mark.parametrize("consume", [np.from_dlpack, np.asarray, lambda t: np.frombuffer(t.raw(), t.dtype)])
def test_a_read_waits_without_the_gil(ctx, consume):
    gate, array = tenport.Event(), sample("float32", [5])
    pending = ctx.download(ctx.upload(array, wait_for=[gate]))
    assert pending.data_ptr == 0 and "values" not in repr(pending)
    with pytest.raises(TimeoutError):
        pending.ready.wait(0.01)
    threading.Timer(0.05, gate.complete).start()
    assert_same(consume(pending), array)


def test_a_failure_reaches_callbacks_and_waiters(ctx):
    gate, seen, fired = tenport.Event(), [], threading.Event()
    d = ctx.upload(sample("float32"), wait_for=[gate])
    d.ready.add_callback(lambda error: (seen.append(error), fired.set()))
    gate.complete(ZeroDivisionError("planted"))
    assert fired.wait(30) and isinstance(seen[0], ZeroDivisionError)
    with pytest.raises(RuntimeError, match="planted"):
        d.to_numpy()


def test_dtypes_that_a_plugin_lacks_travel_as_bytes():
    ctx = tenport.Context.pjrt(cpu_plugin())
    with pytest.raises(TypeError, match="list of dtypes"):
        ctx.set_pjrt_dtypes("float32")
    ctx.set_pjrt_dtypes([np.float32, "bfloat16"])
    d = ctx.upload(tenport.from_dlpack(sample("int4")).convert("int4"))
    assert_same(d.to_numpy(), sample("int4"))
    assert d.data_ptr  # PJRT's own int4 has no address to give.
    with pytest.raises(ValueError, match="before its first tensor"):
        ctx.set_pjrt_dtypes(["int4"])


def test_the_last_owner_of_a_client_is_released_while_a_callback_waits_for_the_gil():
    code = """
        import sys, numpy, tenport
        for _ in range(20):
            ctx = tenport.Context.pjrt(sys.argv[1])
            on_device = ctx.upload(numpy.ones(1 << 20, numpy.float32))
            back = ctx.download(on_device)
            back.ready.add_callback(lambda error: None)
            back.ready.wait()
            del ctx, on_device
        print("released")
    """
    assert run_python(code, cpu_plugin()) == "released"


def test_bad_contexts(tmp_path):
    with pytest.raises(MemoryError):
        tenport.Context.host(capacity=16).upload(sample("float32")).ready.wait()
    with pytest.raises(FileNotFoundError):
        tenport.Context.pjrt(tmp_path / "absent.so", text="a", ratio=0.5, flag=True, sizes=[1, 2])
    with pytest.raises(ValueError, match="devices is 0"):
        tenport.Context.host(devices=0)
