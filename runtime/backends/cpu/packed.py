"""A weight matrix that is packed for the native GEMM, in float32, bfloat16 or int8."""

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

_INT8 = COMPUTE_TYPES.index("int8")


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


def quantized_inputs(native: Kernels, x: Array, channel_scales: Array) -> tuple[Array, Array]:
    """The words of the rows of a matrix, and each row's scale."""
    words, scales = empty((len(x), padded_depth(x.shape[1]) // 4)), empty((len(x),))
    native.to_int8(contiguous(x), channel_scales, words, scales, None)
    return words, scales


def pack_weights(
    native: Kernels, weights: Array | StoredMatrix, is_transposed: bool, compute_type: str
) -> "Packed":
    """Takes a matrix as `quantized_weights` does."""
    if compute_type == "int8":
        return Packed(native, quantized_weights(native, weights, is_transposed), compute_type)
    if isinstance(weights, StoredMatrix):
        weights = weights.read()
    return Packed(native, weights.T if is_transposed else weights, compute_type)


class Packed:
    """A [depth, units] matrix, laid out in the order that the GEMM reads it."""

    def __init__(
        self, native: Kernels, matrix: Array | QuantizedMatrix, compute_type: str = "float32"
    ) -> None:
        self._native, self._format = native, COMPUTE_TYPES.index(compute_type)
        self._statistics = self._channel_scales = None
        if self._format == _INT8 and not isinstance(matrix, QuantizedMatrix):
            matrix = quantized_weights(native, matrix, False)
        if isinstance(matrix, QuantizedMatrix):
            values, self._statistics, self._channel_scales = matrix
            self.depth, self.units = len(matrix.channel_scales), len(values)
            matrix = values.view(np.float32).T  # The GEMM takes four values as one word.
        else:
            self.depth, self.units = matrix.shape
        self._panels = empty((native.packed_size(self._format, *matrix.shape),))
        native.pack(self._format, matrix, self._panels)

    def multiply(
        self, x: Array, out: Array, bias: Array = None, addend: Array = None, relu: bool = False
    ) -> Array:
        """out = x·matrix + bias + addend. `x` may have any strides, and `addend` may be `out`."""
        if x.shape[1] != self.depth:
            raise ValueError(f"cannot multiply shapes {x.shape} and {(self.depth, self.units)}")
        scales = None
        if self._format == _INT8:
            x, scales = quantized_inputs(self._native, x, self._channel_scales)
        panels, statistics = self._panels, self._statistics
        self._native.multiply(
            self._format, x, panels, self.units, bias, addend, relu, scales, statistics, out
        )
        return out

    def columns(self, indices: Array) -> Array:
        """Reads columns back, so that an embedding needs no other copy. Not for bfloat16."""
        rows, scales = empty((*indices.shape, self.depth)), (self._statistics, self._channel_scales)
        self._native.unpack_columns(
            self._panels, self.units, *scales, np.ascontiguousarray(indices, np.int64), rows
        )
        return rows
