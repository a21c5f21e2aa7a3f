"""Ops that find the best few entries along the last axis."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from runtime.graph import dtypes
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef
from runtime.graph.scopes import operation
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.composites import one_hot
from runtime.ops.reductions import reduce_sum
from runtime.ops.shaping import size_of
from runtime.ops.softmax import log_softmax, softmax
from runtime.ops.sources import convert_to_tensor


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
        flip = xp.negative if x.dtype.kind == "f" else xp.invert
        order = xp.argsort(flip(x), -1, kind="stable")[..., : self.k]
        return flip(xp.sort(flip(x), -1)[..., : self.k]), order.astype(xp.int32)

    def gradient(self, op: Operation, dy: Tensor, _: None) -> list[Tensor]:
        places = one_hot(op.outputs[1], size_of(op.inputs[0], -1), dtype=dy.dtype)
        return [reduce_sum(places * dy[..., None], -2)]


class LogSoftmaxTopK(TopK):
    def compute(self, xp: Any, x: Array) -> tuple[Array, Array]:
        # Only the few best are sorted: a vocabulary is too long to sort whole at every step.
        k = min(self.k, x.shape[-1])
        best = xp.sort(xp.argpartition(-x, k - 1, -1)[..., :k], -1)
        values, order = super().compute(xp, xp.take_along_axis(log_softmax(xp, x), best, -1))
        return values, xp.take_along_axis(best, order, -1).astype(xp.int32)

    def gradient(self, op: Operation, dy: Tensor, _: None) -> list[Tensor]:
        (dx,) = super().gradient(op, dy, None)
        return [dx - softmax(op.inputs[0]) * reduce_sum(dy, -1, keepdims=True)]


class TopKV2(NamedTuple):
    values: Tensor
    indices: Tensor


@operation("TopKV2")
def top_k(input: Any, k: int = 1, *, name: str | None = None) -> TopKV2:
    """The `k` largest values, or all if there are fewer, and their positions; best first."""
    return TopKV2(*TopK(k).outputs(convert_to_tensor(input)))


def log_softmax_top_k(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`top_k` of the log-probabilities, without storing the others."""
    values, indices = LogSoftmaxTopK(k).outputs(logits)
    return values, indices
