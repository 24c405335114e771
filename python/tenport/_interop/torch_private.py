"""What importing torch's tensors takes from torch's private parts. native/src/c10.rs declares the structs.

Each use checks that torch is built as expected, and otherwise leaves the work to torch's public calls.
"""

import contextlib
import ctypes
import importlib
import sys
from functools import cache
from typing import Any

from .. import _native

# How far into c10::StorageImpl its Python object may be.
_STORAGE_WORDS = 12


@cache
def native_functions() -> dict[str, object] | None:
    """What the extension calls: libtorch's checks are far quicker than Python's. With None, `__dlpack__` imports."""
    torch = sys.modules["torch"]
    with contextlib.suppress(AttributeError), torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        return _probe(torch)
    return None


def _probe(torch: Any) -> dict[str, object] | None:
    library = ctypes.CDLL(torch._C.__file__)
    neg, conj = (library[f"_ZN2at6native{name}ERKNS_6TensorE"] for name in ("6is_neg", "7is_conj"))
    probes = torch.empty(3, device="cpu"), torch.frombuffer(bytearray(40), dtype=torch.uint8)
    if not all(_is_laid_out_as_expected(torch, probe) for probe in probes):
        return None
    # The storage's Python object must outlive the last reference that Python has to it.
    storage, kept = probes[0].untyped_storage()._cdata, id(probes[0].untyped_storage())
    words = (ctypes.c_size_t * _STORAGE_WORDS).from_address(storage)[:]
    storages = [probe.untyped_storage() for probe in probes]
    storages.append(storages[0][:1])
    (_, context), (borrowed, _), (sliced, _) = (_native.torch_deleter(each._cdata) for each in storages)
    if kept not in words or context != storages[0].data_ptr():
        return None
    return {
        "is_neg": ctypes.cast(neg, ctypes.c_void_p).value,
        "is_conj": ctypes.cast(conj, ctypes.c_void_p).value,
        "untyped_storage": id(torch._C.TensorBase.untyped_storage),
        "object_offset": words.index(kept) * ctypes.sizeof(ctypes.c_size_t),
        "plain_deleters": (borrowed, sliced),
    }


def _is_laid_out_as_expected(torch: Any, probe: Any) -> bool:
    storage = probe.untyped_storage()
    expected = torch._C._storage_Use_Count(storage._cdata), storage.data_ptr(), storage.nbytes(), storage.resizable()
    return _native.torch_storage(probe, probe._cdata, storage._cdata) == expected


def unwrapped(x: Any) -> Any:
    """The plain tensor behind a subclass that refuses every op. With None, the subclass's `__dlpack__` imports."""
    torch = sys.modules["torch"]
    with contextlib.suppress(AttributeError), torch._C.DisableTorchFunctionSubclass():
        return x.as_subclass(torch.Tensor)
    return None


def shard_order(x: Any) -> Any:
    """Each sharded dimension of a DTensor with the axes that cut it, if torch keeps more than the placements say."""
    return getattr(getattr(x, "_spec", None), "shard_order", None) or ()


def strided_shard() -> Any:
    """The placement of an axis that cuts after later ones. With None, only `Shard` and `Replicate` are exchanged."""
    return getattr(importlib.import_module("torch.distributed.tensor.placement_types"), "_StridedShard", None)
