"""The forms that a gradient takes while it is being built."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from runtime.graph.tensor import Tensor


class IndexedSlices(NamedTuple):
    """A gradient that is zero outside some rows: `values[i]` belongs to row `indices[i]`.

    A row may be listed several times; its values then add up.
    """

    values: Tensor
    indices: Tensor
    dense_shape: Tensor | None = None

    def __mul__(self, _: object) -> NoReturn:
        raise TypeError("to compute with IndexedSlices, use its values, or convert_to_tensor()")

    def __rmul__(self, other: object) -> NoReturn:
        self.__mul__(other)


@dataclass(frozen=True)
class Deferred:
    """A gradient that is not computed yet: `combine(*factors)`.

    `combine` sums over any leading axes that are added to all its factors. So a loop can stack the
    factors of every step and combine them once: one large product instead of many thin ones.
    """

    factors: tuple[Tensor, ...]
    combine: Callable[..., Tensor | IndexedSlices]


Gradient = Tensor | IndexedSlices | Deferred
