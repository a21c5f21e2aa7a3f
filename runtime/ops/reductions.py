"""Ops that reduce a tensor along some of its axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, floating_dtype
from runtime.graph.shapes import normalize_axis
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.elementwise import cast, equal
from runtime.ops.shaping import broadcast_to, shape

Axes = int | Sequence[int] | None


@dataclass(frozen=True)
class Reduction(OpDef, abstract=True):
    """Removes `axes`, or every axis if that is None."""

    axes: tuple[int, ...] | None

    def infer(self, x: Tensor) -> Spec:
        if self.axes is None:
            return Spec(x.dtype, ())
        return Spec(x.dtype, [size for i, size in enumerate(x.dims) if i not in self.axes])

    def restore_axes(self, y: Tensor) -> Tensor:
        """Gives a reduced tensor axes of size 1 where it lost them, so that it broadcasts."""
        if self.axes is None:
            return y
        rank = len(y.dims) + len(self.axes)
        return y[tuple(None if axis in self.axes else slice(None) for axis in range(rank))]


class Sum(Reduction):
    def compute(self, xp: Any, x: Array) -> Array:
        return x.sum(self.axes, x.dtype)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [broadcast_to(self.restore_axes(dy), shape(op.inputs[0]))]


class Max(Reduction):
    def compute(self, xp: Any, x: Array) -> Array:
        return x.max(self.axes)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        winners = cast(equal(op.inputs[0], self.restore_axes(op.outputs[0])), dy.dtype)
        return [winners * self.restore_axes(dy / reduce_sum(winners, self.axes))]


@dataclass(frozen=True)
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


def _axes(x: Tensor, axis: Axes) -> tuple[int, ...] | None:
    if axis is None:
        return None
    axes = [axis] if isinstance(axis, int) else axis
    return tuple(sorted({normalize_axis(axis, len(x.dims)) for axis in axes}))


def reduce_sum(x: Tensor, axis: Axes = None) -> Tensor:
    """The sum along some axes, or of all elements."""
    return Sum(_axes(x, axis))(x)


def reduce_max(x: Tensor, axis: Axes = None) -> Tensor:
    """The maximum along some axes, or of all elements."""
    return Max(_axes(x, axis))(x)


def cumsum(x: Tensor, axis: int = 0, *, reverse: bool = False) -> Tensor:
    """The running sums along an axis."""
    return Cumsum(normalize_axis(axis, len(x.dims)), reverse)(x)


def sum_of_squares(x: Tensor) -> Tensor:
    """The squared Euclidean norm of all elements."""
    return SumOfSquares()(x)
