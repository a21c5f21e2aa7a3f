"""The Transformer's decoder (Vaswani and others, 2017)."""

from collections.abc import Callable, Sequence
from typing import Any

import runtime as rt
from onmt.decoders.decoder import Decoded, Decoder, DecoderState
from onmt.layers.applied import Function
from onmt.layers.multi_head import (
    AverageAttention,
    Cursor,
    SelfAttention,
    SourceAttention,
    spans_of_hypotheses,
)
from onmt.layers.norm import NORM_EPSILON, LayerNorm
from onmt.layers.position import SINUSOIDAL, PositionEncoder, own_copy
from onmt.layers.sequences import Sequences
from onmt.layers.sublayers import Blueprint, FeedForward


class _Layer(rt.layers.Module):
    def __init__(self, blueprint: Blueprint, averages: bool) -> None:
        super().__init__()
        self.self_attention = (
            AverageAttention(blueprint) if averages else SelfAttention(blueprint, causal=True)
        )
        self.source_attentions: list[SourceAttention] = []
        self.feed_forward = FeedForward(blueprint)


class SelfAttentionDecoder(Decoder):
    """Each layer attends to each source in turn. It reports the last layer's first head."""

    _norm_epsilon = NORM_EPSILON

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
    ) -> None:
        super().__init__()
        kind = self_attention_type.lower()
        if kind not in ("scaled_dot", "average") or num_layers < 1:
            raise ValueError("it needs a layer, and a self_attention_type of scaled_dot or average")
        self.position_encoder = own_copy(position_encoder)
        rates = dropout, attention_dropout, relu_dropout
        self.blueprint = Blueprint(
            num_units,
            num_heads,
            ffn_inner_dim,
            *rates,
            self.position_encoder,
            pre_norm,
            self._norm_epsilon,
            ffn_activation,
        )
        self.layers = [_Layer(self.blueprint, kind == "average") for _ in range(num_layers)]
        self.norm = LayerNorm(self._norm_epsilon)

    def connect(self, sources: int) -> None:
        self.reports_attention = sources == 1
        for layer in self.layers:
            if len(layer.source_attentions) != sources:
                layer.source_attentions = [SourceAttention(self.blueprint) for _ in range(sources)]

    def start(
        self, batch: int | rt.Tensor, memories: Sequence[Sequences], encoder_state: Any
    ) -> DecoderState:
        self.connect(len(memories))
        own, caches = map(
            list, zip(*(x.self_attention.start(batch) for x in self.layers), strict=True)
        )
        projected = [
            list(map(SourceAttention.project, layer.source_attentions, memories))
            for layer in self.layers
        ]
        reported_keys: Any = ()
        if self.reports_attention:
            keys = self.layers[-1].source_attentions[0].first_head(projected[-1][0][0])
            reported_keys = memories[0].padded(keys)
        return DecoderState(
            per_sentence=([memory.spans() for memory in memories], reported_keys),
            per_hypothesis=(rt.zeros([batch, 1, 0], rt.int32), own),
            append_only=(rt.constant(0), caches, projected),
        )

    def __call__(self, inputs: Sequences, state: DecoderState, training: bool) -> Decoded:
        def self_attend(i: int, x: rt.Tensor) -> rt.Tensor:
            return self.layers[i].self_attention(x, inputs, training)

        x = self.blueprint.prepare(inputs, training)
        outputs, queries = self._stack(x, inputs.spans(), self_attend, state, training)
        if queries is None:
            return Decoded.without_attention(outputs)
        weights = _weights(inputs.padded(queries).values, state)
        return Decoded(outputs, Sequences(weights, inputs.lengths).unpadded())

    def step(self, inputs: rt.Tensor, state: DecoderState) -> tuple[Decoded, DecoderState]:
        (rows, own), (count, caches, projected) = state.per_hypothesis, state.append_only
        own, caches = list(own), list(caches)
        sentences, hypotheses = rt.size_of(inputs, 0), rt.size_of(inputs, 1)
        new_rows = count + rt.range(sentences * hypotheses)
        rows = rt.concat([rows, rt.reshape(new_rows, [sentences, hypotheses, 1])], 2)
        cursor = Cursor(rt.shape(rows)[2], rows)

        def self_attend(i: int, x: rt.Tensor) -> rt.Tensor:
            x, own[i], caches[i] = self.layers[i].self_attention.step(x, cursor, own[i], caches[i])
            return x

        x = self.blueprint.place(inputs, cursor.position[None])
        outputs, queries = self._stack(x, spans_of_hypotheses(x), self_attend, state, False)
        decoded = Decoded.without_attention(outputs)
        if queries is not None:
            decoded = Decoded(outputs, _weights(queries, state))
        return decoded, DecoderState(
            state.per_sentence, (rows, own), (count + sentences * hypotheses, caches, projected)
        )

    def _stack(
        self,
        x: rt.Tensor,
        spans: rt.Tensor,
        self_attend: Callable[[int, rt.Tensor], rt.Tensor],
        state: DecoderState,
        training: bool,
    ) -> tuple[rt.Tensor, rt.Tensor | None]:
        """The outputs, and the queries of the head whose attention is reported."""
        (source_spans, _), (*_, projected) = state.per_sentence, state.append_only
        for i, layer in enumerate(self.layers):
            x = self_attend(i, x)
            for j, attention in enumerate(layer.source_attentions):
                x, queries = attention(x, projected[i][j], (spans, source_spans[j]), training)
            x = layer.feed_forward(x, training)
        outputs = self.norm(x) if self.blueprint.pre_norm else x
        return outputs, attention.first_head(queries) if self.reports_attention else None


class SelfAttentionDecoderV2(SelfAttentionDecoder):
    """The same with an ε of 1e-6, as language models have it. Its model gives `num_sources`."""

    _norm_epsilon = 1e-6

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
        super().__init__(*sizes, *rates, position_encoder, ffn_activation=ffn_activation)


def _weights(queries: rt.Tensor, state: DecoderState) -> rt.Tensor:
    """The reported attention, which costs nothing unless it is used."""
    _, keys = state.per_sentence
    scores = rt.matmul(queries, keys.values, transpose_b=True) * queries.depth**-0.5
    return rt.nn.masked_softmax(scores, keys.lengths)
