"""The language model."""

from typing import Any

import runtime as rt
from onmt.decoders.decoder import Decoder, DecoderState
from onmt.inputters.examples import ExampleInputter
from onmt.inputters.word_embedder import WordEmbedder
from onmt.layers.sequences import Sequences
from onmt.models.generator import Generator
from onmt.models.model import Source
from onmt.search.beam import Prefix
from onmt.tasks import Task


class LanguageModel(Generator):
    """A decoder-only language model. `data.vocabulary` names its vocabulary.

    It uses no <s>: it predicts each token of a line after the first, and then </s>.

    Args:
        decoder: A decoder that works without an encoder, such as `SelfAttentionDecoder`, or
            `RNNDecoder` without a bridge.
        embedding_size: The depth of the embeddings. Pretrained embeddings override it.
        reuse_embedding: Whether the output layer's kernel is the embedding matrix.
        name: As for `Model`.
        dtype: float32, or float16 to request mixed precision.

    Raises:
        ValueError: If the decoder needs a source.
    """

    task = Task.LANGUAGE

    def __init__(
        self,
        decoder: Decoder,
        embedding_size: int | None = None,
        reuse_embedding: bool = True,
        name: str = "lm",
        *,
        dtype: rt.DType = rt.float32,
    ) -> None:
        inputter = WordEmbedder("vocabulary", embedding_size, dtype=dtype)
        super().__init__(inputter, decoder, reuse_embedding, name)
        self.examples = ExampleInputter(inputter, None)
        decoder.connect(0)

    def auto_config(self, num_devices: int = 1) -> dict[str, Any]:
        return {"infer": {"bucket_width": 1}}

    def idle_keys(self) -> list[str]:
        return ["data.train_labels_file", "data.eval_labels_file", "train.maximum_labels_length"]

    def start(self, source: Source, training: bool = False) -> DecoderState:
        return self.decoder.start(rt.size_of(source[0].values, 0), [], ())

    def shifted(self, target: Sequences) -> tuple[Sequences, Sequences]:
        ended = target.ending_with(self.target.vocabulary.special_ids.end)
        return target, Sequences(ended.values[:, 1:], target.lengths)

    def prefix_of(self, source: Source, prefix: Sequences | None) -> Prefix:
        """Uses the source as a prompt. Hypotheses include it, but their scores do not."""
        return Prefix(source[0], is_prompt=True)
