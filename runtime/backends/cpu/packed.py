"""A weight matrix that is packed for the native GEMM, in float32, bfloat16 or int8."""

from typing import NamedTuple

import numpy as np

from runtime.backends.cpu.backend import contiguous, empty
from runtime.backends.cpu.native import Kernels
from runtime.backends.reference import COMPUTE_TYPES
from runtime.graph.matrices import (
    QuantizedMatrix,
    StoredMatrix,
    padded_depth,
    row_blocks,
)
from runtime.graph.opdef import Array


def quantize(native: Kernels, matrix: StoredMatrix) -> QuantizedMatrix:
    """Quantizes a matrix [units, depth]. It reads the matrix twice, a block of rows at a time."""
    units, depth = matrix.shape
    squares = np.zeros(depth)
    for rows in row_blocks(units, depth):
        block = contiguous(matrix.rows(rows))
        squares += np.einsum("ij,ij->j", block, block)
    deviations = np.sqrt(squares / max(units, 1)).astype(np.float32)
    channel_scales = np.maximum(deviations, max(1e-6 * deviations.max(initial=0), 1e-30))
    values, statistics = np.empty((units, padded_depth(depth)), np.int8), empty((2, units))
    for rows in row_blocks(units, depth):
        block, words = contiguous(matrix.rows(rows)), values[rows].view(np.float32)
        native.to_int8(block, 1 / channel_scales, words, *statistics[:, rows])
    return QuantizedMatrix(values, statistics, channel_scales)


def quantized_weights(
    native: Kernels, weights: Array | StoredMatrix, is_transposed: bool
) -> QuantizedMatrix:
    """Of a matrix that is [depth, units] or, if `is_transposed`, [units, depth]."""
    if not isinstance(weights, StoredMatrix):
        weights = StoredMatrix.of(weights)
    if weights.quantized and weights.is_transposed == is_transposed:
        return weights.quantized()
    if not is_transposed:
        weights = StoredMatrix.of(contiguous(weights.read().T))
    return quantize(native, weights)


def pack_weights(
    native: Kernels, weights: Array | StoredMatrix, is_transposed: bool, compute_type: str
) -> "Packed":
    """Takes a matrix as `quantized_weights` does."""
    if compute_type == "int8":
        return Packed(native, quantized_weights(native, weights, is_transposed), compute_type)
    if isinstance(weights, StoredMatrix):
        weights = weights.read()
    return Packed(native, weights.T if is_transposed else weights, compute_type)


class Layout(NamedTuple):
    """What the native kernels take of a packed matrix. Only int8 has the last two."""

    format: int
    depth: int
    units: int
    panels: Array
    statistics: Array = None
    channel_scales: Array = None


class Packed(Layout):
    """A [depth, units] matrix, laid out in the order that the GEMM reads it."""

    _native: Kernels

    def __new__(
        cls, native: Kernels, matrix: Array | QuantizedMatrix, compute_type: str = "float32"
    ) -> "Packed":
        kind = COMPUTE_TYPES.index(compute_type)
        scales: list[Array] = []
        if compute_type == "int8" and not isinstance(matrix, QuantizedMatrix):
            matrix = quantized_weights(native, matrix, False)
        if isinstance(matrix, QuantizedMatrix):
            values, *scales = matrix
            depth, units = len(matrix.channel_scales), len(values)
            matrix = values.view(np.float32).T  # The GEMM takes four values as one word.
        else:
            depth, units = matrix.shape
        panels = empty((native.packed_size(kind, *matrix.shape),))
        native.pack(kind, matrix, panels)
        self = super().__new__(cls, kind, depth, units, panels, *scales)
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
