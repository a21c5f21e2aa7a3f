"""Losses that are reduced to a scalar, and added to the collection `GraphKeys.LOSSES`."""

from collections.abc import Callable
from typing import Any

from runtime.graph import dtypes
from runtime.graph.scopes import GraphKeys, get_collection, graph_of
from runtime.graph.tensor import Tensor
from runtime.ops import activations
from runtime.ops.casting import cast
from runtime.ops.composites import add_n
from runtime.ops.elementwise import maximum, not_equal
from runtime.ops.functions import square
from runtime.ops.reductions import reduce_sum
from runtime.ops.shaping import broadcast_to, identity, shape

__all__ = [
    "absolute_difference",
    "get_losses",
    "get_total_loss",
    "mean_squared_error",
    "sigmoid_cross_entropy",
    "softmax_cross_entropy",
    "sparse_softmax_cross_entropy",
]


def _weighted_mean(
    name: str, loss_fn: Callable[..., Tensor], labels: Any, outputs: Any, weights: Any
) -> Tensor:
    """The weighted sum of the losses, over the number of those whose weight is not zero."""
    graph = graph_of([labels, outputs])
    with graph.as_default(), graph.name_scope(name):
        losses = loss_fn(labels=labels, logits=cast(outputs, dtypes.float32))
        weights = broadcast_to(cast(weights, losses.dtype), shape(losses))
        count = reduce_sum(cast(not_equal(weights, 0), losses.dtype))
        loss = identity(reduce_sum(losses * weights) / maximum(count, 1), "value")
    graph.add_to_collection(GraphKeys.LOSSES, loss)
    return loss


def _errors(labels: Any, logits: Tensor) -> Tensor:
    labels = cast(labels, logits.dtype)
    labels.shape.merge_with(logits.shape)
    return logits - labels


def mean_squared_error(labels: Any, predictions: Any, weights: Any = 1.0) -> Tensor:
    """Returns the weighted mean of (predictions - labels)², and adds it to `GraphKeys.LOSSES`.

    Args:
        labels: In the shape of `predictions`.
        weights: Broadcast to that shape.

    Returns:
        A float32 scalar: the weighted sum, divided by the number of nonzero weights.
    """
    return _weighted_mean(
        "mean_squared_error", lambda **x: square(_errors(**x)), labels, predictions, weights
    )


def absolute_difference(labels: Any, predictions: Any, weights: Any = 1.0) -> Tensor:
    """Returns the weighted mean of |predictions - labels|; otherwise like `mean_squared_error`."""
    return _weighted_mean(
        "absolute_difference", lambda **x: abs(_errors(**x)), labels, predictions, weights
    )


def softmax_cross_entropy(onehot_labels: Any, logits: Any, weights: Any = 1.0) -> Tensor:
    """Returns the weighted mean softmax cross-entropy, and adds it to `GraphKeys.LOSSES`.

    Args:
        onehot_labels: [batch, classes] probabilities, which get no gradient.
        logits: [batch, classes].
        weights: Broadcast to [batch].

    Returns:
        A float32 scalar: the weighted sum, divided by the number of nonzero weights.
    """
    loss_fn = activations.softmax_cross_entropy_with_logits
    labels = cast(onehot_labels, dtypes.float32)
    return _weighted_mean("softmax_cross_entropy_loss", loss_fn, labels, logits, weights)


def sparse_softmax_cross_entropy(labels: Any, logits: Any, weights: Any = 1.0) -> Tensor:
    """Like `softmax_cross_entropy`, but `labels` are class ids, [batch]."""
    loss_fn = activations.sparse_softmax_cross_entropy_with_logits
    return _weighted_mean("sparse_softmax_cross_entropy_loss", loss_fn, labels, logits, weights)


def sigmoid_cross_entropy(multi_class_labels: Any, logits: Any, weights: Any = 1.0) -> Tensor:
    """Returns the weighted mean binary cross-entropy, and adds it to `GraphKeys.LOSSES`.

    Args:
        multi_class_labels: Probabilities, in the shape of `logits`.
        weights: Broadcast to that shape.

    Returns:
        A float32 scalar: the weighted sum, divided by the number of nonzero weights.
    """
    loss_fn = activations.sigmoid_cross_entropy_with_logits
    labels = cast(multi_class_labels, dtypes.float32)
    return _weighted_mean("sigmoid_cross_entropy_loss", loss_fn, labels, logits, weights)


def get_losses(scope: str | None = None) -> list[Tensor]:
    """Returns the collection `GraphKeys.LOSSES`; with `scope`, those whose names start with it."""
    return get_collection(GraphKeys.LOSSES, scope)


def get_total_loss() -> Tensor:
    """Returns the sum of the collections `LOSSES` and `REGULARIZATION_LOSSES`, as a scalar."""
    return add_n(get_losses() + get_collection(GraphKeys.REGULARIZATION_LOSSES), "total_loss")
