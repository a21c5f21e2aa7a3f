"""Static shapes, whose rank or sizes may be unknown, and the rules that combine them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

Dims = tuple[int | None, ...]


class TensorShape:
    """What is known of a tensor's shape when the graph is built. None stands for unknown."""

    __slots__ = ("dims",)

    def __init__(self, dims: ShapeLike) -> None:
        self.dims: Dims | None
        if isinstance(dims, TensorShape):
            self.dims = dims.dims
        else:
            self.dims = None if dims is None else tuple(d if d is None else int(d) for d in dims)

    @property
    def ndims(self) -> int | None:
        return None if self.dims is None else len(self.dims)

    def as_list(self) -> list[int | None]:
        if self.dims is None:
            raise ValueError("the tensor's rank must be known")
        return list(self.dims)

    def is_fully_defined(self) -> bool:
        return self.dims is not None and None not in self.dims

    def is_compatible_with(self, other: ShapeLike) -> bool:
        """Whether some array could have both shapes."""
        theirs = TensorShape(other).dims
        if self.dims is None or theirs is None:
            return True
        return len(self.dims) == len(theirs) and all(
            a == b or a is None or b is None for a, b in zip(self.dims, theirs, strict=True)
        )

    def merge_with(self, other: ShapeLike) -> TensorShape:
        """All that two descriptions of the same shape say together."""
        other = TensorShape(other)
        if not self.is_compatible_with(other):
            raise ValueError(f"shapes {self} and {other} do not match")
        if self.dims is None or other.dims is None:
            return other if self.dims is None else self
        return TensorShape(b if a is None else a for a, b in zip(self, other, strict=True))

    def most_specific_compatible_shape(self, other: TensorShape) -> TensorShape:
        """What can be said of an array that has one shape or the other."""
        if self.dims is None or self.ndims != other.ndims:
            return TensorShape(None)
        return TensorShape(a if a == b else None for a, b in zip(self, other, strict=True))

    def __iter__(self) -> Iterator[int | None]:
        return iter(self.as_list())

    def __getitem__(self, axis: int) -> int | None:
        return None if self.dims is None else self.dims[axis]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, TensorShape | tuple | list) and self.dims == TensorShape(other).dims
        )

    def __hash__(self) -> int:
        return hash(self.dims)

    def __repr__(self) -> str:
        return "<unknown>" if self.dims is None else str(self.dims).replace("None", "?")


ShapeLike = TensorShape | Iterable[int | None] | None


def broadcast(*shapes: TensorShape) -> TensorShape:
    """The shape that NumPy's broadcasting gives."""
    if any(shape.dims is None for shape in shapes):
        return TensorShape(None)
    dims = []
    for sizes in itertools.zip_longest(*(shape.as_list()[::-1] for shape in shapes), fillvalue=1):
        known = set(sizes) - {1, None}
        if len(known) > 1:
            raise ValueError(f"shapes {' and '.join(map(str, shapes))} do not broadcast")
        dims.append(known.pop() if known else None if None in sizes else 1)
    return TensorShape(dims[::-1])


def normalize_axis(axis: int, rank: int) -> int:
    """Counts a possibly negative axis from the front."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank
