"""Activations and losses of neural networks that a few other ops make up."""

from typing import Any

from runtime.graph.scopes import operation
from runtime.graph.tensor import Tensor
from runtime.ops.composites import one_hot
from runtime.ops.elementwise import add, maximum, minimum, where
from runtime.ops.filling import arange
from runtime.ops.functions import expm1, rsqrt, softplus, square
from runtime.ops.indexing import batch_gather, gather
from runtime.ops.linear import linear
from runtime.ops.reductions import reduce_logsumexp, reduce_mean, reduce_sum, sum_of_squares
from runtime.ops.shaping import size_of, stop_gradient
from runtime.ops.sources import convert_alike, convert_to_tensor


@operation("Relu")
def relu(features: Any, name: str | None = None) -> Tensor:
    """The positive part."""
    return maximum(0, convert_to_tensor(features))


@operation("Relu6")
def relu6(features: Any, name: str | None = None) -> Tensor:
    return minimum(6, relu(features))


@operation("LeakyRelu")
def leaky_relu(features: Any, alpha: float = 0.2, name: str | None = None) -> Tensor:
    x = convert_to_tensor(features)
    return where(x > 0, x, alpha * x)


@operation("Elu")
def elu(features: Any, name: str | None = None) -> Tensor:
    x = convert_to_tensor(features)
    return where(x > 0, x, expm1(minimum(x, 0)))


@operation("BiasAdd")
def bias_add(value: Any, bias: Any, *, name: str | None = None) -> Tensor:
    return add(value, bias)


@operation("xw_plus_b")
def xw_plus_b(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    x, weights, biases = convert_alike(x, weights, biases)
    return linear(x, weights, biases)


@operation("in_top_k")
def in_top_k(predictions: Any, targets: Any, k: int, name: str | None = None) -> Tensor:
    """Whether fewer than `k` classes of each row score above its target."""
    scores = convert_to_tensor(predictions)
    own = batch_gather(scores, convert_to_tensor(targets)[:, None])
    return reduce_sum(where(scores > own, 1, 0), 1) < k


@operation("embedding_lookup")
def embedding_lookup(params: Any, ids: Any, *, name: str | None = None) -> Tensor:
    return gather(params, ids)


@operation("LogSoftmax")
def log_softmax(logits: Any, axis: int = -1, name: str | None = None) -> Tensor:
    logits = convert_to_tensor(logits)
    return logits - reduce_logsumexp(logits, axis, keepdims=True)


@operation("L2Loss")
def l2_loss(t: Any, name: str | None = None) -> Tensor:
    return sum_of_squares(convert_to_tensor(t)) / 2


@operation("l2_normalize")
def l2_normalize(
    x: Any, axis: Any = None, epsilon: float = 1e-12, name: str | None = None
) -> Tensor:
    return x * rsqrt(maximum(reduce_sum(square(x), axis, keepdims=True), epsilon))


def moments(x: Any, axes: Any, *, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    """The mean and the variance."""
    deviations = x - reduce_mean(x, axes, keepdims=True)
    return reduce_mean(x, axes, keep_dims), reduce_mean(square(deviations), axes, keep_dims)


@operation("softmax_cross_entropy_with_logits")
def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, *, name: str | None = None
) -> Tensor:
    logits, labels = convert_alike(convert_to_tensor(logits), labels)
    labels.shape.merge_with(logits.shape)
    return -reduce_sum(labels * log_softmax(logits), -1)


def softmax_cross_entropy_with_logits(
    *, labels: Any, logits: Any, name: str | None = None
) -> Tensor:
    """The same, but no gradient reaches the labels."""
    labels = stop_gradient(labels) if isinstance(labels, Tensor) else labels
    return softmax_cross_entropy_with_logits_v2(labels, logits, name=name)


@operation("SparseSoftmaxCrossEntropyWithLogits")
def sparse_softmax_cross_entropy_with_logits(
    *, labels: Any, logits: Any, name: str | None = None
) -> Tensor:
    """`labels` are classes' numbers. One that is out of range fails the run."""
    logits = convert_to_tensor(logits)
    classes = size_of(logits, -1)
    targets = one_hot(gather(arange(classes), labels), classes, dtype=logits.dtype)
    return softmax_cross_entropy_with_logits_v2(targets, logits)


@operation("logistic_loss")
def sigmoid_cross_entropy_with_logits(
    *, labels: Any, logits: Any, name: str | None = None
) -> Tensor:
    logits, labels = convert_alike(convert_to_tensor(logits), labels)
    labels.shape.merge_with(logits.shape)
    return softplus(logits) - logits * labels
