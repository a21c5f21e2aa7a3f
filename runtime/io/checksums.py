"""The checksum of TensorFlow's file formats."""

from collections.abc import Iterable
from typing import Any

import google_crc32c

_CHUNK_BYTES = 1 << 16  # A larger copy would leave the cache, and take fresh pages each time.


def masked_crc(data: Any) -> int:
    """The CRC-32C of a buffer of bytes, masked as TensorFlow's formats store it."""
    return masked_crc_of_parts([data])


def masked_crc_of_parts(parts: Iterable[Any]) -> int:
    crc = 0
    for view in (memoryview(part) for part in parts):
        for start in range(0, len(view), _CHUNK_BYTES):  # The library takes nothing but `bytes`.
            crc = google_crc32c.extend(crc, bytes(view[start : start + _CHUNK_BYTES]))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
