"""Table lookup: the indices of strings in a variable, such as a vocabulary."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from runtime.graph import dtypes
from runtime.graph.opdef import Array, Effect, OpDef
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.state import Cell, stored_spec


class StringIndex:
    """The positions of a list's strings. Of a string that is listed twice, the last counts.

    The first lookup scans the list, in a fifth of the time that building a dict of it takes.
    """

    def __init__(self, strings: Any) -> None:
        self._strings: list[bytes] = list(strings)
        self._positions: dict[bytes, int] = {}
        self._is_unused = True

    def __len__(self) -> int:
        return len(self._strings)

    def as_dict(self) -> dict[bytes, int]:
        if not self._positions:
            self._positions = dict(zip(self._strings, itertools.count()))
        return self._positions

    def covering(self, keys: Iterable[bytes]) -> dict[bytes, int]:
        """The positions of at least those of `keys` that are listed."""
        if self._positions or not self._is_unused:
            return self.as_dict()
        self._is_unused, is_wanted = False, map(set(keys).__contains__, self._strings)
        return {self._strings[i]: i for i in itertools.compress(itertools.count(), is_wanted)}


class IndexOf(OpDef):
    """Each key's position in the list, or the list's length if it is not there."""

    effect = Effect.READ

    def infer(self, handle: Tensor, keys: Tensor) -> Spec:
        if {stored_spec(handle).dtype, keys.dtype} != {dtypes.string}:
            raise TypeError("the list and the keys must be strings")
        return Spec(dtypes.int32, keys.shape)

    def compute(self, xp: Any, cell: Cell, keys: Array) -> Array:
        # Without keys, as for an empty prefix, the list is never read.
        index_of = cell.derive("index", StringIndex).covering(keys.flat) if keys.size else {}
        missing = len(cell.value)
        found = [index_of.get(key, missing) for key in keys.flat]
        return np.array(found, np.int32).reshape(keys.shape)
