"""Matrix multiplication, with a fused bias, addend and ReLU."""

import math
from typing import Any

from runtime.graph.frozen import frozen
from runtime.graph.gradients import Deferred, Gradient
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, same_dtype
from runtime.graph.scopes import operation
from runtime.graph.shapes import TensorShape
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.elementwise import ReluGrad
from runtime.ops.reductions import reduce_sum
from runtime.ops.shaping import ensure_shape, move_axis
from runtime.ops.sources import convert_alike


@frozen
class Linear(OpDef):
    """x·kernel + bias + addend over the last axis of x, optionally followed by a ReLU."""

    transposed: bool = False
    has_bias: bool = False
    has_addend: bool = False
    relu: bool = False

    def extras(self, extras: tuple[Any, ...]) -> tuple[Any, Any]:
        """The bias and the addend, or None for each that is absent."""
        return extras[0] if self.has_bias else None, extras[-1] if self.has_addend else None

    def infer(self, x: Tensor, kernel: Tensor, *extras: Tensor) -> Spec:
        depth, units = kernel.dims[::-1] if self.transposed else kernel.dims
        if not TensorShape([depth]).is_compatible_with(x.dims[-1:]):
            raise ValueError(f"an input of shape {x.shape} does not fit a kernel of {kernel.shape}")
        result = TensorShape([*x.dims[:-1], units])
        bias, addend = self.extras(extras)
        if bias is not None:
            bias.shape.merge_with([units])
        if addend is not None:
            result = result.merge_with(addend.shape)
        return Spec(same_dtype(x, kernel, *extras), result)

    def compute(self, xp: Any, x: Array, kernel: Array, *extras: Array) -> Array:
        product = as_rows(x) @ (kernel.T if self.transposed else kernel)
        result = product.reshape(*x.shape[:-1], product.shape[1])
        for extra in extras:
            result += extra
        return xp.maximum(result, 0) if self.relu else result

    def gradient(self, op: Operation, dy: Tensor) -> list[Gradient]:
        x, kernel, *_ = op.inputs
        if self.relu:
            dy = ReluGrad(1.0)(op.outputs[0], dy)
        gradients: list[Gradient] = [
            linear(dy, kernel, transposed=not self.transposed),
            Deferred((dy, x) if self.transposed else (x, dy), OuterSum(batch_axes=0)),
        ]
        if self.has_bias:
            gradients.append(Deferred((dy,), lambda dy: reduce_sum(dy, range(len(dy.dims) - 1))))
        return [*gradients, dy] if self.has_addend else gradients


@frozen
class OuterSum(OpDef):
    """aᵀ·b for [..., *batch, rows, m] and [..., *batch, rows, n], summed over the leading axes."""

    batch_axes: int
    starts_early = True

    def infer(self, a: Tensor, b: Tensor) -> Spec:
        leading = TensorShape(a.dims[:-1]).merge_with(b.dims[:-1]).as_list()
        return Spec(same_dtype(a, b), [*leading[-1 - self.batch_axes : -1], a.dims[-1], b.dims[-1]])

    def as_matrices(self, x: Array) -> Array:
        """[*batch, all rows, depth]: the leading axes become further rows."""
        if not self.batch_axes:
            return as_rows(x)
        *batch, rows, depth = x.shape[-2 - self.batch_axes :]
        steps = math.prod(x.shape[: -2 - self.batch_axes])
        by_batch = x.reshape(steps, math.prod(batch), rows, depth).swapaxes(0, 1)
        return by_batch.reshape(*batch, steps * rows, depth)

    def compute(self, xp: Any, a: Array, b: Array) -> Array:
        return self.as_matrices(a).swapaxes(-1, -2) @ self.as_matrices(b)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        a, b = op.inputs
        return [matmul(b, dy, transpose_b=True), matmul(a, dy)]


@frozen
class BatchMatMul(OpDef):
    """a·b or a·bᵀ, for each entry of their common leading axes."""

    transposed: bool

    def infer(self, a: Tensor, b: Tensor) -> Spec:
        rows, columns = b.dims[-2:]
        depth, units = (columns, rows) if self.transposed else (rows, columns)
        if not a.shape.is_compatible_with([*b.dims[:-2], None, depth]):
            raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape}")
        batch = TensorShape(a.dims[:-2]).merge_with(b.dims[:-2])
        return Spec(same_dtype(a, b), [*batch, a.dims[-2], units])

    def compute(self, xp: Any, a: Array, b: Array) -> Array:
        return a @ (b.swapaxes(-1, -2) if self.transposed else b)

    def gradient(self, op: Operation, dy: Tensor) -> list[Gradient]:
        a, b = op.inputs
        return [
            BatchMatMul(not self.transposed)(dy, b),
            Deferred((dy, a) if self.transposed else (a, dy), OuterSum(len(b.dims) - 2)),
        ]


def as_rows(x: Array) -> Array:
    """Reshapes [..., depth] to [rows, depth]."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def linear(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    addend: Tensor | None = None,
    transposed: bool = False,
    relu: bool = False,
) -> Tensor:
    """Computes x·kernel + bias + addend, and optionally its ReLU, as one fused op.

    Args:
        x: [..., depth].
        kernel: [depth, units], or [units, depth] if `transposed`.
        bias: [units].
        addend: [..., units], such as a residual connection. It does not broadcast.

    Returns:
        [..., units].
    """
    extras = [extra for extra in (bias, addend) if extra is not None]
    return Linear(transposed, bias is not None, addend is not None, relu)(x, kernel, *extras)


@operation("MatMul")
def matmul(
    a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False, *, name: str | None = None
) -> Tensor:
    """Multiplies matrices, or batches of matrices. An operand of unknown rank counts as a matrix.

    Args:
        a: [..., m, k], or [..., k, m] with `transpose_a`.
        b: [..., k, n], or [..., n, k] with `transpose_b`. It has the batch axes of `a`, which do
            not broadcast, or else it is one matrix for the whole batch.

    Returns:
        [..., m, n].

    Raises:
        ValueError: If a rank is below 2, or the static shapes do not match.
    """
    a, b = (x if x.shape else ensure_shape(x, [None, None]) for x in convert_alike(a, b))
    if min(len(a.dims), len(b.dims)) < 2:
        raise ValueError(f"MatMul: shapes {a.shape} and {b.shape} must have a rank of 2 or more")
    a = move_axis(a, -1, -2) if transpose_a else a
    if len(b.dims) == 2:
        return linear(a, b, transposed=transpose_b)
    return BatchMatMul(transpose_b)(a, b)
