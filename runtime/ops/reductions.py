"""Ops that reduce a tensor along some of its axes."""

from collections.abc import Callable
from typing import Any, ClassVar

from runtime.graph import dtypes
from runtime.graph.frozen import frozen
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, floating_dtype
from runtime.graph.scopes import documented, operation
from runtime.graph.shapes import normalize_axis
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.casting import cast
from runtime.ops.elementwise import NUMBERS, REALS, equal, log, where
from runtime.ops.filling import ones_like, zeros_like
from runtime.ops.functions import exp, is_finite
from runtime.ops.joining import concat
from runtime.ops.shaping import (
    ExpandDims,
    as_axes,
    broadcast_to,
    ensure_shape,
    reshape,
    shape,
    stop_gradient,
)
from runtime.ops.sources import convert_to_tensor

_REDUCTION_ARGUMENTS = """\
Args:
    axis: The axis or axes to reduce, known when the graph is built. None reduces all.
    keepdims: Whether the reduced axes stay, with size 1.
    reduction_indices: An older name for `axis`.
    keep_dims: An older name for `keepdims`.

Returns:
    A tensor with the dtype of `input_tensor`, and its shape less the reduced axes."""


@frozen
class Reduction(OpDef, abstract=True):
    """Removes `axes`, or every axis if that is None."""

    axes: tuple[int, ...] | None
    kinds: ClassVar[str] = NUMBERS

    @classmethod
    def as_function(cls, function_name: str, summary: str) -> Callable[..., Tensor]:
        """Makes the public function that adds this op. `summary` starts its docstring."""

        @operation(cls.__name__)
        def build(
            input_tensor: Any,
            axis: Any = None,
            keepdims: bool = False,
            name: str | None = None,
            reduction_indices: Any = None,
            keep_dims: bool = False,
        ) -> Tensor:
            x, axis = convert_to_tensor(input_tensor), reduction_indices if axis is None else axis
            axes = None if axis is None else as_axes(axis)
            if axes and x.shape:
                axes = tuple(sorted({normalize_axis(axis, len(x.dims)) for axis in axes}))
            y = cls(axes)(x)
            if not (keepdims or keep_dims):
                return y
            if axes is None:
                return reshape(y, [1] * len(x.dims) if x.shape else ones_like(shape(x)))
            return cls(axes).restore_axes(y)

        return documented(build, function_name, f"{summary}\n\n{_REDUCTION_ARGUMENTS}")

    def infer(self, x: Tensor) -> Spec:
        if x.dtype.kind not in self.kinds:
            raise TypeError(f"it does not take values of type {x.dtype.name}")
        if self.axes is None or x.shape.dims is None:
            return Spec(x.dtype, () if self.axes is None else None)
        return Spec(x.dtype, [size for i, size in enumerate(x.dims) if i not in self.axes])

    def restore_axes(self, y: Tensor) -> Tensor:
        """Gives a reduced tensor axes of size 1 where it lost them, so that it broadcasts."""
        return ExpandDims(self.axes)(y) if self.axes else y


class Sum(Reduction):
    starts_early = True

    def compute(self, xp: Any, x: Array) -> Array:
        return x.sum(self.axes, x.dtype)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [broadcast_to(self.restore_axes(dy), shape(op.inputs[0]))]


class Mean(Reduction):
    def compute(self, xp: Any, x: Array) -> Array:
        return x.mean(self.axes).astype(x.dtype)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        x, y = op.inputs[0], op.outputs[0]
        fraction = cast(size(y), dy.dtype) / cast(size(x), dy.dtype)
        return [broadcast_to(self.restore_axes(dy * fraction), shape(x))]


class Prod(Reduction):
    def compute(self, xp: Any, x: Array) -> Array:
        return x.prod(self.axes, x.dtype)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        """An element's derivative is the product of the others. Zeros must not be divided by."""
        is_zero = equal(op.inputs[0], 0)
        factors, zeros = where(is_zero, 1, op.inputs[0]), cast(is_zero, dtypes.int32)
        others = self.restore_axes(dy * reduce_prod(factors, self.axes)) / factors
        return [where(equal(self.restore_axes(reduce_sum(zeros, self.axes)), zeros), others, 0)]


class All(Reduction):
    kinds = "b"

    def compute(self, xp: Any, x: Array) -> Array:
        return x.all(self.axes)


class AnyOf(All):
    def compute(self, xp: Any, x: Array) -> Array:
        return x.any(self.axes)


class Max(Reduction):
    kinds = REALS

    def compute(self, xp: Any, x: Array) -> Array:
        return x.max(self.axes, initial=-xp.inf if x.dtype.kind == "f" else xp.iinfo(x.dtype).min)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        is_extreme = cast(equal(op.inputs[0], self.restore_axes(op.outputs[0])), dy.dtype)
        return [is_extreme * self.restore_axes(dy / reduce_sum(is_extreme, self.axes))]


class Min(Max):
    def compute(self, xp: Any, x: Array) -> Array:
        return x.min(self.axes, initial=xp.inf if x.dtype.kind == "f" else xp.iinfo(x.dtype).max)


