"""Ops that read or change a tensor's shape."""

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from runtime.graph import dtypes
from runtime.graph.frozen import frozen
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, require_integers, same_dtype
from runtime.graph.scopes import operation
from runtime.graph.shapes import ShapeLike, TensorShape, broadcast, normalize_axis
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.casting import cast
from runtime.ops.sources import (
    CONVERTERS,
    constant,
    constant_value,
    convert_alike,
    convert_to_tensor,
)

# A vector tensor, or a list of sizes that may each be a scalar tensor.
Sizes = Tensor | TensorShape | Sequence[int | Tensor]


class Identity(OpDef):
    is_view = True

    def infer(self, x: Tensor) -> Spec:
        return x.spec

    def compute(self, xp: Any, x: Array) -> Array:
        return x

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [dy]


class StopGradient(Identity):
    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return []


@frozen
class EnsureShape(Identity):
    shape: TensorShape

    def infer(self, x: Tensor) -> Spec:
        return Spec(x.dtype, x.shape.merge_with(self.shape))

    def compute(self, xp: Any, x: Array) -> Array:
        self.shape.merge_with(x.shape)
        return x


class Default(EnsureShape):
    """A placeholder with a default. Its static shape is `shape`, not that of the default."""

    def infer(self, x: Tensor) -> Spec:
        return Spec(super().infer(x).dtype, self.shape)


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
        if hint.dims.count(-1) > 1 or any(size and size < -1 for size in hint.dims):
            raise ValueError(f"{hint} may have one -1, and no other negative size")
        dims = [None if size == -1 else size for size in hint.dims]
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


@frozen
class ExpandDims(OpDef):
    """Inserts axes of size 1. `axes` are positions in the result."""

    axes: tuple[int, ...]
    is_view = True

    def infer(self, x: Tensor) -> Spec:
        if x.shape.dims is None:
            return x.spec
        rank, sizes = len(x.dims) + len(self.axes), iter(x.dims)
        new = {normalize_axis(axis, rank) for axis in self.axes}
        return Spec(x.dtype, [1 if axis in new else next(sizes) for axis in range(rank)])

    def compute(self, xp: Any, x: Array) -> Array:
        return xp.expand_dims(x, self.axes)

    gradient = Reshape.gradient


@frozen
class Squeeze(OpDef):
    """Removes `axes`, or every axis of size 1 if that is None."""

    axes: tuple[int, ...] | None
    is_view = True

    def infer(self, x: Tensor) -> Spec:
        if x.shape.dims is None or (self.axes is None and None in x.dims):
            return Spec(x.dtype, None)
        ones = [axis for axis, size in enumerate(x.dims) if size == 1]
        removed = {normalize_axis(axis, len(x.dims)) for axis in self.axes or ones}
        if any(x.dims[axis] not in (1, None) for axis in removed):
            raise ValueError(f"axes {self.axes} of {x.shape} do not have the size 1")
        return Spec(x.dtype, [size for axis, size in enumerate(x.dims) if axis not in removed])

    def compute(self, xp: Any, x: Array) -> Array:
        return xp.squeeze(x, self.axes)

    gradient = Reshape.gradient


@frozen
class Transpose(OpDef):
    """An empty `order` reverses the axes."""

    order: tuple[int, ...]
    is_view = True

    def infer(self, x: Tensor) -> Spec:
        if not self.order:
            return Spec(x.dtype, x.shape[::-1])
        if sorted(self.order) != list(range(x.shape.ndims or len(self.order))):
            raise ValueError(f"{self.order} is not an order of the axes of {x.shape}")
        return Spec(x.dtype, [x.shape.size(axis) for axis in self.order])

    def compute(self, xp: Any, x: Array) -> Array:
        return x.transpose(self.order or None)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [transpose(dy, [self.order.index(axis) for axis in range(len(self.order))])]


class Stack(OpDef):
    """Joins tensors of one shape along a new first axis."""

    def infer(self, *parts: Tensor) -> Spec:
        merged = functools.reduce(TensorShape.merge_with, (part.shape for part in parts))
        return Spec(same_dtype(*parts), [len(parts), *merged] if merged else None)

    def compute(self, xp: Any, *parts: Array) -> Array:
        return xp.stack(parts) if parts[0].ndim else xp.array(parts)  # Much faster, for sizes.

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [dy[index] for index in range(len(op.inputs))]


class BroadcastTo(OpDef):
    def infer(self, x: Tensor, sizes: Tensor) -> Spec:
        broadcast(x.shape, static_sizes(sizes))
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


def static_sizes(sizes: Tensor) -> TensorShape:
    """Returns the static shape that a shape tensor describes, as far as its values are known."""
    require_integers(sizes)
    if (value := constant_value(sizes)) is not None:
        return TensorShape(value.reshape(-1).tolist())
    if isinstance(sizes.op.definition, Shape):
        return sizes.op.inputs[0].shape
    if isinstance(sizes.op.definition, Stack):
        values = map(constant_value, sizes.op.inputs)
        return TensorShape(None if size is None else int(size) for size in values)
    rank = sizes.shape.merge_with([None]).size(0)
    return TensorShape(None if rank is None else [None] * rank)


