"""Appending rows to a decoder's KV cache."""

from typing import Any

from runtime.graph.opdef import Array, OpDef, same_dtype
from runtime.graph.tensor import Spec, Tensor


class AppendRows(OpDef):
    """A pure op, which a backend may run in place as long as no earlier value changes."""

    is_view = True

    def infer(self, table: Tensor, rows: Tensor) -> Spec:
        shape = [None, *table.dims[1:]]
        rows.shape.merge_with(shape)
        return Spec(same_dtype(table, rows), shape)

    def compute(self, xp: Any, table: Array, rows: Array) -> Array:
        return xp.concatenate([table, rows])


def append_rows(table: Tensor, rows: Tensor) -> Tensor:
    """Concatenates `table` [size, ...] and `rows` [count, ...] on axis 0, as for a KV cache.

    A backend may append in place, so that a step of a loop copies only the new rows. The op has
    no gradient.
    """
    return AppendRows()(table, rows)
