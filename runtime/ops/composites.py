"""Everyday functions of TensorFlow that a few other ops make up."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from runtime.graph import dtypes
from runtime.graph.gradients import IndexedSlices
from runtime.graph.scopes import operation
from runtime.graph.tensor import Tensor
from runtime.ops.casting import cast
from runtime.ops.complex_numbers import absolute
from runtime.ops.elementwise import equal, maximum, minimum, subtract, where
from runtime.ops.filling import arange, fill
from runtime.ops.functions import sqrt, square
from runtime.ops.indexing import gather, true_indices
from runtime.ops.reductions import reduce_max, reduce_sum, sum_of_squares
from runtime.ops.shaping import ExpandDims, as_axes, broadcast_to, move_axis, reshape, size_of
from runtime.ops.slicing import SetSlice, parse_index
from runtime.ops.sources import constant_value, convert_alike, convert_to_tensor


@operation("AddN")
def add_n(inputs: Sequence[Any], name: str | None = None) -> Tensor:
    total: Tensor = functools.reduce(operator.add, convert_alike(*inputs))
    return total


@operation("SquaredDifference")
def squared_difference(x: Any, y: Any, name: str | None = None) -> Tensor:
    return square(subtract(x, y))


@operation("norm")
def norm(
    tensor: Any, ord: Any = 2, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The p-norm of all the elements, or of those along some axes."""
    sizes = absolute(tensor)
    if ord in (2, "euclidean", "fro"):
        return sqrt(reduce_sum(square(sizes), axis, keepdims))
    if axis is not None and len(as_axes(axis)) > 1:
        raise ValueError("a matrix has only the Frobenius norm here")
    if ord == math.inf:
        return reduce_max(sizes, axis, keepdims)
    return reduce_sum(sizes**ord, axis, keepdims) ** (1 / ord)


@operation("global_norm")
def global_norm(t_list: Any, name: str | None = None) -> Tensor:
    """The Euclidean norm of all the elements. Rows count as listed, even if two share an index."""
    tensors = (x.values if isinstance(x, IndexedSlices) else x for x in t_list if x is not None)
    return sqrt(add_n([sum_of_squares(convert_to_tensor(x)) for x in tensors]))


@operation("clip_by_value")
def clip_by_value(
    t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None
) -> Tensor:
    return maximum(minimum(t, clip_value_max), clip_value_min)


@operation("clip_by_norm")
def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Tensor:
    t = convert_to_tensor(t)
    return t * clip_norm / maximum(norm(t, axis=axes, keepdims=True), clip_norm)


def clip_by_global_norm(t_list: Sequence[Any], clip_norm: Any) -> tuple[list[Any], Tensor]:
    """The tensors, scaled alike to a global norm of at most `clip_norm`; and the norm before."""
    before = global_norm(t_list)
    scale = clip_norm / maximum(before, clip_norm)

    def scaled(x: Any) -> Any:
        return x._replace(values=x.values * scale) if isinstance(x, IndexedSlices) else x * scale

    return [None if x is None else scaled(x) for x in t_list], before


@operation("Slice")
def slice_of(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """`size[i]` elements from `begin[i]` along each axis; -1 takes all that are left."""
    x, key = convert_to_tensor(input_), []
    for axis in range(len(x.dims)):
        start, count, whole = begin[axis], size[axis], size_of(x, axis)
        if isinstance(count, Tensor):
            key.append(slice(start, where(count < 0, whole, start + count)))
            continue
        is_static = not any(isinstance(n, Tensor) for n in (start, whole))
        if is_static and not 0 <= start <= whole - max(count, 0):
            raise ValueError(f"begin {begin} and size {size} do not fit the shape {x.shape}")
        key.append(slice(start, None if count < 0 else start + count))
    return x[tuple(key)]


@operation("ReverseV2")
def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    x = convert_to_tensor(tensor)
    axes = {each % len(x.dims) for each in as_axes(axis)}
    return x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(len(x.dims)))]


