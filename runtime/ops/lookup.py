"""Table lookup: the indices of strings in a variable, such as a vocabulary."""

import itertools
from typing import Any

import numpy as np

from runtime.graph import dtypes
from runtime.graph.opdef import Array, Effect, OpDef
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.state import Cell, stored_spec


class IndexOf(OpDef):
    """Each key's position in the list, or the list's length if it is not there."""

    effect = Effect.READ

    def infer(self, handle: Tensor, keys: Tensor) -> Spec:
        if {stored_spec(handle).dtype, keys.dtype} != {dtypes.string}:
            raise TypeError("the list and the keys must be strings")
        return Spec(dtypes.int32, keys.shape)

    def compute(self, xp: Any, cell: Cell, keys: Array) -> Array:
        # Without keys, as for an empty prefix, the index is never built.
        index_of, missing = cell.derive("index", _index) if keys.size else {}, len(cell.value)
        found = [index_of.get(key, missing) for key in keys.flat]
        return np.array(found, np.int32).reshape(keys.shape)


def _index(table: Array) -> dict[bytes, int]:
    return dict(zip(np.asarray(table).tolist(), itertools.count()))
