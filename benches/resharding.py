"""Reshards a jax.Array on four CPU devices, beside JAX's own two ways to do it."""

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from timing import interleave

import tenport

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)

JOBS = {
    "rows to columns": (P(("x", "y")), P(None, ("x", "y"))),
    "2x2 blocks to rows": (P("x", "y"), P(("x", "y"))),
    "rows to replicas": (P(("x", "y")), P()),
}


def row(x: jax.Array, target: NamedSharding) -> list[str]:
    compiled = jax.jit(lambda same: same, out_shardings=target)
    shards = [shard.data for shard in x.addressable_shards]

    def fresh() -> jax.Array:
        # JAX keeps an array's gathered value, so a second device_put of it would skip the work.
        return jax.make_array_from_single_device_arrays(x.shape, x.sharding, shards)

    calls = {
        "tenport": lambda: tenport.distribute(fresh(), target).to_jax().block_until_ready(),
        "device_put": lambda: jax.device_put(fresh(), target).block_until_ready(),
        "jit": lambda: compiled(fresh()).block_until_ready(),
    }
    for call in calls.values():
        assert (result := call()).sharding.is_equivalent_to(target, x.ndim) and np.array_equal(result, x)
    return [str(timing) for timing in interleave(calls, rounds=11).values()]


def main() -> None:
    mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("x", "y"))
    values = np.random.default_rng(0).random((4096, 4096), np.float32)
    print("| float32 [4096,4096], ms | Tenport | `jax.device_put` | `jax.jit`, compiled |\n| --- | --- | --- | --- |")
    for name, (old, new) in JOBS.items():
        cells = row(jax.device_put(values, NamedSharding(mesh, old)), NamedSharding(mesh, new))
        print("|", " | ".join([name, *cells]), "|")


if __name__ == "__main__":
    main()