@operation("Tile")
def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """Repeats a tensor `multiples[i]` times along each axis."""
    x = convert_to_tensor(input)
    if not isinstance(multiples, Tensor) and len(multiples) != len(x.dims):
        raise ValueError(f"{multiples} does not have a number for each axis of {x.shape}")
    pairs = [(multiples[axis], size_of(x, axis)) for axis in range(len(x.dims))]
    spread = ExpandDims(tuple(range(0, 2 * len(pairs), 2)))(x)
    repeated = broadcast_to(spread, [n for pair in pairs for n in pair])
    return reshape(repeated, [count * size for count, size in pairs])


@operation("Pad")
def pad(
    tensor: Any,
    paddings: Any,
    mode: str = "CONSTANT",
    name: str | None = None,
    constant_values: Any = 0,
) -> Tensor:
    """Adds `paddings[i]`, a pair, before and after each axis."""
    if mode.upper() != "CONSTANT":
        raise ValueError(f"the only mode here is CONSTANT, not {mode}")
    if isinstance(paddings, Tensor) and (known := constant_value(paddings)) is not None:
        paddings = known.tolist()
    x, value = convert_alike(convert_to_tensor(tensor), constant_values)
    starts = [paddings[axis][0] for axis in range(len(x.dims))]
    ends = [start + size_of(x, axis) for axis, start in enumerate(starts)]
    whole = fill([end + paddings[axis][1] for axis, end in enumerate(ends)], value)
    index, numbers = parse_index(tuple(map(slice, starts, ends)))
    return SetSlice(index)(whole, x, *numbers)


@operation("boolean_mask")
def boolean_mask(tensor: Any, mask: Any, name: str | None = None) -> Tensor:
    """The entries where `mask`, which has the tensor's leading shape, is true."""
    x, mask = convert_to_tensor(tensor), convert_to_tensor(mask, dtypes.bool_)
    mask.shape.merge_with(x.shape[: len(mask.dims)])
    rest = [size_of(x, axis) for axis in range(len(mask.dims), len(x.dims))]
    return gather(reshape(x, [-1, *rest]), true_indices(mask))


@operation("GatherNd")
def gather_nd(params: Any, indices: Any, name: str | None = None) -> Tensor:
    """The last axis of `indices` holds places along the first axes of `params`."""
    x, indices = convert_to_tensor(params), cast(indices, dtypes.int32)
    flat: Any = 0
    for axis in range(indices.depth):
        size = size_of(x, axis)
        flat = flat * size + gather(arange(size), indices[..., axis])  # Which checks the range.
    rest = [size_of(x, axis) for axis in range(indices.depth, len(x.dims))]
    return gather(reshape(x, [-1, *rest]), flat)


@operation("Diag")
def diag(diagonal: Any, name: str | None = None) -> Tensor:
    """The matrix that has this vector on its diagonal."""
    x = convert_to_tensor(diagonal)
    x.shape.merge_with([None])
    return eye(size_of(x, 0), dtype=x.dtype) * x


@operation("one_hot")
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int = -1,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """A new axis of size `depth`, which is on at each index. One outside it gives all off."""
    given = next((x for x in (on_value, off_value) if x is not None), 1.0)
    dtype = dtype or convert_to_tensor(given).dtype
    on, off = (cast(1 - i if x is None else x, dtype) for i, x in enumerate((on_value, off_value)))
    is_on = equal(cast(indices, dtypes.int64)[..., None], cast(arange(depth), dtypes.int64))
    return move_axis(where(is_on, on, off), -1, axis)


@operation("eye")
def eye(
    num_rows: Any, num_columns: Any = None, *, dtype: Any = None, name: str | None = None
) -> Tensor:
    return one_hot(arange(num_rows), num_rows if num_columns is None else num_columns, dtype=dtype)


@operation("LinSpace")
def linspace(start: Any, stop: Any, num: Any, name: str | None = None) -> Tensor:
    """`num` evenly spaced values, of which the last is `stop`."""
    start, stop = convert_alike(start, stop)
    step = (stop - start) / cast(maximum(num - 1, 1), start.dtype)
    return start + step * cast(arange(num), start.dtype)
