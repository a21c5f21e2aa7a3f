"""An output projection fused with its cross-entropy, so the full logits are never materialized."""

from collections.abc import Iterator
from typing import Any

from runtime.graph.frozen import frozen
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, floating_dtype, require_integers
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.indexing import check_indices
from runtime.ops.softmax import log_softmax
from runtime.ops.sources import convert_to_tensor

# Enough rows for a GEMM to run at full speed; 512 rows of 36,000 logits take 74 MB.
CHUNK_ROWS = 512


def chunks(rows: int, most: int = CHUNK_ROWS, unit: int = 1) -> Iterator[slice]:
    """Cuts `rows` into the fewest parts of about equal size, none above `most`, in whole units."""
    if rows % unit:
        raise ValueError(f"{rows} rows do not form groups of {unit}")
    count, units = max(-(-rows // most), 1), rows // unit
    return (slice(units * i // count * unit, units * (i + 1) // count * unit) for i in range(count))


def _check(x: Tensor, kernel: Tensor, bias: Tensor, labels: Tensor) -> Spec:
    require_integers(labels)
    kernel.shape.merge_with([bias.depth, x.depth])
    return Spec(
        floating_dtype(x, kernel, bias), labels.shape.merge_with(x.dims[:-1]).merge_with([None])
    )


class CrossEntropies(OpDef):
    def infer(self, x: Tensor, kernel: Tensor, bias: Tensor, labels: Tensor) -> Spec:
        return _check(x, kernel, bias, labels)

    def compute(self, xp: Any, x: Array, kernel: Array, bias: Array, labels: Array) -> Array:
        check_indices(labels, len(kernel))
        losses = xp.empty(len(x), x.dtype)
        for rows in chunks(len(x)):
            log_probs = log_softmax(xp, x[rows] @ kernel.T + bias)
            losses[rows] = -log_probs[xp.arange(len(log_probs)), labels[rows]]
        return losses


@frozen
class CrossEntropyLoss(OpDef):
    """The scaled sum of the rows' losses, then its gradients for x, the kernel and the bias."""

    smoothing: float
    consistency: float = 0.0

    def chunks(self, rows: int, most: int = CHUNK_ROWS) -> Iterator[slice]:
        return chunks(rows, most, 2 if self.consistency else 1)

    def targets(self, classes: int) -> tuple[float, float]:
        """Returns the smoothed target probabilities of the label and of each other class."""
        return 1 - self.smoothing, self.smoothing / max(classes - 1, 1)

    def infer(
        self, x: Tensor, kernel: Tensor, bias: Tensor, labels: Tensor, scale: Tensor
    ) -> list[Spec]:
        _check(x, kernel, bias, labels)
        return [Spec(floating_dtype(x, scale), ()), x.spec, kernel.spec, bias.spec]

    def compute(
        self, xp: Any, x: Array, kernel: Array, bias: Array, labels: Array, scale: Array
    ) -> tuple[Array, ...]:
        check_indices(labels, len(kernel))
        on, off = self.targets(len(kernel))
        loss, scale = xp.zeros((), x.dtype), xp.broadcast_to(scale, labels.shape)
        dx, dkernel, dbias = xp.empty_like(x), xp.zeros_like(kernel), xp.zeros_like(bias)
        for rows in self.chunks(len(x)):
            log_probs = log_softmax(xp, x[rows] @ kernel.T + bias)
            gold = xp.arange(len(log_probs)), labels[rows]
            loss -= (((on - off) * log_probs[gold] + off * log_probs.sum(1)) * scale[rows]).sum()
            dlogits = (xp.exp(log_probs) - off) * scale[rows, None]
            dlogits[gold] -= (on - off) * scale[rows]
            if self.consistency:
                loss += self._add_divergences(xp, log_probs, scale[rows], dlogits)
            dx[rows] = dlogits @ kernel
            dkernel += dlogits.T @ x[rows]
            dbias += dlogits.sum(0)
        return loss, dx, dkernel, dbias

    def _add_divergences(self, xp: Any, log_probs: Array, scale: Array, dlogits: Array) -> Array:
        """Returns the pairs' loss, and adds its gradient. Both rows must have the same scale."""
        twins = log_probs.reshape(-1, 2, log_probs.shape[1])[:, ::-1].reshape(log_probs.shape)
        p, ratios, weights = xp.exp(log_probs), log_probs - twins, self.consistency * scale
        divergences = (p * ratios).sum(1)
        dlogits += (p * (ratios - divergences[:, None] + 1) - xp.exp(twins)) * weights[:, None]
        return (divergences * weights).sum()

    def gradient(self, op: Operation, dloss: Tensor, *_: None) -> list[Tensor | None]:
        loss, *gradients = op.outputs
        *_operands, scale = op.inputs
        dscale = None if scale.shape.ndims else dloss * loss / scale
        return [*(Scale()(dx, dloss) for dx in gradients), None, dscale]


class Scale(OpDef):
    """x times a scalar that is usually 1, in which case a backend may return x itself."""

    is_view = True

    def infer(self, x: Tensor, factor: Tensor) -> Spec:
        factor.shape.merge_with(())
        return Spec(floating_dtype(x, factor), x.shape)

    def compute(self, xp: Any, x: Array, factor: Array) -> Array:
        return x * factor


def cross_entropies(x: Tensor, kernel: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
    """Returns each label's negative log-probability under softmax(x·kernelᵀ + bias).

    The logits are computed a chunk of rows at a time. The op has no gradient: to train, use
    `cross_entropy_loss`.

    Args:
        x: [rows, depth].
        kernel: [classes, depth].
        bias: [classes].
        labels: [rows] integers in [0, classes).

    Returns:
        [rows].
    """
    return CrossEntropies()(x, kernel, bias, labels)


def cross_entropy_loss(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor,
    labels: Tensor,
    scale: Tensor | float = 1.0,
    smoothing: float = 0.0,
    consistency: float = 0.0,
) -> Tensor:
    """Returns the scaled sum of `cross_entropies`, with label smoothing, as a scalar to train on.

    Args:
        x: [rows, depth].
        kernel: [classes, depth].
        bias: [classes].
        labels: [rows] integers in [0, classes).
        scale: A scalar, or [rows] weights, which get no gradient. Normalizing the loss here, not
            afterwards, saves a pass over the kernel's gradient.
        smoothing: The probability that is taken from the label and spread over the other classes.
        consistency: Rows 2i and 2i + 1 are then twins, with equal weights, and each one's loss
            gains this times its Kullback-Leibler divergence from its twin.
    """
    scale = convert_to_tensor(scale, x.dtype)
    return CrossEntropyLoss(smoothing, consistency).outputs(x, kernel, bias, labels, scale)[0]
