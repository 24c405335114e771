"""Saving and loading safetensors files, and loading models as they are shipped."""

import contextlib
import errno
import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, TypedDict, Unpack

from . import _native
from ._keywords import lists_options
from .description import DTypeLike
from .mesh import MeshTensor
from .sharded import operand
from .tensor import Tensor

PathLike = str | os.PathLike[str]
# How a message shows a character that is not printable.
_ESCAPED = r"(?>\\u\{\w+\}|\\?.)"


@contextlib.contextmanager
def c_path(path: PathLike) -> Iterator[None]:
    """A path for a C call, in which "not found" is about a file."""
    try:
        yield
    except LookupError as error:
        if type(error) is not LookupError:  # Such as a callback's KeyError.
            raise
        raise FileNotFoundError(errno.ENOENT, _reason(str(error), errno.ENOENT, path), os.fspath(path)) from None
    except OSError as error:
        if error.errno and error.filename is None:
            error.strerror, error.filename = _reason(str(error.strerror), error.errno, path), os.fspath(path)
            error.args = (error.errno, error.strerror)
        raise


def _reason(message: str, number: int, path: PathLike) -> str:
    """The library's message without the error's number and file, which an OSError prints by itself."""
    shown = "".join(re.escape(char) if char.isprintable() else _ESCAPED for char in os.fsdecode(path))
    usual = os.strerror(number)
    return re.sub(rf'(?:^|(?<=: )){shown}: | at "{shown}"', "", message).replace(f"{usual} (os error {number})", usual)


class Loading(TypedDict, total=False):
    """dequantize: False gives the stored codes and scales. True also refuses those that `save` wrote without a config.
    dtype: what quantised weights round to, as in `from_pretrained`. By default the config's.
    read_only: the tensors cannot be written.
    ignore_metadata: join the files of a job's ranks even if their metadata disagree.
    """

    dequantize: bool | None
    dtype: DTypeLike | None
    read_only: bool
    ignore_metadata: bool


class Checkpoint(_native.Handle, Mapping[str, Tensor | MeshTensor]):
    """The tensors and mesh tensors of mapped files, by name. They may outlive it."""

    @lists_options
    def __init__(self, path: PathLike, **options: Unpack[Loading]) -> None:
        with c_path(path):
            self._own(_native.checkpoint_open(path, options))

    @property
    def config(self) -> dict[str, Any] | None:
        """The model's config.json. It is that of the dequantised model, unless the codes were asked for."""
        config = _native.checkpoint_config(self)
        return json.loads(config) if config else None

    @property
    def metadata(self) -> dict[str, str]:
        """The files' free-form pairs of text, without Tenport's own."""
        return _native.checkpoint_metadata(self)

    @cached_property
    def _entries(self) -> dict[str, Tensor | MeshTensor]:
        return _native.checkpoint_tensors(self)

    def __getitem__(self, name: str) -> Tensor | MeshTensor:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<tenport.Checkpoint of {len(self)} tensors>"


@lists_options
def load(path: PathLike, **options: Unpack[Loading]) -> Checkpoint:
    """Maps a safetensors or GGUF file, or a model's folder or index. A write to a tensor never reaches the file.

    Each quantised weight is one lazy value, under the name and shape that transformers gives it. Codes that cannot be
    dequantised are refused. A GGUF file keeps its names. ggml's blocks stay, unless `dtype` or `dequantize` is given.
    """
    return Checkpoint(path, **options)


def save(path: PathLike, tensors: Mapping[str, object], metadata: Mapping[str, str] | None = None) -> None:
    """Replaces `path` atomically. Tiles, block floats and mesh tensors come back from `load` as they were."""
    held = [(name, _named_operand(name, value)) for name, value in tensors.items()]
    with c_path(path):
        _native.checkpoint_save(path, held, metadata or {})


def _named_operand(name: str, value: object) -> Tensor | MeshTensor:
    try:
        return operand(value)
    except Exception as error:
        match error.args:
            case [str(message)]:
                error.args = (f"tensor {name!r}: {message}",)
            case _:
                error.add_note(f"while saving tensor {name!r}")
        raise
