"""Character-level word embeddings."""

from collections.abc import Sequence

import numpy as np

import runtime as rt
from onmt.data.corpus import MAX_CHARACTERS, Padded, pad, unpack
from onmt.inputters.text import Embedder
from onmt.layers.cell_stack import CellClass, CellStack
from onmt.layers.convolution import Convolution
from onmt.layers.pooling import Pooling
from onmt.layers.sequences import Sequences
from onmt.text.tokenizers import Tokenizer

NO_CHARACTER = -1


class CharEmbedder(Embedder):
    """The base class of inputters that embed each word from its characters.

    Its values are character ids [batch, time, width], padded with NO_CHARACTER. A character is a
    code point, and only a word's first MAX_CHARACTERS are read.
    """

    def pad(self, examples: Sequence[list[str]]) -> Padded:
        words = pad([self.vocabulary.encode(x[:MAX_CHARACTERS]) for line in examples for x in line])
        width = words.values.shape[1]
        ids = np.where(np.arange(width) < words.lengths[:, None], words.values, NO_CHARACTER)
        return unpack(ids, list(map(len, examples)), NO_CHARACTER)

    def placeholder(self, name: str) -> rt.Tensor:
        return rt.placeholder(rt.int32, [None, None, None], f"{name}/characters")

    def __call__(self, features: Sequence[Sequences], training: bool) -> Sequences:
        (sentences,) = features
        ids = sentences.unpadded()
        counts = rt.reduce_sum(rt.cast(ids > NO_CHARACTER, rt.int32), 1)
        characters = Sequences(self.look_up(rt.maximum(ids, 0), training), counts)
        return sentences.padded(self.summarize(characters, training))

    def summarize(self, characters: Sequences, training: bool) -> rt.Tensor:
        """Reduces character embeddings [words, width, embedding_size] to [words, depth]."""
        raise NotImplementedError


class CharConvEmbedder(CharEmbedder):
    """Embeds each word with a convolution over its characters, followed by max pooling.

    The word is padded with zeros on both sides, and every window overlaps it.

    Args:
        vocabulary_file_key: The key of `data` that names the character vocabulary.
        embedding_size: The depth of the character embeddings.
        num_outputs: The number of filters, which is the depth of the word embeddings.
        kernel_size: The width of the filters, in characters.
        stride: The stride of the convolution.
        dropout: The dropout rate on the character embeddings.
        tokenizer: Splits lines into words. If given, it overrides the configured tokenization.
        dtype: float32, or float16 to request mixed precision.
    """

    def __init__(
        self,
        vocabulary_file_key: str,
        embedding_size: int,
        num_outputs: int,
        kernel_size: int = 5,
        stride: int = 3,
        dropout: float = 0.0,
        tokenizer: Tokenizer | None = None,
        dtype: rt.DType = rt.float32,
    ) -> None:
        super().__init__(vocabulary_file_key, embedding_size, dropout, tokenizer, dtype)
        if stride < 1:
            raise ValueError("stride must be positive")
        self.convolution = Convolution(num_outputs, kernel_size)
        self.stride = stride

    def summarize(self, characters: Sequences, training: bool) -> rt.Tensor:
        margin = self.convolution.width - 1
        steps = rt.range(0, rt.size_of(characters.values, 1) + margin, self.stride)
        # A shorter word repeats its last window, which leaves its maximum as it is.
        last = rt.maximum(characters.lengths + margin - 1, 0) // self.stride * self.stride
        starts = rt.minimum(steps, last[:, None]) - margin
        return rt.reduce_max(self.convolution(characters, starts), 1)


class CharRNNEmbedder(CharEmbedder):
    """Embeds each word with a one-layer RNN over its characters.

    Args:
        vocabulary_file_key: The key of `data` that names the character vocabulary.
        embedding_size: The depth of the character embeddings.
        num_units: The size of the RNN, which is the depth of the word embeddings.
        dropout: The dropout rate on the character embeddings, and on the RNN's outputs.
        encoding: "average" for the mean of the RNN's outputs, or "last" for its final hidden state.
        cell_class: Makes a cell, given `num_units`. By default, `LSTMCell`.
        tokenizer: Splits lines into words. If given, it overrides the configured tokenization.
        dtype: float32, or float16 to request mixed precision.
    """

    def __init__(
        self,
        vocabulary_file_key: str,
        embedding_size: int,
        num_units: int,
        dropout: float = 0.2,
        encoding: str = "average",
        cell_class: CellClass | None = None,
        tokenizer: Tokenizer | None = None,
        dtype: rt.DType = rt.float32,
    ) -> None:
        super().__init__(vocabulary_file_key, embedding_size, dropout, tokenizer, dtype)
        self.cells = CellStack(1, num_units, cell_class, dropout, False)
        self.pooling = Pooling(encoding)

    def summarize(self, characters: Sequences, training: bool) -> rt.Tensor:
        return self.pooling(*self.cells(characters, training))
