"""A learned vector for each word."""

import operator

import runtime as rt
from onmt.config.schema import Embedding
from onmt.errors import UserError, require_part, unsupported
from onmt.text.embeddings import EmbeddingFile
from onmt.text.tokenizers import SPACES, Tokenizer
from onmt.text.vocabulary import Vocabulary


class WordEmbedder(rt.layers.Module):
    """Embeds the words of the vocabulary that the key `vocabulary_file_key` of `data` names."""

    # A run sets these from its configuration.
    vocabulary: Vocabulary
    tokenizer: Tokenizer = SPACES
    pretrained: EmbeddingFile | None = None

    def __init__(
        self,
        vocabulary_file_key: str,
        embedding_size: int | None = None,
        embedding_file_key: str | None = None,
        embedding_file_with_header: bool = True,
        case_insensitive_embeddings: bool = True,
        trainable: bool = True,
        dropout: float = 0.0,
        tokenizer: Tokenizer | None = None,
        dtype: rt.DType = rt.float32,
    ) -> None:
        super().__init__()
        if tokenizer is not None:
            require_part("tokenizer", tokenizer, Tokenizer)
        if dtype not in (rt.float32, rt.float16):
            raise unsupported(f"A model of type {dtype!r}")
        if (
            embedding_size is not None and operator.index(embedding_size) < 1
        ) or not 0 <= dropout < 1:
            raise ValueError("embedding_size must be positive, and dropout in [0, 1)")
        self.vocabulary_file_key = vocabulary_file_key
        self.embedding_size = embedding_size
        self.embedding_file_key = embedding_file_key
        self.trainable = trainable
        self.own_tokenizer = tokenizer
        self.own_embedding = Embedding(
            None, embedding_file_with_header, case_insensitive_embeddings, trainable, embedding_size
        )
        self.dropout = dropout
        self.dtype = dtype  # The weights are float32 either way: float16 asks for cheaper products.
        self._owner: WordEmbedder | None = None

    @property
    def owner(self) -> "WordEmbedder":
        """The inputter whose embedding this one uses."""
        return self._owner or self

    def share(self, owner: "WordEmbedder") -> None:
        if owner.embedding_size != self.embedding_size:
            raise ValueError("shared embeddings must have one embedding_size")
        self._owner = owner

    def table(self) -> rt.Variable:
        """[words, embedding_size]"""
        if self.owner.embedding_size is None:
            raise UserError(
                "A WordEmbedder without an embedding_size needs pretrained vectors. "
                "Set data.source_embedding or data.target_embedding."
            )
        shape = len(self.vocabulary), self.owner.embedding_size
        return self.owner.variable("embedding", shape, rt.glorot_uniform_initializer())

    def __call__(self, ids: rt.Tensor, training: bool) -> rt.Tensor:
        """[..., embedding_size] for ids of any shape."""
        return rt.nn.dropout(rt.gather(self.table(), ids), rate=self.dropout if training else 0)
