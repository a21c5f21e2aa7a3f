"""Concatenating tensors along an axis, and splitting them."""

import functools
from collections.abc import Sequence
from typing import Any

from runtime.graph.frozen import frozen
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, same_dtype
from runtime.graph.scopes import operation
from runtime.graph.shapes import TensorShape, normalize_axis
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.filling import zeros_for_missing
from runtime.ops.shaping import Sizes, as_axes, as_sizes, size_of, squeeze, static_sizes
from runtime.ops.sources import convert_alike, convert_to_tensor


@frozen
class Concat(OpDef):
    axis: int

    def infer(self, *parts: Tensor) -> Spec:
        ranked = [part for part in parts if part.shape]
        if not ranked:
            return Spec(same_dtype(*parts), None)
        axis = normalize_axis(self.axis, len(ranked[0].dims))
        others = (TensorShape((*p.dims[:axis], None, *p.dims[axis + 1 :])) for p in ranked)
        dims = functools.reduce(TensorShape.merge_with, others).as_list()
        sizes = [size for part in ranked if (size := part.dims[axis]) is not None]
        dims[axis] = sum(sizes) if len(sizes) == len(parts) else None
        return Spec(same_dtype(*parts), dims)

    def compute(self, xp: Any, *parts: Array) -> Array:
        return xp.concatenate(parts, self.axis)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return split(dy, [size_of(part, self.axis) for part in op.inputs], self.axis)


@frozen
class Split(OpDef):
    axis: int
    is_view = True

    def infer(self, x: Tensor, sizes: Tensor) -> list[Spec]:
        parts = static_sizes(sizes).as_list()
        if x.shape.dims is None:
            return [x.spec] * len(parts)
        axis = normalize_axis(self.axis, len(x.dims))
        if None not in parts and x.dims[axis] not in (None, sum(size or 0 for size in parts)):
            raise ValueError(f"sizes {parts} do not add up to {x.dims[axis]}")
        before, after = x.dims[:axis], x.dims[axis + 1 :]
        return [Spec(x.dtype, (*before, size, *after)) for size in parts]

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


@operation("concat")
def concat(values: Sequence[Any], axis: int, name: str | None = None) -> Tensor:
    """Concatenates tensors along an existing axis. Their dtypes and other sizes must match."""
    return Concat(*as_axes(axis))(*convert_alike(*values))


@operation("split")
def split(
    value: Any, num_or_size_splits: int | Sizes, axis: int = 0, name: str | None = None
) -> list[Tensor]:
    """Splits a tensor along `axis` into a list of tensors of the same rank.

    Args:
        num_or_size_splits: A number of equal parts, which must divide the axis; or the size of
            each part. In a list of sizes, one may be -1, and takes the remainder.
    """
    x, sizes = convert_to_tensor(value), num_or_size_splits
    if isinstance(sizes, int):
        sizes = [size_of(x, axis) // sizes] * sizes
    elif isinstance(sizes, list | tuple) and -1 in sizes:
        # The sum includes the -1 itself.
        sizes = [size_of(x, axis) - sum(sizes) - 1 if size == -1 else size for size in sizes]
    return Split(axis).outputs(x, as_sizes(sizes))


@operation("unstack")
def unstack(
    value: Any, num: int | None = None, axis: int = 0, name: str | None = None
) -> list[Tensor]:
    """Splits a tensor into its slices along `axis`, which they lose: the inverse of `stack`.

    Args:
        num: The size of the axis. It is needed only if that is not static.

    Raises:
        ValueError: If the size of the axis is neither static nor given.
    """
    x = convert_to_tensor(value)
    num = x.shape.size(axis) if num is None else num
    if num is None:
        raise ValueError(f"cannot infer num from the shape {x.shape}")
    return [squeeze(part, axis) for part in split(x, [1] * num, axis)] if num else []
