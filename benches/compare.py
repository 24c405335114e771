"""Times `compare` on values that are not plain, beside its own plain time and np.allclose."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import tenport

SHAPE = (4096, 4096)


def medians(calls: list[Callable[[], object]], rounds: int = 7) -> list[float]:
    """In seconds. The calls take turns, after one round that is not counted."""

    def seconds(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    times = [[seconds(call) for call in calls] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def main() -> None:
    rng = np.random.default_rng(0)
    values, noise = rng.standard_normal((2, *SHAPE), "f4")
    plain = (values + noise * 1e-6, values)
    growth = np.arange(values.size, dtype="f4").reshape(SHAPE) / values.size
    cases: dict[str, Callable[[], list[np.ndarray]]] = {
        "plain float32": lambda: [side.copy() for side in plain],
        "causal -inf mask": lambda: [side + np.triu(np.full(SHAPE, -np.inf, "f4"), 1) for side in plain],
        "one NaN in 4,000": lambda: [np.where(rng.random(SHAPE) < 1 / 4000, np.nan, plain[0]), values.copy()],
        "an error that grows": lambda: [1 + growth, np.ones(SHAPE, "f4")],
        "int64": lambda: [(side * 1e15).astype("i8") for side in plain],
        "complex64": lambda: [side + 1j * noise for side in plain],
    }
    print(f"{list(SHAPE)}, {tenport.get_num_threads()} threads, {tenport.isa()}")
    print("| values | compare, ms | over plain | np.allclose, ms | speedup |\n| --- | --- | --- | --- | --- |")
    for name, make in cases.items():
        actual, expected = make()
        compare = partial(tenport.compare, atol=1e-8, rtol=1e-5)
        assert compare(actual, expected).mismatch_count == np.count_nonzero(
            ~np.isclose(actual.astype(np.result_type(actual, "f8")), expected)
        )
        ours, usual = medians([partial(compare, actual, expected), partial(compare, *plain)], 21)
        [theirs] = medians([partial(np.allclose, actual, expected)], 3)
        print(f"| {name} | {ours * 1e3:.1f} | {ours / usual:.2f}x | {theirs * 1e3:.0f} | {theirs / ours:.1f}x |")


if __name__ == "__main__":
    main()
