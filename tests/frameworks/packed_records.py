"""Writes the cases that tests/python/test_packed.py holds Tenport to without the peers."""

import json

import numpy as np


def save(path, cases):
    """Each case is a dict of Tenport's arguments, and the peer's bytes as `packed`."""

    def is_array(value):
        return isinstance(value, np.ndarray)

    arrays = {f"{at}.{name}": value for at, case in enumerate(cases) for name, value in case.items() if is_array(value)}
    others = [
        {name: value for name, value in case.items() if not is_array(value) and value is not None} for case in cases
    ]
    np.savez_compressed(path, cases=json.dumps(others), **arrays)
