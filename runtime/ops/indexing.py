"""Gather and scatter ops, and the masks and reversal of padded sequences."""

from typing import Any

import numpy as np

from runtime.graph import dtypes
from runtime.graph.gradients import Deferred, IndexedSlices
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, require_integers, same_dtype
from runtime.graph.scopes import operation
from runtime.graph.shapes import normalize_axis
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.casting import cast
from runtime.ops.filling import arange, zeros_like
from runtime.ops.reductions import reduce_max
from runtime.ops.shaping import move_axis, reshape, shape, size_of
from runtime.ops.sources import convert_to_tensor


class Gather(OpDef):
    def infer(self, table: Tensor, indices: Tensor) -> Spec:
        require_integers(indices)
        return Spec(
            table.dtype, indices.dims + table.dims[1:] if indices.shape and table.shape else None
        )

    def compute(self, xp: Any, table: Array, indices: Array) -> Array:
        check_indices(indices, len(table))
        return table.take(indices, 0)

    def gradient(self, op: Operation, dy: Tensor) -> list[Deferred]:
        row_axes = range(1 - len(op.inputs[0].dims), 0)

        def rows(values: Tensor, indices: Tensor) -> IndexedSlices:
            row = [size_of(values, axis) for axis in row_axes]
            return IndexedSlices(reshape(values, [-1, *row]), reshape(indices, [-1]))

        return [Deferred((dy, op.inputs[1]), rows)]


class BatchGather(OpDef):
    """result[b, i] = x[b, indices[b, i]]"""

    def infer(self, x: Tensor, indices: Tensor) -> Spec:
        require_integers(indices)
        return Spec(x.dtype, [*indices.shape.merge_with([x.dims[0], None]), *x.dims[2:]])

    def compute(self, xp: Any, x: Array, indices: Array) -> Array:
        check_indices(indices, x.shape[1])
        return x[xp.arange(len(x))[:, None], indices]

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        x, indices = op.inputs
        flat = arange(size_of(x, 0))[:, None] * size_of(x, 1) + indices
        row = [size_of(x, axis) for axis in range(2, len(x.dims))]
        rows = reshape(zeros_like(x), [-1, *row])
        return [reshape(AddRows()(rows, reshape(flat, [-1]), reshape(dy, [-1, *row])), shape(x))]


class RowUpdate(OpDef, abstract=True):
    def infer(self, table: Tensor, indices: Tensor, rows: Tensor) -> Spec:
        require_integers(indices)
        rows.shape.merge_with([*indices.shape.merge_with([None]), *table.dims[1:]])
        return Spec(same_dtype(table, rows), table.shape)


class AddRows(RowUpdate):
    """A copy of a table with `rows[i]` added to row `indices[i]`."""

    def compute(self, xp: Any, table: Array, indices: Array, rows: Array) -> Array:
        check_indices(indices, len(table))
        result = table.copy()
        xp.add.at(result, indices, rows)
        return result

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor | None]:
        return [dy, None, gather(dy, op.inputs[1])]


class SetRows(RowUpdate):
    """A copy of a table with row `indices[i]` replaced by `rows[i]`."""

    def compute(self, xp: Any, table: Array, indices: Array, rows: Array) -> Array:
        check_indices(indices, len(table))
        result = table.copy()
        result[indices] = rows
        return result

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor | None]:
        _, indices, rows = op.inputs
        return [set_rows(dy, indices, zeros_like(rows)), None, gather(dy, indices)]


class TrueIndices(OpDef):
    def infer(self, mask: Tensor) -> Spec:
        return Spec(dtypes.int32, [None])

    def compute(self, xp: Any, mask: Array) -> Array:
        return xp.flatnonzero(mask).astype(xp.int32)


class ReverseSequence(OpDef):
    def infer(self, x: Tensor, lengths: Tensor) -> Spec:
        require_integers(lengths)
        lengths.shape.merge_with(x.dims[:1])
        return x.spec

    def compute(self, xp: Any, x: Array, lengths: Array) -> Array:
        times, ends = xp.arange(x.shape[1]), lengths[:, None]
        return BatchGather().compute(xp, x, xp.where(times < ends, ends - 1 - times, times))

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [reverse_sequence(dy, op.inputs[1])]


def check_indices(indices: Array, size: int) -> None:
    """Refuses indices outside [0, size), of which NumPy would take the negative ones.

    On a GPU they go unchecked, since that would wait for it. CuPy wraps them around.
    """
    if not isinstance(indices, np.ndarray | np.generic):
        return
    # Read as unsigned, a negative index is a huge one, so one pass finds both faults.
    if indices.size and indices.view(f"u{indices.itemsize}").max() >= size:
        raise IndexError(f"indices from {indices.min()} to {indices.max()} are not in [0, {size})")


@operation("GatherV2")
def gather(params: Any, indices: Any, *, axis: int = 0, name: str | None = None) -> Tensor:
    """Gathers the slices of `params` at `indices` along `axis`.

    On axis 0, the gradient for `params` is sparse: `IndexedSlices`.

    Args:
        indices: Integers in [0, size of the axis), of any shape. Others, including negative ones,
            fail the run on the CPU. A GPU does not check them.

    Returns:
        The shape of `params`, with the shape of `indices` in place of `axis`.
    """
    params, indices = convert_to_tensor(params), convert_to_tensor(indices)
    picked = Gather()(move_axis(params, axis, 0), indices)
    for _ in range(len(indices.dims) if axis else 0):
        picked = move_axis(
            picked, 0, normalize_axis(axis, len(params.dims)) + len(indices.dims) - 1
        )
    return picked


def batch_gather(params: Tensor, indices: Tensor) -> Tensor:
    """Gathers along axis 1, separately for each example: `params[b, indices[b, i]]`.

    Args:
        params: [batch, size, ...].
        indices: [batch, count] integers in [0, size).

    Returns:
        [batch, count, ...].
    """
    return BatchGather()(params, indices)


def set_rows(table: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    """Returns a copy of `table` in which row `indices[i]` is replaced by `rows[i]`.

    Args:
        table: [size, ...].
        indices: [count] distinct integers in [0, size).
        rows: [count, ...].
    """
    return SetRows()(table, indices, rows)


def true_indices(mask: Tensor) -> Tensor:
    """Returns the indices of the true elements of the flattened `mask`, as an int32 vector."""
    return TrueIndices()(mask)


@operation("SequenceMask")
def sequence_mask(
    lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool_, name: str | None = None
) -> Tensor:
    """Returns a padding mask, which is true at the first `lengths[b]` positions of each row.

    Args:
        lengths: [batch], or any other shape.
        maxlen: The number of positions; by default the largest length.

    Returns:
        [*lengths.shape, maxlen], of `dtype`.
    """
    lengths = convert_to_tensor(lengths)
    positions = arange(reduce_max(lengths) if maxlen is None else maxlen)
    return cast(cast(positions, lengths.dtype) < lengths[..., None], dtype)


def reverse_sequence(x: Tensor, lengths: Tensor) -> Tensor:
    """Reverses each sequence in time, and leaves its padding where it is.

    Args:
        x: [batch, time, ...].
        lengths: [batch] integers, of at most `time`.
    """
    return ReverseSequence()(x, lengths)
