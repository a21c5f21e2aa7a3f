"""The sorted table of keys and values that indexes a tensor bundle, in LevelDB's layout."""

import io
import struct
from collections.abc import Iterable, Iterator, Mapping

from runtime.io.checksums import masked_crc

_MAGIC = bytes.fromhex("57fb808b247547db")
_HANDLES_BYTES = 40
MAX_KEY_BYTES = 1024
_UNCOMPRESSED = b"\0"


def encode_table(entries: Mapping[bytes, bytes]) -> bytes:
    """A table with one data block, without prefix compression of the keys."""
    out = bytearray()

    def add_block(items: Iterable[tuple[bytes, bytes]]) -> bytes:
        block, restarts = bytearray(), []
        for key, value in items:
            restarts.append(len(block))
            block += _varint(0) + _varint(len(key)) + _varint(len(value)) + key + value
        restarts = restarts or [0]
        block += struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))
        handle = _varint(len(out)) + _varint(len(block))
        block += _UNCOMPRESSED
        out.extend(block + struct.pack("<I", masked_crc(block)))
        return handle

    data = add_block(sorted(entries.items()))
    handles = add_block([]) + add_block([(max(entries), data)])
    return bytes(out) + handles.ljust(_HANDLES_BYTES, b"\0") + _MAGIC


def decode_table(table: bytes) -> dict[bytes, bytes]:
    """Raises ValueError if the table is damaged."""
    if not table.endswith(_MAGIC):
        raise ValueError("its end is missing")
    footer = io.BytesIO(table[-_HANDLES_BYTES - len(_MAGIC) :])
    _read_block(table, footer)  # The metaindex, which holds nothing.
    entries: dict[bytes, bytes] = {}
    bytes_left = len(table)
    for _, handle in _entries(_read_block(table, footer)):
        block = _read_block(table, io.BytesIO(handle))
        bytes_left -= len(block) + 1
        if bytes_left < 0:
            raise ValueError("its blocks overlap")
        entries.update(_entries(block))
    return entries


def _varint(number: int) -> bytes:
    return (
        bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
    )


def _read_varint(stream: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 63, 7):
        (byte,) = _read_exactly(stream, 1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError("a number is too long")


def _read_exactly(stream: io.BytesIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) != size:
        raise ValueError("an entry is cut short")
    return data


def _read_block(table: bytes, handle: io.BytesIO) -> bytes:
    start = _read_varint(handle)
    end = start + _read_varint(handle)
    if table[end + 1 : end + 5] != struct.pack("<I", masked_crc(table[start : end + 1])):
        raise ValueError("a checksum does not match")
    if table[end : end + 1] != _UNCOMPRESSED:
        raise ValueError("it is compressed")
    return table[start:end]


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    restarts = int.from_bytes(block[-4:], "little")
    body = block[: -4 * (restarts + 1)]
    stream, key = io.BytesIO(body), b""
    while stream.tell() < len(body):
        shared, unshared, value_size = (_read_varint(stream) for _ in range(3))
        key = key[:shared] + _read_exactly(stream, unshared)
        if len(key) > MAX_KEY_BYTES:  # Each key can repeat the last, for three bytes.
            raise ValueError(f"a name is longer than {MAX_KEY_BYTES} bytes")
        yield key, _read_exactly(stream, value_size)
