"""Top-k along the last axis, alone or fused with log-softmax."""

from typing import Any, NamedTuple

from runtime.graph import dtypes
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, require_integers
from runtime.graph.scopes import operation
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.composites import one_hot
from runtime.ops.reductions import reduce_sum
from runtime.ops.shaping import size_of
from runtime.ops.softmax import log_softmax, softmax
from runtime.ops.sources import constant_value, convert_to_tensor


def kept_count(k: Array, x: Array) -> int:
    if k < 1:
        raise ValueError(f"k must be positive, not {k}")
    return int(min(k, x.shape[-1]))


class TopK(OpDef):
    def infer(self, x: Tensor, k: Tensor) -> list[Spec]:
        require_integers(k)
        k.shape.merge_with(())
        *leading, size = x.dims
        known = constant_value(k)
        if known is not None and known < 1:
            raise ValueError(f"k must be positive, not {known}")
        count = None if known is None or size is None else min(int(known), size)
        dims = [*leading, count]
        return [Spec(x.dtype, dims), Spec(dtypes.int32, dims)]

    def compute(self, xp: Any, x: Array, k: Array) -> tuple[Array, Array]:
        k = kept_count(k, x)
        # Reverses the order. Negating an integer could overflow, but inverting its bits cannot.
        flip = xp.negative if x.dtype.kind == "f" else xp.invert
        order = xp.argsort(flip(x), -1, kind="stable")[..., :k]
        return flip(xp.sort(flip(x), -1)[..., :k]), order.astype(xp.int32)

    def gradient(self, op: Operation, dy: Tensor, _: None) -> list[Tensor]:
        selected = one_hot(op.outputs[1], size_of(op.inputs[0], -1), dtype=dy.dtype)
        return [reduce_sum(selected * dy[..., None], -2)]


class LogSoftmaxTopK(TopK):
    def compute(self, xp: Any, x: Array, k: Array) -> tuple[Array, Array]:
        # Only the top k are sorted: a full sort of the vocabulary is too slow for every step.
        k = kept_count(k, x)
        best = xp.sort(xp.argpartition(-x, k - 1, -1)[..., :k], -1)
        values, order = super().compute(xp, xp.take_along_axis(log_softmax(xp, x), best, -1), k)
        return values, xp.take_along_axis(best, order, -1).astype(xp.int32)

    def gradient(self, op: Operation, dy: Tensor, _: None) -> list[Tensor]:
        (dx,) = super().gradient(op, dy, None)
        return [dx - softmax(op.inputs[0]) * reduce_sum(dy, -1, keepdims=True)]


class TopKV2(NamedTuple):
    values: Tensor
    indices: Tensor


@operation("TopKV2")
def top_k(input: Any, k: int | Tensor = 1, *, name: str | None = None) -> TopKV2:
    """Returns the `k` largest values along the last axis, in descending order, and their indices.

    Args:
        input: [..., size].
        k: At least 1. It may exceed `size`.

    Returns:
        The named pair `values` and int32 `indices`, each [..., min(k, size)]. Of equal values, the
        one with the lower index comes first.
    """
    return TopKV2(*TopK().outputs(convert_to_tensor(input), convert_to_tensor(k)))


def log_softmax_top_k(logits: Tensor, k: int | Tensor) -> tuple[Tensor, Tensor]:
    """Computes `top_k(log_softmax(logits), k)` as one fused op, for beam search.

    Returns:
        The log-probabilities and their int32 indices, each [..., min(k, classes)], best first.
    """
    values, indices = LogSoftmaxTopK().outputs(logits, convert_to_tensor(k))
    return values, indices
