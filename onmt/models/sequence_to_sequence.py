"""The encoder-decoder model."""

import enum
import functools
from typing import Any, NamedTuple

import runtime as rt
from onmt.decoders.decoder import Decoded, Decoder, DecoderState
from onmt.encoders.encoder import Encoder
from onmt.errors import UserError, require_part
from onmt.inputters.word_embedder import WordEmbedder
from onmt.layers.output import OutputLayer
from onmt.layers.sequences import Sequences
from onmt.models.teaching import Teaching
from onmt.search.candidates import Sampler
from onmt.text.vocabulary import END_ID, START_ID, Vocabulary


class EmbeddingsSharingLevel(enum.IntEnum):
    NONE = 0
    SOURCE_TARGET_INPUT = 1
    TARGET = 2
    ALL = 3


class Prediction(NamedTuple):
    logits: rt.Tensor  # [sentences, hypotheses, words]
    attention: rt.Tensor  # [sentences, hypotheses, source time]


class SequenceToSequence(rt.layers.Module):
    """Sources and targets are ids without <s> or </s>: the model adds those to the target."""

    # The source code that builds this model, if it came from a file.
    description: bytes | None = None

    def __init__(
        self,
        source_inputter: WordEmbedder,
        target_inputter: WordEmbedder,
        encoder: Encoder,
        decoder: Decoder,
        share_embeddings: int = EmbeddingsSharingLevel.NONE,
        alignment_file_key: str = "train_alignments",
        daisy_chain_variables: bool = False,
        name: str = "seq2seq",
    ) -> None:
        super().__init__()
        require_part("source_inputter", source_inputter, WordEmbedder)
        require_part("target_inputter", target_inputter, WordEmbedder)
        require_part("encoder", encoder, Encoder)
        require_part("decoder", decoder, Decoder)
        self.source_inputter = source_inputter
        self.target_inputter = target_inputter
        self.encoder = encoder
        self.decoder = decoder
        self.alignment_file_key = alignment_file_key
        self.name = name
        level = EmbeddingsSharingLevel(share_embeddings)
        self.ties_output = bool(level & EmbeddingsSharingLevel.TARGET)
        if level & EmbeddingsSharingLevel.SOURCE_TARGET_INPUT:
            target_inputter.share(source_inputter)

    def auto_config(self, num_devices: int = 1) -> dict[str, Any]:
        """The settings that `--auto_config` adds."""
        return {
            "params": {"beam_width": 4, "length_penalty": 0.6},
            "train": {"sample_buffer_size": -1, "train_steps": 500000},
            "infer": {"batch_size": 32, "bucket_width": 5},
        }

    @property
    def inputters(self) -> list[WordEmbedder]:
        return [self.source_inputter, self.target_inputter]

    @property
    def vocabularies(self) -> list[Vocabulary]:
        return [inputter.vocabulary for inputter in self.inputters]

    @property
    def asks_float16(self) -> bool:
        return any(inputter.dtype is rt.float16 for inputter in self.inputters)

    def initialize(self, source: Vocabulary, target: Vocabulary) -> None:
        """Gives the model its vocabularies. It must precede any use."""
        if self.target_inputter.owner is self.source_inputter and source.tokens != target.tokens:
            raise UserError(
                f"The model shares its embeddings, but {source.path} and {target.path} differ. "
                "Build one vocabulary from both sides' text, and use it for both."
            )
        for inputter, vocabulary in zip(self.inputters, (source, target), strict=True):
            vocabulary.require_sequence_tokens()
            inputter.vocabulary = vocabulary
        tied_to = self.target_inputter.table if self.ties_output else None
        self.output_layer = OutputLayer(len(target), tied_to)

    def loss(self, source: Sequences, target: Sequences, teaching: Teaching) -> rt.Tensor:
        """The training loss."""
        (outputs, attention), labels = self._teach(source, target, True, teaching.read_probability)
        count = rt.shape(labels if teaching.per_token else target.lengths)[0]
        scale = 1 / rt.cast(count, outputs.dtype)
        loss = self.output_layer.loss(outputs, labels, scale, teaching.smoothing)
        return (
            loss + scale * teaching.guidance.cost(attention, target) if teaching.guidance else loss
        )

    def token_losses(self, source: Sequences, target: Sequences) -> tuple[rt.Tensor, rt.Tensor]:
        """The cross-entropy and the attention of each target's tokens and </s>, in one list."""
        (outputs, attention), labels = self._teach(source, target, training=False)
        return self.output_layer.cross_entropies(outputs, labels), attention

    def start(self, source: Sequences, training: bool = False) -> DecoderState:
        """Encodes the source."""
        inputs = Sequences(self.source_inputter(source.values, training), source.lengths)
        return self.decoder.start(*self.encoder(inputs, training))

    def step(self, words: rt.Tensor, state: DecoderState) -> tuple[Prediction, DecoderState]:
        """What follows the last words, [sentences, hypotheses]."""
        decoded, state = self.decoder.step(self.target_inputter(words, training=False), state)
        return Prediction(self.output_layer.logits(decoded.outputs), decoded.attention), state

    def _teach(
        self, source: Sequences, target: Sequences, training: bool, reads: rt.Tensor | None = None
    ) -> tuple[Decoded, rt.Tensor]:
        """What the decoder gives and the word that should follow, at each unpadded position."""
        state, column = self.start(source, training), [rt.size_of(target.values, 0), 1]
        inputs = rt.concat([rt.fill(column, START_ID), target.values], 1)
        words = rt.where(target.mask(), target.values, END_ID)
        labels = rt.concat([words, rt.fill(column, END_ID)], 1)
        embedded = Sequences(self.target_inputter(inputs, training), target.lengths + 1)
        if reads is None:
            decoded = self.decoder(embedded, state, training)
        else:
            decoded = self.decoder.unroll(embedded, state, functools.partial(self._choose, reads))
        return decoded, Sequences(labels, embedded.lengths).unpadded()

    def _choose(self, reads: rt.Tensor, output: rt.Tensor, true: rt.Tensor) -> rt.Tensor:
        """Scheduled sampling (Bengio and others, 2015)."""
        drawn = Sampler(top_k=0, temperature=1)(self.output_layer.logits(output), None).words
        is_read = rt.random_uniform(rt.shape(drawn)) < reads
        return rt.where(is_read, true, self.target_inputter(drawn[..., 0], training=True))
