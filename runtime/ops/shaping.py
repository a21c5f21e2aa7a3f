"""Ops that read or change a tensor's shape, or make a tensor of a given shape."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from runtime.graph import dtypes
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, require_integers, same_dtype
from runtime.graph.shapes import TensorShape, normalize_axis
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.sources import constant, constant_value, convert_alike, convert_to_tensor

# A vector tensor, or a list of sizes that may each be a scalar tensor.
Sizes = Tensor | Sequence[int | Tensor]


class Identity(OpDef):
    is_view = True

    def infer(self, x: Tensor) -> Spec:
        return x.spec

    def compute(self, xp: Any, x: Array) -> Array:
        return x

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [dy]


class Shape(OpDef):
    def infer(self, x: Tensor) -> Spec:
        return Spec(dtypes.int32, [x.shape.ndims])

    def compute(self, xp: Any, x: Array) -> Array:
        return xp.asarray(x.shape, xp.int32)


class Reshape(OpDef):
    is_view = True

    def infer(self, x: Tensor, sizes: Tensor) -> Spec:
        hint = static_sizes(sizes)
        if hint.dims is None:
            return Spec(x.dtype, hint)
        dims = [None if size == -1 else size for size in hint]
        if x.shape.is_fully_defined() and hint.is_fully_defined():
            total = math.prod(size or 0 for size in x.dims)
            given = math.prod(size for size in dims if size is not None)
            dims = [total // max(given, 1) if size is None else size for size in dims]
            if math.prod(size or 0 for size in dims) != total:
                raise ValueError(f"cannot reshape {x.shape} to {hint}")
        return Spec(x.dtype, dims)

    def compute(self, xp: Any, x: Array, sizes: Array) -> Array:
        return x.reshape(sizes.tolist())

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [reshape(dy, shape(op.inputs[0]))]


@dataclass(frozen=True)
class Transpose(OpDef):
    order: tuple[int, ...]
    is_view = True

    def infer(self, x: Tensor) -> Spec:
        if sorted(self.order) != list(range(len(x.dims))):
            raise ValueError(f"{self.order} is not an order of the axes of {x.shape}")
        return Spec(x.dtype, [x.dims[axis] for axis in self.order])

    def compute(self, xp: Any, x: Array) -> Array:
        return x.transpose(self.order)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [transpose(dy, [self.order.index(axis) for axis in range(len(self.order))])]


class Stack(OpDef):
    """Joins tensors of one shape along a new first axis."""

    def infer(self, *parts: Tensor) -> Spec:
        merged = functools.reduce(TensorShape.merge_with, (part.shape for part in parts))
        return Spec(same_dtype(*parts), [len(parts), *merged])

    def compute(self, xp: Any, *parts: Array) -> Array:
        return xp.stack(parts) if parts[0].ndim else xp.array(parts)  # Much faster, for sizes.

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [dy[index] for index in range(len(op.inputs))]


@dataclass(frozen=True)
class Concat(OpDef):
    axis: int

    def infer(self, *parts: Tensor) -> Spec:
        axis = normalize_axis(self.axis, len(parts[0].dims))
        others = (TensorShape((*p.dims[:axis], None, *p.dims[axis + 1 :])) for p in parts)
        dims = functools.reduce(TensorShape.merge_with, others).as_list()
        sizes = [size for part in parts if (size := part.dims[axis]) is not None]
        dims[axis] = sum(sizes) if len(sizes) == len(parts) else None
        return Spec(same_dtype(*parts), dims)

    def compute(self, xp: Any, *parts: Array) -> Array:
        return xp.concatenate(parts, self.axis)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return split(dy, [size_of(part, self.axis) for part in op.inputs], self.axis)


@dataclass(frozen=True)
class Split(OpDef):
    axis: int
    is_view = True

    def infer(self, x: Tensor, sizes: Tensor) -> list[Spec]:
        axis = normalize_axis(self.axis, len(x.dims))
        before, after = x.dims[:axis], x.dims[axis + 1 :]
        return [Spec(x.dtype, (*before, size, *after)) for size in static_sizes(sizes)]

    def compute(self, xp: Any, x: Array, sizes: Array) -> Any:
        before = (slice(None),) * (self.axis % x.ndim)
        parts, start = [], 0
        for size in sizes.tolist():
            parts.append(x[(*before, slice(start, start + size))])
            start += size
        if start != x.shape[self.axis]:
            raise ValueError(f"sizes {sizes} do not add up to {x.shape[self.axis]}")
        return tuple(parts) if len(parts) > 1 else parts[0]

    def gradient(self, op: Operation, *dys: Tensor | None) -> list[Tensor]:
        return [concat(zeros_for_missing(dys, op.outputs), self.axis)]


class BroadcastTo(OpDef):
    def infer(self, x: Tensor, sizes: Tensor) -> Spec:
        return Spec(x.dtype, static_sizes(sizes))

    def compute(self, xp: Any, x: Array, sizes: Array) -> Array:
        return xp.full(sizes.tolist(), x, x.dtype)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [unbroadcast(dy, op.inputs[0])]


class SumTo(OpDef):
    """Undoes broadcasting, by summing over the axes that it added or stretched."""

    is_view = True

    def infer(self, x: Tensor, sizes: Tensor) -> Spec:
        return Spec(x.dtype, static_sizes(sizes))

    def compute(self, xp: Any, x: Array, sizes: Array) -> Array:
        target = sizes.tolist()
        padded = [1] * (x.ndim - len(target)) + target
        axes = tuple(axis for axis, size in enumerate(padded) if size != x.shape[axis])
        return (x.sum(axes, x.dtype) if axes else x).reshape(target)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [broadcast_to(dy, shape(op.inputs[0]))]


class Range(OpDef):
    def infer(self, limit: Tensor) -> Spec:
        require_integers(limit)
        count = constant_value(limit)
        return Spec(limit.dtype, [None if count is None else max(int(count), 0)])

    def compute(self, xp: Any, limit: Array) -> Array:
        return xp.arange(int(limit), dtype=limit.dtype)


def static_sizes(sizes: Tensor) -> TensorShape:
    """What is known, while the graph is built, of the values in a vector of sizes."""
    require_integers(sizes)
    if (value := constant_value(sizes)) is not None:
        return TensorShape(value.tolist())
    if isinstance(sizes.op.definition, Shape):
        return sizes.op.inputs[0].shape
    if isinstance(sizes.op.definition, Stack):
        values = map(constant_value, sizes.op.inputs)
        return TensorShape(None if size is None else int(size) for size in values)
    rank = sizes.shape[0]
    return TensorShape(None if rank is None else [None] * rank)


def as_sizes(sizes: Sizes) -> Tensor:
    if isinstance(sizes, Tensor):
        return sizes
    if any(isinstance(size, Tensor) for size in sizes):
        return stack(sizes)
    return constant(sizes, dtypes.int32)


def identity(x: Any, name: str | None = None) -> Tensor:
    """The same value, under a name of its own."""
    return Identity()(convert_to_tensor(x), name=name)


def shape(x: Tensor) -> Tensor:
    """The shape that `x` has when the graph runs, as an int32 vector."""
    return constant(x.dims, dtypes.int32) if x.shape.is_fully_defined() else Shape()(x)


def size_of(x: Tensor, axis: int) -> int | Tensor:
    """The size of one axis: a number if it is known already, or else a scalar tensor."""
    size = x.shape[axis]
    return shape(x)[axis] if size is None else size


def reshape(x: Any, shape: Sizes) -> Tensor:
    """The same elements in another shape, of which one size may be -1."""
    return Reshape()(convert_to_tensor(x), as_sizes(shape))


def transpose(x: Tensor, perm: Sequence[int] | None = None) -> Tensor:
    """Puts the axes in the order `perm`, or reverses them."""
    return Transpose(tuple(range(len(x.dims))[::-1] if perm is None else perm))(x)


def stack(values: Sequence[Any]) -> Tensor:
    """Joins tensors of one shape along a new first axis."""
    return Stack()(*convert_alike(*values))


def concat(values: Sequence[Any], axis: int) -> Tensor:
    """Joins tensors along an axis that they have."""
    return Concat(axis)(*convert_alike(*values))


def split(x: Tensor, sizes: Sizes, axis: int = 0) -> list[Tensor]:
    """Cuts `x` along an axis into parts of the given sizes."""
    return Split(axis).outputs(x, as_sizes(sizes))


def broadcast_to(x: Any, shape: Sizes) -> Tensor:
    """Repeats `x` to fill `shape`, by NumPy's rules."""
    return BroadcastTo()(convert_to_tensor(x), as_sizes(shape))


def unbroadcast(gradient: Tensor, x: Tensor) -> Tensor:
    """Sums the gradient of a result that `x` was broadcast into, down to the shape of `x`."""
    if x.shape.is_fully_defined() and x.shape == gradient.shape:
        return gradient
    return SumTo()(gradient, shape(x))


def fill(dims: Sizes, value: Any) -> Tensor:
    """A tensor whose elements all have one value."""
    return broadcast_to(value, dims)


def zeros(shape: Sizes, dtype: Any = dtypes.float32) -> Tensor:
    """A tensor of zeros."""
    return fill(shape, constant(0, dtype))


def zeros_like(x: Tensor) -> Tensor:
    """Zeros with the type and shape of `x`."""
    return zeros(shape(x), x.dtype)


def zeros_for_missing(gradients: Sequence[Tensor | None], of: Sequence[Tensor]) -> list[Tensor]:
    return [zeros_like(y) if dy is None else dy for dy, y in zip(gradients, of, strict=True)]


def arange(limit: int | Tensor) -> Tensor:
    """The integers from 0 up to, but not including, `limit`."""
    return Range()(convert_to_tensor(limit))
