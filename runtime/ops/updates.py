"""The update ops of optimizers, which change variables in place.

Each takes a dense gradient, or the values and then the indices of a sparse one.
"""

from typing import Any

from runtime.graph.frozen import frozen
from runtime.graph.opdef import Array, Effect, OpDef, floating_dtype, require_integers
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.indexing import check_indices
from runtime.ops.state import Cell, check_fits, stored_spec


def check_gradient(handle: Tensor, gradient: Tensor, indices: Tensor | None = None) -> list[Spec]:
    if indices is None:
        check_fits(handle, gradient)
    else:
        require_integers(indices)
        stored_spec(handle)
    return []


def _add(xp: Any, target: Array, values: Array, indices: Array | None) -> None:
    if indices is None:
        target += values
    else:
        check_indices(indices, len(target))
        xp.add.at(target, indices, values)


class ApplyGradientDescent(OpDef):
    effect = Effect.WRITE

    def infer(
        self, weights: Tensor, rate: Tensor, gradient: Tensor, indices: Tensor | None = None
    ) -> list[Spec]:
        floating_dtype(rate, gradient)
        return check_gradient(weights, gradient, indices)

    def compute(
        self, xp: Any, weights: Cell, rate: Array, gradient: Array, indices: Array = None
    ) -> None:
        _add(xp, weights.value, -rate * gradient, indices)
        weights.changed()


@frozen
class ApplyAdam(OpDef):
    """Adam on `scale` times the gradient. `rate` includes the bias correction.

    Rows that a sparse gradient leaves out move as if their gradient were zero, unless `lazy`.
    """

    beta1: float
    beta2: float
    epsilon: float
    lazy: bool
    effect = Effect.WRITE

    def infer(
        self,
        weights: Tensor,
        m: Tensor,
        v: Tensor,
        rate: Tensor,
        scale: Tensor,
        gradient: Tensor,
        indices: Tensor | None = None,
    ) -> list[Spec]:
        floating_dtype(rate, scale, gradient)
        return check_gradient(weights, gradient, indices)

    def compute(
        self,
        xp: Any,
        weights: Cell,
        m: Cell,
        v: Cell,
        rate: Array,
        scale: Array,
        gradient: Array,
        indices: Array = None,
    ) -> None:
        w, mean, square = weights.value, m.value, v.value
        g = xp.zeros_like(w)
        _add(xp, g, gradient * scale, indices)
        rows = xp.unique(indices) if self.lazy and indices is not None else ...
        mean[rows] += (g - mean)[rows] * (1 - self.beta1)
        square[rows] += (g * g - square)[rows] * (1 - self.beta2)
        w[rows] -= rate * mean[rows] / (xp.sqrt(square[rows]) + self.epsilon)
        for cell in (weights, m, v):
            cell.changed()


class ApplyDecay(OpDef):
    """Weight decay: multiplies the weights, or only some rows of them, by 1 - rate."""

    effect = Effect.WRITE

    def infer(self, weights: Tensor, rate: Tensor, indices: Tensor | None = None) -> list[Spec]:
        stored_spec(weights)
        floating_dtype(rate)
        return []

    def compute(self, xp: Any, weights: Cell, rate: Array, indices: Array = None) -> None:
        if indices is not None:
            check_indices(indices, len(weights.value))
        weights.value[... if indices is None else indices] *= 1 - rate
        weights.changed()


class ApplyMovingAverage(OpDef):
    """Moves an average toward a value; or toward a variable, as the updates before have left it."""

    effect = Effect.WRITE

    def infer(self, average: Tensor, decay: Tensor, source: Tensor) -> list[Spec]:
        stored_spec(average)
        floating_dtype(decay)
        return []

    def compute(self, xp: Any, average: Cell, decay: Array, source: Cell | Array) -> None:
        target = source.value if isinstance(source, Cell) else source
        average.value[...] += (target - average.value) * (1 - decay)
        average.changed()
