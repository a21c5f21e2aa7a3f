"""Ops that yield a Summary message, as a string, for TensorBoard."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from runtime.graph import dtypes
from runtime.graph.frozen import frozen
from runtime.graph.opdef import Array, OpDef
from runtime.graph.scopes import GraphKeys, get_collection, graph_of
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.sources import convert_to_tensor
from runtime.ops.strings import string_join
from runtime.protos import Summary

_BUCKETS = 30


@frozen
class HistogramSummary(OpDef):
    tag: str

    def infer(self, x: Tensor) -> Spec:
        return Spec(dtypes.string, ())

    def compute(self, xp: Any, x: Array) -> Array:
        return Summary(value=[{"tag": self.tag, **self.fields(x)}]).SerializeToString()

    def fields(self, x: Array) -> dict[str, Any]:
        x = x.astype(np.float64)
        counts, edges = np.histogram(x, _BUCKETS)
        sums = {"num": x.size, "sum": x.sum(), "sum_squares": (x * x).sum()}
        buckets = {"bucket_limit": edges[1:].tolist(), "bucket": counts.tolist()}
        return {"histo": {"min": x.min(), "max": x.max(), **sums, **buckets}}


class ScalarSummary(HistogramSummary):
    def infer(self, x: Tensor) -> Spec:
        x.shape.merge_with(())
        return super().infer(x)

    def fields(self, x: Array) -> dict[str, Any]:
        return {"simple_value": float(x.item())}


def _add_summary(
    kind: type[HistogramSummary], name: str, tensor: Any, collections: Iterable[str] | None
) -> Tensor:
    graph = graph_of([tensor])
    legal = "".join(c if c.isascii() and (c.isalnum() or c in "./-") else "_" for c in name)
    with graph.as_default(), graph.name_scope(legal.strip("/")) as scope:
        summary = kind(scope[:-1])(convert_to_tensor(tensor), name=scope)
    for key in [GraphKeys.SUMMARIES] if collections is None else collections:
        graph.add_to_collection(key, summary)
    return summary


def scalar(name: str, tensor: Any, collections: Iterable[str] | None = None) -> Tensor:
    """Adds a summary of one number.

    Args:
        name: The tag in TensorBoard. It is prefixed with the name scope and made unique, and
            characters that an op's name cannot have become underscores.
        tensor: A scalar.
        collections: The collections to add the summary to; by default `GraphKeys.SUMMARIES`.

    Returns:
        A scalar string tensor: a serialized `Summary`, for `FileWriter.add_summary`.
    """
    return _add_summary(ScalarSummary, name, tensor, collections)


def histogram(name: str, tensor: Any, collections: Iterable[str] | None = None) -> Tensor:
    """Adds a summary of the distribution of a tensor's elements, in 30 buckets of equal width.

    `tensor` may have any shape. The other arguments and the result are those of `scalar`.
    """
    return _add_summary(HistogramSummary, name, tensor, collections)


def merge(inputs: Sequence[Tensor], *, name: str = "MergeSummary") -> Tensor:
    """Merges summary tensors into one scalar string tensor that holds all their values."""
    return string_join(inputs, name=name)


def merge_all(key: str = GraphKeys.SUMMARIES, scope: str | None = None) -> Tensor | None:
    """Merges the summaries in a collection of the default graph, or returns None if it is empty.

    Args:
        scope: A regular expression that the start of a summary's name must match.
    """
    summaries = get_collection(key, scope)
    return merge(summaries) if summaries else None
