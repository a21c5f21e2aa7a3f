"""The Transformer's decoder (Vaswani et al., 2017)."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import runtime as rt
from onmt.decoders.decoder import Decoded, Decoder, DecoderState
from onmt.decoders.joining import compact_cache, join_memories, join_padded, memories_in, trimmed
from onmt.layers.applied import Function
from onmt.layers.multi_head import (
    AverageAttention,
    Cursor,
    SelfAttention,
    SourceAttention,
    Ssru,
)
from onmt.layers.position import SINUSOIDAL, PositionEncoder, own_copy
from onmt.layers.sequences import Sequences, swap_batch_and_time
from onmt.layers.sublayers import STANDARD, FeedForward, StackConfig, Variant

_SELF_ATTENTION: dict[str, Callable[[StackConfig], SelfAttention | AverageAttention | Ssru]] = {
    "scaled_dot": lambda config: SelfAttention(config, causal=True),
    "average": AverageAttention,
    "ssru": Ssru,
}
# After compaction, the KV cache may grow by at least so many steps, and so many rows.
_SPARE_STEPS, _SPARE_ROWS = 8, 512


class _PerSentence(NamedTuple):
    positions: rt.Tensor  # [sentences]: the number of tokens so far.
    source_spans: list[rt.Tensor]  # For each source, the rows of `_Cache.sources`.
    reported_keys: Any  # The padded keys of the head whose attention is reported.


class _PerHypothesis(NamedTuple):
    rows: rt.Tensor  # Its rows of `_Cache.target`, as `Cursor.rows`.
    layers: list[Any]  # Each layer's other state: average attention's sum, or an SSRU's cell.


class _Cache(NamedTuple):
    size: rt.Tensor  # The number of rows in `target`.
    limit: rt.Tensor  # The size at which it is next compacted.
    target: list[Any]  # The keys and values of each layer's self-attention.
    sources: list[list[Any]]  # The cross-attention's keys and values, by source and layer.


def _with_room(rows: rt.Tensor, cache: _Cache, count: Any) -> tuple[rt.Tensor, _Cache]:
    """Compacts a cache that has reached its limit. The steps in between amortize the copying."""

    def compact() -> tuple[rt.Tensor, _Cache]:
        moved, size, tables = compact_cache(rows, cache.size, cache.target)
        spare = rt.maximum(size // 2, rt.maximum(_SPARE_STEPS * count, _SPARE_ROWS))
        return moved, _Cache(size, size + spare, tables, cache.sources)

    result: tuple[rt.Tensor, _Cache] = rt.cond(
        cache.size + count > cache.limit, compact, lambda: (rows, cache)
    )
    return result


class _Layer(rt.layers.Module):
    def __init__(self, config: StackConfig, kind: str) -> None:
        super().__init__()
        self.self_attention = _SELF_ATTENTION[kind](config)
        self.source_attentions: list[SourceAttention] = []
        self.feed_forward = FeedForward(config)


class SelfAttentionDecoder(Decoder):
    """The Transformer decoder (Vaswani et al., 2017).

    Each layer has masked self-attention, cross-attention to each source in turn, and a feed-forward
    network. With one source, it reports the attention of the last layer's first head, or the mean
    of the heads of the variant's `alignment_layer`.

    Args:
        num_layers: The number of layers.
        num_units: The model dimension. The input embeddings are scaled by its square root.
        num_heads: The number of attention heads. It must divide `num_units`.
        ffn_inner_dim: The hidden size of the feed-forward networks.
        dropout: The dropout rate on the inputs, and on each sublayer's output.
        attention_dropout: The dropout rate on the attention weights.
        relu_dropout: The dropout rate on the feed-forward networks' hidden activations.
        position_encoder: It is copied, so its weights are not shared. By default sinusoidal; None
            adds no positions.
        self_attention_type: "scaled_dot"; "average" for an average attention network (Zhang, Xiong
            and Su, 2018); or "ssru" for a simpler simple recurrent unit (Kim et al., 2019).
        pre_norm: Whether layer normalization comes before each sublayer and after the last layer,
            or else after each residual connection.
        ffn_activation: The feed-forward networks' activation function.
        variant: Further settings, such as the kind of normalization.

    Raises:
        ValueError: If a size, a dropout rate or `self_attention_type` is invalid.
    """

    def __init__(
        self,
        num_layers: int,
        num_units: int = 512,
        num_heads: int = 8,
        ffn_inner_dim: int = 2048,
        dropout: float = 0.1,
        attention_dropout: float = 0.1,
        relu_dropout: float = 0.1,
        position_encoder: PositionEncoder | None = SINUSOIDAL,
        self_attention_type: str = "scaled_dot",
        *,
        pre_norm: bool = True,
        ffn_activation: Function = rt.nn.relu,
        variant: Variant = STANDARD,
    ) -> None:
        super().__init__()
        kind = self_attention_type.lower()
        if kind not in _SELF_ATTENTION or num_layers < 1:
            raise ValueError(
                "it needs a layer, and a self_attention_type of scaled_dot, average or ssru"
            )
        self.position_encoder = own_copy(position_encoder)
        rates = dropout, attention_dropout, relu_dropout
        self.config = StackConfig(
            num_units,
            num_heads,
            ffn_inner_dim,
            *rates,
            self.position_encoder,
            pre_norm,
            ffn_activation,
            **vars(variant),
        )
        self.layers = [_Layer(self.config, kind) for _ in range(num_layers)]
        self._reported = (variant.alignment_layer or num_layers) - 1
        if self._reported >= num_layers:
            raise ValueError("alignment_layer must be one of the decoder's layers")
        self.embedding_norm, self.norm = self.config.new_norm(), self.config.new_norm()

    def connect(self, sources: int) -> None:
        self.reports_attention = sources == 1
        for layer in self.layers:
            if len(layer.source_attentions) != sources:
                layer.source_attentions = [SourceAttention(self.config) for _ in range(sources)]

    def start(
        self, batch: int | rt.Tensor, memories: Sequence[Sequences], encoder_state: Any
    ) -> DecoderState:
        self.connect(len(memories))
        starts = [layer.self_attention.start(batch) for layer in self.layers]
        sources = [
            [layer.source_attentions[j].project(rows) for layer in self.layers]
            for j, rows in enumerate(memory.unpadded() for memory in memories)
        ]
        reported_keys: Any = ()
        if self.reports_attention:
            keys, _ = sources[0][self._reported]
            keys = self.layers[self._reported].source_attentions[0].reported_heads(keys)
            reported_keys = memories[0].padded(keys)
        spans = [memory.spans() for memory in memories]
        return DecoderState(
            _PerSentence(rt.zeros([batch], rt.int32), spans, reported_keys),
            _PerHypothesis(rt.zeros([batch, 1, 0], rt.int32), [own for own, _ in starts]),
            _Cache(
                rt.constant(0), rt.constant(_SPARE_ROWS), [cache for _, cache in starts], sources
            ),
        )

    def __call__(self, inputs: Sequences, state: DecoderState, training: bool) -> Decoded:
        def self_attend(i: int, x: rt.Tensor) -> rt.Tensor:
            return self.layers[i].self_attention(x, inputs, training)

        x = self.config.prepare(inputs, self.embedding_norm, training)
        outputs, queries = self._stack(x, inputs.spans(), self_attend, state, training)
        if queries is None:
            return Decoded.without_attention(outputs)
        weights = self._weights(inputs.padded(queries).values, state)
        return Decoded(outputs, Sequences(weights, inputs.lengths).unpadded())

    def step(self, inputs: rt.Tensor, state: DecoderState) -> tuple[Decoded, DecoderState]:
        shared, (rows, own), cache = state
        sentences, hypotheses = rt.size_of(inputs, 0), rt.size_of(inputs, 1)
        count = sentences * hypotheses
        if isinstance(self.layers[0].self_attention, SelfAttention):
            rows, cache = _with_room(rows, cache, count)
            new_rows = rt.reshape(cache.size + rt.range(count), [sentences, hypotheses, 1])
            rows, cache = rt.concat([new_rows, rows], 2), cache._replace(size=cache.size + count)
        own, tables, cursor = list(own), list(cache.target), Cursor(shared.positions + 1, rows)

        def self_attend(i: int, x: rt.Tensor) -> rt.Tensor:
            x, own[i], tables[i] = self.layers[i].self_attention.step(x, cursor, own[i], tables[i])
            return x

        # Positions run along axis 1, and here each sentence has its own.
        x = self.config.place(swap_batch_and_time(inputs), cursor.positions, self.embedding_norm)
        x = swap_batch_and_time(x)
        outputs, queries = self._stack(x, None, self_attend, state, False)
        decoded = Decoded.without_attention(outputs)
        if queries is not None:
            decoded = Decoded(outputs, self._weights(queries, state))
        return decoded, DecoderState(
            shared._replace(positions=cursor.positions),
            _PerHypothesis(cursor.rows, own),
            cache._replace(target=tables),
        )

    def join(self, running: DecoderState, new: DecoderState) -> DecoderState:
        (shared, own, cache), (new_shared, new_own, new_cache) = running, new
        parts = shared.source_spans, cache.sources, new_shared.source_spans, new_cache.sources
        memories = list(map(join_memories, *parts))
        keys = join_padded(shared.reported_keys, new_shared.reported_keys)
        positions = rt.concat([shared.positions, new_shared.positions], 0)
        rows = join_padded(own.rows, new_own.rows, padding=-1)[:, :, : rt.reduce_max(positions)]
        return DecoderState(
            _PerSentence(
                positions, [spans for spans, _ in memories], trimmed(keys, [*memories_in(keys)], 1)
            ),
            _PerHypothesis(rows, join_padded(own.layers, new_own.layers)),
            cache._replace(sources=[sources for _, sources in memories]),
        )

    def _stack(
        self,
        x: rt.Tensor,
        spans: rt.Tensor | None,
        self_attend: Callable[[int, rt.Tensor], rt.Tensor],
        state: DecoderState,
        training: bool,
    ) -> tuple[rt.Tensor, rt.Tensor | None]:
        """The outputs, and the queries of the head whose attention is reported."""
        source_spans, sources = state.per_sentence.source_spans, state.append_only.sources
        reported = None
        for i, layer in enumerate(self.layers):
            x = self_attend(i, x)
            for j, attention in enumerate(layer.source_attentions):
                x, queries = attention(x, sources[j][i], (spans, source_spans[j]), training)
                if self.reports_attention and i == self._reported:
                    reported = attention.reported_heads(queries)
            x = layer.feed_forward(x, training)
        outputs = self.norm(x) if self.config.pre_norm else x
        if self.config.scale_outputs:
            outputs *= self.config.units**-0.5
        return outputs, reported

    def _weights(self, queries: rt.Tensor, state: DecoderState) -> rt.Tensor:
        """Computes the reported attention weights. The ops run only if the result is fetched."""
        keys = state.per_sentence.reported_keys
        depth = self.config.attention_units // self.config.heads
        heads, sentences, count = (
            queries.depth // depth,
            rt.size_of(queries, 0),
            rt.size_of(queries, 1),
        )
        if heads > 1:  # A masked copy for each head, so that the keys need no transposing.
            masks = np.repeat(np.eye(heads, dtype=np.float32), depth, 1)
            queries = rt.reshape(
                queries[:, :, None] * masks, [sentences, count * heads, queries.depth]
            )
        scores = rt.matmul(queries, keys.values, transpose_b=True)
        if self.config.scale_attention:
            scores *= depth**-0.5
        weights = rt.nn.masked_softmax(scores, keys.lengths)
        if heads == 1:
            return weights
        return rt.reduce_mean(
            rt.reshape(weights, [sentences, count, heads, rt.size_of(weights, 2)]), 2
        )


class SelfAttentionDecoderV2(SelfAttentionDecoder):
    """A pre-norm `SelfAttentionDecoder` whose layer normalization has an ε of 1e-6, not 1e-12.

    It is the decoder of OpenNMT-tf's language models. Other arguments are as in the base class.

    Args:
        ffn_dropout: The base class's `relu_dropout`.
        num_sources: Has no effect: the model sets the number of sources.
    """

    def __init__(
        self,
        num_layers: int,
        num_units: int = 512,
        num_heads: int = 8,
        ffn_inner_dim: int = 2048,
        dropout: float = 0.1,
        attention_dropout: float = 0.1,
        ffn_dropout: float = 0.1,
        ffn_activation: Function = rt.nn.relu,
        position_encoder: PositionEncoder | None = SINUSOIDAL,
        num_sources: int = 1,
    ) -> None:
        sizes = num_layers, num_units, num_heads, ffn_inner_dim
        rates = dropout, attention_dropout, ffn_dropout
        variant = Variant(norm_epsilon=1e-6)
        super().__init__(
            *sizes, *rates, position_encoder, ffn_activation=ffn_activation, variant=variant
        )
