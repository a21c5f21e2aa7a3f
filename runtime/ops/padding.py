"""Joining padded batches whose widths differ."""

from collections.abc import Sequence
from typing import Any

from runtime.graph.frozen import frozen
from runtime.graph.opdef import Array, OpDef, same_dtype
from runtime.graph.shapes import normalize_axis
from runtime.graph.tensor import Spec, Tensor


@frozen
class PaddedConcat(OpDef):
    axis: int
    padding: float

    def infer(self, *parts: Tensor) -> Spec:
        if len({len(part.dims) for part in parts}) != 1:
            raise ValueError(f"the ranks of {[str(part.shape) for part in parts]} differ")
        axis, dims = normalize_axis(self.axis, len(parts[0].dims)), []
        for i, sizes in enumerate(zip(*(part.dims for part in parts), strict=True)):
            dims.append(None if None in sizes else sum(sizes) if i == axis else max(sizes))
        return Spec(same_dtype(*parts), dims)

    def compute(self, xp: Any, *parts: Array) -> Array:
        shape = [max(sizes) for sizes in zip(*(part.shape for part in parts), strict=True)]
        shape[self.axis] = sum(part.shape[self.axis] for part in parts)
        result, start = xp.full(tuple(shape), self.padding, parts[0].dtype), 0
        for part in parts:
            place = [slice(size) for size in part.shape]
            place[self.axis] = slice(start, start + part.shape[self.axis])
            result[tuple(place)] = part
            start += part.shape[self.axis]
        return result


def padded_concat(parts: Sequence[Tensor], axis: int, padding: float = 0) -> Tensor:
    """Like `concat`, after padding the end of every other axis to the largest size among them."""
    return PaddedConcat(axis, float(padding))(*parts)
