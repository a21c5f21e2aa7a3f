"""A learned vector for each word."""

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
    """Pretrained vectors, under `embedding_file_key` or in `data`, set its `embedding_size`."""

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
            # A recorded size spares later runs the file, which a new training still reads.
            given |= {} if assets and "size" in given else {"path": data[key]}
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
