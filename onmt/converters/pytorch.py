"""Reads what `torch.save` wrote, in its zip and its older stream form, without running its code."""

import collections
import contextlib
import math
import operator
import os
import pickle
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from onmt.converters.weights import BFLOAT16, Stored, read_floats, truncated
from onmt.errors import UserError

_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "BFloat16Storage": BFLOAT16.str,
    "LongStorage": "<i8",
}
# What a damaged pickle can raise.
_DAMAGE = (
    *(pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, EOFError, MemoryError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)


class _Storage(NamedTuple):
    key: str
    dtype: np.dtype
    size: int


class _Tensor(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Constructor(NamedTuple):
    """A function that a pickle may call. Unlike a plain one, it has no attribute to overwrite."""

    function: Callable[..., Any]

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


_ADMITTED = {
    "collections.OrderedDict": collections.OrderedDict,
    "torch._utils._rebuild_tensor": _Constructor(_Tensor),
    "torch._utils._rebuild_tensor_v2": _Constructor(lambda *x: _Tensor(*x[:4])),
    "torch._utils._rebuild_parameter": _Constructor(lambda tensor, *_: tensor),
    **{f"torch.{name}": dtype for name, dtype in _STORAGES.items()},
}


class _Unpickler(pickle.Unpickler):
    """Admits containers and descriptions of tensors, and nothing else."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        super().__init__(file)
        self._path = path
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (full := f"{module}.{name}") not in _ADMITTED:
            raise UserError(
                f"{self._path} is refused: its pickle names {full[:80]!r}, which could run code. "
                "Only a state dict of floating-point tensors is read."
            )
        return _ADMITTED[full]

    def persistent_load(self, pid: Any) -> _Storage:
        _, dtype, key, _, size, *view = pid
        if any(view) or dtype not in _STORAGES.values():
            raise ValueError
        return self.storages.setdefault(key, _Storage(key, np.dtype(dtype), operator.index(size)))


def read_pytorch(path: Path) -> dict[str, Stored]:
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    with _reading(path):
        state, read_storage = (_open_zip if is_zip else _open_stream)(path)
        return {str(name): _stored(path, x, read_storage) for name, x in state.items()}


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise truncated(path) from None


# Given a storage, its first element and a count.
ReadStorage = Callable[[_Storage, int, int], np.ndarray]


def _open_zip(path: Path) -> tuple[Any, ReadStorage]:
    with zipfile.ZipFile(path) as archive:
        (name,) = (x for x in archive.namelist() if x.endswith("/data.pkl"))
        folder = name.removesuffix(".pkl")
        with archive.open(name) as file:
            state = (unpickler := _Unpickler(file, path)).load()
        for key, dtype, size in unpickler.storages.values():
            if archive.getinfo(f"{folder}/{key}").file_size != size * dtype.itemsize:
                raise ValueError

    def read(storage: _Storage, start: int, count: int) -> np.ndarray:
        with zipfile.ZipFile(path) as archive:
            file, dtype = archive.open(f"{folder}/{storage.key}"), storage.dtype
            return read_floats(file, start * dtype.itemsize, count, dtype)

    return state, read


def _open_stream(path: Path) -> tuple[Any, ReadStorage]:
    """It has five pickles, and then each storage's length and bytes."""
    with path.open("rb") as file:
        magic, _, system = (_Unpickler(file, path).load() for _ in range(3))
        if magic != _MAGIC or not system["little_endian"]:
            raise ValueError
        state, offsets = (unpickler := _Unpickler(file, path)).load(), {}
        for key in _Unpickler(file, path).load():
            storage = unpickler.storages[key]
            if int.from_bytes(file.read(8), "little") != storage.size:
                raise ValueError
            offsets[key] = file.tell()
            file.seek(storage.size * storage.dtype.itemsize, os.SEEK_CUR)
        if file.tell() > path.stat().st_size or offsets.keys() != unpickler.storages.keys():
            raise ValueError

    def read(storage: _Storage, start: int, count: int) -> np.ndarray:
        offset = offsets[storage.key] + start * storage.dtype.itemsize
        return read_floats(path.open("rb"), offset, count, storage.dtype)

    return state, read


def _stored(path: Path, tensor: Any, read_storage: ReadStorage) -> Stored:
    if not isinstance(tensor, _Tensor):
        raise UserError(f"{path} must hold a state dict: a tensor for each name, and nothing else.")
    storage, start = tensor.storage, operator.index(tensor.offset)
    shape, strides = (tuple(map(operator.index, x)) for x in (tensor.shape, tensor.strides))
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    is_inside = start + span <= storage.size and math.prod(shape) <= storage.size
    if min((start, *strides, *(size - 1 for size in shape))) < 0 or not is_inside:
        raise ValueError

    def read() -> np.ndarray:
        with _reading(path):
            floats = read_storage(storage, start, span)
        return np.lib.stride_tricks.as_strided(floats, shape, [4 * x for x in strides])

    return Stored(shape, read, (path, storage.key, start, shape, strides))
