"""Layer normalization and RMS normalization."""

from typing import Any

from runtime.graph.frozen import frozen
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, floating_dtype
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.linear import as_rows


@frozen
class Normalizing(OpDef, abstract=True):
    epsilon: float

    def normalize(self, xp: Any, x: Array) -> tuple[Array, Array]:
        """Returns the rows with mean 0 and variance 1, and their original standard deviations."""
        deviation = xp.sqrt(x.var(-1, keepdims=True) + self.epsilon)
        return (x - x.mean(-1, keepdims=True)) / deviation, deviation

    def root_mean_square(self, xp: Any, x: Array) -> Array:
        return xp.sqrt((x * x).mean(-1, keepdims=True) + self.epsilon)


class LayerNorm(Normalizing):
    def infer(self, x: Tensor, gamma: Tensor, beta: Tensor) -> Spec:
        gamma.shape.merge_with(beta.shape).merge_with([x.depth])
        return Spec(floating_dtype(x, gamma, beta), x.shape)

    def compute(self, xp: Any, x: Array, gamma: Array, beta: Array) -> Array:
        return self.normalize(xp, x)[0] * gamma + beta

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        x, gamma, _ = op.inputs
        return LayerNormGrad(self.epsilon).outputs(x, gamma, dy)


class LayerNormGrad(Normalizing):
    def infer(self, x: Tensor, gamma: Tensor, dy: Tensor) -> list[Spec]:
        return [x.spec, gamma.spec, gamma.spec]

    def compute(self, xp: Any, x: Array, gamma: Array, dy: Array) -> tuple[Array, ...]:
        (normal, deviation), g = self.normalize(xp, x), dy * gamma
        dx = g - g.mean(-1, keepdims=True) - normal * (g * normal).mean(-1, keepdims=True)
        return dx / deviation, as_rows(dy * normal).sum(0), as_rows(dy).sum(0)


class RmsNorm(Normalizing):
    def infer(self, x: Tensor, gamma: Tensor) -> Spec:
        gamma.shape.merge_with([x.depth])
        return Spec(floating_dtype(x, gamma), x.shape)

    def compute(self, xp: Any, x: Array, gamma: Array) -> Array:
        return x / self.root_mean_square(xp, x) * gamma

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return RmsNormGrad(self.epsilon).outputs(*op.inputs, dy)


class RmsNormGrad(Normalizing):
    def infer(self, x: Tensor, gamma: Tensor, dy: Tensor) -> list[Spec]:
        return [x.spec, gamma.spec]

    def compute(self, xp: Any, x: Array, gamma: Array, dy: Array) -> tuple[Array, Array]:
        size = self.root_mean_square(xp, x)
        normal, g = x / size, dy * gamma
        dx = g - normal * (g * normal).mean(-1, keepdims=True)
        return dx / size, as_rows(dy * normal).sum(0)


def rms_norm(x: Tensor, gamma: Tensor, epsilon: float) -> Tensor:
    """Returns x / sqrt(mean(x²) + epsilon) * gamma, over the last axis (Zhang and Sennrich, 2019).

    Args:
        x: [..., depth], with a static depth.
        gamma: [depth].
    """
    return RmsNorm(epsilon)(x, gamma)


def layer_norm(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> Tensor:
    """Returns (x - mean) / sqrt(variance + epsilon) * gamma + beta, over the last axis.

    Args:
        x: [..., depth], with a static depth.
        gamma: [depth].
        beta: [depth].
    """
    return LayerNorm(epsilon)(x, gamma, beta)
