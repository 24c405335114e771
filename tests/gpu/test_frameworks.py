"""torch's and JAX's CUDA tensors, while the kernel that makes them is still running. It needs a real GPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import tenport
from support import assert_same

VALUES = np.arange(2048 * 1536, dtype=np.float32).reshape(2048, 1536) % 251
# About a fifth of a second.
CYCLES = 400_000_000


def late_torch():
    """A tensor that holds zeros until a long kernel on a side stream ends, its import, and the stream."""
    source, x, side = torch.from_numpy(VALUES).cuda(), torch.zeros(VALUES.shape, device="cuda"), torch.cuda.Stream()
    # The first launch of a kernel loads it, which may wait for the device.
    torch.cuda._sleep(1), x.clone()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(CYCLES)
        x.copy_(source)
        source.record_stream(side)
        return x, tenport.from_dlpack(x), side


@jax.jit
def _slowly(values):
    ones = jax.lax.fori_loop(0, 300, lambda _, m: m @ m / 4096, jnp.ones((4096, 4096)) + 0 * values[0, 0])
    return values * ones[0, 0]


def late_jax():
    _slowly(VALUES).block_until_ready()
    return _slowly(VALUES)


def test_a_missing_wait_would_show():
    x, _, side = late_torch()
    assert not x.clone().cpu().any() and not side.query()
    side.synchronize()


def test_a_torch_tensor_is_read_on_its_stream(tmp_path):
    _, t, side = late_torch()
    assert t.stream == side.cuda_stream
    assert_same(t.T[1::3].to_numpy(), VALUES.T[1::3])
    assert tenport.compare(late_torch()[1], VALUES).max_abs_error == 0
    tenport.save(tmp_path / "file", {"x": late_torch()[1]})
    assert_same(tenport.load(tmp_path / "file")["x"].to_numpy(), VALUES)


@pytest.mark.parametrize("consume", [torch.from_dlpack, tenport.Tensor.to_torch])
@pytest.mark.parametrize("stream", [torch.cuda.Stream, torch.cuda.default_stream])
def test_torch_takes_it_on_another_stream(consume, stream):
    consumer = stream()
    x, t, side = late_torch()
    with torch.cuda.stream(consumer):
        y = consume(t)
        assert y.data_ptr() == x.data_ptr() and not side.query()
        assert_same(y.cpu().numpy(), VALUES)


@pytest.mark.parametrize("consume", [jnp.from_dlpack, tenport.Tensor.to_jax])
def test_jax_takes_it_on_its_own_stream(consume):
    (jnp.asarray(VALUES) + 1).block_until_ready()
    y = consume(late_torch()[1])
    assert y.device.platform == "gpu"
    assert_same(np.asarray(y + 1), VALUES + 1)


def test_a_jax_array_is_read_and_handed_on():
    assert_same(tenport.from_dlpack(late_jax()).to_numpy(), VALUES)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_same(tenport.from_dlpack(late_jax()).to_torch().cpu().numpy(), VALUES)


def test_a_write_follows_the_kernel_and_spares_the_gaps():
    x, t, side = late_torch()
    expected = VALUES.copy()
    expected[:, 100:900] = 1000
    tenport.from_dlpack(expected[:, 100:900].astype(np.int16)).convert(out=t[:, 100:900])
    assert_same(x.cpu().numpy(), expected)
    assert side.query()


def test_a_callback_fetches_and_replaces_an_operand():
    (x, _, side), hooks, seen = late_torch(), tenport.Hooks(), []

    @hooks.after_op
    def double(op):
        seen.append(op.outputs[0].fetch().to_numpy())
        op.outputs[0].replace(seen[0] * 2)

    with torch.cuda.stream(side):
        hooks.announce("after_op", "op", outputs=[x])
    assert_same(np.stack([seen[0], x.cpu().numpy()]), np.stack([VALUES, VALUES * 2]))


def test_an_upload_reaches_both_frameworks():
    context, expected = tenport.Context.cuda(), torch.from_numpy(VALUES).bfloat16()
    for source in VALUES, torch.from_numpy(VALUES).pin_memory(), late_torch()[1]:
        uploaded = context.upload(source, format={"dtype": "bfloat16"})
        uploaded.ready.wait()
        assert_same(uploaded.to_numpy(), VALUES)
    uploaded = context.upload(expected)
    assert torch.equal(torch.from_dlpack(uploaded).cpu(), expected)
    assert_same(np.asarray(jnp.from_dlpack(uploaded), np.float32), VALUES)
