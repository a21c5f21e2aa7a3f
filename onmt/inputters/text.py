"""The base classes of text inputters: a tokenizer, a vocabulary and an embedding matrix."""

import itertools
import operator
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import runtime as rt
from onmt.config.checking import required
from onmt.config.schema import LANGUAGE_KEYS, Tokenization
from onmt.config.tokenization import TOKENIZER_FILE, load_tokenizer
from onmt.data.corpus import Column, Padded, unpack
from onmt.data.numbered_lines import NumberedLines
from onmt.errors import require_part
from onmt.inputters.inputter import Leaf
from onmt.text.tokenizers import SPACES, OpenNMTTokenizer, Tokenizer
from onmt.text.vocabulary import Vocabulary, load_vocabulary


class TextInputter(Leaf):
    """The base class of inputters that tokenize text and map its tokens to ids.

    Args:
        vocabulary_file_key: The key of `data` that names the vocabulary file.
        tokenizer: If given, it overrides the configured tokenization.
        dtype: As for `Leaf`.

    Attributes:
        vocabulary: The vocabulary, once `initialize` has run.
        tokenizer: The tokenizer in use. Unless one is given or configured, it splits on whitespace.
    """

    vocabulary: Vocabulary
    tokenizer: Tokenizer = SPACES

    def __init__(
        self, vocabulary_file_key: str, tokenizer: Tokenizer | None, dtype: rt.DType
    ) -> None:
        super().__init__(dtype)
        require_part("vocabulary_file_key", vocabulary_file_key, str)
        if tokenizer is not None:
            require_part("tokenizer", tokenizer, Tokenizer)
        self.vocabulary_file_key = vocabulary_file_key
        self.own_tokenizer = tokenizer

    def data_keys(self, prefix: str) -> dict[str, Any]:
        named = (
            self.vocabulary_file_key,
            getattr(self.own_tokenizer, "configuration_file_or_key", None),
        )
        return {**dict.fromkeys(filter(None, named), str), f"{prefix}tokenization": Tokenization}

    def initialize(self, data: Mapping[str, Any], prefix: str, assets: Path | None) -> None:
        given = required(data.get(self.vocabulary_file_key), f"data.{self.vocabulary_file_key}")
        self.use(given if isinstance(given, Vocabulary) else load_vocabulary(given))
        stored = assets / TOKENIZER_FILE.format(prefix) if assets else None
        tokenizer = self._tokenizer(data, f"{prefix}tokenization", stored)
        self.tokenizer = tokenizer.for_languages(*map(data.get, LANGUAGE_KEYS))

    def vocabulary_size(self) -> int:
        """Returns the number of ids, including that of the unknown token if there is one."""
        return len(self.vocabulary)

    def use(self, vocabulary: Vocabulary) -> None:
        """Sets the vocabulary."""
        self.vocabulary = vocabulary

    def _tokenizer(self, data: Mapping[str, Any], key: str, stored: Path | None) -> Tokenizer:
        """Chooses the tokenizer. The one that the model gives overrides the configuration's."""
        own = self.own_tokenizer
        if own and not isinstance(own, OpenNMTTokenizer):
            return own
        if not own and key in data:
            return SPACES if data[key] is None else load_tokenizer(data[key])
        if stored and stored.is_file():
            return load_tokenizer(stored)
        if not isinstance(own, OpenNMTTokenizer):
            return SPACES
        name = own.configuration_file_or_key
        return load_tokenizer(data.get(name, name) if name else {}, own.params)

    def columns(self) -> list[Column]:
        return [Column(self.tokenizer, [self])]

    def pad(self, examples: Sequence[list[str]]) -> Padded:
        if isinstance(examples, NumberedLines):
            return unpack(examples.ids_in(self.vocabulary), examples.lengths)
        ids = self.vocabulary.encode(itertools.chain.from_iterable(examples))
        return unpack(np.array(ids, np.int32), list(map(len, examples)))


class Embedder(TextInputter):
    """The base class of text inputters with an embedding matrix, which they may share."""

    def __init__(
        self,
        vocabulary_file_key: str,
        embedding_size: int | None,
        dropout: float,
        tokenizer: Tokenizer | None,
        dtype: rt.DType,
    ) -> None:
        super().__init__(vocabulary_file_key, tokenizer, dtype)
        if (
            embedding_size is not None and operator.index(embedding_size) < 1
        ) or not 0 <= dropout < 1:
            raise ValueError("embedding_size must be positive, and dropout in [0, 1)")
        self.embedding_size = embedding_size
        self.dropout = dropout
        self.trainable = True
        self._owner: Embedder | None = None

    @property
    def owner(self) -> "Embedder":
        """The inputter that owns the embedding matrix: this one, unless `share` was called."""
        return self._owner.owner if self._owner else self

    def share(self, owner: "Embedder") -> None:
        """Ties this inputter's embedding matrix to that of `owner`.

        Raises:
            ValueError: If their embedding sizes differ.
        """
        if owner.embedding_size != self.embedding_size:
            raise ValueError("shared embeddings must have one embedding_size")
        if owner.owner is not self:
            self.__dict__["_owner"] = owner  # Assigning it would make it a child module.

    def table(self) -> rt.Variable:
        """Returns the embedding matrix, [vocabulary size, embedding_size]."""
        shape = len(self.vocabulary), required(self.owner.embedding_size, "embedding_size")
        return self.owner.variable("embedding", shape, rt.glorot_uniform_initializer())

    def look_up(self, ids: rt.Tensor, training: bool) -> rt.Tensor:
        """Returns the embeddings of `ids`, [..., embedding_size], with dropout if `training`."""
        return rt.nn.dropout(rt.gather(self.table(), ids), rate=self.dropout if training else 0)
