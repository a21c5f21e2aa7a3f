"""The Transformer's attention sublayers.

Whole sequences are packed rows [positions, depth], without padding. `layout` has their lengths.
"""

from typing import Any, NamedTuple

import runtime as rt
from onmt.errors import UserError
from onmt.layers.sequences import Sequences, swap_batch_and_time
from onmt.layers.sublayers import StackConfig, Sublayer, TwoLayers


class Cursor(NamedTuple):
    """Each sentence's position in incremental decoding, and its rows of the KV cache."""

    positions: rt.Tensor  # [sentences], from 1.
    # [sentences, hypotheses, time]: each one's rows of the KV cache, newest first, padded with -1.
    rows: rt.Tensor


class SelfAttention(Sublayer):
    def __init__(self, config: StackConfig, causal: bool) -> None:
        super().__init__(config)
        self.causal = causal
        self.qkv = config.new_dense(3 * config.attention_units)
        self.output = config.new_dense(config.units)

    def __call__(self, x: rt.Tensor, layout: Sequences, training: bool) -> rt.Tensor:
        (q, k, v), spans = self._project(x), layout.spans()
        rate = self.config.attention_dropout if training else 0
        context = rt.nn.attention(
            q, k, v, spans, spans, self.config.heads, self.causal, rate, **self._scoring()
        )
        return self.leave(x, context, training, self.output)

    def start(self, batch: int | rt.Tensor) -> tuple[Any, Any]:
        """Returns the initial state of `step`: the per-hypothesis part, and the KV cache."""
        nothing = rt.zeros([0, self.config.attention_units])
        return (), (nothing, nothing)

    def step(
        self, x: rt.Tensor, cursor: Cursor, own: Any, caches: Any
    ) -> tuple[rt.Tensor, Any, Any]:
        q, *news = self._project(x)
        k, v = (
            rt.append_rows(cache, rt.reshape(new, [-1, new.depth]))
            for cache, new in zip(caches, news, strict=True)
        )
        context = rt.nn.cached_attention(q, k, v, cursor.rows, self.config.heads, **self._scoring())
        return self.leave(x, context, False, self.output), own, (k, v)

    def _project(self, x: rt.Tensor) -> list[rt.Tensor]:
        return rt.split(self.qkv(self.enter(x)), [self.config.attention_units] * 3, -1)

    def _scoring(self) -> dict[str, Any]:
        positions = self.config.position_encoder
        bias = positions.attention_bias(self.config.heads, self.causal) if positions else None
        return {"scaled": self.config.scale_attention, "bias": bias}


class AverageAttention(TwoLayers):
    """Average attention: gates each token with the running mean (Zhang, Xiong and Su, 2018)."""

    def __init__(self, config: StackConfig) -> None:
        super().__init__(config)
        self.gates = rt.layers.Dense(2 * config.units, rt.sigmoid)

    def enter(self, x: rt.Tensor) -> rt.Tensor:
        if x.depth != self.config.units:
            raise UserError("Average attention needs a target embedding_size of num_units.")
        return super().enter(x)

    def __call__(self, x: rt.Tensor, layout: Sequences, training: bool) -> rt.Tensor:
        z, counts = self.enter(x), rt.cast(rt.range(rt.size_of(layout.values, 1)) + 1, x.dtype)
        means = rt.cumsum(layout.padded(z).values, 1) / counts[:, None]
        return self._gate(x, z, Sequences(means, layout.lengths).unpadded(), training)

    def start(self, batch: int | rt.Tensor) -> tuple[Any, Any]:
        return rt.zeros([batch, 1, self.config.units]), ()

    def step(
        self, x: rt.Tensor, cursor: Cursor, total: Any, caches: Any
    ) -> tuple[rt.Tensor, Any, Any]:
        z = self.enter(x)
        total += z
        mean = total / rt.cast(cursor.positions, x.dtype)[:, None, None]
        return self._gate(x, z, mean, False), total, caches

    def _gate(self, x: rt.Tensor, z: rt.Tensor, mean: rt.Tensor, training: bool) -> rt.Tensor:
        y = self.outer(self.hidden(mean, training))
        i, f = rt.split(self.gates(rt.concat([z, y], -1)), [y.depth] * 2, -1)
        return self.leave(x, i * z + f * y, training)


class Ssru(Sublayer):
    """The simpler simple recurrent unit, in place of self-attention (Kim et al., 2019).

    Its output is relu(c), where c = σ(f)·(the last c) + (1 − σ(f))·candidate.
    """

    def __init__(self, config: StackConfig) -> None:
        super().__init__(config)
        self.candidate = rt.layers.Dense(config.units, use_bias=False)
        self.forget = rt.layers.Dense(config.units)

    def __call__(self, x: rt.Tensor, layout: Sequences, training: bool) -> rt.Tensor:
        inputs = [swap_batch_and_time(layout.padded(y).values) for y in self._project(x)]
        zeros = rt.zeros([rt.size_of(layout.lengths, 0), self.config.units])
        cells = swap_batch_and_time(
            rt.scan(lambda c, y: rt.nn.highway(y[0], y[1], c), inputs, zeros)
        )
        return self.leave(x, rt.nn.relu(Sequences(cells, layout.lengths).unpadded()), training)

    def start(self, batch: int | rt.Tensor) -> tuple[Any, Any]:
        return rt.zeros([batch, 1, self.config.units]), ()

    def step(
        self, x: rt.Tensor, cursor: Cursor, cell: Any, caches: Any
    ) -> tuple[rt.Tensor, Any, Any]:
        cell = rt.nn.highway(*self._project(x), cell)
        return self.leave(x, rt.nn.relu(cell), False), cell, caches

    def _project(self, x: rt.Tensor) -> tuple[rt.Tensor, rt.Tensor]:
        z = self.enter(x)
        return self.forget(z), self.candidate(z)


class SourceAttention(Sublayer):
    """Cross-attention, from the decoder to one source."""

    def __init__(self, config: StackConfig) -> None:
        super().__init__(config)
        self.q = config.new_dense(config.attention_units)
        self.kv = config.new_dense(2 * config.attention_units)
        self.output = config.new_dense(config.units)

    def project(self, memory: rt.Tensor) -> list[rt.Tensor]:
        """The keys and the values of an unpadded memory, which every step and hypothesis share."""
        return rt.split(self.kv(memory), [self.config.attention_units] * 2, -1)

    def __call__(
        self,
        x: rt.Tensor,
        projected: list[rt.Tensor],
        spans: tuple[rt.Tensor | None, rt.Tensor],
        training: bool,
    ) -> tuple[rt.Tensor, rt.Tensor]:
        """Returns the outputs and the queries.

        `spans` has the spans of x, or None for a step's [sentences, hypotheses, depth]; and then
        those of the keys.
        """
        q, (k, v), (own, source) = self.q(self.enter(x)), projected, spans
        rate = self.config.attention_dropout if training else 0
        heads, scaled = self.config.heads, self.config.scale_attention
        if own is None:
            context = rt.nn.shared_attention(q, k, v, source, heads, scaled=scaled)
        else:
            context = rt.nn.attention(q, k, v, own, source, heads, dropout=rate, scaled=scaled)
        return self.leave(x, context, training, self.output), q

    def reported_heads(self, x: rt.Tensor) -> rt.Tensor:
        """Of queries or keys: all heads if there is an `alignment_layer`, or else the first."""
        depth = self.config.attention_units // self.config.heads
        return x if self.config.alignment_layer else x[..., :depth]
