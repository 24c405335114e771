"""torch's memory as it moves, is freed, or is written behind autograd's back."""

import weakref

import pytest
import torch

import tenport
from support import PINNED_DEVICE_TYPES, pinned, run_python


def is_resizable(x):
    return x.untyped_storage().resizable()


def test_a_storage_cannot_move_while_it_is_held():
    x = torch.arange(8.0)
    first, second = tenport.from_dlpack(x), tenport.from_dlpack(x[2:])[1:]
    del first
    with pytest.raises(RuntimeError, match="not resizable"):
        x.untyped_storage().resize_(0)
    assert second.to_numpy().tolist() == [3, 4, 5, 6, 7]
    del second
    tenport.compare(x[1:], x[:-1]), tenport.from_dlpack(x, copy=True)
    assert x.resize_(100).shape == (100,)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x,
        lambda x: torch.from_numpy(x.numpy().copy()),
        lambda x: torch.empty(0).set_(x.untyped_storage()[:]),
        lambda x: x._lazy_clone(),
        lambda x: x.share_memory_(),
    ],
)
def test_memory_outlives_a_move_to_shared_memory(make):
    x = make(torch.full((10_000_000,), 3.0))
    was_shared, t = x.is_shared(), tenport.from_dlpack(x)
    assert x.is_shared() == was_shared and x.share_memory_().is_shared()
    assert (t.convert().to_numpy() == 3).all()


def test_memory_that_has_moved_is_freed_with_its_last_holder():
    x = torch.from_numpy(array := torch.ones(4).numpy().copy())
    t, array = tenport.from_dlpack(x), weakref.ref(array)
    x.share_memory_()
    assert array() is not None
    del t
    assert array() is None


def test_writes_to_a_read_only_file_survive_a_save(tmp_path):
    tenport.save(tmp_path / "both", {"a": torch.ones(100), "b": torch.ones(5000)})
    model = tenport.load(tmp_path / "both", read_only=True)
    b = torch.from_dlpack(model["b"]).mul_(3)
    tenport.save(tmp_path / "again", model)
    assert (b == 3).all() and tenport.load(tmp_path / "again")["b"][0].item() == 3


def test_a_storage_that_numpy_holds_stays_pinned():
    for numpy_is_first in True, False:
        x = torch.ones(4)
        held = [hold(x) for hold in (torch.Tensor.numpy, tenport.from_dlpack)[:: 1 if numpy_is_first else -1]]
        del held[numpy_is_first]
        assert not is_resizable(x)


def test_an_argument_is_pinned_only_if_the_function_keeps_it(runtime):
    x = torch.ones(4)
    tenport.wrap_function(runtime.to_float32)(x)
    assert is_resizable(x)
    alias = tenport.wrap_function(runtime.identity)(x)
    assert not is_resizable(x)
    del alias
    assert is_resizable(x)


def test_a_storage_is_pinned_without_the_shortcut():
    code = "import torch, tenport; t = tenport.from_dlpack(x := torch.ones(4)); print(x.untyped_storage().resizable())"
    assert run_python(code, TENPORT_DLPACK_EXCHANGE="0") == "False"


@pytest.mark.parametrize("left", [0, 60])
def test_a_view_of_freed_storage_is_refused(runtime, left):
    x = torch.ones(4, 4)
    view = x[1:]
    x.untyped_storage().resize_(left)
    for call in tenport.from_dlpack, tenport.wrap_function(runtime.identity):
        with pytest.raises(BufferError, match=f"needs 64 bytes, but its storage has been freed or shrunk to {left}"):
            call(view)


def test_the_read_only_wrapper():
    x = torch.ones(2)
    t = tenport.from_dlpack(torch.utils.dlpack.ReadOnlyTensorWrapper(x))
    assert t.readonly and t.data_ptr == x.data_ptr()


def replace(source, out):
    hooks = tenport.Hooks()
    with hooks.after_op(lambda op: op.outputs[0].replace(source)):
        hooks.announce("after_op", "op", outputs=[out])


@pytest.mark.parametrize(
    "write",
    [
        lambda source, out: source.convert(out=out),
        lambda source, out: tenport.distribute(source, 2).gather(out=out),
        lambda source, out: tenport.prepare_conv_weights(source, layout="dense", out=out),
        lambda source, out: (ctx := tenport.Context.host()).copy_into(ctx.upload(source), out).wait(),
        replace,
        lambda source, out: source.convert(out=tenport.from_dlpack(out)),
        lambda source, out: source.convert(out=tenport.from_dlpack(out[:])[::-1]),
        lambda source, out: tenport.distribute(source, 2).gather(out=tenport.from_dlpack(out)),
        lambda source, out: replace(source, tenport.from_dlpack(out)),
    ],
)
def test_autograd_hears_of_a_write(write):
    weight, x = torch.ones(3, 1, 1, 1, requires_grad=True), torch.full((3, 1, 1, 1), 2.0)
    loss = (weight * x).sum()
    with pytest.raises(ValueError):
        write(tenport.zeros([5, 1, 1, 1]), x)
    loss.backward(retain_graph=True)
    write(tenport.zeros(x.shape), x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        write(tenport.zeros(x.shape), untracked := x + 1)
    assert not untracked.any()


def test_a_replacement_never_goes_to_a_copy():
    with pytest.raises(BufferError, match="lazily"):
        replace(torch.zeros(2), torch.ones(2, dtype=torch.complex64).conj())


@pytest.mark.parametrize("kind", PINNED_DEVICE_TYPES)
def test_pinned_memory(kind):
    capsule, values = pinned(kind)
    t = tenport.from_dlpack(capsule)
    assert t.to_torch(copy=False).data_ptr() == values.ctypes.data and t.dtype == torch.float32


@pytest.mark.parametrize(
    "change",
    [
        "del torch._C._storage_Use_Count",
        "torch._C._storage_Use_Count = lambda storage: 77",
    ],
)
def test_another_layout_of_torch_takes_the_public_route(change):
    code = f"""
        import torch, tenport
        from tenport._interop import torch_private
        {change}
        tenport._interop.torch.unwrapped = lambda x: None
        x = torch.arange(6.0).reshape(2, 3).T
        t, guarded = tenport.from_dlpack(x), tenport.from_dlpack(torch.utils.dlpack.ReadOnlyTensorWrapper(x))
        assert t.data_ptr == guarded.data_ptr == x.data_ptr() and t.to_torch().equal(x) and guarded.readonly
        print(torch_private.native_functions(), x.untyped_storage().resizable())
    """
    assert run_python(code) == "None False"


def test_this_torch_has_the_expected_layout():
    assert tenport._interop.torch_private.native_functions()
