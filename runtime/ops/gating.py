"""Activations that multiply their input by a gate: the exact GELU, and Swish."""

import functools
import math
from typing import Any

import numpy as np

from runtime.graph.opdef import Array
from runtime.graph.tensor import Tensor
from runtime.ops.elementwise import Elementwise
from runtime.ops.functions import Function, Sigmoid

_NORMAL_LIMIT = 9.0  # Beyond it, a tail of the normal distribution is below float64's precision.


@functools.cache
def _tail_series() -> list[float]:
    """Chebyshev coefficients of the normal tail over its density, on [0, _NORMAL_LIMIT]."""

    def ratio(t: float) -> float:
        x = (t + 1) * _NORMAL_LIMIT / 2
        return math.erfc(x / math.sqrt(2)) * math.exp(x * x / 2) * math.sqrt(math.pi / 2)

    return list(np.polynomial.chebyshev.chebinterpolate(np.vectorize(ratio), 36).tolist())


def _normal_density(xp: Any, x: Array) -> Array:
    return xp.exp(x * x / -2) / math.sqrt(2 * math.pi)


def _normal_cdf(xp: Any, x: Array) -> Array:
    """NumPy has no erf, so this sums a series, by Clenshaw's recurrence."""
    t = xp.minimum(abs(x), _NORMAL_LIMIT) * (2 / _NORMAL_LIMIT) - 1
    first, *others = _tail_series()
    current = previous = xp.zeros_like(t)
    for coefficient in reversed(others):
        current, previous = 2 * t * current - previous + coefficient, current
    tail = _normal_density(xp, x) * (t * current - previous + first)
    return xp.where(x > 0, 1 - tail, tail)


class ExactGelu(Function):
    kinds = "f"

    def compute(self, xp: Any, x: Array) -> Array:
        return x * _normal_cdf(xp, x)

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return ExactGeluGrad()(x, dy)


class ExactGeluGrad(Elementwise):
    kinds = "f"

    def compute(self, xp: Any, x: Array, dy: Array) -> Array:
        return dy * (_normal_cdf(xp, x) + x * _normal_density(xp, x))


class Swish(Function):
    kinds = "f"

    def compute(self, xp: Any, x: Array) -> Array:
        return x * Sigmoid().compute(xp, x)

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return SwishGrad()(x, dy)


class SwishGrad(Elementwise):
    kinds = "f"

    def compute(self, xp: Any, x: Array, dy: Array) -> Array:
        gate = Sigmoid().compute(xp, x)
        return dy * gate * (1 + x * (1 - gate))


exact_gelu = ExactGelu.as_function("exact_gelu", "Returns x·Φ(x): GELU, without an approximation.")
swish = Swish.as_function("swish", "Returns x·σ(x), which is also called SiLU.")
