"""Checksums, and writing a file so that a crash leaves either the old one or the whole new one."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c

_CHUNK_BYTES = 1 << 20


def masked_crc(data: Any) -> int:
    """The CRC-32C of a buffer of bytes, masked as TensorFlow's formats store it."""
    crc, view = 0, memoryview(data)
    for start in range(0, len(view), _CHUNK_BYTES):  # The library takes nothing but `bytes`.
        crc = google_crc32c.extend(crc, bytes(view[start : start + _CHUNK_BYTES]))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` once it is complete and on the disk."""
    temporary = Path(f"{path}.partial")
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.filename == str(temporary):  # A name that the caller never gave.
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            temporary.unlink()
    directory = os.open(temporary.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
