"""Ops that yield a Summary message, as a string, for TensorBoard."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from runtime.graph import dtypes
from runtime.graph.opdef import Array, OpDef
from runtime.graph.scopes import GraphKeys, get_collection, graph_of
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.sources import convert_to_tensor
from runtime.ops.strings import string_join
from runtime.protos import Summary

_BUCKETS = 30


@dataclass(frozen=True)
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


def _summarizing(kind: type[HistogramSummary]) -> Callable[..., Tensor]:
    def summarize(name: str, tensor: Any, collections: Iterable[str] | None = None) -> Tensor:
        graph = graph_of([tensor])
        legal = "".join(c if c.isascii() and (c.isalnum() or c in "./-") else "_" for c in name)
        with graph.as_default(), graph.name_scope(legal.strip("/")) as scope:
            summary = kind(scope[:-1])(convert_to_tensor(tensor), name=scope)
        for key in [GraphKeys.SUMMARIES] if collections is None else collections:
            graph.add_to_collection(key, summary)
        return summary

    return summarize


scalar, histogram = _summarizing(ScalarSummary), _summarizing(HistogramSummary)


def merge(inputs: Sequence[Tensor], *, name: str = "MergeSummary") -> Tensor:
    """One summary with all their values: joining messages' bytes merges them."""
    return string_join(inputs, name=name)


def merge_all(key: str = GraphKeys.SUMMARIES, scope: str | None = None) -> Tensor | None:
    """Of the default graph's summaries; None if it has none."""
    summaries = get_collection(key, scope)
    return merge(summaries) if summaries else None
