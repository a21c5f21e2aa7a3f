"""The forms that a gradient takes while it is being built."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

from runtime.graph.frozen import frozen
from runtime.graph.tensor import Tensor


class IndexedSlices(NamedTuple):
    """A sparse gradient, which is zero outside some rows. `convert_to_tensor` makes it dense.

    Attributes:
        values: [count, ...]. `values[i]` belongs to row `indices[i]`.
        indices: [count]. The values of a repeated index add up.
        dense_shape: The shape of the dense tensor, as a vector, which making it dense needs.
    """

    values: Tensor
    indices: Tensor
    dense_shape: Tensor | None = None

    def __mul__(self, _: object) -> NoReturn:
        raise TypeError("to compute with IndexedSlices, use its values, or convert_to_tensor()")

    def __rmul__(self, other: object) -> NoReturn:
        self.__mul__(other)


@frozen
class Deferred:
    """A gradient that is not computed yet: `combine(*factors)`.

    `combine` sums over any leading axes that are added to all its factors. So a loop can stack the
    factors of every step and combine them once: one large GEMM instead of a thin one per step.
    """

    factors: tuple[Tensor, ...]
    combine: Callable[..., Tensor | IndexedSlices]


Gradient = Tensor | IndexedSlices | Deferred
