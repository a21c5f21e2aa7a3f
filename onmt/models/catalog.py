"""The models that `--model_type` names."""

from typing import Any

import runtime as rt
from onmt.config.merging import merge
from onmt.decoders import AttentionalRNNDecoder, MultiAttentionalRNNDecoder
from onmt.encoders import (
    BidirectionalRNNEncoder,
    Encoder,
    PyramidalRNNEncoder,
    UnidirectionalRNNEncoder,
)
from onmt.inputters import CharConvEmbedder, MixedInputter, SequenceRecordInputter, WordEmbedder
from onmt.layers import ConcatReducer, CopyBridge, LuongMonotonicAttention
from onmt.models import transformer
from onmt.models.labelling import SequenceTagger
from onmt.models.sequence_to_sequence import EmbeddingsSharingLevel, SequenceToSequence

__all__ = [
    "ListenAttendSpell",
    "NMTBig",
    "NMTMedium",
    "NMTSmall",
    "SeqTagger",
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


class ListenAttendSpell(SequenceToSequence):
    """From speech features to characters (Chan, Jaitly, Le and Vinyals, 2016)."""

    def __init__(self) -> None:
        super().__init__(
            SequenceRecordInputter(),
            WordEmbedder("target_vocabulary", 50),
            PyramidalRNNEncoder(3, 512),
            MultiAttentionalRNNDecoder(3, 512, [0], LuongMonotonicAttention),
        )

    def auto_config(self, num_devices: int = 1) -> dict[str, Any]:
        params = {
            "optimizer": "GradientDescentOptimizer",
            "learning_rate": 0.2,
            "clip_gradients": 10.0,
            "scheduled_sampling_type": "constant",
            "scheduled_sampling_read_probability": 0.9,
        }
        train = {
            "batch_size": 32,
            "bucket_width": 15,
            "maximum_features_length": 2450,
            "maximum_labels_length": 330,
        }
        return merge(super().auto_config(num_devices), {"params": params, "train": train})


class SeqTagger(SequenceTagger):
    """Words and their characters, a bidirectional LSTM, and a CRF (Ma and Hovy, 2016)."""

    def __init__(self) -> None:
        words = WordEmbedder("words_vocabulary", embedding_file_key="words_embedding")
        characters = CharConvEmbedder("chars_vocabulary", 30, 30, 3, 1, dropout=0.5)
        super().__init__(
            MixedInputter([words, characters], dropout=0.5),
            BidirectionalRNNEncoder(1, 400, ConcatReducer(), dropout=0.5),
            "tags_vocabulary",
            crf_decoding=True,
        )

    def auto_config(self, num_devices: int = 1) -> dict[str, Any]:
        params = {"optimizer": "AdamOptimizer", "learning_rate": 0.001}
        return {"params": params, "train": {"batch_size": 32}}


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
