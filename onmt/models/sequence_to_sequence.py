"""The encoder-decoder model."""

import enum
from typing import Any

import runtime as rt
from onmt.decoders.decoder import Decoder, DecoderState
from onmt.encoders.encoder import Encoder
from onmt.errors import UserError, require_part
from onmt.inputters.examples import ExampleInputter
from onmt.inputters.inputter import Inputter
from onmt.inputters.word_embedder import WordEmbedder
from onmt.layers.sequences import Sequences, as_list
from onmt.models.generator import Generator
from onmt.models.model import Source
from onmt.tasks import Task


class EmbeddingsSharingLevel(enum.IntEnum):
    """Which embedding matrices are tied.

    Attributes:
        NONE: None of them.
        SOURCE_TARGET_INPUT: The source and target embeddings, which then need the same vocabulary.
        TARGET: The target embeddings and the output layer's kernel.
        ALL: All three.
    """

    NONE = 0
    SOURCE_TARGET_INPUT = 1
    TARGET = 2
    ALL = 3


class SequenceToSequence(Generator):
    """An encoder-decoder model.

    Sources and targets are given without <s> or </s>. The model adds both to the target.

    Args:
        source_inputter: Reads and embeds the source, or several sources.
        target_inputter: Reads and embeds the target.
        encoder: The encoder.
        decoder: The decoder.
        share_embeddings: An `EmbeddingsSharingLevel`.
        alignment_file_key: The key of `data` that names the alignments for guided alignment.
        daisy_chain_variables: Has no effect.
        name: As for `Model`.

    Raises:
        TypeError: If a part is not an instance of the right class.
        ValueError: If the encoder or the decoder does not support the number of sources.
    """

    task = Task.TRANSLATION

    def __init__(
        self,
        source_inputter: Inputter,
        target_inputter: WordEmbedder,
        encoder: Encoder,
        decoder: Decoder,
        share_embeddings: int = EmbeddingsSharingLevel.NONE,
        alignment_file_key: str = "train_alignments",
        daisy_chain_variables: bool = False,
        name: str = "seq2seq",
    ) -> None:
        require_part("source_inputter", source_inputter, Inputter)
        require_part("encoder", encoder, Encoder)
        level = EmbeddingsSharingLevel(share_embeddings)
        super().__init__(
            target_inputter, decoder, bool(level & EmbeddingsSharingLevel.TARGET), name
        )
        self.source_inputter = source_inputter
        self.encoder = encoder
        self.shares_inputs = bool(level & EmbeddingsSharingLevel.SOURCE_TARGET_INPUT)
        self.examples = ExampleInputter(source_inputter, target_inputter, self.shares_inputs)
        self.alignment_file_key = alignment_file_key
        decoder.connect(encoder.connect(source_inputter.num_outputs))
        self.reports_attention = decoder.reports_attention

    def auto_config(self, num_devices: int = 1) -> dict[str, Any]:
        return {
            "params": {"beam_width": 4, "length_penalty": 0.6},
            "train": {"sample_buffer_size": -1, "train_steps": 500000},
            "infer": {"batch_size": 32, "bucket_width": 5},
        }

    def encode(self, source: Source, training: bool = False) -> tuple[list[Sequences], Any]:
        """Embeds and encodes the source.

        Returns:
            The encoder's outputs, as a list of `Sequences` of [batch, time, depth], and its final
            state.
        """
        memories, state = self.encoder(self.source_inputter(source, training), training)
        return as_list(memories), state

    def require_attention(self, key: str, on_words: bool = False) -> None:
        super().require_attention(key)
        if not on_words:
            return
        with rt.Graph().as_default():
            source = self.examples.placeholders().source
            memories, _ = self.encode(source)
            keeps_positions = memories[0].lengths is source[0].lengths
        features = self.examples.columns()[0].features
        if not (keeps_positions and any(isinstance(x, WordEmbedder) for x in features)):
            raise UserError(
                f"{key} needs attention on each word of one source, which this model lacks."
            )

    def start(self, source: Source, training: bool = False) -> DecoderState:
        return self.decoder.start(rt.size_of(source[0].values, 0), *self.encode(source, training))

    def shifted(self, target: Sequences) -> tuple[Sequences, Sequences]:
        special = self.target.vocabulary.special_ids
        return target.starting_with(special.start), target.ending_with(special.end)

    def loss_counts(self, lengths: Any) -> Any:
        return lengths + 1
