"""Pretrained word vectors, in the text format of GloVe, word2vec and fastText."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from onmt.errors import UserError
from onmt.text.lines import read_lines
from onmt.text.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_HEADER = re.compile(r"\d+[ \t]+\d+")
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
MAX_WIDTH = 16384


@dataclass(frozen=True)
class EmbeddingFile:
    path: str
    with_header: bool
    case_insensitive: bool

    def width(self) -> int:
        for number, fields in self._lines():
            if len(fields) > MAX_WIDTH + 1:
                raise UserError(f"{self.path}:{number}: a vector may have {MAX_WIDTH} numbers.")
            return len(fields) - 1
        raise UserError(f"{self.path} holds no vectors.")

    def table(self, vocabulary: Vocabulary, seed: int) -> np.ndarray:
        """A row for each id. Words that the file lacks get draws from N(0, 1)."""
        width, rows = self.width(), defaultdict(list)
        table = np.random.default_rng(seed).standard_normal((len(vocabulary), width), np.float32)
        for row, word in enumerate(vocabulary.decode(range(len(vocabulary)))):
            rows[word.lower() if self.case_insensitive else word].append(row)
        found = set()
        for number, fields in self._lines():
            words, values = fields[:-width], fields[-width:]
            # Some entries are several words, which no token matches.
            if not words or (len(words) > 1 and _NUMBER.fullmatch(words[-1])):
                raise UserError(
                    f"{self.path}:{number}: expected a word and {width} numbers. "
                    "If line 1 is a header, set with_header: true."
                )
            if len(words) == 1 and words[0] in rows:
                table[rows[words[0]]] = self._vector(values, number)
                found.update(rows[words[0]])
        logger.info("%s has vectors for %d of %d words.", self.path, len(found), len(table))
        if not found:
            logger.warning(
                "No word has a vector. With case_insensitive, the file must be lowercase."
            )
        return table

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        for number, line in enumerate(read_lines(self.path), 1):
            line = line.strip(" \t")
            if line and not (number == 1 and self.with_header and _HEADER.fullmatch(line)):
                fields = [field for field in line.replace("\t", " ").split(" ") if field]
                if len(fields) < 2:
                    raise UserError(f"{self.path}:{number}: expected a word, spaces and numbers.")
                yield number, fields

    def _vector(self, values: list[str], number: int) -> np.ndarray:
        for value in values:
            if not _NUMBER.fullmatch(value) or abs(float(value)) > 1e30:
                raise UserError(f"{self.path}:{number}: {value[:30]} is not a number.")
        return np.array(values, np.float32)