@frozen
class ArgMax(OpDef):
    axis: int

    def infer(self, x: Tensor) -> Spec:
        axis = normalize_axis(self.axis, len(x.dims)) if x.shape else self.axis
        return Spec(dtypes.int64, Max((axis,)).infer(x).shape)

    def compute(self, xp: Any, x: Array) -> Array:
        return x.argmax(self.axis)


class ArgMin(ArgMax):
    def compute(self, xp: Any, x: Array) -> Array:
        return x.argmin(self.axis)


@frozen
class Cumsum(OpDef):
    axis: int
    reverse: bool

    def infer(self, x: Tensor) -> Spec:
        return x.spec

    def compute(self, xp: Any, x: Array) -> Array:
        if self.reverse:
            return xp.flip(xp.flip(x, self.axis).cumsum(self.axis, x.dtype), self.axis)
        return x.cumsum(self.axis, x.dtype)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [Cumsum(self.axis, not self.reverse)(dy)]


class SumOfSquares(OpDef):
    def infer(self, x: Tensor) -> Spec:
        return Spec(floating_dtype(x), ())

    def compute(self, xp: Any, x: Array) -> Array:
        return xp.square(x).sum()

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [2 * dy * op.inputs[0]]


reduce_sum = Sum.as_function("reduce_sum", "Sums the elements along some axes.")
reduce_mean = Mean.as_function(
    "reduce_mean", "Averages along some axes. A mean of integers is truncated."
)
reduce_prod = Prod.as_function("reduce_prod", "Multiplies the elements along some axes.")
reduce_max = Max.as_function(
    "reduce_max", "Takes the maximum along some axes. Ties share the gradient."
)
reduce_min = Min.as_function(
    "reduce_min", "Takes the minimum along some axes. Ties share the gradient."
)
reduce_all = All.as_function(
    "reduce_all", "Takes the logical AND of a bool tensor along some axes."
)
reduce_any = AnyOf.as_function(
    "reduce_any", "Takes the logical OR of a bool tensor along some axes."
)


@operation("ReduceLogSumExp")
def reduce_logsumexp(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Computes log(sum(exp(x))) without overflow. `axis` and `keepdims` are as in `reduce_sum`."""
    x = convert_to_tensor(input_tensor)
    maximum = reduce_max(x, axis, keepdims=True)
    maximum = stop_gradient(where(is_finite(maximum), maximum, 0))
    return log(reduce_sum(exp(x - maximum), axis, keepdims)) + reduce_sum(maximum, axis, keepdims)


@operation("ArgMax")
def argmax(
    input: Any,
    axis: Any = None,
    name: str | None = None,
    dimension: int = 0,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """Returns the index of the largest element along an axis; in a tie, the first.

    Args:
        axis: The axis to search, by default 0.
        dimension: An older name for `axis`.

    Returns:
        A tensor of `output_type`, with the shape of `input` less that axis.
    """
    op = ArgMax(*as_axes(dimension if axis is None else axis))
    return cast(op(convert_to_tensor(input)), output_type)


@operation("ArgMin")
def argmin(
    input: Any,
    axis: Any = None,
    name: str | None = None,
    dimension: int = 0,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """Returns the index of the smallest element along an axis; in a tie, the first.

    Args:
        axis: The axis to search, by default 0.
        dimension: An older name for `axis`.

    Returns:
        A tensor of `output_type`, with the shape of `input` less that axis.
    """
    op = ArgMin(*as_axes(dimension if axis is None else axis))
    return cast(op(convert_to_tensor(input)), output_type)


@operation("Size")
def size(input: Any, name: str | None = None) -> Tensor:
    """Returns the number of elements of `input`, as a scalar int32 tensor."""
    return reduce_prod(shape(input))


@operation("Rank")
def rank(input: Any, name: str | None = None) -> Tensor:
    """Returns the number of axes of `input`, as a scalar int32 tensor."""
    return size(shape(input))


@operation("Cumsum")
def cumsum(
    x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """Returns the cumulative sum of `x` along `axis`, in the shape of `x`.

    Args:
        exclusive: Whether each sum leaves out its own element: [a, b, c] gives [0, a, a + b].
        reverse: Whether to sum from the end: [a, b, c] gives [a + b + c, b + c, c].
    """
    x = convert_to_tensor(x)
    sums = Cumsum(normalize_axis(axis, len(x.dims)) if x.shape else axis, reverse)(x)
    if not exclusive:
        return sums
    # Shift the sums by one: subtracting x would lose small sums beside large elements.
    before = (slice(None),) * normalize_axis(axis, len(x.dims))
    if reverse:
        zero = zeros_like(x[(*before, slice(-1, None))])
        shifted = [sums[(*before, slice(1, None))], zero]
    else:
        zero = zeros_like(x[(*before, slice(1))])
        shifted = [zero, sums[(*before, slice(-1))]]
    return ensure_shape(concat(shifted, axis), x.shape)


def sum_of_squares(x: Tensor) -> Tensor:
    """The squared Euclidean norm of all elements."""
    return SumOfSquares()(x)
