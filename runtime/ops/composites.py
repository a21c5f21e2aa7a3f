"""Composite functions of TensorFlow's API, each built from a few primitive ops."""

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
    """Returns the elementwise sum of one or more tensors of the same dtype."""
    total: Tensor = functools.reduce(operator.add, convert_alike(*inputs))
    return total


@operation("SquaredDifference")
def squared_difference(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Returns (x - y)², elementwise with broadcasting."""
    return square(subtract(x, y))


@operation("norm")
def norm(
    tensor: Any, ord: Any = 2, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Returns the p-norm of all the elements, or of those along some axes.

    Args:
        ord: p, which may be `math.inf`. "euclidean" and "fro" mean 2.
        axis: The axis or axes to reduce. None treats the whole tensor as one vector.
        keepdims: Whether the reduced axes stay, with size 1.

    Raises:
        ValueError: If `axis` lists several axes and p is not 2.
    """
    magnitudes = absolute(tensor)
    if ord in (2, "euclidean", "fro"):
        return sqrt(reduce_sum(square(magnitudes), axis, keepdims))
    if axis is not None and len(as_axes(axis)) > 1:
        raise ValueError("a matrix has only the Frobenius norm here")
    if ord == math.inf:
        return reduce_max(magnitudes, axis, keepdims)
    return reduce_sum(magnitudes**ord, axis, keepdims) ** (1 / ord)


@operation("global_norm")
def global_norm(t_list: Any, name: str | None = None) -> Tensor:
    """Returns the L2 norm of all the elements of several tensors, as a scalar.

    Args:
        t_list: Tensors, `IndexedSlices` or None, which is skipped. The rows of `IndexedSlices`
            count as they are listed: those with the same index are not summed first.
    """
    tensors = (x.values if isinstance(x, IndexedSlices) else x for x in t_list if x is not None)
    return sqrt(add_n([sum_of_squares(convert_to_tensor(x)) for x in tensors]))


@operation("clip_by_value")
def clip_by_value(
    t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None
) -> Tensor:
    """Clips each element of `t` to [clip_value_min, clip_value_max]. The bounds broadcast."""
    return maximum(minimum(t, clip_value_max), clip_value_min)


@operation("clip_by_norm")
def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Scales `t` down, if necessary, so that its L2 norm is at most `clip_norm`.

    Args:
        axes: The axes that the norm is taken over; by default all. With 1, each row of a matrix is
            clipped separately.
    """
    t = convert_to_tensor(t)
    return t * clip_norm / maximum(norm(t, axis=axes, keepdims=True), clip_norm)


def clip_by_global_norm(t_list: Sequence[Any], clip_norm: Any) -> tuple[list[Any], Tensor]:
    """Scales tensors by one factor, so that their `global_norm` is at most `clip_norm`.

    Returns:
        The list of scaled tensors, in which `IndexedSlices` stay sparse and None stays None; and
        the global norm before clipping.
    """
    total_norm = global_norm(t_list)
    scale = clip_norm / maximum(total_norm, clip_norm)

    def scaled(x: Any) -> Any:
        return x._replace(values=x.values * scale) if isinstance(x, IndexedSlices) else x * scale

    return [None if x is None else scaled(x) for x in t_list], total_norm


@operation("Slice")
def slice_of(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """Returns `size[i]` elements from `begin[i]` on each axis `i`. A size of -1 takes the rest.

    Raises:
        ValueError: If the rank is unknown, or static bounds fall outside a static size. Dynamic
            bounds are clamped, as in Python's slices.
    """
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
    """Reverses the order of the elements along the axis or axes `axis`. The rank must be known."""
    x = convert_to_tensor(tensor)
    axes = {each % len(x.dims) for each in as_axes(axis)}
    return x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(len(x.dims)))]


@operation("Tile")
def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """Repeats a tensor `multiples[i]` times along each axis `i`.

    Raises:
        ValueError: If the rank is unknown, or a list `multiples` lacks one entry for each axis.
    """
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
    """Pads a tensor of known rank with the scalar `constant_values`.

    Args:
        paddings: [rank, 2]: how many elements to add before and after each axis.

    Raises:
        ValueError: If `mode` is not "CONSTANT", the only one supported.
    """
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
    """Selects the entries of `tensor` where `mask` is true, as `tensor[mask]` does.

    Args:
        mask: A bool tensor whose shape is that of the first k axes of `tensor`.

    Returns:
        [number of true elements, *tensor.shape[k:]].
    """
    x, mask = convert_to_tensor(tensor), convert_to_tensor(mask, dtypes.bool_)
    mask.shape.merge_with(x.shape[: len(mask.dims)])
    rest = [size_of(x, axis) for axis in range(len(mask.dims), len(x.dims))]
    return gather(reshape(x, [-1, *rest]), true_indices(mask))


@operation("GatherNd")
def gather_nd(params: Any, indices: Any, name: str | None = None) -> Tensor:
    """Gathers elements or slices of `params` by their coordinates.

    Args:
        indices: [..., k], with k static. Each vector indexes the first k axes of `params`.

    Returns:
        [..., *params.shape[k:]].
    """
    x, indices = convert_to_tensor(params), cast(indices, dtypes.int32)
    flat: Any = 0
    for axis in range(indices.depth):
        size = size_of(x, axis)
        flat = flat * size + gather(arange(size), indices[..., axis])  # For its bounds check.
    rest = [size_of(x, axis) for axis in range(indices.depth, len(x.dims))]
    return gather(reshape(x, [-1, *rest]), flat)


@operation("Diag")
def diag(diagonal: Any, name: str | None = None) -> Tensor:
    """Returns the diagonal matrix [n, n] for a vector [n]. Higher ranks raise ValueError."""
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
    """Returns the one-hot encoding of `indices`.

    Args:
        indices: Integers, of any shape. One outside [0, depth) gives `off_value` throughout.
        on_value: The value at each index; by default 1.
        off_value: The value elsewhere; by default 0.
        dtype: By default that of `on_value`, or else of `off_value`, or else float32.

    Returns:
        The shape of `indices`, with a new axis of size `depth` at `axis`.
    """
    given = next((x for x in (on_value, off_value) if x is not None), 1.0)
    dtype = dtype or convert_to_tensor(given).dtype
    on = cast(1 if on_value is None else on_value, dtype)
    off = cast(0 if off_value is None else off_value, dtype)
    is_on = equal(cast(indices, dtypes.int64)[..., None], cast(arange(depth), dtypes.int64))
    return move_axis(where(is_on, on, off), -1, axis)


@operation("eye")
def eye(
    num_rows: Any, num_columns: Any = None, *, dtype: Any = None, name: str | None = None
) -> Tensor:
    """Returns an identity matrix [num_rows, num_columns]; by default square, and float32."""
    return one_hot(arange(num_rows), num_rows if num_columns is None else num_columns, dtype=dtype)


@operation("LinSpace")
def linspace(start: Any, stop: Any, num: Any, name: str | None = None) -> Tensor:
    """Returns `num` evenly spaced floats from `start` to `stop` inclusive, as a vector."""
    start, stop = convert_alike(start, stop)
    step = (stop - start) / cast(maximum(num - 1, 1), start.dtype)
    return start + step * cast(arange(num), start.dtype)
