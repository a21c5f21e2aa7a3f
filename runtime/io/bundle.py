"""TensorFlow's tensor bundle: named tensors with checksums, as PREFIX.index and PREFIX.data-*."""

import functools
import math
import os
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from runtime.graph import dtypes
from runtime.graph.errors import DataLossError, NotFoundError
from runtime.graph.matrices import row_blocks
from runtime.io.checksums import masked_crc, masked_crc_of_parts
from runtime.io.files import replacing, write_file
from runtime.io.system import open_shared
from runtime.io.table import decode_table, encode_table
from runtime.protos import BundleEntryProto, BundleHeaderProto

_HEADER_KEY = b""


def index_path(prefix: str | Path) -> Path:
    """The file whose presence means that a bundle exists."""
    return Path(f"{prefix}.index")


@functools.lru_cache  # A reader asks once for each tensor.
def _data_path(prefix: str | Path, shard: int, shards: int) -> Path:
    return Path(f"{prefix}.data-{shard:05d}-of-{shards:05d}")


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def write_bundle(prefix: str | Path, tensors: Iterable[tuple[str, Any]]) -> None:
    """Writes (name, array) pairs, holding one at a time. The index appears last."""
    header = BundleHeaderProto(num_shards=1, version={"producer": 1})
    entries = {_HEADER_KEY: header.SerializeToString()}
    with replacing(_data_path(prefix, 0, 1)) as data:
        for name, value in tensors:
            array = np.asarray(value)
            if array.dtype.kind in "OSU":
                raise TypeError(f"{name} holds strings, which a bundle cannot store here")
            content = _bytes_of(array)
            entries[name.encode()] = BundleEntryProto(
                dtype=dtypes.as_dtype(array.dtype).as_datatype_enum,
                shape={"dim": [{"size": size} for size in array.shape]},
                offset=data.tell(),
                size=len(content),
                crc32c=masked_crc(content),
            ).SerializeToString()
            data.write(content.data)
    write_file(index_path(prefix), encode_table(entries))


class BundleReader:
    """Reads a bundle's tensors one at a time, and verifies their checksums.

    It keeps the first shard open, so a single-shard bundle stays readable if it is deleted.
    """

    def __init__(self, prefix: str | Path) -> None:
        self.prefix = prefix
        index = index_path(prefix)
        try:
            table = decode_table(index.read_bytes())
            header = BundleHeaderProto.FromString(table.pop(_HEADER_KEY, b""))
            self._entries = {k.decode(): BundleEntryProto.FromString(v) for k, v in table.items()}
        except FileNotFoundError:
            raise NotFoundError(f"{index} does not exist") from None
        except (ValueError, DecodeError) as error:
            raise DataLossError(f"{index} is damaged: {error}") from None
        if header.endianness != BundleHeaderProto.LITTLE:
            raise DataLossError(f"{index} holds big-endian tensors")
        self._shards = header.num_shards
        self._files: dict[Path, BinaryIO] = {}
        self._verified: dict[str, int] = {}  # When the file of each had last been modified.
        self._open(_data_path(prefix, 0, self._shards))
        self.shapes: dict[str, tuple[int, ...]] = {
            name: tuple(dim.size for dim in entry.shape.dim)
            for name, entry in self._entries.items()
        }

    def _open(self, path: Path) -> BinaryIO | None:
        if path not in self._files and path.is_file():
            self._files[path] = file = open(path, "rb", buffering=0, opener=open_shared)  # noqa: SIM115
            weakref.finalize(self, file.close)
        return self._files.get(path)

    def dtype(self, name: str) -> np.dtype:
        dtype = dtypes.BY_ENUM.get(self._entries[name].dtype)
        if dtype is None or dtype.as_numpy_dtype is np.object_:
            raise DataLossError(f"{name} in {self.prefix} has an unsupported type")
        stored: np.dtype = np.dtype(dtype.as_numpy_dtype)
        return stored

    def read(self, name: str) -> np.ndarray:
        file, shape = self._file_of(name), self.shapes[name]
        file.seek(self._entries[name].offset)
        array = np.fromfile(file, self.dtype(name), math.prod(shape)).reshape(shape)
        self._check_sum(name, file, [array])
        return array

    def verify(self, name: str, check: Callable[[np.ndarray], Any] | None = None) -> None:
        """Checks a matrix's checksum, a block of rows at a time. `check` sees each block too."""
        file = self._file_of(name)
        modified = os.fstat(file.fileno()).st_mtime_ns
        blocks = list(row_blocks(*self.shapes[name]))
        self._check_sum(name, file, (self._map(name, file, rows) for rows in blocks))
        if check:
            for rows in blocks:
                check(self._map(name, file, rows))
        self._verified[name] = modified

    def map(self, name: str, rows: slice = slice(None)) -> np.ndarray:
        """Maps rows of a matrix into memory, which is faster than reading them.

        The result shows any later change to the file, so it should be used at once and dropped.
        """
        file = self._file_of(name)
        if self._verified.get(name) != os.fstat(file.fileno()).st_mtime_ns:
            self.verify(name)
        return self._map(name, file, rows)

    def _map(self, name: str, file: BinaryIO, rows: slice) -> np.ndarray:
        (count, columns), dtype = self.shapes[name], self.dtype(name)
        start, stop, _ = rows.indices(count)
        offset = self._entries[name].offset + start * columns * dtype.itemsize
        mapped = np.asarray(np.memmap(file, dtype, "r", offset, (stop - start, columns)))
        return mapped if mapped.flags.aligned else mapped.copy()

    def _file_of(self, name: str) -> BinaryIO:
        """The open shard that holds a tensor, which is checked to have room for it."""
        if name not in self._entries:
            raise NotFoundError(f"{self.prefix} has no tensor named {name}")
        entry, shape = self._entries[name], self.shapes[name]
        path = _data_path(self.prefix, entry.shard_id, self._shards)
        size = math.prod(shape) * self.dtype(name).itemsize
        if min((entry.offset, *shape)) < 0 or size != entry.size:
            raise DataLossError(f"{index_path(self.prefix)} is damaged: {name} has a wrong size")
        if not (file := self._open(path)):
            raise DataLossError(f"{path} is missing")
        if entry.offset + entry.size > os.fstat(file.fileno()).st_size:
            raise DataLossError(f"{path} is truncated")
        return file

    def _check_sum(self, name: str, file: BinaryIO, parts: Iterable[np.ndarray]) -> None:
        if masked_crc_of_parts(map(_bytes_of, parts)) != self._entries[name].crc32c:
            raise DataLossError(f"{file.name} is damaged: the checksum of {name} does not match")
