"""Reads safetensors files. Their makers' library has no bfloat16 without a framework."""

import json
import math
import operator
from pathlib import Path

import numpy as np

from onmt.converters.weights import BFLOAT16, Stored, read_floats, truncated
from onmt.errors import UserError

_TYPES: dict[str, np.dtype] = {
    "F64": np.dtype("<f8"),
    "F32": np.dtype("<f4"),
    "F16": np.dtype("<f2"),
    "BF16": BFLOAT16,
}
_LARGEST_HEADER = 100_000_000


def read_safetensors(path: Path) -> dict[str, Stored]:
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        try:
            header = json.loads(file.read(size) if size <= _LARGEST_HEADER else b"")
            header.pop("__metadata__", None)
            return {name: _stored(path, name, 8 + size, **x) for name, x in header.items()}
        except (AttributeError, RecursionError, TypeError, ValueError):
            raise truncated(path) from None


def _stored(
    path: Path, name: str, base: int, dtype: str, shape: list[int], data_offsets: list[int]
) -> Stored:
    start, end = map(operator.index, data_offsets)
    count = math.prod(map(operator.index, shape))
    if min(start, end, *shape) < 0 or base + end > path.stat().st_size:
        raise truncated(path)
    if dtype in _TYPES and count * _TYPES[dtype].itemsize != end - start:
        raise truncated(path)

    def read() -> np.ndarray:
        if dtype not in _TYPES:
            raise UserError(f"{path}: {name} is of type {dtype}, not one of {', '.join(_TYPES)}.")
        return read_floats(path.open("rb"), base + start, count, _TYPES[dtype]).reshape(shape)

    return Stored(tuple(shape), read, (path, start, tuple(shape)))
