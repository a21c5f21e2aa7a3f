"""Notices when an open file no longer holds the bytes that were indexed."""

import os
import zlib
from pathlib import Path
from typing import NamedTuple

from onmt.errors import UserError
from runtime.io.system import read_at

_CHUNK_BYTES = 1 << 20


class FileChanged(UserError):
    @classmethod
    def of(cls, path: str | Path) -> "FileChanged":
        return cls(
            f"{path} has changed while it was in use. "
            "Run the command again once the file is complete."
        )


class _Stamp(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int


class ChangeGuard:
    """Detects changes to an open file's content. Create it before the file is indexed.

    Touching the file, appending to it and renaming another over it are not changes.
    """

    def __init__(self, path: str | Path, descriptor: int) -> None:
        self._path, self._descriptor = path, descriptor
        self._stamp = self._read_stamp()
        self._size = self._stamp.size
        self._checksum = self._read_checksum()

    def check(self) -> None:
        """Call it after a read, and before its bytes are used."""
        if (stamp := self._read_stamp()) == self._stamp:
            return
        if stamp.size < self._size or self._read_checksum() != self._checksum:
            raise FileChanged.of(self._path)
        self._stamp = stamp

    def _read_stamp(self) -> _Stamp:
        status = os.fstat(self._descriptor)
        return _Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def _read_checksum(self) -> int:
        checksum = 0
        for start in range(0, self._size, _CHUNK_BYTES):
            chunk = read_at(self._descriptor, min(_CHUNK_BYTES, self._size - start), start)
            checksum = zlib.crc32(chunk, checksum)
        return checksum
