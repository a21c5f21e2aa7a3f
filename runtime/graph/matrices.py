"""Weight matrices outside a session: stored ones that are read on demand, and quantized ones."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

# A smaller matrix is always kept as plain floats.
MIN_LARGE_ELEMENTS = 1 << 16
BLOCK_ELEMENTS = 1 << 20
ROTATION, SEGMENT = 8, 64
_HADAMARD = np.array(
    [[(-1) ** (i & j).bit_count() for j in range(ROTATION)] for i in range(ROTATION)], np.float32
)


def padded_depth(depth: int) -> int:
    return depth + -depth % SEGMENT


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    """The parts of a large matrix that are held as floats one at a time."""
    step = max(BLOCK_ELEMENTS // max(columns, 1), 1)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


class QuantizedMatrix(NamedTuple):
    """A matrix [units, depth] in int8, in the same form for every processor.

    Each channel (a column) is standardized. Its mean stays a float, and the activations are
    multiplied by its standard deviation, since they are largest where the weights vary least. Each
    row is then rotated by a Hadamard transform, and rounded with a scale of its own. That keeps
    the norms that the kernels rely on (`csrc/kernels/int8.h`).

    A matrix for *rectified* inputs, which a ReLU gave, is not rotated, so that their zeros remain.
    """

    values: np.ndarray  # int8 [units, padded_depth(depth)]
    scales: np.ndarray  # [units]
    channels: np.ndarray  # [2, depth]: the standard deviations, and the means.
    is_rectified: bool = False

    def to_floats(self, rows: slice = slice(None)) -> np.ndarray:
        """Its sums are exact, so no row affects another."""
        deviations, means = self.channels
        values = self.values[rows, : len(means) + -len(means) % ROTATION].astype(np.float32)
        if not self.is_rectified:
            parts = values.reshape(len(values), ROTATION, values.shape[1] // ROTATION)
            values = (_HADAMARD @ parts).reshape(values.shape)
        values = values[:, : len(means)]
        values *= self.scales[rows, None]
        values *= deviations
        values += means
        return np.ascontiguousarray(values)


class MatrixUse(NamedTuple):
    """How an op takes a weight matrix, which decides its quantized form."""

    is_transposed: bool  # As [units, depth], like an embedding, and not as [depth, units].
    is_rectified: bool = False  # Whether what it multiplies is never negative.

    def serves(self, other: "MatrixUse") -> bool:
        """Whether a matrix that was quantized for this use also suits the other."""
        return self in (other, MatrixUse(other.is_transposed))


class StoredMatrix(NamedTuple):
    """A float32 matrix in a file. A backend that needs it only in packed form keeps no other copy.

    Attributes:
        rows: Gives some of its rows, read-only.
        quantized: Gives it as it is stored, if that is in int8.
        use: What that form was made for.
    """

    shape: tuple[int, int]
    rows: Callable[[slice], np.ndarray]
    quantized: Callable[[], QuantizedMatrix] | None = None
    use: MatrixUse | None = None

    @classmethod
    def of(cls, matrix: np.ndarray) -> "StoredMatrix":
        return cls((matrix.shape[0], matrix.shape[1]), matrix.__getitem__)

    def read(self) -> np.ndarray:
        return self.rows(slice(None))
