"""The Transformer's decoder (Vaswani and others, 2017)."""

from collections.abc import Callable
from typing import Any

import runtime as rt
from onmt.decoders.decoder import Decoded, Decoder, DecoderState
from onmt.layers.multi_head import AverageAttention, Cursor, SelfAttention, SourceAttention
from onmt.layers.position import SINUSOIDAL, SinusoidalPositionEncoder
from onmt.layers.sequences import Sequences
from onmt.layers.sublayers import Blueprint, FeedForward, LayerNorm


class _Layer(rt.layers.Module):
    def __init__(self, blueprint: Blueprint, averages: bool) -> None:
        super().__init__()
        self.self_attention = (
            AverageAttention(blueprint) if averages else SelfAttention(blueprint, causal=True)
        )
        self.source_attention = SourceAttention(blueprint)
        self.feed_forward = FeedForward(blueprint)


class SelfAttentionDecoder(Decoder):
    """The attention that it reports is that of the last layer's first head."""

    def __init__(
        self,
        num_layers: int,
        num_units: int = 512,
        num_heads: int = 8,
        ffn_inner_dim: int = 2048,
        dropout: float = 0.1,
        attention_dropout: float = 0.1,
        relu_dropout: float = 0.1,
        position_encoder: SinusoidalPositionEncoder | None = SINUSOIDAL,
        self_attention_type: str = "scaled_dot",
        *,
        pre_norm: bool = True,
    ) -> None:
        super().__init__()
        kind = self_attention_type.lower()
        if kind not in ("scaled_dot", "average") or num_layers < 1:
            raise ValueError("it needs a layer, and a self_attention_type of scaled_dot or average")
        rates = dropout, attention_dropout, relu_dropout
        self.blueprint = Blueprint(
            num_units, num_heads, ffn_inner_dim, *rates, position_encoder, pre_norm
        )
        self.layers = [_Layer(self.blueprint, kind == "average") for _ in range(num_layers)]
        self.norm = LayerNorm()

    def start(self, memory: Sequences, encoder_state: Any) -> DecoderState:
        batch = rt.size_of(memory.values, 0)
        own, caches = map(
            list, zip(*(x.self_attention.start(batch) for x in self.layers), strict=True)
        )
        attentions = [layer.source_attention for layer in self.layers]
        projected = [attention.project(memory) for attention in attentions]
        reported_keys = memory.padded(attentions[-1].first_head(projected[-1][0]))
        return DecoderState(
            per_sentence=(memory.spans(), reported_keys),
            per_hypothesis=(rt.zeros([batch, 1, 0], rt.int32), own),
            append_only=(rt.constant(0), caches, projected),
        )

    def __call__(self, inputs: Sequences, state: DecoderState, training: bool) -> Decoded:
        def self_attend(i: int, x: rt.Tensor) -> rt.Tensor:
            return self.layers[i].self_attention(x, inputs, training)

        x = self.blueprint.prepare(inputs, training)
        outputs, queries = self._stack(x, inputs.spans(), self_attend, state, training)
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
        spans = Sequences(inputs, rt.fill([sentences], hypotheses)).spans()
        outputs, queries = self._stack(x, spans, self_attend, state, training=False)
        return Decoded(outputs, _weights(queries, state)), DecoderState(
            state.per_sentence, (rows, own), (count + sentences * hypotheses, caches, projected)
        )

    def _stack(
        self,
        x: rt.Tensor,
        spans: rt.Tensor,
        self_attend: Callable[[int, rt.Tensor], rt.Tensor],
        state: DecoderState,
        training: bool,
    ) -> tuple[rt.Tensor, rt.Tensor]:
        """The outputs, and the queries of the head whose attention is reported."""
        (source_spans, _), (*_, projected) = state.per_sentence, state.append_only
        for i, layer in enumerate(self.layers):
            x, queries = layer.source_attention(
                self_attend(i, x), projected[i], (spans, source_spans), training
            )
            x = layer.feed_forward(x, training)
        outputs = self.norm(x) if self.blueprint.pre_norm else x
        return outputs, layer.source_attention.first_head(queries)


def _weights(queries: rt.Tensor, state: DecoderState) -> rt.Tensor:
    """The reported attention, which costs nothing unless it is used."""
    _, keys = state.per_sentence
    scores = rt.matmul(queries, keys.values, transpose_b=True) * queries.depth**-0.5
    return rt.nn.masked_softmax(scores, keys.lengths)
