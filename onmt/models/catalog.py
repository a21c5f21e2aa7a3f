"""The predefined models that `--model_type` and `model.type` name.

Each takes keyword arguments that override its `defaults`, as the keys of the `model` section do.
The translation models read the vocabularies `data.source_words_vocabulary` and
`data.target_words_vocabulary`.
"""

import dataclasses
from typing import Any, ClassVar

import runtime as rt
from onmt.config.architectures import RecurrentConfig, TransformerConfig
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
from onmt.layers.applied import Function
from onmt.layers.position import (
    PositionEmbedder,
    PositionEncoder,
    RelativePositionBias,
    SinusoidalPositionEncoder,
)
from onmt.layers.sublayers import STANDARD, Variant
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
    "TransformerStudent",
    "TransformerTiny",
]


class Configurable:
    """The base class of catalog models.

    Attributes:
        defaults: The class's default hyperparameters.
        config: This model's hyperparameters: `defaults`, with the constructor's overrides.
    """

    defaults: ClassVar[Any]
    config: Any

    @classmethod
    def _changed(cls, changes: dict[str, Any]) -> Any:
        return dataclasses.replace(cls.defaults, **changes)


class _RecurrentModel(SequenceToSequence, Configurable):
    def __init__(self, **changes: Any) -> None:
        config: RecurrentConfig = self._changed(changes)
        layers, units, dropout = config.num_layers, config.num_units, config.dropout
        super().__init__(
            WordEmbedder("source_words_vocabulary", config.embedding_size),
            WordEmbedder("target_words_vocabulary", config.embedding_size),
            self._encoder(layers, units, dropout),
            AttentionalRNNDecoder(layers, units, CopyBridge(), dropout=dropout),
        )
        self.config = config

    @staticmethod
    def _encoder(layers: int, units: int, dropout: float) -> Encoder:
        return BidirectionalRNNEncoder(layers, units, ConcatReducer(), dropout=dropout)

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
    """An attentional LSTM model: 2 layers of 512 units on each side, unidirectional encoder.

    Args:
        **changes: Overrides `num_layers`, `num_units`, `embedding_size` or `dropout`.
    """

    defaults = RecurrentConfig(num_layers=2, num_units=512)

    @staticmethod
    def _encoder(layers: int, units: int, dropout: float) -> Encoder:
        return UnidirectionalRNNEncoder(layers, units, dropout=dropout)


class NMTMedium(_RecurrentModel):
    """An attentional LSTM model: 4 layers of 512 units on each side, bidirectional encoder.

    Args:
        **changes: Overrides `num_layers`, `num_units`, `embedding_size` or `dropout`.
    """

    defaults = RecurrentConfig(num_layers=4, num_units=512)


class NMTBig(_RecurrentModel):
    """An attentional LSTM model: 4 layers of 1,024 units on each side, bidirectional encoder.

    Args:
        **changes: Overrides `num_layers`, `num_units`, `embedding_size` or `dropout`.
    """

    defaults = RecurrentConfig(num_layers=4, num_units=1024)


class ListenAttendSpell(SequenceToSequence, Configurable):
    """Listen, Attend and Spell, for speech recognition (Chan, Jaitly, Le and Vinyals, 2016).

    It has a pyramidal encoder and a decoder with monotonic attention, each with 3 LSTM layers of
    512 units. It reads records of speech features, and the vocabulary `data.target_vocabulary`.

    Args:
        **changes: Overrides `num_layers`, `num_units`, `embedding_size` or `dropout`.
    """

    defaults = RecurrentConfig(num_layers=3, num_units=512, embedding_size=50)

    def __init__(self, **changes: Any) -> None:
        config: RecurrentConfig = self._changed(changes)
        layers, units, dropout = config.num_layers, config.num_units, config.dropout
        super().__init__(
            SequenceRecordInputter(),
            WordEmbedder("target_vocabulary", config.embedding_size),
            PyramidalRNNEncoder(layers, units, dropout=dropout),
            MultiAttentionalRNNDecoder(
                layers, units, [0], LuongMonotonicAttention, dropout=dropout
            ),
        )
        self.config = config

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


class SeqTagger(SequenceTagger, Configurable):
    """A BiLSTM-CNN-CRF sequence tagger (Ma and Hovy, 2016).

    It reads the vocabularies `words_vocabulary`, `chars_vocabulary` and `tags_vocabulary` of
    `data`. Without an `embedding_size`, it reads pretrained embeddings from `data.words_embedding`.

    Args:
        **changes: Overrides `num_layers`, `num_units`, `embedding_size` or `dropout`.
    """

    defaults = RecurrentConfig(num_layers=1, num_units=400, embedding_size=None, dropout=0.5)

    def __init__(self, **changes: Any) -> None:
        config: RecurrentConfig = self._changed(changes)
        layers, units, dropout = config.num_layers, config.num_units, config.dropout
        vectors_key = None if config.embedding_size else "words_embedding"
        words = WordEmbedder("words_vocabulary", config.embedding_size, vectors_key)
        characters = CharConvEmbedder("chars_vocabulary", 30, 30, 3, 1, dropout=dropout)
        super().__init__(
            MixedInputter([words, characters], dropout=dropout),
            BidirectionalRNNEncoder(layers, units, ConcatReducer(), dropout=dropout),
            "tags_vocabulary",
            crf_decoding=True,
        )
        self.config = config

    def auto_config(self, num_devices: int = 1) -> dict[str, Any]:
        params = {"optimizer": "AdamOptimizer", "learning_rate": 0.001}
        return {"params": params, "train": {"batch_size": 32}}


