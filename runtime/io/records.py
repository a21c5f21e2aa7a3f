"""TFRecord files: a series of payloads, each framed by its length and two checksums."""

from __future__ import annotations

import os
import struct
from pathlib import Path

from runtime.graph.errors import DataLossError
from runtime.io.checksums import masked_crc
from runtime.io.files import naming
from runtime.io.system import read_at

_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")
_HEADER_BYTES = _LENGTH.size + _CHECKSUM.size


def _with_checksum(data: bytes) -> bytes:
    return data + _CHECKSUM.pack(masked_crc(data))


def framed(payload: bytes) -> bytes:
    return _with_checksum(_LENGTH.pack(len(payload))) + _with_checksum(payload)


def read_record(descriptor: int, offset: int) -> tuple[bytes, int]:
    """The payload of the record that starts at `offset` of an open file, and where it ends."""
    (length,) = _LENGTH.unpack(_read_and_verify(descriptor, offset, _LENGTH.size))
    start = offset + _HEADER_BYTES
    return _read_and_verify(descriptor, start, length), start + length + _CHECKSUM.size


def _read_and_verify(descriptor: int, offset: int, size: int) -> bytes:
    if offset + size + _CHECKSUM.size > os.fstat(descriptor).st_size:
        raise DataLossError("the record is cut short")
    stored = read_at(descriptor, size + _CHECKSUM.size, offset)
    data, (checksum,) = stored[:size], _CHECKSUM.unpack(stored[size:])
    if checksum != masked_crc(data):
        raise DataLossError("the record does not match its checksum")
    return data


class TFRecordWriter:
    """Writes an uncompressed TFRecord file, replacing any file at `path`. It works with `with`."""

    def __init__(self, path: str | Path) -> None:
        self._file = open(path, "wb")  # noqa: SIM115

    def write(self, record: bytes) -> None:
        """Appends one record, such as a serialized `Example`."""
        with naming(self._file.name):
            self._file.write(framed(record))

    def close(self) -> None:
        """Flushes the buffered records and closes the file."""
        with naming(self._file.name):
            self._file.close()

    def __enter__(self) -> TFRecordWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
