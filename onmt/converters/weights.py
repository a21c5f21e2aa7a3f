"""Another toolkit's weights, which are read one at a time, and must each be used."""

import hashlib
import math
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from onmt.errors import UserError

BFLOAT16 = np.dtype("<u2")  # NumPy lacks the type. Its bits are the upper half of a float32's.
_BLOCK = 1 << 20


class Stored(NamedTuple):
    """A tensor in a file."""

    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]  # As float32.
    place: Hashable = None  # Equal for two names of the same bytes.

    def transposed(self) -> "Stored":
        return Stored(self.shape[::-1], lambda: self.read().T)

    def flat(self) -> "Stored":
        return Stored((math.prod(self.shape),), lambda: self.read().reshape(-1))

    def equals(self, other: "Stored") -> bool:
        """Compares by digests, so that only one of the two is in memory at a time."""
        if self is other or (self.place is not None and self.place == other.place):
            return True
        return self.shape == other.shape and self._digest() == other._digest()

    def _digest(self) -> bytes:
        return hashlib.sha256(np.ascontiguousarray(self.read()).data).digest()


def filled(shape: Sequence[int], value: float = 0.0) -> Stored:
    return Stored(tuple(shape), lambda: np.full(shape, value, np.float32))


def joined(parts: Sequence[Stored], axis: int = -1) -> Stored:
    shapes = [list(x.shape) or [0] for x in parts]
    size = sum(shape.pop(axis) for shape in shapes)
    if any(shape != shapes[0] for shape in shapes):
        raise UserError(f"Weights that belong together have the shapes {[x.shape for x in parts]}.")
    shape = (*shapes[0], size) if axis else (size, *shapes[0])
    return Stored(shape, lambda: np.concatenate([x.read() for x in parts], axis))


def read_floats(
    opened: AbstractContextManager[IO[bytes]], offset: int, count: int, dtype: np.dtype
) -> np.ndarray:
    """Reads `count` numbers as float32. It converts by blocks, and so holds no second copy."""
    floats = np.empty(count, np.float32)
    with opened as file, np.errstate(over="ignore"):
        file.seek(offset)
        for start in range(0, count, _BLOCK):
            size = min(_BLOCK, count - start)
            block = np.frombuffer(file.read(size * dtype.itemsize), dtype, size)
            if dtype == BFLOAT16:
                block = (block.astype(np.uint32) << 16).view(np.float32)
            floats[start : start + size] = block
    return floats


def truncated(path: Path) -> UserError:
    return UserError(f"{path} is truncated or damaged. Download it again.")


class Weights:
    """A model's tensors by name. It remembers which have been taken."""

    def __init__(self, tensors: Mapping[str, Stored], source: Path) -> None:
        self._tensors, self._source = tensors, source
        self._left = set(tensors)

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def __getitem__(self, name: str) -> Stored:
        if name not in self._tensors:
            raise UserError(f"{self._source} lacks the weight {name}.")
        self._left.discard(name)
        return self._tensors[name]

    def first(self, *names: str) -> Stored:
        """The first of several names for a tied weight."""
        return self[next(filter(self.__contains__, names), names[0])]

    def require_all_taken(self, ignored: str) -> None:
        """`ignored` is a regular expression for the names that may be left."""
        if left := sorted(x for x in self._left if not re.fullmatch(ignored, x)):
            more = f" and {len(left) - 1} more" if len(left) > 1 else ""
            raise UserError(
                f"{self._source} has a weight that its architecture does not use: {left[0]}{more}."
            )
