"""Token embeddings."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import runtime as rt
from onmt.config.schema import Embedding
from onmt.data.corpus import Column
from onmt.errors import UserError
from onmt.inputters.text import Embedder
from onmt.text.embeddings import EmbeddingFile
from onmt.text.tokenizers import Tokenizer


class WordEmbedder(Embedder):
    """Embeds tokens, which may be words or subwords, with a learned matrix.

    Pretrained embeddings come from `embedding_file_key`, or from the inputter's `embedding` key in
    `data`, such as `source_embedding`. The options under that key override these arguments.

    Args:
        vocabulary_file_key: The key of `data` that names the vocabulary file.
        embedding_size: The depth of the embeddings. Pretrained embeddings override it.
        embedding_file_key: The key of `data` that names a text file of pretrained embeddings, in
            the format of GloVe, word2vec or fastText.
        embedding_file_with_header: Whether to skip that file's first line, if it is two integers.
        case_insensitive_embeddings: Whether a token takes the pretrained vector of its lowercase
            form, if there is one.
        trainable: Whether training updates the embeddings.
        dropout: The dropout rate on the embeddings.
        tokenizer: If given, it overrides the configured tokenization.
        dtype: float32, or float16 to request mixed precision. The weights are float32 either way.

    Raises:
        UserError: From `initialize`, if neither a size nor pretrained embeddings are available.
    """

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
        super().__init__(vocabulary_file_key, embedding_size, dropout, tokenizer, dtype)
        self.embedding_file_key = embedding_file_key
        self.trainable = trainable
        self._options = Embedding(
            None, embedding_file_with_header, case_insensitive_embeddings, trainable, embedding_size
        )

    def data_keys(self, prefix: str) -> dict[str, Any]:
        named = {self.embedding_file_key: str} if self.embedding_file_key else {}
        return super().data_keys(prefix) | named | {f"{prefix}embedding": Embedding | None}

    def initialize(self, data: Mapping[str, Any], prefix: str, assets: Path | None) -> None:
        super().initialize(data, prefix, assets)
        given, key = dict(data.get(f"{prefix}embedding") or {}), self.embedding_file_key
        if key and key in data and "path" not in given:
            # With a stored size, later runs do not need the file. Training still reads it.
            has_stored_size = assets is not None and "size" in given
            if not has_stored_size:
                given["path"] = data[key]
        options = dataclasses.replace(self._options, **given)
        self.pretrained, self.embedding_size = None, options.size
        if path := options.path:
            self.pretrained = EmbeddingFile(path, options.with_header, options.case_insensitive)
            self.embedding_size = given.get("size") or self.pretrained.width()
        elif (key and "size" not in given) or not self.owner.embedding_size:
            raise UserError(
                f"data.{key or f'{prefix}embedding'} is not set. Name a file of pretrained vectors "
                f"there; or, to start from random ones, set data.{prefix}embedding.size."
            )
        self.trainable = options.trainable

    def learnt_settings(self, prefix: str) -> dict[str, Any]:
        return {f"{prefix}embedding": {"size": self.embedding_size}} if self.pretrained else {}

    def columns(self) -> list[Column]:
        return [Column(self.tokenizer, [self], self.vocabulary)]

    def embed(self, values: rt.Tensor, training: bool) -> rt.Tensor:
        return self.look_up(values, training)
