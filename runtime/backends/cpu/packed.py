"""A weight matrix that is packed for the native GEMM, in float32, bfloat16 or int8."""

from typing import Any, NamedTuple

import numpy as np

from runtime.backends.cpu.backend import contiguous, empty
from runtime.backends.cpu.native import Kernels
from runtime.backends.reference import COMPUTE_TYPES
from runtime.graph.matrices import (
    MatrixUse,
    QuantizedMatrix,
    StoredMatrix,
    padded_depth,
    row_blocks,
)
from runtime.graph.opdef import Array


def quantize(native: Kernels, matrix: StoredMatrix, is_rectified: bool = False) -> QuantizedMatrix:
    """Quantizes a matrix [units, depth]. It reads the matrix twice, a block of rows at a time."""
    units, depth = matrix.shape
    channels, scales = _channels(matrix), empty((units,))
    values = np.empty((units, padded_depth(depth)), np.int8)
    for rows in row_blocks(units, depth):
        words = values[rows].view(np.float32)
        native.to_int8(True, is_rectified, matrix.rows(rows), channels, words, scales[rows])
    return QuantizedMatrix(values, scales, channels, is_rectified)


def _channels(matrix: StoredMatrix) -> Array:
    """Each column's standard deviation and mean."""
    units, depth = matrix.shape
    sums = np.zeros((2, depth))
    for rows in row_blocks(units, depth):
        block = contiguous(matrix.rows(rows))
        sums += np.einsum("ij,ij->j", block, block), block.sum(0)
    squares, means = sums / max(units, 1)
    # The floors cover the variance's rounding error, and a channel of zeros.
    floors = np.maximum(1e-4 * squares, max(1e-12 * squares.max(initial=0), 1e-60))
    return np.array([np.sqrt(np.maximum(squares - means**2, floors)), means], np.float32)


def quantized_weights(
    native: Kernels, weights: Array | StoredMatrix, use: MatrixUse
) -> QuantizedMatrix:
    """The stored form, if that suits the use, or else a new one."""
    if not isinstance(weights, StoredMatrix):
        weights = StoredMatrix.of(weights)
    if weights.quantized and weights.use and weights.use.serves(use):
        return weights.quantized()
    if not use.is_transposed:  # One copy, since `quantize` reads it twice.
        weights = StoredMatrix.of(contiguous(weights.read().T))
    return quantize(native, weights, use.is_rectified)


def pack_weights(
    native: Kernels, weights: Array | StoredMatrix, use: MatrixUse, compute_type: str
) -> "Packed":
    if compute_type == "int8":
        return Packed(native, quantized_weights(native, weights, use))
    if isinstance(weights, StoredMatrix):
        weights = weights.read()
    return Packed(native, weights.T if use.is_transposed else weights, compute_type)


class Layout(NamedTuple):
    """What the native kernels take of a packed matrix. Only int8 has the last three."""

    format: int
    depth: int
    units: int
    panels: Array
    scales: Array = None
    channels: Array = None
    is_rectified: bool = False


class Packed(Layout):
    """A [depth, units] matrix, or a quantized one, laid out in the order that the GEMM reads."""

    _native: Kernels

    def __new__(
        cls, native: Kernels, matrix: Array | QuantizedMatrix, compute_type: str = "float32"
    ) -> "Packed":
        """`compute_type` is for a matrix of floats."""
        rest: list[Any] = []
        if isinstance(matrix, QuantizedMatrix):
            compute_type, rest = "int8", [matrix.scales, matrix.channels, matrix.is_rectified]
            depth, units = matrix.channels.shape[1], len(matrix.values)
            matrix = matrix.values.view(np.float32).T  # The GEMM takes four values as one word.
        else:
            depth, units = matrix.shape
        kind = COMPUTE_TYPES.index(compute_type)
        panels = empty((native.packed_size(kind, *matrix.shape),))
        native.pack(kind, matrix, panels)
        self = super().__new__(cls, kind, depth, units, panels, *rest)
        self._native = native
        return self

    def multiply(
        self,
        x: Array,
        out: Array = None,
        bias: Array = None,
        addend: Array = None,
        relu: bool = False,
    ) -> Array:
        """out = x·matrix + bias + addend. `x` may have any strides, and `addend` may be `out`."""
        extras = [extra for extra in (bias, addend) if extra is not None]
        return self._native.multiply(
            bias is not None, addend is not None, relu, out, x, self, *extras
        )

    def columns(self, indices: Array) -> Array:
        """Reads columns back, so that an embedding needs no other copy. Not for bfloat16."""
        self._native.unpack_columns(self, indices, rows := empty((*indices.shape, self.depth)))
        return rows
