"""Softmax, over whole rows or over their unpadded part."""

from typing import Any

from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, floating_dtype, require_integers
from runtime.graph.scopes import operation
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.shaping import move_axis
from runtime.ops.sources import convert_to_tensor


class MaskedSoftmax(OpDef):
    def infer(self, scores: Tensor, lengths: Tensor) -> Spec:
        require_integers(lengths)
        lengths.shape.merge_with(scores.dims[:1])
        return Spec(floating_dtype(scores), scores.shape)

    def compute(self, xp: Any, scores: Array, lengths: Array) -> Array:
        is_unpadded = xp.arange(scores.shape[-1]) < lengths.reshape(-1, *[1] * (scores.ndim - 1))
        return softmax_where(xp, scores, is_unpadded)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [SoftmaxGrad()(op.outputs[0], dy)]


class Softmax(OpDef):
    def infer(self, logits: Tensor) -> Spec:
        return Spec(floating_dtype(logits), logits.shape)

    def compute(self, xp: Any, logits: Array) -> Array:
        return xp.exp(log_softmax(xp, logits))

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [SoftmaxGrad()(op.outputs[0], dy)]


class SoftmaxGrad(OpDef):
    def infer(self, y: Tensor, dy: Tensor) -> Spec:
        return Spec(floating_dtype(y, dy), y.shape.merge_with(dy.shape))

    def compute(self, xp: Any, y: Array, dy: Array) -> Array:
        return y * (dy - (y * dy).sum(-1, keepdims=True))


def softmax_where(xp: Any, scores: Array, visible: Array) -> Array:
    """Softmax in which positions that are not `visible` get zero, even if that is a whole row."""
    masked = xp.where(visible, scores, xp.finfo(scores.dtype).min)
    weights = xp.exp(masked - masked.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) * visible


def log_softmax(xp: Any, logits: Array) -> Array:
    """The formula that the reference kernels of losses and search share."""
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(-1, keepdims=True))


@operation("Softmax")
def softmax(logits: Any, axis: int = -1, name: str | None = None) -> Tensor:
    """Returns exp(logits), normalized to sum to 1 along `axis`."""
    return move_axis(Softmax()(move_axis(convert_to_tensor(logits), axis, -1)), -1, axis)


def masked_softmax(scores: Tensor, lengths: Tensor) -> Tensor:
    """Returns the softmax over the unpadded positions of the last axis. Padding gets zero.

    Args:
        scores: [batch, ..., time].
        lengths: [batch] integers. A length of 0 gives all zeros.
    """
    return MaskedSoftmax()(scores, lengths)
