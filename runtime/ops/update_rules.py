"""The steps of the optimizers that have no native kernel, each written as its formula."""

from dataclasses import dataclass
from typing import Any, ClassVar

from runtime.graph import dtypes
from runtime.graph.opdef import Array, Effect, OpDef, floating_dtype
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.indexing import check_indices
from runtime.ops.state import Cell
from runtime.ops.updates import check_gradient


class Rule(OpDef, abstract=True):
    """Takes the handles of the weights and their slots, the rate, the update's number from 1, a
    scale for the gradient, and the gradient: whole, or as rows followed by their indices.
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
            check_indices(places := indices[0], len(weights))
            if self.is_lazy:
                rows, places = xp.unique(places, return_inverse=True)
            listed, g = g, xp.zeros_like(weights[rows])
            xp.add.at(g, places, listed)
        state = [cell.value[rows] for cell in cells]
        self.step(xp, rate, int(n), g, *state)
        for cell, value in zip(cells, state, strict=True):
            if rows is not ...:
                cell.value[rows] = value
            cell.changed()

    def step(self, xp: Any, rate: Array, n: int, g: Array, *state: Any, **_: Any) -> None:
        """Changes the weights and the slots in place."""
        raise NotImplementedError


def _approach(mean: Array, x: Array, decay: float) -> Array:
    mean *= decay
    mean += (1 - decay) * x
    return mean


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class ApplyAdadelta(Rule):
    rho: float
    epsilon: float

    def step(self, xp: Any, rate: Array, n: int, g: Array, w: Array, a: Array, b: Array) -> None:
        delta = g * xp.sqrt((b + self.epsilon) / (_approach(a, g * g, self.rho) + self.epsilon))
        _approach(b, delta * delta, self.rho)
        w -= rate * delta


@dataclass(frozen=True)
class ApplyRMSProp(Rule):
    """It is centered if it has a slot for the mean, between the square and the velocity."""

    decay: float
    momentum: float
    epsilon: float

    def step(self, xp: Any, rate: Array, n: int, g: Array, w: Array, *slots: Array) -> None:
        square, *means, velocity = slots
        variance = _approach(square, g * g, self.decay)
        for mean in means:
            variance = variance - _approach(mean, g, self.decay) ** 2
        velocity[...] = self.momentum * velocity + rate * g / xp.sqrt(variance + self.epsilon)
        w -= velocity


@dataclass(frozen=True)
class Moments(Rule, abstract=True):
    beta1: float
    beta2: float
    epsilon: float

    def divisor(self, xp: Any, n: int, g: Array, v: Array) -> Array:
        """Adam's, with the correction of both moments' bias."""
        correction = (1 - self.beta1**n) / (1 - self.beta2**n) ** 0.5
        return (xp.sqrt(_approach(v, g * g, self.beta2)) + self.epsilon) * correction


class ApplyAdaMax(Moments):
    def step(self, xp: Any, rate: Array, n: int, g: Array, w: Array, m: Array, v: Array) -> None:
        v[...] = xp.maximum(self.beta2 * v, abs(g))
        w -= rate / (1 - self.beta1**n) * _approach(m, g, self.beta1) / (v + self.epsilon)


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
        ahead = self.beta1 * _approach(m, g, self.beta1) + (1 - self.beta1) * g
        w -= rate * ahead / self.divisor(xp, n, g, v)


@dataclass(frozen=True)
class ApplyMultistepAdam(Moments):
    batches: int
    is_lazy = False

    def step(self, xp: Any, rate: Array, n: int, g: Array, w: Array, *slots: Array) -> None:
        m, v, total = slots
        total += g
        if n % self.batches == 0:
            g, total[...] = total / self.batches, 0
            w -= rate * _approach(m, g, self.beta1) / self.divisor(xp, n // self.batches, g, v)


@dataclass(frozen=True)
class ApplyAdafactor(Rule):
    """Its slots are the squares, whole or by rows and by columns; then momentum, if any."""

    multiply_by_parameter_scale: bool
    beta1: float
    clipping_threshold: float | None
    epsilon1: float
    epsilon2: float
    memory_exponent: float
    beta2: float | None  # If given, the squares decay as Adam's do.
    is_lazy = False

    def step(self, xp: Any, rate: Array, n: int, g: Array, w: Array, *slots: Array) -> None:
        def rms(x: Array) -> Array:
            return xp.sqrt((x * x).mean())

        decay, squares = 1 - n**-self.memory_exponent, g * g + self.epsilon1
        if self.beta2 is not None:
            decay = self.beta2 * (1 - self.beta2 ** (n - 1)) / (1 - self.beta2**n)
        if len(slots) - bool(self.beta1) == 2:
            rows = _approach(slots[0], squares.mean(-1), decay)
            columns = _approach(slots[1], squares.mean(-2), decay)
            # Each root is taken alone, since the product of two tiny means would underflow.
            x = g / xp.sqrt(rows / rows.mean(-1, keepdims=True))[..., None]
            x = x / xp.sqrt(columns)[..., None, :]
        else:
            x = g / xp.sqrt(_approach(slots[0], squares, decay))
        if self.clipping_threshold:
            x = x / xp.maximum(1, rms(x) / self.clipping_threshold)
        if self.multiply_by_parameter_scale:
            x = x * xp.maximum(rms(w), self.epsilon2)
        w -= _approach(slots[-1], rate * x, self.beta1) if self.beta1 else rate * x
