"""The Transformer."""

from typing import Any

import runtime as rt
from onmt.config.merging import merge
from onmt.decoders import SelfAttentionDecoder
from onmt.encoders import Encoder, ParallelEncoder, SelfAttentionEncoder
from onmt.errors import require_part
from onmt.inputters import WordEmbedder
from onmt.inputters.inputter import Inputter
from onmt.layers.applied import Function
from onmt.layers.position import SINUSOIDAL, PositionEncoder
from onmt.layers.sequences import Sequences
from onmt.layers.sublayers import STANDARD, Variant
from onmt.models.loss_options import LossOptions
from onmt.models.model import Source
from onmt.models.sequence_to_sequence import EmbeddingsSharingLevel, SequenceToSequence


class Transformer(SequenceToSequence):
    """The Transformer (Vaswani et al., 2017).

    With several sources, each has an encoder, and every decoder layer attends to each in turn.

    Args:
        source_inputter: Reads and embeds the source, or several sources.
        target_inputter: Reads and embeds the target.
        num_layers: The number of layers on each side, or a pair: the encoder's and the decoder's.
        num_units: The model dimension.
        num_heads: The number of attention heads. It must divide `num_units`.
        ffn_inner_dim: The hidden size of the feed-forward networks.
        dropout: The dropout rate on the embeddings, and on each sublayer's output.
        attention_dropout: The dropout rate on the attention weights.
        relu_dropout: The dropout rate on the feed-forward networks' hidden activations.
        position_encoder: The encoder and the decoder each get a copy. By default sinusoidal; None
            adds no positions.
        decoder_self_attention_type: "scaled_dot", "average" or "ssru".
        share_embeddings: An `EmbeddingsSharingLevel`.
        share_encoders: Whether several sources share one encoder.
        alignment_file_key: The key of `data` that names the alignments for guided alignment.
        name: As for `Model`.
        pre_norm: Whether layer normalization comes before each sublayer and after the last layer,
            or else after each residual connection.
        ffn_activation: The feed-forward networks' activation function.
        variant: Further settings, such as the kind of normalization.

    Raises:
        ValueError: If a size, a dropout rate or `decoder_self_attention_type` is invalid.
    """

    def __init__(
        self,
        source_inputter: Inputter,
        target_inputter: WordEmbedder,
        num_layers: int | tuple[int, int],
        num_units: int,
        num_heads: int,
        ffn_inner_dim: int,
        dropout: float = 0.1,
        attention_dropout: float = 0.1,
        relu_dropout: float = 0.1,
        position_encoder: PositionEncoder | None = SINUSOIDAL,
        decoder_self_attention_type: str = "scaled_dot",
        share_embeddings: int = EmbeddingsSharingLevel.NONE,
        share_encoders: bool = False,
        alignment_file_key: str = "train_alignments",
        name: str = "transformer",
        *,
        pre_norm: bool = True,
        ffn_activation: Function = rt.nn.relu,
        variant: Variant = STANDARD,
    ) -> None:
        encoder_layers, decoder_layers = (
            (num_layers,) * 2 if isinstance(num_layers, int) else num_layers
        )
        rates = dropout, attention_dropout, relu_dropout
        common = num_units, num_heads, ffn_inner_dim, *rates, position_encoder
        encoder: Encoder = SelfAttentionEncoder(
            encoder_layers,
            *common,
            pre_norm=pre_norm,
            ffn_activation=ffn_activation,
            variant=variant,
        )
        require_part("source_inputter", source_inputter, Inputter)
        if source_inputter.num_outputs > 1:
            encoder = ParallelEncoder(encoder, None, share_parameters=share_encoders)
        decoder = SelfAttentionDecoder(
            decoder_layers,
            *common,
            decoder_self_attention_type,
            pre_norm=pre_norm,
            ffn_activation=ffn_activation,
            variant=variant,
        )
        super().__init__(
            source_inputter,
            target_inputter,
            encoder,
            decoder,
            share_embeddings,
            alignment_file_key,
            name=name,
        )
        self.num_units = num_units

    def auto_config(self, num_devices: int = 1) -> dict[str, Any]:
        params = {
            "optimizer": "LazyAdamOptimizer",
            "optimizer_params": {"beta1": 0.9, "beta2": 0.998},
            "learning_rate": 2.0,
            "decay_type": "noam_decay_v2",
            "decay_params": {"model_dim": self.num_units, "warmup_steps": 8000},
            "label_smoothing": 0.1,
            "average_loss_in_time": True,
        }
        train = {
            "batch_size": 3072,
            "batch_type": "tokens",
            "effective_batch_size": 25000,
            "maximum_features_length": 100,
            "maximum_labels_length": 100,
            "keep_checkpoint_max": 8,
            "average_last_checkpoints": 8,
        }
        return merge(super().auto_config(num_devices), {"params": params, "train": train})

    def loss(self, source: Source, target: Sequences, teaching: LossOptions) -> rt.Tensor:
        with rt.layers.default_initializer(None):  # Always Glorot's, whatever `param_init` says.
            return super().loss(source, target, teaching)
