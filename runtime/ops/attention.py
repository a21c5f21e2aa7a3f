"""Multi-head attention, over whole sequences and over a cache of earlier steps."""

from dataclasses import field
from typing import Any

from runtime.graph.frozen import frozen
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, floating_dtype, require_integers
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.indexing import check_indices
from runtime.ops.joining import Split, split
from runtime.ops.linear import as_rows
from runtime.ops.random import Dropout, new_key
from runtime.ops.softmax import SoftmaxGrad, softmax_where
from runtime.ops.sources import constant


@frozen
class MultiHead(OpDef, abstract=True):
    """Heads are contiguous slices of the depth."""

    heads: int
    scaled: bool = field(default=True, kw_only=True)  # Whether scores are over √(a head's depth).

    def scale(self, depth: int) -> float:
        return float((depth // self.heads) ** -0.5) if self.scaled else 1.0

    def check(self, q: Tensor, k: Tensor, v: Tensor, indices: Tensor, *bias: Tensor) -> Spec:
        require_integers(indices)
        for table in bias:
            table.shape.merge_with([self.heads, None])
        k.shape.merge_with(v.shape).merge_with([None, q.depth])
        if self.heads < 1 or q.depth % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a depth of {q.depth}")
        return Spec(floating_dtype(q, k, v, *bias), q.shape)

    def split(self, x: Array) -> Array:
        """[..., time, depth] as [..., heads, time, depth / heads]."""
        return x.reshape(*x.shape[:-1], self.heads, x.shape[-1] // self.heads).swapaxes(-2, -3)

    def join(self, x: Array) -> Array:
        x = x.swapaxes(-2, -3)
        return x.reshape(*x.shape[:-2], self.heads * x.shape[-1])

    def scores(self, xp: Any, q: Array, k: Array, distances: Array, *bias: Array) -> Array:
        """`distances` [queries, keys] are each query's position less each key's."""
        scores = self.split(q) @ self.split(k).swapaxes(-1, -2) * self.scale(q.shape[-1])
        for table in bias:
            scores += table[:, _bias_columns(xp, table, distances)]
        return scores


def _bias_columns(xp: Any, table: Array, distances: Array) -> Array:
    reach, is_odd = divmod(table.shape[1], 2)
    if not is_odd:
        raise ValueError("the bias needs a row of odd length for each head")
    return xp.clip(distances, -reach, reach) + reach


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


@frozen
class SpannedMultiHead(MultiHead, abstract=True):
    causal: bool
    dropout: float

    def weights(
        self, xp: Any, q: Array, k: Array, queries: _Padding, keys: _Padding, *bias: Array
    ) -> Array:
        visible = keys.mask[:, None, None]
        if self.causal:
            visible = visible & (keys.times <= queries.times[:, None])
        return softmax_where(
            xp, self.scores(xp, q, k, queries.times[:, None] - keys.times, *bias), visible
        )

    def drop(self, xp: Any, x: Array, key: Array) -> Array:
        """The mask is drawn key by key, as the native kernel needs it."""
        if not self.dropout:
            return x
        return Dropout(self.dropout).compute(xp, x.swapaxes(-1, -2), key).swapaxes(-1, -2)


class Attention(SpannedMultiHead):
    def infer(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        queries: Tensor,
        keys: Tensor,
        key: Tensor,
        *bias: Tensor,
    ) -> Spec:
        require_integers(queries)
        queries.shape.merge_with(keys.shape).merge_with([None, 2])
        return self.check(q, k, v, keys, *bias)

    def compute(
        self,
        xp: Any,
        q: Array,
        k: Array,
        v: Array,
        queries: Array,
        keys: Array,
        key: Array,
        *bias: Array,
    ) -> Array:
        queries, keys = _Padding(xp, queries, q, True), _Padding(xp, keys, k, False)
        weights = self.weights(xp, queries.pad(q), keys.pad(k), queries, keys, *bias)
        return queries.unpad(self.join(self.drop(xp, weights, key) @ self.split(keys.pad(v))))

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor | None]:
        qkv, origin = op.inputs[:3], op.inputs[2].op
        parts = origin.values()
        joined = len(parts) if origin.definition == Split(-1) and parts == qkv[-len(parts) :] else 1
        gradient = AttentionGrad(self.heads, self.causal, self.dropout, joined, scaled=self.scaled)
        results = gradient.outputs(*op.inputs[:6], dy, *op.inputs[6:])
        *apart, last = results[: 4 - joined]
        together = split(last, [qkv[0].depth] * joined, -1) if joined > 1 else [last]
        return [*apart, *together, None, None, None, *results[4 - joined :]]


@frozen
class AttentionGrad(SpannedMultiHead):
    """Computes the weights again, so that memory does not grow with the square of the length.

    The last `joined` of dq, dk and dv are one result, as their inputs were parts of one projection.
    """

    joined: int = 1

    def shapes(self, *qkv: Any) -> list[tuple[Any, ...]]:
        """Those of the results, from those of q, k and v."""
        *apart, (*rows, depth) = qkv[: 4 - self.joined]
        return [*apart, (*rows, self.joined * depth)]

    def grouped(self, xp: Any, *gradients: Array) -> list[Array]:
        """The results, from dq, dk and dv."""
        if self.joined == 1:
            return list(gradients)
        return [*gradients[: -self.joined], xp.concatenate(gradients[-self.joined :], -1)]

    def infer(self, q: Tensor, k: Tensor, v: Tensor, *others: Tensor) -> list[Spec]:
        shapes = self.shapes(*((*(x.shape.dims or [None, None])[:-1], q.depth) for x in (q, k, v)))
        return [*(Spec(q.dtype, shape) for shape in shapes), *(x.spec for x in others[4:])]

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
        *bias: Array,
    ) -> Array | tuple[Array, ...]:
        queries, keys = _Padding(xp, queries, q, True), _Padding(xp, keys, k, True)
        q, k, v, dy = queries.pad(q), keys.pad(k), keys.pad(v), self.split(queries.pad(dy))
        weights = self.weights(xp, q, k, queries, keys, *bias)
        dweights = self.drop(xp, dy @ self.split(v).swapaxes(-1, -2), key)
        dscores = SoftmaxGrad().compute(xp, weights, dweights)
        dbias = [xp.zeros_like(table) for table in bias]
        for table in dbias:
            columns = _bias_columns(xp, table, queries.times[:, None] - keys.times)
            xp.add.at(table, (slice(None), columns), dscores.sum(0))
        dscores *= self.scale(q.shape[-1])
        dq, dk = dscores @ self.split(k), dscores.swapaxes(-1, -2) @ self.split(q)
        dv = self.drop(xp, weights, key).swapaxes(-1, -2) @ dy
        dq, dk, dv = map(self.join, (dq, dk, dv))
        results = *self.grouped(xp, queries.unpad(dq), keys.unpad(dk), keys.unpad(dv)), *dbias
        return results if len(results) > 1 else results[0]


class CachedAttention(MultiHead):
    def infer(self, q: Tensor, k: Tensor, v: Tensor, rows: Tensor, *bias: Tensor) -> Spec:
        rows.shape.merge_with([*q.dims[:-1], None])
        return self.check(q, k, v, rows, *bias)

    def compute(self, xp: Any, q: Array, k: Array, v: Array, rows: Array, *bias: Array) -> Array:
        check_indices(rows + 1, len(k) + 1)
        visible = xp.cumsum(rows < 0, -1)[..., None, None, :] == 0
        scores = self.scores(xp, q[..., None, :], k[rows], xp.arange(rows.shape[-1])[None], *bias)
        weights = softmax_where(xp, scores, visible)
        return self.join(weights @ self.split(v[rows]))[..., 0, :]


class SharedAttention(MultiHead):
    def infer(self, q: Tensor, k: Tensor, v: Tensor, spans: Tensor) -> Spec:
        sequences, _, _ = q.dims
        spans.shape.merge_with([sequences, 2])
        return self.check(q, k, v, spans)

    @property
    def as_attention(self) -> Attention:
        return Attention(self.heads, False, 0.0, scaled=self.scaled)

    def compute(self, xp: Any, q: Array, k: Array, v: Array, spans: Array) -> Array:
        sequences, count, _ = q.shape
        queries = xp.stack([xp.arange(sequences) * count, xp.full(sequences, count)], 1)
        return self.as_attention.compute(xp, q, k, v, queries, spans, None)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    query_spans: Tensor,
    key_spans: Tensor,
    heads: int,
    causal: bool = False,
    dropout: float = 0.0,
    *,
    scaled: bool = True,
    bias: Tensor | None = None,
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
        scaled: Whether to divide the scores by √(depth / heads).
        bias: A relative position bias [heads, 2·reach + 1], to add to the scores. Its column is
            `reach` plus the query's position less the key's, clipped to the table.

    Returns:
        The context vectors, in the shape of `q`.
    """
    key = new_key() if dropout else constant(0)
    biases = [] if bias is None else [bias]
    return Attention(heads, causal, dropout, scaled=scaled)(
        q, k, v, query_spans, key_spans, key, *biases
    )


def cached_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    rows: Tensor,
    heads: int,
    *,
    scaled: bool = True,
    bias: Tensor | None = None,
) -> Tensor:
    """Multi-head attention of single queries over a KV cache.

    Args:
        q: The queries, [..., depth].
        k: The cached keys, [rows, depth].
        v: The cached values, [rows, depth].
        rows: For each query, the rows that it attends to, [..., time]. A shorter list is padded
            with -1 at its end.
        heads: The number of heads, which are contiguous slices of the depth.
        scaled: As for `attention`.
        bias: As for `attention`. It takes the rows to be newest first, from the query's own.

    Returns:
        The context vectors, [..., depth].
    """
    return CachedAttention(heads, scaled=scaled)(q, k, v, rows, *([] if bias is None else [bias]))


def shared_attention(
    q: Tensor, k: Tensor, v: Tensor, key_spans: Tensor, heads: int, *, scaled: bool = True
) -> Tensor:
    """`attention` for a decoding step, in which a sentence's hypotheses share its source's keys.

    `q` is [sentences, hypotheses, depth], and so is the result. It has no gradient.
    """
    return SharedAttention(heads, scaled=scaled)(q, k, v, key_spans)
