"""Ops that pick elements by their position, or put them there."""

import functools
from dataclasses import dataclass
from typing import Any

from runtime.graph import dtypes
from runtime.graph.gradients import Deferred, IndexedSlices
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, require_integers, same_dtype
from runtime.graph.tensor import OPERATORS, Spec, Tensor
from runtime.ops.shaping import arange, reshape, shape, size_of, zeros_like
from runtime.ops.sources import convert_to_tensor

# One entry an axis: a position, a slice's (start, stop, step), or None for a new axis.
Index = tuple[int | tuple[int | None, int | None, int | None] | None, ...]


@dataclass(frozen=True)
class Sliced(OpDef, abstract=True):
    index: Index

    @functools.cached_property
    def key(self) -> tuple[int | slice | None, ...]:
        return tuple(slice(*entry) if isinstance(entry, tuple) else entry for entry in self.index)


class Slice(Sliced):
    is_view = True

    def infer(self, x: Tensor) -> Spec:
        if sum(entry is not None for entry in self.key) > len(x.dims):
            raise ValueError(f"too many indices for shape {x.shape}")
        sizes = iter(x.dims)
        dims: list[int | None] = []
        for entry in self.key:
            size = 1 if entry is None else next(sizes)
            if not isinstance(entry, int):
                dims.append(size and len(range(size)[entry or slice(None)]))
            elif size is not None and not -size <= entry < size:
                raise ValueError(f"index {entry} is out of range for shape {x.shape}")
        return Spec(x.dtype, [*dims, *sizes])

    def compute(self, xp: Any, x: Array) -> Array:
        return x[self.key]

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        if all(entry in (None, slice(None)) for entry in self.key):  # It only added axes.
            return [reshape(dy, shape(op.inputs[0]))]
        return [SetSlice(self.index)(zeros_like(op.inputs[0]), dy)]


class SetSlice(Sliced):
    def infer(self, x: Tensor, part: Tensor) -> Spec:
        return Spec(same_dtype(x, part), x.shape)

    def compute(self, xp: Any, x: Array, part: Array) -> Array:
        result = xp.array(x)
        result[self.key] = part
        return result

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [SetSlice(self.index)(dy, zeros_like(op.inputs[1])), Slice(self.index)(dy)]


class Gather(OpDef):
    def infer(self, table: Tensor, indices: Tensor) -> Spec:
        require_integers(indices)
        return Spec(table.dtype, indices.dims + table.dims[1:])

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
    """A copy of a table with row `indices[i]` replaced by `rows[i]`. The indices must differ."""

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
    """Refuses indices outside [0, size), of which NumPy would take the negative ones."""
    # Read as unsigned, a negative index is a huge one, so one pass finds both faults.
    if indices.size and indices.view(f"u{indices.itemsize}").max() >= size:
        raise IndexError(f"indices from {indices.min()} to {indices.max()} are not in [0, {size})")


def _getitem(x: Tensor, key: Any) -> Tensor:
    entries = list(key) if isinstance(key, tuple) else [key]
    if not all(entry is ... or isinstance(entry, int | slice | None) for entry in entries):
        raise TypeError("index a tensor with numbers, slices, None and ...; or else use gather()")
    if ... in entries:
        skipped = len(x.dims) - sum(isinstance(entry, int | slice) for entry in entries)
        at = entries.index(...)
        entries[at : at + 1] = [slice(None)] * skipped
    return Slice(tuple((e.start, e.stop, e.step) if isinstance(e, slice) else e for e in entries))(
        x
    )


OPERATORS["[]"] = _getitem


def gather(params: Any, indices: Any) -> Tensor:
    """The rows of `params` at `indices`, which may have any shape. The gradient stays sparse."""
    return Gather()(convert_to_tensor(params), convert_to_tensor(indices))


def batch_gather(params: Tensor, indices: Tensor) -> Tensor:
    """Picks along axis 1, with a row of `indices` [batch, count] for each entry of the batch."""
    return BatchGather()(params, indices)


def set_rows(table: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    """A copy of `table` with other rows at `indices`, which must all differ."""
    return SetRows()(table, indices, rows)


def true_indices(mask: Tensor) -> Tensor:
    """The positions of the true elements in the flattened `mask`."""
    return TrueIndices()(mask)


def sequence_mask(lengths: Tensor, maxlen: int | Tensor) -> Tensor:
    """[batch, maxlen]: true at the positions that are not padding."""
    return arange(maxlen) < lengths[:, None]


def reverse_sequence(x: Tensor, lengths: Tensor) -> Tensor:
    """Reverses each sequence of [batch, time, ...], leaving its padding where it is."""
    return ReverseSequence()(x, lengths)
