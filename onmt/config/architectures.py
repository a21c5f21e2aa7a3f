"""The keys of the `model` section: a network's hyperparameters, as data."""

from dataclasses import dataclass
from typing import Literal

from onmt.config.schema import Count, Fraction, Positive, Scale


@dataclass(frozen=True)
class TransformerConfig:
    """A Transformer of one source. The defaults are the base model's (Vaswani et al., 2017)."""

    num_layers: Positive | list[Positive] = 6  # Or the encoder's, and then the decoder's.
    num_units: Positive = 512
    num_heads: Positive = 8
    head_size: Positive | None = None  # By default, `num_units` over `num_heads`.
    ffn_inner_dim: Positive = 2048
    ffn_activation: Literal["relu", "gelu", "gelu_tanh", "swish"] = "relu"
    ffn_gated: bool = False
    embedding_size: Positive | None = None  # By default, `num_units`.
    dropout: Fraction = 0.1
    attention_dropout: Fraction = 0.1
    relu_dropout: Fraction = 0.1
    pre_norm: bool = True
    norm: Literal["layer", "rms"] = "layer"
    norm_epsilon: Scale = 1e-12
    embedding_norm: bool = False
    use_bias: bool = True
    scale_embeddings: bool = True
    scale_attention: bool = True
    scale_outputs: bool = False
    position_encoder: Literal["sinusoidal", "learned", "relative", "none"] = "sinusoidal"
    first_position: Count = 1
    sinusoid_endpoint: bool = True
    maximum_position: Positive = 128  # Of learned positions, or the distance of relative ones.
    relative_buckets: Positive = 32
    decoder_self_attention_type: Literal["scaled_dot", "average", "ssru"] = "scaled_dot"
    share_embeddings: Literal["none", "source_target_input", "target", "all"] = "none"
    alignment_layer: Positive | None = None
    train_start_embedding: bool = True
    dtype: Literal["float32", "float16"] = "float32"


@dataclass(frozen=True)
class RecurrentConfig:
    """The sizes of one of the catalog's LSTM models."""

    num_layers: Positive
    num_units: Positive
    embedding_size: Positive | None = 512
    dropout: Fraction = 0.3
