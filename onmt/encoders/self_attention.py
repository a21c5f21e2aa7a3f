"""The Transformer's encoder (Vaswani et al., 2017)."""

from typing import Any

import runtime as rt
from onmt.encoders.encoder import Encoder
from onmt.layers.applied import Function
from onmt.layers.multi_head import SelfAttention
from onmt.layers.position import SINUSOIDAL, PositionEncoder, own_copy
from onmt.layers.sequences import Sequences
from onmt.layers.sublayers import STANDARD, FeedForward, StackConfig, Variant


class _Layer(rt.layers.Module):
    def __init__(self, config: StackConfig) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config, causal=False)
        self.feed_forward = FeedForward(config)


class SelfAttentionEncoder(Encoder):
    """The Transformer encoder (Vaswani et al., 2017).

    Its state is a list of each layer's mean output, [batch, num_units].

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
        pre_norm: Whether layer normalization comes before each sublayer and after the last layer,
            or else after each residual connection.
        ffn_activation: The feed-forward networks' activation function.
        variant: Further settings, such as the kind of normalization.

    Raises:
        ValueError: If a size or a dropout rate is invalid.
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
        *,
        pre_norm: bool = True,
        ffn_activation: Function = rt.nn.relu,
        variant: Variant = STANDARD,
    ) -> None:
        super().__init__()
        if num_layers < 1:
            raise ValueError("num_layers must be positive")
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
        self.layers = [_Layer(self.config) for _ in range(num_layers)]
        self.embedding_norm, self.norm = self.config.new_norm(), self.config.new_norm()

    def __call__(self, inputs: Sequences, training: bool) -> tuple[Sequences, Any]:
        x, state = self.config.prepare(inputs, self.embedding_norm, training), []
        for layer in self.layers:
            x = layer.feed_forward(layer.self_attention(x, inputs, training), training)
            state.append(inputs.padded(x).mean())
        return inputs.padded(self.norm(x) if self.config.pre_norm else x), state
