"""The checksum of TensorFlow's file formats."""

from typing import Any

import google_crc32c

_CHUNK_BYTES = 1 << 20


def masked_crc(data: Any) -> int:
    """The CRC-32C of a buffer of bytes, masked as TensorFlow's formats store it."""
    crc, view = 0, memoryview(data)
    for start in range(0, len(view), _CHUNK_BYTES):  # The library takes nothing but `bytes`.
        crc = google_crc32c.extend(crc, bytes(view[start : start + _CHUNK_BYTES]))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