_ACTIVATIONS: dict[str, Function] = {
    "relu": rt.nn.relu,
    "gelu": rt.nn.exact_gelu,
    "gelu_tanh": rt.nn.gelu,
    "swish": rt.nn.swish,
}


def _position_encoder(config: TransformerConfig) -> PositionEncoder | None:
    match config.position_encoder:
        case "sinusoidal":
            return SinusoidalPositionEncoder(endpoint=config.sinusoid_endpoint)
        case "learned":
            return PositionEmbedder(config.maximum_position)
        case "relative":
            return RelativePositionBias(config.relative_buckets, config.maximum_position)
    return None


class _Transformer(transformer.Transformer, Configurable):
    def __init__(self, **changes: Any) -> None:
        config: TransformerConfig = self._changed(changes)
        depths = config.num_layers
        if not isinstance(depths, int) and len(depths) != 2:
            raise ValueError("num_layers must be one number, or the encoder's and the decoder's")
        size, dtype = config.embedding_size or config.num_units, rt.as_dtype(config.dtype)
        super().__init__(
            WordEmbedder("source_words_vocabulary", size, dtype=dtype),
            WordEmbedder("target_words_vocabulary", size, dtype=dtype),
            num_layers=depths if isinstance(depths, int) else (depths[0], depths[1]),
            num_units=config.num_units,
            num_heads=config.num_heads,
            ffn_inner_dim=config.ffn_inner_dim,
            dropout=config.dropout,
            attention_dropout=config.attention_dropout,
            relu_dropout=config.relu_dropout,
            position_encoder=_position_encoder(config),
            decoder_self_attention_type=config.decoder_self_attention_type,
            share_embeddings=EmbeddingsSharingLevel[config.share_embeddings.upper()],
            pre_norm=config.pre_norm,
            ffn_activation=_ACTIVATIONS[config.ffn_activation],
            variant=Variant(**{key: getattr(config, key) for key in vars(STANDARD)}),
        )
        self.train_start_embedding = config.train_start_embedding
        self.config = config


class Transformer(_Transformer):
    """Transformer base: 6 layers of 512 units on each side, with 8 heads (Vaswani et al., 2017).

    Args:
        dtype: float32, or float16 to request mixed precision.
        **changes: Overrides fields of `onmt.config.architectures.TransformerConfig`.
    """

    defaults = TransformerConfig()

    def __init__(self, dtype: rt.DType | str = rt.float32, **changes: Any) -> None:
        super().__init__(dtype=rt.as_dtype(dtype).name, **changes)


class TransformerBig(_Transformer):
    """Transformer big: 6 layers of 1,024 units on each side, with 16 heads.

    It takes the arguments of `Transformer`.
    """

    defaults = TransformerConfig(num_units=1024, num_heads=16, ffn_inner_dim=4096, dropout=0.3)

    def __init__(self, dtype: rt.DType | str = rt.float32, **changes: Any) -> None:
        super().__init__(dtype=rt.as_dtype(dtype).name, **changes)


class TransformerAAN(_Transformer):
    """Transformer base with average attention in its decoder (Zhang, Xiong and Su, 2018).

    It takes the arguments of `Transformer`, as keywords.
    """

    defaults = TransformerConfig(decoder_self_attention_type="average")


class TransformerFP16(Transformer):
    """`Transformer` in mixed precision, on a GPU or on a CPU with bfloat16 instructions."""

    defaults = TransformerConfig(dtype="float16")

    def __init__(self, dtype: rt.DType | str = rt.float16, **changes: Any) -> None:
        super().__init__(dtype, **changes)


class TransformerBigFP16(TransformerBig):
    """`TransformerBig` in mixed precision, on a GPU or on a CPU with bfloat16 instructions."""

    defaults = dataclasses.replace(TransformerBig.defaults, dtype="float16")

    def __init__(self, dtype: rt.DType | str = rt.float16, **changes: Any) -> None:
        super().__init__(dtype, **changes)


class TransformerTiny(_Transformer):
    """A Transformer with 4 layers of 128 units on each side (Wu, Kong, Bi, Li and Kao, 2021).

    It suits tens of thousands of sentence pairs, and trains on a CPU. It is post-norm, requests
    mixed precision, and ties all embeddings, so both sides need the same vocabulary. It takes the
    arguments of `Transformer`, as keywords.
    """

    defaults = TransformerConfig(
        num_layers=4,
        num_units=128,
        num_heads=4,
        ffn_inner_dim=256,
        dropout=0.3,
        attention_dropout=0.0,
        relu_dropout=0.0,
        pre_norm=False,
        share_embeddings="all",
        dtype="float16",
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


class TransformerStudent(_Transformer):
    """The shape of the Bergamot project's students, for fast decoding (Bogoychev et al., 2020).

    It has 6 encoder layers and 2 SSRU decoder layers of 256 units, and is meant to be trained on a
    larger model's translations. Its output layer is tied to the target embeddings. It takes the
    arguments of `Transformer`, as keywords.
    """

    defaults = TransformerConfig(
        num_layers=[6, 2],
        num_units=256,
        ffn_inner_dim=1536,
        attention_dropout=0.0,
        relu_dropout=0.0,
        decoder_self_attention_type="ssru",
        share_embeddings="target",
    )

    def auto_config(self, num_devices: int = 1) -> dict[str, Any]:
        params = {
            "optimizer": "AdamOptimizer",
            "optimizer_params": {"beta2": 0.98},
            "learning_rate": 1.0,
            "decay_params": {"warmup_steps": 1000},
            "beam_width": 1,
        }
        train = {"batch_size": 4096, "bucket_width": None, "effective_batch_size": None}
        return merge(super().auto_config(num_devices), {"params": params, "train": train})
