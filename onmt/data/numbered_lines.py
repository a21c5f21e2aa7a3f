"""Lines whose tokens are numbers, so that a batch of ids is built without touching a string."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from onmt.text.vocabulary import Vocabulary


class TokenTable:
    """A file's distinct tokens, by number."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = np.array(tokens, object)
        self._ids: dict[Vocabulary, np.ndarray] = {}

    def ids_in(self, vocabulary: Vocabulary) -> np.ndarray:
        if vocabulary not in self._ids:
            self._ids[vocabulary] = np.array(vocabulary.encode(self.tokens), np.int32)
        return self._ids[vocabulary]


class NumberedLines(Sequence[list[str]]):
    """A list of tokens for each line. The lists are made only if one is read.

    Args:
        table: The tokens that the numbers stand for.
        numbers: Those of all lines, one line after another.
        lengths: Each line's number of tokens.
    """

    def __init__(self, table: TokenTable, numbers: np.ndarray, lengths: np.ndarray) -> None:
        self._table, self._numbers, self.lengths = table, numbers, lengths

    def ids_in(self, vocabulary: Vocabulary) -> np.ndarray:
        """The ids of all lines, one line after another."""
        return self._table.ids_in(vocabulary).take(self._numbers)

    @functools.cached_property
    def _lists(self) -> list[list[str]]:
        tokens = self._table.tokens[self._numbers].tolist()
        bounds = itertools.accumulate(self.lengths.tolist(), initial=0)
        return [tokens[start:end] for start, end in itertools.pairwise(bounds)]

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        return self._lists[index]
