"""The models that `--model_type` names."""

from typing import Any

import runtime as rt
from onmt.config.merging import merge
from onmt.decoders import AttentionalRNNDecoder
from onmt.encoders import BidirectionalRNNEncoder, Encoder, UnidirectionalRNNEncoder
from onmt.inputters import WordEmbedder
from onmt.layers import ConcatReducer, CopyBridge
from onmt.models import transformer
from onmt.models.sequence_to_sequence import EmbeddingsSharingLevel, SequenceToSequence

__all__ = [
    "NMTBig",
    "NMTMedium",
    "NMTSmall",
    "Transformer",
    "TransformerAAN",
    "TransformerBig",
    "TransformerBigFP16",
    "TransformerFP16",
    "TransformerTiny",
]


class _RecurrentModel(SequenceToSequence):
    def __init__(self, encoder: Encoder, num_layers: int, num_units: int) -> None:
        super().__init__(
            WordEmbedder("source_words_vocabulary", 512),
            WordEmbedder("target_words_vocabulary", 512),
            encoder,
            AttentionalRNNDecoder(num_layers, num_units, CopyBridge()),
        )

    def auto_config(self, num_devices: int = 1) -> dict[str, Any]:
        params = {
            "optimizer": "AdamOptimizer",
            "learning_rate": 0.0002,
            "param_init": 0.1,
            "clip_gradients": 5.0,
        }
        train = {"batch_size": 64, "maximum_features_length": 80, "maximum_labels_length": 80}
        return merge(super().auto_config(num_devices), {"params": params, "train": train})


class NMTSmall(_RecurrentModel):
    """Two LSTM layers of 512 units on each side."""

    def __init__(self) -> None:
        super().__init__(UnidirectionalRNNEncoder(2, 512), 2, 512)


class NMTMedium(_RecurrentModel):
    """Four LSTM layers of 512 units on each side, with a bidirectional encoder."""

    def __init__(self) -> None:
        super().__init__(BidirectionalRNNEncoder(4, 512, ConcatReducer()), 4, 512)


class NMTBig(_RecurrentModel):
    """Four LSTM layers of 1,024 units on each side, with a bidirectional encoder."""

    def __init__(self) -> None:
        super().__init__(BidirectionalRNNEncoder(4, 1024, ConcatReducer()), 4, 1024)


class _Transformer(transformer.Transformer):
    def __init__(
        self, units: int, dropout: float, dtype: rt.DType, kind: str = "scaled_dot"
    ) -> None:
        super().__init__(
            WordEmbedder("source_words_vocabulary", units, dtype=dtype),
            WordEmbedder("target_words_vocabulary", units, dtype=dtype),
            num_layers=6,
            num_units=units,
            num_heads=units // 64,
            ffn_inner_dim=4 * units,
            dropout=dropout,
            decoder_self_attention_type=kind,
        )


class Transformer(_Transformer):
    """The base model: six layers of 512 units on each side."""

    def __init__(self, dtype: rt.DType = rt.float32) -> None:
        super().__init__(512, 0.1, dtype)


class TransformerBig(_Transformer):
    """Six layers of 1,024 units on each side."""

    def __init__(self, dtype: rt.DType = rt.float32) -> None:
        super().__init__(1024, 0.3, dtype)


class TransformerAAN(_Transformer):
    """The base model, with average attention in its decoder."""

    def __init__(self) -> None:
        super().__init__(512, 0.1, rt.float32, "average")


class TransformerFP16(Transformer):
    """The base model, in reduced precision where the processor gains from it."""

    def __init__(self) -> None:
        super().__init__(rt.float16)


class TransformerBigFP16(TransformerBig):
    """The big model, in reduced precision where the processor gains from it."""

    def __init__(self) -> None:
        super().__init__(rt.float16)


class TransformerTiny(transformer.Transformer):
    """Four layers of 128 units on each side, for tens of thousands of pairs and a CPU.

    Both sides share one vocabulary and one table (Wu, Kong, Bi, Li and Kao, 2021).
    """

    def __init__(self) -> None:
        super().__init__(
            WordEmbedder("source_words_vocabulary", 128, dtype=rt.float16),
            WordEmbedder("target_words_vocabulary", 128, dtype=rt.float16),
            num_layers=4,
            num_units=128,
            num_heads=4,
            ffn_inner_dim=256,
            dropout=0.3,
            attention_dropout=0.0,
            relu_dropout=0.0,
            share_embeddings=EmbeddingsSharingLevel.ALL,
            pre_norm=False,
        )

    def auto_config(self, num_devices: int = 1) -> dict[str, Any]:
        params = {
            "optimizer": "AdamOptimizer",
            "optimizer_params": {"beta2": 0.98},
            "decay_params": {"warmup_steps": 2000},
            "beam_width": 5,
            "length_penalty": 1.0,
        }
        train = {
            "batch_size": 8192,
            "bucket_width": None,
            "effective_batch_size": None,
            "train_steps": 16000,
            "moving_average_decay": 0.999,
            "average_last_checkpoints": 0,
            "keep_checkpoint_max": 5,
        }
        tuned = {"params": params, "train": train, "eval": {"steps": 500}}
        return merge(super().auto_config(num_devices), tuned)
