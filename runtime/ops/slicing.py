"""Python's indexing of a tensor: with positions, slices, None and `...`."""

import functools
import operator
from dataclasses import dataclass
from typing import Any

from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, require_integers, same_dtype
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.filling import zeros_like
from runtime.ops.shaping import reshape, shape

_INPUT, _REST = "input", "..."

# One entry an axis: a position, a slice's (start, stop, step), None for a new axis, or _REST.
# A number that a tensor gives stands as _INPUT, and those tensors are the op's last inputs.
Index = tuple[Any, ...]


@dataclass(frozen=True)
class Sliced(OpDef, abstract=True):
    index: Index

    def key(self, numbers: Any) -> tuple[Any, ...]:
        given = iter(numbers)

        def value(entry: Any) -> Any:
            if isinstance(entry, tuple):
                return slice(*map(value, entry))
            return int(next(given)) if entry == _INPUT else ... if entry == _REST else entry

        return tuple(map(value, self.index))

    @functools.cached_property
    def fixed_key(self) -> tuple[Any, ...]:
        return self.key(())


class Slice(Sliced):
    is_view = True

    def infer(self, x: Tensor, *numbers: Tensor) -> Spec:
        for number in numbers:
            require_integers(number)
            number.shape.merge_with(())
        if x.shape.dims is None:
            return x.spec
        skipped = len(x.dims) - sum(entry not in (None, _REST) for entry in self.index)
        if skipped < 0 or self.index.count(_REST) > 1:
            raise ValueError(f"too many indices for shape {x.shape}")
        sizes = iter(x.dims)
        dims: list[int | None] = []
        for entry in self.index:
            if entry in (None, _REST):
                dims += [next(sizes) for _ in range(skipped)] if entry else [1]
                continue
            size = next(sizes)
            if isinstance(entry, tuple):
                dims.append(None if _INPUT in entry else size and len(range(size)[slice(*entry)]))
            elif entry != _INPUT and size is not None and not -size <= entry < size:
                raise ValueError(f"index {entry} is out of range for shape {x.shape}")
        return Spec(x.dtype, [*dims, *sizes])

    def compute(self, xp: Any, x: Array, *numbers: Array) -> Array:
        return x[self.key(numbers) if numbers else self.fixed_key]

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        x, *numbers = op.inputs
        if all(entry in (None, _REST, (None,) * 3) for entry in self.index):  # It only added axes.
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
    """What stands between brackets, as an op's attribute and its further inputs."""
    numbers: list[Tensor] = []

    def plain(entry: Any) -> Any:
        if isinstance(entry, slice):
            return plain(entry.start), plain(entry.stop), plain(entry.step)
        if isinstance(entry, Tensor):
            numbers.append(entry)
            return _INPUT
        if entry is None or entry is ...:
            return entry and _REST
        if not hasattr(entry, "__index__"):
            raise TypeError("index a tensor with numbers, slices, None and ...; or use gather()")
        return int(operator.index(entry))

    return tuple(map(plain, key if isinstance(key, tuple) else [key])), numbers
