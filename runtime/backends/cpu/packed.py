"""A weight matrix that is packed for the native GEMM, in float32, bfloat16 or int8."""

from runtime.backends.cpu.backend import contiguous, empty
from runtime.backends.cpu.native import Kernels
from runtime.backends.reference import COMPUTE_TYPES
from runtime.graph.opdef import Array


class Packed:
    """A [depth, units] matrix, laid out in the order that the GEMM reads it.

    With int8, it is quantized with a scale per column, and its inputs with a scale per row.
    """

    def __init__(self, native: Kernels, matrix: Array, compute_type: str = "float32") -> None:
        self._native, self._is_int8 = native, compute_type == "int8"
        self._format = COMPUTE_TYPES.index(compute_type)
        self.depth, self.units = matrix.shape
        words, self._statistics = self._quantize(matrix.T, is_weights=True)
        self._panels = empty((native.packed_size(self._format, *words.T.shape),))
        native.pack(self._format, words.T, self._panels)

    def multiply(
        self, x: Array, out: Array, bias: Array = None, addend: Array = None, relu: bool = False
    ) -> Array:
        """out = x·matrix + bias + addend. `x` may have any strides, and `addend` may be `out`."""
        if x.shape[1] != self.depth:
            raise ValueError(f"cannot multiply shapes {x.shape} and {(self.depth, self.units)}")
        words, scales = self._quantize(x, is_weights=False)
        self._native.multiply(
            self._format,
            words,
            self._panels,
            self.units,
            bias,
            addend,
            relu,
            scales,
            self._statistics,
            out,
        )
        return out

    def _quantize(self, x: Array, is_weights: bool) -> tuple[Array, Array]:
        """Quantizes the rows of x to int8, in 32-bit words. Other formats return x unchanged.

        The second result has the rows' scales and, for weights, the rows' sums.
        """
        if not self._is_int8:
            return x, None
        rows, depth = x.shape
        words, statistics = empty((rows, 2 * -(-depth // 8))), empty((1 + is_weights, rows))
        sums = statistics[1] if is_weights else None
        self._native.to_int8(contiguous(x), words, statistics[0], sums)
        return words, statistics
