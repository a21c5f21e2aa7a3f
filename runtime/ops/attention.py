"""Multi-head attention, over whole sequences and over a cache of earlier steps."""

from dataclasses import dataclass
from typing import Any

from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, floating_dtype, require_integers
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.indexing import check_indices
from runtime.ops.linear import as_rows
from runtime.ops.random import Dropout, new_key
from runtime.ops.softmax import SoftmaxGrad, softmax_where
from runtime.ops.sources import constant


@dataclass(frozen=True)
class MultiHead(OpDef, abstract=True):
    """Heads are contiguous slices of the depth."""

    heads: int

    def check(self, q: Tensor, k: Tensor, v: Tensor, indices: Tensor) -> Spec:
        require_integers(indices)
        k.shape.merge_with(v.shape).merge_with([None, q.depth])
        if self.heads < 1 or q.depth % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a depth of {q.depth}")
        return Spec(floating_dtype(q, k, v), q.shape)

    def split(self, x: Array) -> Array:
        """[..., time, depth] as [..., heads, time, depth / heads]."""
        return x.reshape(*x.shape[:-1], self.heads, x.shape[-1] // self.heads).swapaxes(-2, -3)

    def join(self, x: Array) -> Array:
        x = x.swapaxes(-2, -3)
        return x.reshape(*x.shape[:-2], self.heads * x.shape[-1])

    def scores(self, q: Array, k: Array) -> Array:
        return self.split(q) @ self.split(k).swapaxes(-1, -2) * (q.shape[-1] // self.heads) ** -0.5


class _Padding:
    """Moves rows between a table and [sequences, time, depth]."""

    def __init__(self, xp: Any, spans: Array, table: Array, is_written: bool) -> None:
        self._xp, self._shape = xp, table.shape
        rows, (starts, lengths) = len(as_rows(table)), spans.T
        check_indices(xp.stack([starts, lengths, starts + lengths]), rows + 1)
        self.times = xp.arange(max(int(lengths.max(initial=0)), 1))
        self.mask = self.times < lengths[:, None]
        self._rows = (starts[:, None] + self.times)[self.mask]
        if is_written and not xp.array_equal(self._rows, xp.arange(rows)):
            raise ValueError("the spans must follow each other")

    def pad(self, table: Array) -> Array:
        padded = self._xp.zeros((*self.mask.shape, table.shape[-1]), table.dtype)
        padded[self.mask] = as_rows(table)[self._rows]
        return padded

    def unpad(self, padded: Array) -> Array:
        return padded[self.mask].reshape(self._shape)


@dataclass(frozen=True)
class SpannedMultiHead(MultiHead, abstract=True):
    causal: bool
    dropout: float

    def weights(self, xp: Any, q: Array, k: Array, queries: _Padding, keys: _Padding) -> Array:
        visible = keys.mask[:, None, None]
        if self.causal:
            visible = visible & (keys.times <= queries.times[:, None])
        return softmax_where(xp, self.scores(q, k), visible)

    def drop(self, xp: Any, x: Array, key: Array) -> Array:
        """The mask is drawn key by key, as the native kernel needs it."""
        if not self.dropout:
            return x
        return Dropout(self.dropout).compute(xp, x.swapaxes(-1, -2), key).swapaxes(-1, -2)


class Attention(SpannedMultiHead):
    def infer(
        self, q: Tensor, k: Tensor, v: Tensor, queries: Tensor, keys: Tensor, key: Tensor
    ) -> Spec:
        require_integers(queries)
        queries.shape.merge_with(keys.shape).merge_with([None, 2])
        return self.check(q, k, v, keys)

    def compute(
        self, xp: Any, q: Array, k: Array, v: Array, queries: Array, keys: Array, key: Array
    ) -> Array:
        queries, keys = _Padding(xp, queries, q, True), _Padding(xp, keys, k, False)
        weights = self.weights(xp, queries.pad(q), keys.pad(k), queries, keys)
        return queries.unpad(self.join(self.drop(xp, weights, key) @ self.split(keys.pad(v))))

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return AttentionGrad(self.heads, self.causal, self.dropout).outputs(*op.inputs, dy)


class AttentionGrad(SpannedMultiHead):
    """Computes the weights again, so that memory does not grow with the square of the length."""

    def infer(self, q: Tensor, k: Tensor, v: Tensor, *_: Tensor) -> list[Spec]:
        return [q.spec, k.spec, v.spec]

    def compute(
        self,
        xp: Any,
        q: Array,
        k: Array,
        v: Array,
        queries: Array,
        keys: Array,
        key: Array,
        dy: Array,
    ) -> tuple[Array, ...]:
        queries, keys = _Padding(xp, queries, q, True), _Padding(xp, keys, k, True)
        q, k, v, dy = queries.pad(q), keys.pad(k), keys.pad(v), self.split(queries.pad(dy))
        weights = self.weights(xp, q, k, queries, keys)
        dweights = self.drop(xp, dy @ self.split(v).swapaxes(-1, -2), key)
        dscores = SoftmaxGrad().compute(xp, weights, dweights) * dy.shape[-1] ** -0.5
        dq, dk = dscores @ self.split(k), dscores.swapaxes(-1, -2) @ self.split(q)
        dv = self.drop(xp, weights, key).swapaxes(-1, -2) @ dy
        return queries.unpad(self.join(dq)), keys.unpad(self.join(dk)), keys.unpad(self.join(dv))


class CachedAttention(MultiHead):
    def infer(self, q: Tensor, k: Tensor, v: Tensor, rows: Tensor) -> Spec:
        rows.shape.merge_with([*q.dims[:-1], None])
        return self.check(q, k, v, rows)

    def compute(self, xp: Any, q: Array, k: Array, v: Array, rows: Array) -> Array:
        check_indices(rows + 1, len(k) + 1)
        visible = xp.cumsum(rows < 0, -1)[..., None, None, :] == 0
        weights = softmax_where(xp, self.scores(q[..., None, :], k[rows]), visible)
        return self.join(weights @ self.split(v[rows]))[..., 0, :]


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    query_spans: Tensor,
    key_spans: Tensor,
    heads: int,
    causal: bool = False,
    dropout: float = 0.0,
) -> Tensor:
    """softmax(q·kᵀ / √(depth / heads))·v for each head, on sequences without padding.

    Args:
        q: The queries, [..., depth].
        k: The keys, [rows, depth].
        v: The values, [rows, depth].
        query_spans: Each sequence's first row and length, [sequences, 2]. They must cover all
            rows in order.
        key_spans: The same for the keys. They must cover all rows only for a gradient.
        heads: The number of heads, which are contiguous slices of the depth.
        causal: Whether a query sees no key after its own position.
        dropout: The dropout rate of the attention weights.

    Returns:
        The context vectors, in the shape of `q`.
    """
    key = new_key() if dropout else constant(0)
    return Attention(heads, causal, dropout)(q, k, v, query_spans, key_spans, key)


def cached_attention(q: Tensor, k: Tensor, v: Tensor, rows: Tensor, heads: int) -> Tensor:
    """Multi-head attention of single queries over a KV cache.

    Args:
        q: The queries, [..., depth].
        k: The cached keys, [rows, depth].
        v: The cached values, [rows, depth].
        rows: For each query, the rows that it attends to, [..., time]. A shorter list is padded
            with -1 at its end.
        heads: The number of heads, which are contiguous slices of the depth.

    Returns:
        The context vectors, [..., depth].
    """
    return CachedAttention(heads)(q, k, v, rows)
