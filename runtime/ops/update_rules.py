"""The update rules of the optimizers that have no native kernel, each written as its formula."""

from typing import Any, ClassVar

from runtime.graph import dtypes
from runtime.graph.frozen import frozen
from runtime.graph.opdef import Array, Effect, OpDef, floating_dtype
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.indexing import check_indices
from runtime.ops.state import Cell
from runtime.ops.updates import check_gradient


class Rule(OpDef, abstract=True):
    """Base class of the update rules.

    The inputs are the handles of the variable and its slots, the learning rate, the step count
    from 1, a scale for the gradient, and then a dense gradient, or a sparse one's values and
    indices.
    """

    effect = Effect.WRITE
    # Whether the rows that a sparse gradient leaves out stay as they are.
    is_lazy: ClassVar[bool] = True

    def infer(self, *inputs: Tensor) -> list[Spec]:
        rate, _, scale, gradient, *indices = (x for x in inputs if x.dtype is not dtypes.resource)
        floating_dtype(rate, scale, gradient)
        return check_gradient(inputs[0], gradient, *indices)

    def compute(self, xp: Any, *inputs: Any) -> None:
        cells = [x for x in inputs if isinstance(x, Cell)]
        rate, n, scale, gradient, *indices = inputs[len(cells) :]
        g, rows, weights = gradient * scale, ..., cells[0].value
        if indices:
            (row_indices,) = indices
            check_indices(row_indices, len(weights))
            if self.is_lazy:
                rows, row_indices = xp.unique(row_indices, return_inverse=True)
            sparse_values, g = g, xp.zeros_like(weights[rows])
            xp.add.at(g, row_indices, sparse_values)
        state = [cell.value[rows] for cell in cells]
        self.step(xp, rate, int(n), g, *state)
        for cell, value in zip(cells, state, strict=True):
            if rows is not ...:
                cell.value[rows] = value
            cell.changed()

    def step(self, xp: Any, rate: Array, n: int, g: Array, *state: Any, **_: Any) -> None:
        """Changes the weights and the slots in place."""
        raise NotImplementedError


def _update_average(mean: Array, x: Array, decay: float) -> Array:
    """Updates an exponential moving average in place, and returns it."""
    mean *= decay
    mean += (1 - decay) * x
    return mean


@frozen
class ApplyMomentum(Rule):
    momentum: float
    use_nesterov: bool

    def step(self, xp: Any, rate: Array, n: int, g: Array, w: Array, velocity: Array) -> None:
        velocity[...] = self.momentum * velocity + g
        w -= rate * (g + self.momentum * velocity if self.use_nesterov else velocity)


class ApplyAdagrad(Rule):
    def step(self, xp: Any, rate: Array, n: int, g: Array, w: Array, squares: Array) -> None:
        squares += g * g
        w -= rate * g / xp.sqrt(squares)


@frozen
class ApplyAdadelta(Rule):
    rho: float
    epsilon: float

    def step(self, xp: Any, rate: Array, n: int, g: Array, w: Array, *slots: Array) -> None:
        mean_square_g, mean_square_delta = slots
        _update_average(mean_square_g, g * g, self.rho)
        delta = g * xp.sqrt((mean_square_delta + self.epsilon) / (mean_square_g + self.epsilon))
        _update_average(mean_square_delta, delta * delta, self.rho)
        w -= rate * delta


@frozen
class ApplyRMSProp(Rule):
    """It is centered if it has a slot for the mean, between the square and the velocity."""

    decay: float
    momentum: float
    epsilon: float

    def step(self, xp: Any, rate: Array, n: int, g: Array, w: Array, *slots: Array) -> None:
        square, *means, velocity = slots
        variance = _update_average(square, g * g, self.decay)
        for mean in means:
            variance = variance - _update_average(mean, g, self.decay) ** 2
        velocity[...] = self.momentum * velocity + rate * g / xp.sqrt(variance + self.epsilon)
        w -= velocity


@frozen
class Moments(Rule, abstract=True):
    beta1: float
    beta2: float
    epsilon: float

    def divisor(self, xp: Any, n: int, g: Array, v: Array) -> Array:
        """Updates `v`, and returns Adam's denominator, with both moments' bias correction."""
        correction = (1 - self.beta1**n) / (1 - self.beta2**n) ** 0.5
        return (xp.sqrt(_update_average(v, g * g, self.beta2)) + self.epsilon) * correction


class ApplyAdaMax(Moments):
    def step(self, xp: Any, rate: Array, n: int, g: Array, w: Array, m: Array, v: Array) -> None:
        v[...] = xp.maximum(self.beta2 * v, abs(g))
        w -= rate / (1 - self.beta1**n) * _update_average(m, g, self.beta1) / (v + self.epsilon)


class ApplyNadam(Moments):
    """As in TensorFlow, a sparse gradient moves only its own rows, though all moments decay."""

    is_lazy = False

    def compute(self, xp: Any, *inputs: Any) -> None:
        cell, _m, _v, _rate, _n, _scale, _gradient, *indices = inputs
        weights = cell.value
        before = weights.copy() if indices else None
        super().compute(xp, *inputs)
        if before is not None:
            before[indices[0]] = weights[indices[0]]
            weights[...] = before

    def step(self, xp: Any, rate: Array, n: int, g: Array, w: Array, m: Array, v: Array) -> None:
        lookahead = self.beta1 * _update_average(m, g, self.beta1) + (1 - self.beta1) * g
        w -= rate * lookahead / self.divisor(xp, n, g, v)


@frozen
class ApplyMultistepAdam(Moments):
    batches: int
    is_lazy = False

    def step(self, xp: Any, rate: Array, n: int, g: Array, w: Array, *slots: Array) -> None:
        m, v, total = slots
        total += g
        if n % self.batches == 0:
            g = total / self.batches
            total[...] = 0
            _update_average(m, g, self.beta1)
            w -= rate * m / self.divisor(xp, n // self.batches, g, v)


@frozen
class ApplyAdafactor(Rule):
    """Its slots are the second moments, whole or by rows and by columns; then momentum, if any."""

    multiply_by_parameter_scale: bool
    beta1: float
    clipping_threshold: float | None
    epsilon1: float
    epsilon2: float
    memory_exponent: float
    beta2: float | None  # If given, the second moments decay as Adam's do.
    is_lazy = False

    def step(self, xp: Any, rate: Array, n: int, g: Array, w: Array, *slots: Array) -> None:
        def rms(x: Array) -> Array:
            return xp.sqrt((x * x).mean())

        decay, squares = 1 - n**-self.memory_exponent, g * g + self.epsilon1
        if self.beta2 is not None:
            decay = self.beta2 * (1 - self.beta2 ** (n - 1)) / (1 - self.beta2**n)
        second_moments = list(slots)
        momentum = second_moments.pop() if self.beta1 else None
        if len(second_moments) == 2:
            rows, columns = second_moments
            _update_average(rows, squares.mean(-1), decay)
            _update_average(columns, squares.mean(-2), decay)
            # Each root is taken alone, since the product of two tiny means would underflow.
            x = g / xp.sqrt(rows / rows.mean(-1, keepdims=True))[..., None]
            x = x / xp.sqrt(columns)[..., None, :]
        else:
            x = g / xp.sqrt(_update_average(second_moments[0], squares, decay))
        if self.clipping_threshold:
            x = x / xp.maximum(1, rms(x) / self.clipping_threshold)
        if self.multiply_by_parameter_scale:
            x = x * xp.maximum(rms(w), self.epsilon2)
        w -= _update_average(momentum, rate * x, self.beta1) if self.beta1 else rate * x
