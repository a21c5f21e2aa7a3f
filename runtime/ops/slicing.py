"""Strided slicing: indexing a tensor with integers, slices, None and `...`."""

import functools
import operator
from typing import Any

from runtime.graph.frozen import frozen
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, require_integers, same_dtype
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.filling import zeros_like
from runtime.ops.shaping import reshape, shape

_INPUT, _ELLIPSIS = "input", "..."

# Each entry is an integer, a slice's (start, stop, step), None for a new axis, or _ELLIPSIS.
# _INPUT marks an integer that a tensor supplies. Those tensors are the op's last inputs.
Index = tuple[Any, ...]


@frozen
class Sliced(OpDef, abstract=True):
    index: Index

    def key(self, numbers: Any) -> tuple[Any, ...]:
        given, key = iter(numbers), list(self.fixed_key)
        for axis, entry in self._given_entries:
            if entry == _INPUT:
                key[axis] = int(next(given))
            else:
                key[axis] = slice(*[int(next(given)) if x == _INPUT else x for x in entry])
        return tuple(key)

    @functools.cached_property
    def fixed_key(self) -> tuple[Any, ...]:
        """The whole key, if no tensor supplies a part of it."""
        entries = (... if entry == _ELLIPSIS else entry for entry in self.index)
        return tuple(slice(*entry) if isinstance(entry, tuple) else entry for entry in entries)

    @functools.cached_property
    def _given_entries(self) -> list[tuple[int, Any]]:
        entries = enumerate(self.index)
        return [(i, x) for i, x in entries if _INPUT in (x if isinstance(x, tuple) else [x])]


class Slice(Sliced):
    is_view = True

    @property
    def axes_before_given_stop(self) -> tuple[Any, ...] | None:
        """For `x[<fixed entries>, :n]`, the key's fixed entries. None for any other form."""
        is_plain = self._given_entries == [(len(self.index) - 1, (None, _INPUT, None))]
        return self.fixed_key[:-1] if is_plain else None

    def infer(self, x: Tensor, *numbers: Tensor) -> Spec:
        for number in numbers:
            require_integers(number)
            number.shape.merge_with(())
        if x.shape.dims is None:
            return x.spec
        ellipsis_axes = len(x.dims) - sum(entry not in (None, _ELLIPSIS) for entry in self.index)
        if ellipsis_axes < 0 or self.index.count(_ELLIPSIS) > 1:
            raise ValueError(f"too many indices for shape {x.shape}")
        sizes = iter(x.dims)
        dims: list[int | None] = []
        for entry in self.index:
            if entry is None:
                dims.append(1)
            elif entry == _ELLIPSIS:
                dims += [next(sizes) for _ in range(ellipsis_axes)]
            elif isinstance(entry, tuple):
                size = next(sizes)
                if size is None or _INPUT in entry:
                    dims.append(None)
                else:
                    dims.append(len(range(size)[slice(*entry)]))
            else:
                size = next(sizes)
                if entry != _INPUT and size is not None and not -size <= entry < size:
                    raise ValueError(f"index {entry} is out of range for shape {x.shape}")
        return Spec(x.dtype, [*dims, *sizes])

    def compute(self, xp: Any, x: Array, *numbers: Array) -> Array:
        return x[self.key(numbers) if numbers else self.fixed_key]

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        x, *numbers = op.inputs
        only_adds_axes = all(entry in (None, _ELLIPSIS, (None, None, None)) for entry in self.index)
        if only_adds_axes:
            return [reshape(dy, shape(x))]
        return [SetSlice(self.index)(zeros_like(x), dy, *numbers)]


class SetSlice(Sliced):
    def infer(self, x: Tensor, part: Tensor, *numbers: Tensor) -> Spec:
        return Spec(same_dtype(x, part), x.shape)

    def compute(self, xp: Any, x: Array, part: Array, *numbers: Array) -> Array:
        result = xp.array(x)
        result[self.key(numbers)] = part
        return result

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        _, part, *numbers = op.inputs
        return [self(dy, zeros_like(part), *numbers), Slice(self.index)(dy, *numbers)]


def parse_index(key: Any) -> tuple[Index, list[Tensor]]:
    """Splits a subscript into the op's `index` attribute and the tensors that it refers to."""
    numbers: list[Tensor] = []

    def encode(entry: Any) -> Any:
        if isinstance(entry, slice):
            return encode(entry.start), encode(entry.stop), encode(entry.step)
        if isinstance(entry, Tensor):
            numbers.append(entry)
            return _INPUT
        if entry is None:
            return None
        if entry is ...:
            return _ELLIPSIS
        if not hasattr(entry, "__index__"):
            raise TypeError("index a tensor with numbers, slices, None and ...; or use gather()")
        return int(operator.index(entry))

    return tuple(map(encode, key if isinstance(key, tuple) else [key])), numbers
