"""The encoder-decoder model."""

import enum
from collections.abc import Mapping
from typing import Any

import runtime as rt
from onmt.decoders.decoder import Decoder, DecoderState
from onmt.encoders.encoder import Encoder
from onmt.errors import unsupported
from onmt.inputters.word_embedder import WordEmbedder
from onmt.layers.output import OutputLayer
from onmt.layers.sequences import Sequences
from onmt.search.beam import BeamSearch, Hypotheses
from onmt.text.vocabulary import END_ID, START_ID, Vocabulary


class EmbeddingsSharingLevel(enum.IntEnum):
    NONE = 0
    SOURCE_TARGET_INPUT = 1
    TARGET = 2
    ALL = 3


class SequenceToSequence(rt.layers.Module):
    """Sources and targets are ids without <s> or </s>: the model adds those to the target."""

    # The source code that builds this model, if it came from a file or from the catalog.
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
        if share_embeddings or source_inputter is target_inputter:
            raise unsupported("Sharing embeddings")
        self.source_inputter = source_inputter
        self.target_inputter = target_inputter
        self.encoder = encoder
        self.decoder = decoder
        self.name = name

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

    def initialize(self, vocabularies: Mapping[str, Vocabulary]) -> None:
        """Gives the model its vocabularies, by their keys in `data`. It must precede any use."""
        for inputter in self.inputters:
            inputter.vocabulary = vocabularies[inputter.vocabulary_file_key]
            inputter.vocabulary.require_sequence_tokens()
        self.output_layer = OutputLayer(len(self.target_inputter.vocabulary))

    def loss(
        self, source: Sequences, target: Sequences, smoothing: float, per_token: bool
    ) -> rt.Tensor:
        """The training loss, averaged over the target's tokens or else over its sentences."""
        outputs, labels = self._teach(source, target, training=True)
        count = rt.shape(labels if per_token else target.lengths)[0]
        return self.output_layer.loss(outputs, labels, 1 / rt.cast(count, outputs.dtype), smoothing)

    def token_losses(self, source: Sequences, target: Sequences) -> rt.Tensor:
        """The cross-entropy of each target's tokens and of its </s>, all in one vector."""
        return self.output_layer.cross_entropies(*self._teach(source, target, training=False))

    def translate(self, source: Sequences, search: BeamSearch) -> Hypotheses:
        def step(words: rt.Tensor, state: DecoderState) -> tuple[rt.Tensor, DecoderState]:
            outputs, state = self.decoder.step(self.target_inputter(words, training=False), state)
            return self.output_layer.logits(outputs), state

        return search(step, self._encode(source, training=False), rt.size_of(source.values, 0))

    def _encode(self, source: Sequences, training: bool) -> DecoderState:
        inputs = Sequences(self.source_inputter(source.values, training), source.lengths)
        return self.decoder.start(*self.encoder(inputs, training))

    def _teach(
        self, source: Sequences, target: Sequences, training: bool
    ) -> tuple[rt.Tensor, rt.Tensor]:
        """The decoder's output and the word that should follow, at each unpadded position."""
        state, column = self._encode(source, training), [rt.size_of(target.values, 0), 1]
        inputs = rt.concat([rt.fill(column, START_ID), target.values], 1)
        labels = rt.concat(
            [rt.where(target.mask(), target.values, END_ID), rt.fill(column, END_ID)], 1
        )
        outputs = self.decoder(self.target_inputter(inputs, training), state, training)
        lengths = target.lengths + 1
        return Sequences(outputs, lengths).unpadded(), Sequences(labels, lengths).unpadded()
