"""Neural network activations and losses, each built from a few primitive ops."""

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
    """Returns max(features, 0), elementwise."""
    return maximum(0, convert_to_tensor(features))


@operation("Relu6")
def relu6(features: Any, name: str | None = None) -> Tensor:
    """Returns min(max(features, 0), 6), elementwise."""
    return minimum(6, relu(features))


@operation("LeakyRelu")
def leaky_relu(features: Any, alpha: float = 0.2, name: str | None = None) -> Tensor:
    """Returns `features` where they are positive, and `alpha * features` elsewhere."""
    x = convert_to_tensor(features)
    return where(x > 0, x, alpha * x)


@operation("Elu")
def elu(features: Any, name: str | None = None) -> Tensor:
    """Returns `features` where they are positive, and exp(features) - 1 elsewhere."""
    x = convert_to_tensor(features)
    return where(x > 0, x, expm1(minimum(x, 0)))


@operation("BiasAdd")
def bias_add(value: Any, bias: Any, *, name: str | None = None) -> Tensor:
    """Adds `bias` [depth] to `value` [..., depth]. It broadcasts like `add`."""
    return add(value, bias)


@operation("xw_plus_b")
def xw_plus_b(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    """Returns x·weights + biases: [..., units], from [..., depth], [depth, units] and [units]."""
    x, weights, biases = convert_alike(x, weights, biases)
    return linear(x, weights, biases)


@operation("in_top_k")
def in_top_k(predictions: Any, targets: Any, k: int, name: str | None = None) -> Tensor:
    """Returns whether each target is among the `k` best predictions. Ties favor the target.

    Args:
        predictions: [batch, classes] scores.
        targets: [batch] class ids.

    Returns:
        [batch] bools.
    """
    scores = convert_to_tensor(predictions)
    target_scores = batch_gather(scores, convert_to_tensor(targets)[:, None])
    return reduce_sum(where(scores > target_scores, 1, 0), 1) < k


@operation("embedding_lookup")
def embedding_lookup(params: Any, ids: Any, *, name: str | None = None) -> Tensor:
    """Looks up rows of an embedding matrix. Its gradient is sparse.

    Args:
        params: One tensor, [vocabulary size, depth]. Sharded embeddings are not supported.
        ids: Integers in [0, vocabulary size), of any shape.

    Returns:
        [*ids.shape, depth].
    """
    return gather(params, ids)


@operation("LogSoftmax")
def log_softmax(logits: Any, axis: int = -1, name: str | None = None) -> Tensor:
    """Returns the log-probabilities along `axis`, in the shape of `logits`, without overflow."""
    logits = convert_to_tensor(logits)
    return logits - reduce_logsumexp(logits, axis, keepdims=True)


@operation("L2Loss")
def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """Returns sum(t²) / 2, as a scalar."""
    return sum_of_squares(convert_to_tensor(t)) / 2


@operation("l2_normalize")
def l2_normalize(
    x: Any, axis: Any = None, epsilon: float = 1e-12, name: str | None = None
) -> Tensor:
    """Returns x / sqrt(max(sum(x²), epsilon)), where the sum is over `axis`, or over all axes."""
    return x * rsqrt(maximum(reduce_sum(square(x), axis, keepdims=True), epsilon))


def moments(x: Any, axes: Any, *, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    """Returns the mean and the population variance of `x` over `axes`.

    Both lose those axes, or with `keep_dims` keep them with size 1.
    """
    deviations = x - reduce_mean(x, axes, keepdims=True)
    return reduce_mean(x, axes, keep_dims), reduce_mean(square(deviations), axes, keep_dims)


@operation("softmax_cross_entropy_with_logits")
def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, *, name: str | None = None
) -> Tensor:
    """Returns the cross-entropy of softmax(logits) against `labels`. Both get gradients.

    Args:
        labels: [..., classes] probabilities.
        logits: [..., classes].

    Returns:
        [...]: one loss for each distribution.
    """
    logits, labels = convert_alike(convert_to_tensor(logits), labels)
    labels.shape.merge_with(logits.shape)
    return -reduce_sum(labels * log_softmax(logits), -1)


def softmax_cross_entropy_with_logits(
    *, labels: Any, logits: Any, name: str | None = None
) -> Tensor:
    """Like `softmax_cross_entropy_with_logits_v2`, but a tensor of `labels` gets no gradient."""
    labels = stop_gradient(labels) if isinstance(labels, Tensor) else labels
    return softmax_cross_entropy_with_logits_v2(labels, logits, name=name)


@operation("SparseSoftmaxCrossEntropyWithLogits")
def sparse_softmax_cross_entropy_with_logits(
    *, labels: Any, logits: Any, name: str | None = None
) -> Tensor:
    """Returns the cross-entropy of softmax(logits) against class ids.

    Args:
        labels: [...] integers in [0, classes). On the CPU, any other fails the run.
        logits: [..., classes].

    Returns:
        [...]: one loss for each label.
    """
    logits = convert_to_tensor(logits)
    classes = size_of(logits, -1)
    targets = one_hot(gather(arange(classes), labels), classes, dtype=logits.dtype)
    return softmax_cross_entropy_with_logits_v2(targets, logits)


@operation("logistic_loss")
def sigmoid_cross_entropy_with_logits(
    *, labels: Any, logits: Any, name: str | None = None
) -> Tensor:
    """Returns the binary cross-entropy of sigmoid(logits) against `labels`, elementwise.

    `labels` are probabilities, with the shape and the dtype of `logits`.
    """
    logits, labels = convert_alike(convert_to_tensor(logits), labels)
    labels.shape.merge_with(logits.shape)
    return softplus(logits) - logits * labels
