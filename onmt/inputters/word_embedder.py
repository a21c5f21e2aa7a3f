"""A learned vector for each word."""

from typing import Any

import runtime as rt
from onmt.errors import unsupported
from onmt.text.vocabulary import Vocabulary


class WordEmbedder(rt.layers.Module):
    """Embeds the words of the vocabulary that the key `vocabulary_file_key` of `data` names."""

    vocabulary: Vocabulary

    def __init__(
        self,
        vocabulary_file_key: str,
        embedding_size: int | None = None,
        embedding_file_key: str | None = None,
        embedding_file_with_header: bool = True,
        case_insensitive_embeddings: bool = True,
        trainable: bool = True,
        dropout: float = 0.0,
        tokenizer: Any = None,
        dtype: rt.DType = rt.float32,
    ) -> None:
        super().__init__()
        if embedding_file_key or embedding_size is None or not trainable:
            raise unsupported("A pretrained or frozen embedding")
        if tokenizer is not None:
            raise unsupported("A tokenizer in a model")
        if dtype is not rt.float32:
            raise unsupported(f"A model of type {dtype}")
        if embedding_size < 1 or not 0 <= dropout < 1:
            raise ValueError("embedding_size must be positive, and dropout in [0, 1)")
        self.vocabulary_file_key = vocabulary_file_key
        self.embedding_size = embedding_size
        self.dropout = dropout

    def __call__(self, ids: rt.Tensor, training: bool) -> rt.Tensor:
        """[..., embedding_size] for ids of any shape."""
        shape = len(self.vocabulary), self.embedding_size
        table = self.variable("embedding", shape, rt.layers.glorot_uniform(*shape))
        return rt.nn.dropout(rt.gather(table, ids), rate=self.dropout if training else 0)
