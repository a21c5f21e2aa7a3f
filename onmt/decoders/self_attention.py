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
        return DecoderState(
            per_sentence=[layer.source_attention.project(memory) for layer in self.layers],
            per_hypothesis=(rt.zeros([batch, 1, 0], rt.int32), own),
            append_only=(rt.constant(0), caches),
        )

    def __call__(self, inputs: rt.Tensor, state: DecoderState, training: bool) -> Decoded:
        time = rt.size_of(inputs, 1)
        # No word sees those after it, and so none sees padding.
        lengths = rt.fill([rt.size_of(inputs, 0)], time)
        x = self.blueprint.prepare(inputs, rt.arange(time) + 1, training)
        return self._stack(
            x, lambda i, x: self.layers[i].self_attention(x, lengths, training), state, training
        )

    def step(self, inputs: rt.Tensor, state: DecoderState) -> tuple[Decoded, DecoderState]:
        (rows, own), (count, caches) = state.per_hypothesis, state.append_only
        own, caches = list(own), list(caches)
        sentences, hypotheses = rt.size_of(inputs, 0), rt.size_of(inputs, 1)
        new_rows = count + rt.arange(sentences * hypotheses)
        rows = rt.concat([rows, rt.reshape(new_rows, [sentences, hypotheses, 1])], 2)
        cursor = Cursor(rt.shape(rows)[2], rows)

        def self_attend(i: int, x: rt.Tensor) -> rt.Tensor:
            x, own[i], caches[i] = self.layers[i].self_attention.step(x, cursor, own[i], caches[i])
            return x

        x = self.blueprint.prepare(inputs, cursor.position[None], training=False)
        decoded = self._stack(x, self_attend, state, training=False)
        return decoded, DecoderState(
            state.per_sentence, (rows, own), (count + sentences * hypotheses, caches)
        )

    def _stack(
        self,
        x: rt.Tensor,
        self_attend: Callable[[int, rt.Tensor], rt.Tensor],
        state: DecoderState,
        training: bool,
    ) -> Decoded:
        for i, layer in enumerate(self.layers):
            x, attention = layer.source_attention(
                self_attend(i, x), state.per_sentence[i], training
            )
            x = layer.feed_forward(x, training)
        return Decoded(self.norm(x) if self.blueprint.pre_norm else x, attention)
