"""Multi-head attention, over whole sequences and over a cache of earlier steps."""

from dataclasses import dataclass
from typing import Any

from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, floating_dtype, require_integers
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.indexing import check_indices
from runtime.ops.random import Dropout, new_key
from runtime.ops.softmax import SoftmaxGrad, softmax_where
from runtime.ops.sources import constant


@dataclass(frozen=True)
class MultiHead(OpDef, abstract=True):
    """Heads are contiguous slices of the depth."""

    heads: int

    def check(self, q: Tensor, k: Tensor, v: Tensor, indices: Tensor) -> Spec:
        require_integers(indices)
        k.shape.merge_with(v.shape).merge_with([*k.dims[:-1], q.depth])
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


@dataclass(frozen=True)
class MaskedMultiHead(MultiHead, abstract=True):
    causal: bool
    dropout: float

    def weights(self, xp: Any, q: Array, k: Array, lengths: Array) -> Array:
        check_indices(lengths, k.shape[1] + 1)
        keys = xp.arange(k.shape[1])
        visible = keys < lengths[:, None, None, None]
        if self.causal:
            visible = visible & (keys <= xp.arange(q.shape[1])[:, None])
        return softmax_where(xp, self.scores(q, k), visible)

    def drop(self, xp: Any, x: Array, key: Array) -> Array:
        return Dropout(self.dropout).compute(xp, x, key) if self.dropout else x


class Attention(MaskedMultiHead):
    def infer(self, q: Tensor, k: Tensor, v: Tensor, lengths: Tensor, key: Tensor) -> Spec:
        q.shape.merge_with([lengths.shape[0], None, None])
        k.shape.merge_with([q.dims[0], None, None])
        return self.check(q, k, v, lengths)

    def compute(self, xp: Any, q: Array, k: Array, v: Array, lengths: Array, key: Array) -> Array:
        return self.join(self.drop(xp, self.weights(xp, q, k, lengths), key) @ self.split(v))

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return AttentionGrad(self.heads, self.causal, self.dropout).outputs(*op.inputs, dy)


class AttentionGrad(MaskedMultiHead):
    """Computes the weights again, so that memory does not grow with the square of the length."""

    def infer(self, q: Tensor, k: Tensor, v: Tensor, *_: Tensor) -> list[Spec]:
        return [q.spec, k.spec, v.spec]

    def compute(
        self, xp: Any, q: Array, k: Array, v: Array, lengths: Array, key: Array, dy: Array
    ) -> tuple[Array, ...]:
        weights, dy = self.weights(xp, q, k, lengths), self.split(dy)
        dweights = self.drop(xp, dy @ self.split(v).swapaxes(-1, -2), key)
        dscores = SoftmaxGrad().compute(xp, weights, dweights) * dy.shape[-1] ** -0.5
        dq, dk = dscores @ self.split(k), dscores.swapaxes(-1, -2) @ self.split(q)
        return tuple(map(self.join, (dq, dk, self.drop(xp, weights, key).swapaxes(-1, -2) @ dy)))


class CachedAttention(MultiHead):
    def infer(self, q: Tensor, k: Tensor, v: Tensor, rows: Tensor) -> Spec:
        k.shape.merge_with([None, None])
        rows.shape.merge_with([*q.dims[:-1], None])
        return self.check(q, k, v, rows)

    def compute(self, xp: Any, q: Array, k: Array, v: Array, rows: Array) -> Array:
        check_indices(rows, len(k))
        weights = softmax_where(xp, self.scores(q[..., None, :], k[rows]), True)
        return self.join(weights @ self.split(v[rows]))[..., 0, :]


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: Tensor,
    heads: int,
    causal: bool = False,
    dropout: float = 0.0,
) -> Tensor:
    """softmax(q·kᵀ / √(depth / heads))·v for each head, on [batch, time, depth].

    A query sees the first `lengths[b]` keys and, if `causal`, none after its own position.
    `dropout` applies to the weights.
    """
    return Attention(heads, causal, dropout)(
        q, k, v, lengths, new_key() if dropout else constant(0)
    )


def cached_attention(q: Tensor, k: Tensor, v: Tensor, rows: Tensor, heads: int) -> Tensor:
    """Attention of each query [..., depth] over its own `rows` [..., time] of two tables."""
    return CachedAttention(heads)(q, k, v, rows)
