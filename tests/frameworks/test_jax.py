import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import tenport
from support import FLOAT8_DTYPES, NUMPY_DTYPES, PINNED_DEVICE_TYPES, assert_same, pinned, sample

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)


@pytest.mark.parametrize("name", [*NUMPY_DTYPES, "bfloat16", *FLOAT8_DTYPES])
def test_round_trip(name):
    array = sample(name)
    with jax.enable_x64():
        x = jax.numpy.array(array)
        t = tenport.from_dlpack(x)
        back = t.to_jax()
        assert t.dtype == name and t.readonly
        assert t.data_ptr == x.unsafe_buffer_pointer() == back.unsafe_buffer_pointer()
        assert_same(t.to_numpy(), array)
        assert_same(np.asarray(back), array)
        assert tenport.from_dlpack(array).to_jax().unsafe_buffer_pointer() == array.ctypes.data


@pytest.mark.parametrize("name", ["int2", "uint2", "int4", "uint4", "float4_e2m1fn"])
def test_subbyte_round_trip(name):
    array = sample(name)
    t = tenport.from_dlpack(jax.numpy.array(array))
    assert_same(t.to_numpy(), array)
    assert_same(np.asarray(t.to_jax()), array)


def test_to_jax_copies_what_jax_cannot_hold():
    t = tenport.from_dlpack(sample("float32"))
    for view in t[:, ::2], t[::-1], t[0].broadcast_to((2, 4)), t.permute(1, 0), t[1:], t.convert("bfloat8_b"):
        assert_same(np.asarray(view.to_jax()), view.to_numpy())
    assert tenport.from_dlpack(np.array([1, 2])).to_jax().tolist() == [1, 2]
    with pytest.raises(OverflowError):
        tenport.from_dlpack(np.array([1, 2**40])).to_jax()


def test_a_jax_array_is_no_destination():
    with pytest.raises(ValueError, match="read-only"):
        tenport.zeros([2]).convert(out=jax.numpy.ones(2))


def test_a_runtime_answers_in_jax(runtime):
    result = tenport.wrap_function(runtime.to_float32)(jax.numpy.arange(3))
    assert isinstance(result, jax.Array) and result.tolist() == [0, 1, 2]


SPECS = [P(), P("x"), P("y", "x"), P(None, "y"), P(("x", "y")), P(None, ("y", "x"))]


def shuffled_mesh():
    return Mesh(np.array(jax.devices())[[2, 0, 3, 1]].reshape(2, 2), ("x", "y"))


def by_device(x):
    return {shard.device.id: np.asarray(shard.data).tolist() for shard in x.addressable_shards}


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_mesh_tensors_go_out_as_jax_would_shard_them(spec):
    array, mesh = np.arange(64, dtype=np.float32).reshape(8, 8), shuffled_mesh()
    due = jax.device_put(array, NamedSharding(mesh, spec))
    others = [jax.device_put(array, NamedSharding(mesh, other)) for other in SPECS]
    for m in (
        tenport.from_sharded(due),
        tenport.distribute(array, mesh, spec).convert(layout="tile"),
        *[tenport.distribute(other, due.sharding) for other in others],
    ):
        for x in m.to_jax(), m.to_jax(mesh):
            assert x.sharding == due.sharding and by_device(x) == by_device(due)
    assert (tenport.from_sharded(due).to_jax() @ due == due @ due).all()
    back = tenport.from_sharded(due).to_jax()
    pointers = [[shard.data.unsafe_buffer_pointer() for shard in x.addressable_shards] for x in (back, due)]
    assert pointers[0] == pointers[1]


def test_to_jax_makes_a_mesh_or_says_why_not():
    array, rows = np.arange(8, dtype=np.float32), [tenport.Shard(0)]
    x = tenport.distribute(array, tenport.Mesh(2, [3, 1]), rows).convert("bfloat16").to_jax()
    assert x.dtype == "bfloat16" and by_device(x) == {3: [0, 1, 2, 3], 1: [4, 5, 6, 7]}
    for m, mesh, error, cause in (
        (tenport.distribute(array, 3, rows), None, ValueError, "3 do not divide dimension 0"),
        (tenport.distribute(array, 8, rows), None, LookupError, "JAX has no device 4"),
        (tenport.distribute(array, 2, rows, devices=[0]), None, LookupError, "shard of device 1"),
        (tenport.distribute(array, (2, 2)), shuffled_mesh(), ValueError, "distribute it over that mesh"),
        (tenport.MeshTensor([array, array]), None, ValueError, "PerDevice"),
    ):
        with pytest.raises(error, match=cause):
            m.to_jax(mesh)
    with pytest.raises(TypeError, match="names axes"):
        tenport.distribute(array, 2, P("x"))


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_sharded_arrays(spec):
    array, mesh = np.arange(64, dtype=np.float32).reshape(8, 8), Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y"))
    x = jax.device_put(array, NamedSharding(mesh, spec))
    m = tenport.from_sharded(x)
    assert_same(m.gather().to_numpy(), array)
    pointers = {shard.device.id: shard.data.unsafe_buffer_pointer() for shard in x.addressable_shards}
    assert dict(zip(m.mesh.device_ids, (shard.data_ptr for shard in m.shards), strict=True)) == pointers
    assert tenport.compare(x, array).mismatch_count == 0


def test_an_unsharded_array_is_a_mesh_of_one():
    assert tenport.from_sharded(jax.numpy.arange(3)).gather().to_numpy().tolist() == [0, 1, 2]


def test_jnp_asarray():
    array = sample("float32")
    t = tenport.from_dlpack(array)
    for x in t, t.convert("bfloat8_b"), tenport.Context.host().upload(t), tenport.distribute(t, 2, [tenport.Shard(0)]):
        assert_same(np.asarray(jax.numpy.asarray(x)), array)
    assert t.dtype == jax.numpy.float32


@pytest.mark.parametrize("kind", PINNED_DEVICE_TYPES)
def test_pinned_memory(kind):
    assert tenport.from_dlpack(pinned(kind)[0]).to_jax().tolist() == [0, 1, 2, 3]


def test_a_replacement_never_goes_to_a_copy():
    hooks = tenport.Hooks()
    with (
        pytest.raises(BufferError, match="only as a copy"),
        hooks.after_op(lambda op: op.outputs[0].replace(np.ones(2))),
    ):
        hooks.announce("after_op", "op", outputs=[jax.numpy.zeros(2, "int4")])