def as_sizes(sizes: Sizes) -> Tensor:
    if isinstance(sizes, Tensor):
        return sizes
    items = list(sizes) if isinstance(sizes, Iterable) else [sizes]
    if any(isinstance(size, Tensor) for size in items):
        return Stack()(*convert_alike(*items))
    return constant(items, dtypes.int32)


def as_axes(axis: Any) -> tuple[int, ...]:
    """One axis or several, as numbers or as a constant."""
    value = constant_value(axis) if isinstance(axis, Tensor) else axis
    if value is None:
        raise TypeError("axes must be known when the graph is built")
    return tuple(map(operator.index, np.reshape(value, -1)))


@operation("Identity")
def identity(input: Any, name: str | None = None) -> Tensor:
    """Returns a new tensor with the same value, to give it a name or control dependencies."""
    return Identity()(convert_to_tensor(input))


@operation("StopGradient")
def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    """Returns the same value, which `gradients` treats as a constant."""
    return StopGradient()(convert_to_tensor(input))


@operation("EnsureShape")
def ensure_shape(x: Any, shape: ShapeLike, name: str | None = None) -> Tensor:
    """Returns `x` with `shape` merged into its static shape, and checks the shape in each run.

    Raises:
        ValueError: If the static shapes are incompatible. In a run, a mismatch raises
            `InvalidArgumentError`.
    """
    return EnsureShape(TensorShape(shape))(convert_to_tensor(x))


@operation("PlaceholderWithDefault")
def placeholder_with_default(input: Any, shape: ShapeLike, name: str | None = None) -> Tensor:
    """Creates a placeholder of static shape `shape`, which has the value of `input` unless fed."""
    return Default(TensorShape(shape))(convert_to_tensor(input))


@operation("Shape")
def shape(input: Any, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """Returns the dynamic shape of `input`, as a vector [rank] of `out_type`."""
    x = convert_to_tensor(input)
    sizes = constant(x.dims, dtypes.int32) if x.shape.is_fully_defined() else Shape()(x)
    return sizes if out_type is dtypes.int32 else cast(sizes, out_type)


def size_of(x: Tensor, axis: int) -> int | Tensor:
    """Returns the size of one axis: an int if it is static, or else a scalar int32 tensor."""
    size = x.shape.size(axis)
    return shape(x)[axis] if size is None else size


@operation("Reshape")
def reshape(tensor: Any, shape: Sizes, name: str | None = None) -> Tensor:
    """Returns the elements of `tensor`, in row-major order, in another shape.

    Args:
        shape: A vector tensor, or a list of ints and scalar tensors. One size may be -1, and is
            then inferred from the number of elements.
    """
    return Reshape()(convert_to_tensor(tensor), as_sizes(shape))


@operation("ExpandDims")
def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """Inserts an axis of size 1.

    Args:
        axis: The position of the new axis in the result, so -1 appends one.
        dim: An older name for `axis`.
    """
    return ExpandDims(as_axes(dim if axis is None else axis))(convert_to_tensor(input))


@operation("Squeeze")
def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Removes the axis or axes `axis`, which must have size 1; by default, all axes of size 1."""
    axes = () if axis is None else as_axes(axis)
    return Squeeze(axes or None)(convert_to_tensor(input))


@operation("transpose")
def transpose(a: Any, perm: Any = None, name: str | None = None) -> Tensor:
    """Permutes the axes: axis `i` of the result is axis `perm[i]` of `a`.

    Args:
        perm: A permutation of `range(rank)`, known when the graph is built. None reverses the axes.
    """
    return Transpose(() if perm is None else as_axes(perm))(convert_to_tensor(a))


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    if source == target:
        return x
    order = list(range(len(x.dims)))
    moved = order.pop(normalize_axis(source, len(x.dims)))
    order.insert(normalize_axis(target, len(x.dims)), moved)
    return transpose(x, order)


@operation("stack")
def stack(values: Sequence[Any], axis: int = 0, name: str | None = None) -> Tensor:
    """Stacks tensors of one shape and dtype along a new axis `axis`, of size `len(values)`."""
    return move_axis(Stack()(*convert_alike(*values)), 0, axis)


CONVERTERS[list] = stack


@operation("BroadcastTo")
def broadcast_to(input: Any, shape: Sizes, name: str | None = None) -> Tensor:
    """Broadcasts `input` to `shape`, by NumPy's rules."""
    return BroadcastTo()(convert_to_tensor(input), as_sizes(shape))


def unbroadcast(gradient: Tensor, x: Tensor) -> Tensor:
    """Sums the gradient of a result that `x` was broadcast into, down to the shape of `x`."""
    if x.shape.is_fully_defined() and x.shape == gradient.shape:
        return gradient
    return SumTo()(gradient, shape(x))
