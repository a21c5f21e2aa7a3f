"""Ops that find the best few entries along the last axis."""

from dataclasses import dataclass
from typing import Any

from runtime.graph import dtypes
from runtime.graph.opdef import Array, OpDef
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.softmax import log_softmax


@dataclass(frozen=True)
class TopK(OpDef):
    k: int

    def infer(self, x: Tensor) -> list[Spec]:
        if self.k < 1:
            raise ValueError(f"k must be positive, not {self.k}")
        *leading, size = x.dims
        dims = [*leading, size and min(self.k, size)]
        return [Spec(x.dtype, dims), Spec(dtypes.int32, dims)]

    def compute(self, xp: Any, x: Array) -> tuple[Array, Array]:
        order = xp.argsort(-x, -1, kind="stable")[..., : self.k]
        return -xp.sort(-x, -1)[..., : self.k], order.astype(xp.int32)


class LogSoftmaxTopK(TopK):
    def compute(self, xp: Any, x: Array) -> tuple[Array, Array]:
        # Only the few best are sorted: a vocabulary is too long to sort whole at every step.
        k = min(self.k, x.shape[-1])
        best = xp.sort(xp.argpartition(-x, k - 1, -1)[..., :k], -1)
        values, order = super().compute(xp, xp.take_along_axis(log_softmax(xp, x), best, -1))
        return values, xp.take_along_axis(best, order, -1).astype(xp.int32)


def top_k(x: Tensor, k: int = 1) -> tuple[Tensor, Tensor]:
    """The `k` largest values, or all if there are fewer, and their positions; best first."""
    values, indices = TopK(k).outputs(x)
    return values, indices


def log_softmax_top_k(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`top_k` of the log-probabilities, without storing the others."""
    values, indices = LogSoftmaxTopK(k).outputs(logits)
    return values, indices
