"""Static shapes, whose rank or sizes may be unknown, and the rules that combine them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

Dims = tuple[int | None, ...]


class Dimension(int):
    """A known size, as indexing a `TensorShape` returns it. It is an `int`."""

    @property
    def value(self) -> int:
        """The size as a plain `int`."""
        return int(self)

    def __str__(self) -> str:
        return str(int(self))

    def __repr__(self) -> str:
        return f"Dimension({self})"


class _UnknownDimension:
    value = None

    def __str__(self) -> str:
        return "?"

    def __repr__(self) -> str:
        return "Dimension(None)"


_UNKNOWN = _UnknownDimension()


class TensorShape:
    """A static shape: what is known of a tensor's shape when the graph is built.

    `dims` and `size` give plain numbers, with None for an unknown size. Indexing and iterating give
    objects with a `value`, as in TensorFlow 1. A shape is falsy only if its rank is unknown.

    Args:
        dims: The sizes, each an int or None; one int, for a vector; or None, for an unknown rank.
    """

    __slots__ = ("dims",)

    def __init__(self, dims: ShapeLike) -> None:
        self.dims: Dims | None
        if isinstance(dims, TensorShape):
            self.dims = dims.dims
        elif dims is None:
            self.dims = None
        else:
            sizes = dims if isinstance(dims, (tuple, list, Iterable)) else [dims]  # Slowest last.
            self.dims = tuple([None if d is None or d is _UNKNOWN else int(d) for d in sizes])

    @property
    def ndims(self) -> int | None:
        """The rank, or None if it is unknown."""
        return None if self.dims is None else len(self.dims)

    rank = ndims

    def size(self, axis: int) -> int | None:
        """Returns the size of `axis`, or None if that size or the rank is unknown."""
        return None if self.dims is None else self.dims[axis]

    def concatenate(self, other: ShapeLike) -> TensorShape:
        """Returns these axes followed by those of `other`. If either rank is unknown, so is its."""
        theirs = TensorShape(other).dims
        return TensorShape(None if self.dims is None or theirs is None else self.dims + theirs)

    def num_elements(self) -> int | None:
        """Returns the number of elements, or None unless the shape is fully defined."""
        return math.prod(size or 0 for size in self.dims or ()) if self.is_fully_defined() else None

    def as_list(self) -> list[int | None]:
        """Returns the sizes, with None for each unknown one.

        Raises:
            ValueError: If the rank is unknown.
        """
        if self.dims is None:
            raise ValueError("the tensor's rank must be known")
        return list(self.dims)

    def is_fully_defined(self) -> bool:
        """Whether the rank and every size are known."""
        return self.dims is not None and None not in self.dims

    def is_compatible_with(self, other: ShapeLike) -> bool:
        """Whether some array could have both shapes."""
        theirs = TensorShape(other).dims
        if self.dims is None or theirs is None or self.dims == theirs:
            return True
        return len(self.dims) == len(theirs) and all(
            a == b or a is None or b is None for a, b in zip(self.dims, theirs, strict=True)
        )

    def merge_with(self, other: ShapeLike) -> TensorShape:
        """Returns the shape that has every size which either shape knows.

        Raises:
            ValueError: If the shapes are incompatible.
        """
        other = TensorShape(other)
        if self.dims == other.dims:
            return other
        if not self.is_compatible_with(other):
            raise ValueError(f"shapes {self} and {other} do not match")
        if self.dims is None or other.dims is None:
            return other if self.dims is None else self
        return TensorShape(
            b if a is None else a for a, b in zip(self.dims, other.dims, strict=True)
        )

    def most_specific_compatible_shape(self, other: TensorShape) -> TensorShape:
        """Returns the shape that keeps only the rank and the sizes on which both shapes agree."""
        if self.dims is None or self.ndims != other.ndims:
            return TensorShape(None)
        return TensorShape(
            a if a == b else None for a, b in zip(self.dims, other.as_list(), strict=True)
        )

    def __len__(self) -> int:
        return len(self.as_list())

    def __bool__(self) -> bool:
        return self.dims is not None

    def __iter__(self) -> Iterator[Any]:
        return (self[axis] for axis in range(len(self)))

    def __getitem__(self, key: int | slice) -> Any:
        if isinstance(key, slice):
            return TensorShape(None if self.dims is None else self.dims[key])
        size = self.size(key)
        return _UNKNOWN if size is None else Dimension(size)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, TensorShape | tuple | list) and self.dims == TensorShape(other).dims
        )

    def __hash__(self) -> int:
        return hash(self.dims)

    def __repr__(self) -> str:
        return f"TensorShape({None if self.dims is None else list(self)})"

    def __str__(self) -> str:
        return "<unknown>" if self.dims is None else str(self.dims).replace("None", "?")


ShapeLike = TensorShape | Iterable[int | None] | int | None


def broadcast(*shapes: TensorShape) -> TensorShape:
    """The shape that NumPy's broadcasting gives."""
    if any(shape.dims is None for shape in shapes):
        return TensorShape(None)
    dims = []
    for sizes in itertools.zip_longest(*(shape.as_list()[::-1] for shape in shapes), fillvalue=1):
        known = set(sizes) - {1, None}
        if len(known) > 1:
            raise ValueError(f"shapes {' and '.join(map(str, shapes))} do not broadcast")
        if known:
            dims.append(known.pop())
        else:
            dims.append(None if None in sizes else 1)
    return TensorShape(dims[::-1])


def normalize_axis(axis: int, rank: int) -> int:
    """Converts a possibly negative axis to its index in [0, rank)."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank
