"""Pretrained word vectors, in the text format of GloVe, word2vec and fastText."""

import itertools
import logging
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from onmt.errors import UserError
from onmt.text.lines import read_raw_lines, refuse_cr_endings
from onmt.text.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_HEADER = re.compile(r"\d+[ \t]+\d+")
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
MAX_WIDTH = 16384
_SAMPLED_LINES = 20


@dataclass(frozen=True)
class EmbeddingFile:
    """A file of pretrained embeddings.

    Only the entries that the vocabulary uses are validated, since published files have broken ones.
    """

    path: str
    with_header: bool
    case_insensitive: bool

    def width(self) -> int:
        """Returns the embedding size: the most common one among the first entries."""
        first = list(itertools.islice(self._lines(), _SAMPLED_LINES))
        widths = [len(fields) - 1 for _, fields in first if _is_entry(fields)]
        if first and not widths:
            raise UserError(
                f"{self.path}:{first[0][0]}: expected a word, spaces and numbers, as UTF-8 text."
            )
        if not widths:
            raise UserError(f"{self.path} holds no vectors.")
        if (width := statistics.mode(widths)) > MAX_WIDTH:
            raise UserError(f"{self.path}:{first[0][0]}: a vector may have {MAX_WIDTH} numbers.")
        return width

    def table(self, vocabulary: Vocabulary, seed: int) -> np.ndarray:
        """Returns the embedding matrix. Tokens that the file lacks are sampled from N(0, 1)."""
        words = vocabulary.decode(range(len(vocabulary)))
        preferred = [word.lower() for word in words] if self.case_insensitive else words
        vectors = self._vectors({*words, *preferred}, width := self.width())
        table = np.random.default_rng(seed).standard_normal((len(words), width), np.float32)
        found, passed_over = 0, []
        for row, (word, first_choice) in enumerate(zip(words, preferred, strict=True)):
            if (key := first_choice if first_choice in vectors else word) in vectors:
                table[row], found = vectors[key], found + 1
            if key != word and word in vectors:
                passed_over.append(word)
        logger.info("%s has vectors for %d of %d words.", self.path, found, len(table))
        if not found:
            logger.warning("No word has a vector in %s.", self.path)
        if passed_over:
            logger.warning(
                "%d words, such as %s, get the vector of their lower case, though %s has one of "
                "their own. To use those, set case_insensitive: false.",
                len(passed_over),
                passed_over[0],
                self.path,
            )
        return table

    def _vectors(self, wanted: set[str], width: int) -> dict[str, np.ndarray]:
        vectors = {}
        for number, (word, *values) in self._lines():
            # Some entries are several words, which no token matches.
            is_phrase = len(values) > width and not _NUMBER.fullmatch(values[-width - 1])
            if word not in wanted or is_phrase:
                continue
            if len(values) == width:
                vectors[word] = self._vector(values, number)
            elif not _NUMBER.fullmatch(word):  # A header, or an entry whose word is blank.
                raise UserError(f"{self.path}:{number}: expected a word and {width} numbers.")
        return vectors

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        for number, raw in enumerate(read_raw_lines(self.path), 1):
            refuse_cr_endings(raw, self.path, number)
            # A word that is not UTF-8, as word2vec's truncation leaves them, matches no token.
            encoding = "utf-8-sig" if number == 1 else "utf-8"
            line = raw.decode(encoding, "surrogateescape").strip(" \t\r\n")
            if line and not (number == 1 and self.with_header and _HEADER.fullmatch(line)):
                yield number, [field for field in line.replace("\t", " ").split(" ") if field]

    def _vector(self, values: list[str], number: int) -> np.ndarray:
        for value in values:
            if not _NUMBER.fullmatch(value) or abs(float(value)) > 1e30:
                raise UserError(f"{self.path}:{number}: {ascii(value[:30])[1:-1]} is not a number.")
        return np.array(values, np.float32)


def _is_entry(fields: list[str]) -> bool:
    return len(fields) > 1 and any(map(_NUMBER.fullmatch, fields[1:]))
